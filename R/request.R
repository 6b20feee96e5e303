# Makes a call in Python, and raises what went wrong there as R's own conditions.
request <- function(.target, ...) {
  given <- list(...)
  named <- nzchar(names2(given))
  wire <- to_python(python_call(.target, unname(given[!named]), given[named]))
  bridge()
  reply <- session$answer(wire)
  for (raised in reply$warnings) warn(raised$text, kind = unlist(raised$kinds))
  if (!is.null(reply$error)) abort(reply$error$text, kind = reply$error$kind)
  from_python(reply$value, reply$uses_r)
}

request_with <- function(target, arguments) do.call(request, c(list(target), arguments))

operation <- function(name) paste0("cpstat.bridge.operations.", name)

call_method <- function(.owner, .name, ...) request(operation("method"), .owner, .name, ...)

# Returns `call` once Python has shown that it can be made.
validated <- function(call) {
  request(operation("validate"), call)
  call
}

# With no random_state, the seed comes from R's stream, so that set.seed() governs the result.
seed_or_draw <- function(random_state) random_state %||% sample.int(.Machine$integer.max, 1)

new_handle <- function(stored, uses_r) {
  if (!is.null(stored)) list2env(c(stored, uses_r = uses_r), parent = emptyenv())
}

# The Python object, which is rebuilt from its bytes after readRDS().
live <- function(handle) {
  bridge()
  if (!is.null(handle$whole)) make_whole(handle)
  if (reticulate::py_is_null_xptr(handle$live)) {
    rows <- if (handle$rows_apart) handle$rows
    handle$live <- request(
      "cpstat.bridge.objects.restore", handle$bytes, handle$versions, rows, as.list(handle$kept)
    )
  }
  handle$live
}

# The arguments of the function that calls this one.
own_arguments <- function(but = character()) {
  caller <- sys.parent()
  names <- except(names(formals(sys.function(caller))), c(but, "..."))
  names(names) <- names
  lapply(names, get, envir = sys.frame(caller))
}
