# Run by r_overhead.py, with that file's path and a file for the times.
library(cpstat)
paths <- commandArgs(trailingOnly = TRUE)
stopifnot(cpstat_status()$ok)
python <- reticulate::import("runpy")$run_path(paths[1])$Calls()

plain <- function(table) as.data.frame(lapply(table, as.vector))
train <- plain(python$train)
test <- plain(python$test)
labelled <- transform(train, y = factor(ifelse(y > 0, "up", "down")))
fit_with <- function(data, ...) inductive_cp(y ~ ., data, sklearn(...), random_state = 0)
ridge <- fit_with(train, "linear_model.Ridge")
bayes <- fit_with(labelled, "naive_bayes.GaussianNB")
evidence <- evaluate(ridge, test)

calls <- alist(
  "Fit ridge" = fit_with(train, "linear_model.Ridge"),
  "Fit naive Bayes" = fit_with(labelled, "naive_bayes.GaussianNB"),
  "Fit a forest" = fit_with(
    train, "ensemble.RandomForestRegressor", 10,
    max_features = 2, min_samples_leaf = 5
  ),
  "Intervals" = predict_interval(ridge, test),
  "Sets" = predict_set(bayes, test),
  "Evaluate" = evaluate(ridge, test),
  "Check uniformity" = check_uniformity(evidence),
  "Audit" = audit(evidence)
)
times <- lapply(rep(names(calls), 11), function(call) {
  data.frame(
    call,
    python = python$seconds(call),
    r = sum(system.time(eval(calls[[call]]), gcFirst = FALSE)[c("user.self", "sys.self")])
  )
})
write.csv(do.call(rbind, times), paths[2], row.names = FALSE)
