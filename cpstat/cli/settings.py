"""The options that define a predictor, apart from its data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Each field is named after its command-line option."""

    model: str
    trees: int | None
    method: str
    calibration_size: float
    nonconformity: str
    seed: int
    jobs: int
