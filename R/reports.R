#' Save and read reports
#'
#' `to_html()` writes one self-contained page, and `to_json()` strict JSON. `read_audit()` reads an
#' audit's JSON back, whichever language wrote it.
#'
#' @param x An [audit()], a [comparison][compare] or a [plan()].
#' @param path A file. With `NULL`, the text is returned.
#' @return `x`, invisibly, or the text. `read_audit()` returns an audit.
#' @examples
#' \donttest{
#' report <- audit(evidence_from_scores(rexp(100), rexp(300)))
#' path <- tempfile(fileext = ".json")
#' to_json(report, path)
#' read_audit(path)$verdict
#' }
#' @export
to_html <- function(x, path = NULL) write_report(x, "to_html", path, "cpstat_plan")

#' @rdname to_html
#' @export
to_json <- function(x, path = NULL) write_report(x, "to_json", path, "cpstat_plan")

#' @rdname to_html
#' @export
read_audit <- function(path) request("cpstat.read_audit", as_path(path))

#' Tables, figures and methods for a paper
#'
#' `to_markdown()` and `to_latex()` write the tables, and after them an audit's methods or a
#' comparison's notes. The LaTeX is for the body of a document, and needs no package.
#' `methods_text()` writes a paragraph on what was fitted and how it was audited, with its
#' references. `save_figures()` writes each chart to a file, and their captions to `captions.txt`.
#'
#' @param x An [audit()] or a [comparison][compare]. `methods_text()` needs an audit, and
#'   `save_figures()` takes any result that has charts.
#' @param path A file. With `NULL`, the text is returned.
#' @param folder A folder, which is made if it does not exist.
#' @param format `"pdf"`, `"svg"` or `"png"`.
#' @return The text, or with a `path`, `x` invisibly. `save_figures()` returns the figures' paths,
#'   invisibly.
#' @examples
#' \donttest{
#' report <- audit(evidence_from_scores(rexp(100), rexp(300)))
#' cat(to_markdown(report))
#' cat(methods_text(report))
#' basename(save_figures(report, tempfile(), "svg"))
#' }
#' @export
to_latex <- function(x, path = NULL) write_report(x, "to_latex", path)

#' @rdname to_latex
#' @export
to_markdown <- function(x, path = NULL) write_report(x, "to_markdown", path)

#' @rdname to_latex
#' @export
methods_text <- function(x) {
  call_method(require_class(x, "cpstat_audit", "x", "an audit"), "methods_text")
}

#' @rdname to_latex
#' @export
save_figures <- function(x, folder, format = "pdf") {
  require_class(x, "cpstat_result", "x", "a result with charts, such as an audit")
  invisible(unlist(call_method(x, "save_figures", folder = as_path(folder), format = format)))
}

as_path <- function(path) {
  if (!is_string(path)) abort("path must be the name of one file.", kind = "type")
  path.expand(path)
}

write_report <- function(x, verb, path, also = NULL) {
  require_class(x, c("cpstat_audit", "cpstat_comparison", also), "x", "an audit or a comparison")
  if (is.null(path)) {
    return(call_method(x, verb))
  }
  call_method(x, verb, path = as_path(path))
  invisible(x)
}
