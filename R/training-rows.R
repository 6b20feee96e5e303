# Whether a fitted model shows that it was trained on the rows that are to calibrate it.
# cpstat/bridge/r_leaks.py tells that from what chance would give.

require_unseen_rows <- function(learner, design) {
  model <- model_of(learner)
  if (shared <- groups_trained_on(model, design$grouping, design$given, design$groups[[1]])) {
    abort(
      "The model was trained on ", count_text(shared), " of these groups, so its errors in them ",
      "are too small, and new groups would not be covered. Calibrate on other groups; or, to ",
      "predict more rows of known groups, leave `groups` out."
    )
  }
  if (shows_training_rows(model, design)) {
    abort(
      "The model was trained on some or all of these rows, so its errors on them are too small, ",
      "and new rows would not be covered. Calibrate on rows that it has not seen, or give a ",
      "learner that is not fitted to inductive_cp() or cv_plus(), which split the rows for you.",
      if (is_forest(model)) " forest_oob() uses a forest's own training rows."
    )
  }
}

# How many of the `groups` the model's frame has, in any of `columns` that holds them.
groups_trained_on <- function(model, columns, table, groups) {
  if (is.null(groups)) {
    return(0)
  }
  if (is_tidymodel(model)) model <- hardhat::extract_fit_engine(model)
  frame <- if (inherits(model, "lme")) model$groups else frame_of(model)
  for (name in intersect(columns, intersect(names(frame), names(table)))) {
    if (same_values(as.character(table[[name]]), as.character(groups))) {
      return(sum(unique(as.character(table[[name]])) %in% frame[[name]]))
    }
  }
  0
}

shows_training_rows <- function(model, design) {
  if (is_tidymodel(model)) {
    return(tidymodel_shows_rows(model, design))
  }
  kept_these_rows(model, design) || forest_recalls(model, design)
}

tidymodel_shows_rows <- function(model, design) {
  if (inherits(model, "model_fit")) {
    return(isTRUE(attempt(shows_training_rows(model$fit, design))))
  }
  mold <- hardhat::extract_mold(model)
  baked <- attempt(hardhat::forge(design$given, mold$blueprint)$predictors)
  if (!is.data.frame(baked) || nrow(baked) != length(design$y)) {
    return(FALSE)
  }
  kept <- mold$outcomes[[1]]
  is_recipe <- inherits(mold$blueprint, "recipe_blueprint")
  inverse <- if (is_recipe && is.numeric(kept)) attempt(recipe_inverse(model, design$given))
  y <- design$given[[names(mold$outcomes)[1]]] %||% design$y
  columns <- c(
    list(rounded_alike(if (is.null(inverse)) kept else inverse(kept), y)),
    Map(rounded_alike, as_table(mold$predictors, "data"), as_table(baked, "data"))
  )
  were_kept(paired_tables(columns), design)
}

# Python knows only the calibration rows of a model that came fitted. `rows` are its features.
evaluates_training_rows <- function(object, newdata, rows, y, groups) {
  if (!identical(attr(object, "verb"), "calibrate") || uses_own_rows(object)) {
    return(FALSE)
  }
  design <- list(
    x = rows, y = y, response = attr(object, "design")$response,
    given = if (has_names(newdata)) as_table(newdata, "newdata") else rows,
    row_names = own_row_names(newdata)
  )
  model <- model_of(unfitted(object)$settings$estimator)
  if (!is.null(attr(object, "design")$columns) && is.data.frame(newdata)) {
    design$given <- own_table(newdata, "newdata")
  }
  if (groups_trained_on(model, attr(object, "design")$grouping, design$given, groups)) {
    return(TRUE)
  }
  # A leak that matters shows in this many rows, which bounds the cost.
  if (nrow(rows) > 5000) design <- design_rows(design, spaced(nrow(rows), 5000))
  isTRUE(attempt(shows_training_rows(model, design)))
}

is_forest <- function(model) inherits(model, c("randomForest", "ranger"))

is_forest_classifier <- function(model) {
  kind <- if (is_forest(model)) part_of(model, "treetype") %||% part_of(model, "type")
  isTRUE(kind %in% c("classification", "Classification", "Probability estimation"))
}

has_copies <- function(training, rows) training_test("has_copies", training, rows)

training_test <- function(name, ...) request(paste0("cpstat.bridge.r_leaks.", name), ...)

kept_these_rows <- function(model, design) were_kept(comparable_rows(model, design), design)

were_kept <- function(pair, design) {
  if (is.null(pair) || isTRUE(pair$disjoint)) {
    return(FALSE)
  }
  names <- design$row_names %||% seq_along(design$y)
  position <- match(pair$names %||% seq_len(nrow(pair$training)), names)
  training_test("were_kept", pair$training, pair$rows, per_row(position - 1))
}

# What the model kept of each `training` row, the same for these `rows`, and the former's `names`.
comparable_rows <- function(model, design) {
  if (inherits(model, "cpstat_fitted_learner")) {
    own <- attr(model, "design")
    x <- conform(design$x, template_of(own$x), own$by_name, "data")
    with_y <- function(x, y) new_table(c(x, list(.outcome = y)), nrow(x))
    return(list(training = with_y(own$x, own$y), rows = with_y(x, design$y), names = own$row_names))
  }
  kept <- likely_outcomes_of(model) %||% design$trained_on
  y <- model_outcomes(model, design)
  if (NCOL(y) != 1 || length(y) != length(design$y)) y <- design$y
  if (!length(kept)) {
    return(NULL)
  }
  if (is.numeric(kept) && !is.numeric(y)) y <- as.integer(as.factor(y)) - 1
  columns <- list(y = rounded_alike(kept, y))
  if (!any(columns$y[[2]] %in% columns$y[[1]])) {
    return(NULL)
  }
  # A training row gets its fitted value again, which stands for its features.
  if (length(fitted <- fitted_of(model)) == length(kept)) {
    again <- attempt(with_seed(1, response_predictions(model, design$x)))
    if (is.numeric(again) && length(again) == length(y)) {
      columns$fitted <- rounded_alike(fitted, again)
    }
  } else if (!is.null(frame <- frame_of(model))) {
    shared <- Filter(function(name) is.null(dim(frame[[name]])), names(frame)[-1])
    shared <- intersect(shared, names(design$x))
    columns <- c(columns, unname(Map(rounded_alike, frame[shared], design$x[shared])))
  }
  names <- row_names_of(model)
  c(paired_tables(columns), list(names = if (length(names) == length(kept)) names))
}

# Each of `columns` is a pair: the values of the training rows, and of these rows.
paired_tables <- function(columns) {
  names(columns) <- paste0("column", seq_along(columns))
  side <- function(i) new_table(lapply(columns, `[[`, i), length(columns[[1]][[i]]))
  list(training = side(1), rows = side(2), disjoint = !any(vctrs::vec_in(side(2), side(1))))
}

# Models centre and scale what they keep, which changes the last digits.
rounded_alike <- function(kept, values) {
  if (!is.numeric(kept) || !is.numeric(values)) {
    return(list(as.character(kept), as.character(values)))
  }
  step <- max(abs(kept[is.finite(kept)]), .Machine$double.xmin) * pi * 1e-10
  list(round(as.vector(kept) / step), round(as.vector(values) / step))
}

# A forest may keep no outcomes, or only labels, but its leaves give its training rows away.
forest_recalls <- function(forest, design) {
  if (!is_forest(forest) || is.null(forest$forest)) {
    return(FALSE)
  }
  y <- model_outcomes(forest, design)
  if (length(y) != length(design$y)) {
    return(FALSE)
  }
  view <- forest_view(forest, design$x, y)
  if (inherits(forest, "ranger") && ranger_scored(forest, y)) {
    return(TRUE)
  }
  rows <- spaced(length(y), 1000)
  # A forest inside r_learner() may need its columns prepared first.
  trees <- attempt(view$trees(design$x[rows, , drop = FALSE]))
  if (is.null(trees) || anyNA(trees) || anyNA(y) || !isTRUE(view$error > 0)) {
    return(FALSE)
  }
  if (is.null(view$classes)) {
    is.numeric(y) &&
      training_test("recalls_outcomes", trees, per_row(as.double(y[rows])), view$error, view$n)
  } else {
    own <- match(y[rows], view$classes)
    !anyNA(own) &&
      training_test("recalls_labels", trees, per_row(own - 1L), view$error, view$n, view$brier)
  }
}
