#' Record what a predictor does on held-out rows
#'
#' The result is the evidence that [audit()] and the [checks] take. `evaluate_distribution()` does
#' the same for a [predictive distribution][predict_cdf], whose values at the true outcomes should
#' be uniform.
#'
#' If a model that came fitted shows that it was trained on these rows, the evidence says so, and
#' its audit is inconclusive.
#'
#' @param x,object A fitted [predictor][predictors].
#' @param y The true outcomes. By default they are taken from `newdata` by the model's formula.
#' @param alpha The miscoverage: 0.1 asks for 90% coverage.
#' @param newdata Rows that played no part in fitting. Those that are too incomplete to be predicted
#'   are left out, with a warning.
#' @inheritParams predict_interval
#' @inheritParams stability
#' @param groups A value per row, or the name of a column: by default the one named in fitting, if
#'   `newdata` has it. The checks allow for the groups.
#' @return A list with the smoothed `p_values` of the true outcomes, `covered`, `sizes`,
#'   `coverage`, `group_coverage`, `n_calibration`, `guarantee`, and what the method adds.
#' @examples
#' \donttest{
#' rows <- sample(nrow(quakes), 600)
#' model <- inductive_cp(stations ~ ., quakes[rows, ], sklearn("linear_model.Ridge"))
#' evidence <- evaluate(model, quakes[-rows, ], alpha = 0.1)
#' evidence
#' evidence$coverage
#' }
#' @export
evaluate.cpstat_predictor <- function(x, newdata, y = NULL, alpha = 0.1, ..., epsilon = 0,
                                      deflate = FALSE, nu = 0.05, y_range = NULL, groups = NULL,
                                      smooth = FALSE, random_state = NULL, delta = NULL) {
  if ("scale" %in% ...names()) {
    refuse_dots(..., hint = "Evidence is on the model's scale, which covers the same rows.")
  }
  refuse_dots(...)
  arguments <- changed(own_arguments(but = c("x", "newdata")), evaluate.cpstat_predictor)
  evaluate_with(x, "evaluate", newdata, arguments)
}

#' @rdname evaluate.cpstat_predictor
#' @export
evaluate_distribution <- function(object, newdata, y = NULL, alpha = 0.1, groups = NULL,
                                  random_state = NULL) {
  evaluate_with(object, "evaluate_distribution", newdata, own_arguments(c("object", "newdata")))
}

evaluate_with <- function(object, verb, newdata, arguments) {
  if (missing(newdata)) abort("newdata is missing. Give rows that the model has not seen.")
  if (length(arguments$alpha) > 1) {
    abort("Evidence is for one alpha. Its audit tests every other level too, by the p-values.")
  }
  newdata <- own_copy(newdata)
  y <- new_outcome(object, newdata, arguments[["y"]])[[1]]
  groups <- group_values(arguments$groups %||% fitted_groups(object, newdata), newdata)[[1]]
  table <- new_rows(object, newdata)
  n <- nrow(table)
  # An online predictor counts on the order of its rows.
  in_order <- !is.null(object[["n_observed"]])
  lacks_y <- if (isTRUE(attr(object, "design")$omits) && !in_order && NROW(y) == n) is_gap(y)
  kept <- NULL
  ask <- function(table, blank) {
    lost <- blank | (lacks_y %||% FALSE)
    kept <<- if (any(lost)) which(!lost) else seq_len(n)
    if (!length(kept)) abort("Every row of newdata is too incomplete to be evaluated.")
    cut <- function(x) if (length(kept) < n && NROW(x) == n) vctrs::vec_slice(x, kept) else x
    arguments[c("y", "groups")] <- list(per_row(cut(y)), per_row(cut(groups)))
    evidence <- ask_about(object, verb, cut(table), arguments)
    rows <- python_rows(object, cut(table))
    if (evaluates_training_rows(object, cut(newdata), rows, cut(y), cut(groups))) {
      evidence <- keep_rows(training_test("with_leak", evidence), rows)
    }
    evidence <- keep_rows(with_facts(evidence, object, n - length(kept), n), rows)
    # So that `by` and `time` can name columns that the model does not use.
    if (is.data.frame(newdata)) attr(evidence, "newdata") <- cut(newdata)
    evidence
  }
  evidence <- if (in_order) ask(table, FALSE) else around_gaps(object, table, ask)
  if (length(kept) < n) {
    warn(omitted_note(n - length(kept), n), kind = c("omitted", "result"))
    attr(evidence, "omitted") <- seq_len(n)[-kept]
  }
  evidence
}

# The groups of fitting, if they were given by columns that `newdata` has.
fitted_groups <- function(object, newdata) {
  groups <- attr(object, "input")$groups
  columns <- if (is_string(groups)) groups else if (inherits(groups, "formula")) all.vars(groups)
  columns <- intersect(columns, colnames(attr(object, "input")$data %||% attr(object, "input")$x))
  if (length(columns) && all(columns %in% colnames(newdata))) groups
}

omitted_note <- function(omitted, n) {
  paste(
    count_text(omitted), "of the", count_text(n), "test rows were left out, as they lack the",
    "outcome or a value that the model needs. Nothing is shown about such rows."
  )
}

# What only R knows goes into the report: the rows that it left out, and the outcome's scale.
with_facts <- function(evidence, object, omitted, n) {
  scale <- if (is_transformed(object)) outcome_label(object)
  in_fit <- length(object[["na.action"]])
  facts <- list(
    "Scale of the outcome" = scale, "Incomplete rows left out of the test" = if (omitted) omitted,
    "Incomplete rows left out of the fit" = if (in_fit) in_fit
  )
  notes <- c(
    if (omitted) omitted_note(omitted, n),
    sprintf("Outcomes, predictions and widths are on the scale of %s.", scale)
  )
  facts <- Filter(length, facts)
  if (length(facts)) request(operation("with_facts"), evidence, as.list(notes), facts) else evidence
}

# Evidence is saved without the table that R holds anyway.
keep_rows <- function(result, rows) {
  if (inherits(result, "cpstat_evidence")) {
    handle <- attr(result, "handle")
    handle$columns <- names(rows)
    handle$rows <- rows
  }
  result
}

#' Evidence from another predictor
#'
#' Audit intervals, sets, scores, p-values or quantiles that were made without cpstat. Their
#' guarantee is of the kind `"claimed"`: cpstat tests it, but cannot prove it.
#'
#' @param calibration,test Nonconformity scores, at the true outcomes. Larger conforms less.
#' @param p The p-values of the true outcomes; or a matrix or data frame with a column per class,
#'   from which `y` picks each row's. Unsmoothed ones are recognised.
#' @param y The true outcomes.
#' @param lower,upper The ends of closed intervals, which may be infinite.
#' @param sets A list with each row's labels, or a logical matrix or data frame with a column per
#'   class.
#' @param classes The label of each column of `sets` or `p`. By default, its column names.
#' @param quantiles A matrix or data frame of forecasts, with a column per level.
#' @param levels The level of each column. By default they are read from names such as `lo-80`,
#'   `Hi 95`, `q0.05`, `5%` or `median`.
#' @param alpha The miscoverage that the output was made for. For quantiles it picks the interval
#'   that gets the whole audit, by default the one nearest to 0.1. Every level is tested.
#' @param groups The group of each test row, or the name of a column of `x`.
#' @param cover With `groups`, what the level is claimed for: a random row of a random group
#'   (`"groups"`), the share of all rows (`"rows"`), or `"both"`.
#' @param n_calibration The number of calibration rows that the test rows share. Without it or
#'   `independent`, only coverage can be tested, and weakly.
#' @param independent Whether the rows share no calibration set, as in online prediction.
#'   Quantiles are taken to share none, unless `n_calibration` is given.
#' @param prediction Point predictions, by which coverage is then broken down.
#' @param x,x_calibration The columns of the test rows, in which to look for weak subgroups; and
#'   those of the calibration rows, to look for a shift.
#' @inheritParams predictors
#' @return Evidence, as from [evaluate()][evaluate.cpstat_predictor].
#' @examples
#' \donttest{
#' rows <- sample(nrow(quakes), 500)
#' test <- quakes[-rows, ]
#' ends <- predict(lm(stations ~ mag, quakes[rows, ]), test, interval = "prediction", level = 0.9)
#' evidence <- evidence_from_intervals(
#'   test$stations, ends[, "lwr"], ends[, "upr"],
#'   alpha = 0.1, n_calibration = 500, x = test["mag"]
#' )
#' check_coverage(evidence)
#' }
#' @export
evidence_from_intervals <- function(y, lower, upper, alpha, n_calibration = NULL,
                                    independent = FALSE, prediction = NULL, x = NULL,
                                    x_calibration = NULL, groups = NULL, cover = "both") {
  external_evidence("intervals", own_arguments(), c("lower", "upper"))
}

#' @rdname evidence_from_intervals
#' @export
evidence_from_sets <- function(y, sets, alpha, classes = NULL, n_calibration = NULL,
                               independent = FALSE, prediction = NULL, x = NULL,
                               x_calibration = NULL, groups = NULL, cover = "both") {
  if (is.null(classes) && has_names(sets)) {
    classes <- colnames(sets)
    y <- as_column_names(y, classes)
    prediction <- as_column_names(prediction, classes)
  }
  if (is.data.frame(sets)) sets <- as.matrix(as.data.frame(sets))
  if (is.list(sets)) sets <- lapply(unname(sets), function(labels) labels %||% logical())
  sets <- per_row(sets)
  external_evidence("sets", own_arguments())
}

#' @rdname evidence_from_intervals
#' @export
evidence_from_scores <- function(calibration, test, alpha = 0.1, x = NULL, x_calibration = NULL,
                                 random_state = NULL, groups = NULL, cover = "both") {
  random_state <- seed_or_draw(random_state)
  external_evidence("scores", own_arguments())
}

#' @rdname evidence_from_intervals
#' @export
evidence_from_p_values <- function(p, n_calibration = NULL, independent = FALSE, alpha = 0.1,
                                   x = NULL, x_calibration = NULL, random_state = NULL, y = NULL,
                                   classes = NULL, groups = NULL, cover = "both") {
  random_state <- seed_or_draw(random_state)
  if (is.null(classes) && NCOL(p) > 1 && has_names(p)) {
    classes <- colnames(p)
    y <- as_column_names(y, classes)
  }
  if (is.data.frame(p)) p <- as.matrix(as_table(p, "p"))
  external_evidence("p_values", own_arguments())
}

#' @rdname evidence_from_intervals
#' @export
evidence_from_quantiles <- function(y, quantiles, levels = NULL, alpha = NULL, n_calibration = NULL,
                                    independent = NULL, x = NULL, x_calibration = NULL,
                                    groups = NULL, cover = "both") {
  if (is.null(dim(quantiles))) quantiles <- matrix(quantiles)
  if (has_names(quantiles)) quantiles <- as_table(as.data.frame(quantiles), "quantiles")
  levels <- per_row(levels)
  external_evidence("quantiles", Filter(Negate(is.null), own_arguments()))
}

# Column names are always text, and the labels need not be.
as_column_names <- function(labels, names) {
  if (is.list(labels)) labels <- unlist(lapply(labels, plain_column), use.names = FALSE)
  if (!is.null(labels)) as_known_text(labels, names)
}

# `recycled` are those for which one number serves all rows.
external_evidence <- function(source, arguments, recycled = character()) {
  vectors <- c("y", "prediction", "classes", "calibration", "test", "p")
  vectors <- c(intersect(vectors, names(arguments)), recycled[lengths(arguments[recycled]) != 1])
  arguments[vectors] <- lapply(arguments[vectors], outcome_values)
  arguments["groups"] <- list(group_values(arguments[["groups"]], arguments[["x"]]))
  for (name in c("x", "x_calibration")) {
    table <- if (!is.null(arguments[[name]])) as_table(own_copy(arguments[[name]]), name)
    arguments[[name]] <- NULL
    arguments[sub("x", "X", name)] <- list(table)
  }
  evidence <- request_with(paste0("cpstat.Evidence.from_", source), arguments)
  keep_rows(evidence, arguments[["X"]])
}
