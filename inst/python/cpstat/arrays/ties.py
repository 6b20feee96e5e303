"""Keep ties that rounding would break.

A model can give one row outputs that differ in the last digit, alone and in a batch. With discrete
X and y, a whole block of scores is tied with the threshold, and that digit would drop all of it.
"""

from dataclasses import dataclass

import numpy as np

from cpstat.arrays.inputs import Array

_DOUBLE_NOISE, _SINGLE_NOISE = 1e-12, 1e-5
# However large the outputs are, rounding is not blamed for more of their range than this.
_MOST_OF_RANGE = 1e-4


def relative_noise(outputs: Array) -> float:
    """How far rounding may have moved a model's outputs, for their size."""
    with np.errstate(over="ignore"):
        single = (outputs.astype(np.float32) == outputs).all()
    # Short binary fractions fit in single precision without having been rounded to it.
    return _SINGLE_NOISE if single and (outputs * 256 % 1).any() else _DOUBLE_NOISE


def rounding_reach(outputs: Array) -> float:
    """The same in the outputs' own units."""
    reach = relative_noise(outputs) * float(abs(outputs).max())
    return min(reach, _MOST_OF_RANGE * float(np.ptp(outputs)) or reach)


def _keys(outputs: Array) -> Array:
    """One number per row, which is close for close rows and seldom for others."""
    return (outputs * np.sqrt(np.arange(outputs.shape[1]) + 2)).sum(axis=1)


@dataclass(frozen=True, repr=False)
class Anchors:
    """The distinct outputs of the calibration rows, and how near counts as the same."""

    outputs: Array
    reach: Array
    # Halfway between the keys of neighbouring anchors.
    borders: Array

    @classmethod
    def of(cls, outputs: Array, probabilities: bool) -> "Anchors | None":
        """None if no output repeats, since ties are then too rare to matter."""
        keys = _keys(outputs)
        if np.diff(np.sort(keys)).all():
            return None
        order = np.argsort(keys, kind="stable")
        keys, ordered = keys[order], outputs[order]
        if not (ordered[1:] == ordered[:-1]).all(axis=1).any():
            return None
        if probabilities:
            # A tiny probability has as many right digits as a large one.
            reach = max(map(relative_noise, ordered.T)) * ordered
        else:
            reach = np.broadcast_to([*map(rounding_reach, ordered.T)], ordered.shape)
        new = np.r_[True, (abs(np.diff(ordered, axis=0)) > reach[1:]).any(axis=1)]
        return cls(ordered[new], reach[new], keys[new][:-1] / 2 + keys[new][1:] / 2)

    def snapped(self, outputs: Array) -> Array:
        """The outputs, with each replaced by its anchor if only rounding tells them apart."""
        nearest = self.borders.searchsorted(_keys(outputs))
        anchors = self.outputs[nearest]
        same = (abs(outputs - anchors) <= self.reach[nearest]).all(axis=1, keepdims=True)
        return np.where(same, anchors, outputs)
