new_result <- function(fields, name, text, handle) {
  if (name %in% c("intervals", "sets")) {
    return(new_predictions(fields, name))
  }
  classes <- c(paste0("cpstat_", name), "cpstat_result", "cpstat_frozen")
  structure(fields, text = text, handle = handle, class = classes)
}

#' Methods of results
#'
#' Audits, checks, evidence, comparisons and the other results are lists that cannot be changed.
#' They print, and survive [saveRDS()].
#'
#' `as.data.frame()` gives a row per check, test row, predictor or claim. `tidy()` gives the same in
#' broom's names, without nested columns. `glance()` gives one row, `summary()` shows both, and
#' `as.list()` gives plain lists. `augment()` adds a model's predictions to `newdata`.
#'
#' @param x,object A result, or a fitted predictor.
#' @param part For a comparison: `"summary"`, `"differences"` or `"runs"`. For an audit:
#'   `"checks"`, `"answers"`, or `"subgroups"`, which has the weakest first. A check has the first
#'   and the last of those.
#' @param row.names,optional Not used.
#' @param newdata,new_data,alpha As in [predict_interval()].
#' @param ... Passed by `tidy()` to `as.data.frame()`, and by `augment()` to the prediction.
#' @return A data frame or a list. `augment()` adds `.fitted`, and either `.lower` and `.upper` or
#'   `.set` and `.size`; with several levels, as `.lower_90` and so on. `tidy()` of an audit has
#'   Holm's `adj.p.value`.
#' @seealso [plot.cpstat_result()]
#' @examples
#' \donttest{
#' rows <- sample(nrow(quakes), 600)
#' model <- inductive_cp(stations ~ ., quakes[rows, ], sklearn("linear_model.Ridge"))
#' head(augment(model, quakes[-rows, ]))
#' evidence <- evaluate(model, quakes[-rows, ])
#' glance(evidence)
#' tidy(check_coverage(evidence))
#' }
#' @name results
NULL

# nolint start: object_name_linter. The generic names its arguments.
#' @rdname results
#' @export
as.data.frame.cpstat_result <- function(x, row.names = NULL, optional = FALSE, ...) {
  call_method(x, "to_frame")
}

#' @rdname results
#' @export
as.data.frame.cpstat_comparison <- function(x, row.names = NULL, optional = FALSE, ...,
                                            part = "summary") {
  # R users will give the part second, as Python users do.
  call_method(x, "to_frame", part = if (is_string(row.names)) row.names else part)
}

#' @rdname results
#' @export
as.data.frame.cpstat_audit <- function(x, row.names = NULL, optional = FALSE, ...,
                                       part = "checks") {
  as.data.frame.cpstat_comparison(x, row.names, part = part)
}

#' @rdname results
#' @export
as.data.frame.cpstat_check <- as.data.frame.cpstat_audit
# nolint end

#' @rdname results
#' @export
as.list.cpstat_result <- function(x, ...) {
  plain <- function(value) {
    if (is.list(value) && !is.data.frame(value)) lapply(unclass(value), plain) else value
  }
  plain(x)
}

#' @export
print.cpstat_result <- function(x, ...) {
  writeLines(printed_text(x))
  invisible(x)
}

#' @export
print.cpstat_evidence <- function(x, ...) {
  notes <- vapply(x$remarks, function(remark) paste("Note:", remark$text), "")
  writeLines(strwrap(c(printed_text(x), notes), 88))
  print_head(as.data.frame(x), 6)
  invisible(x)
}

print_head <- function(table, n, ...) {
  print(utils::head(table, n), ...)
  if (nrow(table) > n) cat("... and", count_text(nrow(table) - n), "more rows\n")
}

# Python holds its own copy, so a change made here would be ignored without a word.
refuse_change <- function(x, ..., value) {
  abort(
    "Models and results cannot be changed. Use update() on a model, or as.list() for a copy.",
    kind = "type"
  )
}

#' @export
`$<-.cpstat_frozen` <- function(x, name, value) refuse_change()

#' @export
`[[<-.cpstat_frozen` <- refuse_change

#' @export
`[<-.cpstat_frozen` <- refuse_change
