"""Calibration scores, and the categories and weights under which new scores are ranked."""
