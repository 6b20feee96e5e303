condition_of <- function(text, kind, type) {
  classes <- c(paste("cpstat", kind, type, sep = "_"), paste0("cpstat_", type), type, "condition")
  structure(list(message = text, call = NULL), class = classes)
}

abort <- function(..., kind = "value") stop(condition_of(paste0(...), kind, "error"))

warn <- function(..., kind = "result") warning(condition_of(paste0(...), kind, "warning"))

quoted <- function(names) toString(encodeString(utils::head(names, 10), quote = '"'))

# A misspelt `alpha` must not fall into the dots and leave the default in force.
refuse_dots <- function(..., hint = "Check the spelling against the help page.") {
  if (...length()) {
    names <- names(match.call(expand.dots = FALSE)$...)
    given <- if (any(nzchar(names))) toString(names[nzchar(names)]) else "one without a name"
    abort("Unused argument: ", given, ". ", hint, kind = "type")
  }
}

require_class <- function(value, class, argument, wanted) {
  if (!inherits(value, class)) {
    abort(argument, " must be ", wanted, "; got ", class(value)[1], ".", kind = "type")
  }
  invisible(value)
}

require_package <- function(name) {
  if (!requireNamespace(name, quietly = TRUE)) {
    abort("This needs ", name, '. Run install.packages("', name, '").', kind = "setup")
  }
}

is_string <- function(value) is.character(value) && length(value) == 1 && !is.na(value)

quietly <- function(code) suppressMessages(suppressWarnings(code))

# For a look at someone else's model, which may fail without anything being wrong.
attempt <- function(code) tryCatch(quietly(code), error = function(error) NULL)

or_else <- function(value, otherwise) if (is.null(value)) otherwise else value

names_of <- function(items) or_else(names(items), character(length(items)))
