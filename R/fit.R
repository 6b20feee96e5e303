unfitted <- function(model) attr(model, "unfitted") %||% model

new_predictor <- function(name, arguments) {
  refuse_tuning_results(arguments$formula)
  if (identical(arguments$estimator, quote(expr = ))) { # nolint: spaces_inside_linter.
    # It comes first, or after data that are piped in.
    is_estimator <- function(value) {
      inherits(value, c("cpstat_learner", "cpstat_predictor")) || is_own_model(value)
    }
    place <- Find(function(name) is_estimator(arguments[[name]]), c("formula", "data"))
    if (is.null(place)) {
      abort('estimator is missing. Give a model, or a learner such as sklearn("Ridge").')
    }
    arguments[c("estimator", place)] <- list(arguments[[place]], NULL)
  } else if (is_own_model(arguments$formula) && inherits(arguments$data, "formula")) {
    # As in fit(model, formula, data).
    arguments[c("estimator", "formula", "data")] <- arguments[c("formula", "data", "estimator")]
  }
  refuse_tuning_results(arguments$estimator)
  if (inherits(arguments$n_folds, "rset")) {
    abort("n_folds is a number. Give resamples as `splitter =`.", kind = "type")
  }
  about_data <- names(formals(read_input))
  input <- do.call(read_input, arguments[about_data], quote = TRUE)
  predictor <- python_call(paste0("cpstat.", name), class = "cpstat_predictor")
  predictor <- with_settings(predictor, arguments[except(names(arguments), about_data)])
  wraps <- name == "RecalibratedCP" && is.null(arguments$groups)
  if (is.null(input) && wraps) input <- attr(arguments$estimator, "input")
  if (is.null(input)) {
    if (!is.null(arguments$groups %||% arguments$na.action)) {
      abort("groups and na.action belong to data. Give them with the data.")
    }
    return(predictor)
  }
  fit_predictor(predictor, input, if (adopts_forest(predictor)) "calibrate" else "fit")
}

adopts_forest <- function(predictor) {
  predictor$target == "cpstat.ForestOOB" && is_fitted_learner(predictor$settings$estimator)
}

with_settings <- function(predictor, settings) {
  kept <- function(value) {
    if (is.atomic(value) || is.null(value)) {
      value
    } else if (inherits(value, "cpstat_predictor")) {
      # Its formula goes with it, in case the new fit is from x and y.
      structure(unfitted(value), earlier = attr(value, "design")[c("terms", "response", "y")])
    } else if (is.function(value) && !inherits(value, "cpstat_weights")) {
      enclose(value)
    } else if (inherits(value, "formula")) {
      enclose_formula(value, character())
    } else if (is.list(value) && !is.object(value)) {
      lapply(value, kept)
    } else {
      value
    }
  }
  predictor$settings[names(settings)] <- lapply(settings, kept)
  if ("estimator" %in% names(settings)) predictor$env <- NULL
  predictor
}

require_input <- function(input) input %||% refuse_input()

# The seed that the user gave this predictor, or the one inside it.
given_seed <- function(predictor) {
  settings <- unfitted(predictor)$settings
  inner <- if (inherits(settings$estimator, "cpstat_predictor")) given_seed(settings$estimator)
  settings$random_state %||% inner
}

fit_predictor <- function(predictor, input, verb) {
  input <- require_input(input)
  input["groups"] <- list(input$groups %||% groups_of_splitter(predictor))
  estimator <- predictor$settings$estimator
  ready <- prepare(list(predictor), input, verb, earlier = attr(estimator, "earlier"))
  design <- ready$design
  plan <- ready$plans[[1]]
  wrapped <- verb == "calibrate" && is.null(plan)
  if (wrapped && is_fitted_learner(estimator)) {
    estimator <- predictor$settings$estimator <- completed_learner(estimator, ready$given)
  } else if (!is.null(plan)) {
    # So that update() finds the model's variables as they are now.
    predictor <- with_innermost_estimator(predictor, plan$model)
    predictor$env <- plan$own_call$env
  }
  seed <- seed_or_draw(given_seed(predictor))
  found <- with_gaps_explained(design, with_new_rows(ready$given$table, {
    call <- prepared_call(ready, 1, predictor)
    call$settings$random_state <- seed
    y <- outcome_values(design$y)
    whole <- list(call, verb, X = prepared_rows(ready), y = y, groups = design$groups)
    if (can_defer(call, design, verb)) {
      deferred_predictor(call, whole, ready$given$table, y)
    } else {
      request_with(operation("method"), whole)
    }
  }))
  design$seen <- seen_levels(design, predictor$settings$estimator, verb == "calibrate")
  model <- new_fit(found, predictor, design, "cpstat_predictor", input = input, verb = verb)
  if (wrapped) with_classed_errors(require_own_predictions(model, estimator, ready$given))
  if (verb == "calibrate") warn_of_new_levels(design$seen, design$x)
  model
}

new_fit <- function(found, call, design, class, ...) {
  if (!is.null(design$x)) design$seen <- design$seen %||% seen_levels(design)
  assign("checked", TRUE, attr(found, "handle"))
  fields <- c(unclass(found), list(x = design$x, y = design$y))
  if (length(design$omitted)) fields$na.action <- structure(design$omitted, class = "omit")
  model <- structure(
    fields,
    handle = attr(found, "handle"), unfitted = call, design = design, labels = found$classes, ...
  )
  if (!is.null(found$classes)) {
    model$classes <- found$classes[class_order(model, found$classes)]
  }
  structure(model, class = c(class(found)[1], class, "cpstat_frozen"))
}

#' Fit, calibrate or refit
#'
#' `calibrate(model, data)` makes an inductive predictor from a [fitted model][model_adapter] and
#' rows that played no part in fitting or tuning it. The model supplies the outcome and the
#' predictors. Constructors fit at once, so `fit()` is only for a predictor that was made without
#' data.
#'
#' `calibrate()` also takes a predictor around a fitted estimator. [forest_oob()] and
#' [jackknife_plus_ab()] then need the forest's own training
#' rows, in their order, and a forest fitted with `keep.inbag = TRUE`.
#'
#' A fitted model is refused if cpstat's predictions differ from its own, or if it models another
#' outcome. `inductive_cp()` refuses rows that the model shows it was trained on, though not every
#' model shows them. Out-of-bag use refuses a forest whose rows were prepared with their outcomes,
#' as by ranger's `respect.unordered.factors = "order"`.
#'
#' `update()` fits again with some settings or data changed, as an audit's advice often suggests.
#' A model keeps its training data for that.
#'
#' @param object A predictor. `calibrate()` also takes a fitted model, and `fit()` a
#'   [learner][learners].
#' @inheritParams predictors
#' @param ... For `update()`, arguments of the constructor, by name. A formula may use `.` for what
#'   was there before. For `calibrate()` of a model, arguments of [inductive_cp()].
#' @return A fitted predictor or learner.
#' @examples
#' \donttest{
#' rows <- sample(nrow(quakes), 500)
#' linear <- lm(stations ~ poly(mag, 2), quakes[rows, ])
#' model <- calibrate(linear, quakes[-rows, ])
#' update(model, mondrian = "prediction", mondrian_bins = 3)
#'
#' fit(cv_plus(sklearn("linear_model.Ridge")), stations ~ ., quakes)
#' }
#' @export
fit.cpstat_predictor <- function(object, formula = NULL, data = NULL, ..., x = NULL, y = NULL,
                                 groups = NULL, na.action = NULL) {
  refuse_dots(...)
  fit_predictor(unfitted(object), read_input(formula, data, x, y, groups, na.action), "fit")
}

#' @rdname fit.cpstat_predictor
#' @export
fit.cpstat_learner <- function(object, formula = NULL, data = NULL, ..., x = NULL, y = NULL) {
  refuse_dots(...)
  design <- new_design(require_input(read_input(formula, data, x, y)))
  learner <- adapt_learner(with_formula_intercept(unfitted(object), design), design)
  seed <- seed_or_draw(NULL)
  found <- request(operation("fit_learner"), learner, design$x, outcome_values(design$y), seed)
  new_fit(found, unfitted(object), design, c("cpstat_fitted_learner", "cpstat_learner"))
}

#' @rdname fit.cpstat_predictor
#' @export
calibrate <- function(object, formula = NULL, data = NULL, x = NULL, y = NULL, groups = NULL,
                      na.action = NULL, ...) {
  if (inherits(object, "cpstat_predictor")) {
    refuse_dots(..., hint = "Give settings to the predictor, as in inductive_cp(model, ...).")
  } else if (inherits(object, "cpstat_learner") || is_own_model(object)) {
    object <- inductive_cp(estimator = object)
    if (any(c("newdata", "new_data", "alpha", "level") %in% ...names())) {
      refuse_dots(..., hint = "The rows are `data`, and `alpha` is chosen when you predict.")
    }
    if (...length()) object <- with_changes(object, list(...), names2(list(...)))
  } else {
    refuse_tuning_results(object)
    require_class(object, "cpstat_predictor", "object", "a fitted model or a predictor")
  }
  fit_predictor(unfitted(object), read_input(formula, data, x, y, groups, na.action), "calibrate")
}

#' @rdname fit.cpstat_predictor
#' @export
update.cpstat_predictor <- function(object, formula = NULL, ...) {
  changes <- list(...)
  predictor <- unfitted(object)
  about_data <- names(formals(read_input))
  given <- names2(changes)
  predictor <- with_changes(predictor, changes[!given %in% about_data], setdiff(given, about_data))
  old <- attr(object, "input")
  input <- lapply(stats::setNames(nm = about_data), function(name) old[[name]])
  if (!is.null(formula)) {
    input$formula <- updated_formula(object, formula)
    input[c("x", "y")] <- list(NULL)
  }
  if (all(c("x", "y") %in% given)) input[c("formula", "data")] <- list(NULL)
  input[intersect(given, about_data)] <- changes[intersect(given, about_data)]
  input <- do.call(read_input, input, quote = TRUE)
  verb <- attr(object, "verb") %||% "fit"
  if (isTRUE(object[["n_observed"]] > 0)) {
    warn("The new predictor starts again from its training rows. observe() the later ones again.")
  }
  # A new estimator decides afresh whether a forest is adopted or grown.
  comes_fitted <- is_own_model(changes$estimator) && is_fitted_model(changes$estimator)
  if ("estimator" %in% given && !comes_fitted && !is_fitted_learner(changes$estimator)) {
    verb <- "fit"
  }
  if (adopts_forest(predictor)) verb <- "calibrate"
  if (is.null(input)) predictor else fit_predictor(predictor, input, verb)
}

# A setting that a recalibrated predictor lacks goes to the predictor inside it.
with_changes <- function(predictor, changes, given) {
  own <- names(predictor$settings)
  if (is.null(own)) abort("A loaded predictor has no rows to be fitted on again. Make a new one.")
  inner <- predictor$settings$estimator
  known <- union(own, if (inherits(inner, "cpstat_predictor")) names(inner$settings))
  if (length(unknown <- setdiff(given, known))) {
    abort(
      "This predictor has no argument ", quoted(unknown), ". It has ", toString(known), ".",
      kind = "type"
    )
  }
  predictor <- with_settings(predictor, changes[intersect(given, own)])
  if (length(rest <- setdiff(given, own))) {
    predictor$settings$estimator <- with_settings(predictor$settings$estimator, changes[rest])
  }
  predictor
}

updated_formula <- function(object, formula) {
  require_class(formula, "formula", "The second argument", "a formula, or have a name")
  design <- attr(object, "design")
  if (!is.null(design$columns) && !is.null(old <- attr(object, "input")$formula)) {
    return(stats::update.formula(stats::terms(old, data = attr(object, "input")$data), formula))
  }
  if (is.null(design$response) || !is.null(design$columns)) {
    return(formula)
  }
  intercept <- attr(design$terms, "intercept") == 1
  old <- stats::reformulate(attr(design$terms, "term.labels"), design$response$call, intercept)
  new <- stats::update.formula(old, formula)
  environment(new) <- list2env(as.list(design$response$env), parent = environment(formula))
  new
}
