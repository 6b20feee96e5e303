# Splits of the user's own: scikit-learn's splitters, lists of rows, and rsample's resamples.

adapt_splitter <- function(splitter, design) {
  if (inherits(splitter, "cpstat_call")) {
    return(splitter)
  }
  is_resamples <- inherits(splitter, "rset")
  if (is_resamples && isTRUE(design$resampled)) {
    abort("This draws its own samples of the rows, which fixed splits would not fit. Use n_folds.")
  }
  kept <- design$kept %||% seq_len(nrow(design$x))
  pairs <- if (is_resamples) resample_rows(splitter, design, kept) else splitter
  n <- length(kept) + length(design$omitted)
  is_pair <- function(pair) {
    rows <- unlist(pair)
    is.list(pair) && length(pair) == 2 && is_whole(rows) && all(rows >= 1 & rows <= n)
  }
  if (!is.list(pairs) || !all(vapply(pairs, is_pair, NA))) {
    abort(
      "splitter must come from rsample, as vfold_cv(data) does, or from sklearn(); or be a list ",
      "of list(training rows, calibration rows), with rows counted from 1 to ", count_text(n), "."
    )
  }
  from_zero <- function(rows) per_row(match(rows[rows %in% kept], kept) - 1L)
  pairs <- unname(lapply(pairs, function(pair) unname(lapply(pair, from_zero))))
  if (!is_resamples) {
    return(pairs)
  }
  strata <- attr(splitter, "strata")
  stratified <- is_string(strata) || isTRUE(strata) || inherits(splitter, "clustering_cv")
  python_call("cpstat.data.splits.Resamples", list(pairs, stratified))
}

resample_rows <- function(resamples, design, kept) {
  require_package("rsample")
  theirs <- resamples$splits[[1]]$data
  shared <- intersect(c(design$response$columns, names(design$x)), names(theirs))
  same <- function(name) {
    values <- function(table) as.vector(plain_column(table[[name]]))
    identical(values(theirs)[kept], values(design$given))
  }
  shared <- Filter(function(name) is.null(dim(theirs[[name]])), shared)
  if (nrow(theirs) != length(kept) + length(design$omitted) || !all(vapply(shared, same, NA))) {
    abort(
      "The resamples in splitter were made from other rows than these data, or in another order. ",
      "Make them from the same data frame."
    )
  }
  lapply(resamples$splits, function(split) {
    list(as.integer(split, data = "analysis"), as.integer(split, data = "assessment"))
  })
}

# Folds that keep groups whole say what the groups are.
groups_of_splitter <- function(predictor) {
  splitter <- unfitted(predictor)$settings$splitter
  if (inherits(splitter, "rset") && is_string(attr(splitter, "group"))) {
    unname(attr(splitter, "group"))
  }
}
