# With plain settings, a calibrated model's intervals need only its predictions. A simulation makes
# thousands of such predictors and audits none, so the whole one, which also knows the features, is
# made only when something else is asked of it. saveRDS() stores that request, so the Python names
# in it must keep working.

can_defer <- function(call, design, verb) {
  settings <- call$settings
  verb == "calibrate" && call$target == "cpstat.InductiveCP" &&
    identical(settings$estimator$target, "cpstat.models.r.own_models.OwnRegressor.fitted") &&
    is.null(design$groups %||% settings$mondrian %||% settings$weights) &&
    identical(settings$cover, "both") && is_whole(settings$random_state) &&
    is_string(settings$nonconformity, c("auto", "absolute", "signed", "upper", "lower"))
}

# `whole` is the request for the whole predictor, and `table` has the rows that it names.
deferred_predictor <- function(call, whole, table, y) {
  handle <- new_handle(list(whole = whole, table = table, y = y, call = call), uses_r = TRUE)
  handle$predicted <- deferred_predictions(handle, table)
  scores <- calibrate_on_predictions(handle)
  fields <- list(
    task = "regression", n_calibration = nrow(table), calibration_scores = scores,
    seed = call$settings$random_state
  )
  new_result(fields, "inductive_cp", "", handle)
}

deferred_predictions <- function(handle, table) {
  arguments <- handle$call$settings$estimator$arguments
  per_row(with_classed_errors(ask_own_rows(arguments[[1]], arguments[[3]], "numbers", table)))
}

calibrate_on_predictions <- function(handle) {
  settings <- handle$call$settings
  found <- request(
    "cpstat.bridge.from_predictions.calibrated", handle$predicted, handle$y,
    settings$nonconformity, settings$random_state
  )
  handle$light <- new_handle(list(live = found$live), uses_r = FALSE)
  found$scores
}

# The handle of what `predict_interval` is asked of, or NULL if that is the whole predictor.
light_predictor <- function(handle, verb, arguments) {
  if (is.null(handle$light) || verb != "predict_interval") {
    return(NULL)
  }
  if (any(!names(arguments) %in% c("alpha", "delta"))) {
    return(NULL)
  }
  bridge()
  if (reticulate::py_is_null_xptr(handle$light$live)) quietly(calibrate_on_predictions(handle))
  `attr<-`(list(), "handle", handle$light)
}

make_whole <- function(handle) {
  # Its warnings were given when it was calibrated.
  made <- with_new_rows(handle$table, quietly(request_with(operation("method"), handle$whole)))
  list2env(as.list(attr(made, "handle")), handle)
  rm("whole", "table", envir = handle)
}
