# A fitted ranger forest, seen as its bags and the output of each tree.

ranger_view <- function(forest, y) {
  require_package("ranger")
  classes <- if (forest$treetype != "Regression") ranger_classes(forest, y)
  list(
    classes = classes, n = forest$num.samples, error = forest$prediction.error,
    brier = forest$treetype != "Classification",
    trees = function(x) ranger_trees(forest, x, classes)
  )
}

require_ranger_that_predicts <- function(forest) {
  if (is.null(forest$forest)) abort("This forest cannot predict. Fit it with write.forest = TRUE.")
  if (forest$treetype == "Survival") refuse_outcome("a survival time")
}

ranger_call <- function(forest, design, own_rows) {
  require_ranger_that_predicts(forest)
  view <- ranger_view(forest, design$y)
  inbag <- if (length(forest$inbag.counts)) do.call(cbind, forest$inbag.counts)
  inbag <- known_bags(inbag, forest$num.trees, own_rows)
  if (own_rows) require_ranger_rows(forest, design, inbag == 0, view)
  output <- function(bytes, x, classes) {
    packed <- unserialize(bytes)
    ranger_trees(packed$model, as_fitted_on(x, packed$template), classes)
  }
  packed <- pack_model(forest, template = template_of(design$x))
  python_call(
    learner_class("Ranger", !is.null(view$classes), ".fitted"),
    list(packed, output, outcome_values(view$classes), inbag)
  )
}

# The labels, in the order in which the forest met them. It keeps a logical `y` as 0 and 1.
ranger_classes <- function(forest, y = NULL) {
  values <- forest$forest$class.values
  if (!is.null(forest$forest$levels)) {
    forest$forest$levels[values]
  } else if (is.logical(y) && all(values %in% 0:1)) {
    values == 1
  } else {
    values
  }
}

# Numbers; or for a classifier, probabilities or shares of votes with a named column per class.
ranger_predictions <- function(forest, x) {
  if (!is_forest_classifier(forest)) {
    return(stats::predict(forest, x, seed = 1, verbose = FALSE)$predictions)
  }
  classes <- ranger_classes(forest)
  shares <- colMeans(aperm(ranger_trees(forest, x, classes), c(2, 1, 3)))
  `colnames<-`(shares, classes)
}

# Rows by trees; for a classifier, by `classes` too.
ranger_trees <- function(forest, x, classes) {
  trees <- stats::predict(forest, x, predict.all = TRUE, seed = 1, verbose = FALSE)$predictions
  shape <- c(nrow(x), forest$num.trees)
  if (forest$treetype == "Regression") {
    return(array(trees, shape))
  }
  own <- match(classes, ranger_classes(forest))
  layers <- if (forest$treetype == "Classification") {
    lapply(forest$forest$class.values[own], function(value) trees == value)
  } else {
    columns <- if (has_names(trees)) as.character(classes) else own
    lapply(columns, function(column) trees[, column, ])
  }
  array(as.double(unlist(layers)), c(shape, length(classes)))
}

# ranger keeps neither x nor y, but its own out-of-bag predictions and error betray other rows.
require_ranger_rows <- function(forest, design, out, view) {
  if (!length(forest$predictions)) {
    abort("This forest has no out-of-bag predictions to check. Fit it with oob.error = TRUE.")
  }
  if (nrow(design$x) != nrow(out)) {
    omitted <- sum(!stats::complete.cases(design$x))
    refuse_other_rows(if (nrow(design$x) - omitted == nrow(out)) omitted else 0)
  }
  if (!ranger_agrees(forest, design$x, out, view) || !has_ranger_error(forest, design$y)) {
    refuse_other_rows()
  }
}

ranger_agrees <- function(forest, x, out, view) {
  means <- out_of_bag_means(view, x, out)
  rows <- attr(means, "rows")
  own <- forest$predictions
  gaps <- if (forest$treetype == "Regression") {
    c(means) / own[rows] - 1
  } else if (forest$treetype == "Classification") {
    means[cbind(seq_along(rows), match(own[rows], view$classes))] - apply(means, 1, max)
  } else {
    means - ranger_probabilities(forest, view$classes)[rows, ]
  }
  all(abs(gaps) < 1e-6, na.rm = TRUE)
}

ranger_probabilities <- function(forest, classes) {
  own <- forest$predictions
  if (has_names(own)) own[, as_known_text(classes, colnames(own)), drop = FALSE] else own
}

# Whether the forest's out-of-bag predictions have, on `y`, the error that it reports.
has_ranger_error <- function(forest, y) {
  own <- forest$predictions
  if (NROW(own) != length(y)) {
    return(FALSE)
  }
  classes <- ranger_classes(forest, y)
  errors <- switch(forest$treetype,
    Regression = if (is.numeric(y)) (y - own)^2,
    Classification = match(y, classes, 0) != match(own, classes),
    (1 - ranger_probabilities(forest, classes)[cbind(seq_along(y), match(y, classes))])^2
  )
  isTRUE(all.equal(mean(as.double(errors), na.rm = TRUE), forest$prediction.error))
}

# Whether `y` is its training outcome, in order.
ranger_scored <- function(forest, y) {
  error <- forest$prediction.error
  if (forest$treetype == "Survival" || !isTRUE(error > 0) || !has_ranger_error(forest, y)) {
    return(FALSE)
  }
  # A count of wrong labels may agree by chance, unless it is far below that of guessing.
  telling <- forest$treetype != "Classification" || error < (1 - max(table(y)) / length(y)) / 2
  telling && !is_patterned(y)
}

is_patterned <- function(y) !training_test("is_irregular", per_row(match(y, unique(y))))

# An argument as it was written in the call, or NULL.
ranger_argument <- function(forest, name) {
  if (is.call(forest$call)) attempt(match.call(ranger::ranger, without_dots(forest$call)))[[name]]
}

without_dots <- function(call) call[!vapply(as.list(call), identical, NA, quote(...))]

ranger_formula <- function(forest) {
  formula <- ranger_argument(forest, "formula")
  if (is_string(formula)) formula <- attempt(str2lang(formula))
  if (is.call(formula) && identical(formula[[1]], quote(`~`)) && length(formula) == 3) formula
}

require_blind_ranger <- function(forest, design) {
  if (length(ordered <- ordered_by_outcome(forest, design))) {
    refuse_out_of_bag(
      paste("The levels of", quoted(ordered), "were ordered by all the forest's outcomes"),
      'with respect.unordered.factors = "partition" or "ignore", and without reorder()'
    )
  }
  penalty <- ranger_argument(forest, "regularization.factor")
  if (!is.null(penalty) && !(is.numeric(penalty) && all(penalty == 1))) {
    refuse_out_of_bag(
      "Each tree of this forest favours the columns that trees with other bags chose",
      "without regularization.factor"
    )
  }
  if (isTRUE(ranger_argument(forest, "holdout"))) {
    abort(
      "This forest has holdout = TRUE. Calibrate it on the rows of weight 0, with ",
      "calibrate(forest, data)."
    )
  }
}

# With two levels, the order makes no difference to a tree.
ordered_by_outcome <- function(forest, design) {
  kept <- Filter(function(levels) length(levels) > 2, forest$forest$covariate.levels)
  asked <- ranger_argument(forest, "respect.unordered.factors")
  # The call may name a variable, or pass the argument on in dots. The levels then tell.
  unknown <- is.language(asked) || (is.null(asked) && "..." %in% all.names(forest$call))
  Filter(function(name) {
    column <- design$x[[name]]
    scores <- as.vector(attr(column, "scores"))
    by_reorder <- length(scores) > 0 && is.numeric(design$y) && any(vapply(
      list(mean, stats::median),
      function(f) same_values(sort(scores), sort(as.vector(tapply(design$y, column, f)))), NA
    ))
    by_ranger <- if (unknown) {
      !identical(kept[[name]], levels(as.factor(column)))
    } else {
      isTRUE(asked %in% c("order", TRUE, 1))
    }
    by_reorder || (by_ranger && !is.ordered(column))
  }, intersect(names(kept), names(design$x)))
}
