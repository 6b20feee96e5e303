# Extracted from test-sessions.R:81

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "cpstat", path = "..")
attach(test_env, warn.conflicts = FALSE)

# test -------------------------------------------------------------------------
printed <- run_r({
    library(cpstat)
    before <- options()
    serial <- cross_cp(stations ~ ., quakes, sklearn("Ridge"), n_folds = 4, random_state = 1)
    stopifnot(identical(p_values(update(serial, n_jobs = 2), quakes), p_values(serial, quakes)))
    stopifnot(identical(before, options()[names(before)]))
    cat(reticulate::py_eval("[p.pid for p in __import__('multiprocessing').active_children()]"))
  })
expect_match(printed, "^[0-9]+ [0-9]+$")
