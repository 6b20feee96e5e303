# NEVER RUN THIS AGAIN. It made 0.1.0-options.rds under cpstat 0.1.0, with the predictors, options
# and results that 0.1.0.rds lacks.
library(cpstat)
stopifnot(packageVersion("cpstat") == "0.1.0", !file.exists("0.1.0-options.rds"))

set.seed(2)
simulate <- function(n) {
  rows <- data.frame(a = rnorm(n), b = runif(n, 1, 9), site = factor(sample(c("n", "s"), n, TRUE)))
  rows$y <- rows$a + rows$b + rnorm(n)
  rows$label <- cut(rows$y, c(-Inf, 4, 6, Inf), c("low", "mid", "high"))
  rows
}
train <- transform(simulate(120), patient = rep(1:60, 2))
test <- simulate(60)

f <- y ~ a + b + site
g <- label ~ a + b
ridge <- sklearn("Ridge")
bayes <- sklearn("GaussianNB")
trees <- sklearn("RandomForestRegressor", n_estimators = 20, max_depth = 2)
grown <- fit(trees, f, train)

models <- list(
  grouped = inductive_cp(f, train, ridge, 0.5, groups = "patient"),
  signed = inductive_cp(f, train, ridge, 0.5, residual(side = "signed", limits = c(-20, 40))),
  by_prediction = inductive_cp(f, train, ridge, 0.5, mondrian = "prediction", mondrian_bins = 2),
  by_predicted_label = inductive_cp(g, train, bayes, 0.5, mondrian = "prediction"),
  by_columns = cross_cp(f, train, ridge, 2, mondrian = c("site", "b"), mondrian_bins = 2),
  margin = inductive_cp(g, train, bayes, nonconformity = "margin"),
  raps = cross_cp(g, train, bayes, 2, nonconformity = adaptive_sets(0.1, randomise = TRUE)),
  label_function = inductive_cp(g, train, bayes, nonconformity = function(p) -log(p + 0.01)),
  weighted_cross = cross_cp(f, train, ridge, 2, weights = function(x) exp(x$a / 4)),
  bootstrap = bootstrap_cp(f, train, ridge, 3, ties = "independent", groups = "patient"),
  aggregated = aggregated_cp(g, train, bayes, 3, merge = "ruger", order = 2),
  recalibrated = recalibrated_cp(g, train, aggregated_cp(bayes, n_components = 2)),
  transductive_labels = transductive_cp(g, train[1:30, ], bayes),
  transductive_alone = transductive_cp(y ~ a + b, train, ridge, "leave-one-out"),
  forest = forest_oob(f, train, trees),
  zhang = forest_oob(f, train, trees, rule = "zhang"),
  grouped_forest = forest_oob(f, train, trees, groups = "patient"),
  tree_spread = forest_oob(f, train, trees, nonconformity = "tree_spread"),
  adopted_forest = calibrate(forest_oob(grown), f, train),
  jackknife = jackknife(y ~ a + b, train, ridge),
  minmax = jackknife_plus(f, train[1:25, ], ridge, minmax = TRUE),
  bagged = jackknife_plus_ab(f, train, ridge, 20),
  own_bags = calibrate(jackknife_plus_ab(grown), f, train)
)
made <- function(model) {
  predict <- if (model$task == "classification") predict_set else predict_interval
  found <- predict(model, test[1:8, ], alpha = 0.2)
  list(
    predictions = as.matrix(as.data.frame(found)), coverage = found$guarantee$coverage,
    p_values = evaluate(model, test[1:8, ], alpha = 0.2)$p_values
  )
}

evidence <- lapply(models[c("forest", "weighted_cross", "by_columns")], evaluate, test, alpha = 0.2)
results <- c(evidence, list(
  check = check_coverage(evidence$forest),
  stability = stability(models$forest, test),
  comparison = compare(list(one = inductive_cp(ridge), two = cv_plus(ridge)), f, train, n_splits = 2)
))
saveRDS(file = "0.1.0-options.rds", compress = "xz", list(
  test = test, models = models, numbers = lapply(models, made), results = results,
  tables = lapply(results, as.data.frame), audits = lapply(evidence, function(e) tidy(audit(e))),
  widened = predict_interval(models$forest, test[1:8, ], epsilon = results$stability)$upper
))
