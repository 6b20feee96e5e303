"""What users store: audits as JSON, and predictors as archives."""
