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
    labels = lapply(asplit(unname(mask()), 1), function(held) attr(x, "classes")[held])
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
  structure(x, alpha = NULL, guarantee = NULL, classes = NULL, class = "data.frame")
}

#' @export
print.cpstat_predictions <- function(x, ..., n = 10) {
  kind <- if (inherits(x, "cpstat_sets")) "Sets" else "Intervals"
  heading <- paste0(kind, " at alpha = ", attr(x, "alpha"), ". ", attr(x, "guarantee")$statement)
  writeLines(strwrap(heading, 88))
  print_head(as.data.frame(x), n, ...)
  invisible(x)
}
