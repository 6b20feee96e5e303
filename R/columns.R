# Vectors whose class changes what their numbers mean.

plain_column <- function(x) {
  if (!is.object(x)) {
    x
  } else if (inherits(x, "POSIXlt")) {
    as.POSIXct(x)
  } else if (is_labelled(x)) {
    replace(as.vector(unclass(x)), is_missing_code(x), NA)
  } else if (inherits(x, "integer64")) {
    require_package("bit64")
    # As doubles, long identifiers would merge.
    numbers <- suppressWarnings(as.double(x))
    if (any(abs(numbers) >= 2^53, na.rm = TRUE)) as.character(x) else numbers
  } else {
    x
  }
}

# As R code gets a column: value labels stay, since a term or a model may read them.
table_column <- function(x) {
  plain <- plain_column(x)
  if (is_labelled(x)) with_class_of(replace(plain, is.na(plain), NA), x) else plain
}

# Python would write True and False.
in_r_words <- function(x) if (is.logical(x) && is.null(dim(x))) as.character(x) else x

is_plain_number <- function(x) is.numeric(x) && !is.object(x) && is.null(dim(x))

is_ordered_column <- function(x) {
  typeof(x) %in% c("integer", "double") && is.null(dim(x)) && !is.factor(x) && !all(is.na(x))
}

is_labelled <- function(x) inherits(x, "haven_labelled")

# Python keeps only values, so a column's class, labels and contrasts are put back from `template`.
with_class_of <- function(column, template) {
  # Without haven's methods, taking rows would drop the labels again.
  if (is_labelled(template) && !requireNamespace("haven", quietly = TRUE)) {
    return(column)
  }
  alike <- kind_of(column) == kind_of(template) && identical(levels(column), levels(template)) &&
    identical(attr(column, "units"), attr(template, "units"))
  kept <- attributes(template)
  kept <- kept[except(names(kept), c("names", "dim", "dimnames"))]
  if (!alike || !length(kept)) {
    return(column)
  }
  values <- as.vector(unclass(column))
  if (is.double(unclass(template)) && !is.character(values)) values <- as.double(values)
  if (is.integer(unclass(template)) && is_whole(values[!is.na(values)])) {
    if (all(abs(values) < 2^31, na.rm = TRUE)) values <- as.integer(values)
  }
  `attributes<-`(values, kept)
}

with_classes <- function(x, template) {
  for (name in only(names(Filter(is.object, template)), names(x))) {
    x[[name]] <- with_class_of(x[[name]], template[[name]])
  }
  x
}

# Codes travel without their labels, and R code then reads them by those of `template`.
require_same_labels <- function(x, template) {
  for (name in only(names(Filter(is_labelled, template)), names(Filter(is_labelled, x)))) {
    codes <- unique(stats::na.omit(plain_column(x[[name]])))
    label <- function(column) {
      labels <- attr(column, "labels")
      as.character(names(labels))[match(codes, labels)]
    }
    now <- label(x[[name]])
    if (length(changed <- which(!is.na(now) & !mapply(identical, now, label(template[[name]]))))) {
      abort(
        "In column ", quoted(name), ", the code ", codes[changed[1]], " has the label ",
        quoted(now[changed[1]]), ", which it had not in fitting. Recode the column as it was ",
        "then; or if its codes mean the same, drop the new labels with haven::zap_labels()."
      )
    }
  }
}

# Read from the attributes, since is.na() knows SPSS's codes only while haven is loaded.
is_missing_code <- function(x) {
  if (!is_labelled(x)) {
    return(FALSE)
  }
  values <- as.vector(unclass(x))
  range <- attr(x, "na_range")
  in_range <- if (is.null(range)) FALSE else values >= range[1] & values <= range[2]
  values %in% attr(x, "na_values") | in_range %in% TRUE
}

# Values as the text in `known` that stands for them, since R writes 100000 as "1e+05".
as_known_text <- function(values, known) {
  values <- plain_column(values)
  text <- as.character(values)
  if (!is.numeric(values) || is.object(values)) {
    return(text)
  }
  whole <- which(values == round(values) & !text %in% known)
  text[whole] <- sprintf("%.0f", as.double(values[whole]))
  numbers <- suppressWarnings(as.double(known))
  numbers[numbers %in% numbers[duplicated(numbers)]] <- NA
  position <- match(values, numbers, incomparables = NA)
  ifelse(is.na(position), text, known[position])
}

# A time with no zone is read on this session's clock, which a model must remember.
with_local_zone <- function(column) {
  if (inherits(column, "POSIXct") && !nzchar(c(attr(column, "tzone"), "")[1])) {
    zone <- Sys.getenv("TZ")
    if (!nzchar(zone)) zone <- suppressWarnings(Sys.timezone())
    if (!is.na(zone)) attr(column, "tzone") <- zone
  }
  column
}

# Durations come back from Python as days, but the user's code counts in the units of `template`.
with_durations <- function(x, template) {
  for (name in only(names(Filter(is_duration, template)), names(x))) {
    column <- x[[name]]
    if (!is_duration(column)) column <- as.difftime(column, units = "days")
    unit <- units(template[[name]])
    x[[name]] <- as.difftime(signif(as.double(column, units = unit), 15), units = unit)
  }
  x
}

is_duration <- function(column) inherits(column, "difftime")

# A bare number has no unit, so it can neither stand for a duration nor be given one.
require_durations <- function(x, template) {
  for (name in names(template)) {
    if (is_duration(x[[name]]) != is_duration(template[[name]]) && !all(is.na(x[[name]]))) {
      abort(
        "Column ", quoted(name), " is a difftime in only one of the new rows and those that the ",
        "model was fitted on. Convert it with as.difftime() or as.numeric(), giving the units."
      )
    }
  }
}
