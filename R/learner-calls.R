# R's own models as calls of cpstat/models/r/learners.py, and the functions that those call back.

learner_class <- function(family, classify, method = NULL) {
  paste0("cpstat.models.r.learners.", family, if (classify) "Classifier" else "Regressor", method)
}

# The namespaces travel with the model, so that a new session loads its predict() method.
pack_model <- function(model, ...) {
  serialize(list(model = model, homes = Filter(isNamespace, predict_homes(model)), ...), NULL)
}

has_own_predict <- function(learner) {
  inherits(learner, "cpstat_r_learner") && !identical(learner$settings$predict, stats::predict)
}

# The learner's own function, or NULL for the model's method.
predict_function <- function(learner) if (has_own_predict(learner)) learner$settings$predict

# The outcome's levels, or NULL for regression.
learner_labels <- function(learner, y) {
  task <- learner$settings$task
  classify <- if (is.null(task)) !is.numeric(y) else task == "classification"
  if (classify) levels(as.factor(if (is.factor(y)) y else outcome_values(y)[[1]]))
}

# A function that gives rows the form in which the learner takes them.
row_shaper <- function(design, renamed = character()) {
  force(renamed)
  is_matrix <- design$is_matrix
  logicals <- names(Filter(is.logical, design$x))
  template <- template_of(design$x)
  function(x) {
    x <- with_classes(if (is.data.frame(x)) x else as.data.frame(x), template)
    # With gaps, they come back from Python as numbers.
    for (name in intersect(logicals, names(x))) x[[name]] <- as.logical(x[[name]])
    clashing <- names(x) %in% names(renamed)
    names(x)[clashing] <- renamed[names(x)[clashing]]
    if (is_matrix) as.matrix(x) else x
  }
}

r_learner_call <- function(learner, design) {
  if (is_fitted_learner(learner)) {
    return(fitted_r_call(learner, design))
  }
  fit <- learner$settings$fit
  predict <- predict_function(learner)
  labels <- learner_labels(learner, design$y)
  shaped <- row_shaper(design, renamed_features(fit, learner$settings$predict, design$features))
  outcome <- function(y) {
    if (is.null(labels)) as.double(y) else factor(y, intersect(c(labels, as.vector(y)), y))
  }
  if (!is.null(design$given)) {
    features <- function(rows) shaped(features_of(design)[rows, , drop = FALSE])
    require_fit_from_arguments(
      fit, design,
      train = function(f, rows) with_seed(1, f(features(rows), outcome(design$y[rows]))),
      output = function(model, rows) {
        with_seed(1, read_predictions(model, NULL, predict, features(rows)))
      }
    )
  }
  train <- function(x, y, seed) {
    model <- with_seed(seed, fit(shaped(x), outcome(y)))
    reading <- trained_reading(model, shaped(x), outcome(y), predict)
    template <- if (is.data.frame(x)) template_of(x)
    pack_model(model, template = template, levels = levels(outcome(y)), reading = reading)
  }
  output <- function(bytes, x, classes) {
    packed <- unserialize(bytes)
    if (!is.null(packed$template)) x <- conform(x, packed$template)
    with_seed(1, packed_output(packed, predict, shaped(x), classes))
  }
  python_call(learner_class("R", !is.null(labels)), list(train, output))
}

trained_reading <- function(model, x, y, predict) {
  require_outcome_modelled(model, x, y)
  reading <- refitted_reading(model, y, own_predict = !is.null(predict))
  if (!is.null(predict) && is.numeric(y) && (is.call(response_of(model)) || is_forest(model))) {
    inverse <- attempt(refitted_reading(model, y, own_predict = FALSE))$inverse
    require_undone(model, predict, x, y, if (is.call(response_of(model))) inverse)
  }
  if (may_depend_on_batch(model, x)) {
    require_row_by_row(function(x) read_predictions(model, reading, predict, x), x)
  }
  reading
}

# The known cases. To try every fit would cost a jackknife too much.
may_depend_on_batch <- function(model, x) {
  reads_text <- inherits(model, "randomForest") && any(vapply(x, is.character, NA))
  reads_text || (inherits(model, "lm") && !is.null(model$offset))
}

fitted_r_call <- function(learner, design) {
  predict <- predict_function(learner)
  parts <- fitted_r_parts(learner, design)
  shaped <- row_shaper(design)
  classify <- !is.null(parts$levels)
  classes <- if (classify) fitted_r_classes(design$y)
  outcome <- design$response$call
  if (!classify && !is.null(predict)) {
    response <- response_of(parts$model)
    # Unless the data have the model's variable, y may be on the model's scale already.
    inverse <- if (all(all.vars(response) %in% names(design$given))) way_back(response, design)
    require_undone(parts$model, predict, shaped(design$x), design$y, inverse, outcome)
  } else if (!classify && is.null(parts$reading$inverse)) {
    require_likely_scale(parts$model, design$y, outcome)
  }
  if (is.null(predict) || may_depend_on_batch(parts$model, design$x)) {
    require_row_by_row(function(x) packed_output(parts, predict, shaped(x), classes), design$x)
  }
  output <- function(bytes, x, classes) {
    packed <- unserialize(bytes)
    with_seed(1, packed_output(packed, predict, shaped(as_fitted_on(x, packed$template)), classes))
  }
  arguments <- list(do.call(pack_model, parts, quote = TRUE), output, per_row(classes))
  python_call(learner_class("R", classify, ".fitted"), arguments)
}

fitted_r_parts <- function(learner, design) {
  model <- learner$settings$fit
  labels <- learner_labels(learner, design$y)
  own_predict <- has_own_predict(learner)
  list(
    model = with_enclosed_formulas(model, names(design$given)), levels = labels,
    template = template_of(design$x),
    reading = fitted_reading(model, design, own_predict, labels),
    anchors = if (!own_predict && inherits(model, "randomForest")) anchor_rows(model, design$x)
  )
}

# In Python's order.
fitted_r_classes <- function(y) {
  sort(if (is.factor(y)) levels(y) else unique(outcome_values(y)[[1]]), method = "radix")
}

# What the fitted model gives for `rows` that have not been through Python.
fitted_r_output <- function(learner, design, rows) {
  parts <- fitted_r_parts(learner, design)
  classes <- if (!is.null(parts$levels)) fitted_r_classes(design$y)
  if (design$is_matrix) rows <- as.matrix(rows)
  packed_output(parts, predict_function(learner), rows, classes)
}

packed_output <- function(packed, predict, x, classes) {
  read <- function(x) read_predictions(packed$model, packed$reading, predict, x)
  anchors <- packed$anchors
  found <- if (is.null(anchors)) read(x) else with_anchors(packed$model, x, anchors, read)
  if (is.null(classes)) as_predictions(found) else as_probabilities(found, packed$levels, classes)
}

as_predictions <- function(found) {
  if (is.data.frame(found)) found <- as.matrix(found)
  if (!is.numeric(found) || NCOL(found) != 1) {
    abort(
      "The learner's predict must return one number per row; it gave a ", class(found)[1],
      if (is.list(found) && length(names(found))) paste(" with the parts", quoted(names(found))),
      ". Pick the numbers out in r_learner()'s predict function, on the outcome's scale."
    )
  }
  as.double(found)
}

# tidymodels names a class's column .pred_ and the class.
without_pred_prefix <- function(found) {
  if (is.data.frame(found)) found <- as.matrix(found)
  if (has_names(found) && all(startsWith(colnames(found), ".pred_"))) {
    colnames(found) <- substring(colnames(found), 7)
  }
  found
}

as_probabilities <- function(found, levels, classes) {
  if (!all(colnames(found) %in% levels) || is.data.frame(found)) found <- without_pred_prefix(found)
  if (is.numeric(found) && NCOL(found) == 1 && length(levels) == 2) {
    if (any(found < 0 | found > 1, na.rm = TRUE)) {
      abort("The learner's predict must give probabilities. For a glm, use type = \"response\".")
    }
    second <- !(has_names(found) && colnames(found) == levels[1])
    found <- matrix(c(1 - found, found), ncol = 2)
    colnames(found) <- if (second) levels else rev(levels)
  }
  if (!is.numeric(found) || !setequal(colnames(found), levels)) {
    abort(
      "The learner's predict must return a matrix of probabilities with the columns ",
      quoted(levels), "; it gave a ", class(found)[1],
      if (has_names(found)) paste(" with", quoted(colnames(found))), "."
    )
  }
  found[, as.character(classes), drop = FALSE]
}
