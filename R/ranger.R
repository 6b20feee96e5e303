# A fitted ranger forest, seen as its bags and the output of each tree.

ranger_call <- function(forest, design, own_rows) {
  require_package("ranger")
  if (is.null(forest$forest) || is.null(forest$inbag.counts)) {
    abort("This forest did not keep its trees and bags. Fit it with keep.inbag = TRUE.")
  }
  if (forest$treetype == "Survival") abort("A survival forest has no single outcome to cover.")
  classify <- forest$treetype != "Regression"
  classes <- if (classify) ranger_classes(forest)
  inbag <- do.call(cbind, forest$inbag.counts)
  if (own_rows) require_ranger_rows(forest, design, inbag == 0, classes)
  output <- function(bytes, x, classes) ranger_trees(unserialize(bytes)$model, x, classes)
  python_call(
    learner_class("Ranger", classify, ".fitted"),
    list(pack_model(forest), output, outcome_values(classes), inbag)
  )
}

# The labels, in the order in which the forest met them.
ranger_classes <- function(forest) {
  values <- forest$forest$class.values
  if (is.null(forest$forest$levels)) values else forest$forest$levels[values]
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
require_ranger_rows <- function(forest, design, out, classes) {
  if (!length(forest$predictions)) {
    abort("This forest has no out-of-bag predictions to check. Fit it with oob.error = TRUE.")
  }
  if (nrow(design$x) != nrow(out) || !ranger_agrees(forest, design, out, classes)) {
    abort(
      "These are not the rows that the forest was grown on, or not in that order. Give the data ",
      "that it was fitted on. To calibrate on other rows, use inductive_cp() and calibrate()."
    )
  }
}

ranger_agrees <- function(forest, design, out, classes) {
  scored <- which(rowSums(out) > 0)
  rows <- scored[unique(round(seq(1, length(scored), length.out = 500)))]
  trees <- ranger_trees(forest, design$x[rows, , drop = FALSE], classes)
  layers <- array(trees * c(out[rows, ]), c(dim(trees)[1:2], max(1, length(classes))))
  means <- apply(layers, c(1, 3), sum) / rowSums(out)[rows]
  own <- forest$predictions
  y <- design$y
  if (forest$treetype == "Regression") {
    gaps <- c(means) / own[rows] - 1
    errors <- if (is.numeric(y)) (y - own)^2
  } else if (forest$treetype == "Classification") {
    gaps <- means[cbind(seq_along(rows), match(own[rows], classes))] - apply(means, 1, max)
    errors <- as.character(y) != as.character(own)
  } else {
    if (has_names(own)) own <- own[, as.character(classes), drop = FALSE]
    gaps <- means - own[rows, ]
    errors <- (1 - own[cbind(seq_along(y), match(y, classes))])^2
  }
  error <- mean(as.double(errors)[scored])
  all(abs(gaps) < 1e-6, na.rm = TRUE) && isTRUE(all.equal(error, forest$prediction.error))
}
