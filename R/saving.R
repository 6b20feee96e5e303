#' Exchange predictors with Python
#'
#' Within R, use [saveRDS()], which keeps the whole model with its formula and rows.
#' `save_predictor()` writes only the fitted predictor inside it, in the file that Python's
#' `cpstat.load` opens. `load_predictor()` opens such a file, whichever language wrote it.
#'
#' A loaded predictor predicts and is evaluated as any other. It has no formula and no rows, so it
#' takes new columns as they are, needs `y` to be given, and cannot be updated.
#'
#' @param predictor A fitted [predictor][predictors].
#' @param path A file. It is written whole or not at all.
#' @param trusted The code that the file may run, beyond scikit-learn's, XGBoost's and LightGBM's
#'   models: names of Python classes, functions or packages, and `"R"` for R's learners, functions
#'   and formula terms. An error lists what a file needs.
#' @return `predictor`, invisibly. `load_predictor()` returns a predictor.
#' @examples
#' \donttest{
#' model <- inductive_cp(stations ~ mag + depth, quakes, sklearn("linear_model.Ridge"))
#' path <- tempfile(fileext = ".cpstat")
#' save_predictor(model, path)
#' predict_interval(load_predictor(path), quakes[1:3, ])
#' }
#' @export
save_predictor <- function(predictor, path) {
  require_sound(require_fitted(predictor))
  request("cpstat.save", predictor, as_path(path))
  invisible(predictor)
}

#' @rdname save_predictor
#' @export
load_predictor <- function(path, trusted = character()) {
  found <- request(operation("loaded"), as_path(path), as.list(trusted))
  assign("uses_r", "R" %in% trusted, attr(found$model, "handle"))
  design <- list(is_matrix = !found$named)
  new_fit(found$model, python_call(paste0("cpstat.", found$name)), design, "cpstat_predictor")
}
