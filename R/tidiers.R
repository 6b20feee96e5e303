#' @importFrom generics augment
#' @export
generics::augment

#' @importFrom generics evaluate
#' @export
generics::evaluate

#' @importFrom generics fit
#' @export
generics::fit

#' @importFrom generics glance
#' @export
generics::glance

#' @importFrom generics tidy
#' @export
generics::tidy

#' @rdname results
#' @export
tidy.cpstat_result <- function(x, ...) {
  table <- as.data.frame(x, ...)
  in_broom <- c(
    pvalue = "p.value", p_value = "p.value", adjusted_pvalue = "adj.p.value",
    if ("below_required" %in% names(table)) c(low = "conf.low", high = "conf.high")
  )
  renamed <- names(table) %in% names(in_broom)
  names(table)[renamed] <- in_broom[names(table)[renamed]]
  table[names(table) != "details"]
}

# A fixed set of columns, so that the rows of several results can be bound together.
glance_at <- function(x, names, ...) {
  fields <- lapply(stats::setNames(nm = names), function(name) x[[name]] %||% NA)
  names(fields)[names == "pvalue"] <- "p.value"
  new_table(c(fields, list(...)), 1)
}

#' @rdname results
#' @export
glance.cpstat_result <- function(x, ...) {
  switch(class(x)[1],
    cpstat_audit = glance_at(
      x, c("verdict", "alpha", "significance"),
      n_checks = length(x$checks), status = x[["status"]] %||% NA_character_
    ),
    cpstat_check = glance_at(x, c("name", "statistic", "pvalue", "verdict")),
    cpstat_comparison = glance_at(x, c("task", "alpha", "n_splits", "recommended")),
    cpstat_evidence = glance_at(
      x, c("alpha", "coverage", "n_calibration"),
      mean_size = mean(x$sizes %||% NA), nobs = length(x$covered)
    ),
    cpstat_reproduction = glance_at(x, c("paper", "quick", "headline")),
    cpstat_stability = glance_at(x, c("epsilon", "nu", "n_new", "n_trees", "curable_share")),
    cpstat_stability_bound = glance_at(x, c("nu", "margin", "loss")),
    as.data.frame(x)
  )
}

#' @rdname results
#' @export
glance.cpstat_predictor <- function(x, ...) {
  require_fitted(x)
  glance_at(x, c("task", "n_calibration", "seed"), method = call_name(x), nobs = nrow(x$x))
}

#' @rdname results
#' @export
augment.cpstat_predictor <- function(x, newdata, alpha = 0.1, ..., new_data) {
  if (!missing(new_data)) newdata <- new_data
  classify <- require_fitted(x)$task == "classification"
  found <- (if (classify) predict_set else predict_interval)(x, newdata, alpha, ...)
  levels <- attr(found, "parts") %||% list(found)
  fitted <- if (classify) quietly(stats::predict(x, newdata)) else levels[[1]]$prediction
  added <- list(.fitted = fitted)
  for (level in levels) {
    columns <- if (classify) {
      list(.set = level$labels, .size = level$sizes)
    } else {
      list(.lower = level$lower, .upper = level$upper)
    }
    suffix <- if (length(levels) > 1) paste0("_", signif(100 * (1 - attr(level, "alpha")), 10))
    added[paste0(names(columns), suffix)] <- columns
  }
  if (!is.data.frame(newdata)) newdata <- as_table(newdata, "newdata")
  for (name in names(added)) newdata[[name]] <- unname(added[[name]])
  if (inherits(newdata, "data.table")) data.table::copy(newdata) else newdata
}

#' @rdname results
#' @export
summary.cpstat_result <- function(object, ...) {
  table <- tidy(object)
  details <- if (inherits(object, c("cpstat_evidence", "cpstat_stability"))) {
    summary(table)
  } else {
    table[setdiff(names(table), c("advice", "claim", "paper", "quantity", "rule", "conditions"))]
  }
  structure(list(overview = glance(object), details = details), class = "cpstat_summary")
}

#' @rdname results
#' @export
summary.cpstat_predictor <- function(object, ...) {
  scores <- object$calibration_scores %||% object$errors
  details <- if (!is.null(scores)) summary(data.frame(score = scores))
  structure(list(overview = glance(object), details = details), class = "cpstat_summary")
}

#' @export
print.cpstat_summary <- function(x, digits = 4, ...) {
  print(x$overview, digits = digits, row.names = FALSE)
  if (!is.null(x$details)) {
    cat("\n")
    print(x$details, digits = digits)
  }
  invisible(x)
}
