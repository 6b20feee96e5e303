#' Predict
#'
#' `predict()` gives point predictions, `predict_set()` sets of labels, and `predict_interval()`
#' intervals. `p_values()` gives the conformal p-values behind them, and `component_p_values()`
#' those of each component of an aggregated predictor.
#'
#' @param object A fitted [predictor][predictors]. `predict()` also takes a fitted learner.
#' @param newdata A data frame or matrix. Columns are matched by name, and factor levels by text. A
#'   row that is too incomplete to be predicted gets `NA`.
#' @param new_data tidymodels' name for `newdata`.
#' @param scale For an outcome such as `log(y)`: `"model"` keeps that scale, and `"original"` turns
#'   predictions and intervals back to `y`, which covers the same rows. Any monotone function of one
#'   column can be turned back.
#' @param alpha The miscoverage: 0.1 asks for 90% coverage. Sets and intervals take several, and are
#'   then a long table with the columns `.row` and `.alpha`.
#' @param y The outcomes. Without them, a classifier gives a column of p-values per class, and the
#'   other uses take them from `newdata` by the model's formula.
#' @param smooth Whether to break ties at random. If not, a row gets the same answer in any batch.
#' @param random_state A seed for `smooth`. By default it follows from the model's.
#' @param epsilon,deflate For forest and jackknife predictors: move each end out by `epsilon`, or in
#'   if `deflate`. The result of [stability()], or one of its bounds, also sets the guarantee.
#' @param delta With a number such as 0.05, coverage is at least `1 - alpha` for this calibration
#'   set, except with that chance; with `mondrian`, in each category. Only [inductive_cp()] without
#'   weights and [recalibrated_cp()] take it. For the others, see [certify()].
#' @param ... Not used.
#' @return `predict_interval()` returns a data frame of `prediction`, `lower` and `upper`, which
#'   also answers `$widths`. `predict_set()` returns one with a logical column per class, which also
#'   answers `$labels`, `$sizes`, `$mask` and `$classes`. Both answer `$alpha` and `$guarantee`.
#'   The others return a vector or a matrix.
#' @examples
#' \donttest{
#' model <- cross_cp(Species ~ ., iris[-c(1, 71), ], sklearn("naive_bayes.GaussianNB"))
#' p_values(model, iris[c(1, 71), ])
#' sets <- predict_set(model, iris[c(1, 71), ], alpha = 0.05)
#' sets$labels
#' sets$guarantee
#' }
#' @export
predict_interval <- function(object, newdata, alpha = 0.1, epsilon = 0, deflate = FALSE,
                             smooth = FALSE, random_state = NULL, delta = NULL, scale = "model",
                             ...) {
  refuse_dots(..., hint = prediction_hint)
  arguments <- changed(own_arguments(but = c("object", "newdata", "scale")), predict_interval)
  turns_back <- shows_original(scale) && is_transformed(require_fitted(object))
  inverse <- if (turns_back) inverse_for(object)
  at_levels(on_rows(object, "predict_interval", newdata, arguments), newdata, function(ends) {
    attr(ends, "outcome") <- outcome_label(object)
    attr(ends, "transformed") <- is_transformed(object) && !turns_back &&
      length(attr(object, "design")$response$columns) == 1
    if (!turns_back) {
      return(ends)
    }
    on_original_scale(ends, inverse, attr(object, "design")$response$columns)
  })
}

#' @rdname predict_interval
#' @export
predict_set <- function(object, newdata, alpha = 0.1, smooth = FALSE, random_state = NULL,
                        delta = NULL, ...) {
  refuse_dots(..., hint = prediction_hint)
  found <- on_rows(object, "predict_set", newdata, own_arguments(but = c("object", "newdata")))
  at_levels(found, newdata, function(sets) {
    order <- class_order(object, attr(sets, "classes"))
    sets[] <- as.list(sets)[order]
    names(sets) <- names(sets)[order]
    attr(sets, "classes") <- attr(sets, "classes")[order]
    attr(sets, "outcome") <- outcome_label(object)
    sets
  })
}

#' @rdname predict_interval
#' @export
predict.cpstat_predictor <- function(object, newdata, ..., scale = "model", new_data) {
  refuse_dots(..., hint = "For intervals and sets, use predict_interval() and predict_set().")
  if (!missing(new_data)) newdata <- new_data
  found <- on_rows(object, "predict", newdata)
  if (shows_original(scale) && is_transformed(object)) found <- inverse_for(object)(found)
  with_row_names(if (object$task == "classification") as_labels(object, found) else found, newdata)
}

#' @rdname predict_interval
#' @export
predict.cpstat_learner <- predict.cpstat_predictor

#' @rdname predict_interval
#' @export
p_values <- function(object, newdata, y = NULL, smooth = FALSE, random_state = NULL) {
  require_fitted(object)
  per_class <- is.null(y) && object$task == "classification"
  outcome <- if (!per_class) new_outcome(object, newdata, y)
  arguments <- list(y = outcome, smooth = smooth, random_state = random_state)
  found <- on_rows(object, "p_values", newdata, arguments)
  with_row_names(if (per_class) by_class(object, found) else found, newdata)
}

#' @rdname predict_interval
#' @export
component_p_values <- function(object, newdata, y = NULL, smooth = FALSE, random_state = NULL) {
  arguments <- own_arguments(but = c("object", "newdata", "y"))
  arguments["y"] <- list(new_outcome(object, newdata, y))
  with_row_names(on_rows(object, "component_p_values", newdata, arguments), newdata)
}

#' A fitted learner's probabilities and trees
#'
#' @param object A [learner][learners] that has been through [fit()][fit.cpstat_predictor].
#' @inheritParams predict_interval
#' @return A matrix with a column per class, or for an R forest per tree.
#' @examples
#' \donttest{
#' bayes <- fit(sklearn("naive_bayes.GaussianNB"), Species ~ ., iris)
#' predict_proba(bayes, iris[c(1, 71), ])
#' }
#' @export
predict_proba <- function(object, newdata) {
  with_row_names(by_class(object, on_rows(object, "predict_proba", newdata)), newdata)
}

#' @rdname predict_proba
#' @export
predict_trees <- function(object, newdata) {
  trees <- on_rows(object, "predict_trees", newdata)
  if (object$task == "classification") trees <- array(attr(object, "labels")[trees + 1], dim(trees))
  with_row_names(trees, newdata)
}

#' Predictive distributions
#'
#' For a regressor fitted with `nonconformity = "signed"`. Quantiles are rounded away from the
#' median, so that each is a valid bound.
#'
#' @inheritParams predict_interval
#' @param y,threshold One number, or one per row.
#' @param levels Probabilities.
#' @param scale For an outcome such as `log(y)`, the scale of `y`, `threshold` and the quantiles:
#'   `"model"`, or `"original"` if the transform rises. `NULL` is `"model"`, except that a
#'   [model of your own][model_adapter] with such an outcome needs to be told.
#' @return For each row, the chance of an outcome at most `y`, or above `threshold`; or a matrix
#'   with a column per level.
#' @examples
#' \donttest{
#' linear <- sklearn("linear_model.LinearRegression")
#' model <- inductive_cp(stations ~ mag + depth, quakes, linear, nonconformity = "signed")
#' new <- data.frame(mag = c(4.5, 5.5), depth = 100)
#' predict_quantiles(model, new)
#' predict_exceedance(model, new, 40)
#' }
#' @export
predict_cdf <- function(object, newdata, y, smooth = FALSE, random_state = NULL, scale = NULL) {
  y <- on_model_scale(object, y, scale, "y")
  arguments <- list(y = per_row(y), smooth = smooth, random_state = random_state)
  with_row_names(on_rows(object, "predict_cdf", newdata, arguments), newdata)
}

#' @rdname predict_cdf
#' @export
predict_exceedance <- function(object, newdata, threshold, scale = NULL) {
  threshold <- on_model_scale(object, threshold, scale, "threshold")
  found <- on_rows(object, "predict_exceedance", newdata, list(threshold = per_row(threshold)))
  with_row_names(found, newdata)
}

#' @rdname predict_cdf
#' @export
predict_quantiles <- function(object, newdata, levels = c(0.05, 0.5, 0.95), scale = "model") {
  found <- on_rows(object, "predict_quantiles", newdata, list(levels = per_row(levels)))
  if (shows_original(scale) && is_transformed(object)) {
    inverse <- rising_inverse(object)
    ends <- ifelse(levels < 0.5, "lower", "upper")
    for (j in seq_along(levels)) found[, j] <- inverse(found[, j], ends[j])
  }
  colnames(found) <- paste0(100 * levels, "%")
  with_row_names(found, newdata)
}

#' What a transductive predictor will cost
#'
#' @param object A fitted [transductive_cp()].
#' @param n_rows The number of rows to predict.
#' @inheritParams compare
#' @return A list with an upper limit on the `refits`, and an estimate of the `seconds`.
#' @examples
#' \donttest{
#' cost(transductive_cp(Species ~ ., iris, sklearn("naive_bayes.GaussianNB")), 1000)
#' }
#' @export
cost <- function(object, n_rows, ...) {
  forward_if(missing(object) || !is_ours(object), "cost")
  refuse_dots(...)
  call_method(require_fitted(object), "cost", n_rows = n_rows)
}

prediction_hint <- "The rows are `newdata`, and a level of 0.95 is `alpha = 0.05`."

# A row that is too incomplete to be predicted gets NA.
on_rows <- function(object, verb, newdata, arguments = list()) {
  table <- new_rows(object, newdata)
  around_gaps(object, table, function(table, blank) {
    blanked(ask_about(object, verb, table, arguments), blank)
  })
}

# Only some predictors take some arguments, so those left at their defaults are not sent.
changed <- function(arguments, f) {
  defaults <- formals(f)
  is_default <- function(name) identical(arguments[[name]], defaults[[name]])
  arguments[!vapply(names(arguments), is_default, NA)]
}

by_class <- function(object, matrix) {
  colnames(matrix) <- attr(object, "labels")
  matrix[, class_order(object, attr(object, "labels")), drop = FALSE]
}

with_row_names <- function(value, newdata) {
  force(value)
  if (is.null(names <- own_row_names(newdata))) {
    return(value)
  }
  if (is.null(dim(value))) names(value) <- names else rownames(value) <- names
  value
}
