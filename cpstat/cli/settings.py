"""The options that define a predictor, apart from its data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Settings:
    """Each field is named after its command-line option."""

    model: str
    trees: int | None
    method: str
    seed: int
    jobs: int
    alpha: float = 0.1
    scheduler: str | None = None
    # None leaves the predictor's own default.
    calibration_size: float | None = None
    nonconformity: str | None = None
    folds: int | None = None
    components: int | None = None
    resampling: str | None = None
    merge: str | None = None
    ties: str | None = None
    holdout_size: float | None = None
    scoring: str | None = None
    rule: str | None = None
    minmax: bool | None = None
    bags: str | None = None
    side: str | None = None
    limits: tuple[float, float] | None = None
    mondrian_bins: int | None = None
    shift_to: Path | None = None
    # Names as typed, until `remedies.resolve` makes them arguments of a predictor.
    mondrian: Any = None
    weights: Any = None


@dataclass(frozen=True)
class Margin:
    """The stability options of the forest and jackknife methods."""

    epsilon: float | str | None = None
    deflate: bool | None = None
    nu: float | None = None
    y_range: tuple[float, float] | None = None

    def arguments(self, predictor: Any, X: Any) -> dict[str, Any]:
        """Those that were given, with the stability on X measured if epsilon asks for it."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        if isinstance(self.epsilon, str):
            measuring = {name: given[name] for name in ("nu", "y_range") if name in given}
            stability = predictor.stability(X, **measuring)
            given["epsilon"] = stability if self.epsilon == "measured" else stability.a_priori
        return given
