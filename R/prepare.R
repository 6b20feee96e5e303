# From the user's predictors and data to the design that Python gets.

innermost_estimator <- function(predictor) {
  estimator <- unfitted(predictor)$settings$estimator
  if (inherits(estimator, "cpstat_predictor")) innermost_estimator(estimator) else estimator
}

kept_variables <- function(predictor) {
  inner <- unfitted(predictor)$settings$estimator
  unfitted(predictor)$env %||% if (inherits(inner, "cpstat_predictor")) kept_variables(inner)
}

with_innermost_estimator <- function(predictor, estimator) {
  inner <- predictor$settings$estimator
  if (inherits(inner, "cpstat_predictor")) estimator <- with_innermost_estimator(inner, estimator)
  predictor$settings$estimator <- estimator
  predictor
}

# Whether a fitted forest is wanted for its bags or trees, or comes with cpstat's own formula.
reads_trees <- function(predictor, input, verb) {
  score <- predictor$settings$nonconformity
  by_trees <- identical(score, "tree_spread") ||
    (inherits(score, "cpstat_call") && identical(score$settings$difficulty, "trees"))
  verb == "calibrate" && is_forest(predictor$settings$estimator) &&
    (uses_own_rows(predictor) || by_trees || !is.null(input$formula %||% input[["x"]]))
}

# The `design` that a model keeps; the same with what only fitting needs, as `given`; and the
# `plans` of those predictors that hold the user's own model.
prepare <- function(predictors, input, verb, wanted = character(), earlier = NULL) {
  wanted <- unique(c(wanted, unlist(lapply(predictors, wanted_columns))))
  given <- input$data %||% input[["x"]]
  # A learner needs it only to leave rows out, and a large matrix is slow to convert.
  delayedAssign("table", own_table(given, if (is.null(input$data)) "x" else "data"))
  models <- lapply(predictors, function(predictor) {
    model <- innermost_estimator(predictor)
    if (is_own_model(model) && !reads_trees(unfitted(predictor), input, verb)) model
  })
  own <- which(!vapply(models, is.null, NA))
  has_formula <- !is.null(input$formula) || !is.null(input[["y"]])
  if (length(own) < length(models) && !has_formula) input <- with_forest_formula(predictors, input)
  if (length(own) && !is.null(input[["y"]])) table$.outcome <- own_y(input[["y"]], nrow(table))
  plans <- vector("list", length(models))
  for (i in own) {
    env <- kept_variables(predictors[[i]])
    plans[[i]] <- own_plan(models[[i]], input, table, verb == "fit", env)
  }
  adapters <- lapply(plans[own], `[[`, "adapter")
  only_own <- length(own) == length(models)
  if (only_own) for (adapter in adapters) require_own_predictors(adapter, input$formula)
  rows <- complete_rows(input, table, plans[own], only_own)
  if (length(rows$keep) < rows$n) {
    input <- input_rows(input, rows$keep)
    table <- vctrs::vec_slice(table, rows$keep)
  }
  features <- unique(unlist(lapply(adapters, `[[`, "features")))
  design <- if (only_own) {
    own_design(input, table, adapters, wanted)
  } else {
    new_design(input, c(wanted, features), earlier)
  }
  require_one_outcome(adapters, design$response$call %||% quote(.outcome))
  design$complete <- rows$complete
  design$omitted <- if (length(rows$keep) < rows$n) seq_len(rows$n)[-rows$keep]
  design$omits <- length(own) > 0 || identical(input$na.action, "na.omit")
  full <- if (only_own) c(design, list(given = table)) else with_given(design, input)
  full$kept <- rows$keep
  if (length(own)) full$table <- table
  list(design = design, given = full, plans = plans, verb = verb)
}

own_y <- function(y, n) {
  if (is.data.frame(y) && ncol(y) == 1) y <- y[[1]]
  if (NROW(y) != n) abort("y must have one value for each of the ", count_text(n), " rows of x.")
  y
}

with_forest_formula <- function(predictors, input) {
  forest <- innermost_estimator(predictors[[1]])
  if (length(predictors) > 1 || !is_forest(forest)) refuse_input()
  adapter <- adapter_for(forest, input, own_table(input$data, "data"), user_frame())
  right <- sum_of(adapter$columns)
  input$formula <- rlang::new_formula(adapter$response$call, right, adapter$response$env)
  input
}

require_one_outcome <- function(adapters, outcome) {
  for (adapter in adapters) {
    if (!identical(adapter$response$call, outcome)) {
      abort(
        "One model predicts ", deparse1(adapter$response$call), " and another ", deparse1(outcome),
        ". Give predictors of one outcome, on one scale."
      )
    }
  }
}

complete_rows <- function(input, table, plans, only_own) {
  rule <- input$na.action
  n <- NROW(input$data %||% input[["x"]])
  everything <- list(keep = seq_len(n), n = n)
  if (identical(rule, "na.pass") || (is.null(rule) && !length(plans))) {
    return(everything)
  }
  groups <- group_values(input$groups, table)[[1]]
  if (is.null(rule) && !anyNA(list(table, input[["y"]], groups), recursive = TRUE)) {
    return(everything)
  }
  features <- unlist(lapply(plans, function(plan) plan$adapter$features))
  outcomes <- if (length(plans)) plans[[1]]$adapter$response$columns
  if (!only_own && is.null(input$formula)) {
    features <- except(names(table), outcomes)
  } else if (!only_own) {
    features <- c(features, all.vars(feature_terms(input$formula, as_table(table, "data"))))
    outcomes <- all.vars(input$formula[[2]])
  }
  features <- intersect(features, names(table))
  incomplete <- gap_in(table, outcomes)
  for (values in list(input[["y"]], groups)) {
    if (NROW(values) == nrow(table)) incomplete <- incomplete | is_gap(values)
  }
  rows_to_keep(rule, table, features, incomplete, function() {
    unique(unlist(lapply(plans, own_fatal_gaps, table, incomplete)))
  })
}

# Python gets the features only to search them, and for `mondrian` and `weights`.
own_design <- function(input, table, adapters, wanted) {
  each <- function(name) unique(unlist(lapply(adapters, `[[`, name)))
  response <- adapters[[1]]$response
  given <- input$data %||% input[["x"]]
  travels <- function(name) {
    typeof(plain_column(.subset2(table, name))) %in% c("logical", "integer", "double", "character")
  }
  features <- Filter(travels, each("features"))
  others <- except(only(wanted, names(table)), c(features, response$columns))
  x <- as_table(some_columns(table, c(features, others)), "data")
  for (name in names(x)[vapply(x, is.object, NA)]) x[[name]] <- with_local_zone(x[[name]])
  y <- response_values(response, table, "data")
  if (is.call(response$call)) require_row_wise(list(response$call), table, response$env)
  factors <- lapply(lapply(adapters, `[[`, "formula"), enclosed_factors, names(table))
  list(
    x = x, y = plain_column(y), groups = group_values(input$groups, table),
    response = if (is.null(input[["y"]])) response, features = except(names(x), others),
    columns = unique(c(each("columns"), others)), row_names = own_row_names(given),
    factors = do.call(c, factors),
    grouping = c(each("grouping"), if (is_string(input$groups)) input$groups),
    by_name = has_names(given), is_matrix = !is.data.frame(given)
  )
}

# The call that makes predictor `i` in Python.
prepared_call <- function(ready, i, predictor) {
  given <- c(ready$given, list(plan = ready$plans[[i]]))
  adapt_predictor(predictor, given, fitted = ready$verb == "calibrate")
}

prepared_rows <- function(ready) {
  if (is.null(ready$given$table)) {
    return(ready$design$x)
  }
  numbered(ready$design$x, if (ready$verb == "fit") "training" else "new")
}
