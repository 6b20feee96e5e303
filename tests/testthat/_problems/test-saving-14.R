# Extracted from test-saving.R:14

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "cpstat", path = "..")
attach(test_env, warn.conflicts = FALSE)

# test -------------------------------------------------------------------------
model <- forest_oob(y ~ a + b + site, train, forest(), random_state = 1)
save_predictor(model, path <- withr::local_tempfile())
loaded <- load_predictor(path)
expect_identical(predict_interval(loaded, test), predict_interval(model, test))
