"""The sizes of the experiments, and the forest that they share."""

from dataclasses import dataclass

from sklearn.ensemble import RandomForestRegressor

ALPHA, NU, EPSILON = 0.1, 0.05, 0.01
# R's defaults, as nearly as scikit-learn can match them.
LIKE_R = {"max_features": 1 / 3, "min_samples_split": 4}


@dataclass(frozen=True)
class Size:
    n: int
    trees: int
    repeats: int


@dataclass(frozen=True)
class Plan:
    """``steps`` are (rows, trees), and the last is the Cauchy experiment's.

    ``small`` and ``large`` are the sizes of the comparison table.
    """

    steps: tuple[tuple[int, int], ...]
    repeats: int
    test: int
    small: Size
    large: Size


FULL = Plan(
    steps=((100, 40), (300, 100), (1000, 300), (3000, 1000)),
    repeats=10,
    test=1000,
    small=Size(n=100, trees=50, repeats=12),
    large=Size(n=2000, trees=300, repeats=10),
)
QUICK = Plan(
    steps=((50, 30), (150, 60), (500, 150)),
    repeats=3,
    test=400,
    small=Size(n=25, trees=25, repeats=3),
    large=Size(n=300, trees=50, repeats=3),
)


def forest(trees: int, seed: int | None = None) -> RandomForestRegressor:
    return RandomForestRegressor(trees, random_state=seed, **LIKE_R)
