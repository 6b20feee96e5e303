# parsnip's models and workflows, fitted or not.

#' @export
model_adapter.model_spec <- function(model, data, ..., formula = NULL) {
  require_package("parsnip")
  if (is.null(formula)) {
    abort(
      "A parsnip specification does not know its outcome. Give a formula as well, or put the ",
      "model in a workflow."
    )
  }
  require_tuned(model)
  parsnip_adapter(model, formula, data)
}

require_tuned <- function(model) {
  if (length(open <- attempt(generics::tune_args(model))$id)) {
    abort("The model has tune() for ", quoted(open), ". Set each, as finalize_workflow() does.")
  }
}

refuse_tuning_results <- function(value) {
  if (inherits(value, "tune_results")) {
    abort(
      "These are results of tuning or resampling. Give the workflow itself: from ",
      "extract_workflow() after last_fit(), or else from finalize_workflow().",
      kind = "type"
    )
  }
}

#' @export
model_adapter.model_fit <- function(model, data, ...) {
  require_package("parsnip")
  columns <- model$preproc$x_names %||% model$preproc$x_var
  formula <- model$preproc$terms %||% attempt(stats::formula(terms_of(model$fit) %||% model$fit))
  if (inherits(model$fit, c("gam", "merMod"))) formula <- stats::formula(model$fit)
  adapter <- if (rlang::is_formula(formula, lhs = TRUE) && !"..y" %in% all.vars(formula)) {
    parsnip_adapter(model$spec, stats::formula(formula), data)
  } else if (length(columns)) {
    c(tidymodels_adapter(model$spec), list(columns = columns, refit = parsnip_xy_refit(columns)))
  } else {
    abort("This parsnip fit did not keep its formula or its columns. Fit it in a workflow.")
  }
  if (any(vapply(as.list(call_of(model$fit)), identical, NA, quote(weights)))) {
    adapter$refit <- refuse_parsnip_weights
  }
  adapter
}

refuse_parsnip_weights <- function(model, data) {
  abort(
    "This parsnip fit does not know which column its case weights came from, so it cannot be ",
    "refitted. Use a workflow, with add_case_weights()."
  )
}

is_tidymodel <- function(model) inherits(model, c("workflow", "model_fit"))

tidymodels_adapter <- function(spec) {
  if (spec$mode == "censored regression") refuse_outcome("a survival time")
  if (!spec$mode %in% c("regression", "classification")) {
    abort(
      "The model's mode is ", quoted(spec$mode), '. Use set_mode() with "regression" or ',
      '"classification".'
    )
  }
  if (spec$mode == "regression") {
    list(task = spec$mode, predict = tidy_predictions)
  } else {
    list(task = spec$mode, predict = tidy_probabilities, classify = tidy_labels)
  }
}

tidy_predictions <- function(model, data) {
  tryCatch(stats::predict(model, data, type = "numeric")[[".pred"]], error = function(error) {
    outcome <- if (inherits(model, "workflow")) names(hardhat::extract_mold(model)$outcomes)[1]
    text <- conditionMessage(error)
    if (is.null(outcome) || !grepl("missing", text) || !grepl(outcome, text, fixed = TRUE)) {
      stop(error)
    }
    abort("A step of the recipe needs the outcome, which new rows lack. Give it `skip = TRUE`.")
  })
}

tidy_probabilities <- function(model, data) stats::predict(model, data, type = "prob")

tidy_labels <- function(model, data) stats::predict(model, data, type = "class")[[".pred_class"]]

parsnip_adapter <- function(spec, formula, data) {
  adapter <- formula_adapter(NULL, formula, data, NULL)
  adapter$refit <- parsnip_refit(enclose_formula(formula, names(data)))
  utils::modifyList(adapter, tidymodels_adapter(spec))
}

spec_of <- function(model) if (inherits(model, "model_fit")) model$spec else model

parsnip_refit <- function(formula) {
  force(formula)
  function(model, data) fit(spec_of(model), without_constant_terms(formula, data), data)
}

parsnip_xy_refit <- function(columns) {
  force(columns)
  function(model, data) generics::fit_xy(model$spec, data[columns], attr(data, "outcome"))
}

#' @export
model_adapter.workflow <- function(model, data, ...) {
  require_package("workflows")
  adapter <- tidymodels_adapter(hardhat::extract_spec_parsnip(model))
  if (!model$trained) require_tuned(model)
  steps <- hardhat::extract_preprocessor(model)
  weights <- names(data)[vapply(data, hardhat::is_case_weights, NA)]
  roles <- if (inherits(steps, "recipe")) {
    recipe_roles(steps)
  } else if (model$trained) {
    types <- hardhat::extract_mold(model)$blueprint$ptypes
    list(outcomes = names(types$outcomes), columns = names(types$predictors))
  } else {
    unfitted_roles(steps, data[setdiff(names(data), weights)])
  }
  # The left of either formula may transform the outcome.
  formulas <- Filter(rlang::is_formula, list(steps, model$fit$actions$model$formula))
  outcome <- if (!turns_back(model)) Find(is.call, lapply(formulas, rlang::f_lhs))
  if (length(roles$outcomes) != 1 && is.null(outcome)) {
    if (length(roles$outcomes)) refuse_outcome("several outcomes at once")
    abort("This workflow's outcome is no column of its data. Make it one, with that role.")
  }
  if (is.call(outcome) && function_name(outcome) == "+") refuse_outcome("several outcomes at once")
  c(adapter, list(
    outcome = outcome %||% as.name(roles$outcomes), columns = roles$columns,
    features = roles$features, refit = workflow_refit, fit_columns = weights,
    formula = if (rlang::is_formula(steps) && length(formulas) == 1) steps,
    row_wise = !length(formulas) && !length(model$post$actions) && is_row_wise(steps),
    inverse = if (adapter$task == "regression") workflow_inverse
  ))
}

# A tailor's custom adjustment is how a workflow undoes its own transform of the outcome.
turns_back <- function(model) {
  adjustments <- model$post$actions$tailor$tailor$adjustments
  any(vapply(adjustments, inherits, NA, "predictions_custom"))
}

workflow_inverse <- function(model, data) {
  if (!turns_back(model)) {
    has_recipe <- inherits(hardhat::extract_preprocessor(model), "recipe")
    return(if (has_recipe) recipe_inverse(model, data))
  }
  y <- data[[names(hardhat::extract_mold(model)$blueprint$ptypes$outcomes)]]
  predicted <- attempt(tidy_predictions(model, data))
  tryCatch(require_same_scale(predicted, y), cpstat_error = function(error) {
    abort(
      "The workflow's predictions are not on the outcome's scale: its custom adjustment does not ",
      "undo the transform of the outcome. Add that to it, or take the adjustment out."
    )
  })
  NULL
}

workflow_refit <- function(model, data) fit(model, data)

# The steps of recipes itself apply what they have learned, except these.
is_row_wise <- function(recipe) {
  free <- "mutate|lag|window|roll|filter$|arrange|slice|sample|shuffle|interact|relu|profile"
  is_plain <- function(step) {
    name <- class(step)[1]
    !grepl(free, name) && exists(name, asNamespace("recipes"), inherits = FALSE)
  }
  inherits(recipe, "recipe") && all(vapply(recipe$steps, is_plain, NA))
}

recipe_roles <- function(recipe) {
  info <- recipe$var_info
  with_role <- function(roles) unique(info$variable[info$role %in% roles])
  unneeded <- c("outcome", "case_weights", names(which(!c(TRUE, recipe$requirements$bake))))
  list(
    outcomes = with_role("outcome"), features = with_role("predictor"),
    columns = with_role(setdiff(info$role, unneeded))
  )
}

unfitted_roles <- function(steps, data) {
  if (rlang::is_formula(steps)) {
    formula <- stats::formula(stats::terms(steps, data = data))
    return(list(outcomes = all.vars(formula[[2]]), columns = formula_columns(formula, data)))
  }
  chosen <- function(code, data) names(tidyselect::eval_select(code, data))
  outcomes <- chosen(steps$outcomes, data)
  list(outcomes = outcomes, columns = setdiff(chosen(steps$predictors, data), outcomes))
}

# A step with skip = TRUE may transform the outcome, and the workflow then predicts on that scale.
# It may differ from fit to fit, so each fit's predictions are turned back. NULL if there is none.
recipe_inverse <- function(model, data) {
  recipe <- hardhat::extract_recipe(model)
  skipped <- vapply(recipe$steps, function(step) isTRUE(step$skip), NA)
  if (!any(skipped)) {
    return(NULL)
  }
  name <- recipe_roles(recipe)$outcomes
  rows <- tibble::as_tibble(data[stats::complete.cases(data[name]), , drop = FALSE])
  raw <- rows[[name]]
  changes <- list()
  for (step in recipe$steps[seq_len(max(which(skipped)))]) {
    after <- attempt(recipes::bake(step, rows))
    # Steps that drop or draw rows leave the scale alone.
    if (!identical(nrow(after), nrow(rows))) next
    if (!identical(sort(after[[name]]), sort(rows[[name]]))) {
      changes <- c(changes, list(list(step = step, row = rows[1, ])))
    }
    if (!isTRUE(step$skip) || length(changes)) rows <- after
  }
  if (!length(changes)) {
    return(NULL)
  }
  forward <- steps_as_function(changes, name)
  inverse <- if (same_values(sort(forward(raw)), sort(rows[[name]]))) numeric_inverse(forward, raw)
  inverse %||% abort(
    "The recipe changes the outcome in a way that cpstat cannot undo. Make the transformed ",
    "outcome a column of the data, and take that step out of the recipe."
  )
}

steps_as_function <- function(changes, name) {
  list(changes, name)
  function(values) {
    for (change in changes) {
      rows <- vctrs::vec_rep(change$row, length(values))
      rows[[name]] <- values
      values <- recipes::bake(change$step, rows)[[name]]
    }
    values
  }
}
