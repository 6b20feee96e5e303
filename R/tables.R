# Any table as a data frame of vectors. Columns without names become V1, V2 and so on.
as_table <- function(x, argument) {
  if (isS4(x) && length(dim(x)) == 2) x <- as.matrix(x)
  if (!is.data.frame(x) && (!is.atomic(x) || is.null(x) || length(dim(x)) > 2)) {
    abort(argument, " must be a data frame or a matrix; got ", class(x)[1], ".", kind = "type")
  }
  if (!is.data.frame(x)) {
    x <- if (is.matrix(x)) as.data.frame(unclass(x)) else new_table(list(V1 = x), length(x))
  }
  if (anyDuplicated(names(x)) || !all(nzchar(names(x)))) {
    abort("The columns of ", argument, " need names of their own. Try make.unique().")
  }
  new_table(lapply(spread(as.list(x)), table_column), nrow(x))
}

# A matrix among the columns becomes several, named as model.matrix() names them.
spread <- function(columns) {
  if (length(columns) && all(lengths(lapply(columns, dim)) < 2)) {
    return(columns[seq_along(columns)])
  }
  pieces <- Map(function(column, name) {
    if (length(dim(column)) < 2) {
      return(stats::setNames(list(column), name))
    }
    suffix <- if (ncol(column) > 1) colnames(column) %||% seq_len(ncol(column))
    parts <- lapply(seq_len(ncol(column)), function(j) unname(column[, j, drop = TRUE]))
    stats::setNames(parts, paste0(name, suffix))
  }, columns, names(columns))
  do.call(c, unname(pieces)) %||% list()
}

# At most `most` positions among `n`. Not drawn at random, so that R's stream is left alone.
spaced <- function(n, most) unique(round(seq(1, n, length.out = min(n, most))))

has_names <- function(x) length(dim(x)) > 1 && !is.null(colnames(x))

own_row_names <- function(x) {
  names <- if (is.data.frame(x) && .row_names_info(x) > 0) attr(x, "row.names")
  if (!identical(names, seq_along(names))) names
}

kind_of <- function(column) {
  if (is.factor(column) || is.character(column)) {
    "categories"
  } else if (inherits(column, "Date")) {
    "dates"
  } else if (inherits(column, "POSIXt")) {
    "date-times"
  } else {
    "numbers"
  }
}

# Levels are matched by their text, since many models read a factor by its codes.
conform_column <- function(column, template, name) {
  column <- plain_column(column)
  if (is.factor(template) && !identical(levels(column), levels(template))) {
    text <- as_known_text(column, levels(template))
    return(factor(text, union(levels(template), text), ordered = is.ordered(template)))
  }
  if (is.character(template)) {
    return(as_known_text(column, character()))
  }
  if (kind_of(column) != kind_of(template)) {
    if (all(is.na(column))) {
      return(template[rep(NA_integer_, length(column))])
    }
    abort(
      "Column ", quoted(name), " holds ", kind_of(column), ", but the model was fitted on ",
      kind_of(template), ". Convert it."
    )
  }
  if (inherits(template, "POSIXct")) column <- .POSIXct(as.POSIXct(column), attr(template, "tzone"))
  if (is.logical(column) && !is.logical(template)) column <- as.double(column)
  if (is.logical(template) && all(column %in% c(0, 1, NA))) as.logical(column) else column
}

require_columns <- function(x, names, argument) {
  if (length(absent <- names[!names %in% names(x)])) {
    abort(
      argument, " lacks ", length(absent), " of the columns that the model was fitted on: ",
      quoted(absent), ". Add them, under those names."
    )
  }
}

# New rows with the columns, order and types of `template`, a table with no rows.
conform <- function(x, template, by_name = TRUE, argument = "newdata") {
  by_name <- by_name && has_names(x)
  x <- as_table(x, argument)
  if (!by_name && ncol(x) != ncol(template)) {
    abort(
      argument, " has ", ncol(x), " columns, but the model was fitted on ", ncol(template),
      ". For one row of a matrix, use drop = FALSE."
    )
  }
  if (!by_name) names(x) <- names(template)
  require_columns(x, names(template), argument)
  columns <- Map(conform_column, as.list(x)[names(template)], template, names(template))
  new_table(with_classes(columns, Filter(is_labelled, template)), nrow(x))
}

# Rows that have been through Python, as the user's own code or model knows them.
as_fitted_on <- function(x, template) {
  with_classes(with_durations(conform(x, template), template), template)
}

# Columns given by position, counted from 1, as names. Anything else is left as it is.
column_names <- function(columns, names, argument) {
  if (is.list(columns) && !is.object(columns)) {
    return(lapply(columns, column_names, names, argument))
  }
  if (!is.numeric(columns) || is.object(columns)) {
    return(columns)
  }
  if (!all(columns %in% seq_along(names))) {
    abort(
      argument, " must name columns, or give their positions from 1 to ", length(names), "; got ",
      toString(utils::head(columns, 3)), if (length(columns) > 3) " and more", "."
    )
  }
  names[columns]
}

# Labels 0 and 1 should read as that in a report, not as 0.0 and 1.0.
outcome_values <- function(y) {
  if (is.data.frame(y) && ncol(y) == 1) y <- y[[1]]
  y <- plain_column(y)
  if (inherits(y, c("Date", "POSIXt", "difftime"))) {
    abort("The outcome must be numbers or labels, not times. Convert it with as.numeric().")
  }
  if (is.double(y) && !is.object(y) && is_whole(y) && all(abs(y) < 2^31)) {
    storage.mode(y) <- "integer"
  }
  per_row(y)
}
