"""Every formula, on plain arrays. The names here are public, for those who already have scores."""

from cpstat.arrays.merging import merge_p_values
from cpstat.arrays.p_values import conformal_p_values, conformal_quantile

__all__ = ["conformal_p_values", "conformal_quantile", "merge_p_values"]
