#' Give an online predictor the next outcomes
#'
#' [online_cp()] follows one series. After each outcome it moves its level and its scale, which
#' keeps its coverage in the long run for any sequence: in the first T rows there are at most
#' `alpha * T + alpha / step + horizon * (1 - alpha)` misses.
#'
#' `observe()` returns a new predictor, and leaves the old one as it was. Give
#' [predict_interval()] the one row that comes `horizon` after the last one observed, or all the
#' rows up to it. Store it with [saveRDS()] to resume later.
#' [evaluate()][evaluate.cpstat_predictor] plays its rows in order, each predicted from what was
#' known `horizon` rows before. `update()` starts again from the training rows.
#'
#' @param object A fitted [online_cp()].
#' @param newdata The rows that directly follow those already fitted or observed, oldest first.
#' @inheritParams evaluate.cpstat_predictor
#' @param ... For a [function of the same name][cpstat-package] in another package.
#' @return A fitted predictor, whose `n_observed` counts the rows observed.
#' @examples
#' \donttest{
#' spots <- as.data.frame(embed(sunspot.month, 3))
#' model <- online_cp(V1 ~ V2 + V3, spots[1:1000, ], sklearn("linear_model.Ridge"))
#' model <- observe(model, spots[1001:2000, ])
#' predict_interval(model, spots[2001, ])
#' evaluate(model, spots[-(1:2000), ])$coverage
#' }
#' @export
observe <- function(object, newdata, y = NULL, ...) {
  forward_if(missing(object) || !is_ours(object), "observe")
  refuse_dots(...)
  if (missing(newdata)) abort("newdata is missing. Give the next rows, with their outcomes.")
  y <- new_outcome(object, newdata, y)
  found <- ask_about(object, "observe", new_rows(object, newdata), list(y = y))
  new_fit(
    found, unfitted(object), attr(object, "design"), "cpstat_predictor",
    input = attr(object, "input"), verb = attr(object, "verb")
  )
}
