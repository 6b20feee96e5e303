#' Follow an audit's advice
#'
#' An [audit()] lists its `remedies`, each with a `text` that says what becomes of the guarantee,
#' the `settings` that it changes, and its line of `code`. `apply_remedy()` makes a new model with
#' that change, from the model's own rows. It keeps the groups, the seed and every other setting.
#' A calibrated model is calibrated again, not refitted. Remedies add up.
#'
#' @param remedy One of an audit's `remedies`.
#' @param model The [predictor][predictors] that was audited.
#' @param x_new For weights: rows like those to be predicted. They need no outcome.
#' @return A fitted predictor.
#' @examples
#' \donttest{
#' rows <- data.frame(dose = runif(3000, 1, 9))
#' rows$effect <- rows$dose + rows$dose * rnorm(3000)
#' model <- inductive_cp(effect ~ dose, rows[1:1500, ], sklearn("linear_model.Ridge"))
#' remedy <- audit(evaluate(model, rows[-(1:1500), ]))$remedies[[1]]
#' remedy
#' apply_remedy(remedy, model)
#' }
#' @export
apply_remedy <- function(remedy, model, x_new = NULL) {
  require_class(remedy, "cpstat_remedy", "remedy", "one of an audit's remedies")
  if (is.null(x_new) && !is.null(remedy$settings$weights)) {
    abort("Weights need rows like those you will predict. Pass them as x_new.")
  }
  line <- request(operation("remedy_code"), remedy, require_fitted(model))
  # The same split, so that only the remedy differs.
  attr(model, "unfitted")$settings$random_state <- given_seed(model) %||% model$seed
  eval(str2lang(line), list(model = model, x_new = x_new), topenv())
}
