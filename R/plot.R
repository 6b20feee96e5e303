#' Plot a result
#'
#' `plot()` draws all of a result's charts with base graphics. `ggplot2::autoplot()` returns one of
#' them as a ggplot.
#'
#' @param x,object An audit, check, comparison, stability, reproduction, evidence, or predictions.
#' @param which The numbers of the charts to draw.
#' @param figure For a reproduction, the name of the figure; by default the first.
#' @param main,xlab,ylab Titles in place of the charts' own: one, or one for each chart drawn. A
#'   single `main` goes above several charts.
#' @param xlim,ylim The limits of the horizontal and the vertical axis.
#' @param col The colour of what was observed.
#' @param ... For `plot()`, [graphical parameters][graphics::par] such as `las` or `cex.axis`.
#' @return `plot()` returns `x`, invisibly.
#' @examples
#' \donttest{
#' check <- check_uniformity(evidence_from_scores(rexp(200), rexp(500)))
#' plot(check, which = 1, main = "Test p-values", col = "black", las = 1)
#' if (requireNamespace("ggplot2", quietly = TRUE)) ggplot2::autoplot(check)
#' }
#' @export
plot.cpstat_result <- function(x, which = NULL, figure = NULL, ..., main = NULL, xlab = NULL,
                               ylab = NULL, xlim = NULL, ylim = NULL, col = NULL) {
  charts <- charts_of(x, which, figure)
  several <- length(charts) > 1
  style <- list(...)
  if (length(unknown <- setdiff(names2(style), names(graphics::par(no.readonly = TRUE))))) {
    abort("Unused argument: ", quoted(unknown), ". See ?plot.cpstat_result.", kind = "type")
  }
  saved <- graphics::par(c("mfrow", "cex", "mex", "mar", "mgp", "tcl", "oma", "las", names(style)))
  # Setting mfrow or oma would restart a layout of the user's own, which one chart can join.
  on.exit(graphics::par(if (several) saved else saved[!names(saved) %in% c("mfrow", "oma")]))
  above_all <- several && length(main) == 1
  if (several) {
    columns <- if (length(charts) == 4) 2 else min(length(charts), 3)
    graphics::par(mfrow = c(ceiling(length(charts) / columns), columns), cex = 0.75)
    if (above_all) graphics::par(oma = c(0, 0, 2, 0))
  }
  if (length(style)) graphics::par(style)
  for (i in seq_along(charts)) {
    own <- function(texts) if (length(texts)) texts[(i - 1) %% length(texts) + 1]
    title <- if (!above_all) own(main)
    draw_chart(restyled(charts[[i]], title, own(xlab), own(ylab), xlim, ylim, col))
  }
  if (above_all) graphics::title(main, outer = TRUE)
  invisible(x)
}

restyled <- function(chart, main, xlab, ylab, xlim, ylim, col) {
  axes <- if (isTRUE(chart$sideways)) c("y", "x") else c("x", "y")
  changes <- list(main, xlab, ylab, xlim, ylim)
  names(changes) <- c("title", paste0(axes, "_label"), paste0(axes, "lim"))
  changes <- Filter(Negate(is.null), changes)
  chart[names(changes)] <- changes
  chart$exact_ylim <- !is.null(ylim)
  for (i in seq_along(chart$marks)) {
    if (!is.null(col) && chart$marks[[i]]$role == "observed") chart$marks[[i]]$colour <- col[1]
  }
  chart
}

#' @export
plot.cpstat_predictions <- plot.cpstat_result

#' @export
plot.cpstat_predictor <- function(x, ...) {
  abort("A predictor has nothing to plot. Plot its predictions, or audit(evaluate(model, test)).")
}

# Long names read best down the side.
draw_sideways <- function(chart) {
  lines <- unlist(strsplit(names(chart$ticks), "\n"))
  widest <- max(graphics::strwidth(lines, "inches"))
  size <- min(0.85, 0.45 * graphics::par("fin")[1] / widest)
  left <- 1.2 + size * widest / graphics::par("csi")
  graphics::par(mar = c(3.4, left, 2, 1), mgp = c(2.1, 0.6, 0), tcl = -0.3)
  graphics::plot.new()
  graphics::plot.window(chart$ylim, rev(chart$xlim) - c(0, 1.5))
  for (mark in chart$marks) {
    at <- mark$at
    switch(mark$kind,
      line = graphics::lines(at$y, at$x, col = mark$colour, lty = mark$dash, lwd = 1.6),
      points = graphics::points(at$y, at$x, col = mark$colour, pch = 16),
      range = graphics::segments(at$y, at$x, at$top, col = mark$colour, lwd = 1.4)
    )
  }
  graphics::axis(1)
  graphics::axis(2, chart$ticks, names(chart$ticks), las = 1, cex.axis = size, gap.axis = -1)
  graphics::box(bty = "l")
  graphics::title(xlab = chart$y_label)
  graphics::title(chart$title, adj = 0, cex.main = 1.05)
  draw_legend(labelled_marks(chart))
}

draw_chart <- function(chart) {
  if (isTRUE(chart$sideways)) {
    return(draw_sideways(chart))
  }
  widest <- max(0, graphics::strwidth(names(chart$ticks), "inches"))
  chart$crowded <- widest * length(chart$ticks) > 0.75 * graphics::par("fin")[1]
  below <- if (chart$crowded) 1.5 + 0.55 * widest / graphics::par("csi") else 3.4
  graphics::par(mar = c(below, 3.4, 2, 1), mgp = c(2.1, 0.6, 0), tcl = -0.3)
  graphics::plot.new()
  # Headroom, so that the legend hides nothing.
  keyed <- labelled_marks(chart)
  lines <- if (length(keyed) && !isTRUE(chart$exact_ylim)) length(keyed) + 0.5 else 0
  share <- min(0.5, 0.75 * lines * graphics::par("csi") / graphics::par("pin")[2])
  ylim <- chart$ylim + c(0, diff(chart$ylim) * share / (1 - share))
  graphics::plot.window(chart$xlim, ylim, log = if (isTRUE(chart$log_x)) "x" else "")
  for (mark in chart$marks) draw_mark(mark, chart$ylim[2])
  draw_x_axis(chart)
  heights <- graphics::axTicks(2)
  graphics::axis(2, heights[heights <= chart$ylim[2] + 0.05 * diff(ylim)])
  graphics::box(bty = "l")
  graphics::title(xlab = if (!chart$crowded) chart$x_label, ylab = chart$y_label)
  room <- diff(graphics::grconvertX(0:1, "npc", "inches"))
  needed <- max(1e-9, graphics::strwidth(chart$title, "inches", font = 2))
  graphics::title(chart$title, adj = 0, cex.main = min(1.05, room / needed))
  if (length(keyed)) draw_legend(keyed)
}

draw_x_axis <- function(chart) {
  ticks <- chart$ticks
  if (!length(ticks)) {
    return(graphics::axis(1))
  }
  graphics::axis(1, ticks, if (chart$crowded) FALSE else names(ticks), gap.axis = 0.1)
  if (chart$crowded) {
    below <- graphics::grconvertY(-0.04, "npc")
    graphics::text(ticks, below, names(ticks), srt = 40, adj = 1, xpd = NA, cex = 0.85)
  }
}

shade <- function(mark) grDevices::adjustcolor(mark$colour, mark$opacity)

draw_mark <- function(mark, highest) {
  at <- mark$at
  edges <- graphics::par("usr")[3:4]
  if (!is.null(at$top)) at[c("y", "top")] <- list(pmax(at$y, edges[1]), pmin(at$top, edges[2]))
  colour <- shade(mark)
  switch(mark$kind,
    line = graphics::lines(at$x, at$y, col = colour, lty = mark$dash, lwd = 1.6),
    points = graphics::points(at$x, at$y, col = colour, pch = 16, cex = mark$size),
    band = graphics::polygon(c(at$x, rev(at$x)), c(at$y, rev(at$top)), col = colour, border = NA),
    range = graphics::segments(at$x, at$y, y1 = at$top, col = colour, lwd = 1.4),
    rule = graphics::segments(at$x, edges[1], y1 = highest, col = colour, lty = mark$dash),
    bars = graphics::rect(at$x, at$y, at$right, at$top, col = colour, border = "white")
  )
}

draw_legend <- function(marks) {
  symbols <- unname(c(points = 16, band = 15, bars = 15)[field_of(marks, "kind")])
  graphics::legend(
    "topleft", field_of(marks, "label"),
    col = vapply(marks, shade, ""), pch = symbols, pt.cex = ifelse(symbols %in% 15, 1.8, 1),
    lty = ifelse(is.na(symbols), field_of(marks, "dash"), "blank"), lwd = 1.6, bty = "n", cex = 0.9
  )
}
