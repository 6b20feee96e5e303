# nolint start: object_name_linter. knitr is only suggested, so lintr cannot see the generic.
#' Results in R Markdown and Quarto
#'
#' An audit or a comparison that ends a chunk is shown as its summary in HTML, and as the tables of
#' [to_latex()] or [to_markdown()] in other formats. Sets and intervals keep their guarantee above
#' them, whatever `df_print` is. Use [print()] for the console's text.
#'
#' @param x An [audit()], a [comparison][compare], or predictions.
#' @param ... Passed on by knitr.
#' @return What knitr puts in the document.
#' @name knit_print
#' @exportS3Method knitr::knit_print
knit_print.cpstat_audit <- function(x, ...) {
  format <- if (knitr::is_latex_output()) {
    c("latex", "to_latex")
  } else if (knitr::is_html_output(excludes = c("markdown", "gfm", "epub"))) {
    c("html", "_repr_html_")
  }
  if (is.null(format)) {
    return(knitr::asis_output(paste0("\n", to_markdown(x), "\n")))
  }
  text <- call_method(x, format[2])
  # Raw, so that pandoc reads nothing in the user's labels as Markdown.
  fence <- strrep("`", max(3, attr(gregexpr("`+", text)[[1]], "match.length") + 1))
  raw <- sprintf("\n%s{=%s}\n%s\n%s\n", fence, format[1], text, fence)
  knitr::asis_output(if (is.null(knitr::pandoc_to())) text else raw)
}

#' @rdname knit_print
#' @exportS3Method knitr::knit_print
knit_print.cpstat_comparison <- knit_print.cpstat_audit

#' @rdname knit_print
#' @exportS3Method knitr::knit_print
knit_print.cpstat_predictions <- function(x, ...) knitr::normal_print(x)

#' @rdname knit_print
#' @exportS3Method knitr::knit_print
knit_print.cpstat_levels <- knit_print.cpstat_predictions
# nolint end
