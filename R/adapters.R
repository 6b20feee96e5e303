#' Teach cpstat a kind of model
#'
#' cpstat calls this generic when a model is given to [calibrate()] or as a predictor's
#' `estimator`. It has methods for lm, glm, mgcv, lme4, glmnet, randomForest, ranger, xgboost,
#' parsnip and workflows. The default method serves other models that have a formula, a call and a
#' `predict()` method, such as those of nlme, rpart and MASS. Write a method for any other class.
#'
#' @param model A fitted model, or a specification that `refit` fits.
#' @param data The user's data frame. A method may read its names and types, but must not learn
#'   from its values, since some of these rows will calibrate.
#' @param ... Further arguments, which a method must accept and may ignore.
#' @return A list with these elements. Only the first three are needed.
#'
#' * `outcome`: what the model predicts, as a name or a call such as `quote(log(price))`. With
#'   `NULL`, it is the one column that is not among `columns`, or the left of the user's formula.
#' * `columns`: the names of the columns that prediction needs.
#' * `predict`: a `function(model, data)`. For regression it returns a number per row, on the scale
#'   of `outcome`. For classification it returns a matrix of probabilities, named by class.
#' * `refit`: a `function(model, data)` that fits the model again, on those rows alone. By default
#'   the model's own call is evaluated with them as its `data`.
#' * `task`: `"regression"` or `"classification"`. By default a numeric outcome means regression.
#' * `classify`: a `function(model, data)` that returns labels, if they are not the likeliest ones.
#' * `fit_columns`: columns that only `refit` needs, such as case weights.
#' @examples
#' \donttest{
#' centre <- function(data) structure(list(mean = mean(data$stations)), class = "centre")
#' model_adapter.centre <- function(model, data, ...) {
#'   list(
#'     outcome = quote(stations), columns = "mag",
#'     predict = function(model, data) rep(model$mean, nrow(data)),
#'     refit = function(model, data) centre(data)
#'   )
#' }
#' .S3method("model_adapter", "centre")
#' calibrate(centre(quakes[1:500, ]), quakes[501:1000, ])
#' }
#' @export
model_adapter <- function(model, data, ...) UseMethod("model_adapter")

# The methods here also use these elements:
#   formula    what to refit with, and the proof that a model with plain terms works row by row
#   inputs     for a model of x and y, a function(data, y) that gives those arguments
#   prepare    a function of the rows that a refit gets
#   finish     a function(refitted, model) for what was done to the model after its call
#   arguments  those that its call lacks, but a refit needs
#   features   those of `columns` that an audit searches
#   grouping   columns in which new levels are expected
#   trained_on the training outcomes, if only the model's call shows them
#   row_wise   whether it is known to predict each row from that row alone
#   inverse    a function(model, data) that gives the way back from a scale that each fit learns

#' @export
model_adapter.default <- function(model, data, ...) {
  formula <- attempt(stats::formula(model))
  if (!rlang::is_formula(formula, lhs = TRUE) || !length(predict_homes(model))) {
    abort(
      "cpstat does not know how to use a model of class ", quoted(class(model)[1]), ". If its ",
      "package is not loaded, load it. Otherwise wrap the model in r_learner(), or write a ",
      "model_adapter() method for it.",
      kind = "type"
    )
  }
  adapter <- formula_adapter(model, formula, data, response_predictions)
  if (inherits(model, "nls")) adapter$columns <- except(adapter$columns, names(stats::coef(model)))
  outcome <- attempt(eval(adapter$outcome, data, environment(formula)))
  if (!is.null(outcome) && !is.numeric(outcome)) adapter$predict <- default_probabilities
  adapter
}

# Packages agree on no name for this.
default_probabilities <- function(model, data) {
  for (type in c("prob", "probs", "response", "raw")) {
    found <- attempt(stats::predict(model, data, type = type))
    if (is.list(found) && !is.data.frame(found)) found <- found$posterior
    if (is.numeric(found) && nrow(data) == 1 && length(found) > 1) found <- rbind(found)
    if (has_names(found) && ncol(found) > 1) {
      return(found)
    }
    if (is.numeric(found) && length(classes <- part_of(model, "lev")) == 2) {
      return(two_classes(found, classes))
    }
  }
  stats::predict(model, data)
}

# `chance` is that of the second of `classes`.
two_classes <- function(chance, classes) {
  matrix(c(1 - chance, chance), ncol = 2, dimnames = list(NULL, classes))
}

formula_adapter <- function(model, formula, data, predict) {
  if ("." %in% all.vars(formula)) formula <- stats::formula(terms_of(model) %||% formula)
  # An offset, or nlme's random effects, may stand outside the formula.
  call <- as.list(call_of(model))
  beside <- call[only(names(call), c("offset", "random"))]
  list(
    outcome = formula[[2]], formula = formula, predict = predict,
    columns = formula_columns(formula, data, unlist(lapply(beside, all.vars)))
  )
}

# A name that the data lack may be a constant, such as the degree of a polynomial.
formula_columns <- function(formula, data, more = NULL) {
  right <- formula[[length(formula)]]
  if (any(c("$", "[[") %in% all.names(formula))) {
    abort(
      "The model's formula takes its variables from one table, as in d$x, so it cannot predict ",
      "other rows. Fit it with `data =` and bare column names."
    )
  }
  names <- all.vars(right)
  is_constant <- function(name) {
    value <- get0(name, environment(formula) %||% globalenv())
    !is.null(value) && !is.function(value) && NROW(value) < 20 && !name %in% bare_terms(right)
  }
  constants <- Filter(is_constant, except(names, names(data)))
  unique(c(except(names, constants), only(more, names(data))))
}

joining_operators <- c("~", "+", "-", "*", ":", "/", "^", "(", "|", "||")

bare_terms <- function(code) {
  if (is.name(code)) {
    as.character(code)
  } else if (is.call(code) && function_name(code) %in% joining_operators) {
    unlist(lapply(as.list(code)[-1], bare_terms))
  }
}

#' @export
model_adapter.lm <- function(model, data, ...) {
  own <- class(model)[1] %in% c("lm", "aov", "mlm")
  formula_adapter(model, stats::formula(model), data, if (own) lm_predictions else glm_predictions)
}

lm_predictions <- function(model, data) stats::predict(model, data)

#' @export
model_adapter.glm <- function(model, data, ...) {
  with_family(formula_adapter(model, stats::formula(model), data, glm_predictions), model)
}

glm_predictions <- function(model, data) stats::predict(model, data, type = "response")

#' @export
model_adapter.gam <- function(model, data, ..., env = globalenv()) {
  require_package("mgcv")
  if (is.list(model$formula)) {
    abort("This gam has several formulas. Use r_learner(), with a function that predicts the mean.")
  }
  require_offset_in_formula(model)
  adapter <- model_adapter.glm(model, data)
  environment(adapter$formula) <- env
  # The formula also names the settings of its smooths.
  adapter$columns <- union(all.vars(model$pred.formula), only(adapter$columns, names(data)))
  adapter
}

#' @export
model_adapter.merMod <- function(model, data, ...) {
  require_package("lme4")
  require_offset_in_formula(model)
  adapter <- formula_adapter(model, stats::formula(model), data, mixed_predictions)
  adapter$grouping <- unlist(strsplit(names(model@flist), ":", fixed = TRUE))
  with_family(adapter, model)
}

# A new group gets the population's prediction.
mixed_predictions <- function(model, data) {
  stats::predict(model, data, type = "response", allow.new.levels = TRUE)
}

# The predict() methods of mgcv and lme4 leave it out.
require_offset_in_formula <- function(model) {
  if (!is.null(offset <- call_of(model)$offset)) {
    abort(
      "This model's predictions ignore its `offset` argument. Fit it with `+ offset(",
      deparse1(offset), ")` in the formula instead."
    )
  }
}

#' @export
model_adapter.lme <- function(model, data, ...) {
  require_package("nlme")
  adapter <- formula_adapter(model, stats::formula(model), data, lme_predictions)
  random <- stats::formula(model$modelStruct$reStruct, asList = TRUE)
  adapter$grouping <- names(random)
  adapter$columns <- unique(c(adapter$columns, unlist(lapply(random, all.vars)), names(random)))
  if (inherits(model, "nlme")) {
    adapter$columns <- except(adapter$columns, names(model$plist))
  } else if (is.null(call_of(model)$random)) {
    adapter$arguments <- list(random = random)
  }
  adapter
}

# Each row gets the innermost level at which its group is known.
lme_predictions <- function(model, data) {
  found <- rep(NA_real_, nrow(data))
  whole <- stats::complete.cases(data)
  rows <- as.data.frame(data)[whole, , drop = FALSE]
  for (level in if (any(whole)) 0:model$dims$Q) {
    own <- as.vector(stats::predict(model, rows, level = level, type = "response"))
    found[whole] <- ifelse(is.na(own), found[whole], own)
  }
  found
}

#' @export
model_adapter.rpart <- function(model, data, ...) {
  adapter <- NextMethod()
  if (min(model$cptable[, "CP"]) > model$control$cp) adapter$finish <- pruned_alike
  adapter
}

pruned_alike <- function(refitted, model) rpart::prune(refitted, min(model$cptable[, "CP"]))

# A binomial model classifies, unless it was fitted to proportions.
with_family <- function(adapter, model) {
  y <- if (is_binomial(model)) outcomes_of(model) %||% part_of(model, "y")
  if (is.null(y) || (is.numeric(y) && !all(y %in% 0:1))) {
    return(adapter)
  }
  if (nlevels(y) > 2) {
    abort(
      "This binomial model tells the first of ", nlevels(y), " classes from all the others. Fit ",
      "it to an outcome with two classes."
    )
  }
  adapter$task <- "classification"
  adapter$predict <- if (inherits(model, "merMod")) mixed_probabilities else glm_probabilities
  adapter
}

binomial_classes <- function(model) {
  levels(outcomes_of(model)) %||% {
    if (!is.null(frame_of(model)) || !"factor" %in% attr(terms_of(model), "dataClasses")[1]) {
      return(c("0", "1"))
    }
    abort("This model did not keep the order of its classes. Fit it without `model = FALSE`.")
  }
}

glm_probabilities <- function(model, data) {
  two_classes(glm_predictions(model, data), binomial_classes(model))
}

mixed_probabilities <- function(model, data) {
  two_classes(mixed_predictions(model, data), binomial_classes(model))
}

#' @export
model_adapter.ranger <- function(model, data, ...) {
  require_package("ranger")
  require_ranger_that_predicts(model)
  columns <- model$forest$independent.variable.names
  name <- model$dependent.variable.name
  if (is_string(name) && name %in% names(data)) {
    model <- with_ranger_formula(model, list(y = data[[name]], given = data))
  }
  list(
    outcome = response_of(model) %||% outcome_in_call(ranger_argument(model, "y"), data, columns),
    columns = columns, predict = ranger_output, inputs = table_inputs(columns),
    task = if (is_forest_classifier(model)) "classification" else "regression"
  )
}

ranger_output <- function(model, data) {
  if (model$treetype == "Classification") {
    return(ranger_predictions(model, data))
  }
  found <- stats::predict(model, data, seed = 1, verbose = FALSE)$predictions
  if (is.matrix(found) && !has_names(found)) colnames(found) <- ranger_classes(model)
  found
}

table_inputs <- function(columns) {
  force(columns)
  function(data, y) list(x = as.data.frame(data)[columns], y = y)
}

#' @export
model_adapter.randomForest <- function(model, data, ...) {
  require_package("randomForest")
  require_forest_that_predicts(model)
  columns <- random_forest_variables(model)
  if (identical(columns, as.character(seq_along(columns)))) columns <- paste0("V", columns)
  require_columns(data, columns, "data")
  table <- as.data.frame(data)[columns]
  adapter <- random_forest_functions(
    anchor_rows(model, table), lapply(Filter(is.character, table), function(x) sort(unique(x)))
  )
  adapter$columns <- columns
  adapter$task <- if (is_forest_classifier(model)) "classification" else "regression"
  if (length(unique(model$forest$cutoff)) < 2) adapter$classify <- NULL
  if (is.null(model$terms)) {
    adapter$outcome <- outcome_in_call(call_of(model)$y, data, columns)
    adapter$inputs <- table_inputs(columns)
  } else {
    adapter$formula <- stats::formula(model$terms)
    adapter$outcome <- adapter$formula[[2]]
  }
  adapter
}

# randomForest reads text by its alphabetical position, which must not change from fold to fold.
random_forest_functions <- function(anchors, texts) {
  list(anchors, texts)
  predict <- function(model, data) {
    with_anchors(model, data, anchors, function(x) response_predictions(model, x))
  }
  list(
    predict = predict,
    classify = function(model, data) {
      shares <- sweep(predict(model, data), 2, model$forest$cutoff, "/")
      colnames(shares)[max.col(shares, "first")]
    },
    prepare = function(data) {
      for (name in names(texts)) data[[name]] <- ordered(data[[name]], texts[[name]])
      data
    }
  )
}
