#' Save and read reports
#'
#' `to_html()` writes one self-contained page, and `to_json()` strict JSON. `read_audit()` reads an
#' audit's JSON back, whichever language wrote it.
#'
#' @param x An [audit()] or a [comparison][compare].
#' @param path A file. With `NULL`, the text is returned.
#' @return `x`, invisibly, or the text. `read_audit()` returns an audit.
#' @examples
#' report <- audit(evidence_from_scores(rexp(100), rexp(300)))
#' path <- tempfile(fileext = ".json")
#' to_json(report, path)
#' read_audit(path)$verdict
#' @export
to_html <- function(x, path = NULL) write_report(x, "to_html", path)

#' @rdname to_html
#' @export
to_json <- function(x, path = NULL) write_report(x, "to_json", path)

#' @rdname to_html
#' @export
read_audit <- function(path) request("cpstat.read_audit", as_path(path))

as_path <- function(path) {
  if (!is_string(path)) abort("path must be the name of one file.", kind = "type")
  path.expand(path)
}

write_report <- function(x, verb, path) {
  require_class(x, c("cpstat_audit", "cpstat_comparison"), "x", "an audit or a comparison")
  if (is.null(path)) {
    return(call_method(x, verb))
  }
  call_method(x, verb, path = as_path(path))
  invisible(x)
}
