# A learner's function may ignore its x and y, and fit on the user's whole table. It has then seen
# its calibration rows. Only a function that carries data or a model with it is tried for that.

# `train(f, rows)` fits by the function `f`, and `output(model, rows)` predicts.
require_fit_from_arguments <- function(fit, design, train, output) {
  n <- NROW(design$y)
  is_large <- function(value) !is.function(value) && utils::object.size(value) >= 4 * n
  carried <- lapply(user_functions(fit), function(f) as.list(environment(f), all.names = TRUE))
  if (n < 8 || !any(vapply(do.call(c, carried), is_large, NA))) {
    return(invisible())
  }
  rows <- spaced(n, 400)
  given <- rows[c(TRUE, FALSE)]
  held <- rows[c(FALSE, TRUE)]
  # If this small fit fails, the real one will say why.
  model <- attempt(train(fit, given))
  if (is.null(model)) {
    return(invisible())
  }
  changed <- with_outcomes_moved(fit, design)
  answers <- function(f) attempt(output(train(f, given), held))
  reads_outcomes <- !is.null(changed) && !identical(answers(changed), usual <- answers(fit)) &&
    identical(answers(fit), usual)
  has_other_rows <- length(likely_outcomes_of(model)) != length(given)
  if (reads_outcomes || (has_other_rows && kept_these_rows(model, design_rows(design, held)))) {
    abort(
      "The learner's fit function learns from these rows without being given them, so it would ",
      "see its own calibration rows. Fit only on its arguments, as in ",
      "function(x, y) lm(.outcome ~ ., cbind(x, .outcome = y))."
    )
  }
}

# A copy of `fit` in which each variable that holds these outcomes has them in other rows, or NULL.
with_outcomes_moved <- function(fit, design) {
  copy <- unserialize(serialize(fit, NULL))
  changed <- FALSE
  for (env in lapply(user_functions(copy), environment)) {
    for (name in ls(env, all.names = TRUE)) {
      moved <- if (!is.function(env[[name]])) move_outcomes(env[[name]], design)
      if (!is.null(moved) && !identical(moved, env[[name]])) {
        env[[name]] <- moved
        changed <- TRUE
      }
    }
  }
  if (changed) copy
}

move_outcomes <- function(value, design) {
  shuffled <- function(column) column[with_seed(1, sample(length(column)))]
  is_outcome <- function(column) is.atomic(column) && same_values(plain_column(column), design$y)
  if (!is.data.frame(value)) {
    return(if (is_outcome(value)) shuffled(value) else value)
  }
  own <- intersect(design$response$columns, names(value))
  shared <- c(intersect(design$features, names(value)), own)
  holds_rows <- length(own) > 0 &&
    isTRUE(attempt(has_copies(as_table(value[shared], "data"), design$given[shared])))
  moved <- vapply(value, is_outcome, NA) | (holds_rows & names(value) %in% own)
  if (any(moved)) value[moved] <- lapply(value[moved], shuffled)
  value
}
