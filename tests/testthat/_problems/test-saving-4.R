# Extracted from test-saving.R:4

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "cpstat", path = "..")
attach(test_env, warn.conflicts = FALSE)

# test -------------------------------------------------------------------------
model <- cross_cp(label ~ a + site, train, bayes(), n_folds = 3, mondrian = "class")
save_predictor(model, path <- withr::local_tempfile())
expect_identical(readBin(path, "raw", file.size(path)), attr(model, "handle")$bytes)
