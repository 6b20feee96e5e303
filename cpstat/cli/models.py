"""The choices of --model. scikit-learn is imported late, because --help lists them."""

from typing import Any

MODELS = ("forest", "extra-trees", "tree", "linear", "boosting", "svm", "knn")
FORESTS = ("forest", "extra-trees")
ENSEMBLES = (*FORESTS, "boosting")
DEFAULT_TREES = 100
# The time to fit a kernel machine grows at least as the square of the rows.
MOST_SVM_ROWS = 50_000


def build_model(
    name: str, task: str, *, n_rows: int, trees: int | None = None, seed: int = 0, jobs: int = 1
) -> Any:
    """A pipeline that takes the table's own columns and ends in the named estimator."""
    from sklearn.pipeline import Pipeline

    from cpstat.data.encoding import TableEncoder

    if name == "svm" and n_rows > MOST_SVM_ROWS:
        raise ValueError(
            f"--model svm takes up to {MOST_SVM_ROWS:,} training rows; there are {n_rows:,}. "
            "Use --model boosting, or a random sample of the rows."
        )
    estimator = _estimator(name, task, n_rows, trees or DEFAULT_TREES, jobs)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    encoder = TableEncoder(ranks=name in (*ENSEMBLES, "tree"))
    return Pipeline([("encode", encoder), ("model", estimator)])


def _estimator(name: str, task: str, n_rows: int, trees: int, jobs: int) -> Any:
    from sklearn import compose, ensemble, linear_model, neighbors, preprocessing, svm, tree

    classify = task == "classification"
    if name == "linear":
        # A full set of indicators is collinear, so both linear models carry a penalty.
        return linear_model.LogisticRegression(max_iter=1000) if classify else linear_model.Ridge()
    if name == "svm":
        # SVR's defaults assume a target of unit scale.
        scaled = {"transformer": preprocessing.StandardScaler(), "check_inverse": False}
        return svm.SVC() if classify else compose.TransformedTargetRegressor(svm.SVR(), **scaled)
    forest = {"n_estimators": trees, "n_jobs": jobs}
    # Early stopping draws a stratified split, which fails on a class with one row.
    boosting = {"max_iter": trees, "early_stopping": False}
    nearest = {"n_neighbors": max(1, min(50, round(n_rows**0.5 / 2))), "n_jobs": jobs}
    module, family, arguments = {
        "forest": (ensemble, "RandomForest", forest),
        "extra-trees": (ensemble, "ExtraTrees", forest),
        "tree": (tree, "DecisionTree", {"min_samples_leaf": 5}),
        "boosting": (ensemble, "HistGradientBoosting", boosting),
        "knn": (neighbors, "KNeighbors", nearest),
    }[name]
    return getattr(module, family + ("Classifier" if classify else "Regressor"))(**arguments)
