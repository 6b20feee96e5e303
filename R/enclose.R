# A copy of a function that carries the present values of the variables that it uses. Otherwise a
# change to a global would alter a calibrated model, and a new session would not find it at all.
enclose <- function(f, seen = list()) {
  if (is_from_package(f)) {
    return(f)
  }
  for (pair in seen) {
    if (identical(pair$original, f)) {
      return(pair$copy)
    }
  }
  copy <- utils::removeSource(f)
  environment(copy) <- new.env(parent = home_of(environment(f)))
  in_formulas <- setdiff(formula_names(body(f)), names(formals(f)))
  used <- c(suppressWarnings(codetools::findGlobals(f)), in_formulas)
  seen <- c(seen, list(list(original = f, copy = copy)))
  copy_variables(used, environment(f), environment(copy), seen)
  copy
}

# An S4 generic, as Matrix makes of format() and mean(), dispatches through its own environment.
is_from_package <- function(f) is.primitive(f) || isS4(f) || isNamespace(environment(f))

# An enclosed function and those that it carries, leaving out any that belong to a package.
user_functions <- function(f, found = list()) {
  if (is_from_package(f) || any(vapply(found, identical, NA, f))) {
    return(found)
  }
  found <- c(found, f)
  for (value in Filter(is.function, as.list(environment(f), all.names = TRUE))) {
    found <- user_functions(value, found)
  }
  found
}

# The present values of the functions and variables that `code` uses, other than `columns`.
enclosure <- function(code, from, columns) {
  env <- new.env(parent = home_of(from))
  called <- setdiff(all.names(code), all.vars(code))
  copy_variables(c(called, setdiff(all.vars(code), columns)), from, env)
  env
}

enclose_formula <- function(formula, columns) {
  `environment<-`(formula, enclosure(formula, environment(formula) %||% globalenv(), columns))
}

# A model whose formulas and quosures carry what they use, as ns() from an attached package.
with_enclosed_formulas <- function(value, columns, depth = 9) {
  env <- attr(value, ".Environment")
  if (is.call(value) && is.environment(env)) {
    if (is_fixed(env)) {
      return(value)
    }
    # A predict() method may look there for the other variables of the model's call.
    return(`environment<-`(value, list2env(as.list(enclosure(value, env, columns)), parent = env)))
  }
  if (depth == 0 || !(is.list(value) || isS4(value)) || inherits(value, "xgb.Booster")) {
    return(value)
  }
  inner <- function(part) with_enclosed_formulas(part, columns, depth - 1)
  for (name in intersect(names(attributes(value)), c("terms", "formula", "frame"))) {
    attr(value, name) <- inner(attr(value, name))
  }
  # A long list is a forest's trees.
  if (typeof(value) != "list" || is.data.frame(value) || length(unclass(value)) > 100) {
    return(value)
  }
  parts <- lapply(unclass(value), inner)
  if (identical(unname(parts), unname(lapply(unclass(value), identity)))) {
    return(value)
  }
  `attributes<-`(parts, attributes(value))
}

is_fixed <- function(env) {
  isNamespace(env) || identical(env, baseenv()) || identical(env, emptyenv())
}

home_of <- function(env) {
  while (!is_fixed(env)) env <- parent.env(env)
  if (isNamespace(env)) env else globalenv()
}

copy_variables <- function(names, from, to, seen = list()) {
  for (name in setdiff(names, "...")) {
    env <- from
    while (!is_fixed(env) && !exists(name, env, inherits = FALSE)) env <- parent.env(env)
    # An argument that was never supplied has no value to copy.
    found <- if (!is_fixed(env)) tryCatch(list(get(name, env)), error = function(error) NULL)
    for (value in found) to[[name]] <- if (is.function(value)) enclose(value, seen) else value
  }
}

# codetools does not look inside formulas.
formula_names <- function(code) {
  if (!is.call(code)) {
    return(character())
  }
  if (identical(code[[1]], quote(`~`))) all.names(code) else unlist(lapply(code, formula_names))
}
