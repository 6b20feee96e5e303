"""How often the 95% intervals of `compare` hold the mean over all splits of one data set.

    python benchmarks/comparing.py

The mean over all 20,000 splits stands for the truth. Each block of them is one comparison.
"""

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import cpstat
from cpstat.arrays.mean_interval import mean_interval
from cpstat.studies.compare import compare


def main() -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = X[:, 0] + rng.standard_t(3, size=200)
    models = {"linear": LinearRegression(), "knn": KNeighborsRegressor()}
    predictors = {name: cpstat.InductiveCP(model) for name, model in models.items()}
    runs = compare(predictors, X, y, n_splits=20_000, random_state=0).to_frame("runs")
    linear, knn = (runs[runs.predictor == name].set_index("split") for name in models)
    series = {
        "Coverage": linear.coverage,
        "Width": linear["size"],
        "Difference in coverage": linear.coverage - knn.coverage,
        "Difference in width": linear["size"] - knn["size"],
    }
    print("| Interval for | 5 splits | 20 splits |\n|---|---|---|")
    for name, values in series.items():
        shares = []
        for n_splits in (5, 20):
            ends = [mean_interval(block)[1:] for block in values.to_numpy().reshape(-1, n_splits)]
            shares.append(np.mean([low <= values.mean() <= high for low, high in ends]))
        print(f"| {name} | {shares[0]:.1%} | {shares[1]:.1%} |")


if __name__ == "__main__":
    main()
