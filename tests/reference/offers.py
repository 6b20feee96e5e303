"""Every remedy that any check could offer for some evidence."""

from cpstat import Remedy
from cpstat.advice import offers


def all_remedies(evidence, column):
    found = [
        offers.adaptive_score(evidence),
        offers.mondrian(evidence, column=column),
        offers.mondrian(evidence, keyword="prediction"),
        offers.weights(evidence),
        offers.recalibration(evidence),
        offers.mean_rule(evidence),
        offers.shared_ties(evidence),
    ]
    if evidence.task == "classification":
        found.append(offers.mondrian(evidence, keyword="class"))
        found.append(offers.mondrian(evidence, keyword="class", column=column))
    return [offer for offer in found if isinstance(offer, Remedy)]
