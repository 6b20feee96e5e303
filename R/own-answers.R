# Fitting and asking the user's own model, which cpstat/models/r/own_models.py calls back for.

refit_own_model <- function(plan, numbers, y, seed) {
  rows <- numbered_rows(plan, numbers)
  if (any(is_new <- numbers >= first_rows[["new"]])) {
    rows <- with_candidates(rows, is_new, y[is_new], plan)
  }
  # Candidates are made up, as 2.5 for a count is, and the plain fit has given any real warning.
  held <- (if (any(is_new)) suppressWarnings else identity)(refitted_model(plan, rows, seed))
  if (isTRUE(plan$own_call$has_variables)) require_same_settings(held$model, plan$model)
  require_own_rows(plan, held, rows)
  held
}

refitted_model <- function(plan, rows, seed) {
  adapter <- plan$adapter
  outcome <- adapter$response$columns
  # Many models refuse a class that has no rows.
  for (name in outcome) if (is.factor(rows[[name]])) rows[[name]] <- droplevels(rows[[name]])
  if (!is.null(adapter$prepare)) rows <- adapter$prepare(rows)
  if (!is.null(adapter$inputs) || is.null(adapter$outcome)) {
    attr(rows, "outcome") <- eval(adapter$response$call, rows, adapter$response$env)
  }
  with_seed(seed, {
    model <- if (is.null(adapter$refit)) {
      refit_by_call(plan$own_call, adapter$inputs, rows)
    } else {
      adapter$refit(plan$model, rows)
    }
    if (!is.null(adapter$finish)) model <- adapter$finish(model, plan$model)
    held_model(model, plan, rows, trained_here = TRUE)
  })
}

# The rows with the outcomes that a transductive predictor tries for the new ones.
with_candidates <- function(rows, is_new, y, plan) {
  response <- plan$adapter$response
  known <- plan$table[response$columns]
  if (!anyNA(alike <- match(y, plan$y))) {
    rows[is_new, response$columns] <- known[alike, , drop = FALSE]
    return(rows)
  }
  if (is.call(response$call)) y <- outcome_inverse(plan)(y)
  rows[[response$columns]] <- replace(as.double(rows[[response$columns]]), is_new, y)
  rows
}

outcome_inverse <- function(plan) {
  response <- plan$adapter$response
  plan$original %||% (plan$original <- original_scale(response, plan$table[response$columns]))
}

# Whether the model could be fitted to this outcome. A real one could.
is_possible_outcome <- function(plan, y) {
  if (is.call(plan$adapter$response$call) && !is_reached(y, outcome_inverse(plan))) {
    return(FALSE)
  }
  family <- family_of(plan$model)$family %||% ""
  if (is_binomial(plan$model)) {
    y >= 0 && y <= 1
  } else if (family %in% c("Gamma", "inverse.gaussian")) {
    y > 0
  } else {
    y >= 0 || !grepl("poisson|Negative Binomial|Tweedie", family)
  }
}

ask_own_model <- function(plan, held, what, numbers, classes) {
  answers <- session$batch$answers
  key <- if (!is.null(answers)) rlang::hash(list(rlang::obj_address(held), what, numbers))
  if (!is.null(key) && !is.null(answers[[key]])) {
    return(answers[[key]])
  }
  positions <- numbers %% first_rows[["training"]] + 1
  found <- ask_own_rows(plan, held, what, numbered_rows(plan, numbers), classes, positions)
  if (!is.null(key)) answers[[key]] <- found
  found
}

ask_own_rows <- function(plan, held, what, rows, classes = NULL, positions = seq_len(nrow(rows))) {
  found <- with_seed(1, own_answer(plan, held, what, rows, classes))
  if (NROW(found) != nrow(rows)) {
    abort("The model gave ", NROW(found), " predictions for ", nrow(rows), " rows.")
  }
  if (length(lost <- positions[!is.finite(rowSums(cbind(found)))])) {
    abort(
      "The model predicts NA or infinity for ", count_text(length(lost)), " of ",
      count_text(nrow(rows)), " rows. The first is row ", count_text(min(lost)), ", not counting ",
      "any that were left out. They may lie where a term is not defined, as log(0) is not, or ",
      "where the model cannot extrapolate. Correct them, or leave them out."
    )
  }
  found
}

# Numbers, probabilities of `classes`, or labels as positions among them.
own_answer <- function(plan, held, what, rows, classes) {
  if (what == "numbers") {
    found <- own_predictions(plan, held, rows)
    if (!is.numeric(found) || NCOL(found) != 1) {
      abort(
        "The model must predict one number for each row; it gave a ", class(found)[1], ". Wrap ",
        "it in r_learner(), with a predict function that picks the numbers out."
      )
    }
    return(as.double(found))
  }
  position <- function(text) {
    if (is.character(classes)) match(text, classes) else match(class_numbers(text), classes)
  }
  if (what == "labels" && !is.null(classify <- plan$adapter[["classify"]])) {
    found <- position(as.character(own_predictions(plan, held, rows, classify)))
  } else {
    given <- class_columns(own_predictions(plan, held, rows))
    columns <- match(seq_along(classes), position(colnames(given)))
    if (all(is.na(columns))) abort("The model's classes are not those of the outcome.")
    found <- given[, columns, drop = FALSE]
    found[, is.na(columns)] <- 0
    if (what == "labels") found <- max.col(found, "first")
  }
  if (what == "labels" && anyNA(found)) abort("The model gave no class for some of the rows.")
  unname(found)
}

own_predictions <- function(plan, held, rows, predict = plan$adapter$predict) {
  ask <- function(rows) predict(held$model, rows)
  found <- ask_with_stand_ins(as_model_knows(rows, plan$template), held$levels, ask)
  if (is.null(held$inverse)) found else held$inverse(found)
}

class_numbers <- function(text) {
  suppressWarnings(as.double(replace(text, text %in% c("FALSE", "TRUE"), NA))) |>
    replace(text == "FALSE", 0) |>
    replace(text == "TRUE", 1)
}

class_columns <- function(found) {
  found <- without_pred_prefix(found)
  if (!is.numeric(found) || !has_names(found) || ncol(found) < 2) {
    abort(
      "The model must give a matrix of probabilities with a named column for each class; it gave ",
      "a ", class(found)[1], ". Wrap it in r_learner(), with a predict function that does."
    )
  }
  found
}

# A fitted model with what its predictions need. `rows` are those it was fitted on, or else those
# that will calibrate it.
held_model <- function(model, plan, rows, trained_here) {
  adapter <- plan$adapter
  held <- list(
    model = model, homes = plan$homes %||% (plan$homes <- predict_homes(model)),
    levels = known_levels(model, adapter, rows, trained_here),
    inverse = if (!is.null(adapter[["inverse"]])) adapter[["inverse"]](model, rows)
  )
  list2env(held, parent = emptyenv())
}

# One fit shows whether the model predicts each row from that row alone.
require_own_rows <- function(plan, held, rows) {
  if (!plan$checked) {
    rows <- some_columns(rows, plan$adapter$columns)
    require_row_by_row(function(x) own_predictions(plan, held, x), rows)
    plan$checked <- TRUE
  }
}
