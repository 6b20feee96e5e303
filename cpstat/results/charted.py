"""The verb that every result with charts has."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Charted:
    def plot(self: Any) -> "Figure":
        """Draw the result's charts on a new pyplot figure."""
        from cpstat.report.plots import show

        return show(self.charts)
