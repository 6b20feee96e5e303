# A fitted randomForest, which always predicts through its own method.

random_forest_view <- function(forest, x) {
  require_package("randomForest")
  anchors <- anchor_rows(forest, x)
  classes <- if (forest$type != "regression") forest$classes
  own <- forest$predicted
  list(
    classes = classes, anchors = anchors, n = length(forest$y), brier = FALSE,
    error = mean(if (is.null(classes)) (own - forest$y)^2 else own != forest$y, na.rm = TRUE),
    trees = function(x) random_forest_trees(forest, x, classes, anchors)
  )
}

require_forest_that_predicts <- function(forest) {
  if (is.null(forest$forest) || forest$type == "unsupervised") {
    abort("This forest cannot predict. Fit it with an outcome and keep.forest = TRUE.")
  }
}

random_forest_call <- function(forest, design, own_rows) {
  require_forest_that_predicts(forest)
  if (!is.null(forest$coefs)) {
    abort(
      "This forest has corr.bias = TRUE, so it predicts something other than the mean of its ",
      "trees, and out-of-bag intervals would miss. Fit it without, or calibrate it on other rows ",
      "with calibrate(forest, data)."
    )
  }
  inbag <- known_bags(forest$inbag, forest$ntree, own_rows)
  view <- random_forest_view(forest, design$x)
  cutoff <- if (length(unique(forest$forest$cutoff)) > 1) unname(forest$forest$cutoff)
  if (own_rows) {
    if (!is.null(cutoff)) {
      refuse_out_of_bag("This forest's cutoff gives other labels than its votes", "without cutoff")
    }
    require_random_forest_rows(forest, design, view)
  }
  classes <- view$classes
  if (!is.null(classes) && (is.logical(design$y) || is.numeric(design$y))) {
    typed <- suppressWarnings(as.vector(classes, typeof(design$y)))
    if (!anyNA(typed) && !anyDuplicated(typed)) classes <- typed
  }
  output <- function(bytes, x, wanted) {
    packed <- unserialize(bytes)
    own <- if (!is.null(wanted)) packed$model$classes[match(wanted, classes)]
    random_forest_trees(packed$model, as_fitted_on(x, packed$template), own, packed$anchors)
  }
  packed <- pack_model(forest, template = template_of(design$x), anchors = view$anchors)
  python_call(
    learner_class("AdoptedForest", !is.null(classes), ".fitted"),
    list(packed, output, outcome_values(classes), inbag, per_row(cutoff))
  )
}

# Rows by trees; for a classifier, by `classes` too.
random_forest_trees <- function(forest, x, classes, anchors) {
  trees <- with_anchors(forest, x, anchors, function(rows) {
    with_seed(1, stats::predict(forest, rows, predict.all = TRUE))$individual
  })
  if (is.null(classes)) {
    return(unname(trees))
  }
  layers <- lapply(classes, function(class) trees == class)
  array(as.double(unlist(layers)), c(dim(trees), length(classes)))
}

random_forest_columns <- function(forest) rownames(as.matrix(forest$importance))

random_forest_variables <- function(forest) {
  if (is.null(forest$terms)) random_forest_columns(forest) else all.vars(forest$terms[[3]])
}

# randomForest numbers the values of text and of factor(x) afresh in each batch. These rows, one
# for each value, join every batch, so that the numbers stay the same.
anchor_rows <- function(forest, x) {
  x <- with_forest_names(forest, x)
  levels <- forest$forest$xlevels
  was_ordered <- names(which(attr(forest$terms, "dataClasses") == "ordered"))
  if (length(lost <- intersect(was_ordered, names(Filter(lacks_order, x))))) {
    abort("The forest was fitted on ", quoted(lost), " as an ordered factor. Give it as one.")
  }
  text <- intersect(names(Filter(is.character, x)), names(Filter(Negate(is.character), levels)))
  for (name in text) {
    splits <- forest$forest$xbestsplit[forest$forest$bestvar == match(name, names(levels))]
    if (any(splits > length(unique(x[[name]])))) {
      abort(
        "The forest knows the text in ", quoted(name), " only by its alphabetical position, and ",
        "these rows lack some of its values. Make it a factor, and fit the forest again."
      )
    }
  }
  factors <- if (!is.null(forest$terms)) setdiff(names(Filter(is.character, levels)), names(x))
  values <- c(x[text], lapply(factors, function(term) attempt(eval(str2lang(term), x))))
  complete <- which(stats::complete.cases(x[intersect(names(x), random_forest_variables(forest))]))
  first <- lapply(Filter(length, values), function(v) complete[!duplicated(v[complete])])
  structure(x[unique(unlist(first)), , drop = FALSE], text = text)
}

lacks_order <- function(column) kind_of(column) == "categories" && !is.ordered(column)

# R numbers the columns of a matrix that has no names.
with_forest_names <- function(forest, x) {
  names <- random_forest_columns(forest)
  if (identical(names, as.character(seq_along(x)))) names(x) <- names
  x
}

# `predict` of the rows `x`, once they are coded as the forest's training rows were.
with_anchors <- function(forest, x, anchors, predict) {
  x <- with_forest_names(forest, as.data.frame(x))
  used <- intersect(names(x), random_forest_variables(forest))
  for (name in used) {
    if (gaps <- sum(is.na(x[[name]]))) {
      abort(
        "Column ", quoted(name), " is missing in ", gaps, " rows, which randomForest does not ",
        "accept. Fill them in, or leave those rows out."
      )
    }
  }
  n <- nrow(x)
  # A level that the forest has not seen, which new_rows() warns of, is read as its first.
  among <- function(values, levels) replace(values, !values %in% levels, levels[1])
  for (name in attr(anchors, "text")) x[[name]] <- among(x[[name]], sort(anchors[[name]]))
  if (NROW(anchors)) x <- rbind(x, anchors)
  # Its own matching of levels goes wrong, without a word, when they are in another order.
  for (name in intersect(used, names(Filter(is.character, forest$forest$xlevels)))) {
    levels <- forest$forest$xlevels[[name]]
    text <- among(as_known_text(x[[name]], levels), levels)
    by_order <- forest$forest$ncat[[name]] == 1 && length(levels) > 1
    x[[name]] <- factor(text, levels, ordered = by_order)
  }
  found <- predict(x)
  if (is.matrix(found)) unclass(found)[seq_len(n), , drop = FALSE] else found[seq_len(n)]
}

require_random_forest_rows <- function(forest, design, view) {
  out <- forest$inbag == 0
  y <- design$y
  same_y <- if (is.null(view$classes)) {
    is.numeric(y) && isTRUE(all.equal(as.vector(forest$y), as.vector(y), tolerance = 1e-12))
  } else {
    identical(as.character(forest$y), as_known_text(y, view$classes))
  }
  if (!same_y) refuse_other_rows(length(forest$na.action))
  # combine() leaves wrong out-of-bag predictions, and removes the errors.
  if (is.null(forest$mse) && is.null(forest$err.rate)) {
    return(invisible())
  }
  rebuilt <- out_of_bag_means(view, design$x, out)
  own <- if (is.null(view$classes)) forest$predicted else proportions(unclass(forest$votes), 1)
  own <- as.matrix(own)[attr(rebuilt, "rows"), ]
  if (any(abs(c(rebuilt) - c(own)) > 1e-9 * max(abs(own)))) refuse_other_rows()
}
