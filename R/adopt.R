# Models that come already fitted: what they must pass before and after they are calibrated.

# The learner with what its library left out: a ranger's formula, or a forest's probabilities.
completed_learner <- function(learner, design) {
  model <- model_of(learner)
  if (inherits(model, "ranger")) model <- with_ranger_formula(model, design)
  if (!inherits(learner, "cpstat_r_learner")) {
    return(model)
  }
  if (is_forest_classifier(model) && !has_own_predict(learner)) {
    return(model)
  }
  learner$settings["fit"] <- list(model)
  learner
}

# `design$given` has every column that the user gave.
adapt_fitted <- function(learner, design, own_rows) {
  if (!is_fitted_learner(learner)) {
    abort(
      "calibrate() needs a fitted estimator: a forest, the result of fit(), or a model inside ",
      "r_learner(). To fit one as well, use fit()."
    )
  }
  if (is_computed(design$terms)) {
    abort("A fitted model computes its own terms, so give the formula plain columns or `.`.")
  }
  if (NROW(design$y) != nrow(design$x)) {
    abort("y must have one value for each of the ", nrow(design$x), " rows of x.")
  }
  if (inherits(learner, "cpstat_fitted_learner")) require_sound(learner)
  if (inherits(learner, "cpstat_r_learner")) {
    call <- r_learner_call(learner, design)
  } else {
    require_own_outcome(learner, design, own_rows)
    if (own_rows && is_forest(learner)) require_blind_bags(learner, design)
    call <- if (inherits(learner, "randomForest")) {
      random_forest_call(learner, design, own_rows)
    } else if (inherits(learner, "ranger")) {
      ranger_call(learner, design, own_rows)
    } else {
      with_own_columns(learner, design)
    }
  }
  if (!own_rows) require_unseen_rows(learner, design)
  call
}

require_own_outcome <- function(model, design, own_rows) {
  response <- response_of(model)
  if (!is.null(response) && !same_values(model_outcomes(model, design), design$y)) {
    refuse_other_outcome(model, design, own_rows)
  }
  if (!own_rows) require_likely_scale(model, design$y, design$response$call)
}

# A fitted learner's steps may read columns by position.
with_own_columns <- function(learner, design) {
  own <- names(attr(learner, "design")$x)
  if (attr(learner, "handle")$uses_r) require_same_labels(design$x, attr(learner, "design")$x)
  if (identical(own, names(design$x))) {
    return(learner)
  }
  if (length(absent <- setdiff(own, names(design$x)))) {
    abort("The learner was fitted on ", quoted(absent), " too. Add each to the formula, or to x.")
  }
  python_call("sklearn.pipeline.make_pipeline", list(step_call("Columns", as.list(own)), learner))
}

# The `predictor` must answer as the library of the `learner` inside it does on the user's own
# table. On cpstat's copy of that, whatever the copy had lost would be lost to both.
require_own_predictions <- function(predictor, learner, design) {
  chosen <- telling_rows(design$x)
  rows <- design$x[chosen, , drop = FALSE]
  ours <- request(operation("adopted_output"), predictor, rows)
  output <- function(x) {
    with_seed(1, quietly(own_output(learner, design, x, attr(predictor, "labels"))))
  }
  own <- if (!is.null(design$untouched)) attempt(output(untouched_rows(design, chosen)))
  # A predict function may be written for the plain data frame that cpstat hands it.
  if (NROW(own$numbers) != length(chosen)) own <- output(rows)
  close <- function(a, b) {
    length(a) == length(b) && isTRUE(all(abs(c(a) - c(b)) <= 1e-7 * max(abs(b))))
  }
  agrees <- close(ours$probabilities %||% ours$prediction, own$numbers)
  if (agrees && !is.null(own$labels)) {
    # Libraries break ties at random.
    shares <- sweep(own$numbers, 2, own$cutoff %||% 1, "/")
    clear <- rowSums(shares > apply(shares, 1, max) - 1e-9) == 1
    agrees <- all((as_known_text(ours$prediction, own$labels) == own$labels)[clear])
  }
  if (!agrees) refuse_other_predictions(design)
  if (is.null(ours$probabilities) && !has_own_predict(learner)) {
    require_same_scale(own$numbers, design$y)
  }
}

# Rows from all over the table, and one for each rare category or kind of gap that they miss.
telling_rows <- function(x) {
  firsts <- lapply(x, function(column) {
    values <- plain_column(column)
    is_coded <- is_labelled(column) || kind_of(column) == "categories"
    first <- if (is_coded) which(!duplicated(values))
    c(if (anyNA(values)) which.max(is.na(values)), if (length(first) <= 50) first)
  })
  utils::head(unique(c(spaced(nrow(x), 50), unlist(firsts, use.names = FALSE))), 200)
}

# The features of some `rows`, exactly as the user's table has them.
untouched_rows <- function(design, rows) {
  table <- design$untouched
  sources <- rep(names(table), vapply(table, NCOL, 0L))
  names <- unique(sources[match(names(design$x), names(design$given))])
  taken <- table[rows, names, drop = FALSE]
  # Taking rows drops the attributes of a column that has no method for it.
  for (name in names) {
    own <- attributes(table[[name]])
    lost <- setdiff(names(own), names(attributes(taken[[name]])))
    if (length(lost) && is.null(own$tsp)) attributes(taken[[name]])[lost] <- own[lost]
  }
  taken
}

refuse_other_predictions <- function(design) {
  has_codes <- function(column) is_labelled(column) && anyNA(plain_column(column))
  coded <- names(Filter(has_codes, design$x))
  abort(
    "cpstat's predictions from this model differ from those of its own predict() on your table. ",
    if (length(coded)) {
      paste0(
        "cpstat takes the codes for missing values in ", quoted(coded), " as NA. Apply ",
        "haven::zap_missing() to the data, and fit the model again."
      )
    } else {
      paste(
        "Make its columns plain numbers, factors or dates, and fit it again. A forest with a",
        "predict() method of its own goes inside r_learner(), with a predict function."
      )
    }
  )
}

# `numbers` are predictions, or probabilities with a column for each of the learner's classes.
own_output <- function(learner, design, rows, labels) {
  if (inherits(learner, "cpstat_r_learner")) {
    list(numbers = fitted_r_output(learner, design, rows))
  } else if (inherits(learner, "randomForest")) {
    own_random_forest_output(learner, design, rows, labels)
  } else if (inherits(learner, "ranger")) {
    own_ranger_output(learner, design, rows)
  } else {
    rows <- conform(rows, template_of(attr(learner, "design")$x))
    verb <- if (learner$task == "regression") "predict" else "predict_proba"
    list(numbers = attempt(call_method(learner, verb, X = rows)))
  }
}

own_random_forest_output <- function(forest, design, rows, labels) {
  anchors <- anchor_rows(forest, design$x)
  own <- function(...) {
    with_anchors(forest, rows, anchors, function(x) stats::predict(forest, x, ...))
  }
  if (forest$type == "regression") {
    return(list(numbers = own()))
  }
  order <- order(match(forest$classes, as_known_text(labels, forest$classes)))
  list(
    numbers = own(type = "prob")[, order, drop = FALSE], labels = as.character(own()),
    cutoff = forest$forest$cutoff[order]
  )
}

own_ranger_output <- function(forest, design, rows) {
  own <- stats::predict(forest, rows, seed = 1, verbose = FALSE)$predictions
  if (forest$treetype == "Regression") {
    return(list(numbers = own))
  }
  classes <- ranger_classes(forest, design$y)
  sorted <- sort(classes, method = "radix")
  if (forest$treetype != "Classification") {
    columns <- if (has_names(own)) sorted else match(sorted, classes)
    return(list(numbers = own[, columns, drop = FALSE]))
  }
  shares <- apply(ranger_trees(forest, rows, sorted), c(1, 3), mean)
  list(numbers = shares, labels = as.character(if (is.logical(classes)) own == 1 else own))
}

# A prediction that changes with the other rows in its batch is not what was calibrated.
require_row_by_row <- function(output, x) {
  last_in_alphabet <- unlist(lapply(Filter(is.character, x), function(text) which.max(xtfrm(text))))
  rows <- unique(c(last_in_alphabet, spaced(nrow(x), 50)))
  x <- x[rows, , drop = FALSE]
  answers <- function(x, seed = 1) {
    found <- with_seed(seed, quietly(output(x)))
    if (NROW(found) == nrow(x)) unname(as.matrix(found))
  }
  together <- answers(x)
  agree <- function(found, i) isTRUE(all.equal(found, together[i, ], tolerance = 1e-6))
  same_alone <- function(i) agree(attempt(answers(x[c(i, i), , drop = FALSE]))[1, ], i)
  same_among <- function(pick) {
    found <- attempt(answers(outnumbered(x, pick)))
    is.null(found) || agree(found[seq_along(rows), ], seq_along(rows))
  }
  tried <- unique(c(seq_along(unique(last_in_alphabet)), 1, length(rows)))
  is_same <- function() {
    all(vapply(tried, same_alone, NA)) && same_among(which.min) && same_among(which.max)
  }
  if (is.null(together) || (!is_same() && identical(answers(x, seed = 2), together))) {
    abort(
      "The model's prediction for a row depends on which rows come with it, or ignores the new ",
      "rows. Fit it with `data =` and bare column names, offsets included, with no term such as ",
      "x - mean(x), and with factors in place of text."
    )
  }
}

# The rows, and after them enough of each column's `pick`ed value to move its mean and quantiles.
outnumbered <- function(x, pick) {
  own <- seq_len(nrow(x))
  padded <- function(row) c(own, rep(row, 2 * length(own)))
  many <- x[padded(1), , drop = FALSE]
  numbers <- vapply(x, is_ordered_column, NA)
  many[numbers] <- lapply(.subset(x, numbers), function(column) column[padded(pick(column))])
  many
}
