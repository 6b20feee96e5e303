# The terms of a formula. Those that compute something run as a step of the learner, so that each
# fit learns its own knots and scales, from its training rows alone.

variables_of <- function(terms) as.list(attr(terms, "variables"))[-1]

# The right-hand side with `.` written out, and without the variables that `-` removed.
feature_terms <- function(formula, data) {
  terms <- stats::terms(formula, data = data)
  if (!is.null(attr(terms, "offset"))) {
    abort(
      "Offsets belong in the model's own formula, inside r_learner(). Here, name the column as an ",
      "ordinary term."
    )
  }
  labels <- attr(terms, "term.labels")
  if (!length(labels)) abort("The formula has no predictors. Name some, or use `.` for all.")
  intercept <- attr(terms, "intercept") == 1
  stats::terms(stats::reformulate(labels, intercept = intercept, env = environment(formula)))
}

is_computed <- function(terms) {
  any(attr(terms, "order") > 1) || !all(vapply(variables_of(terms), is.name, NA))
}

evaluate_variables <- function(calls, x, env) {
  lapply(calls, function(call) {
    value <- tryCatch(eval(call, x, env), error = function(error) {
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
    for (rows in if (n > 3) list(which(first), which(!first), 1:2, n - 0:1)) {
      expected <- if (is.matrix(whole)) whole[rows, ] else whole[rows]
      if (!isTRUE(all.equal(plain(value_at(rows)), plain(expected), tolerance = 1e-9))) {
        abort(
          "The term ", deparse1(call), " depends on the other rows, so new rows would not be ",
          "treated like these. Use fixed numbers in it. Among the predictors, scale(), poly() and ",
          "splines::ns() are safe."
        )
      }
    }
  }
}
