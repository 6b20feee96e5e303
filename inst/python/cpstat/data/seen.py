"""Notice test rows that a predictor has seen, and training rows that are doubled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from cpstat.arrays.inputs import Array
from cpstat.report.text import percent
from cpstat.results.audit import Remark


@dataclass(frozen=True)
class SeenRows:
    """The rows and groups that a predictor was fitted on."""

    hashes: Array
    groups: Array | None
    with_copy: int
    # Whether the copies are more than discrete columns would give.
    suspect: bool = False

    @classmethod
    def of(cls, hashes: Array, groups: Array | None) -> "SeenRows":
        groups = None if groups is None else pd.unique(groups)
        return cls(hashes, groups, int(pd.Series(hashes).duplicated(keep=False).sum()))

    @property
    def copied_share(self) -> float:
        return self.with_copy / len(self.hashes)

    def holds(self, test_hashes: Array) -> Array:
        return pd.Series(test_hashes).isin(self.hashes).to_numpy()

    def leaked(self, test_hashes: Array) -> bool:
        return any(remark.spoils for remark in self._on_copies(test_hashes))

    def remarks(self, test_hashes: Array, test_groups: Array | None, alpha: float) -> list[Remark]:
        return self._on_groups(test_groups) or self._on_copies(test_hashes, alpha)

    def _on_groups(self, test_groups: Array | None) -> list[Remark]:
        if self.groups is None or test_groups is None:
            return []
        if not (shared := int(pd.Series(pd.unique(test_groups)).isin(self.groups).sum())):
            return []
        text = (
            f"{shared:,} of the test groups were also used in fitting, so these rows do not show "
            "what happens in a new group."
        )
        return [Remark(text, "leak", "Evaluate on groups that the predictor has not seen.", True)]

    def _on_copies(self, test_hashes: Array, alpha: float = 0.0) -> list[Remark]:
        """A new row has a copy among the training rows about as often as a training row does."""
        n, m = len(self.hashes), len(test_hashes)
        copies = np.flatnonzero(self.holds(test_hashes))
        known = len(copies)
        law = stats.hypergeom(n + m, known + self.with_copy, m)
        shares = (
            f"{percent(known / m)} of the test rows have an exact copy among the training rows, "
            f"against {percent(self.copied_share)} of the training rows themselves."
        )
        # Copies come in pairs, which this law ignores; the strict level makes up for that.
        if law.sf(known - 1) < 1e-6:
            text = f"Training rows were passed as test rows: {shares}"
            advice = "Evaluate on rows that the predictor has not seen."
            return [Remark(text, "leak", advice, spoils=True, rows=tuple(copies[:20] + 1))]
        if self.groups is None and law.cdf(known) < 1e-6:
            text = f"The training rows are duplicated, and the test rows are not: {shares}"
            advice = (
                "Copies on both sides of a split make the model look better than it is. "
                "Remove them, or give each row and its copies one value of groups when fitting."
            )
            # At worst the copies never err, and leave all of alpha to the other rows.
            most = alpha * self.with_copy / max(1, n - self.with_copy)
            return [Remark(text, "duplicated rows", advice, explains=most)]
        return []
