#' @details
#' [calibrate()] a fitted model, or fit one of the [predictors] around a model or a
#' [learner][learners]. Then call [predict_interval()] or
#' [predict_set()], and [audit()] what it does on held-out rows.
#'
#' Errors have the class `cpstat_error`, and one of `cpstat_value_error`, `cpstat_type_error`,
#' `cpstat_file_error`, `cpstat_setup_error`, `cpstat_restore_error` or `cpstat_other_error`.
#' Warnings have the class `cpstat_warning`, and one of `cpstat_result_warning`,
#' `cpstat_learner_warning` or `cpstat_version_warning`. A result warning about copied rows, a
#' code such as -999, an unseen level or rows left out is also a `cpstat_copies_warning`, a
#' `cpstat_missing_code_warning`, a `cpstat_level_warning` or a `cpstat_omitted_warning`.
#'
#' [tables()], [cost()], [observe()], [plan()] and [compare()] share their names with functions of
#' data.table, dials, infer, future and testthat. If cpstat is attached last, a call that is not for
#' it goes on to the function that it masks. Otherwise write `cpstat::observe()`.
#' @importFrom rlang %||% is_string names2
#' @keywords internal
"_PACKAGE"
