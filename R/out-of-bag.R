# What the forests of both libraries must show before their out-of-bag rows are trusted.

# A forest's `classes`, its `n` rows, its out-of-bag `error`, and a function for its `trees`.
forest_view <- function(forest, x, y) {
  if (inherits(forest, "ranger")) ranger_view(forest, y) else random_forest_view(forest, x)
}

# Rows by trees. On other rows than its own a forest needs no bags, and may have them for no row.
known_bags <- function(inbag, n_trees, own_rows) {
  if (is.null(inbag) && own_rows) {
    abort(
      "This forest did not keep its bags. Fit it with keep.inbag = TRUE, or calibrate it on other ",
      "rows with calibrate(forest, data)."
    )
  }
  unname(inbag) %||% matrix(0L, 0, n_trees)
}

# For some training `rows`, an attribute: the mean output of the trees that left each out.
out_of_bag_means <- function(view, x, out) {
  scored <- which(rowSums(out) > 0)
  rows <- scored[spaced(length(scored), 500)]
  trees <- view$trees(x[rows, , drop = FALSE])
  layers <- array(trees * c(out[rows, ]), c(dim(trees)[1:2], max(1, length(view$classes))))
  structure(apply(layers, c(1, 3), sum) / rowSums(out)[rows], rows = rows)
}

refuse_other_rows <- function(omitted = 0) {
  abort(
    "These are not the rows that the forest was grown on, or not in that order. Give the data ",
    "and the outcome that it was fitted on",
    if (omitted) paste0(", without the ", omitted, " incomplete rows that it left out"),
    ". To calibrate on other rows, use inductive_cp() and calibrate()."
  )
}

refuse_out_of_bag <- function(cause, fit_how) {
  abort(
    cause, ", so its out-of-bag errors do not stand for its errors on new rows. Fit it ", fit_how,
    ", or calibrate it on other rows with calibrate(forest, data)."
  )
}

# Whatever used every row's outcome before the bags were drawn has seen the out-of-bag rows.
require_blind_bags <- function(forest, design) {
  # After do.call() the call holds the functions and data themselves, which must not be deparsed.
  is_filler <- function(part) {
    if (is.function(part)) {
      return(identical(environmentName(environment(part)), "randomForest"))
    }
    is.language(part) && any(c("rfImpute", "na.roughfix") %in% all.names(part))
  }
  if (any(vapply(as.list(forest$call)[-1], is_filler, NA))) {
    refuse_out_of_bag(
      "This forest's gaps were filled in from all its rows, outcomes included", "on complete rows"
    )
  }
  if (inherits(forest, "ranger")) require_blind_ranger(forest, design)
}
