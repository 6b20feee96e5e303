# Version 0.1.0 made some models whose numbers were wrong. Before a model from then is first
# used, it must pass what a new one passes.

require_sound <- function(object) {
  handle <- attr(object, "handle")
  if (isTRUE(handle$checked)) {
    return(invisible())
  }
  live(handle)
  tryCatch(check_stored(object), cpstat_value_error = function(error) {
    abort(
      "This model was saved by a version of cpstat that gave wrong numbers for it. update(model) ",
      "fits it again, or says what to change. The sign: ", conditionMessage(error),
      kind = "restore"
    )
  })
  handle$checked <- TRUE
}

check_stored <- function(object) {
  design <- with_given(attr(object, "design"), attr(object, "input"))
  if (any(unlist(lapply(c(design$x, list(design$y)), is_missing_code)))) {
    abort("It took codes for missing values as numbers.")
  }
  learner <- unfitted(object)
  while (inherits(learner, "cpstat_predictor")) learner <- unfitted(learner)$settings$estimator
  if (identical(attr(object, "verb"), "calibrate")) {
    # A prediction loads the packages that the model needs.
    attempt(call_method(object, "predict", X = design$x[1, , drop = FALSE]))
    adapt_fitted(learner, design, uses_own_rows(object))
    require_own_predictions(object, learner, design)
  } else if (inherits(learner, "cpstat_r_learner")) {
    check_stored_learner(learner, design)
  }
}

check_stored_learner <- function(learner, design) {
  r_learner_call(learner, design)
  settings <- learner$settings
  if (length(renamed_features(settings$fit, settings$predict, design$features))) {
    abort("Its learner gives the outcome the name of a feature.")
  }
  if (is.numeric(design$y) && !has_own_predict(learner)) {
    some <- design_rows(design, spaced(length(design$y), 200))
    x <- features_of(some)
    model <- attempt(with_seed(1, settings$fit(x, as.double(some$y))))
    reading <- refitted_reading(model, some$y, own_predict = FALSE)
    right <- attempt(with_seed(1, read_predictions(model, reading, NULL, x)))
    if (is.numeric(right) && !same_values(right, with_seed(1, stats::predict(model, x)))) {
      abort("Its learner predicts on another scale than the outcome's.")
    }
  }
}

# A result keeps its printed text, and that version called outside output proved.
printed_text <- function(result) {
  guarantee <- if (inherits(result, "cpstat_guarantee")) result else result[["guarantee"]]
  outside <- any(grepl("cpstat did not see it made", guarantee[["conditions"]], fixed = TRUE))
  if (outside && guarantee[["kind"]] != "claimed") result <- request(operation("afresh"), result)
  attr(result, "text")
}
