"""What a fitted predictor holds: the thing that turns a model's outputs into p-values."""
