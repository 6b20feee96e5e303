"""Predictors fit models, and make sets, intervals and Evidence."""
