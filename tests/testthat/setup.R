# Users have no rpy2, so these tests must not find it either.
invisible(cpstat_status())
reticulate::py_run_string("import sys; sys.modules['rpy2'] = None")
