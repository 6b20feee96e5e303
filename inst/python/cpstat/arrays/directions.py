"""Do errors gather in a box of slices, along a sum of columns, or along a product of two?

Sums and products are tested on all rows, by permutation. A region is learned on some rows, to be
measured on others.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from cpstat.arrays.inputs import Array
from cpstat.arrays.scan import Scan, Slice, stratum_means

MOST_SLICES = 3
# Products are tried among so many columns, those with the clearest effects of their own.
MOST_PAIRED = 300
# The tests of sums and products take the first so many columns.
MOST_COMBINED = 60
_STARTS = 8
# The share of the rows at the weak end of a sum or a product.
_WEAK_SHARE = 0.2


class Box(NamedTuple):
    """The rows in all of these slices."""

    slices: tuple[Slice, ...]

    @property
    def columns(self) -> list[int]:
        return [part.column for part in self.slices]

    def holds(self, codes: Array) -> Array:
        return np.logical_and.reduce([part.holds(codes) for part in self.slices])


class Direction(NamedTuple):
    """The rows where the sum, or the product, of a term per column exceeds ``cut``.

    ``terms`` has a value for each bin of each of ``columns``, whose ``weights`` are in order of
    size. A weight is positive if the term rises with the bins.
    """

    columns: list[int]
    weights: Array
    terms: Array
    product: bool
    cut: float = 0.0

    def values(self, codes: Array) -> Array:
        each = self.terms[np.arange(len(self.columns)), codes[:, self.columns]] * self.weights
        return each.prod(axis=1) if self.product else each.sum(axis=1)

    def holds(self, codes: Array) -> Array:
        return self.values(codes) > self.cut


Region = Box | Direction


def weakest_region(scan: Scan, codes: Array, badness: Array, fewest: int) -> Region | None:
    """The region whose rows are worst, by their squared z less what its search gives by chance.

    ``scan`` lists the slices, and ``codes`` may hold only some of its rows.
    """
    if not badness.std() or not len(scan.slices):
        return None
    target = (badness - badness.mean()) / badness.std()
    found = [*_boxes(scan, codes, target, fewest), *_directions(scan, codes, target)]
    return max(found, key=lambda pair: pair[0], default=(0, None))[1]


class Combinations:
    """Score statistics of marked rows: for the best sum of the columns, and for each product."""

    def __init__(self, scan: Scan, codes: Array, mark: Array, strata: Array) -> None:
        self._columns, terms = (part[:MOST_COMBINED] for part in _normal_scores(scan, codes))
        self.statistics: list[Callable[[Array], Array]] = []
        if (count := len(self._columns)) < 2 or not 0 < mark.mean() < 1:
            return
        self._Z = Z = terms[np.arange(count), codes[:, self._columns]]
        rates = stratum_means(mark, strata)
        gram, self._pairs, self._marked = Z.T @ Z, np.triu_indices(count, 1), np.flatnonzero(mark)
        # Columns that nearly repeat each other must count once.
        self._precision = np.linalg.inv(gram / len(Z) + 0.05 * np.eye(count)) / len(Z) / mark.var()
        self._sums, self._products = rates @ Z, ((Z * rates[:, None]).T @ Z)[self._pairs]
        # The floor keeps a few rows that two rare values share from deciding.
        spread = ((Z**2).T @ Z**2 - gram**2 / len(Z))[self._pairs].clip(min=len(Z) / 4)
        self._variances = spread * mark.var()
        self.statistics = [self.of_sums, self.of_products]

    def of_sums(self, rows: Array) -> Array:
        excess = self._Z[rows].sum(axis=0) - self._sums
        return np.array([excess @ self._precision @ excess])

    def of_products(self, rows: Array) -> Array:
        own = self._Z[rows]
        return ((own.T @ own)[self._pairs] - self._products) ** 2 / self._variances

    def leading_product(self, rival: float) -> list[int]:
        """The two columns whose product stands out from chance, and from a ``rival`` chi-square."""
        if not self.statistics:
            return []
        each = self.of_products(self._marked)
        rival = max(rival, self.of_sums(self._marked)[0] - len(self._columns))
        if each.max() <= max(rival, 2 * math.log(len(each)) + 7):
            return []
        return [int(self._columns[side[each.argmax()]]) for side in self._pairs]


def _boxes(scan: Scan, codes: Array, target: Array, fewest: int) -> list[tuple[float, Region]]:
    m, cells = len(target), scan.cells(codes)
    # Among this many slices, chance alone gives a squared z of about twice their logarithm.
    cost = 2 * math.log(len(scan.slices) + 1)

    def gains(others: list[Slice]) -> Array:
        rows = Box(tuple(others)).holds(codes) if others else slice(None)
        sizes, sums = scan.totals(cells[rows]), scan.totals(cells[rows], target[rows])
        allowed = (fewest <= sizes) & (sizes <= m - fewest) & (sums > 0)
        allowed &= ~np.isin(scan.columns, [part.column for part in others])
        # Beside other slices, a window in the middle of a column is mostly noise.
        allowed &= scan.open_ended | (not others)
        return np.where(allowed, sums**2 * m / (sizes * (m - sizes)).clip(min=1), 0)

    alone = gains([])
    found: list[tuple[float, Region]] = []
    if alone.max() > 0:
        found.append((alone.max() - cost, Box((scan.slice(int(alone.argmax())),))))
    order = np.argsort(-alone * scan.open_ended, kind="stable")
    firsts = np.sort(np.unique(scan.columns[order], return_index=True)[1])[:_STARTS]
    for start in order[firsts].tolist():
        chosen = [scan.slice(start)]
        while len(chosen) < MOST_SLICES and (own := gains(chosen)).max() > 0:
            chosen.append(scan.slice(int(own.argmax())))
            # The oldest slice was cut before the others were known, so it is cut again.
            own = gains(chosen[1:])
            chosen = [*chosen[1:], scan.slice(int(own.argmax()))]
            if min(_own_part(part, chosen, codes, target) for part in chosen) > 0.75 * cost:
                gain = own.max() - cost * (len(chosen) + 1) / 2 - 3
                found.append((gain, Box(tuple(sorted(chosen)))))
    return found


def _own_part(part: Slice, box: list[Slice], codes: Array, target: Array) -> float:
    """The squared z of one slice among the rows of the others. Chance alone would trim them too."""
    rows = Box(tuple(other for other in box if other != part)).holds(codes)
    inside, values = part.holds(codes[rows]), target[rows]
    spread = inside.std() * values.std()
    return float(((inside - inside.mean()) @ values / spread) ** 2 / len(values)) if spread else 0.0


def _normal_scores(scan: Scan, codes: Array) -> tuple[Array, Array]:
    """The columns that have an order, and for each a score per bin, with mean 0 and variance 1."""
    columns, terms = [], []
    for column, (bins, ordered) in enumerate(zip(scan.n_bins, scan.ordered, strict=True)):
        counts = np.bincount(codes[:, column], minlength=256)
        known = counts * (np.arange(256) < bins - 1)
        if np.count_nonzero(known) == 2 or (ordered and np.count_nonzero(known) > 2):
            middle = (known.cumsum() - known / 2 + 0.5) / (known.sum() + 1)
            scores = special.ndtri(middle)
            # A missing value, or one not seen, counts as an average one.
            scores = (scores - np.average(scores, weights=known)) * (known > 0)
            columns.append(column)
            terms.append(scores / math.sqrt(np.average(scores**2, weights=counts)))
    return np.array(columns, dtype=int), np.array(terms)


def _directions(scan: Scan, codes: Array, target: Array) -> list[tuple[float, Region]]:
    columns, terms = _normal_scores(scan, codes)
    if len(columns) < 2:
        return []
    Z, root = terms[np.arange(len(columns)), codes[:, columns]], math.sqrt(len(target))
    z = target @ Z / root
    order = np.argsort(-abs(z), kind="stable")
    # A column that chance would explain only adds noise to the sum.
    summed = order[z[order] ** 2 > max(0.5, math.log(len(z) / 10))]
    paired = order[:MOST_PAIRED]
    own = Z[:, paired]
    spread = np.sqrt(((own**2).T @ own**2).clip(min=1))
    products = np.triu((own * target[:, None]).T @ own / spread, 1)
    pair = np.unravel_index(abs(products).argmax(), products.shape)
    both, signs = paired[list(pair)], np.array([1.0, np.sign(products[pair])])
    candidates = [
        (4 * math.log(len(paired)), Direction(columns[both].tolist(), signs, terms[both], True))
    ]
    # Where one column does nearly all, a slice of it reads better.
    if len(summed) > 1 and z[order[0]] ** 2 < 0.6 * (z[summed] ** 2).sum():
        cost = len(summed) * (1 + max(0.5, math.log(len(z) / 10))) + 3
        candidates.append(
            (cost, Direction(columns[summed].tolist(), z[summed], terms[summed], False))
        )
    found: list[tuple[float, Region]] = []
    for cost, direction in candidates:
        values = direction.values(codes)
        if values.std():
            gain = max(0.0, target @ values / values.std() / root) ** 2
            # Halfway down to the next value, so that ties at the quantile stay inside.
            edge = np.quantile(values, 1 - _WEAK_SHARE, method="higher")
            below = values[values < edge].max(initial=-np.inf)
            cut = edge if math.isinf(below) else (edge + below) / 2
            found.append((gain - cost, direction._replace(cut=float(cut))))
    return found
