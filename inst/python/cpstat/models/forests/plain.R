# Out-of-bag intervals and stability in plain R, to check cpstat against. It calls no cpstat code,
# and takes the errors from randomForest's own `predicted`.

plain_oob <- function(forest, y, newdata, alpha, nu) {
  errors <- abs(y - forest$predicted)
  scored <- which(!is.na(errors))
  k <- ceiling(round((length(scored) + 1) * (1 - alpha), 9))
  q <- if (k > length(scored)) Inf else sort(errors[scored])[k]

  new <- stats::predict(forest, newdata, predict.all = TRUE)
  changes <- unlist(lapply(scored, function(i) {
    abs(new$aggregate - rowMeans(new$individual[, forest$inbag[i, ] == 0, drop = FALSE]))
  }), use.names = FALSE)

  list(
    errors = errors,
    lower = new$aggregate - q,
    upper = new$aggregate + q,
    epsilon = sort(changes)[ceiling(round(length(changes) * (1 - nu), 6))]
  )
}

plain_oob_from_python <- function(bytes, y, values, alpha, nu) {
  forest <- unserialize(bytes)
  levels <- forest$forest$xlevels
  newdata <- stats::setNames(data.frame(matrix(values, ncol = length(levels))), names(levels))
  for (name in names(Filter(is.character, levels))) {
    newdata[[name]] <- factor(levels[[name]][newdata[[name]]], levels = levels[[name]])
  }
  plain_oob(forest, y, newdata, alpha, nu)
}
