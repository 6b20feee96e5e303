# Results carry their charts as data. Here each becomes marks that either renderer can draw.

role_colours <- c(
  observed = "#1f5fa8", reference = "#6b7280", second = "#c2570c", third = "#0f7b5f"
)
role_dashes <- c(observed = "solid", reference = "dashed", second = "dotdash", third = "dotted")

charts_of <- function(x, which, figure) {
  charts <- switch(class(x)[1],
    cpstat_evidence = list(evidence_chart(x)),
    cpstat_intervals = list(interval_chart(x)),
    cpstat_sets = list(count_chart(stats::na.omit(x$sizes), "Set sizes", "Labels in the set")),
    cpstat_reproduction = figure_of(x, figure)$charts,
    x[["charts"]]
  )
  if (!length(charts)) abort("This result has nothing to plot.")
  if (!all(which %in% seq_along(charts))) abort("which must be from 1 to ", length(charts), ".")
  lapply(charts[which %||% TRUE], with_marks)
}

figure_of <- function(x, figure) {
  name <- as.character(figure %||% names(x$figures)[1])
  x$figures[[name]] %||% abort("figure must be one of ", toString(names(x$figures)), ".")
}

new_layer <- function(kind, x, y, top = NULL, label = "", role = "observed") {
  list(kind = kind, x = x, y = y, top = top, label = label, role = role)
}

new_chart <- function(title, x_label, y_label, ..., x_ticks = NULL) {
  list(title = title, x_label = x_label, y_label = y_label, layers = list(...), x_ticks = x_ticks)
}

count_chart <- function(values, title, x_label) {
  counts <- tabulate(values + 1, max(values, 1) + 1)
  bars <- new_layer("bars", seq(-0.5, length(counts)), counts)
  new_chart(title, x_label, "Rows", bars, x_ticks = lapply(seq_along(counts) - 1, rep, 2))
}

evidence_chart <- function(x) {
  if (is.null(x$p_values)) {
    return(count_chart(x$covered, "Coverage", "Covered (1) or not (0)"))
  }
  bins <- graphics::hist(x$p_values, 0:20 / 20, plot = FALSE)
  new_chart(
    "P-values of the true outcomes", "p-value", "Density",
    new_layer("bars", bins$breaks, bins$density),
    new_layer("line", 0:1, c(1, 1), label = "Uniform", role = "reference")
  )
}

interval_chart <- function(x) {
  outcome <- attr(x, "outcome") %||% "Outcome"
  x <- x[order(x$prediction, na.last = NA), ]
  rank <- seq_len(nrow(x))
  new_chart(
    "Prediction intervals", "Rows, in order of prediction", outcome,
    new_layer("range", rank, x$lower, x$upper, role = "reference"),
    new_layer("points", rank, x$prediction)
  )
}

# Adds `xlim`, `ylim`, `ticks`, and `marks`: layers whose numbers are a data frame, `at`.
with_marks <- function(chart) {
  in_margin <- vapply(chart$layers, function(layer) endsWith(layer$kind, "margin"), NA)
  marks <- Filter(function(mark) nrow(mark$at) > 0, lapply(chart$layers[!in_margin], as_mark))
  extent <- function(columns) {
    values <- unlist(lapply(marks, function(mark) mark$at[intersect(columns, names(mark$at))]))
    if (any(is.finite(values))) range(values, finite = TRUE) else 0:1
  }
  limits <- list(x = extent(c("x", "right")), y = extent(c("y", "top")))
  marks <- c(marks, lapply(chart$layers[in_margin], margin_mark, limits))
  chart$marks <- marks
  chart$xlim <- extent(c("x", "right"))
  chart$ylim <- extent(c("y", "top"))
  chart$ticks <- stats::setNames(
    vapply(chart$x_ticks, function(tick) as.double(tick[[1]]), 0),
    vapply(chart$x_ticks, function(tick) as.character(tick[[2]]), "")
  )
  chart
}

as_mark <- function(layer) {
  x <- as.double(layer$x)
  y <- as.double(layer$y)
  layer$at <- switch(layer$kind,
    rule = data.frame(x),
    line = ,
    points = data.frame(x, y),
    band = ,
    range = data.frame(x, y, top = as.double(layer$top)),
    data.frame(x = x[-length(x)], right = x[-1], y = 0 * y, top = y)
  )
  layer$colour <- role_colours[[layer$role]]
  layer$dash <- if (layer$kind %in% c("line", "rule")) role_dashes[[layer$role]] else "solid"
  many <- layer$kind == "points" && length(x) > 100
  layer$opacity <- if (layer$kind == "band") 0.2 else if (layer$kind == "bars" || many) 0.5 else 1
  layer$size <- if (many) 0.4 else 1
  layer
}

# A histogram beside a scatter plot, as bars just beyond its points.
margin_mark <- function(layer, limits) {
  on_top <- layer$kind == "top margin"
  layer$kind <- "bars"
  mark <- as_mark(layer)
  across <- if (on_top) limits$y else limits$x
  base <- across[2] + 0.03 * diff(across)
  tip <- base + 0.13 * diff(across) * mark$at$top / max(mark$at$top)
  edges <- mark$at[c("x", "right")]
  mark$at[] <- if (on_top) c(edges, list(base, tip)) else c(list(base, tip), edges)
  mark
}

labelled_marks <- function(chart) Filter(function(mark) nzchar(mark$label), chart$marks)

field_of <- function(marks, name) unlist(lapply(marks, `[[`, name))
