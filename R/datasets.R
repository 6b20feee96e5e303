#' Example data
#'
#' `"spambase"` has 4,601 e-mails, 57 numeric features and the label `type`. `"ames"` has 2,930
#' house sales, 73 mixed features and the outcome `Sale_Price`.
#'
#' @param name `"spambase"` or `"ames"`.
#' @return A data frame. Its last column is the outcome, which its attribute `"target"` names.
#' @source Hopkins, Reeber, Forman and Suermondt (1999), UCI Machine Learning Repository; and De
#'   Cock (2011), Journal of Statistics Education 19(3). Credits and licences are in
#'   `system.file("python/cpstat/datasets/NOTICE.md", package = "cpstat")`.
#' @examples
#' table(load_dataset("spambase")$type)
#' @export
load_dataset <- function(name) {
  found <- request(operation("dataset"), name)
  structure(found$table, target = found$target)
}
