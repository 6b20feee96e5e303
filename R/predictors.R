#' Conformal predictors
#'
#' Each of these fits at once: from an R model or workflow and `data`, as in `cv_plus(model, data)`;
#' or from a [learner][learners] with a formula and `data`, or `x` and `y`. Given no data, it
#' returns the predictor unfitted, for [compare()], [calibrate()] or `recalibrated_cp()`.
#'
#' | Predictor | Method | Guaranteed coverage |
#' |---|---|---|
#' | `inductive_cp` | Fit on some rows, calibrate on the others | 1 - alpha |
#' | `transductive_cp` | Refit with each new row and candidate outcome | 1 - alpha |
#' | `cross_cp` | Pool the ranks from folds | About 1 - 2 alpha |
#' | `bootstrap_cp` | Pool the ranks from bootstrap samples | See its `guarantee` |
#' | `aggregated_cp` | Merge the p-values of several splits | Depends on `merge` |
#' | `recalibrated_cp` | Calibrate one of the last three again | 1 - alpha |
#' | `forest_oob` | A forest's out-of-bag errors | 1 - alpha, asymptotically |
#' | `jackknife` | Leave-one-out errors | Only under [stability()] |
#' | `jackknife_plus`, `jackknife_plus_ab` | Left-out predictions too | 1 - 2 alpha |
#' | `cv_plus` | The same with folds | About 1 - 2 alpha |
#' | `online_cp` | Adapt to rows in time order | 1 - alpha in the long run |
#'
#' Every prediction carries its exact `guarantee`, with the conditions.
#'
#' @section R's own models:
#' A fitted model is fitted again by its own call, on your rows as they are. Its `weights`, `offset`
#' and `subset` must come from columns. A workflow is fitted as a whole, recipe included. See
#' [model_adapter()] for the kinds of model, and [fitted_models()] for the fits. If a fold lacks a
#' level and its model has no answer for it, the fold's commonest level stands in.
#'
#' @section Formulas:
#' A learner takes its columns from the formula. Terms such as `poly(x, 2)`, `scale(x)` and
#' `splines::ns(x, 3)` are learned again on the training rows of each fit, so calibration rows never
#' shape them. A term that would change with the batch, such as `I(x - mean(x))`, is an error. With
#' a transformed outcome, intervals are on that scale. `0 +` and `- 1` remove the intercept of a
#' scikit-learn model that has `fit_intercept`, and are an error with other learners. A level that
#' was not seen in fitting gives a warning.
#'
#' @param formula,data A formula, such as `y ~ .`, and a data frame. An R model needs no formula,
#'   and may stand in its place.
#' @param na.action `na.omit` or `na.exclude` leaves out incomplete rows, `na.fail` refuses them,
#'   and `na.pass` gives them to the estimator, as is the default for a learner. For an R model, the
#'   default leaves out those that it cannot use, with a warning. New rows with such gaps get `NA`.
#' @param estimator An R model, a workflow or a [learner][learners], which decides between sets and
#'   intervals. `forest_oob()` also takes a randomForest or ranger forest fitted to these rows with
#'   `keep.inbag = TRUE`. `recalibrated_cp()` takes a `cross_cp()`, `bootstrap_cp()` or
#'   `aggregated_cp()`, and refits it: on that model's own rows and groups, if no others are given.
#' @param x,y In place of a formula: a data frame or matrix of features, and the outcome.
#' @param groups Rows with the same value are kept together. A value per row, a formula such as
#'   `~id`, or the name of a column, which `.` then leaves out.
#' @param cover With `groups`, what is promised the level: a random row of a random group
#'   (`"groups"`, which is exact), the share of all rows (`"rows"`, asymptotic), or `"both"`.
#' @param calibration_size,holdout_size The share of rows set aside, or their number.
#' @param horizon How many rows ahead `online_cp()` predicts. Give it one series, oldest row first,
#'   whose features are known that early. See [observe()].
#' @param step How far its level moves: down by `step * (1 - alpha)` after a miss, and up by
#'   `step * alpha` after a hit.
#' @param window The number of latest scores among which it ranks a new one.
#' @param scaling The weight of the newest error in the moving average that scales errors, or 0.
#' @param nonconformity For sets: `"probability"`, `"margin"`, `"aps"`, `"raps"`, or a function of
#'   the matrix of probabilities that gives a score in each cell. For intervals: `"absolute"`,
#'   `"normalised"`, `"neighbours"`, `"tree_spread"`, `"quantile"`, `"signed"`, `"upper"`,
#'   `"lower"`, or a `function(y, prediction)`. Or one of the [measures]. `"auto"` is the first of
#'   each list.
#' @param mondrian Calibrate categories apart, so that each gets the guarantee: `"class"`,
#'   `"prediction"`, columns by name, position or formula, a function of `x`, or a list of these.
#' @param mondrian_bins The number of equally filled bins, or their edges, for a prediction or a
#'   numeric column with over 20 values.
#' @param weights For covariate shift: the density of new rows over that of these, as a column, a
#'   formula, a function of `x`, or the result of [estimate_weights()].
#' @param n_folds,n_components How many models to fit.
#' @param ties Whether the components break ties with a `"shared"` draw or `"independent"` ones.
#' @param splitter Splits of your own: resamples from rsample, a scikit-learn splitter from
#'   [sklearn()], or a list of `list(training rows, calibration rows)`. Strata void the guarantee.
#' @param resampling `"subsample"`, `"bootstrap"` or `"folds"`.
#' @param merge,order A rule of [merge_p_values()], and its `order`.
#' @param scoring `"shared"` scores all rows with one refit; `"leave-one-out"` refits for each.
#' @param grid_size How many outcomes to try for a regressor that has no closed form.
#' @param rule `"conformal"` takes the error of rank `ceiling((n + 1) * (1 - alpha))`, and `"zhang"`
#'   that of rank `ceiling(n * (1 - alpha))`.
#' @param minmax Whether to use the wider minmax intervals, which guarantee 1 - alpha.
#' @param bags `"binomial"` draws the number of bags at random, as the proof needs; `"fixed"` does
#'   not; `"forest"` uses a forest's own trees.
#' @param n_jobs The number of processes, or -1 for all cores. R code always runs serially.
#' @param random_state A seed. By default it is drawn from R's stream, so [set.seed()] governs it.
#' @return A predictor. Once fitted, it is a list with `task`, `n_calibration`, `seed`, the training
#'   `x` and `y`, and where they apply `classes`, `calibration_scores`, `errors` and
#'   `effective_sample_size`.
#' @seealso [predict_interval()], [evaluate()][evaluate.cpstat_predictor], [audit()]
#' @examples
#' \donttest{
#' set.seed(1)
#' rows <- sample(nrow(quakes), 700)
#' forest <- sklearn("ensemble.RandomForestRegressor", n_estimators = 30)
#' model <- forest_oob(stations ~ ., quakes[rows, ], forest)
#' predict_interval(model, quakes[-rows, ], alpha = 0.1)
#'
#' counts <- glm(stations ~ mag + depth, quasipoisson, quakes[rows, ])
#' predict_interval(cv_plus(counts, quakes[rows, ]), quakes[-rows, ])
#'
#' flowers <- cross_cp(Species ~ ., iris, sklearn("naive_bayes.GaussianNB"), n_folds = 5)
#' predict_set(flowers, iris[c(1, 71, 134), ])
#' }
#' @name predictors
NULL

#' @rdname predictors
#' @export
inductive_cp <- function(formula = NULL, data = NULL, estimator, calibration_size = 0.25,
                         nonconformity = "auto", mondrian = NULL, mondrian_bins = 5, weights = NULL,
                         random_state = NULL, x = NULL, y = NULL, groups = NULL, cover = "both",
                         na.action = NULL) {
  new_predictor("InductiveCP", as.list(environment()))
}

#' @rdname predictors
#' @export
transductive_cp <- function(formula = NULL, data = NULL, estimator, scoring = "shared",
                            grid_size = 40, nonconformity = "auto", n_jobs = NULL,
                            random_state = NULL, x = NULL, y = NULL, groups = NULL,
                            na.action = NULL) {
  new_predictor("TransductiveCP", as.list(environment()))
}

#' @rdname predictors
#' @export
cross_cp <- function(formula = NULL, data = NULL, estimator, n_folds = 10, ties = "shared",
                     splitter = NULL, nonconformity = "auto", mondrian = NULL, mondrian_bins = 5,
                     weights = NULL, n_jobs = NULL, random_state = NULL, x = NULL, y = NULL,
                     groups = NULL, cover = "both", na.action = NULL) {
  new_predictor("CrossCP", as.list(environment()))
}

#' @rdname predictors
#' @export
bootstrap_cp <- function(formula = NULL, data = NULL, estimator, n_components = 10, ties = "shared",
                         splitter = NULL, nonconformity = "auto", mondrian = NULL,
                         mondrian_bins = 5, weights = NULL, n_jobs = NULL, random_state = NULL,
                         x = NULL, y = NULL, groups = NULL, cover = "both", na.action = NULL) {
  new_predictor("BootstrapCP", as.list(environment()))
}

#' @rdname predictors
#' @export
aggregated_cp <- function(formula = NULL, data = NULL, estimator, n_components = 10,
                          resampling = "subsample", merge = "mean", order = NULL, ties = "shared",
                          calibration_size = 0.25, splitter = NULL, nonconformity = "auto",
                          mondrian = NULL, mondrian_bins = 5, weights = NULL, n_jobs = NULL,
                          random_state = NULL, x = NULL, y = NULL, groups = NULL, cover = "both",
                          na.action = NULL) {
  new_predictor("AggregatedCP", as.list(environment()))
}

#' @rdname predictors
#' @export
recalibrated_cp <- function(formula = NULL, data = NULL, estimator, holdout_size = 0.2,
                            n_jobs = NULL, random_state = NULL, x = NULL, y = NULL, groups = NULL,
                            na.action = NULL) {
  new_predictor("RecalibratedCP", as.list(environment()))
}

#' @rdname predictors
#' @export
forest_oob <- function(formula = NULL, data = NULL, estimator, rule = "conformal",
                       nonconformity = "auto", mondrian = NULL, mondrian_bins = 5, weights = NULL,
                       random_state = NULL, x = NULL, y = NULL, groups = NULL, cover = "both",
                       na.action = NULL) {
  new_predictor("ForestOOB", as.list(environment()))
}

#' @rdname predictors
#' @export
jackknife <- function(formula = NULL, data = NULL, estimator, n_jobs = NULL, random_state = NULL,
                      x = NULL, y = NULL, groups = NULL, cover = "both", na.action = NULL) {
  new_predictor("Jackknife", as.list(environment()))
}

#' @rdname predictors
#' @export
jackknife_plus <- function(formula = NULL, data = NULL, estimator, minmax = FALSE, n_jobs = NULL,
                           random_state = NULL, x = NULL, y = NULL, groups = NULL, cover = "both",
                           na.action = NULL) {
  new_predictor("JackknifePlus", as.list(environment()))
}

#' @rdname predictors
#' @export
cv_plus <- function(formula = NULL, data = NULL, estimator, n_folds = 10, splitter = NULL,
                    n_jobs = NULL, random_state = NULL, x = NULL, y = NULL, groups = NULL,
                    cover = "both", na.action = NULL) {
  new_predictor("CVPlus", as.list(environment()))
}

#' @rdname predictors
#' @export
jackknife_plus_ab <- function(formula = NULL, data = NULL, estimator, n_components = 100,
                              bags = "binomial", n_jobs = NULL, random_state = NULL, x = NULL,
                              y = NULL, groups = NULL, cover = "both", na.action = NULL) {
  new_predictor("JackknifePlusAB", as.list(environment()))
}

#' @rdname predictors
#' @export
online_cp <- function(formula = NULL, data = NULL, estimator, horizon = 1, calibration_size = 0.25,
                      nonconformity = "auto", step = 0.005, window = 500, scaling = 0.06,
                      random_state = NULL, x = NULL, y = NULL, groups = NULL, na.action = NULL) {
  new_predictor("OnlineCP", as.list(environment()))
}
