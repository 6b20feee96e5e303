"""What a predictor did on held-out rows. Predictors produce it, and checks consume it."""
