# Models of log(y) and the like that do not say so, and the advice that fixes them.

usual_scales <- expression(y, log(y), log1p(y), sqrt(y), log10(y), log2(y))

# The `mean`, `sd` and number `n` of a model's training outcomes, or NULL.
training_moments <- function(model) {
  if (inherits(model, "ranger") && model$treetype == "Regression") {
    # ranger keeps no outcomes, but its R squared gives their variance away.
    variance <- model$prediction.error / (1 - model$r.squared)
    centre <- if (is.numeric(model$predictions)) mean(model$predictions, na.rm = TRUE)
    moments <- c(mean = centre, sd = sqrt(variance), n = model$num.samples)
  } else {
    y <- outcomes_of(model)
    moments <- if (is.numeric(y)) c(mean = mean(y), sd = stats::sd(y), n = length(y))
  }
  if (length(moments) == 3 && all(is.finite(moments)) && moments[["sd"]] > 0) as.list(moments)
}

# How far `values` are from the training outcomes: in standard deviations, and in log spread.
gaps_from <- function(moments, values) {
  gaps <- if (is.numeric(values) && NCOL(values) == 1) {
    values <- values[!is.na(values)]
    abs(c((mean(values) - moments$mean) / moments$sd, log(stats::sd(values) / moments$sd)))
  }
  if (length(gaps) == 2 && !anyNA(gaps)) gaps else c(Inf, Inf)
}

on_usual_scales <- function(y) {
  lapply(usual_scales, function(scale) attempt(eval(scale, list(y = y), baseenv())))
}

# The usual scale on which `y` has the training outcomes' mean and spread, if its own has not.
likely_scale <- function(model, y) {
  moments <- training_moments(model)
  if (is.null(moments) || !is.numeric(y) || length(y) < 10) {
    return(NULL)
  }
  gaps <- vapply(on_usual_scales(y), gaps_from, c(0, 0), moments = moments)
  best <- which.min(colSums(gaps))
  chance <- sqrt(1 / moments$n + 1 / length(y))
  is_close <- all(gaps[, best] < 0.1 + 3 * chance)
  if (is_close && gaps[1, 1] > 0.3 + 4 * chance) usual_scales[[best]]
}

require_likely_scale <- function(model, y, outcome = NULL) {
  if (!is.null(scale <- likely_scale(model, y))) {
    response <- do.call(substitute, list(scale, list(y = outcome %||% quote(y))))
    abort(
      "The model seems to have been fitted to another outcome or scale: its training outcomes ",
      "look like ", deparse1(response), ". If so, ", predict_advice(model, inverse_of(scale)), "."
    )
  }
}

# ranger keeps its call, in which the formula may be only the name of a variable. That variable may
# since have changed, so it is believed only if it fits what the forest kept of its outcomes.
with_ranger_formula <- function(forest, design) {
  moments <- training_moments(forest)
  if (!is.null(ranger_formula(forest)) || is.null(moments)) {
    return(forest)
  }
  gap <- function(values) sum(gaps_from(moments, values))
  for (formula in formulas_named(ranger_argument(forest, "formula"))) {
    if (identical(all.vars(formula)[1], forest$dependent.variable.name)) {
      spelt_out <- forest
      spelt_out$call <- match.call(ranger::ranger, without_dots(forest$call))
      spelt_out$call$formula <- call("~", formula[[2]], formula[[3]])
      # The dots tell that other arguments are unknown.
      dots <- Filter(function(part) identical(part, quote(...)), as.list(forest$call))
      spelt_out$call <- as.call(c(as.list(spelt_out$call), dots))
      source <- plain_column(source_values(as.name(forest$dependent.variable.name), design))
      rivals <- vapply(c(list(design$y), on_usual_scales(source)), gap, 0)
      if (gap(model_outcomes(spelt_out, design)) < min(rivals) + 0.25) {
        return(spelt_out)
      }
    }
  }
  forest
}

# The formulas that `code` stands for in the functions now running, and in the workspace.
formulas_named <- function(code) {
  readers <- c("$", "[[", "(", "as.formula", "formula", "paste", "paste0", "reformulate", "c", "~")
  # Anything else might have effects, or take long.
  if (is.null(code) || !all(setdiff(all.names(code), all.vars(code)) %in% readers)) {
    return(list())
  }
  is_users <- function(env) !identical(environment(formulas_named), parent.env(env))
  places <- c(Filter(is_users, rev(as.list(sys.frames()))), globalenv())
  found <- lapply(places, function(env) attempt(stats::as.formula(eval(code, env))))
  Filter(function(formula) length(formula) == 3, found)
}

# A predict function that only fetches the model's own numbers leaves them on the model's scale.
require_undone <- function(model, predict, x, y, inverse, outcome = NULL) {
  is_scaled <- !is.null(inverse) && !identical(inverse, quote(.value))
  if (!is_scaled && is.null(likely_scale(model, y))) {
    return(invisible())
  }
  x <- x[spaced(nrow(x), 20), , drop = FALSE]
  own <- attempt(with_seed(1, response_predictions(model, x)))
  given <- attempt(as_predictions(with_seed(1, predict(model, x))))
  if (!is.numeric(own) || !same_values(own, given)) {
    return(invisible())
  }
  if (!is_scaled) require_likely_scale(model, y, outcome)
  abort(
    "The model predicts ", deparse1(response_of(model)), ", and its predict function leaves that ",
    "as it is. To predict the outcome, ", predict_advice(model, inverse), "."
  )
}

# Code is shown only where the way back to the outcome, `inverse`, is known.
predict_advice <- function(model, inverse = NULL) {
  own <- if (inherits(model, "ranger")) {
    quote(predict(model, x)$predictions)
  } else if (has_link(model)) {
    quote(predict(model, x, type = "response"))
  } else {
    quote(predict(model, x))
  }
  if (is.null(inverse)) {
    return("give r_learner() a predict function that turns the model's numbers into the outcome")
  }
  code <- deparse1(do.call(substitute, list(inverse, list(.value = own))))
  paste0("give r_learner() the predict function `function(model, x) ", code, "`")
}

# The way back from the left of the model's formula to the outcome given here, or NULL.
way_back <- function(response, design) {
  undoes <- is.call(response) && is.numeric(design$y) &&
    same_values(source_values(response, design), design$y)
  if (undoes) inverse_of(response, monotone = FALSE)
}

refuse_other_outcome <- function(model, design, own_rows = FALSE) {
  response <- response_of(model)
  env <- environment(terms_of(model)) %||% globalenv()
  can_be_outcome <- all(all.vars(response) %in% names(design$given)) && isTRUE(attempt({
    require_row_wise(list(response), design$given, env)
    NCOL(eval(response, design$given, env)) == 1
  }))
  inverse <- way_back(response, design)
  # If the data lack the model's variable, y may be on the model's scale already.
  if (!all(all.vars(response) %in% names(design$given))) {
    moments <- training_moments(model)
    gap <- function(values) if (is.null(moments)) Inf else sum(gaps_from(moments, values))
    if (gap(design$y) < min(0.5, gap(model_outcomes(model, design)))) inverse <- quote(.value)
  }
  remedies <- c(
    if (can_be_outcome) paste0("use the formula `", deparse1(call("~", response, quote(.))), "`"),
    if (!own_rows && is.numeric(design$y)) predict_advice(model, inverse)
  )
  abort(
    "This model predicts ", deparse1(response), ", which is not the outcome given here. To fix ",
    "that, ", paste(remedies %||% "fit it to this outcome", collapse = ", or "), "."
  )
}
