"""Studies refit predictors many times, so they stand above both predictors and checks."""
