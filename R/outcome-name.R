# A learner's function gives the outcome a name, as cbind(x, y = y) does. A feature of that name
# would take the outcome's place, so it reaches the learner under another.

# The features to rename: their new names, named by the old.
renamed_features <- function(fit, predict, features) {
  functions <- user_functions(fit)
  clashes <- intersect(unlist(lapply(functions, outcome_names)), features)
  for (name in clashes) {
    in_fit <- vapply(functions, function(f) names_feature(body(f), name), NA)
    in_predict <- vapply(user_functions(predict), function(f) {
      names_feature(body(f), name, in_table = !name %in% names(formals(f)))
    }, NA)
    if (any(in_fit, in_predict)) refuse_shared_name(name)
  }
  unique_names <- make.unique(c(features, sprintf("%s_feature", clashes)))
  stats::setNames(unique_names[-seq_along(features)], clashes)
}

refuse_shared_name <- function(name) {
  abort(
    "The learner uses the name ", quoted(name), " both for the outcome and for a feature. Give ",
    "the outcome a name of its own, as in function(x, y) lm(.outcome ~ ., cbind(x, .outcome = y))."
  )
}

# What reading the code cannot see, such as a formula made from text, the fitted model may show.
require_outcome_modelled <- function(model, x, y) {
  name <- intersect(all.vars(response_of(model)), colnames(x))
  kept <- outcomes_of(model)
  if (length(name) == 1 && same_values(kept, x[, name]) && !same_values(kept, y)) {
    refuse_shared_name(name)
  }
}

outcome_names <- function(f) {
  if (length(formals(f)) < 2) {
    return(NULL)
  }
  outcome <- names(formals(f))[2]
  uses_outcome <- function(code) outcome %in% all.vars(code)
  binders <- c("cbind", "cbind.data.frame", "data.frame", "transform", "mutate", "bind_cols")
  unlist(lapply(calls_in(body(f)), function(call) {
    name <- function_name(call)
    arguments <- as.list(call)[-1]
    if (name == "~") {
      if (length(call) == 3 && uses_outcome(call[[2]])) outcome
    } else if (name %in% binders) {
      given <- names2(arguments)
      given[!nzchar(given) & vapply(arguments, identical, NA, as.name(outcome))] <- outcome
      given[vapply(arguments, uses_outcome, NA)]
    } else if (is_column_assignment(call) && uses_outcome(call[[3]])) {
      as.character(call[[2]][[length(call[[2]])]])
    }
  }))
}

# Whether `code` reads a column by this name. `in_table` is for code that a table's columns mask.
names_feature <- function(code, name, in_table = FALSE) {
  if (!is.call(code)) {
    return(in_table && identical(code, as.name(name)))
  }
  what <- function_name(code)
  parts <- as.list(code)[-1]
  if (is_column_assignment(code)) {
    parts <- parts[2]
  } else if (what == "~") {
    return(name %in% all.vars(code[[length(code)]]))
  } else if (what == "$") {
    return(identical(as.character(code[[3]]), name))
  } else if (what %in% c("[", "[[") && name %in% strings_in(parts[-1])) {
    return(TRUE)
  } else if (what %in% c("with", "within", "transform", "subset", "mutate", "select")) {
    masked <- parts[-1]
    masked[names(masked) %in% name] <- NULL
    if (any(vapply(masked, names_feature, NA, name, in_table = TRUE))) {
      return(TRUE)
    }
    parts <- parts[1]
  }
  any(vapply(parts, names_feature, NA, name, in_table))
}

is_column_assignment <- function(call) {
  function_name(call) %in% c("<-", "=") && is.call(call[[2]]) &&
    function_name(call[[2]]) %in% c("$", "[[", "[")
}

function_name <- function(call) sub(".*::", "", deparse1(call[[1]]))

calls_in <- function(code) {
  if (is.call(code)) c(list(code), unlist(lapply(as.list(code), calls_in), recursive = FALSE))
}

strings_in <- function(parts) {
  unlist(lapply(parts, function(part) {
    if (is.call(part)) strings_in(as.list(part)) else if (is.character(part)) part
  }))
}
