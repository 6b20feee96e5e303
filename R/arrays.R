#' Conformal formulas on plain numbers
#'
#' For those who already have nonconformity scores, or p-values to merge.
#'
#' The rules `"mean"` and `"median"` err at most twice as often as asked. `"twice_mean"`,
#' `"geometric"`, `"harmonic"`, `"bonferroni"`, `"ruger"`, `"randomised_mean"` and
#' `"randomised_geometric"` are valid under any dependence. `"exchangeable_mean"`,
#' `"exchangeable_geometric"`, `"exchangeable_harmonic"` and `"exchangeable_ruger"` need
#' exchangeable components. `"bh"` errs at most `sum(1 / 1:K)` times as often as asked. `"ecf"` and
#' `"snf"` carry no guarantee.
#'
#' @param scores,calibration Calibration scores. Larger conforms less.
#' @param alpha The miscoverage.
#' @param test Test scores: a vector, or a matrix with a column per label.
#' @param smooth Whether to break ties at random, which makes the p-values exactly uniform.
#' @param p P-values: a vector, or a matrix with a column per component.
#' @param rule How to merge them.
#' @param order Which order statistic Ruger's rules use.
#' @inheritParams predictors
#' @return `conformal_quantile()` returns the score of rank `ceiling((n + 1) * (1 - alpha))`, or
#'   `Inf` if there are too few. `conformal_p_values()` returns the shape of `test`, and
#'   `merge_p_values()` a value per row.
#' @examples
#' \donttest{
#' conformal_quantile(1:19, alpha = 0.1)
#' conformal_p_values(1:19, c(3.5, 18.5))
#' merge_p_values(cbind(c(0.1, 0.5), c(0.3, 0.7)), "twice_mean")
#' }
#' @export
conformal_quantile <- function(scores, alpha) {
  request("cpstat.arrays.conformal_quantile", per_row(scores), alpha)
}

#' @rdname conformal_quantile
#' @export
conformal_p_values <- function(calibration, test, smooth = FALSE, random_state = NULL) {
  if (isTRUE(smooth)) random_state <- seed_or_draw(random_state)
  if (is.data.frame(test)) test <- as.matrix(test)
  found <- request(
    "cpstat.arrays.conformal_p_values", per_row(calibration), per_row(test),
    smooth = smooth, random_state = random_state
  )
  if (is.null(dim(found))) names(found) <- names(test) else dimnames(found) <- dimnames(test)
  found
}

#' @rdname conformal_quantile
#' @export
merge_p_values <- function(p, rule = "mean", order = NULL, random_state = NULL) {
  if (is.data.frame(p)) p <- as.matrix(p)
  request(
    "cpstat.arrays.merge_p_values", per_row(p), rule,
    order = order, random_state = seed_or_draw(random_state)
  )
}
