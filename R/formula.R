# The terms of a formula. Those that compute something run as a step of the learner, so that each
# fit learns its own knots and scales, from its training rows alone.

variables_of <- function(terms) as.list(attr(terms, "variables"))[-1]

# The right-hand side with `.` written out, and without the variables that `-` removed.
feature_terms <- function(formula, data) {
  terms <- stats::terms(formula, data = data)
  if (!is.null(attr(terms, "offset"))) {
    abort(
      "An offset belongs in the model's own formula. Give that model as the estimator, as in ",
      "cv_plus(glm(y ~ x + offset(log(t)), poisson, data), data)."
    )
  }
  labels <- attr(terms, "term.labels")
  if (!length(labels)) abort("The formula has no predictors. Name some, or use `.` for all.")
  intercept <- attr(terms, "intercept") == 1
  stats::terms(stats::reformulate(labels, intercept = intercept, env = environment(formula)))
}

# The terms of a formula such as ~ site + cut(age, c(0, 50, 99)), named by their text.
formula_parts <- function(formula, argument) {
  if (length(formula) != 2 || "." %in% all.vars(formula) || !length(all.vars(formula))) {
    abort(argument, " takes a formula that names columns and has no left side, such as ~ site.")
  }
  labels <- attr(stats::terms(formula, keep.order = TRUE), "term.labels")
  parts <- lapply(labels, function(label) {
    code <- str2lang(label)
    crossed <- variables_of(stats::terms(stats::reformulate(label)))
    if (length(crossed) < 2) code else as.call(c(quote(interaction), crossed, sep = ":"))
  })
  stats::setNames(parts, gsub("^`|`$", "", labels))
}

formula_values <- function(formula, table, argument) {
  parts <- formula_parts(formula, argument)
  is_lost <- function(name) {
    name %in% names(parts) || !exists(name, environment(formula))
  }
  if (length(absent <- Filter(is_lost, setdiff(all.vars(formula), colnames(table))))) {
    abort(argument, " names ", quoted(absent), ", which the data lack.")
  }
  evaluate_variables(parts, as.data.frame(table), environment(formula))
}

# One value per row. Several terms give their combinations.
formula_column <- function(formula, table, argument) {
  values <- formula_values(formula, table, argument)
  if (length(values) > 1 && argument == "time") abort("time takes one term, such as ~ date.")
  if (length(values) == 1) values[[1]] else interaction(values, sep = ":", drop = TRUE)
}

sum_of <- function(names) Reduce(function(a, b) call("+", a, b), lapply(names, as.name))

# A matrix among the columns reaches a learner as several.
with_matrices_spread <- function(formula, data) {
  wide <- Filter(is.matrix, .subset(data, intersect(all.vars(formula[[3]]), names(data))))
  sums <- Map(function(column, name) {
    call("(", sum_of(names(spread(stats::setNames(list(column), name)))))
  }, wide, names(wide))
  formula[[3]] <- do.call(substitute, list(formula[[3]], sums))
  formula
}

is_computed <- function(terms) {
  any(attr(terms, "order") > 1) || !all(vapply(variables_of(terms), is.name, NA))
}

evaluate_variables <- function(calls, x, env) {
  lapply(calls, function(call) {
    value <- if (is.name(call)) .subset2(x, as.character(call))
    value <- value %||% tryCatch(eval(call, x, env), error = function(error) {
      abort("The term ", deparse1(call), " cannot be computed: ", conditionMessage(error))
    })
    if (NROW(value) != nrow(x)) {
      abort(deparse1(call), " does not give one value per row. Make it a column of the data.")
    }
    if (inherits(value, "AsIs")) class(value) <- setdiff(class(value), "AsIs")
    if (is_labelled(value)) plain_column(value) else value
  })
}

learn_terms <- function(terms, x) {
  calls <- variables_of(terms)
  values <- evaluate_variables(calls, x, environment(terms))
  list(
    terms = terms,
    calls = Map(stats::makepredictcall, values, calls),
    levels = lapply(values, function(v) if (kind_of(v) == "categories") levels(as.factor(v)))
  )
}

apply_terms <- function(learned, x) {
  terms <- learned$terms
  values <- evaluate_variables(learned$calls, x, environment(terms))
  names(values) <- vapply(variables_of(terms), deparse1, "")
  uses <- attr(terms, "factors")
  columns <- lapply(seq_len(ncol(uses)), function(term) {
    used <- which(uses[, term] > 0)
    if (length(used) == 1) {
      return(spread(values[used]))
    }
    coded <- Map(code_variable, values[used], names(used), learned$levels[used], uses[used, term])
    Reduce(cross_columns, coded)
  })
  new_table(do.call(c, columns), nrow(x))
}

# `coding` is 1 where a factor's first level is left out, as in terms.object.
code_variable <- function(value, name, levels, coding) {
  if (is.null(levels)) {
    return(lapply(spread(stats::setNames(list(value), name)), as.double))
  }
  if (coding == 1 && length(levels) > 1) levels <- levels[-1]
  stats::setNames(lapply(levels, function(level) as.double(value == level)), paste0(name, levels))
}

cross_columns <- function(left, right) {
  i <- rep(seq_along(left), length(right))
  j <- rep(seq_along(right), each = length(left))
  stats::setNames(Map(`*`, left[i], right[j]), paste(names(left)[i], names(right)[j], sep = ":"))
}

# A term such as x - mean(x) would mean something else in each batch of new rows.
require_row_wise <- function(calls, x, env) {
  n <- nrow(x)
  plain <- function(value) if (is.factor(value)) as.character(value) else as.vector(value)
  first <- seq_len(n) <= n / 2
  for (call in Filter(Negate(is.name), calls)) {
    value_at <- function(rows) {
      suppressWarnings(evaluate_variables(list(call), x[rows, , drop = FALSE], env)[[1]])
    }
    whole <- value_at(seq_len(n))
    differs <- function(rows) {
      expected <- if (is.matrix(whole)) whole[rows, ] else whole[rows]
      !isTRUE(all.equal(plain(value_at(rows)), plain(expected), tolerance = 1e-9))
    }
    parts <- if (n > 3) list(which(first), which(!first), 1:2, n - 0:1)
    # Halves have much the same quantiles as the whole. The rows at a column's ends do not.
    numbers <- Filter(is_ordered_column, .subset(x, only(all.vars(call), names(x))))
    ends <- unique(unlist(lapply(numbers, function(v) c(which.min(v), which.max(v)))))
    differs_alone <- function(row) isTRUE(attempt(differs(c(row, row))))
    if (any(vapply(parts, differs, NA)) || any(vapply(ends, differs_alone, NA))) {
      abort(
        "The term ", deparse1(call), " depends on the other rows, so new rows would not be ",
        "treated like these. Use fixed numbers in it. Among the predictors, scale(), poly() and ",
        "splines::ns() are safe."
      )
    }
  }
}
