"""What the checks on an aggregated predictor's components need."""

from cpstat.evidence import Components, Evidence

FEWEST_ROWS = 10


def has_components(evidence: Evidence) -> bool:
    components = evidence.components
    return components is not None and components.ranks.shape[1] > 1 and len(evidence) >= FEWEST_ROWS


def require_components(evidence: Evidence, check: str) -> Components:
    if evidence.components is None or not has_components(evidence):
        raise ValueError(
            f"{check} compares the components of an aggregated predictor. Use the evidence of a "
            f"CrossCP, BootstrapCP or AggregatedCP with 2 or more components, on {FEWEST_ROWS} or "
            "more test rows."
        )
    return evidence.components
