# Levels that a model has not seen. They are looked for here, once for all learners, because a
# learner knows only the rows of its own fold.

# For each categorical variable: its `call`, the `env` to evaluate that in, and its `levels`.
seen_levels <- function(design, estimator = NULL, adopted = is_fitted_learner(estimator)) {
  is_categories <- function(name) kind_of(.subset2(design$x, name)) == "categories"
  columns <- Filter(is_categories, except(design$features, design$grouping))
  as_variable <- function(call, env = baseenv()) list(call = call, env = env)
  variables <- c(lapply(lapply(columns, as.name), as_variable), design[["factors"]])
  if (is_computed(design$terms)) {
    calls <- learn_terms(design$terms, design$x)$calls
    variables <- lapply(calls, as_variable, environment(design$terms))
  }
  seen <- lapply(variables, function(variable) {
    values <- quietly(evaluate_variables(list(variable$call), design$x, variable$env))[[1]]
    if (kind_of(values) != "categories") {
      return(NULL)
    }
    levels <- as.character(unique(values))
    # Free text and identifiers are expected to be new.
    if (length(levels) > max(19, length(values) / 2)) {
      return(NULL)
    }
    if (adopted) {
      levels <- fitted_levels(estimator, deparse1(variable$call)) %||% union(levels(values), levels)
    }
    c(variable, list(levels = levels))
  })
  seen[lengths(seen) > 0]
}

factor_terms <- function(formula) {
  makers <- c("factor", "as.factor", "ordered")
  if (any(makers %in% all.names(formula[[3]]))) {
    Filter(function(call) function_name(call) %in% makers, calls_in(formula[[3]]))
  }
}

enclosed_factors <- function(formula, columns) {
  lapply(factor_terms(formula), function(call) {
    list(call = call, env = enclosure(call, environment(formula), columns))
  })
}

# Those that a fitted learner was trained on, or NULL if it does not say.
fitted_levels <- function(learner, name) {
  if (inherits(learner, "cpstat_fitted_learner")) {
    return(unique(attr(learner, "design")$x[[name]]))
  }
  model_levels(model_of(learner))[[name]]
}

# By the text of the variable. Where a name repeats, the first counts.
model_levels <- function(model) {
  if (inherits(model, "model_fit")) {
    return(c(model$preproc$xlevels, model_levels(model$fit)))
  }
  if (inherits(model, "workflow")) {
    blueprint <- hardhat::extract_mold(model)$blueprint
    declared <- c(
      lapply(blueprint$recipe$orig_lvls, `[[`, "values"), blueprint$levels,
      hardhat::get_levels(blueprint$ptypes$predictors)
    )
    declared <- Filter(is.character, declared)
    used <- model_levels(hardhat::extract_fit_parsnip(model))
    unchanged <- vapply(names(used), function(name) all(used[[name]] %in% declared[[name]]), NA)
    return(c(used[unchanged], declared))
  }
  forest <- part_of(model, "forest")
  if (inherits(model, "lme")) {
    return(lapply(model$contrasts, rownames))
  }
  frame <- .subset(frame_of(model), -1)
  in_frame <- lapply(frame[vapply(frame, is.factor, NA)], function(x) levels(factor(x)))
  Filter(is.character, c(
    part_of(model, "xlevels"), part_of(forest, "xlevels"), part_of(forest, "covariate.levels"),
    in_frame
  ))
}

# For each variable of the user's own model: its `call`, the `levels` that the model knows, and the
# values of its columns that stand in for any other. Those are of the commonest training level, or
# for a model that came fitted of its first.
known_levels <- function(model, adapter, rows, trained_here) {
  known <- if (!trained_here || !inherits(model, "workflow")) model_levels(model) else list()
  for (name in if (trained_here) adapter$columns) {
    if (kind_of(column <- .subset2(rows, name)) == "categories") {
      column <- as.factor(column)
      counts <- tabulate(column, nlevels(column))
      known[[name]] <- levels(column)[order(-counts)][seq_len(sum(counts > 0))]
    }
  }
  env <- attr(terms_of(model), ".Environment") %||% baseenv()
  found <- lapply(except(unique(names(known)), adapter$grouping), function(name) {
    levels <- known[[name]]
    if (name %in% adapter$columns) {
      stand_in <- stats::setNames(list(levels[1]), name)
      return(list(call = as.name(name), env = baseenv(), levels = levels, stand_in = stand_in))
    }
    call <- attempt(str2lang(name))
    values <- if (is.call(call) && all(all.vars(call) %in% adapter$columns)) {
      attempt(match(as.character(eval(call, rows, env)), levels))
    }
    if (any(!is.na(values))) {
      stand_in <- lapply(.subset(rows, all.vars(call)), `[`, which.min(values))
      list(call = call, env = env, levels = levels, stand_in = stand_in)
    }
  })
  Filter(Negate(is.null), found)
}

# A level that a fit has not seen stays if the model has an answer for it, as one with
# step_novel() has. Either way a row's prediction does not depend on the other rows.
ask_with_stand_ins <- function(rows, known, ask) {
  unseen <- lapply(known, function(variable) {
    values <- eval(variable$call, rows, variable$env)
    which(!is.na(values) & !as.character(values) %in% variable$levels)
  })
  if (!length(affected <- which(lengths(unseen) > 0))) {
    return(ask(rows))
  }
  answers <- function(found) NROW(found) > 0 && !anyNA(found)
  if (answers(found <- attempt(ask(rows))) && NROW(found) == nrow(rows)) {
    return(found)
  }
  replaced <- function(variables) {
    for (i in variables) {
      for (name in names(known[[i]]$stand_in)) {
        value <- known[[i]]$stand_in[[name]]
        column <- rows[[name]]
        if (is.factor(column)) levels(column) <- union(levels(column), as.character(value))
        if (is.numeric(column)) value <- as.vector(value, typeof(column))
        rows[[name]] <- replace(column, unseen[[i]], value)
      }
    }
    rows
  }
  ask(replaced(Filter(function(i) {
    probes <- vctrs::vec_slice(replaced(except(affected, i)), unseen[[i]])
    !answers(attempt(ask(vctrs::vec_slice(probes, which.min(gap_in(probes, names(probes)))))))
  }, affected)))
}

warn_of_new_levels <- function(seen, rows) {
  findings <- unlist(lapply(seen, function(variable) {
    values <- quietly(evaluate_variables(list(variable$call), rows, variable$env))[[1]]
    distinct <- as.character(unique(values))
    if (length(new <- setdiff(distinct, c(as.character(variable$levels), NA)))) {
      count <- count_text(sum(values %in% new))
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
