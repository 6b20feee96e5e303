python <- reticulate::import("runpy")$run_path(test_path("api.py"))

snake_case <- function(name) reticulate::import("cpstat.advice.wording")$snake_case(name)

# What each language's habits demand. Any other difference fails.
renamed <- c(
  datasets.load = "load_dataset", load = "load_predictor", save = "save_predictor",
  apply = "apply_remedy", to_frame = "as.data.frame", to_dict = "as.list"
)
only_in_r <- c(
  "sklearn", "r_learner", "model_adapter", "fitted_models", "cpstat_status", "tidy", "glance",
  "augment"
)
# These belong to formulas and to tidymodels.
arguments_only_in_r <- c("...", "na.action", "scale", "new_data")
# R passes a fitted forest as the estimator; the other two are for predictors to call.
only_in_python <- c("from_r", "encode", "single_tree")
# R's models hold their own rows and groups.
held_by_model <- c("x", "y", "groups")

in_plots <- c("main", "xlab", "ylab", "xlim", "ylim", "col")

r_name <- function(name) if (name %in% names(renamed)) renamed[[name]] else snake_case(name)

r_arguments <- function(f) {
  lapply(formals(f), function(default) if (deparse1(default) == "") "(required)" else eval(default))
}

comparable <- function(arguments) {
  lapply(arguments[order(as.character(names(arguments)))], function(default) {
    if (length(default)) unlist(default) else is.null(default)
  })
}

expect_same_arguments <- function(ours, theirs, name) {
  ours <- ours[!names(ours) %in% arguments_only_in_r]
  names(theirs) <- sub("^X", "x", names(theirs))
  if ("formula" %in% names(ours)) {
    expect_true(all(c("data", "x", "y") %in% names(ours)), label = name)
    about_data <- c("formula", "data", "x", "y", setdiff("groups", names(theirs)))
    ours <- ours[setdiff(names(ours), about_data)]
    theirs <- theirs[setdiff(names(theirs), about_data)]
  }
  if ("newdata" %in% names(ours)) {
    names(theirs)[names(theirs) %in% c("x", "x_new")] <- "newdata"
    # A formula can find the outcome in newdata.
    if ("y" %in% names(ours) && is.null(ours$y)) theirs["y"] <- list(NULL)
  }
  expect_equal(comparable(ours), comparable(theirs), label = name, ignore_attr = !length(ours))
}

method_name <- function(method) {
  prefix <- if (method$owner == "Evidence" && startsWith(method$verb, "from_")) "evidence_"
  paste0(prefix, r_name(method$verb))
}

r_method <- function(method) {
  kind <- if (grepl("^RForest", method$owner)) "learner" else "predictor"
  classes <- c(paste0("cpstat_", c(snake_case(method$owner), "result", kind)))
  found <- lapply(classes, getS3method, f = method_name(method), optional = TRUE)
  c(Filter(is.function, found), get0(method_name(method), asNamespace("cpstat")))[[1]]
}

methods <- Filter(function(method) !method$verb %in% only_in_python, python$methods)

test_that("neither language has a name that the other lacks", {
  wanted <- c(vapply(names(python$functions), r_name, ""), vapply(methods, method_name, ""))
  from_base <- c("predict", "plot", "as.data.frame", "as.list")
  expect_setequal(c(getNamespaceExports("cpstat"), from_base), c(unname(wanted), only_in_r))
})

test_that("functions have the same arguments and defaults", {
  for (name in names(python$functions)) {
    expect_same_arguments(r_arguments(get(r_name(name))), python$functions[[name]], name)
  }
})

test_that("methods have the same arguments and defaults", {
  functions <- lapply(methods, r_method)
  for (f in unique(functions)) {
    # One R function serves every class, so it has the arguments of them all.
    served <- methods[vapply(functions, identical, NA, f)]
    theirs <- do.call(c, lapply(served, `[[`, "arguments"))
    name <- method_name(served[[1]])
    ours <- r_arguments(f)
    if (name == "apply_remedy") theirs <- theirs[!tolower(names(theirs)) %in% held_by_model]
    if (!startsWith(name, "evidence_")) ours <- ours[-1]
    ours <- ours[setdiff(names(ours), c("row.names", "optional", "which", in_plots))]
    expect_same_arguments(ours, theirs[!duplicated(names(theirs))], name)
  }
})

test_that("the version is Python's, and the source is the package's own", {
  expect_equal(as.character(packageVersion("cpstat")), reticulate::import("cpstat")$`__version__`)
  expect_equal(cpstat_status()$source, normalizePath(bundled("cpstat"), "/"))
})

test_that("nothing in R's standard packages is masked", {
  standard <- c("base", "stats", "utils", "graphics", "grDevices", "methods")
  taken <- unlist(lapply(standard, getNamespaceExports))
  expect_length(intersect(getNamespaceExports("cpstat"), taken), 0)
})
