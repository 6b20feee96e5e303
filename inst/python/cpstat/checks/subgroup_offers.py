"""Which remedies would mend the weak subgroups, the surest first."""

from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from cpstat.advice.remedies import Offer, Remedy, offer_adaptive_score, offer_cells, offer_mondrian
from cpstat.arrays.p_values import fewest_calibration_rows
from cpstat.calibration.mondrian import MOST_CODES, is_quantity, mondrian_parts
from cpstat.checks.strata import PREDICTION
from cpstat.data.bins import Bins
from cpstat.data.rows import column_in
from cpstat.evidence import Evidence
from cpstat.report.text import percent

# The share of rows whose intervals, and whose sets, a remedy may leave uninformative.
_MOST_STARVED = (0.01, 0.1)
_MOST_TRIED = 4
_AS_CODES = {
    "python": "give it the type category",
    "r": "make it a factor",
    "cli": "name it in `--text`",
}


class WeakGroup(NamedTuple):
    """The keys of the columns that define it; and whether it is one value, or a product's end."""

    columns: list[Any]
    is_level: bool
    is_product: bool = False


def subgroup_offers(
    evidence: Evidence, weak_class: bool, groups: list[WeakGroup], in_X: set[Any]
) -> list[Offer]:
    """``groups`` come with the weakest first."""
    usable = {key for key in in_X if isinstance(key, str | int)}
    by_class = offer_mondrian(evidence, keyword="class") if weak_class else None
    found, adapts, apart_first = [by_class], not weak_class, evidence.task == "classification"
    weakest = groups[0].columns if groups else []
    lead = groups[0] if groups and usable >= set(groups[0].columns) else None
    if lead and lead.is_product and not weak_class:
        # A difficulty is learned a column at a time, and seldom finds a product.
        found.append(cells := _unless_too_fine(evidence, offer_cells(evidence, lead.columns)))
        adapts = not isinstance(cells, Remedy)
    else:
        # A group of several columns is helped a little by its first.
        ordered = sorted((g for g in groups if g.columns), key=lambda g: len(g.columns) > 1)
        firsts = [group.columns[0] for group in ordered]
        groups = [ordered[firsts.index(column)] for column in dict.fromkeys(firsts)]
        offers = [
            _apart(evidence, g, usable, weak_class, bool(by_class)) for g in groups[:_MOST_TRIED]
        ]
        remedies = [offer for offer in offers if isinstance(offer, Remedy)]
        found.append(next(filter(None, [*remedies * weak_class, *offers]), None))
    if lead and len(lead.columns) == 1:
        values = column_in(evidence.X, lead.columns[0], "by")
        apart_first |= not is_quantity(values)
        # No difficulty is learned for one value among many.
        adapts &= not (lead.is_level and values.nunique() > MOST_CODES)
    if isinstance(found[0], Remedy):
        # Beside the classes, a second remedy that cannot be had is not worth a sentence.
        found = [offer for offer in found if isinstance(offer, Remedy)]
    adaptive = offer_adaptive_score(evidence) if adapts else None
    if isinstance(adaptive, Remedy) and not apart_first and len(weakest) > 1:
        # Categories of one column would leave most of such a group as it is.
        return [adaptive]
    found.insert(2 * apart_first, adaptive)
    return [offer for i, offer in enumerate(found) if offer and offer not in found[:i]]


def _apart(
    evidence: Evidence, group: WeakGroup, usable: set[Any], weak_class: bool, with_class: bool
) -> Offer:
    """With the class too, so that the second remedy does not undo the first."""
    if (column := group.columns[0]) not in usable:
        wanted = column == PREDICTION and not weak_class
        offer = offer_mondrian(evidence, keyword="prediction") if wanted else None
        return _unless_too_fine(evidence, offer)
    offer = offer_mondrian(evidence, keyword="class" if with_class else None, column=column)
    if (
        group.is_level
        and isinstance(offer, Remedy)
        and is_quantity(column_in(evidence.X, column, "by"))
    ):
        return (
            f"Calibrate each value of {Bins(column, None).name} apart, with mondrian. First "
            f"{_AS_CODES[evidence.method.language]}, or its numbers would be cut into bins."
        )
    return _unless_too_fine(evidence, offer)


def _unless_too_fine(evidence: Evidence, offer: Offer) -> Offer:
    """A category with too few calibration rows rules nothing out, for any row of its cell."""
    if not isinstance(offer, Remedy):
        return offer
    parts, bins = mondrian_parts(offer.settings["mondrian"]), offer.settings.get("mondrian_bins", 5)
    cells = [
        pd.Series(evidence.prediction) if part == PREDICTION else column_in(evidence.X, part, "by")
        for part in parts
        if part not in (None, "class")
    ]
    if not cells:
        return offer
    codes = [
        (values.rank(method="first", pct=True) * bins - 1e-9).fillna(-1).to_numpy(int)
        if is_quantity(values)
        else pd.factorize(values.astype(str))[0]
        for values in cells
    ]
    rows = pd.crosstab(codes, evidence.y if "class" in parts else 0 * codes[0]).to_numpy()
    expected = rows * (evidence.n_calibration or 0) / len(evidence)
    starved = rows[(expected < fewest_calibration_rows(evidence.alpha)).any(axis=1)].sum()
    share, sets = starved / len(evidence), evidence.task == "classification"
    if share <= _MOST_STARVED[sets]:
        cost = "a label that is never ruled out" if sets else "infinite bounds"
        warning = f", though about {percent(share)} of rows would get {cost}" * bool(share)
        return replace(offer, text=offer.text + warning)
    return (
        f"Add calibration rows: calibrating the weakest subgroup apart would now leave about "
        f"{share:.0%} of rows in or beside a category too small to rule "
        "anything out."
    )
