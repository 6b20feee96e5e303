#' Compare predictors over repeated splits
#'
#' Fits every predictor on the same random splits, and recommends the smallest that covers.
#'
#' @param predictors A list of [predictors], best named. Only their settings are used.
#' @inheritParams predictors
#' @param alpha The miscoverage.
#' @param weights A function of `x`. Test rows count by it, to judge performance under a shift.
#' @param n_splits,test_size The number of splits, and the share or number of rows held out.
#' @param scheduler The address of a Dask scheduler. Its workers cannot run R code.
#' @param checkpoint A file that keeps each run as it ends, so that the same call resumes. With no
#'   `random_state`, the seed is the one with which the file was begun.
#' @param progress Whether to show a progress bar.
#' @param comparison The result of `compare()`.
#' @param ... For a [function of the same name][cpstat-package] in another package.
#' @return A list with `recommended`, `recommendation`, and the data frames `summary`,
#'   `differences` and `runs`. `tables()` returns the printed tables as data frames of text.
#' @examples
#' \donttest{
#' ridge <- sklearn("linear_model.Ridge")
#' rivals <- list(split = inductive_cp(ridge), plus = cv_plus(ridge, n_folds = 5))
#' compare(rivals, stations ~ ., quakes, n_splits = 5)
#' }
#' @export
compare <- function(predictors, formula = NULL, data = NULL, alpha = 0.1, groups = NULL,
                    weights = NULL, n_splits = 20, test_size = 0.25, n_jobs = NULL,
                    scheduler = NULL, checkpoint = NULL, progress = FALSE, random_state = NULL,
                    x = NULL, y = NULL, na.action = NULL, ...) {
  holds_ours <- function(x) is_ours(x) || (is.list(x) && any(vapply(x, is_ours, NA)))
  forward_if(missing(predictors) || !holds_ours(predictors), "compare")
  refuse_dots(...)
  if (inherits(predictors, "cpstat_predictor")) predictors <- list(predictors)
  for (predictor in predictors) require_predictor(predictor, "Each of predictors")
  input <- require_input(read_input(formula, data, x, y, groups, na.action))
  ready <- prepare(predictors, input, "fit", columns_named(weights))
  ready$given$resampled <- TRUE
  # A checkpoint has the seed, once it is begun.
  resumes <- !is.null(checkpoint) && file.exists(checkpoint)
  if (!resumes) random_state <- seed_or_draw(random_state)
  names <- names2(predictors)
  names[!nzchar(names)] <- vapply(predictors, call_name, "")[!nzchar(names)]
  predictors <- Map(prepared_call, list(ready), seq_along(predictors), predictors)
  names(predictors) <- make.unique(names, " #")
  if (is.function(weights) || inherits(weights, "formula")) {
    weights <- adapt_columns(weights, ready$given, "weights")
  }
  request_on("cpstat.compare", ready$design, own_arguments(), prepared_rows(ready))
}

#' @rdname compare
#' @export
tables <- function(comparison, ...) {
  forward_if(missing(comparison) || !is_ours(comparison), "tables")
  refuse_dots(...)
  require_class(comparison, "cpstat_comparison", "comparison", "the result of compare()")
  request(operation("tables"), comparison)
}

#' Does an aggregate's disagreement fade with more rows?
#'
#' Refits the predictor at growing sizes. The statistic is the slope of log disagreement on log
#' size: -1 is calibration noise alone, and 0 is no gain from more rows.
#'
#' @param predictor A [cross_cp()], [bootstrap_cp()] or [aggregated_cp()].
#' @inheritParams predictors
#' @param sizes Numbers of training rows. By default five, doubling up to four fifths of the rows.
#' @param n_repeats The number of fits at each size.
#' @return A [check][checks], which `audit(evidence, also = )` can show.
#' @examples
#' \donttest{
#' trees <- cross_cp(sklearn("tree.DecisionTreeRegressor"), n_folds = 3)
#' disagreement_curve(trees, stations ~ ., quakes, sizes = c(100, 400))
#' }
#' @export
disagreement_curve <- function(predictor, formula = NULL, data = NULL, groups = NULL, sizes = NULL,
                               n_repeats = 3, n_jobs = NULL, random_state = NULL, x = NULL,
                               y = NULL, na.action = NULL) {
  require_predictor(predictor, "predictor")
  input <- require_input(read_input(formula, data, x, y, groups, na.action))
  ready <- prepare(list(predictor), input, "fit")
  ready$given$resampled <- TRUE
  random_state <- seed_or_draw(random_state %||% given_seed(predictor))
  predictor <- prepared_call(ready, 1, predictor)
  if (!is.null(sizes)) sizes <- as.list(unname(sizes))
  request_on("cpstat.disagreement_curve", ready$design, own_arguments(), prepared_rows(ready))
}

#' Check forest intervals against randomForest
#'
#' Compares [forest_oob()] with plain R code exactly on one R forest, and scikit-learn's forest with
#' R's statistically. The statistic is the distance between the two libraries' predictions, over
#' that between two seeds in R.
#'
#' @inheritParams predictors
#' @param estimator A regression forest from [sklearn()]. By default, one that matches R's settings.
#' @param ntree The number of trees in both: by default the estimator's, or 100.
#' @param n_seeds The number of forests of each kind.
#' @param alpha,nu The levels at which intervals and [stability()] are compared.
#' @param random_state A seed, or `NULL` to draw one from R's stream.
#' @return A [check][checks].
#' @examplesIf requireNamespace("randomForest", quietly = TRUE)
#' \donttest{
#' check_r_parity(stations ~ ., quakes[1:200, ], ntree = 30, n_seeds = 2)
#' }
#' @export
check_r_parity <- function(formula = NULL, data = NULL, estimator = NULL, ntree = NULL, n_seeds = 4,
                           alpha = 0.1, nu = 0.05, random_state = 0, x = NULL, y = NULL) {
  design <- new_design(require_input(read_input(formula, data, x, y)))
  design$x <- features_of(design)
  random_state <- seed_or_draw(random_state)
  request_on("cpstat.check_r_parity", design, own_arguments())
}

#' Reproduce a paper
#'
#' Runs a paper's experiments, and says which of its claims hold. A full run takes minutes.
#'
#' @param paper `"linusson2017"`, on aggregated predictors, or `"wang2023"`, on forest intervals,
#'   which grows R's forests too if randomForest is installed.
#' @param out The folder for `index.html`, `claims.json` and the figures.
#' @param quick Whether to use fewer rows and repeats, which leaves many claims undecided.
#' @param n_jobs The number of processes, or -1 for all cores.
#' @param progress Whether to show a progress bar.
#' @param random_state A seed, or `NULL` to draw one from R's stream.
#' @return A list with the data frame `claims`, and `figures` by name, which
#'   `plot(result, figure = )` draws.
#' @examples
#' \donttest{
#' result <- reproduce("wang2023", tempfile(), quick = TRUE)
#' result$claims[c("name", "measured", "outcome")]
#' }
#' @export
reproduce <- function(paper, out, quick = FALSE, n_jobs = NULL, progress = FALSE,
                      random_state = 0) {
  if (missing(out) || !is_string(out)) abort("out must be the path of a folder for the results.")
  random_state <- seed_or_draw(random_state)
  request_with("cpstat.reproduce", own_arguments())
}

require_predictor <- function(value, argument) {
  require_class(value, "cpstat_predictor", argument, "a predictor, such as cross_cp(learner)")
}

request_on <- function(target, design, arguments, rows = design$x) {
  settings <- arguments[setdiff(names(arguments), names(formals(read_input)))]
  settings$groups <- design$groups
  request_with(target, c(list(X = rows, y = outcome_values(design$y)), settings))
}
