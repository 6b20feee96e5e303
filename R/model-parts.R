# What a model from any R package has kept of its training. Each is NULL if it kept no such thing.

model_of <- function(learner) {
  if (inherits(learner, "cpstat_r_learner")) learner$settings$fit else learner
}

part_of <- function(model, name) {
  if (isS4(model)) attr(model, name, exact = TRUE) else if (is.list(model)) .subset2(model, name)
}

terms_of <- function(model) {
  terms <- part_of(model, "terms") %||% attr(frame_of(model), "terms")
  if (inherits(terms, "terms")) terms
}

frame_of <- function(model) {
  frame <- part_of(model, "model") %||% part_of(model, "frame")
  if (is.data.frame(frame) && identical(attr(attr(frame, "terms"), "response"), 1L)) frame
}

# The left of the model's formula.
response_of <- function(model) {
  if (inherits(model, "cpstat_fitted_learner")) {
    return(attr(model, "design")$response$call)
  }
  if (inherits(model, "ranger")) {
    name <- model$dependent.variable.name
    return(ranger_formula(model)[[2]] %||% if (is_string(name)) as.name(name))
  }
  formula <- terms_of(model) %||% if (inherits(model, "nls")) stats::formula(model)
  if (length(formula) == 3) formula[[2]]
}

# The training outcomes, as the left of the model's formula gave them.
outcomes_of <- function(model) {
  if (!is.null(frame <- frame_of(model))) {
    y <- unname(plain_column(.subset2(frame, 1)))
    if (NCOL(y) == 1) {
      return(if (is.factor(y)) y else as.vector(y))
    }
  }
  if (inherits(model, c("lm", "loess", "randomForest"))) unname(part_of(model, "y"))
}

# The same, or numbers that may be them. These serve only to recognise rows.
likely_outcomes_of <- function(model) {
  if (!is.null(y <- outcomes_of(model)) && inherits(model, "lm")) {
    return(y)
  }
  fitted <- fitted_of(model)
  residuals <- part_of(model, "residuals")
  if (is.null(y) && is.numeric(residuals) && length(residuals) == length(fitted)) {
    y <- fitted + as.vector(residuals)
  }
  if (inherits(model, "nls")) y <- model$m$lhs()
  if (inherits(model, "ksvm")) y <- ksvm_outcomes(model)
  y <- y %||% part_of(model, "y")
  classes <- attr(model, "ylevels")
  if (is.numeric(y) && length(classes)) classes[y] else if (is.atomic(y) && NCOL(y) == 1) y
}

ksvm_outcomes <- function(model) {
  y <- as.vector(model@ymatrix)
  scale <- model@scaling$y.scale
  if (!is.null(scale)) y * scale$`scaled:scale` + scale$`scaled:center` else y
}

fitted_of <- function(model) {
  fitted <- part_of(model, "fitted.values") %||% part_of(model, "fitted")
  if (inherits(model, "nls")) fitted <- model$m$fitted()
  if (is.numeric(fitted) && NCOL(fitted) == 1) as.vector(fitted)
}

row_names_of <- function(model) {
  kept <- lapply(c("fitted.values", "predicted", "y"), function(name) names(part_of(model, name)))
  Find(length, c(kept, list(rownames(frame_of(model)))))
}
