# What a model's predictions mean. predict() may answer on the scale of a link or of log(y), or with
# the probability of either class. A "reading" says how to get from there to the outcome: `inverse`
# is a call in `.value`, and `event` the label whose probability a binomial model gives.

family_of <- function(model) {
  family <- part_of(model, "family")
  if (is.null(family) && inherits(model, c("merMod", "glmmTMB"))) family <- stats::family(model)
  if (inherits(family, "family")) family
}

has_link <- function(model) {
  !is.null(family_of(model)) || inherits(model, c("gbm", "glmnet", "cv.glmnet"))
}

response_predictions <- function(model, x) {
  if (inherits(model, "ranger")) {
    ranger_predictions(model, x)
  } else if (is_tidymodel(model)) {
    tidymodels_adapter(hardhat::extract_spec_parsnip(model))$predict(model, x)
  } else if (inherits(model, "merMod")) {
    mixed_predictions(model, x)
  } else if (is_forest_classifier(model)) {
    unclass(stats::predict(model, x, type = "prob"))
  } else if (has_link(model)) {
    stats::predict(model, x, type = "response")
  } else {
    stats::predict(model, x)
  }
}

is_binomial <- function(model) isTRUE(family_of(model)$family %in% c("binomial", "quasibinomial"))

# The call that undoes `call`, a function of one variable, at `value`; or NULL. Undoing 1 / y
# blows up near 0, so it is only suggested, with `monotone = FALSE`.
inverse_of <- function(call, value = quote(.value), env = baseenv(), monotone = TRUE) {
  if (!is.call(call)) {
    return(if (is.name(call)) value)
  }
  parts <- as.list(call)[-1]
  constants <- lapply(parts, function(part) constant_value(part, env))
  varying <- which(vapply(constants, is.null, NA))
  if (length(varying) != 1 || length(parts) > 2) {
    return(NULL)
  }
  k <- unlist(constants)
  shape <- c(deparse1(call[[1]]), ifelse(seq_along(parts) == varying, "y", "k"))
  undone <- switch(paste(shape, collapse = " "),
    "( y" = ,
    "I y" = ,
    "as.numeric y" = value,
    "log y" = bquote(exp(.(value))),
    "log y k" = bquote(.(k)^.(value)),
    "log2 y" = bquote(2^.(value)),
    "log10 y" = bquote(10^.(value)),
    "log1p y" = bquote(expm1(.(value))),
    "sqrt y" = bquote(pmax(.(value), 0)^2),
    "asinh y" = bquote(sinh(.(value))),
    "qlogis y" = bquote(stats::plogis(.(value))),
    "- y" = bquote(-.(value)),
    "+ y k" = ,
    "+ k y" = bquote(.(value) - .(k)),
    "- y k" = bquote(.(value) + .(k)),
    "- k y" = bquote(.(k) - .(value)),
    "* y k" = ,
    "* k y" = bquote(.(value) / .(k)),
    "/ y k" = bquote(.(value) * .(k)),
    "/ k y" = if (!monotone) bquote(.(k) / .(value)),
    "^ y k" = if (k > 0 && k < 1) bquote(pmax(.(value), 0)^.(1 / k))
  )
  if (!is.null(undone)) inverse_of(parts[[varying]], undone, env, monotone)
}

# Only literal numbers: a variable may have changed since the model was fitted.
constant_value <- function(code, env) {
  value <- if (!length(all.vars(code))) attempt(eval(code, env))
  if (is.numeric(value) && length(value) == 1) value
}

undo <- function(inverse, values) eval(inverse, list(.value = values), baseenv())

same_values <- function(a, b) {
  if (NCOL(a) != 1 || length(a) != length(b)) {
    return(FALSE)
  }
  a <- plain_column(a)
  b <- plain_column(b)
  known <- !is.na(a) & !is.na(b)
  a <- a[known]
  b <- b[known]
  if (is.numeric(a) && is.numeric(b)) {
    return(all(a == b | abs(a - b) <= 1e-9 * pmax(abs(a), abs(b))))
  }
  # Labels may be coded otherwise, as long as they make the same classes.
  identical(match(a, unique(a)), match(b, unique(b)))
}

# For a model that a learner's function has just fitted to `y`.
refitted_reading <- function(model, y, own_predict) {
  kept <- outcomes_of(model)
  if (is.factor(y)) {
    return(list(event = if (length(kept) == length(y)) event_of(model, kept, y, levels(y))))
  }
  if (own_predict) {
    return(NULL)
  }
  response <- response_of(model)
  moments <- if (is.null(kept)) training_moments(model)
  if (is.null(kept) && is.null(moments) && !is.call(response)) {
    return(NULL)
  }
  inverse <- if (is.numeric(kept)) {
    inverse_from_values(kept, y, response)
  } else if (!is.null(moments)) {
    inverse_from_moments(model, moments, y, response)
  } else if (is.null(kept)) {
    inverse_of(response)
  } else if (is_binomial(model) && all(y %in% 0:1) && same_values(y, as.double(is_event(kept)))) {
    quote(.value)
  }
  if (is.null(inverse)) {
    # With y transformed before the formula too, undoing the formula would not be enough.
    suggested <- inverse_of(response, monotone = FALSE)
    if (is.null(suggested) || !is.numeric(kept) || !same_values(undo(suggested, kept), y)) {
      suggested <- NULL
    }
    abort(
      "The learner models ", if (is.call(response)) deparse1(response) else "other values than y",
      ", and cpstat cannot turn its predictions back into the outcome. Transform the outcome in ",
      "cpstat's formula instead, or ", predict_advice(model, suggested), "."
    )
  }
  list(inverse = inverse)
}

# ranger's variance of its outcomes is exact, so it tells their scale if it was given every row.
inverse_from_moments <- function(forest, moments, y, response) {
  if (moments$n != length(y)) {
    if (!is.call(response)) require_likely_scale(forest, y)
    inverse <- inverse_of(response %||% quote(y))
  } else {
    fits <- function(scale) {
      given <- stats::setNames(list(y), all.vars(scale)[1])
      gaps_from(moments, attempt(eval(scale, given, baseenv())))[2] < 1e-6
    }
    inverse <- inverse_of(Find(fits, c(response, usual_scales)))
  }
  # A shift leaves the variance as it is.
  if (!is.null(inverse)) require_same_scale(undo(inverse, forest$predictions), y)
  inverse
}

# The function may have transformed y before the formula saw it, and dropped or drawn rows too.
inverse_from_values <- function(kept, y, response) {
  if (same_values(kept, y)) {
    return(quote(.value))
  }
  inverses <- Filter(Negate(is.null), lapply(c(response, usual_scales), inverse_of))
  given <- unique(signif(y, 9))
  shares <- vapply(inverses, function(inverse) {
    undone <- unique(signif(zapsmall(undo(inverse, kept), 13), 9))
    max(mean(undone %in% given), mean(given %in% undone))
  }, 0)
  if (max(shares) >= 0.75) {
    return(inverses[[which.max(shares)]])
  }
  # A model of other rows can be judged only by its formula.
  inverse <- if (length(kept) != length(y)) inverse_of(response %||% quote(y))
  if (!is.null(inverse)) require_same_scale(undo(inverse, kept), y)
  inverse
}

# For a model that came fitted. `design$given` has every column that the user gave.
fitted_reading <- function(model, design, own_predict, labels = NULL) {
  response <- response_of(model)
  values <- model_outcomes(model, design)
  event <- if (!is.null(labels)) event_of(model, values, design$y, labels)
  if (own_predict) {
    return(list(event = event))
  }
  if (is.null(labels) && is_binomial(model) && is.factor(values)) {
    values <- as.double(is_event(values, outcomes_of(model)))
  }
  if (is.null(response) || same_values(values, design$y)) {
    if (!is.null(labels) && is_binomial(model) && is.null(event)) {
      refuse_other_outcome(model, design)
    }
    return(list(event = event))
  }
  inverse <- if (is.null(labels)) inverse_of(response)
  if (is.null(inverse) || !same_values(source_values(response, design), design$y)) {
    refuse_other_outcome(model, design)
  }
  list(inverse = inverse)
}

# The one variable on the left of a model's formula. If the data lack it, y is taken to be it.
source_values <- function(response, design) {
  name <- all.vars(response)
  if (length(name) == 1) design$given[[name]] %||% design$y
}

# The outcomes of these rows as the model would have been given them, or NULL.
model_outcomes <- function(model, design) {
  response <- response_of(model)
  # Unless its call spells the formula out, ranger keeps only the name inside log(y).
  only_name <- inherits(model, "ranger") && is.null(ranger_formula(model)) &&
    identical(all.vars(response), design$response$columns)
  if (is.null(response) || only_name || identical(response, design$response$call)) {
    return(design$y)
  }
  table <- as.list(design$given)
  if (length(name <- all.vars(response)) == 1) table[[name]] <- source_values(response, design)
  plain_column(attempt(eval(response, table, environment(terms_of(model)) %||% globalenv())))
}

# As glm() reads a binomial outcome: all but the first level of the one that it was fitted on.
is_event <- function(values, kept = values) {
  if (is.factor(kept)) {
    as.character(values) != levels(kept)[1]
  } else {
    as.character(values) %in% c("1", "TRUE")
  }
}

# The one of two `labels` whose probability a binomial model gives. `values` code `y` for it.
event_of <- function(model, values, y, labels) {
  if (!is_binomial(model) || length(labels) != 2 || length(values) != length(y)) {
    return(NULL)
  }
  kept <- outcomes_of(model) %||% values
  known <- if (is.factor(kept)) levels(kept) else c("0", "1", "FALSE", "TRUE")
  if (!all(as.character(values) %in% c(known, NA))) {
    return(NULL)
  }
  happened <- is_event(values, kept)
  y <- as_known_text(y, labels)
  event <- setdiff(if (any(happened, na.rm = TRUE)) y[happened] else labels, c(y[!happened], NA))
  if (length(event) == 1) event
}

# A model's predictions by `predict`, or by its own method if that is NULL.
read_predictions <- function(model, reading, predict, x) {
  if (is.null(predict)) {
    found <- response_predictions(model, x)
    if (!is.null(reading$inverse) && is.numeric(found)) found <- undo(reading$inverse, found)
  } else {
    found <- predict(model, x)
  }
  # tidymodels' event is the first level, so a lone column may be either class's.
  if (!is.null(predict) && is_tidymodel(model) && is.numeric(found) && is.null(dim(found))) {
    own <- attempt(response_predictions(model, x))
    if (is.data.frame(own) && ncol(own) == 2 && same_values(found, own[[1]])) found <- own
  }
  if (is.null(reading$event) || !is.numeric(found) || NCOL(found) != 1 || has_names(found)) {
    return(found)
  }
  # The user's function may have turned the probability round already.
  as_fitted <- is.null(predict) || same_values(found, attempt(response_predictions(model, x)))
  if (as_fitted) matrix(found, dimnames = list(NULL, reading$event)) else found
}

# The last resort, for models that do not say what they were fitted to.
require_same_scale <- function(predictions, y) {
  if (!is.numeric(y) || length(unique(y)) < 10 || !any(is.finite(predictions))) {
    return(invisible())
  }
  ours <- range(predictions, finite = TRUE)
  theirs <- range(y, finite = TRUE)
  if (ours[2] < theirs[1] || ours[1] > theirs[2]) {
    span <- function(ends) paste(signif(ends, 3), collapse = " to ")
    abort(
      "The model predicts from ", span(ours), ", but the outcome runs from ", span(theirs),
      ", so it seems to model another outcome or scale. Put its own outcome on the left of the ",
      "formula, or ", predict_advice(NULL), "."
    )
  }
}
