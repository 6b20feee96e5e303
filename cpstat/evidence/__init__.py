"""What a predictor did on held-out rows. Predictors produce it, and checks consume it."""

from cpstat.evidence.categories import Categories
from cpstat.evidence.components import Components
from cpstat.evidence.left_out import StabilityRecord
from cpstat.evidence.record import Evidence, Remark

__all__ = ["Categories", "Components", "Evidence", "Remark", "StabilityRecord"]
