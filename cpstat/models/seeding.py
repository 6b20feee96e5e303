"""Give a seed to everything in an estimator that would draw from NumPy's global state."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.preprocessing import TargetEncoder

from cpstat.data.splits import shuffles_unseeded

_SEEDS = 2**31 - 1


def seeded_clone(estimator: Any, seed: int) -> Any:
    """A copy whose unset random states are set, so that one seed repeats a whole run."""
    model = clone(estimator)
    _seed(model, seed)
    return model


def _seed(model: Any, seed: int) -> None:
    settings = model.get_params()
    unset = sorted(
        name for name, value in settings.items() if _is(name, "random_state") and value is None
    )
    if unset:
        model.set_params(**{name: (seed + i) % _SEEDS for i, name in enumerate(unset)})
    seed %= _SEEDS
    for name, value in settings.items():
        if shuffles_unseeded(value):
            value.random_state = seed
        elif isinstance(value, TargetEncoder):
            _seed_encoder(value, seed, is_classifier(model))
        elif _is(name, "param_grid", "param_distributions"):
            for candidate in _estimators_in(value):
                _seed(candidate, seed)


def _is(name: str, *arguments: str) -> bool:
    return name.rpartition("__")[2] in arguments


def _seed_encoder(encoder: TargetEncoder, seed: int, classify: bool) -> None:
    """From scikit-learn 1.9 it shuffles its folds, but takes a seed only through a splitter."""
    unseeded = isinstance(getattr(encoder, "random_state", "absent"), str)
    if unseeded and isinstance(encoder.cv, Integral) and getattr(encoder, "shuffle", True):
        folds = StratifiedKFold if classify else KFold
        encoder.set_params(cv=folds(encoder.cv, shuffle=True, random_state=seed))


def _estimators_in(grid: Any) -> Iterator[Any]:
    if isinstance(grid, dict | list | tuple):
        for item in grid.values() if isinstance(grid, dict) else grid:
            yield from _estimators_in(item)
    elif hasattr(grid, "get_params"):
        yield grid
