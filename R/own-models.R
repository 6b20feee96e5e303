# The user's own model, as cpstat/models/r/own_models.py sees it. Neither the model nor its data
# leave R: Python holds them by pointers, and names rows by number.

is_own_model <- function(estimator) {
  is.object(estimator) && !inherits(estimator, c("cpstat_call", "cpstat_frozen", "formula")) &&
    !is.data.frame(estimator) && typeof(estimator) %in% c("list", "S4", "environment") &&
    !inherits(estimator, "Matrix")
}

is_fitted_model <- function(model) {
  if (inherits(model, "workflow")) model$trained else !inherits(model, "model_spec")
}

# Far from 0, so that rows which lost their numbers on the way cannot pass for others.
first_rows <- c(training = 2^40, new = 2^41)

numbered <- function(rows, kind) `attr<-`(rows, "first_row", first_rows[[kind]])

# Runs `code`, in which Python may ask about these rows. `remember` suits several calls on them.
with_new_rows <- function(table, code, remember = FALSE) {
  outer <- session$batch
  on.exit(session$batch <- outer)
  session$batch <- list(table = table, answers = if (remember) new.env(parent = emptyenv()))
  code
}

# The user's table, with codes for missing values as NA.
own_table <- function(given, argument) {
  if (!is.data.frame(given)) {
    return(as_table(given, argument))
  }
  columns <- as.list(given)
  labelled <- vapply(columns, is_labelled, NA)
  columns[labelled] <- lapply(columns[labelled], table_column)
  table <- new_table(columns[seq_along(columns)], nrow(given))
  if (inherits(given, "tbl_df")) class(table) <- c("tbl_df", "tbl", "data.frame")
  table
}

some_columns <- function(table, names) {
  `class<-`(new_table(.subset(table, names), nrow(table)), class(table))
}

# The model's adapter, completed and checked against the data. `input` is as the user gave it.
adapter_for <- function(model, input, table, env) {
  formula <- input$formula
  if (!is.null(formula)) {
    offered <- except(names(table), if (is_string(input$groups)) input$groups)
    formula <- stats::formula(stats::terms(formula, data = table[offered], simplify = TRUE))
  }
  adapter <- with_classed_errors(
    model_adapter(model, table, formula = formula, env = env, x = input[["x"]])
  )
  if (!is.function(adapter$predict) || !is.character(adapter$columns)) {
    abort("A model_adapter() method must return a list with `columns` and a function `predict`.")
  }
  for (name in c("predict", "refit", "classify")) {
    f <- adapter[[name]]
    if (!is.null(f) && !isNamespace(topenv(environment(f)))) adapter[[name]] <- enclose(f)
  }
  require_columns(table, adapter$columns, if (is.null(input$data)) "x" else "data")
  if (!length(adapter$columns)) abort("The model has no predictors. Give it at least one.")
  adapter$features <- adapter$features %||% adapter$columns
  outcome <- own_outcome(adapter, input, table)
  columns <- only(all.vars(outcome), names(table))
  if (!length(columns) || length(only(columns, adapter$columns)) == length(columns)) {
    abort("data has no column for the model's outcome, ", deparse1(outcome), ".")
  }
  from <- attr(formula %||% adapter[["formula"]], ".Environment")
  home <- if (is.call(outcome)) enclosure(outcome, from %||% env, columns) else baseenv()
  adapter$response <- list(call = outcome, columns = columns, env = home)
  adapter
}

own_outcome <- function(adapter, input, table) {
  given <- if (is.null(input[["y"]])) input$formula[[2]] else quote(.outcome)
  knows <- !is.null(adapter[["formula"]]) || !is.null(adapter$refit) && !is.null(adapter$outcome)
  if (knows && !is.null(given) && !identical(given, adapter$outcome)) {
    abort(
      "The model predicts ", deparse1(adapter$outcome), ", and has its own formula. Give only the ",
      "data, with the outcome in it.",
      if (is.call(adapter$outcome)) ' For its own scale, predict with scale = "original".'
    )
  }
  others <- except(names(table), c(adapter$columns, if (is_string(input$groups)) input$groups))
  given %||% adapter$outcome %||% if (length(others) == 1) as.name(others) else abort(
    "This model does not say what its outcome is. Name it with a formula, as in ",
    "calibrate(model, price ~ ., data) or cv_plus(model, price ~ ., data)."
  )
}

# A formula cannot change which columns a model reads.
require_own_predictors <- function(adapter, formula) {
  named <- all.vars(formula[[3]])
  if (!is.null(formula) && !"." %in% named && !setequal(named, adapter$columns)) {
    abort(
      "The model has its own predictors, ", quoted(adapter$columns), ". Leave the formula out, ",
      "or write `.` on its right."
    )
  }
}

# What the callbacks below need, for a model that is used as it is or, if `refits`, fitted again.
# `env` has the variables of the model's call, if an earlier fit has kept them.
own_plan <- function(model, input, table, refits, env = NULL) {
  kept <- env
  delayedAssign("env", kept %||% call_environment(model))
  adapter <- adapter_for(model, input, table, env)
  if (!refits && !is_fitted_model(model)) {
    abort("calibrate() needs a fitted model. To fit it as well, use inductive_cp() or cv_plus().")
  }
  plan <- list(adapter = adapter, template = column_types(table, adapter$columns))
  if (refits && is.null(adapter$refit)) plan$own_call <- own_call(model, adapter, table, env)
  if (refits) plan$table <- table
  plain <- has_plain_terms(model, adapter)
  plan$checked <- plain || isTRUE(adapter$row_wise)
  plan$model <- if (plain) model else with_enclosed_formulas(model, names(table))
  list2env(plan, parent = emptyenv())
}

column_types <- function(table, columns) lapply(.subset(table, columns), vctrs::vec_slice, 0L)

own_model_call <- function(plan, design) {
  adapter <- plan$adapter
  model <- plan$model
  classify <- if (is.null(adapter$task)) !is.numeric(design$y) else adapter$task != "regression"
  if (!classify && !is.numeric(design$y)) {
    abort("The model predicts numbers, but ", deparse1(adapter$response$call), " is not numeric.")
  }
  kind <- paste0("cpstat.models.r.own_models.Own", if (classify) "Classifier" else "Regressor")
  label <- paste0("<", model_name(model), " for ", deparse1(adapter$response$call), ">")
  table <- design$table
  if (!is.null(plan$table)) {
    plan$table <- table
    plan$y <- design$y
    return(python_call(kind, list(plan, label)))
  }
  held <- held_model(model, plan, table, trained_here = FALSE)
  plan$model <- NULL
  require_own_rows(plan, held, table)
  classes <- if (classify) own_classes(own_predictions(plan, held, first_rows_of(table)), design$y)
  if (!classify && is_forest(model)) require_likely_scale(model, design$y, adapter$response$call)
  design$trained_on <- adapter$trained_on
  plan$adapter$trained_on <- NULL
  require_unseen_rows(model, design)
  python_call(paste0(kind, ".fitted"), list(plan, label, held, per_row(classes)))
}

first_rows_of <- function(table) vctrs::vec_slice(table, seq_len(min(nrow(table), 5)))

model_name <- function(model) {
  if (!inherits(model, c("workflow", "model_fit", "model_spec"))) {
    return(class(model)[1])
  }
  is_workflow <- inherits(model, "workflow")
  spec <- if (is_workflow) model$fit$actions$model$spec else spec_of(model)
  paste0(if (is_workflow) "workflow of ", class(spec)[1], " by ", spec$engine)
}

# The model's classes, in the type of `y`.
own_classes <- function(found, y) {
  names <- colnames(class_columns(found))
  if (is.factor(y) || is.character(y)) {
    if (!any(names %in% y)) {
      abort(
        "The model knows its classes as ", quoted(names), ", and the outcome has ",
        quoted(as.character(unique(y))), ". Code the outcome as it was in fitting."
      )
    }
    return(names)
  }
  numbers <- class_numbers(names)
  if (anyNA(numbers)) names else if (is.logical(y)) numbers == 1 else outcome_values(numbers)[[1]]
}

class_numbers <- function(text) {
  suppressWarnings(as.double(replace(text, text %in% c("FALSE", "TRUE"), NA))) |>
    replace(text == "FALSE", 0) |>
    replace(text == "TRUE", 1)
}

class_columns <- function(found) {
  found <- without_pred_prefix(found)
  if (!is.numeric(found) || !has_names(found) || ncol(found) < 2) {
    abort(
      "The model must give a matrix of probabilities with a named column for each class; it gave ",
      "a ", class(found)[1], ". Wrap it in r_learner(), with a predict function that does."
    )
  }
  found
}

# A fitted model with what its predictions need. `rows` are those it was fitted on, or else those
# that will calibrate it.
held_model <- function(model, plan, rows, trained_here) {
  adapter <- plan$adapter
  held <- list(
    model = model, homes = plan$homes %||% (plan$homes <- predict_homes(model)),
    levels = known_levels(model, adapter, rows, trained_here),
    inverse = if (!is.null(adapter[["inverse"]])) adapter[["inverse"]](model, rows)
  )
  list2env(held, parent = emptyenv())
}

# One fit shows whether the model predicts each row from that row alone.
require_own_rows <- function(plan, held, rows) {
  if (!plan$checked) {
    rows <- some_columns(rows, plan$adapter$columns)
    require_row_by_row(function(x) own_predictions(plan, held, x), rows)
    plan$checked <- TRUE
  }
}

has_plain_terms <- function(model, adapter) {
  right <- adapter[["formula"]][[3]]
  !is.null(right) && inherits(model, c("lm", "merMod")) && is.null(call_of(model)$offset) &&
    all(except(all.names(right), adapter$columns) %in% joining_operators)
}

# Columns that differ from those of fitting are made like them, since a model may read a factor by
# its codes. The rest are left alone.
as_model_knows <- function(rows, template) {
  meaning <- function(x) {
    if (is_plain_number(x)) {
      return("numbers")
    }
    list(class(x), attr(x, "levels"), attr(x, "tzone"), attr(x, "units"))
  }
  rows <- some_columns(rows, names(template))
  for (name in names(template)) {
    column <- .subset2(rows, name)
    known <- template[[name]]
    if (is.atomic(known) && is.null(dim(known)) && !identical(meaning(column), meaning(known))) {
      single <- function(x) new_table(stats::setNames(list(x), name), length(x))
      rows[[name]] <- as_fitted_on(single(column), single(known))[[1]]
    }
  }
  rows
}

numbered_rows <- function(plan, numbers) {
  taken <- function(table, kind, which) {
    rows <- numbers[which] - first_rows[[kind]] + 1
    if (is.null(table) || min(rows) < 1 || max(rows) > nrow(table)) {
      abort("An R model must be the predictor's own estimator, and not part of a pipeline.")
    }
    if (length(rows) == nrow(table) && !is.unsorted(rows, strictly = TRUE)) {
      return(table)
    }
    vctrs::vec_slice(table, rows)
  }
  is_new <- numbers >= first_rows[["new"]]
  if (!any(is_new)) {
    return(taken(plan$table, "training", TRUE))
  }
  new <- taken(session$batch$table, "new", is_new)
  if (all(is_new)) {
    return(new)
  }
  # Only a transductive predictor mixes the two, and it fits on both.
  require_columns(new, c(plan$adapter$fit_columns, plan$own_call$columns), "newdata")
  old <- taken(plan$table, "training", !is_new)
  shared <- except(only(names(old), names(new)), plan$adapter$response$columns)
  shared <- union(shared, plan$adapter$columns)
  both <- vctrs::vec_rbind(old, as_model_knows(new, column_types(old, shared)))
  vctrs::vec_slice(both, order(c(which(!is_new), which(is_new))))
}

refit_own_model <- function(plan, numbers, y, seed) {
  rows <- numbered_rows(plan, numbers)
  if (any(is_new <- numbers >= first_rows[["new"]])) {
    rows <- with_candidates(rows, is_new, y[is_new], plan)
  }
  held <- refitted_model(plan, rows, seed)
  if (isTRUE(plan$own_call$has_variables)) require_same_settings(held$model, plan$model)
  require_own_rows(plan, held, rows)
  held
}

refitted_model <- function(plan, rows, seed) {
  adapter <- plan$adapter
  outcome <- adapter$response$columns
  # Many models refuse a class that has no rows.
  for (name in outcome) if (is.factor(rows[[name]])) rows[[name]] <- droplevels(rows[[name]])
  if (!is.null(adapter$prepare)) rows <- adapter$prepare(rows)
  if (!is.null(adapter$inputs) || is.null(adapter$outcome)) {
    attr(rows, "outcome") <- eval(adapter$response$call, rows, adapter$response$env)
  }
  with_seed(seed, {
    model <- if (is.null(adapter$refit)) {
      refit_by_call(plan$own_call, adapter$inputs, rows)
    } else {
      adapter$refit(plan$model, rows)
    }
    if (!is.null(adapter$finish)) model <- adapter$finish(model, plan$model)
    held_model(model, plan, rows, trained_here = TRUE)
  })
}

# The rows with the outcomes that a transductive predictor tries for the new ones.
with_candidates <- function(rows, is_new, y, plan) {
  response <- plan$adapter$response
  known <- plan$table[response$columns]
  if (!anyNA(alike <- match(y, plan$y))) {
    rows[is_new, response$columns] <- known[alike, , drop = FALSE]
    return(rows)
  }
  if (is.call(response$call)) {
    y <- original_scale(response, known)(y)
  }
  rows[[response$columns]] <- replace(as.double(rows[[response$columns]]), is_new, y)
  rows
}

ask_own_model <- function(plan, held, what, numbers, classes) {
  answers <- session$batch$answers
  key <- if (!is.null(answers)) rlang::hash(list(rlang::obj_address(held), what, numbers))
  if (!is.null(key) && !is.null(answers[[key]])) {
    return(answers[[key]])
  }
  found <- ask_own_rows(plan, held, what, numbered_rows(plan, numbers), classes)
  if (!is.null(key)) answers[[key]] <- found
  found
}

ask_own_rows <- function(plan, held, what, rows, classes = NULL) {
  found <- with_seed(1, own_answer(plan, held, what, rows, classes))
  if (NROW(found) != nrow(rows)) {
    abort("The model gave ", NROW(found), " predictions for ", nrow(rows), " rows.")
  }
  if (lost <- sum(!is.finite(rowSums(cbind(found))))) {
    abort(
      "The model predicts NA or infinity for ", count_text(lost), " of ", count_text(nrow(rows)),
      " rows. They may lie where a term is not defined, or where the model cannot extrapolate."
    )
  }
  found
}

# Numbers, probabilities of `classes`, or labels as positions among them.
own_answer <- function(plan, held, what, rows, classes) {
  if (what == "numbers") {
    found <- own_predictions(plan, held, rows)
    if (!is.numeric(found) || NCOL(found) != 1) {
      abort(
        "The model must predict one number for each row; it gave a ", class(found)[1], ". Wrap ",
        "it in r_learner(), with a predict function that picks the numbers out."
      )
    }
    return(as.double(found))
  }
  position <- function(text) {
    if (is.character(classes)) match(text, classes) else match(class_numbers(text), classes)
  }
  if (what == "labels" && !is.null(classify <- plan$adapter[["classify"]])) {
    found <- position(as.character(own_predictions(plan, held, rows, classify)))
  } else {
    given <- class_columns(own_predictions(plan, held, rows))
    columns <- match(seq_along(classes), position(colnames(given)))
    if (all(is.na(columns))) abort("The model's classes are not those of the outcome.")
    found <- given[, columns, drop = FALSE]
    found[, is.na(columns)] <- 0
    if (what == "labels") found <- max.col(found, "first")
  }
  if (what == "labels" && anyNA(found)) abort("The model gave no class for some of the rows.")
  unname(found)
}

own_predictions <- function(plan, held, rows, predict = plan$adapter$predict) {
  ask <- function(rows) predict(held$model, rows)
  found <- ask_with_stand_ins(as_model_knows(rows, plan$template), held$levels, ask)
  if (is.null(held$inverse)) found else held$inverse(found)
}

#' Get the fitted R models back
#'
#' @param object A fitted [predictor][predictors] around an R model.
#' @return A named list. `model` is the fit that makes the point predictions, if one fit does.
#'   `fold1`, `fold2` and so on are those of the folds, bags or left-out rows, in the order of a
#'   `splitter`. A fold with a single class needs no model, and has `NULL`.
#' @examples
#' model <- cv_plus(lm(stations ~ mag + depth, quakes), quakes, n_folds = 3)
#' sapply(fitted_models(model), coef)
#' @export
fitted_models <- function(object) {
  found <- request(operation("r_models"), require_fitted(object))
  folds <- stats::setNames(as.list(found$parts), sprintf("fold%d", seq_along(found$parts)))
  models <- c(if (!is.null(found$whole)) list(model = found$whole), folds)
  if (!any(lengths(models))) {
    abort("This predictor holds no R model. For scikit-learn's, use save_predictor() and Python.")
  }
  lapply(models, function(held) if (is.raw(held)) unserialize(held)$model else held$model)
}
