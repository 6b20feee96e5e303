session <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  # This only declares a need. reticulate acts on it at first use, if no Python has been chosen.
  if (!reticulate::py_available()) {
    reticulate::py_require(python_requirements(), python_version = ">=3.11")
  }
}

bundled <- function(...) file.path(system.file("python", package = "cpstat"), ...)

python_requirements <- function() readLines(bundled("requirements.txt"))

# Runs on any Python, so that it can report on one that is too old or lacks libraries.
probe <- function() reticulate::py_run_file(bundled("probe.py"), local = TRUE)

library_problem <- function(found) {
  if (found$old_python) {
    return(paste0(
      "cpstat needs Python 3.11 or later, but ", found$python, " is ", found$version,
      ". Point RETICULATE_PYTHON at a newer one, and restart R."
    ))
  }
  if (length(found$lacking)) {
    needs <- unlist(found$lacking)
    return(paste0(
      "The Python at ", found$python, " lacks ", toString(needs), ". Run `", found$python,
      " -m pip install ", paste(shQuote(needs), collapse = " "), "`, or unset RETICULATE_PYTHON ",
      "so that reticulate provides a Python. Then restart R."
    ))
  }
  NULL
}

start_python <- function() {
  failed <- function(error) {
    abort(
      "Python could not be started: ", conditionMessage(error), "\nPoint RETICULATE_PYTHON at ",
      "Python 3.11 or later, or unset it so that reticulate provides one. Then restart R.",
      kind = "setup"
    )
  }
  tools <- tryCatch(probe(), error = failed)
  session$found <- tools$survey(as.list(python_requirements()))
  if (!is.null(problem <- library_problem(session$found))) abort(problem, kind = "setup")
  tryCatch(tools$load(normalizePath(bundled())), error = function(error) {
    reason <- strsplit(conditionMessage(error), "\n")[[1]][1]
    abort("cpstat's Python source could not be loaded: ", reason, kind = "setup")
  })
}

bridge <- function() {
  if (is.null(session$bridge)) {
    entry <- start_python()
    entry$connect(run_callback, serialize(run_script, NULL))
    reg.finalizer(session, function(session) session$bridge$stop_workers(), onexit = TRUE)
    session$answer <- entry$answer
    session$bridge <- entry
  }
  session$bridge
}

#' Explain the Python set-up
#'
#' Loading cpstat does not start Python; the first computation does. reticulate then uses the
#' Python named by `RETICULATE_PYTHON` or [reticulate::use_python()], or else provides one with the
#' libraries that cpstat needs. This function starts Python, and says what it found and how to fix
#' it.
#'
#' @return A list with `ok`, `problem`, the path `python` and its `version`, the versions of its
#'   `libraries`, and the folder of the Python `source`.
#' @examples
#' \donttest{
#' cpstat_status()
#' }
#' @export
cpstat_status <- function() {
  problem <- tryCatch(if (is.null(bridge())) "", cpstat_error = conditionMessage)
  found <- session$found
  status <- list(
    ok = is.null(problem), problem = problem, python = found$python, version = found$version,
    libraries = unlist(found$libraries),
    source = if (is.null(problem)) dirname(dirname(bridge()$`__file__`))
  )
  structure(status, class = "cpstat_status")
}

#' @export
print.cpstat_status <- function(x, ...) {
  writeLines(c(
    if (x$ok) "cpstat is ready." else c("cpstat cannot run.", x$problem),
    if (!is.null(x$python)) paste("Python", x$version, "at", x$python),
    if (length(x$libraries)) strwrap(toString(paste(names(x$libraries), x$libraries))),
    if (x$ok) paste("Source:", x$source)
  ))
  invisible(x)
}
