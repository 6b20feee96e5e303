# From the scale of log(y), or of any other monotone transform, back to that of y. An interval's
# ends are carried over, so it covers y exactly when it covered the transform.

shows_original <- function(scale) {
  if (!is_string(scale) || !scale %in% c("model", "original")) {
    abort('scale must be "model" or "original"; got ', deparse1(scale), ".")
  }
  scale == "original"
}

outcome_label <- function(object) {
  call <- attr(object, "design")$response$call
  if (!is.null(call) && !identical(call, quote(.outcome))) deparse1(call)
}

is_transformed <- function(object) {
  is.call(attr(object, "design")$response$call) && object$task == "regression"
}

original_scale <- function(response, data) {
  name <- response$columns
  observed <- if (length(name) == 1) plain_column(as.data.frame(data)[[name]])
  forward <- function(y) as.vector(eval(response$call, `names<-`(list(y), name), response$env))
  inverse <- if (is.numeric(observed)) numeric_inverse(forward, as.double(observed))
  inverse %||% abort(
    deparse1(response$call), " is not a monotone function of one numeric column, so cpstat cannot ",
    "turn it back. Use that scale, or model the column itself."
  )
}

inverse_for <- function(object) {
  input <- attr(object, "input") %||% abort("Only a predictor keeps the rows that this needs.")
  original_scale(attr(object, "design")$response, input$data)
}

on_original_scale <- function(ends, inverse, name) {
  from <- if (attr(inverse, "increasing")) c("lower", "upper") else c("upper", "lower")
  lower <- inverse(ends[[from[1]]], "lower")
  upper <- pmax(lower, inverse(ends[[from[2]]], "upper"))
  ends[] <- list(inverse(ends$prediction), lower, upper)
  structure(ends, outcome = name, modelled = attr(ends, "outcome"))
}

# A function that gives the least y (`end = "lower"`) or the greatest that `f` takes to each value;
# or NULL if `f` is not monotone on the `observed` values. It follows `f` outwards from those as
# far as it stays monotone, so y^2 and 1 / y of a positive y are turned back to positive values.
numeric_inverse <- function(f, observed) {
  observed <- sort(unique(observed[is.finite(observed)]))
  at <- attempt(f(observed))
  n <- length(observed)
  direction <- if (n > 1 && is.numeric(at) && length(at) == n) sign(at[n] - at[1])
  if (!isTRUE(direction != 0) || !isFALSE(is.unsorted(direction * at))) {
    return(NULL)
  }
  observed <- observed[spaced(n, 1000)]
  rising <- function(y) {
    heights <- direction * quietly(f(y))
    undefined <- which(is.na(heights))
    replace(heights, undefined, ifelse(y[undefined] < observed[1], -Inf, Inf))
  }
  steps <- diff(range(observed)) * 4^(-3:30)
  grid <- sort(unique(c(observed[1] - steps, 0, observed, max(observed) + steps)))
  heights <- rising(grid)
  runs <- cumsum(c(0, heights[-1] < heights[-length(grid)]))
  branch <- runs == runs[match(observed[1], grid)]
  inverse <- bisector(rising, direction, grid[branch], heights[branch])
  structure(inverse, increasing = direction > 0, forward = f)
}

# Whether some outcome has this value on the model's scale, as none has a negative square root.
is_reached <- function(value, inverse) {
  isTRUE(all.equal(quietly(attr(inverse, "forward")(inverse(value))), value, tolerance = 1e-6))
}

# Outcomes that the user gave on the `scale` that they named, as the model knows them.
on_model_scale <- function(object, values, scale, argument) {
  if (!is_transformed(require_fitted(object))) {
    shows_original(scale %||% "model")
    return(values)
  }
  design <- attr(object, "design")
  # Whoever wrote the formula for cpstat has its scale in mind. A model may be anyone's.
  if (is.null(scale) && !is.null(design$columns)) {
    abort(
      "The model predicts ", outcome_label(object), ". Say which scale ", argument, " is on: ",
      'scale = "original" for ', design$response$columns[1], ' itself, or scale = "model".'
    )
  }
  if (!shows_original(scale %||% "model")) {
    return(values)
  }
  inverse <- rising_inverse(object)
  found <- quietly(attr(inverse, "forward")(values))
  if (!all(is.finite(found)) || !isTRUE(all.equal(inverse(found), as.double(values)))) {
    abort(argument, " has a value that ", outcome_label(object), " cannot be turned back to.")
  }
  found
}

rising_inverse <- function(object) {
  inverse <- inverse_for(object)
  if (!attr(inverse, "increasing")) {
    abort(outcome_label(object), ' falls as the outcome rises. Use scale = "model".')
  }
  inverse
}

bisector <- function(rising, direction, grid, heights) {
  list(rising, direction, grid, heights)
  function(values, end = "lower") {
    most <- .Machine$double.xmax
    target <- pmin(pmax(direction * as.vector(values), -most), most)
    cell <- findInterval(target, heights, left.open = end == "lower")
    beyond <- ifelse(range(grid) == 0, 0, c(-Inf, Inf))
    found <- beyond[1 + (cell > 0)]
    inside <- which(cell > 0 & cell < length(grid))
    target <- target[inside]
    low <- grid[cell[inside]]
    high <- grid[cell[inside] + 1]
    for (step in 1:70) {
      middle <- low / 2 + high / 2
      if (all(middle == low | middle == high)) break
      below <- if (end == "lower") rising(middle) < target else rising(middle) <= target
      low[below] <- middle[below]
      high[!below] <- middle[!below]
    }
    replace(found, inside, if (end == "lower") ifelse(low == 0, 0, high) else low)
  }
}
