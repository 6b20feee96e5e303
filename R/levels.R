# Levels that a model has not seen. They are looked for here, once for all learners, because a
# learner knows only the rows of its own fold.

# For each categorical variable: its `call`, the `env` to evaluate that in, and its `levels`.
seen_levels <- function(design, estimator = NULL) {
  calls <- lapply(design$features, as.name)
  env <- baseenv()
  if (is_computed(design$terms)) {
    calls <- learn_terms(design$terms, design$x)$calls
    env <- environment(design$terms)
  }
  seen <- Map(function(call, values) {
    if (kind_of(values) != "categories") {
      return(NULL)
    }
    levels <- as.character(unique(values))
    # Free text and identifiers are expected to be new.
    if (length(levels) > max(19, length(values) / 2)) {
      return(NULL)
    }
    if (is_fitted_learner(estimator)) {
      levels <- fitted_levels(estimator, deparse1(call)) %||% union(levels(values), levels)
    }
    list(call = call, env = env, levels = levels)
  }, calls, quietly(evaluate_variables(calls, design$x, env)))
  Filter(Negate(is.null), seen)
}

# Those that a fitted learner was trained on, or NULL if it does not say.
fitted_levels <- function(learner, name) {
  if (inherits(learner, "cpstat_fitted_learner")) {
    return(unique(attr(learner, "design")$x[[name]]))
  }
  model <- model_of(learner)
  forest <- part_of(model, "forest")
  kept <- c(part_of(model, "xlevels"), part_of(forest, "xlevels"))
  levels <- c(kept, part_of(forest, "covariate.levels"))[[name]]
  if (is.character(levels)) levels
}

warn_of_new_levels <- function(seen, rows) {
  findings <- unlist(lapply(seen, function(variable) {
    values <- quietly(evaluate_variables(list(variable$call), rows, variable$env))[[1]]
    distinct <- as.character(unique(values))
    if (length(new <- setdiff(distinct, c(as.character(variable$levels), NA)))) {
      count <- format(sum(values %in% new), big.mark = ",")
      paste0(deparse1(variable$call), " is ", quoted(new), " in ", count, " of the rows")
    }
  }))
  if (length(findings)) {
    warn(
      "Some levels were not seen in fitting: ", paste(utils::head(findings, 5), collapse = "; "),
      ". The model knows nothing of them, so these rows may not be covered. Check the spelling, ",
      "or fit on rows that have them.",
      kind = c("level", "result")
    )
  }
}
