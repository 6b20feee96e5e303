"""The stability of a fitted model, and the margins and bounds that follow from it."""
