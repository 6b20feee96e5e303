# Multiples of 1/1024 pass through a text file unchanged.
noise <- function(n) round(rnorm(n) * 1024) / 1024

simulate_rows <- function(n, seed = 1) {
  withr::with_seed(seed, {
    rows <- data.frame(a = noise(n), b = noise(n), site = factor(sample(c("n", "s"), n, TRUE)))
    rows$y <- rows$a + 2 * rows$b + noise(n)
    rows$label <- cut(rows$y, c(-Inf, -1, 1, Inf), c("low", "mid", "high"))
    rows
  })
}

train <- simulate_rows(200)
test <- simulate_rows(120, seed = 2)

ridge <- function() sklearn("linear_model.Ridge")
bayes <- function() sklearn("naive_bayes.GaussianNB")
forest <- function(trees = 25, ...) {
  sklearn("ensemble.RandomForestRegressor", n_estimators = trees, ...)
}
lm_learner <- function() r_learner(function(x, y) lm(y ~ ., data = cbind(x, y = y)))
constant <- function(value = 0) {
  sklearn("dummy.DummyRegressor", strategy = "constant", constant = value)
}

# The table that reaches a learner when a model predicts `newdata`.
seen_by_learner <- function(formula, data, newdata = data, ...) {
  path <- withr::local_tempfile()
  spy <- r_learner(function(x, y) 0, function(model, x) {
    saveRDS(x, path)
    numeric(nrow(x))
  })
  predict(inductive_cp(formula, data, spy, ...), newdata)
  readRDS(path)
}

# Evaluates Python code about `x`, once that has been through the converter.
in_python <- function(code, x) {
  value <- reticulate::import("cpstat.models.r.values", convert = FALSE)$from_r(to_python(x))
  f <- reticulate::py_eval(paste("lambda x:", code), convert = FALSE)
  reticulate::py_to_r(f(value))
}

calibrated <- function(model, formula, data, ...) {
  calibrate(inductive_cp(model, ...), formula, data)
}
