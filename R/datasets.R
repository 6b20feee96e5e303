#' Example data
#'
#' `"spambase"` has 4,601 e-mails, 57 numeric features and the label `type`. `"ames"` has 2,930
#' house sales, 73 mixed features and the outcome `Sale_Price`. `"bikeshare"` has 17,218 hours in
#' time order, the column `time`, 8 numeric features and the outcome `count`, the number of bicycles
#' rented.
#'
#' @param name `"spambase"`, `"ames"` or `"bikeshare"`.
#' @return A data frame. Its last column is the outcome, which its attribute `"target"` names.
#'   The column `time` is no feature: leave it out of a formula.
#' @source Hopkins, Reeber, Forman and Suermondt (1999), UCI Machine Learning Repository; De
#'   Cock (2011), Journal of Statistics Education 19(3); and Fanaee-T (2013), UCI Machine Learning
#'   Repository. Credits and licences are in
#'   `system.file("python/cpstat/datasets/NOTICE.md", package = "cpstat")`.
#' @examples
#' \donttest{
#' table(load_dataset("spambase")$type)
#' }
#' @export
load_dataset <- function(name) {
  found <- request(operation("dataset"), name)
  structure(found$table, target = found$target)
}
