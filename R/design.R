# What a model is fitted on. `input` holds the user's formula and data, or x and y, and groups.

# R users also write f(x, y) without names, and data |> f(formula).
read_input <- function(formula, data, x, y, groups = NULL, na.action = NULL) {
  if (inherits(data, "formula")) {
    return(read_input(data, formula, x, y, groups, na.action))
  }
  if (!is.null(formula) && !inherits(formula, "formula") && is.null(x)) {
    if (is.null(y %||% data)) {
      return(read_input(NULL, formula, NULL, NULL, groups, na.action))
    }
    return(read_input(NULL, NULL, formula, y %||% data, groups, na.action))
  }
  input <- c(list(formula = formula), own_copy(list(data = data, x = x, y = y)))
  input <- input[!vapply(input, is.null, NA)]
  require_rows(data)
  if (!length(input)) {
    return(NULL)
  }
  if (identical(names(input), c("formula", "data")) && length(formula) == 3) {
    input$formula <- enclose_formula(formula, colnames(data))
  } else if (!identical(names(input), c("x", "y")) && !identical(names(input), "data")) {
    refuse_input()
  }
  if (inherits(groups, "formula")) {
    is_column <- length(groups) == 2 && is.name(groups[[2]])
    groups <- if (is_column) as.character(groups[[2]]) else enclose_formula(groups, colnames(data))
  }
  c(input, list(groups = own_copy(groups), na.action = na_rule(na.action)))
}

# data.table sorts and assigns in place, even in columns that other tables share.
own_copy <- function(value) rlang::duplicate(value)

require_rows <- function(data) {
  if (inherits(data, c("rset", "rsplit"))) {
    abort("data must be the rows themselves. Give resamples as `splitter =`.", kind = "type")
  }
}

refuse_input <- function() abort("Give a formula such as y ~ . with data, or else x and y.")

# `groups` is a value per row, the name of a column, or a formula.
group_values <- function(groups, table) {
  if (inherits(groups, "formula")) {
    return(per_row(formula_column(groups, table, "groups")))
  }
  if (is_string(groups) && groups %in% colnames(table)) {
    return(per_row(if (is.data.frame(table)) table[[groups]] else table[, groups]))
  }
  if (is_string(groups) && NROW(table) > 1) {
    abort("groups = ", quoted(groups), " is not a column. Name one, or give a value for each row.")
  }
  per_row(groups)
}

response_values <- function(response, table, argument) {
  if (length(absent <- setdiff(response$columns, colnames(table)))) {
    abort(argument, " lacks the outcome ", quoted(absent), ". Add it, or give y.")
  }
  if (!is.data.frame(table)) table <- as.data.frame(table)
  columns <- lapply(.subset(table, response$columns), function(x) table_column(single_outcome(x)))
  values <- evaluate_variables(list(response$call), new_table(columns, nrow(table)), response$env)
  single_outcome(values[[1]])
}

single_outcome <- function(y) {
  if (inherits(y, "Surv")) refuse_outcome("a survival time, from Surv()")
  if (NCOL(y) > 1) refuse_outcome("several columns, as from cbind()")
  if (is.matrix(y)) y[, 1] else y
}

# `wanted` names columns that settings may need beside the features. `earlier` is the design of an
# earlier fit, whose formula is used if there is none.
new_design <- function(input, wanted = character(), earlier = NULL) {
  formula <- input$formula
  if (is.null(formula %||% input[["y"]])) refuse_input()
  given <- input$data %||% input[["x"]]
  table <- as_table(given, if (is.null(formula)) "x" else "data")
  table[] <- lapply(table, with_local_zone)
  groups <- group_values(input$groups, table)
  offered <- setdiff(names(table), if (is_string(input$groups)) input$groups)
  y <- input[["y"]]
  terms <- earlier$terms
  response <- if (identical(y, earlier$y)) earlier$response
  if (!is.null(formula)) {
    env <- environment(formula)
    columns <- intersect(all.vars(formula[[2]]), c(names(table), colnames(given)))
    response <- list(call = formula[[2]], columns = columns, env = env)
    if (!length(columns)) abort("data has no column for the outcome, ", deparse1(formula[[2]]), ".")
    y <- response_values(response, if (all(columns %in% names(table))) table else given, "data")
    require_row_wise(list(response$call), table, env)
    if (is.data.frame(given)) formula <- with_matrices_spread(formula, given)
    terms <- feature_terms(formula, table[offered])
  }
  features <- if (is.null(terms)) offered else feature_columns(terms, table, response)
  x <- table[union(features, setdiff(intersect(wanted, names(table)), response$columns))]
  if (is.data.frame(y) && ncol(y) == 1) y <- y[[1]]
  if (inherits(y, "Surv")) single_outcome(y)
  list(
    x = x, y = plain_column(y), groups = groups, response = response, terms = terms,
    features = features, row_names = own_row_names(given),
    by_name = has_names(given), is_matrix = is.null(formula) && length(dim(given)) == 2 &&
      !is.data.frame(given)
  )
}

# The design with every column that the user gave, and with their own data frame `untouched`. A
# model need not store these twice.
with_given <- function(design, input) {
  given <- input$data %||% input[["x"]]
  design$given <- if (is.null(given)) design$x else as_table(given, "data")
  design$untouched <- if (is.data.frame(given)) given
  design
}

design_rows <- function(design, rows) {
  design$row_names <- (design$row_names %||% seq_len(nrow(design$x)))[rows]
  design$x <- design$x[rows, , drop = FALSE]
  design$given <- design$given[rows, , drop = FALSE]
  design$untouched <- NULL
  design$y <- design$y[rows]
  design
}

feature_columns <- function(terms, table, response) {
  names <- all.vars(terms)
  plain <- vapply(Filter(is.name, variables_of(terms)), as.character, "")
  outside <- Filter(function(name) {
    name %in% plain || NROW(get0(name, environment(terms))) == nrow(table)
  }, setdiff(names, names(table)))
  if (length(outside)) {
    abort("The formula uses ", quoted(outside), ", which the data lack. Add each as a column.")
  }
  if (deparse1(response$call) %in% names) {
    abort("The outcome is among the predictors. Remove it from the right of the formula.")
  }
  if (is_computed(terms)) {
    require_row_wise(learn_terms(terms, table)$calls, table, environment(terms))
  }
  intersect(names, names(table))
}

# The columns that the learner gets, had it been given all the rows.
features_of <- function(design) {
  if (!is_computed(design$terms)) {
    return(design$x[design$features])
  }
  apply_terms(learn_terms(design$terms, design$x), design$x)
}

template_of <- function(table) {
  # In a new session nothing may have loaded haven yet, whose methods keep the labels.
  if (any(vapply(table, is_labelled, NA))) requireNamespace("haven", quietly = TRUE)
  table[0, , drop = FALSE]
}

require_fitted <- function(object) {
  if (is.null(attr(object, "design"))) {
    abort("This is not a fitted model. Give it data, as in fit(model, y ~ ., data).", kind = "type")
  }
  object
}

# New rows, checked, in the form in which `ask_about()` takes them. An R model of the user's own
# gets their table as it is.
new_rows <- function(object, newdata) {
  require_fitted(object)
  if (missing(newdata)) abort("newdata is missing. Give the rows to predict.")
  if (is.data.frame(newdata) && !nrow(newdata)) abort("newdata has no rows. Give at least one.")
  design <- attr(object, "design")
  if (is.null(design$x)) {
    return(own_table(newdata, "newdata"))
  }
  require_sound(object)
  is_numbers <- function(x) all(vapply(.subset(x, design$columns), is_plain_number, NA))
  as_given <- !is.null(design$columns) && is.data.frame(newdata)
  if (as_given && !length(design$seen) && is_numbers(design$x) && is_numbers(newdata)) {
    return(own_table(newdata, "newdata"))
  }
  template <- template_of(design$x)
  rows <- conform(newdata, template, design$by_name)
  require_durations(rows, template)
  runs_r_code <- attr(object, "handle")$uses_r
  if (runs_r_code && is.data.frame(newdata)) require_same_labels(as.list(newdata), template)
  seen <- design$seen %||% seen_levels(design, unfitted(object)$settings$estimator)
  if (length(seen)) warn_of_new_levels(seen, with_durations(rows, template))
  if (!as_given) {
    return(rows)
  }
  require_columns(newdata, design$columns, "newdata")
  own_table(newdata, "newdata")
}

# What Python gets of a `table` from new_rows().
python_rows <- function(object, table) {
  design <- attr(object, "design")
  if (is.null(design$x) && design$is_matrix) {
    return(unname(as.matrix(as_table(table, "newdata"))))
  }
  rows <- if (is.null(design$x)) {
    as_table(table, "newdata")
  } else if (is.null(design$columns)) {
    table
  } else {
    conform(table, template_of(design$x))
  }
  if (attr(object, "handle")$uses_r) numbered(rows, "new") else rows
}

# Several levels of alpha give a list, for which an R model is asked once.
ask_about <- function(object, verb, table, arguments = list(), rows_as = "X") {
  handle <- attr(object, "handle")
  if (is.null(light <- light_predictor(handle, verb, arguments))) {
    rows <- python_rows(object, table)
    target <- operation("method")
    first <- c(list(object, verb), stats::setNames(list(rows), rows_as))
  } else {
    target <- "cpstat.bridge.from_predictions.intervals"
    first <- list(light, deferred_predictions(handle, table))
  }
  ask <- function(arguments) keep_rows(request_with(target, c(first, arguments)), rows)
  if (length(arguments$alpha) < 2) {
    return(with_new_rows(table, ask(arguments)))
  }
  at_level <- function(alpha) ask(replace(arguments, "alpha", list(alpha)))
  with_new_rows(table, lapply(arguments$alpha, at_level), remember = !is_transductive(object))
}

new_outcome <- function(object, newdata, y) {
  response <- attr(require_fitted(object), "design")$response
  if (is.null(y) && is.null(response)) {
    abort("y is missing. This model has no formula to find it with, so give the true outcomes.")
  }
  outcome_values(y %||% response_values(response, newdata, "newdata"))
}

# Labels in the type that the model was given them.
as_labels <- function(object, labels) {
  y <- attr(object, "design")$y
  if (!is.factor(y)) {
    return(labels)
  }
  factor(labels, union(levels(y), labels), ordered = is.ordered(y))
}

# Python sorts the classes; R users expect the order of the levels.
class_order <- function(object, classes) {
  if (is.factor(attr(object, "design")$y)) order(as_labels(object, classes)) else seq_along(classes)
}
