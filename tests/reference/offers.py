"""Every remedy that any check could offer for some evidence."""

from cpstat import Remedy
from cpstat.advice.remedies import (
    offer_adaptive_score,
    offer_mean_rule,
    offer_mondrian,
    offer_recalibration,
    offer_shared_ties,
    offer_weights,
)


def all_remedies(evidence, column):
    found = [
        offer_adaptive_score(evidence),
        offer_mondrian(evidence, column=column),
        offer_mondrian(evidence, keyword="prediction"),
        offer_weights(evidence),
        offer_recalibration(evidence),
        offer_mean_rule(evidence),
        offer_shared_ties(evidence),
    ]
    if evidence.task == "classification":
        found.append(offer_mondrian(evidence, keyword="class"))
        found.append(offer_mondrian(evidence, keyword="class", column=column))
    return [offer for offer in found if isinstance(offer, Remedy)]
