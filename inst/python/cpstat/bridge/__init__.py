"""The Python half of the R package. R calls ``entry.answer``."""
