# NEVER RUN THIS AGAIN. It made 0.1.0.rds under cpstat 0.1.0, and that file stands for what users
# stored then. A later release gets a script and a file of its own.
library(cpstat)
stopifnot(packageVersion("cpstat") == "0.1.0", !file.exists("0.1.0.rds"))

set.seed(1)
simulate <- function(n) {
  rows <- data.frame(a = rnorm(n), b = runif(n, 1, 9), site = factor(sample(c("n", "s"), n, TRUE)))
  rows$day <- as.Date("2020-01-01") + sample(900, n, TRUE)
  rows$y <- rows$a + rows$b + rnorm(n)
  rows$label <- cut(rows$y, c(-Inf, 4, 6, Inf), c("low", "mid", "high"))
  rows$count <- rpois(n, exp(2 + rows$a / 2))
  rows
}
train <- simulate(160)
held <- simulate(100)
test <- simulate(120)

f <- y ~ a + b + site
g <- label ~ a + b
ridge <- sklearn("Ridge")
linear <- r_learner(function(x, y) lm(y ~ ., cbind(x, y = y)))
logistic <- r_learner(
  function(x, y) glm(y ~ ., binomial, cbind(x, y = y)),
  function(model, x) predict(model, x, type = "response")
)
boosted <- function(level) {
  sklearn("GradientBoostingRegressor", loss = "quantile", alpha = level, n_estimators = 5)
}
grow <- function(formula) {
  randomForest::randomForest(formula, train, ntree = 25, nodesize = 20, keep.inbag = TRUE)
}
range_over <- function(formula, ...) {
  ranger::ranger(formula, train, num.trees = 25, min.node.size = 20, keep.inbag = TRUE, ...)
}
folds <- sklearn("model_selection.KFold", 3, shuffle = TRUE)

models <- list(
  inductive = inductive_cp(y ~ a + b + site + day, train, ridge),
  r_learner = inductive_cp(f, train, linear),
  terms = inductive_cp(y ~ poly(a, 2) + log(b) * site, train, linear),
  mondrian = inductive_cp(f, train, ridge, 0.5, mondrian = "b", mondrian_bins = 3),
  functions = inductive_cp(
    f, train, ridge, 0.5,
    nonconformity = function(y, f) abs(y - f) / (1 + abs(f)), mondrian = function(x) x$a > 0
  ),
  weighted = inductive_cp(y ~ a, train, ridge, weights = estimate_weights(train["a"], held)),
  cross = cross_cp(f, train, ridge, n_folds = 3),
  cv_plus = cv_plus(f, train, ridge, splitter = folds),
  jackknife_plus = jackknife_plus(y ~ a + b, train, ridge),
  transductive = transductive_cp(y ~ a + b, train, ridge),
  recalibrated = recalibrated_cp(f, train, cross_cp(ridge, n_folds = 3)),
  normalised = inductive_cp(f, train, ridge, nonconformity = residual(ridge)),
  neighbours = inductive_cp(f, train, ridge, nonconformity = "neighbours"),
  quantile = inductive_cp(
    f, train, ridge,
    nonconformity = quantiles(lower = boosted(0.05), upper = boosted(0.95))
  ),
  fitted_lm = calibrate(inductive_cp(r_learner(lm(f, train))), f, held),
  fitted_learner = calibrate(inductive_cp(fit(linear, f, train)), f, held),
  grown_forest = forest_oob(y ~ a + b + day, train, r_forest_regressor(25, nodesize = 20)),
  random_forest = forest_oob(f, train, grow(f)),
  random_forest_labels = forest_oob(g, train, grow(g)),
  ranger = forest_oob(f, train, range_over(f)),
  ranger_labels = forest_oob(g, train, range_over(g, probability = TRUE)),
  classifier = inductive_cp(g, train, sklearn("GaussianNB"), 0.5, mondrian = "class"),
  logistic = inductive_cp(factor(y > 5) ~ a + site, train, logistic)
)
numbers <- lapply(models, function(model) {
  if (model$task == "classification") {
    return(p_values(model, test))
  }
  as.matrix(as.data.frame(predict_interval(model, test[1:20, ], alpha = 0.2)))
})

# This release gave wrong numbers for these.
named_y <- with(train, data.frame(y = a, b = b, price = y))
wrong <- list(
  dates = forest_oob(y ~ a + day, train, grow(y ~ a + day)),
  link = calibrate(inductive_cp(r_learner(glm(count ~ a, poisson, train))), count ~ a, held),
  named_y = inductive_cp(price ~ ., named_y, linear)
)

ends <- predict(lm(f, train), test, interval = "prediction", level = 0.9)
evidence <- list(
  own = evaluate(models$inductive, test),
  cross = evaluate(models$cross, test),
  sets = evaluate(models$classifier, test),
  outside = evidence_from_intervals(
    test$y, ends[, "lwr"], ends[, "upr"],
    alpha = 0.1, n_calibration = 160, x = test[c("a", "site")]
  )
)
audits <- lapply(evidence, audit)
saveRDS(file = "0.1.0.rds", compress = "xz", list(
  test = test, models = models, numbers = numbers, wrong = wrong, evidence = evidence,
  audits = audits, tables = lapply(c(evidence = evidence, audit = audits), as.data.frame)
))
