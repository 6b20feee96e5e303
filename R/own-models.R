# From the user's own model to the estimator that stands for it in Python, which holds it by a
# pointer.

is_own_model <- function(estimator) {
  is.object(estimator) && !inherits(estimator, c("cpstat_call", "cpstat_frozen", "formula")) &&
    !is.data.frame(estimator) && typeof(estimator) %in% c("list", "S4", "environment") &&
    !inherits(estimator, "Matrix")
}

is_fitted_model <- function(model) {
  if (inherits(model, "workflow")) model$trained else !inherits(model, "model_spec")
}

# The model's adapter, completed and checked against the data. `input` is as the user gave it.
adapter_for <- function(model, input, table, env) {
  formula <- input$formula
  if (!is.null(formula)) {
    offered <- except(names(table), if (is_string(input$groups)) input$groups)
    formula <- stats::formula(stats::terms(formula, data = table[offered], simplify = TRUE))
  }
  adapter <- with_classed_errors(
    model_adapter(model, table, formula = formula, env = env, x = input[["x"]])
  )
  if (!is.function(adapter$predict) || !is.character(adapter$columns)) {
    abort("A model_adapter() method must return a list with `columns` and a function `predict`.")
  }
  for (name in c("predict", "refit", "classify")) {
    f <- adapter[[name]]
    if (!is.null(f) && !isNamespace(topenv(environment(f)))) adapter[[name]] <- enclose(f)
  }
  require_columns(table, adapter$columns, if (is.null(input$data)) "x" else "data")
  if (!length(adapter$columns)) abort("The model has no predictors. Give it at least one.")
  adapter$features <- adapter$features %||% adapter$columns
  outcome <- own_outcome(adapter, input, table)
  adapter$is_guess <- is.null(adapter$outcome %||% input$formula %||% input[["y"]])
  columns <- only(all.vars(outcome), names(table))
  if (!length(columns) || length(only(columns, adapter$columns)) == length(columns)) {
    abort("data has no column for the model's outcome, ", deparse1(outcome), ".")
  }
  from <- attr(formula %||% adapter[["formula"]], ".Environment")
  home <- if (is.call(outcome)) enclosure(outcome, from %||% env, columns) else baseenv()
  adapter$response <- list(call = outcome, columns = columns, env = home)
  adapter
}

own_outcome <- function(adapter, input, table) {
  given <- if (is.null(input[["y"]])) input$formula[[2]] else quote(.outcome)
  knows <- !is.null(adapter[["formula"]]) || !is.null(adapter$refit) && !is.null(adapter$outcome)
  if (knows && !is.null(given) && !identical(given, adapter$outcome)) {
    abort(
      "The model predicts ", deparse1(adapter$outcome), ", and has its own formula. Give only the ",
      "data, with the outcome in it.",
      if (is.call(adapter$outcome)) ' For its own scale, predict with scale = "original".'
    )
  }
  others <- except(names(table), c(adapter$columns, if (is_string(input$groups)) input$groups))
  given %||% adapter$outcome %||% if (length(others) == 1) as.name(others) else ask_for_outcome()
}

ask_for_outcome <- function(doubt = NULL) {
  abort(
    "This model does not say what its outcome is", doubt, ". Name it with a formula, as in ",
    "calibrate(model, price ~ ., data) or cv_plus(model, log(price) ~ ., data)."
  )
}

# The one column left over is the outcome only if the model is seen to predict it. A refit would
# learn whatever it was given.
require_guess_predicted <- function(plan, table) {
  name <- plan$adapter$response$columns
  rows <- vctrs::vec_slice(table, spaced(nrow(table), 1000))
  y <- plain_column(rows[[name]])
  held <- held_model(plan$model, plan, rows, trained_here = FALSE)
  found <- attempt(with_seed(1, own_predictions(plan, held, rows)))
  if (NROW(found) != length(y)) {
    return(invisible())
  }
  fits <- if (NCOL(found) > 1) {
    mean(stats::na.omit(y) %in% own_classes(found, y)) > 0.9
  } else {
    !is.numeric(y) || are_predictions_of(as.vector(found), y)
  }
  if (isFALSE(fits)) {
    ask_for_outcome(paste0(", and it does not seem to predict ", quoted(name), " as it stands"))
  }
}

# Not clearly worse than the mean of `y`, nor far to one side.
are_predictions_of <- function(predictions, y) {
  known <- is.finite(y - predictions)
  errors <- (y - predictions)[known]
  spread <- abs(y[known] - mean(y[known]))
  beyond <- function(values, limit) {
    mean(values) > max(limit, 4 * stats::sd(values) / sqrt(length(values)))
  }
  is_aside <- beyond(errors * sign(mean(errors)), mean(spread) / 2)
  !is_aside && !beyond(abs(errors) - 1.5 * spread, 0)
}

# A formula cannot change which columns a model reads.
require_own_predictors <- function(adapter, formula) {
  named <- all.vars(formula[[3]])
  if (!is.null(formula) && !"." %in% named && !setequal(named, adapter$columns)) {
    abort(
      "The model has its own predictors, ", quoted(adapter$columns), ". Leave the formula out, ",
      "or write `.` on its right."
    )
  }
}

# What the callbacks below need, for a model that is used as it is or, if `refits`, fitted again.
# `env` has the variables of the model's call, if an earlier fit has kept them.
own_plan <- function(model, input, table, refits, env = NULL) {
  kept <- env
  delayedAssign("env", kept %||% call_environment(model))
  adapter <- adapter_for(model, input, table, env)
  if (!refits && !is_fitted_model(model)) {
    abort("calibrate() needs a fitted model. To fit it as well, use inductive_cp() or cv_plus().")
  }
  plan <- list(adapter = adapter, template = column_types(table, adapter$columns))
  if (refits && is.null(adapter$refit)) plan$own_call <- own_call(model, adapter, table, env)
  if (refits) plan$table <- table
  plain <- has_plain_terms(model, adapter)
  plan$checked <- plain || isTRUE(adapter$row_wise)
  plan$model <- if (plain) model else with_enclosed_formulas(model, names(table))
  plan <- list2env(plan, parent = emptyenv())
  if (adapter$is_guess && is_fitted_model(model)) require_guess_predicted(plan, table)
  if (isTRUE(plan$own_call$has_variables)) require_same_path(plan, table)
  plan
}

own_model_call <- function(plan, design) {
  adapter <- plan$adapter
  model <- plan$model
  classify <- if (is.null(adapter$task)) !is.numeric(design$y) else adapter$task != "regression"
  if (!classify && !is.numeric(design$y)) {
    abort("The model predicts numbers, but ", deparse1(adapter$response$call), " is not numeric.")
  }
  kind <- paste0("cpstat.models.r.own_models.Own", if (classify) "Classifier" else "Regressor")
  label <- paste0("<", model_name(model), " for ", deparse1(adapter$response$call), ">")
  table <- design$table
  if (!is.null(plan$table)) {
    plan$table <- table
    plan$y <- design$y
    return(python_call(kind, list(plan, label)))
  }
  held <- held_model(model, plan, table, trained_here = FALSE)
  plan$model <- NULL
  require_own_rows(plan, held, table)
  classes <- if (classify) {
    few <- vctrs::vec_slice(table, spaced(nrow(table), 5))
    own_classes(with_seed(1, own_predictions(plan, held, few)), design$y)
  }
  if (!classify && is_forest(model)) require_likely_scale(model, design$y, adapter$response$call)
  design$trained_on <- adapter$trained_on
  plan$adapter$trained_on <- NULL
  require_unseen_rows(model, design)
  python_call(paste0(kind, ".fitted"), list(plan, label, held, per_row(classes)))
}

model_name <- function(model) {
  if (!inherits(model, c("workflow", "model_fit", "model_spec"))) {
    return(class(model)[1])
  }
  is_workflow <- inherits(model, "workflow")
  spec <- if (is_workflow) model$fit$actions$model$spec else spec_of(model)
  paste0(if (is_workflow) "workflow of ", class(spec)[1], " by ", spec$engine)
}

# The model's classes, in the type of `y`.
own_classes <- function(found, y) {
  names <- colnames(class_columns(found))
  if (is.factor(y) || is.character(y)) {
    if (!any(names %in% y)) {
      abort(
        "The model knows its classes as ", quoted(names), ", and the outcome has ",
        quoted(as.character(unique(y))), ". Code the outcome as it was in fitting."
      )
    }
    return(names)
  }
  numbers <- class_numbers(names)
  if (anyNA(numbers)) names else if (is.logical(y)) numbers == 1 else outcome_values(numbers)[[1]]
}

has_plain_terms <- function(model, adapter) {
  right <- adapter[["formula"]][[3]]
  !is.null(right) && inherits(model, c("lm", "merMod")) && is.null(call_of(model)$offset) &&
    all(except(all.names(right), adapter$columns) %in% joining_operators)
}

#' Get the fitted R models back
#'
#' @param object A fitted [predictor][predictors] around an R model.
#' @return A named list. `model` is the fit that makes the point predictions, if one fit does.
#'   `fold1`, `fold2` and so on are those of the folds, bags or left-out rows, in the order of a
#'   `splitter`. A fold with a single class needs no model, and has `NULL`.
#' @examples
#' \donttest{
#' model <- cv_plus(lm(stations ~ mag + depth, quakes), quakes, n_folds = 3)
#' sapply(fitted_models(model), coef)
#' }
#' @export
fitted_models <- function(object) {
  found <- request(operation("r_models"), require_fitted(object))
  folds <- stats::setNames(as.list(found$parts), sprintf("fold%d", seq_along(found$parts)))
  models <- c(if (!is.null(found$whole)) list(model = found$whole), folds)
  if (!any(lengths(models))) {
    abort("This predictor holds no R model. For scikit-learn's, use save_predictor() and Python.")
  }
  lapply(models, function(held) if (is.raw(held)) unserialize(held)$model else held$model)
}
