#' Certify a fit's coverage, and plan the study
#'
#' A method's guarantee is an average over fits. `certify()` bounds the coverage of the one fit in
#' hand from below, by Clopper and Pearson's method. That is exact for any predictor, if the test
#' rows are independent, are like those to be predicted, and played no part in choosing it.
#' Rows in groups or in time count as their effective number, and the bound is then approximate.
#' `plan()` finds the calibration and test rows with which a study will probably get a certificate.
#' It is exact for an inductive predictor without ties.
#'
#' @inheritParams checks
#' @param coverage The coverage to certify. By default it is `1 - 1.2 * alpha`, or 0.88 at 0.1.
#' @param confidence A fit that covers less is certified with a chance of at most one minus this.
#' @param alpha The miscoverage that the predictor will be asked for.
#' @param power The chance that the study gets its certificate.
#' @param n_calibration The calibration rows, if their number is settled. By default the total of
#'   calibration and test rows is made about as small as it can be.
#' @inheritParams compare
#' @return `certify()` returns a list with `holds`, `lower_bound`, `pvalue`, and the `rows_needed`
#'   for an 80% chance at the observed coverage. `plan()` returns one with `n_calibration`, `n_test`
#'   and their exact `chance`, which can be plotted.
#' @examples
#' \donttest{
#' certify(evidence_from_intervals(rep(c(0, 2), c(905, 95)), -1, 1, alpha = 0.1), coverage = 0.88)
#' study <- plan(alpha = 0.1, coverage = 0.85)
#' study
#' plot(study)
#' }
#' @export
certify <- function(evidence, coverage = NULL, confidence = 0.95, time = NULL, horizon = NULL) {
  run_check("certify", own_arguments())
}

#' @rdname certify
#' @export
plan <- function(alpha = 0.1, coverage = NULL, confidence = 0.95, power = 0.8,
                 n_calibration = NULL, ...) {
  # future's plan() takes a strategy.
  forward_if(!is.numeric(alpha) || ...length(), "plan")
  refuse_dots(...)
  request_with("cpstat.plan", own_arguments())
}
