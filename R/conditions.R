classes_of <- function(kind, type) paste0("cpstat_", c(paste(kind, type, sep = "_"), type))

# No backtrace is taken, since many errors are caught again at once.
abort <- function(..., kind = "value") {
  stop(rlang::error_cnd(classes_of(kind, "error"), message = paste0(...)))
}

warn <- function(..., kind = "result") {
  warning(rlang::warning_cnd(classes_of(kind, "warning"), message = paste0(...)))
}

count_text <- function(n) format(round(n), big.mark = ",", scientific = FALSE, trim = TRUE)

quoted <- function(names) {
  more <- if (length(names) > 10) paste(" and", count_text(length(names) - 10), "more")
  paste0(toString(encodeString(utils::head(names, 10), quote = '"')), more)
}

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

refuse_outcome <- function(what) {
  abort(
    "The outcome is ", what, ", which cpstat does not support. It covers one number or one class ",
    "for each row.",
    kind = "type"
  )
}

# As intersect() and setdiff() for distinct names, at a tenth of their cost.
only <- function(names, allowed) names[match(names, allowed, 0L) > 0L]

except <- function(names, others) names[match(names, others, 0L) == 0L]

quietly <- function(code) suppressMessages(suppressWarnings(code))

# For a look at someone else's model, which may fail without anything being wrong.
attempt <- function(code) tryCatch(quietly(code), error = function(error) NULL)
