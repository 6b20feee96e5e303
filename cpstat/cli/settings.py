"""The options that define a predictor, apart from its data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Each field is named after its command-line option."""

    model: str
    trees: int | None
    method: str
    seed: int
    jobs: int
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
