# The R side of RForestRegressor and RForestClassifier. Forests travel as serialised bytes, and
# tables as numeric matrices in which a factor is its codes.

# Runs `code` and puts the session's random state back. Even predict() draws, to break ties.
with_seed <- function(seed, code) {
  saved <- globalenv()$.Random.seed
  # A saved state holds its generator's kinds.
  kinds <- if (is.null(saved)) RNGkind()
  on.exit({
    if (is.null(saved)) {
      suppressWarnings(do.call(RNGkind, as.list(kinds)))
      rm(".Random.seed", envir = globalenv())
    } else {
      assign(".Random.seed", saved, envir = globalenv())
      RNGkind()
    }
  })
  set.seed(seed, kind = "Mersenne-Twister", normal.kind = "Inversion", sample.kind = "Rejection")
  code
}

as_frame <- function(values, n_levels) {
  x <- as.data.frame(matrix(values, ncol = length(n_levels)))
  for (j in which(n_levels > 0)) x[[j]] <- factor(x[[j]], levels = seq_len(n_levels[j]))
  x
}

grow <- function(values, n_levels, y, classify, ntree, mtry, nodesize, sampsize, replace, seed) {
  if (classify) y <- factor(y)
  # Python has chosen the task, so R's doubt about a y with few values is not wanted.
  forest <- with_seed(seed, withCallingHandlers(
    randomForest::randomForest(
      as_frame(values, n_levels), y,
      ntree = ntree, mtry = mtry, nodesize = nodesize, sampsize = sampsize,
      replace = as.logical(replace), keep.inbag = TRUE
    ),
    warning = function(w) {
      if (grepl("five or fewer", conditionMessage(w))) invokeRestart("muffleWarning")
    }
  ))
  serialize(forest, NULL)
}

read_forest <- function(path) serialize(readRDS(path), NULL)

as_bytes <- function(forest) serialize(forest, NULL)

describe <- function(bytes) {
  forest <- unserialize(bytes)
  if (!inherits(forest, "randomForest") || is.null(forest$forest)) {
    stop("This is not a randomForest fitted with keep.forest=TRUE.")
  }
  if (!is.null(forest$coefs)) {
    stop(
      "This forest has corr.bias=TRUE, so it predicts something other than the mean of its ",
      "trees, and out-of-bag intervals would miss. Fit it with corr.bias=FALSE."
    )
  }
  if (is.null(forest$inbag)) stop("This forest did not keep its bags. Fit it with keep.inbag=TRUE.")
  list(
    type = forest$type,
    columns = rownames(as.matrix(forest$importance)),
    levels = lapply(forest$forest$xlevels, function(x) if (is.character(x)) x else character()),
    classes = as.character(forest$classes),
    y = as.numeric(forest$y),
    # `predicted` and `oob.times` are wrong after combine(), so only the bags are trusted.
    inbag = as.numeric(forest$inbag),
    mtry = as.numeric(forest$mtry)
  )
}

# Each column's largest split, the cutoffs, some rows made to fall on both sides of the splits, and
# what predict() says of those rows.
try_out <- function(bytes, n = 50) {
  forest <- unserialize(bytes)
  trees <- forest$forest
  names <- rownames(as.matrix(forest$importance))
  splits <- split(c(trees$xbestsplit), factor(c(trees$bestvar), seq_along(names)))
  rows <- with_seed(1, lapply(seq_along(names), function(j) {
    levels <- trees$xlevels[[j]]
    if (is.character(levels)) {
      factor(sample(levels, n, TRUE), levels, ordered = trees$ncat[[j]] == 1)
    } else {
      c(0, splits[[j]])[sample.int(length(splits[[j]]) + 1, n, TRUE)]
    }
  }))
  rows <- list2DF(stats::setNames(rows, names))
  # The columns are its terms already. A class of the user's may have its method in the workspace.
  class(forest) <- setdiff(class(forest), "randomForest.formula")
  own <- with_seed(1, do.call(stats::predict, list(forest, rows), envir = globalenv()))
  list(
    largest = vapply(splits, function(values) max(abs(values), 0), 0),
    cutoff = if (is.null(trees$cutoff)) 1 else as.numeric(trees$cutoff),
    rows = as.numeric(data.matrix(rows)),
    own = as.numeric(if (forest$type == "regression") own else match(own, forest$classes))
  )
}

predict_trees <- function(bytes, values, columns) {
  forest <- unserialize(bytes)
  # A matrix of codes passes by R's own matching of factor levels, which can go wrong silently.
  class(forest) <- "randomForest"
  x <- matrix(values, ncol = columns)
  trees <- with_seed(1, stats::predict(forest, x, predict.all = TRUE)$individual)
  as.numeric(if (forest$type == "regression") trees else match(trees, forest$classes))
}
