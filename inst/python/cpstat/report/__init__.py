"""How results are worded, drawn and written. It knows none of them by name."""
