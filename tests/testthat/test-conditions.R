test_that("errors are classed, and in R's words", {
  model <- inductive_cp(y ~ a, train, ridge())
  expect_mistake <- function(code, pattern, kind) {
    error <- expect_error(code, pattern, class = paste0("cpstat_", kind, "_error"))
    expect_no_match(conditionMessage(error), "Traceback|py_last_error|True|None|CP\\b|OwnRegressor|shape|\\['")
  }
  expect_mistake(predict_set(model, test), "use predict_interval", "value")
  expect_mistake(stability(model, test), "inductive_cp\\(\\).*forest_oob\\(\\)", "type")
  expect_mistake(predict_interval(model, test, epsilon = 1), "epsilon does not apply", "type")
  expect_mistake(recalibrated_cp(y ~ a, train, model), "recalibrated_cp\\(cross_cp\\(", "type")
  expect_mistake(cross_cp(y ~ a, train, ridge(), n_folds = NULL), "got NULL", "value")
  expect_mistake(evidence_from_p_values(0.5, 9, TRUE), "independent = TRUE", "value")
  expect_mistake(evaluate(model, test, level = 0.9), "Unused argument: level", "type")
  expect_mistake(predict(model, test, interval = "prediction"), "predict_interval", "type")
  expect_mistake(evaluate(model, test["a"]), 'lacks the outcome "y"', "value")
  expect_mistake(predict(inductive_cp(ridge()), test), "not a fitted model", "type")
  expect_mistake(predict_interval(model), "newdata is missing", "value")
  expect_mistake(inductive_cp(train[1], Sys.Date() + 1:200, ridge()), "not times", "value")
  line <- lm(y ~ a, train)
  expect_mistake(calibrate(line, test, nonconformity = "tree_spread"), "not this R model", "value")
  expect_mistake(predict_cdf(model, test, 1), 'residual\\(side = "signed"\\)', "value")
  expect_mistake(evidence_from_sets("u", list("v"), 0.1), '\\("u"\\)', "value")
  expect_mistake(evidence_from_quantiles(1:3, diag(2), c(0.1, 0.9)), "size is 2 by 2", "value")
  expect_mistake(audit(model), "evaluate\\(model, test\\)", "type")
  expect_mistake(inductive_cp(y ~ a, train), "estimator is missing", "value")
  expect_mistake(inductive_cp(y ~ a, train, lm), "r_learner", "type")
  expect_mistake(sklearn("ensemble.Forest"), "ensemble.Forest", "value")
  expect_mistake(sklearn("Ridge", lambda = 1), "lambda", "type")
  expect_mistake(read_audit(tempfile()), NULL, "file")
  expect_mistake(model$seed <- 1, "cannot be changed", "type")
})

test_that("the user's own words are not translated", {
  expect_error(inductive_cp(y ~ a, train, ridge(), mondrian = "None X True"), "None X True")
  failing <- r_learner(function(x, y) stop("X is True"))
  expect_error(inductive_cp(y ~ a, train, failing), "X is True", class = "cpstat_error")
})

test_that("learners' warnings become R warnings, every time", {
  slow <- sklearn("linear_model.LogisticRegression", max_iter = 1)
  noisy <- r_learner(function(x, y) warning("careful"), function(model, x) x$a)
  for (i in 1:2) {
    expect_warning(inductive_cp(label ~ a, train, slow), class = "cpstat_learner_warning")
    expect_warning(cross_cp(y ~ a, train, noisy), "careful", class = "cpstat_learner_warning")
  }
})
