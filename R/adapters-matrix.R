# glmnet and xgboost, which know only the column names of a matrix. Each column is made again from
# the user's table, as model.matrix() or data.matrix() made it.

#' @export
model_adapter.cv.glmnet <- function(model, data, ..., env = globalenv()) {
  require_package("glmnet")
  path <- model$glmnet.fit %||% model
  if (inherits(path, c("coxnet", "mrelnet"))) {
    refuse_outcome(if (inherits(path, "coxnet")) "a survival time" else "several outcomes at once")
  }
  if (is.null(model$glmnet.fit) && length(model$lambda) > 1) {
    abort(
      "This glmnet is a path of ", length(model$lambda), " models. Choose one: fit it with a ",
      "single `lambda`, or use cv.glmnet()."
    )
  }
  names <- rownames(if (is.list(path$beta)) path$beta[[1]] else path$beta)
  call <- call_of(model)
  offset <- if (isTRUE(path$offset)) per_row_argument("offset", call$offset, data, env)
  adapter <- glmnet_functions(matrix_plan(names, data, env), offset)
  adapter$columns <- union(adapter$columns, intersect(all.vars(offset), names(data)))
  adapter$task <- if (glmnet_classifies(path)) "classification" else "regression"
  with_outcome_of(adapter, call$y, data, env, model)
}

#' @export
model_adapter.glmnet <- model_adapter.cv.glmnet

glmnet_classifies <- function(path) length(path$classnames) > 0 || is_binomial(path)

glmnet_functions <- function(plan, offset) {
  force(offset)
  predict <- function(model, data) {
    x <- planned_matrix(plan, data)
    found <- stats::predict(model, x, type = "response", newoffset = eval(offset, data, plan$env))
    path <- model$glmnet.fit %||% model
    if (length(dim(found)) == 3) {
      found <- array(found, dim(found)[1:2], dimnames(found)[1:2])
    } else if (glmnet_classifies(path)) {
      found <- two_classes(found, path$classnames %||% c("0", "1"))
    }
    # A coefficient of 0 hides a gap, but another fold's may not be 0.
    found[!stats::complete.cases(x), ] <- NA
    found
  }
  inputs <- function(data, y) list(x = planned_matrix(plan, data), y = y)
  list(columns = plan$columns, predict = predict, inputs = inputs)
}

#' @export
model_adapter.xgb.Booster <- function(model, data, ..., env = globalenv(), x = NULL) {
  require_package("xgboost")
  learner <- xgboost::xgb.config(model)$learner
  objective <- learner$objective$name
  if (startsWith(objective, "survival:")) refuse_outcome("a survival time")
  if (startsWith(objective, "rank:") || objective %in% c("binary:logitraw", "multi:softmax")) {
    abort(
      "The objective ", quoted(objective), " predicts neither the outcome nor its probabilities. ",
      'Use one that does, such as "binary:logistic" or "multi:softprob".'
    )
  }
  names <- xgboost::getinfo(model, "feature_name") %||%
    paste0("V", seq_len(as.integer(learner$learner_model_param$num_feature)))
  categories <- names[xgboost::getinfo(model, "feature_type") == "c"]
  call <- call_of(model)
  margin <- if (!is.null(call$base_margin)) {
    per_row_argument("base_margin", call$base_margin, data, env)
  }
  plan <- matrix_plan(names, data, env, categories)
  plan$sparse <- if (is.null(x)) was_sparse(model, plan, data, env) else inherits(x, "sparseMatrix")
  adapter <- xgboost_functions(plan, margin, objective, inherits(model, "xgboost"))
  adapter$columns <- union(adapter$columns, intersect(all.vars(margin), names(data)))
  adapter$task <- if (grepl("^(binary|multi):", objective)) "classification" else "regression"
  if (inherits(model, "xgboost")) {
    return(with_outcome_of(adapter, call$y, data, env, model))
  }
  with_dmatrix(adapter, call$data, data, env, model)
}

# xgboost takes a sparse matrix's zeros for gaps, and does not record that it was given one.
was_sparse <- function(model, plan, data, env) {
  code <- call_of(model)[[if (inherits(model, "xgboost")) "x" else "data"]]
  x <- read_safely(code, env)
  if (is.null(x) && !plan$as_table && expects_gaps(model, planned_matrix(plan, data))) {
    x <- attempt(with_seed(1, eval(code, env))) %||% abort(
      "This booster seems to have been fitted on a sparse matrix, whose zeros it takes for gaps, ",
      "but that matrix no longer exists. Give the matrix of these rows as x, with y."
    )
  }
  if (!inherits(x, "xgb.DMatrix")) {
    return(inherits(x, "sparseMatrix"))
  }
  kept <- attempt(xgboost::xgb.get.DMatrix.data(x)@x)
  !is.null(kept) && length(kept) < prod(dim(x)) && all(kept != 0)
}

# Whether a tree has learned where gaps go in a column that has zeros here, and no gap.
expects_gaps <- function(model, x) {
  splits <- attempt(xgboost::xgb.model.dt.tree(model))
  column <- match(splits$Feature, colnames(x))
  suspect <- apply(x, 2, function(values) !anyNA(values) && any(values == 0))
  beyond <- splits$Split > 2 * apply(x, 2, max)[column]
  any(suspect[column] & (splits$Missing == splits$Yes | beyond), na.rm = TRUE)
}

xgboost_functions <- function(plan, margin, objective, takes_y) {
  list(plan, margin, objective, takes_y)
  predict <- function(model, data) {
    x <- planned_matrix(plan, data)
    found <- stats::predict(model, x, base_margin = eval(margin, data, plan$env))
    classes <- attr(model, "metadata")$y_levels
    if (startsWith(objective, "binary:")) {
      found <- two_classes(found, classes %||% c("0", "1"))
    } else if (startsWith(objective, "multi:")) {
      colnames(found) <- classes %||% seq(0, ncol(found) - 1)
    }
    found
  }
  inputs <- function(data, y) {
    x <- planned_matrix(plan, data)
    if (takes_y) list(x = x, y = y) else list(data = xgboost::xgb.DMatrix(x, label = as.double(y)))
  }
  list(columns = plan$columns, predict = predict, inputs = inputs)
}

# xgb.train() has its labels, and any weights, inside its `data`.
with_dmatrix <- function(adapter, code, data, env, model) {
  made_here <- is.call(code) && grepl("DMatrix$", function_name(code))
  parts <- if (made_here) as.list(match.call(xgboost::xgb.DMatrix, code))
  adapter <- with_outcome_of(adapter, parts$label, data, env, model)
  extras <- intersect(names(parts), c("weight", "base_margin"))
  if (!made_here) {
    kept <- function(name) attempt(xgboost::getinfo(read_safely(code, env), name))
    adapter$trained_on <- kept("label")
    extras <- Filter(function(name) length(kept(name)), c("weight", "base_margin"))
  }
  if ("base_margin" %in% extras) {
    abort(
      "This booster's xgb.DMatrix has margins, which new rows would need too. Fit it with ",
      "xgboost(x, y, base_margin = log(d$exposure)), so that the call names their column."
    )
  }
  if (length(extras) || (!made_here && is.null(adapter$trained_on))) {
    adapter$refit <- refuse_dmatrix
  }
  adapter
}

refuse_dmatrix <- function(model, data) {
  abort(
    "This booster cannot be refitted, because its xgb.DMatrix has weights, or no longer ",
    "exists. Fit it with xgboost(x, y, weights = d$w), or use calibrate()."
  )
}

# `code` is the model's argument for the outcome.
with_outcome_of <- function(adapter, code, data, env, model) {
  adapter$outcome <- outcome_in_call(code, data, adapter$columns)
  y <- read_safely(code, env)
  rows <- part_of(part_of(model, "glmnet.fit") %||% model, "nobs") %||% length(y)
  if (is.atomic(y) && length(y) == rows) adapter$trained_on <- y
  adapter
}

# `log(d$price)` as `log(price)`, or NULL if the code names no column that could be the outcome.
outcome_in_call <- function(code, data, features) {
  code <- over_columns(code, names(data))
  names <- all.vars(code)
  if (length(names) && all(names %in% setdiff(names(data), features))) code
}

# `calls` make the matrix's columns, in `env`, from the table's `columns`.
matrix_plan <- function(names, data, env, categories = character()) {
  calls <- lapply(stats::setNames(nm = names), function(name) {
    if (name %in% intersect(categories, names(data))) {
      call("factor", as.name(name), levels(as.factor(data[[name]])))
    } else {
      column_call(name, data, env)
    }
  })
  if (length(lost <- names[vapply(calls, is.null, NA)])) {
    abort(
      "The model's matrix has the columns ", quoted(lost), ", which cpstat cannot make from these ",
      "data. Add them as columns, or give the matrix itself as x, with y."
    )
  }
  code <- as.call(c(quote(list), unname(calls)))
  columns <- intersect(all.vars(code), names(data))
  env <- enclosure(code, env, columns)
  list(calls = calls, columns = columns, env = env, as_table = length(categories) > 0)
}

planned_matrix <- function(plan, data) {
  n <- nrow(data)
  columns <- lapply(plan$calls, eval, list2env(as.list(data), parent = plan$env))
  columns <- lapply(columns, function(x) if (is.factor(x)) x else rep_len(as.double(x), n))
  if (plan$as_table) {
    return(new_table(columns, n))
  }
  x <- do.call(cbind, columns)
  if (isTRUE(plan$sparse)) replace(x, which(x == 0), NA) else x
}

column_call <- function(name, data, env) {
  if (name == "(Intercept)") {
    return(1)
  }
  bare <- gsub("`", "", name, fixed = TRUE)
  if (bare %in% names(data)) {
    column <- as.name(bare)
    return(if (kind_of(data[[bare]]) == "categories") {
      call("match", column, levels(as.factor(data[[bare]])))
    } else {
      column
    })
  }
  coded <- coded_column(bare, data, env, known = TRUE)
  parts <- if (is.null(coded)) strsplit(name, "(?<!:):(?!:)", perl = TRUE)[[1]]
  factors <- if (length(parts) > 1) lapply(parts, column_call, data, env)
  if (length(factors) && !any(vapply(factors, is.null, NA))) {
    return(Reduce(function(a, b) call("*", call("as.double", a), call("as.double", b)), factors))
  }
  coded %||% row_wise_term(name, data, env, is.numeric) %||% coded_column(bare, data, env, FALSE)
}

row_wise_term <- function(text, data, env, is_wanted) {
  code <- attempt(str2lang(text))
  if (is.call(code) && length(all.vars(code)) && all(all.vars(code) %in% names(data))) {
    attempt({
      require_row_wise(list(code), as.data.frame(data)[all.vars(code)], env)
      value <- eval(code, data, env)
      if (is_wanted(value) && NCOL(value) == 1) code
    })
  }
}

# A variable's name followed by a level, a contrast or a matrix's column. Unless the level must be
# `known`, it may be one that these rows lack.
coded_column <- function(name, data, env, known) {
  prefixes <- names(data)[startsWith(name, names(data))]
  variables <- lapply(stats::setNames(nm = prefixes[order(-nchar(prefixes))]), as.name)
  if (grepl("\\).", name)) {
    term <- sub("(.*\\)).*", "\\1", name)
    variables[[term]] <- row_wise_term(term, data, env, is.factor)
  }
  for (prefix in names(variables)) {
    suffix <- substring(name, nchar(prefix) + 1)
    code <- variables[[prefix]]
    if (!is.null(found <- coding_call(code, eval(code, data, env), suffix, known))) {
      return(found)
    }
  }
}

coding_call <- function(code, values, suffix, known) {
  position <- function(matrix) match(suffix, colnames(matrix) %||% seq_len(ncol(matrix)))
  if (is.matrix(values)) {
    return(if (!is.na(position(values))) bquote(.(code)[, .(position(values))]))
  }
  if (kind_of(values) != "categories" && !is.logical(values)) {
    return(NULL)
  }
  levels <- if (is.logical(values)) c("FALSE", "TRUE") else levels(as.factor(values))
  has_own <- !is.null(attr(values, "contrasts")) || !suffix %in% levels
  contrasts <- if (has_own && nlevels(values) > 1) stats::contrasts(values)
  if (!is.null(contrasts) && !is.na(position(contrasts))) {
    bquote(.(unname(contrasts[, position(contrasts)]))[match(.(code), .(levels))])
  } else if (suffix %in% levels || (!known && !is.ordered(values) && !grepl("^[.0-9]", suffix))) {
    bquote(as.character(.(code)) == .(suffix))
  }
}
