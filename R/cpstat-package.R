#' @details
#' Fit one of the [predictors] around a [learner][learners], call [predict_interval()] or
#' [predict_set()], and [audit()] what it does on held-out rows.
#'
#' Errors have the class `cpstat_error`, and one of `cpstat_value_error`, `cpstat_type_error`,
#' `cpstat_file_error`, `cpstat_setup_error`, `cpstat_restore_error` or `cpstat_other_error`.
#' Warnings have the class `cpstat_warning`, and one of `cpstat_result_warning`,
#' `cpstat_learner_warning` or `cpstat_version_warning`. A result warning about copied rows, a
#' code such as -999 or an unseen level is also a `cpstat_copies_warning`, a
#' `cpstat_missing_code_warning` or a `cpstat_level_warning`.
#' @importFrom rlang %||% is_string names2
#' @keywords internal
"_PACKAGE"
