"""Check cpstat's forest intervals against R's randomForest, on the user's own data."""

from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor

from cpstat.arrays.inputs import Array, RandomState, as_count, as_seed, stream
from cpstat.data.rows import Data, as_quantity
from cpstat.data.splits import Units
from cpstat.models.forests.r_forest import MOST_LEVELS, RForestRegressor, as_frame
from cpstat.models.forests.r_session import call_r
from cpstat.predictors.forest import ForestOOB
from cpstat.report.charts import Chart, Layer
from cpstat.report.text import value_text
from cpstat.results.audit import Check

TOLERANCE = 1e-10
# The largest distance from R that passes, in units of R's distance from itself.
MOST_RATIO = 1.5
_NEW_ROWS = 500
_FEWEST_ROWS = 40
ADVICE = {
    "exact": "cpstat and plain R disagree about one forest, so do not rely on these intervals. "
    "Report it as a bug, with this check's details.",
    "statistical": "The formulas agree, but these are different forests. To match R, use "
    "`max_features={mtry}`, `min_samples_split=4` and `min_samples_leaf=1`; or use "
    "`RForestRegressor`.",
    "matched": "The formulas agree, but the libraries grow different forests on these data, even "
    "with matched settings. Columns with few values are the usual reason: R stops splitting when "
    "the columns it drew are constant, and scikit-learn draws again. For R's own results, use "
    "`RForestRegressor`.",
    "none": "Nothing needs fixing.",
}


def check_r_parity(
    X: Any,
    y: Any,
    *,
    estimator: Any = None,
    ntree: int | None = None,
    n_seeds: int = 4,
    alpha: float = 0.1,
    nu: float = 0.05,
    random_state: RandomState = 0,
) -> Check:
    """Compare cpstat's out-of-bag intervals with those from R's randomForest, on your data.

    The exact part compares `ForestOOB` with plain R code on one R forest. The statistical part
    compares a scikit-learn forest's predictions with R's. Half of the rows, and at most 500, are
    held out. It needs R, its randomForest package and rpy2.

    Parameters
    ----------
    X : array_like or DataFrame
        The features of 40 or more rows. Gaps are filled, since R takes none.
    y : array_like of shape (n,)
        The numeric outcome of each row.
    estimator : estimator, default None
        The scikit-learn regression forest to compare. None is one that matches R's settings.
    ntree : int, default None
        The number of trees in every forest. None is the estimator's number, or 100.
    n_seeds : int, default 4
        The number of forests grown by each library, at least 2.
    alpha : float, default 0.1
        The error rate of the intervals that are compared.
    nu : float, default 0.05
        The share at which the stability epsilon is compared.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default 0
        Seeds the split and the forests.

    Returns
    -------
    Check
        The check ``r_parity``, whose statistic is ``distance_to_r`` over ``distance_within_r``. It
        has no p-value. The verdict is ``"consistent"`` if both parts pass, and otherwise
        ``"violated"``.

    Notes
    -----
    The keys of ``details`` are:

    ``exact_passed``
        Whether ``largest_relative_difference`` is at most 1e-10.
    ``statistical_passed``
        Whether the statistic is at most 1.5. That limit is a convention, and not a test.
    ``largest_difference_in_errors``
        The largest absolute difference from plain R in the out-of-bag errors.
    ``largest_difference_in_intervals``, ``largest_difference_in_epsilon``
        The same for the ends of the intervals, and for epsilon.
    ``largest_relative_difference``
        The largest of those three, over the largest absolute y.
    ``distance_within_r``
        The root mean square difference between the predictions of two R forests.
    ``distance_to_r``
        The same between a scikit-learn forest and an R forest.
    ``width_range_in_r``, ``width_range_in_sklearn``
        The least and greatest width of the intervals over the seeds, in each library.
    ``epsilon_range_in_r``, ``epsilon_range_in_sklearn``
        The same for epsilon.
    ``trees``, ``seeds``, ``training_rows``
        The numbers of trees, seeds and training rows used.

    Examples
    --------
    >>> import numpy as np
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 3))
    >>> y = X[:, 0] + rng.normal(size=200)
    >>> check = cpstat.check_r_parity(X, y, ntree=50, n_seeds=2)
    >>> check.verdict, check.details["exact_passed"]
    ('consistent', True)
    """
    data, seed = Data.of(X, y, None, classify=False), as_seed(random_state)
    if len(data) < _FEWEST_ROWS:
        raise ValueError(f"The comparison needs {_FEWEST_ROWS} rows; there are {len(data)}.")
    table, notes = _complete(as_frame(data.X))
    mtry = max(table.shape[1] // 3, 1)
    if matched := estimator is None:
        estimator = RandomForestRegressor(max_features=mtry, min_samples_split=4)
    if not hasattr(estimator, "n_estimators") or hasattr(estimator, "predict_proba"):
        raise TypeError(f"estimator must be a scikit-learn regression forest; got {estimator!r}.")
    ntree = as_count(estimator.n_estimators if ntree is None else ntree, "ntree", minimum=2)
    units = Units(data, stream(seed, "parity"))
    train, new = units.holdout(min(_NEW_ROWS, len(data) // 2), "new rows")
    seeds = stream(seed, "seeds").integers(2**31 - 1, size=as_count(n_seeds, "n_seeds", 2)).tolist()

    factors = Data(table, data.y)
    exact = _exact(factors[train], factors[new].X, ntree, seeds[0], alpha, nu)
    numeric = Data(_for_both(table), data.y)
    forests = RForestRegressor(ntree=ntree), clone(estimator).set_params(n_estimators=ntree)
    r, own = (_runs(f, numeric[train], numeric[new].X, seeds, alpha, nu) for f in forests)
    within = _distance(list(combinations(r["predictions"], 2)))
    between = _distance(list(product(r["predictions"], own["predictions"])))
    # Forests that never vary agree if they differ by rounding alone.
    ratio = between / max(within, TOLERANCE * abs(data.y).max(), np.finfo(float).tiny)
    relative = max(exact.values()) / (abs(data.y).max() or 1)
    different = "matched" if matched else "statistical"
    fault = "exact" if relative > TOLERANCE else different if ratio > MOST_RATIO else "none"

    details: dict[str, Any] = {
        "exact_passed": relative <= TOLERANCE,
        "statistical_passed": ratio <= MOST_RATIO,
        **{f"largest_difference_in_{name}": gap for name, gap in exact.items()},
        "largest_relative_difference": relative,
        "distance_within_r": within,
        "distance_to_r": between,
    }
    for name, (source, runs) in product(("width", "epsilon"), {"r": r, "sklearn": own}.items()):
        details[f"{name}_range_in_{source}"] = (runs[name].min(), runs[name].max())
    details |= {"trees": ntree, "seeds": len(seeds), "training_rows": len(train)}
    finding = (
        "For one R forest, cpstat's out-of-bag errors, intervals and epsilon differ from plain R's "
        f"by at most {relative:.1e} of the largest |y|; {TOLERANCE:g} is allowed. scikit-learn's "
        f"predictions are {ratio:.2f} times as far from R's as R's are from each other across "
        f"seeds; {MOST_RATIO:g} is allowed. Intervals are {value_text(own['width'].mean())} wide, "
        f"against {value_text(r['width'].mean())} in R."
    )
    return Check(
        name="r_parity",
        title="Agreement with R",
        statistic=ratio,
        pvalue=None,
        verdict="consistent" if fault == "none" else "violated",
        finding=" ".join([finding, *notes]),
        advice=ADVICE[fault].format(mtry=mtry),
        method=(
            "The exact part gives R the factors. In the statistical part both forests get the same "
            "numbers, with categories as codes, because scikit-learn has no subset splits. "
            "Distances are root mean squares over held-out rows and pairs of seeds. The limit is "
            "a convention, not a test: with more trees, smaller differences exceed it."
        ),
        details=details,
        charts=(_chart(r["predictions"], own["predictions"]),),
    )


def _complete(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """A table that R accepts, and what the user should know about its columns."""
    columns: dict[int, Any] = {}
    found: dict[str, list[str]] = {"filled": [], "coded": [], "blurred": []}
    for index, (name, column) in enumerate(frame.items()):
        if column.isna().any():
            found["filled"].append(repr(name))
        if (numbers := as_quantity(column)) is not None:
            columns[index] = pd.Series(numbers).fillna(pd.Series(numbers).median()).fillna(0)
            distinct = np.unique(columns[index])
            # scikit-learn's trees round to float32, and do not split gaps below 1e-7.
            if (np.diff(distinct.astype(np.float32)) > 1e-7).sum() < (len(distinct) - 1) / 2:
                found["blurred"].append(repr(name))
            continue
        codes, levels = pd.factorize(column, sort=True, use_na_sentinel=False)
        columns[index] = pd.Categorical(codes) if len(levels) <= MOST_LEVELS else codes
        found["coded"] += [repr(name)] * (len(levels) > MOST_LEVELS)
    texts = {
        "filled": "R takes no gaps, so they got the median or a level of their own in {}.",
        "coded": f"R takes at most {MOST_LEVELS} levels, so codes stand for those of {{}}.",
        "blurred": "scikit-learn's single precision cannot tell most values apart in {}. They were "
        "centred and scaled here; do the same before fitting.",
    }
    notes = [texts[kind].format(", ".join(names[:5])) for kind, names in found.items() if names]
    return pd.DataFrame(columns), notes


def _for_both(table: pd.DataFrame) -> Array:
    matrix = table.to_numpy(dtype=float)
    matrix = matrix - np.median(matrix, axis=0)
    spread = np.median(abs(matrix), axis=0)
    spread = np.where(spread > 0, spread, abs(matrix).max(axis=0))
    return matrix / np.where(spread > 0, spread, 1)


def _exact(
    train: Data, new: Any, ntree: int, seed: int, alpha: float, nu: float
) -> dict[str, float]:
    forest = RForestRegressor(ntree=ntree, random_state=seed)
    predictor = ForestOOB(forest).fit(train.X, train.y)
    intervals, fitted = predictor.predict_interval(new, alpha), predictor.estimator_
    errors, lower, upper, epsilon = call_r(
        "plain.R", "plain_oob_from_python", fitted.forest_, train.y, fitted.encode(new), alpha, nu
    )
    return {
        "errors": _gap(predictor.errors_, errors),
        "intervals": _gap(np.r_[intervals.lower, intervals.upper], np.r_[lower, upper]),
        "epsilon": _gap(np.array([predictor.stability(new, nu).epsilon]), epsilon),
    }


def _gap(ours: Array, theirs: Array) -> float:
    """The largest difference; infinite if only one of the two has no value somewhere."""
    differ = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    return float(np.nan_to_num(abs(ours[differ] - theirs[differ]), nan=np.inf).max(initial=0))


def _runs(
    forest: Any, train: Data, new: Array, seeds: list[int], alpha: float, nu: float
) -> dict[str, Array]:
    runs = []
    for seed in seeds:
        predictor = ForestOOB(clone(forest).set_params(random_state=seed)).fit(train.X, train.y)
        intervals = predictor.predict_interval(new, alpha)
        epsilon = predictor.stability(new, nu).epsilon
        runs.append((intervals.prediction, intervals.widths[0], epsilon))
    columns = map(np.array, zip(*runs, strict=True))
    return dict(zip(("predictions", "width", "epsilon"), columns, strict=True))


def _distance(pairs: list[tuple[Array, Array]]) -> float:
    return float(np.sqrt(np.mean([(first - second) ** 2 for first, second in pairs])))


def _chart(r: Array, own: Array) -> Chart:
    centre = r[1:].mean(axis=0)
    return Chart(
        "Differences from R",
        "One forest of each kind against the mean of R's other seeds. Matched clouds overlap.",
        "R's mean prediction",
        "Difference",
        (
            Layer("points", centre, r[0] - centre, label="R", role="second"),
            Layer("points", centre, own[0] - centre, label="scikit-learn"),
        ),
    )
