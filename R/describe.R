# Learners, measures and predictors print as the R call that makes them.

call_name <- function(call) {
  name <- sub("cpstat.", "", unfitted(call)$target, fixed = TRUE)
  tolower(gsub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name, perl = TRUE))
}

describe <- function(value) {
  if (inherits(value, "cpstat_weights")) {
    return("<estimated weights>")
  }
  value <- unfitted(value)
  if (!inherits(value, "cpstat_call")) {
    if (is_own_model(value)) {
      return(paste0("<", model_name(value), ">"))
    }
    short <- is.null(value) || (is.atomic(value) || is.call(value)) && length(value) < 10
    return(if (short) deparse1(value) else paste0("<", class(value)[1], ">"))
  }
  name <- if (inherits(value, "cpstat_sklearn")) "sklearn" else call_name(value)
  defaults <- as.list(formals(get0(name, ifnotfound = identity)))
  differs <- function(key) !identical(defaults[key], value$settings[key])
  keys <- Filter(differs, names(value$settings))
  settings <- sprintf("%s = %s", keys, vapply(value$settings[keys], describe, ""))
  paste0(name, "(", toString(c(vapply(value$arguments, describe, ""), settings)), ")")
}

#' @export
print.cpstat_call <- function(x, ...) {
  writeLines(strwrap(describe(x), 88, exdent = 2))
  invisible(x)
}

#' @export
print.cpstat_predictor <- function(x, ...) {
  print.cpstat_call(x)
  if (is.null(attr(x, "design"))) {
    writeLines("Not fitted.")
    return(invisible(x))
  }
  outcome <- outcome_label(x)
  unit <- if (is.null(attr(x, "design")$groups)) "rows:" else "groups:"
  size <- sprintf(" Rows: %s. Columns: %d.", count_text(nrow(x[["x"]]) %||% 0), ncol(x[["x"]]))
  omitted <- length(x[["na.action"]])
  writeLines(strwrap(width = 88, exdent = 2, c(
    paste0("Fitted for ", x$task, ".", size),
    if (!is.null(outcome)) paste("Outcome:", outcome),
    if (omitted) paste("Incomplete rows left out:", count_text(omitted)),
    if (!is.null(x$n_calibration)) paste("Calibration", unit, count_text(x$n_calibration)),
    if (!is.null(x$n_observed)) paste("Rows observed since:", count_text(x$n_observed)),
    if (!is.null(x$classes)) paste("Classes:", toString(x$classes, width = 160))
  )))
  invisible(x)
}

#' @export
print.cpstat_fitted_learner <- print.cpstat_predictor
