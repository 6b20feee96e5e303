"""Models, functions and formula terms that live in the R session that runs this Python."""
