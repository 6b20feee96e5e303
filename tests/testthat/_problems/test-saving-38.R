# Extracted from test-saving.R:38

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "cpstat", path = "..")
attach(test_env, warn.conflicts = FALSE)

# test -------------------------------------------------------------------------
model <- inductive_cp(y ~ poly(a, 2) + b, train, lm_learner())
save_predictor(model, path <- withr::local_tempfile())
expect_error(load_predictor(path), 'trusted = "R"', class = "cpstat_value_error")
