# A formula's `0 +` or `- 1`. The intercept belongs to the learner, which must be able to drop it.

with_formula_intercept <- function(learner, design) {
  if (!identical(attr(design$terms, "intercept"), 0L)) {
    return(learner)
  }
  if (is_fitted_learner(learner)) {
    if (!has_no_intercept(learner)) {
      abort(
        "The formula removes the intercept, but the model is already fitted. Take `0 +` or `- 1` ",
        "out of this formula, and put it in the model's own."
      )
    }
    return(learner)
  }
  if (!takes_fit_intercept(learner)) {
    abort(
      "The formula removes the intercept, which cpstat cannot do for this learner. Take `0 +` or ",
      "`- 1` out, and if the model has an intercept, remove it there: in r_learner(), fit ",
      "lm(.outcome ~ 0 + ., cbind(x, .outcome = y)); in a pipeline, set fit_intercept = FALSE."
    )
  }
  # lm() gives each value of a logical term a column, and the two add up to an intercept.
  learner$settings$fit_intercept <- has_logical_term(design)
  learner
}

has_no_intercept <- function(learner) {
  terms <- attr(learner, "design")$terms %||% terms_of(model_of(learner))
  identical(attr(terms, "intercept"), 0L) || inherits(learner, "ranger")
}

takes_fit_intercept <- function(learner) {
  inherits(learner, "cpstat_sklearn") &&
    !contains(learner, function(part) inherits(part, "cpstat_r_learner")) &&
    request(operation("has_setting"), learner, "fit_intercept")
}

has_logical_term <- function(design) any(vapply(features_of(design), is.logical, NA))
