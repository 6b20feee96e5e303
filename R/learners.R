#' Learners
#'
#' A learner is a predictor's `estimator` that takes its columns from cpstat's formula. R's own
#' [models and workflows][model_adapter] need none of these wrappers.
#'
#' `sklearn()` names a scikit-learn estimator, or any other part of that library, such as a
#' splitter or `"pipeline.make_pipeline"`. Whole numbers are passed as integers, so
#' `max_features = 1` means one feature; write `I(1)` for the fraction 1.0. Factors and text become
#' indicator columns, and dates become days, unless the learner has its own encoder or column
#' transformer.
#'
#' `r_forest_regressor()` and `r_forest_classifier()` grow forests with the randomForest package.
#'
#' `r_learner()` wraps functions that fit and predict. Its functions keep the values that their free
#' variables have now. They run with a seed of their own, one at a time. `fit` must learn only from
#' its arguments. Give the outcome a name that no feature has, such as `.outcome`; a feature that
#' has the outcome's name is passed with `_feature` added to it.
#'
#' With no `predict`, the model's own method is used, on the outcome's scale: a glm's link is
#' undone, and so are `log()`, `sqrt()` and the like on the left of its formula. A scale that cannot
#' be recovered is an error. A randomForest or ranger classifier gives its probabilities. What your
#' own `predict` returns is not rescaled, and is refused if it plainly stays on the model's scale.
#'
#' @param .name A module and class, such as `"ensemble.RandomForestRegressor"`, or just the class.
#'   Another Python library's estimator needs its full name.
#' @param ... Arguments of that class.
#' @param ntree,mtry,nodesize,sampsize,replace As in [randomForest::randomForest()].
#' @param random_state A seed. By default, the predictor's seed decides.
#' @param fit A `function(x, y)` that returns a model. For classification `y` is a factor. Or a
#'   model that is already fitted, for [calibrate()].
#' @param predict A `function(model, x)`. For regression it returns a number per row. For
#'   classification it returns probabilities: a matrix with a named column per class, or with two
#'   classes the probability of the second level. A binomial glm's own probability always goes to
#'   the class that it models.
#' @param task `"regression"` or `"classification"`. By default a numeric outcome means regression.
#' @return A learner, for a predictor's `estimator` or for [fit()][fit.cpstat_predictor].
#' @examples
#' \donttest{
#' sklearn("ensemble.RandomForestRegressor", n_estimators = 50)
#'
#' linear <- r_learner(function(x, y) lm(.outcome ~ ., cbind(x, .outcome = y)))
#' inductive_cp(stations ~ mag + depth, quakes, linear)
#'
#' logistic <- r_learner(
#'   function(x, y) glm(.outcome ~ ., binomial, cbind(x, .outcome = y)),
#'   function(model, x) predict(model, x, type = "response")
#' )
#' cross_cp(factor(case) ~ ., infert, logistic, n_folds = 5)
#' }
#' @name learners
NULL

#' @rdname learners
#' @export
sklearn <- function(.name, ...) {
  if (missing(.name) || !is_string(.name)) {
    abort('sklearn() takes a name first, such as "ensemble.RandomForestRegressor".')
  }
  given <- list(...)
  named <- nzchar(names2(given))
  call <- python_call(
    operation("from_library"), c(.name, unname(given[!named])), given[named],
    class = c("cpstat_sklearn", "cpstat_learner")
  )
  # An R learner among the arguments takes its shape from the data, which come later.
  if (contains(call, function(part) inherits(part, "cpstat_r_learner"))) call else validated(call)
}

#' @rdname learners
#' @export
r_forest_regressor <- function(ntree = 500, mtry = NULL, nodesize = NULL, sampsize = NULL,
                               replace = TRUE, random_state = NULL) {
  python_call("cpstat.RForestRegressor", settings = own_arguments(), class = "cpstat_learner")
}

#' @rdname learners
#' @export
r_forest_classifier <- function(ntree = 500, mtry = NULL, nodesize = NULL, sampsize = NULL,
                                replace = TRUE, random_state = NULL) {
  python_call("cpstat.RForestClassifier", settings = own_arguments(), class = "cpstat_learner")
}

#' @rdname learners
#' @export
r_learner <- function(fit, predict = stats::predict, task = NULL) {
  require_class(predict, "function", "predict", "a function(model, x)")
  if (!is.null(task) && !isTRUE(task %in% c("regression", "classification"))) {
    abort('task must be "regression" or "classification"; got ', deparse1(task), ".")
  }
  if (is_own_model(fit) && !is_fitted_model(fit)) {
    abort("A workflow or a parsnip specification needs no r_learner(). Give it as the estimator.")
  }
  settings <- list(
    fit = if (is.function(fit)) enclose(fit) else fit, predict = enclose(predict), task = task
  )
  python_call("r_learner", settings = settings, class = c("cpstat_r_learner", "cpstat_learner"))
}

contains <- function(value, test) {
  is_call <- inherits(value, "cpstat_call")
  parts <- if (is_call) c(value$arguments, value$settings) else if (!is.object(value)) value
  (is_call && test(value)) || (is.list(parts) && any(vapply(parts, contains, NA, test)))
}

is_fitted_learner <- function(learner) {
  inherits(learner, c("randomForest", "ranger", "cpstat_fitted_learner")) ||
    (inherits(learner, "cpstat_r_learner") && !is.function(learner$settings$fit))
}
