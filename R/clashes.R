# Some of cpstat's names are also those of data.table, dials, infer, future or testthat. A call that
# is plainly meant for the function that cpstat masks goes to that function.

# If the caller's call `is_foreign` and a function is masked, this returns from the caller with that
# function's answer.
forward_if <- function(is_foreign, name) {
  packages <- if (is_foreign) except(grep("^package:", search(), value = TRUE), "package:cpstat")
  has_it <- function(package) exists(name, as.environment(package), inherits = FALSE)
  if (!is.null(package <- Find(has_it, packages))) {
    call <- sys.call(sys.parent())
    call[[1]] <- call("::", as.name(sub("package:", "", package, fixed = TRUE)), as.name(name))
    answer <- call("eval", call("quote", call), parent.frame(2))
    rlang::eval_bare(call("return", answer), parent.frame())
  }
}

is_ours <- function(value) any(startsWith(class(value), "cpstat_"))
