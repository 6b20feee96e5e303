# Runs `code` in a new R process, in `folder`, and returns what it printed.
run_r <- function(code, folder = withr::local_tempdir(), env = character()) {
  writeLines(deparse(substitute(code)), script <- file.path(folder, "script.R"))
  libraries <- paste(.libPaths(), collapse = .Platform$path.sep)
  # Reading the pipes to their end is what a lingering worker would stall.
  done <- processx::run(
    file.path(R.home("bin"), "Rscript"), script,
    wd = folder, env = c("current", R_LIBS = libraries, R_TESTS = "", env),
    error_on_status = FALSE, stderr_to_stdout = TRUE, timeout = 240
  )
  if (done$status != 0) stop(done$stdout)
  done$stdout
}

start_reference <- function(...) {
  status <- cpstat_status()
  processx::process$new(
    status$python, c(normalizePath(test_path("reference.py")), ...),
    env = c("current", PYTHONPATH = dirname(status$source), R_TESTS = ""),
    stdout = tempfile(), stderr = "2>&1"
  )
}

# reference.py prints lines of "=", a name and numbers.
reference_numbers <- function(process) {
  process$wait()
  lines <- readLines(process$get_output_file())
  if (process$get_exit_status() != 0) stop(paste(lines, collapse = "\n"))
  words <- strsplit(grep("^= ", lines, value = TRUE), " ")
  stats::setNames(lapply(words, function(w) as.double(w[-(1:2)])), vapply(words, `[`, "", 2))
}

expect_same_numbers <- function(ours, theirs, name) {
  ours <- as.double(unlist(ours))
  expect_equal(length(ours), length(theirs), label = name)
  expect_identical(is.na(ours), is.na(theirs), label = name)
  gaps <- ifelse(ours == theirs, 0, abs(ours - theirs))
  expect_lte(max(gaps, na.rm = TRUE), 1e-12, label = name)
}
