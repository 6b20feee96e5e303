# What Python calls to run R code. No condition may unwind through Python, so all are sent back.
run_callback <- function(job) {
  reply <- list(value = NULL, error = NULL, warnings = list())
  keep <- function(raised) {
    reply$warnings <<- c(reply$warnings, conditionMessage(raised))
    tryInvokeRestart("muffleWarning")
  }
  tryCatch(
    withCallingHandlers(
      {
        f <- if (is.raw(job$code)) unserialize(job$code) else get(job$code, topenv())
        value <- do.call(f, lapply(job$arguments, from_python))
        reply["value"] <- list(data_to_python(value))
      },
      warning = keep
    ),
    error = function(error) {
      origin <- if (!inherits(error, "cpstat_error")) "The R code failed: "
      reply$error <<- paste0(origin, conditionMessage(error))
      reply$lacks_package <<- inherits(error, "cpstat_setup_error")
    }
  )
  # reticulate writes the generator's last state over .Random.seed on its way out, which would undo
  # with_seed(). An empty draw reads the restored state back in.
  sample.int(1, 0)
  reply
}

# Python holds an environment by a pointer, and needs its bytes only for a file of its own.
held_to_bytes <- function(held) serialize(held, NULL)

held_from_bytes <- function(bytes) unserialize(bytes)

# For the user's code or model when it runs here, outside a callback.
with_classed_errors <- function(code) {
  tryCatch(code, error = function(error) {
    if (inherits(error, "cpstat_error")) stop(error)
    abort("The R code failed: ", conditionMessage(error))
  })
}

# The R scripts that the Python package runs through rpy2.
script <- function(name) {
  if (is.null(session[[name]])) {
    functions <- new.env(parent = baseenv())
    sys.source(bundled("cpstat", "models", "forests", name), functions, keep.source = FALSE)
    session[[name]] <- functions
  }
  session[[name]]
}

# Stands in for rpy2, which gives lists without names and all numbers as doubles.
run_script <- function(name, what, ...) {
  require_package("randomForest")
  bare <- function(x) {
    if (is.list(x)) {
      unname(lapply(x, bare))
    } else if (is.character(x) || is.raw(x)) {
      x
    } else {
      as.double(x)
    }
  }
  # A forest from this session arrives already serialised.
  if (what == "as_bytes") ..1 else bare(script(name)[[what]](...))
}

with_seed <- function(seed, code) script("bridge.R")$with_seed(seed, code)
