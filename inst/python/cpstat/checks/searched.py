"""The columns that are searched for weak subgroups, and the words for what is found in them."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from cpstat.advice.wording import argument
from cpstat.arrays.directions import Box, Region
from cpstat.arrays.inputs import stream
from cpstat.checks.diagnostic import Case
from cpstat.checks.outcome_columns import outcome_columns
from cpstat.checks.strata import PREDICTION, WIDTH, prediction_bins, steady
from cpstat.data.bins import Binned, Bins, as_frame, sample_positions
from cpstat.data.rows import holds_dates, take
from cpstat.report.text import listed

MOST_ROWS, MOST_COLUMNS, MOST_LEVELS = 100_000, 2_000, 250


_MOST_CELLS = 30_000_000


class Columns:
    """What is searched, in bins: X, the groups, the prediction and the width, on some rows.

    The rows are in a random order. ``notes`` say what was left out.
    """

    def __init__(self, case: Case, groups: dict[Hashable, pd.Series]) -> None:
        evidence, self._min_cell_size = case.evidence, case.min_cell_size
        width = 0 if evidence.X is None else math.prod(evidence.X.shape[1:])
        most = min(MOST_ROWS, _MOST_CELLS // max(1, min(width, MOST_COLUMNS)))
        self.rows = rows = sample_positions(len(evidence), most, "subgroups")
        if blocks := case.dependence.blocks:
            # Whole blocks in a random order, so that two halves of the rows are independent.
            places = stream(0, "subgroup blocks").permutation(blocks[0].max() + 1)
            self.rows = rows = rows[np.argsort(places[blocks[0][rows]], kind="stable")]
        frame = as_frame(take(evidence.X, rows), MOST_COLUMNS) if width else pd.DataFrame()
        derived = [key for key in outcome_columns(evidence, frame, rows) if key not in groups]
        columns = {key: values for key, values in frame.items() if key not in derived}
        self.in_X = set(columns)
        # Sets are left out: that an empty set never covers is no news.
        # So are online widths, which adapting varies even where the errors do not.
        if evidence.task == "regression" and evidence.sizes is not None and not evidence.horizon:
            columns[WIDTH] = pd.Series(steady(evidence.sizes)[rows])
        columns |= {key: values.iloc[rows] for key, values in groups.items()}
        pairs = [(self._bins(key, values), values) for key, values in columns.items()]
        pooled = [
            bins.key
            for bins, values in pairs
            if bins.edges is None
            and bins.key not in groups
            and (bins.codes(values) == len(bins.levels)).mean() > 0.05
        ]
        if evidence.prediction is not None:
            values = pd.Series(evidence.prediction[rows])
            classify = evidence.task == "classification"
            bins = prediction_bins(evidence, values, case.min_cell_size) if classify else None
            pairs.insert(0, (bins or self._bins(PREDICTION, values), values))
        pairs = [(bins.spelled(v, evidence.method.language), v) for bins, v in pairs]
        self.binned, by = Binned.of(pairs, len(rows)), argument(evidence.method, "by")
        notes = {
            f"The search for subgroups left out {_listed(derived)}: computed from the outcome, by "
            "all appearances, and so not known for a new row.": derived,
            f"The search for subgroups pooled the rarer values of {_listed(pooled)}. To test each "
            f"value, name the column in {by}.": pooled,
            f"Only the first {MOST_COLUMNS:,} of {width:,} columns were searched for subgroups. "
            f"Name any other in {by}.": width > MOST_COLUMNS,
            f"The search for subgroups took {len(rows):,} of the {len(evidence):,} test rows, at "
            "random.": pairs and len(rows) < len(evidence),
        }
        self.notes = [note for note, applies in notes.items() if applies]

    def _bins(self, key: Hashable, values: pd.Series) -> Bins:
        if holds_dates(values) or values.dtype.kind in "iuf":
            return Bins.of(key, values, min_cell_size=self._min_cell_size)
        return Bins.by_level(key, values, self._min_cell_size, MOST_LEVELS)


def _listed(keys: list[Hashable]) -> str:
    return listed([Bins(key, None).name for key in keys])


def region_words(region: Region, bins: Sequence[Bins]) -> str:
    if isinstance(region, Box):
        return ", with ".join(bins[s.column].words(s.first, s.last) for s in region.slices)

    def end(position: int, sign: float) -> str:
        own, terms = bins[region.columns[position]], region.terms[position]
        sign *= region.weights[position]
        if own.edges is None:
            code = int((sign * terms).argmax())
            return own.words(code, code)
        late = ("late", "early") if own.dates else ("high", "low")
        return f"{late[int(sign < 0)]} {own.name}"

    if region.product:
        return f"{end(0, 1)} with {end(1, 1)}, or {end(0, -1)} with {end(1, -1)}"
    shown = min(4, len(region.columns))
    more = len(region.columns) - shown
    others = f" and {more} more column{'s' * (more > 1)}" * bool(more)
    return f"{', '.join(end(i, 1) for i in range(shown))}{others}, in a weighted sum"
