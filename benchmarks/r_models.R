# Run by r_models.py. With "simulation" it times one replicate for each line that it reads, so that
# two versions can take turns; with "workflows" it times CV+ beside the bare fits and predictions.
suppressMessages(library(cpstat))
seconds <- function(code) sum(system.time(code, gcFirst = FALSE)[c("user.self", "sys.self")])

simulation <- function() {
  rows <- function(n) transform(data.frame(a = rnorm(n), b = rnorm(n), c = rnorm(n)), y = a + b + rnorm(n))
  adopt <- if (packageVersion("cpstat") == "0.1.0") {
    function(line, data) calibrate(inductive_cp(r_learner(line)), y ~ ., data)
  } else {
    calibrate
  }
  input <- file("stdin", "r")
  while (length(readLines(input, 1))) {
    samples <- replicate(50, list(rows(200), rows(200), rows(100)), simplify = FALSE)
    taken <- seconds(for (d in samples) predict_interval(adopt(lm(y ~ ., d[[1]]), d[[2]]), d[[3]]))
    cat(taken / length(samples), "\n")
    flush(stdout())
  }
}

workflows <- function() {
  set.seed(1)
  ames <- load_dataset("ames")[sample(2930), ]
  fiji <- cbind(quakes, deep = factor(quakes$depth > 300))[sample(1000), ]
  flow <- function(formula, data, model) {
    recipes::recipe(formula, data) |>
      recipes::step_other(recipes::all_nominal_predictors(), other = "rare") |>
      recipes::step_dummy(recipes::all_nominal_predictors()) |>
      recipes::step_zv(recipes::all_predictors()) |>
      workflows::workflow(model)
  }
  trees <- parsnip::rand_forest("regression", trees = 200)
  cases <- list(
    "lm, 200 rows of quakes" = list(stations ~ ., fiji[1:300, ], parsnip::linear_reg(), 100),
    "lm, 2,000 rows of Ames" = list(Sale_Price ~ ., ames, parsnip::linear_reg(), 930),
    "ranger, 900 rows of quakes" = list(stations ~ ., fiji, trees, 100),
    "xgboost, 2,000 rows of Ames" = list(Sale_Price ~ ., ames, parsnip::boost_tree("regression"), 930)
  )
  for (name in rep(names(cases), each = 6)) {
    case <- cases[[name]]
    new <- case[[2]][seq_len(case[[4]]), ]
    data <- case[[2]][-seq_len(case[[4]]), ]
    model <- flow(case[[1]], data, case[[3]])
    folds <- rsample::vfold_cv(data, 10)
    bare <- function() {
      for (split in folds$splits) {
        fitted <- fit(model, rsample::analysis(split))
        predict(fitted, rsample::assessment(split))
        predict(fitted, new)
      }
      predict(fit(model, data), new)
    }
    ours <- function() predict_interval(cv_plus(model, data, splitter = folds), new)
    times <- suppressWarnings(c(seconds(bare()), seconds(ours())))
    cat(name, times, sep = c("\t", "\t", "\n"))
  }
}

match.fun(commandArgs(trailingOnly = TRUE))()
