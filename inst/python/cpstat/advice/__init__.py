"""What to change about a predictor: which remedies apply, their code, and how to apply them."""
