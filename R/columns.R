# Vectors whose class changes what their numbers mean.

plain_column <- function(x) {
  if (inherits(x, "POSIXlt")) {
    as.POSIXct(x)
  } else if (inherits(x, "haven_labelled")) {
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

# Read from the attributes, since is.na() knows SPSS's codes only while haven is loaded.
is_missing_code <- function(x) {
  if (!inherits(x, "haven_labelled")) {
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
  for (name in intersect(names(Filter(is_duration, template)), names(x))) {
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
