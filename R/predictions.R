# Sets and intervals are data frames. What is not a column is found by `$`, and follows a subset.

new_predictions <- function(fields, name) {
  columns <- fields[c("prediction", "lower", "upper")]
  if (name == "sets") {
    columns <- lapply(seq_along(fields$classes), function(j) fields$mask[, j])
    names(columns) <- fields$classes
  }
  structure(
    new_table(columns, length(columns[[1]])),
    alpha = fields$alpha, guarantee = fields$guarantee, classes = fields$classes,
    class = c(paste0("cpstat_", name), "cpstat_predictions", "data.frame")
  )
}

#' @export
`$.cpstat_predictions` <- function(x, name) {
  if (name %in% names(x)) {
    return(x[[name]])
  }
  mask <- function() as.matrix(as.data.frame(x), rownames.force = !is.null(own_row_names(x)))
  switch(name,
    alpha = ,
    guarantee = ,
    classes = attr(x, name),
    widths = x[["upper"]] - x[["lower"]],
    mask = mask(),
    sizes = as.integer(rowSums(mask())),
    labels = lapply(asplit(unname(mask()), 1), function(held) {
      attr(x, "classes")[if (anyNA(held)) NA_integer_ else held]
    })
  )
}

#' @export
`[.cpstat_predictions` <- function(x, ...) {
  part <- NextMethod()
  # The guarantee is about whole rows.
  whole_rows <- identical(names(part), names(x)) && !is.null(attr(part, "guarantee"))
  if (is.data.frame(part) && !whole_rows) as.data.frame(part) else part
}

#' @export
rbind.cpstat_predictions <- function(...) {
  # The parts may carry different guarantees.
  do.call(rbind, lapply(list(...), function(x) if (is.data.frame(x)) as.data.frame(x) else x))
}

#' @export
as.data.frame.cpstat_predictions <- function(x, ...) {
  `attributes<-`(x, c(attributes(x)[c("names", "row.names")], class = "data.frame"))
}

#' @export
print.cpstat_predictions <- function(x, ..., n = 10) {
  writeLines(strwrap(c(heading_of(x), notes_of(x)), 88))
  print_head(as.data.frame(x), n, ...)
  invisible(x)
}

heading_of <- function(x) {
  paste0(
    if (inherits(x, "cpstat_sets")) "Sets" else "Intervals",
    if (!is.null(attr(x, "outcome"))) paste(" for", attr(x, "outcome")),
    if (!is.null(attr(x, "modelled"))) paste0(", turned back from ", attr(x, "modelled"), ","),
    " at alpha = ", attr(x, "alpha"), ". ", attr(x, "guarantee")$statement
  )
}

notes_of <- function(x) {
  blank <- sum(is.na(x[[1]]))
  c(
    if (isTRUE(attr(x, "transformed"))) 'For the outcome\'s own scale, use scale = "original".',
    if (blank) paste("Too incomplete to predict, and so NA:", count_text(blank), "of the rows.")
  )
}

# One result, or a long table of those at several levels. `finish` completes each.
at_levels <- function(found, newdata, finish) {
  if (is.data.frame(found)) {
    return(with_row_names(finish(found), newdata))
  }
  levels <- lapply(found, finish)
  rows <- seq_len(nrow(levels[[1]]))
  long <- do.call(rbind, lapply(unname(levels), function(level) {
    alpha <- rep(attr(level, "alpha"), length(rows))
    new_table(c(list(.row = rows, .alpha = alpha), level), length(rows))
  }))
  structure(
    long,
    parts = levels, guarantee = lapply(levels, attr, "guarantee"),
    class = c("cpstat_levels", "data.frame")
  )
}

#' @export
`[.cpstat_levels` <- `[.cpstat_predictions`

#' @export
rbind.cpstat_levels <- rbind.cpstat_predictions

#' @export
as.data.frame.cpstat_levels <- as.data.frame.cpstat_predictions

#' @export
print.cpstat_levels <- function(x, ..., n = 10) {
  levels <- attr(x, "parts")
  writeLines(strwrap(c(vapply(levels, heading_of, ""), notes_of(levels[[1]])), 88))
  print_head(as.data.frame(x), n, ...)
  invisible(x)
}
