#' How far predictions move when a training row is left out
#'
#' A model is (epsilon, nu)-stable if leaving out a row moves at most a share `nu` of predictions by
#' more than `epsilon`. This estimates `epsilon` for one fit, and the coverage bound that follows.
#'
#' `epsilon_with()` and `trees_needed()` approximate the effect of more trees. `lower()` is the
#' least coverage of the inflated interval, and `upper()` the most coverage of the deflated one.
#'
#' @param object A fitted forest or jackknife [predictor][predictors] for regression.
#' @param newdata Rows like those to be predicted.
#' @param nu The share of changes that may exceed `epsilon`.
#' @param y_range The least and greatest possible outcome. For a bagged model it adds a proved
#'   bound, `a_priori`.
#' @param stability The result of `stability()`.
#' @param n_trees,epsilon A number of trees, or the `epsilon` to reach.
#' @param bound Its `bound`, its `a_priori`, or one of its `trade`.
#' @param alpha The miscoverage.
#' @return `stability()` returns a list with `epsilon`, `epsilon_interval`, `bound`, `trade` and
#'   `influential_rows`, counted from 1. The others return a number.
#' @examples
#' \donttest{
#' rows <- sample(nrow(quakes), 700)
#' forest <- sklearn("ensemble.RandomForestRegressor", n_estimators = 50)
#' model <- forest_oob(stations ~ ., quakes[rows, ], forest)
#' measured <- stability(model, quakes[-rows, ], nu = 0.01)
#' measured
#' epsilon_with(measured, 500)
#' lower(measured$bound, alpha = 0.1)
#' }
#' @export
stability <- function(object, newdata, nu = 0.05, y_range = NULL) {
  table <- new_rows(object, newdata)
  around_gaps(object, table, function(table, blank) {
    table <- vctrs::vec_slice(table, !blank)
    ask_about(object, "stability", table, list(nu = nu, y_range = y_range), rows_as = "X_new")
  })
}

#' @rdname stability
#' @export
epsilon_with <- function(stability, n_trees) {
  call_method(require_stability(stability), "epsilon_with", n_trees = n_trees)
}

#' @rdname stability
#' @export
trees_needed <- function(stability, epsilon) {
  call_method(require_stability(stability), "trees_needed", epsilon = epsilon)
}

#' @rdname stability
#' @export
lower <- function(bound, alpha = 0.1) call_method(require_bound(bound), "lower", alpha = alpha)

#' @rdname stability
#' @export
upper <- function(bound, alpha = 0.1) call_method(require_bound(bound), "upper", alpha = alpha)

require_stability <- function(stability) {
  require_class(stability, "cpstat_stability", "stability", "the result of stability()")
}

require_bound <- function(bound) {
  require_class(bound, "cpstat_stability_bound", "bound", "one such as stability(...)$bound")
}
