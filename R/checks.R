#' Audit a predictor
#'
#' Runs every check that applies, answers five questions, and says what to do. The `status` is the
#' worst answer: `"fail"`, `"attention"`, `"undecided"` or `"pass"`. A question that the evidence
#' cannot address has no status, and does not count.
#'
#' | Answer | Question |
#' |---|---|
#' | `coverage` | Does this fitted predictor cover enough? |
#' | `calibration` | Does the method behave as its theory says, at every level? |
#' | `subgroups` | Is anyone left out? |
#' | `usefulness` | Is it better than knowing no features? |
#' | `assumptions` | Do the guarantee's conditions hold? |
#'
#' The `verdict` says whether a valid method could have given this. Its tests are exact for
#' inductive and recalibrated predictors, and approximate for the others.
#'
#' | Verdict | Meaning |
#' |---|---|
#' | `consistent` | No evidence against the promise, from enough rows to have found some |
#' | `conservative` | Fewer errors than `alpha`: safe, but wider than it needs to be |
#' | `miscalibrated` | The p-values are not uniform, though coverage holds at this `alpha` |
#' | `violated` | More errors than `alpha` |
#' | `inconclusive` | Too few rows to tell |
#'
#' @inheritParams checks
#' @param also Checks that were run apart, such as a [disagreement_curve()], and checks of your own
#'   by name. Such a check is a function of the evidence, which has `covered`, `p_values`, `sizes`,
#'   `y` and `prediction` for each test row. It returns a p-value, the result of a test
#'   such as [fisher.test()], or a list of `pvalue` and any of `title`, `finding`, `advice`,
#'   `question` and `role`. With `role = "promise"` it can decide the verdict; by default it is a
#'   search, whose finding is reported. Either way its p-value is adjusted with the others'.
#' @param notes Text to show with the verdict.
#' @param source A named list to show under provenance.
#' @param confidence The confidence of the one-sided bounds that are compared with `require`.
#' @return A list with `status`, the `answers` by question, a [certificate][certify], `verdict`,
#'   `headline`, `findings`, `causes`, `advice`, `guarantee`, the `remedies` for [apply_remedy()],
#'   and the `checks` by name. See [to_html()], [to_latex()] and the [methods][results] of results.
#' @examples
#' \donttest{
#' rows <- sample(nrow(quakes), 500)
#' model <- inductive_cp(stations ~ ., quakes[rows, ], sklearn("linear_model.Ridge"))
#' report <- model |>
#'   evaluate(quakes[-rows, ]) |>
#'   audit()
#' report
#' report$answers$coverage
#' tidy(report, part = "subgroups")
#' }
#' @export
audit <- function(evidence, significance = 0.05, by = NULL, time = NULL, also = list(),
                  notes = character(), source = NULL, min_cell_size = 10, require = NULL,
                  confidence = 0.95, horizon = NULL, series = NULL) {
  if (inherits(also, "cpstat_check") || is.function(also)) also <- list(also)
  also <- unname(Map(own_check, also, names2(also), list(evidence)))
  notes <- as.list(unname(as.character(notes)))
  if (!is.null(source)) source <- lapply(source, function(item) toString(format(item)))
  run_check("audit", own_arguments())
}

#' Single checks
#'
#' The parts of an [audit()], each at its own level. They allow for the evidence's groups, and for
#' serial dependence if `time` is given or the order of the rows shows it.
#'
#' * `check_coverage()`: whether the errors are as many as `alpha` allows.
#' * `check_uniformity()`: whether the p-values are uniform. Unlike [ks.test()], it allows for the
#'   calibration set that they share.
#' * `check_conditional_coverage()`: whether coverage depends on `x`, and where it is worst.
#' * `check_usefulness()`: the interval score or set size, against knowing no features.
#' * `check_exchangeability()`: drift, a shift from the calibration rows, and leaks.
#' * `check_independence()`: whether a miss makes the next more likely, by an exact runs test, with
#'   Kupiec's, Christoffersen's and the dynamic quantile test in its `details`.
#' * `check_ranking()`, `check_irwin_hall()`: how far an aggregate's components agree.
#' * `check_stability()`: the conditions of a forest or jackknife predictor's bounds.
#'
#' @param evidence From [evaluate()][evaluate.cpstat_predictor] or [evidence_from_intervals()] and
#'   its relatives.
#' @param significance The chance of a false alarm.
#' @param require The coverage that you need, overall and in each subgroup. By convention it is
#'   `1 - 1.5 * alpha`.
#' @param test `"ks"`, `"chi2"`, or `"ad"`, which weighs the tails.
#' @param bins The number of bins for `"chi2"`, by default 10.
#' @param by Groups to compare: a formula such as `~ site + stage`, columns of the test rows by name
#'   or position, a value per row, or a named list or data frame of such values.
#' @param time When each row happened: a column, a formula, or a number or date per row.
#' @param horizon For forecasts, how many distinct times ahead they were made. By default 1, or an
#'   online predictor's own.
#' @param series With `time` and several series in one table: a column, or each row's series.
#' @param min_cell_size The result names no value, and has no bin, with fewer rows than this. With 1
#'   it names everything, identifiers included.
#' @return A list with `name`, `statistic`, `pvalue` (`NULL` for an estimate), `verdict`, `finding`,
#'   `advice` and `details`. See the [methods][results] of results.
#' @examples
#' \donttest{
#' evidence <- evidence_from_scores(calibration = rexp(200), test = rexp(1000))
#' check_coverage(evidence)
#' plot(check_uniformity(evidence, "ad"))
#' }
#' @name checks
NULL

#' @rdname checks
#' @export
check_coverage <- function(evidence, significance = 0.05, time = NULL, horizon = NULL) {
  run_check("check_coverage", own_arguments())
}

#' @rdname checks
#' @export
check_uniformity <- function(evidence, test = "ks", significance = 0.05, bins = NULL, time = NULL,
                             horizon = NULL) {
  run_check("check_uniformity", own_arguments())
}

#' @rdname checks
#' @export
check_conditional_coverage <- function(evidence, by = NULL, significance = 0.05, min_cell_size = 10,
                                       require = NULL, time = NULL, horizon = NULL) {
  run_check("check_conditional_coverage", own_arguments())
}

#' @rdname checks
#' @export
check_exchangeability <- function(evidence, time = NULL, significance = 0.05, min_cell_size = 10,
                                  horizon = NULL) {
  run_check("check_exchangeability", own_arguments())
}

#' @rdname checks
#' @export
check_independence <- function(evidence, time = NULL, horizon = NULL, series = NULL,
                               significance = 0.05) {
  run_check("check_independence", own_arguments())
}

#' @rdname checks
#' @export
check_usefulness <- function(evidence, significance = 0.05, time = NULL, horizon = NULL) {
  run_check("check_usefulness", own_arguments())
}

#' @rdname checks
#' @export
check_ranking <- function(evidence, significance = 0.05) {
  run_check("check_ranking", own_arguments())
}

#' @rdname checks
#' @export
check_irwin_hall <- function(evidence, significance = 0.05) {
  run_check("check_irwin_hall", own_arguments())
}

#' @rdname checks
#' @export
check_stability <- function(evidence, significance = 0.05) {
  run_check("check_stability", own_arguments())
}

own_check <- function(check, name, evidence) {
  if (!is.function(check)) {
    return(require_class(check, "cpstat_check", "Each of also", "a check's result, or a function"))
  }
  found <- unclass(with_classed_errors(check(evidence)))
  if (!is.list(found)) found <- list(pvalue = found)
  pvalue <- found[["pvalue"]] %||% found[["p.value"]]
  if (!is.numeric(pvalue) || length(pvalue) != 1) {
    abort("The check ", name, " in also must return a p-value, a test, or a list with pvalue.")
  }
  words <- found[intersect(names(found), c("title", "question", "role", "finding", "advice"))]
  python_call(operation("own_check"), list(name, c(list(pvalue = I(unname(pvalue))), words)))
}

run_check <- function(name, arguments) {
  evidence <- require_class(
    arguments$evidence, "cpstat_evidence", "evidence",
    "the result of evaluate(model, test), or of evidence_from_intervals() and its relatives"
  )
  if (!is.null(arguments$by)) arguments$by <- test_groups(evidence, arguments$by)
  for (key in c("time", "series")) {
    if (!is.null(arguments[[key]])) arguments[[key]] <- test_column(evidence, arguments[[key]], key)
  }
  request_with(paste0("cpstat.", name), arguments)
}

# The test rows, with any columns that the model does not use.
test_table <- function(evidence) {
  attr(evidence, "newdata") %||% attr(evidence, "handle")$rows %||%
    abort("This evidence has no columns for a formula to name. Give x when you make it.")
}

test_column <- function(evidence, column, argument) {
  if (inherits(column, "formula")) {
    if (length(column) != 2 || !is.name(column[[2]])) {
      return(per_row(formula_column(column, test_table(evidence), argument)))
    }
    column <- as.character(column[[2]])
  }
  if (length(column) != 1 || is.object(column)) {
    omitted <- attr(evidence, "omitted")
    has_all <- length(omitted) && NROW(column) == length(evidence$covered) + length(omitted)
    return(per_row(if (has_all) vctrs::vec_slice(column, -omitted) else column))
  }
  own <- attr(evidence, "handle")$columns
  name <- column_names(column, own, argument)
  newdata <- attr(evidence, "newdata")
  if (name %in% setdiff(names(newdata), own)) per_row(newdata[[name]]) else name
}

test_groups <- function(evidence, by) {
  if (inherits(by, "formula")) {
    by <- lapply(formula_parts(by, "by"), rlang::new_formula, lhs = NULL, env = environment(by))
  } else if (!is.list(by) && length(by) >= length(evidence$covered)) {
    return(test_column(evidence, by, "by"))
  }
  by <- column_names(by, attr(evidence, "handle")$columns, "by")
  names <- names2(by)
  for (i in which(!nzchar(names))) names[i] <- if (is_string(by[[i]])) by[[i]] else "group"
  values <- lapply(by, function(part) {
    found <- test_column(evidence, part, "by")
    if (is_string(found)) found else per_row(in_r_words(found[[1]]))
  })
  stats::setNames(values, make.unique(names))
}
