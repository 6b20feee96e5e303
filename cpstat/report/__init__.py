"""Plots, HTML and JSON. The report sees results only."""
