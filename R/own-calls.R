# Fitting a model again by its own call, on other rows.

call_of <- function(model) {
  call <- part_of(model, "call") %||% attr(model, "call", exact = TRUE)
  if (is.call(call)) call
}

# The namespaces of a model's predict() methods. Stored with it, they load in a new session.
predict_homes <- function(model) {
  if (class(model)[1] %in% c("lm", "glm")) {
    return(list(environment(stats::lm)))
  }
  methods <- lapply(.class2(model), utils::getS3method, f = "predict", optional = TRUE)
  lapply(Filter(is.function, methods), environment)
}

# Where the user called cpstat from.
user_frame <- function() {
  for (i in seq_len(sys.nframe())) {
    if (identical(environment(sys.function(i)), topenv())) {
      return(sys.frame(sys.parents()[i]))
    }
  }
}

# Where the variables of the model's call are: with its formula, or else with the user.
call_environment <- function(model) {
  formula <- terms_of(model) %||% attempt(stats::formula(model))
  # mgcv forgets where its formula was written.
  home <- (if (!inherits(model, "gam")) attr(formula, ".Environment")) %||% user_frame()
  env <- new.env(parent = home)
  absent <- Filter(function(name) !exists(name, home), all.vars(call_of(model)))
  copy_variables(absent, user_frame(), env)
  env
}

# Arguments that have a value for each training row, or hold other rows.
row_arguments <- c(
  "weights", "offset", "subset", "case.weights", "strata", "base_margin", "etastart", "mustart",
  "foldid", "inbag", "AR.start", "eval_set"
)
# These only report on other rows.
watched_arguments <- c("xtest", "ytest", "evals")
data_arguments <- c("data", "x", "y", "dependent.variable.name")

# `d$w`, `d[["w"]]`, `d[rows, "w"]` and `d$w[rows]` as `w`.
over_columns <- function(code, columns) {
  if (!is.call(code)) {
    return(code)
  }
  if (function_name(code) %in% c("$", "[[", "[")) {
    last <- code[[length(code)]]
    named <- is_string(last) || function_name(code) == "$"
    if (named && as.character(last) %in% columns) {
      return(as.name(last))
    }
    inner <- if (!named && length(code) == 3) over_columns(code[[2]], columns)
    if (is.name(inner) && as.character(inner) %in% columns) {
      return(inner)
    }
    return(code)
  }
  as.call(c(code[[1]], lapply(as.list(code)[-1], over_columns, columns)))
}

# The value of code that only looks things up; anything else might have effects, or take long.
read_safely <- function(code, env) {
  readers <- c(
    "$", "[[", "[", "(", "-", "+", "==", ">", "<", ":", "c", "log", "log1p", "log10", "sqrt",
    "factor", "as.factor", "as.numeric", "as.integer"
  )
  functions <- vapply(calls_in(code), function_name, "")
  if (!is.null(code) && all(functions %in% readers)) attempt(eval(code, env))
}

per_row_argument <- function(name, code, data, env) {
  code <- over_columns(code, names(data))
  others <- lapply(setdiff(all.vars(code), names(data)), get0, env)
  names_columns <- length(others) < length(all.vars(code))
  values <- if (names_columns) others else list(attempt(eval(code, env)))
  is_rows <- function(value) {
    if (is.list(value)) {
      !is.object(value) || is.data.frame(value)
    } else {
      is.atomic(value) &&
        length(value) > 1
    }
  }
  lost <- !names_columns && !is.null(code) && any(vapply(others, is.null, NA))
  if (lost || any(vapply(values, is_rows, NA))) {
    abort(
      "The model's argument `", name, "` belongs to the rows that it was fitted on, so cpstat ",
      "cannot cut it to other rows. Make it a column of the data, and name that in the call; or ",
      "leave it out."
    )
  }
  code
}

# The model's `call` without its data, an `env` with the present values of its variables, and the
# `columns` that its other arguments read.
own_call <- function(model, adapter, data, env) {
  call <- call_of(model)
  f <- if (!is.null(call)) fitting_function(call[[1]], model, env)
  if (!is.function(f) || any(grepl("^\\.\\.(\\.|[0-9]+)$", all.names(call)))) {
    abort(
      "This model did not keep a call that can be repeated, so it cannot be refitted. Fit it by ",
      "a direct call, or give r_learner() a function that fits it."
    )
  }
  call <- match.call(f, call)
  if (!is.null(call$evals) && !is.null(call$early_stopping_rounds)) {
    abort(
      "This booster stops early on the rows in `evals`, which would shape every refit. Fix ",
      "`nrounds`, or use xgboost() with a share as `eval_set`."
    )
  }
  formula_name <- c(only(c("formula", "fixed", "form", "model"), names(call)), "formula")[1]
  call <- call[!names2(call) %in% c(formula_name, data_arguments, watched_arguments)]
  call[names(adapter$arguments)] <- adapter$arguments
  columns <- NULL
  for (name in intersect(names(call), row_arguments)) {
    call[name] <- list(per_row_argument(name, call[[name]], data, env))
    columns <- union(columns, intersect(all.vars(call[[name]]), names(data)))
  }
  frozen <- enclosure(call, env, columns)
  if (is.name(call[[1]])) frozen[[as.character(call[[1]])]] <- f
  formula <- adapter[["formula"]]
  if (!is.null(formula)) {
    list2env(as.list(enclosure(formula, environment(formula), names(data))), frozen)
    environment(formula) <- frozen
  }
  list(
    call = call, env = frozen, columns = columns, formula = formula, formula_name = formula_name,
    has_variables = !all(vapply(as.list(frozen), is.function, NA))
  )
}

# The package need not be attached.
fitting_function <- function(code, model, env) {
  if (!is.name(code)) {
    return(attempt(eval(code, env)))
  }
  found <- lapply(c(env, predict_homes(model)), get0, x = as.character(code), mode = "function")
  Find(is.function, found)
}

# What a model records of its settings, none of which depends on its rows.
settings_of <- function(model) {
  params <- attr(model, "params")
  from_rows <- c("seed", "nthread", "num_class", "objective")
  widths <- attr(terms_of(model), "dataClasses")
  recorded <- c("ntree", "mtry", "num.trees", "min.node.size", "max.depth", "splitrule", "decay")
  c(
    as.list(widths[startsWith(widths %||% character(), "nmatrix")]),
    lapply(stats::setNames(nm = recorded), part_of, model = model),
    if (inherits(model, "rpart")) model$control[c("cp", "minsplit", "minbucket", "maxdepth")],
    if (inherits(model, "loess")) model$pars[c("span", "degree")],
    if (inherits(model, "glmnet")) list(lambda = model$lambda),
    if (inherits(model, "xgb.Booster")) params[except(names(params), from_rows)],
    if (inherits(model, "xgb.Booster") && is.null(call_of(model)$early_stopping_rounds)) {
      list(nrounds = xgboost::xgb.get.num.boosted.rounds(model))
    },
    if (inherits(model, "gam")) smooth_sizes(model),
    list(link = family_of(model)$link)
  )
}

smooth_sizes <- function(model) {
  smooths <- Filter(function(smooth) !inherits(smooth, "random.effect"), model$smooth)
  stats::setNames(lapply(smooths, `[[`, "bs.dim"), vapply(smooths, `[[`, "", "label"))
}

# A call is evaluated with its variables as they are now, as after a loop over a setting.
require_same_settings <- function(refitted, model) {
  now <- settings_of(refitted)
  before <- settings_of(model)
  differs <- function(name) !isTRUE(all.equal(now[[name]], before[[name]]))
  if (length(changed <- Filter(differs, only(names(before), names(now))))) refuse_changed(changed)
}

refuse_changed <- function(what, or = NULL) {
  abort(
    "The model's call no longer makes this model: ", quoted(what), " comes out differently, ",
    "since a variable in the call has changed", or, ". Fit it again, with the value written out."
  )
}

# glmnet does not record `alpha`, but on its own rows the same call gives the same coefficients.
require_same_path <- function(plan, table) {
  path_of <- function(model) part_of(model, "glmnet.fit") %||% model
  before <- path_of(plan$model)
  if (inherits(before, "glmnet") && before$nobs == nrow(table)) {
    now <- path_of(attempt(refitted_model(plan, table, 1))$model)
    same <- function(part) isTRUE(all.equal(now[[part]], before[[part]], tolerance = 1e-3))
    if (isTRUE(all.equal(now$nulldev, before$nulldev)) && !same("beta")) {
      refuse_changed("beta", or = ", or these columns are not as they were in its matrix")
    }
  }
}

refit_by_call <- function(own, inputs, data) {
  env <- list2env(as.list(data)[own$columns], parent = own$env)
  call <- own$call
  if (is.null(inputs)) {
    formula <- without_constant_terms(own$formula, data)
    # First, since a generic may dispatch on it.
    first <- stats::setNames(list(`environment<-`(formula, env)), own$formula_name)
    call <- as.call(append(as.list(call), first, after = 1))
    given <- list(data = data)
  } else {
    given <- inputs(data, attr(data, "outcome"))
  }
  for (name in names(given)) {
    env[[paste0(".", name)]] <- given[[name]]
    call[[name]] <- as.name(paste0(".", name))
  }
  eval(call, env)
}

# A factor whose other levels are all in the held-out rows has no contrast, and stops most fits.
without_constant_terms <- function(formula, data) {
  is_constant <- function(x) kind_of(x) == "categories" && length(unique(x[!is.na(x)])) < 2
  columns <- lapply(intersect(all.vars(formula[[3]]), names(data)), as.name)
  variables <- c(columns, factor_terms(formula))
  constant <- Filter(function(code) is_constant(eval(code, data, environment(formula))), variables)
  labels <- if (length(constant)) attr(stats::terms(formula), "term.labels")
  for (term in lapply(labels[!grepl("|", labels, fixed = TRUE)], str2lang)) {
    if (any(all.vars(term) %in% unlist(lapply(constant, all.vars)))) {
      formula <- stats::update.formula(formula, bquote(. ~ . - .(term)))
    }
  }
  formula
}
