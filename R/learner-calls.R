# R's own models as calls of cpstat/bridge/learners.py, and the functions that those call back.

learner_class <- function(family, classify, method = NULL) {
  paste0("cpstat.bridge.learners.", family, if (classify) "Classifier" else "Regressor", method)
}

# The namespaces travel with the model, so that a new session loads its predict() method.
pack_model <- function(model, ...) {
  methods <- lapply(class(model), utils::getS3method, f = "predict", optional = TRUE)
  homes <- Filter(isNamespace, lapply(Filter(is.function, methods), environment))
  serialize(list(model = model, homes = homes, ...), NULL)
}

r_learner_call <- function(learner, design) {
  fit <- learner$settings$fit
  predict <- learner$settings$predict
  task <- learner$settings$task
  classify <- if (is.null(task)) !is.numeric(design$y) else task == "classification"
  labels <- if (classify) levels(as.factor(design$y))
  is_matrix <- design$is_matrix
  logicals <- names(Filter(is.logical, design$x))
  shaped <- function(x) {
    if (!is.data.frame(x)) x <- as.data.frame(x)
    # With gaps, they come back from Python as numbers.
    for (name in intersect(logicals, names(x))) x[[name]] <- as.logical(x[[name]])
    if (is_matrix) as.matrix(x) else x
  }

  train <- function(x, y, seed) {
    y <- if (classify) factor(y, intersect(c(labels, y), y)) else as.double(y)
    model <- with_seed(seed, fit(shaped(x), y))
    pack_model(model, template = if (is.data.frame(x)) template_of(x), levels = levels(y))
  }
  output <- function(bytes, x, classes) {
    packed <- unserialize(bytes)
    if (!is.null(packed$template)) x <- conform(x, packed$template)
    found <- with_seed(1, predict(packed$model, shaped(x)))
    if (classify) as_probabilities(found, packed$levels, classes) else as_predictions(found)
  }
  if (is.function(fit)) {
    return(python_call(learner_class("R", classify), list(train, output)))
  }
  classes <- if (classify) outcome_values(if (is.factor(design$y)) labels else unique(design$y))
  packed <- pack_model(fit, levels = labels)
  python_call(learner_class("R", classify, ".fitted"), list(packed, output, classes))
}

as_predictions <- function(found) {
  if (is.data.frame(found)) found <- as.matrix(found)
  if (!is.numeric(found) || NCOL(found) != 1) {
    abort(
      "The learner's predict must return one number per row; it gave a ", class(found)[1],
      ". Pick the numbers out, as in function(model, x) predict(model, x)$predictions."
    )
  }
  as.double(found)
}

as_probabilities <- function(found, levels, classes) {
  if (is.data.frame(found)) found <- as.matrix(found)
  if (is.numeric(found) && NCOL(found) == 1 && length(levels) == 2) {
    if (any(found < 0 | found > 1, na.rm = TRUE)) {
      abort("The learner's predict must give probabilities. For a glm, use type = \"response\".")
    }
    second <- !identical(colnames(found), levels[1])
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

random_forest_call <- function(forest) {
  kind <- if (forest$type == "regression") "Regressor" else "Classifier"
  python_call(paste0("cpstat.RForest", kind, ".from_r"), list(serialize(forest, NULL)))
}
