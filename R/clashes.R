# Some of cpstat's names are also those of data.table, dials, infer, future or testthat. A call that
# is plainly meant for the function that cpstat masks goes to that function.

# In a list, the masked function's answer to the caller's call; or NULL if there is no such function.
masked_answer <- function(name) {
  packages <- setdiff(grep("^package:", search(), value = TRUE), "package:cpstat")
  for (package in packages) {
    if (!is.null(f <- get0(name, as.environment(package), "function", inherits = FALSE))) {
      call <- sys.call(sys.parent())
      call[[1]] <- call("::", as.name(sub("package:", "", package, fixed = TRUE)), as.name(name))
      return(withVisible(eval(call, parent.frame(2))))
    }
  }
}

as_answered <- function(answer) if (answer$visible) answer$value else invisible(answer$value)

is_ours <- function(value) any(startsWith(class(value), "cpstat_"))
