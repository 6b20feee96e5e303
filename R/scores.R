#' Nonconformity measures with settings
#'
#' Pass one as a [predictor's][predictors] `nonconformity`. `residual()` is a regressor's error,
#' perhaps divided by how hard the row is. `quantiles()` is conformalised quantile regression.
#' `adaptive_sets()` is APS, or with a `penalty` RAPS.
#'
#' @param difficulty `NULL` for one width; `"model"`, `"neighbours"` or `"trees"`; or a
#'   [learner][learners] that predicts the size of the error.
#' @param side `"both"`, `"upper"` or `"lower"`. For `residual()`, `"signed"` gives each end its own
#'   quantile, and allows [predictive distributions][predict_cdf].
#' @param limits The least and greatest possible outcome, such as `c(0, Inf)`.
#' @param floor The share of the mean difficulty that is added to each.
#' @param alpha The level that the band aims at. Any level asked for later stays valid.
#' @param lower,upper Learners of the two quantiles. By default, gradient boosting.
#' @param penalty,free Each label after the first `free` costs `penalty` more.
#' @param randomise Whether to count a uniform share of a label's own probability.
#' @return A measure.
#' @examples
#' \donttest{
#' measure <- residual("neighbours", limits = c(0, Inf))
#' model <- inductive_cp(stations ~ mag + depth, quakes, sklearn("Ridge"), nonconformity = measure)
#' predict_interval(model, data.frame(mag = c(4, 5, 6), depth = 100))
#' }
#' @name measures
NULL

#' @rdname measures
#' @export
residual <- function(difficulty = NULL, side = "both", limits = NULL, floor = 0.1) {
  python_call("cpstat.Residual", settings = own_arguments())
}

#' @rdname measures
#' @export
quantiles <- function(alpha = 0.1, lower = NULL, upper = NULL, side = "both", limits = NULL) {
  python_call("cpstat.Quantiles", settings = own_arguments())
}

#' @rdname measures
#' @export
adaptive_sets <- function(penalty = 0, free = 1, randomise = FALSE) {
  python_call("cpstat.AdaptiveSets", settings = own_arguments())
}

#' Estimate weights for a covariate shift
#'
#' Estimates how much likelier each row is among the target rows than among the source rows, from a
#' classifier that tells them apart. Columns that only `x_target` has are ignored.
#'
#' @param x_source The features that the predictor is fitted on, such as `model$x`.
#' @param x_target Rows like those to be predicted. They need no outcome.
#' @param classifier A [learner][learners]. By default, logistic regression.
#' @param random_state A seed, or `NULL` to draw one from R's stream.
#' @return A function of a table, to pass as a predictor's `weights`. It also answers
#'   `$effective_sample_size`.
#' @examples
#' \donttest{
#' model <- inductive_cp(stations ~ mag + depth, quakes, sklearn("linear_model.Ridge"))
#' strong <- quakes[sample(1000, 300, prob = quakes$mag - 3.9), ]
#' weights <- estimate_weights(model$x, strong)
#' weights
#' update(model, weights = weights)
#' }
#' @export
estimate_weights <- function(x_source, x_target, classifier = NULL, random_state = 0) {
  design <- new_design(list(x = x_source, y = factor(0:1)))
  template <- template_of(design$x)
  found <- request(
    "cpstat.estimate_weights", design$x, conform(x_target, template, design$by_name, "x_target"),
    classifier = if (!is.null(classifier)) adapt_learner(classifier, design),
    random_state = seed_or_draw(random_state)
  )
  structure(
    weights_function(found, template, design$by_name),
    handle = attr(found, "handle"), template = template, class = c("cpstat_weights", "function")
  )
}

weights_function <- function(found, template, by_name) {
  list(found, template, by_name)
  function(x) call_method(found, "__call__", X = conform(x, template, by_name, "x"))
}

#' @export
`$.cpstat_weights` <- function(x, name) environment(x)$found[[name]]

#' @export
print.cpstat_weights <- function(x, ...) {
  print(environment(x)$found)
  invisible(x)
}
