# The one converter. cpstat/models/r/values.py is its mirror image, and says why all is doubles.

# A Python call, described in plain R so that it can be saved, changed and made later.
python_call <- function(target, arguments = list(), settings = list(), class = NULL) {
  call <- list(target = target, arguments = arguments, settings = settings)
  `class<-`(call, c(class, "cpstat_call"))
}

# Marks values with one element per row, which stay an array even if there is just one.
per_row <- function(values) {
  if (is.data.frame(values) && ncol(values) == 1) values <- values[[1]]
  if (is.null(values)) NULL else `class<-`(list(values), "cpstat_per_row")
}

is_whole <- function(x) is.numeric(x) && all(is.finite(x) & x == round(x) & abs(x) < 2^53)

column_to_python <- function(x) {
  x <- plain_column(x)
  if (inherits(x, "difftime")) x <- as.double(x, units = "days")
  if (!is.atomic(x) || is.complex(x) || is.raw(x)) {
    abort("Data must be numbers, logicals, text, factors or dates; got ", typeof(x), ".")
  }
  wire <- list(type = "column", kind = typeof(x), dim = if (length(dim(x)) > 1) as.list(dim(x)))
  if (is.character(x)) x <- factor(x, unique(x[!is.na(x)]))
  if (is.factor(x)) {
    if (anyNA(levels(x))) x <- factor(x, levels(x))
    if (wire$kind == "integer") wire$kind <- "factor"
    wire <- c(wire, list(levels = as.list(enc2utf8(levels(x))), ordered = is.ordered(x)))
  }
  if (inherits(x, "Date")) wire$kind <- "date"
  if (inherits(x, "POSIXct")) {
    wire$kind <- "time"
    wire$zone <- c(intersect(attr(x, "tzone")[1], time_zones()), "UTC")[1]
  }
  values <- as.double(x)
  # R's NA is a signalling NaN, at which NumPy warns.
  if (anyNA(values)) values[is.na(values)] <- NaN
  dim(values) <- length(values)
  c(wire, list(values = values))
}

time_zones <- function() {
  if (is.null(session$zones)) session$zones <- OlsonNames()
  session$zones
}

list_to_python <- function(items, convert, tuple = FALSE) {
  names <- if (any(nzchar(names(items)))) as.list(enc2utf8(names(items)))
  list(type = "list", items = unname(lapply(items, convert)), names = names, tuple = tuple)
}

data_to_python <- function(x) {
  if (is.null(x) || is.raw(x)) {
    return(x)
  }
  if (is.environment(x)) {
    return(list(type = "held", value = x))
  }
  if (is.data.frame(x)) {
    return(list(
      type = "table", names = as.list(enc2utf8(names(x))),
      columns = unname(lapply(x, column_to_python)), rows = nrow(x), first = attr(x, "first_row")
    ))
  }
  if (is.list(x) && !inherits(x, "POSIXlt")) {
    list_to_python(x, data_to_python)
  } else {
    column_to_python(x)
  }
}

# A plain 10 is an integer, since Python refuses 10.0 as a count. I(1) stays a fraction.
setting_to_python <- function(x) {
  x <- plain_column(x)
  if (length(x) != 1) {
    items <- if (inherits(x, "AsIs")) lapply(unclass(x), I) else as.list(x)
    return(list_to_python(items, setting_to_python, tuple = is.numeric(x)))
  }
  if (is.na(x) && !is.double(x)) abort("A setting cannot be NA. Give a value, or leave it out.")
  if (is.character(x) || is.factor(x)) {
    return(enc2utf8(as.character(x)))
  }
  whole <- is_whole(x) && !inherits(x, "AsIs")
  if (whole) list(type = "whole", value = as.vector(x)) else as.vector(x)
}

# Python would take any text, even "no", for TRUE.
require_flags <- function(settings) {
  flags <- c(
    "deflate", "independent", "minmax", "progress", "quick", "randomise", "replace", "smooth"
  )
  for (name in only(flags, names(settings))) {
    if (!isTRUE(settings[[name]]) && !isFALSE(settings[[name]])) {
      abort(name, " must be TRUE or FALSE; got ", deparse1(settings[[name]]), ".")
    }
  }
}

to_python <- function(x) {
  if (inherits(x, "cpstat_per_row")) {
    data_to_python(x[[1]])
  } else if (!is.null(handle <- attr(x, "handle"))) {
    list(type = "live", value = live(handle), uses_r = handle$uses_r)
  } else if (inherits(x, "cpstat_call")) {
    if (!inherits(x, "cpstat_sklearn")) require_flags(x$settings)
    list(
      type = "call", target = x$target, arguments = list_to_python(x$arguments, to_python),
      settings = list_to_python(x$settings, to_python)
    )
  } else if (is.function(x)) {
    label <- attr(x, "label") %||% "category"
    list(type = "function", code = serialize(enclose(x), NULL), label = label)
  } else if (is.null(x) || is.raw(x) || is.environment(x) || length(dim(x)) > 1) {
    data_to_python(x)
  } else if (is.list(x)) {
    list_to_python(x, to_python)
  } else if (is.atomic(x)) {
    setting_to_python(x)
  } else {
    abort("An argument of class ", class(x)[1], " is of no use here.", kind = "type")
  }
}

column_from_python <- function(wire) {
  x <- as.vector(wire$values)
  if (anyNA(x)) x[is.na(x)] <- NA
  levels <- as.character(wire$levels)
  x <- switch(wire$kind,
    double = x,
    logical = as.logical(x),
    integer = if (all(abs(x) < 2^31, na.rm = TRUE)) as.integer(x) else x,
    character = levels[x],
    factor = factor(levels[x], levels, exclude = NULL, ordered = wire$ordered),
    date = structure(x, class = "Date"),
    time = .POSIXct(x, wire$zone)
  )
  if (!is.null(wire$dim)) dim(x) <- wire$dim
  x
}

new_table <- function(columns, rows) {
  attr(columns, "row.names") <- .set_row_names(rows) # nolint: object_name_linter.
  `class<-`(columns, "data.frame")
}

from_python <- function(wire, uses_r = FALSE) {
  if (!is.list(wire)) {
    return(wire)
  }
  named <- function(items) {
    nested <- vapply(items, is.list, NA)
    items[nested] <- lapply(items[nested], from_python, uses_r)
    `names<-`(items, unlist(wire$names))
  }
  switch(wire$type,
    column = column_from_python(wire),
    table = new_table(named(wire$columns), wire$rows),
    list = named(wire$items),
    live = wire$value,
    object = new_result(
      from_python(wire$fields), wire$class, wire$text, new_handle(wire$handle, uses_r)
    )
  )
}
