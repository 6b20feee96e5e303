"""Nonconformity scores: how unusual an outcome is, given a model's output for its row."""
