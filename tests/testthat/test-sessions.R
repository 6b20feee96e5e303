test_that("models and results survive saveRDS and a new process", {
  skip_if_not_installed("ranger")
  skip_if_not_installed("randomForest")
  folder <- withr::local_tempdir()
  saveRDS(list(train = train, test = test), file.path(folder, "rows.rds"))
  run_r(folder = folder, {
    library(cpstat)
    library(ranger)
    rows <- readRDS("rows.rds")
    train <- rows$train
    spread <- 2
    scale_of <- function(f) spread + abs(f)
    ridge <- sklearn("Ridge")
    trees <- r_learner(
      function(x, y) ranger(x = x, y = y, num.trees = 9),
      function(model, x) predict(model, x)$predictions
    )
    models <- list(
      inductive_cp(y ~ a, train, ridge, nonconformity = function(y, f) abs(y - f) / scale_of(f)),
      inductive_cp(y ~ a, train, ridge, mondrian = function(x) x$a > spread - 2),
      inductive_cp(y ~ a, train, ridge, weights = function(x) exp(x$a / 10 / spread)),
      inductive_cp(y ~ a, train, ridge, weights = estimate_weights(train["a"], rows$test)),
      cv_plus(y ~ poly(a, spread) + site, train, trees, n_folds = 2),
      forest_oob(y ~ a + b, train, r_forest_regressor(ntree = 30)),
      forest_oob(y ~ a + b, train, ranger(y ~ a + b, train, num.trees = 30, keep.inbag = TRUE))
    )
    evidence <- evaluate(models[[5]], rows$test)
    ends <- lapply(models, function(model) predict_interval(model, rows$test)$upper)
    saved <- list(models = models, ends = ends, evidence = evidence, audit = audit(evidence))
    saveRDS(saved, "a.rds")
  })
  run_r(folder = folder, {
    library(cpstat)
    saved <- readRDS("a.rds")
    capture.output(saved$audit, saved$models)
    started <- reticulate::py_available()
    test <- readRDS("rows.rds")$test
    spread <- 100
    first <- saved$models[[1]]
    saveRDS(file = "b.rds", list(
      started = started, page = to_html(saved$audit), again = to_json(audit(saved$evidence)),
      ends = lapply(saved$models, function(model) predict_interval(model, test)$upper),
      refitted = update(first, random_state = first$seed)$calibration_scores,
      rpy2 = reticulate::py_eval("'rpy2' in __import__('sys').modules")
    ))
  })
  before <- readRDS(file.path(folder, "a.rds"))
  after <- readRDS(file.path(folder, "b.rds"))
  expect_false(after$started)
  expect_false(after$rpy2)
  expect_identical(after$ends, before$ends)
  expect_identical(after$refitted, before$models[[1]]$calibration_scores)
  expect_identical(after$again, to_json(before$audit))
  expect_identical(after$page, to_html(before$audit))
})

test_that("a model from other versions warns, or says why it cannot be restored", {
  model <- inductive_cp(y ~ a, train, ridge(), random_state = 1)
  reread <- function() unserialize(serialize(model, NULL))
  library <- reticulate::import("sklearn")
  installed <- library$`__version__`
  library$`__version__` <- "99.1"
  withr::defer(library$`__version__` <- installed)
  expect_warning(predict(reread(), test), "sklearn .*now 99.1", class = "cpstat_version_warning")
  library$`__version__` <- installed
  lost <- reread()
  assign("bytes", attr(lost, "handle")$bytes[1:500], attr(lost, "handle"))
  expect_error(predict(lost, test), "damaged.*update", class = "cpstat_restore_error")
  expect_identical(predict(update(lost), test), predict(model, test))
})

test_that("workers import the bundled source, and end with the script", {
  printed <- run_r({
    library(cpstat)
    # On a busy machine, the thread that feeds the workers outlives them.
    reticulate::py_run_string(paste(
      "from joblib.externals.loky.backend.queues import Queue",
      "import time",
      "feed = Queue._feed",
      "Queue._feed = staticmethod(lambda *parts: (feed(*parts), time.sleep(1)))",
      sep = "\n"
    ))
    before <- options()
    serial <- cross_cp(stations ~ ., quakes, sklearn("Ridge"), n_folds = 4, random_state = 1)
    stopifnot(identical(p_values(update(serial, n_jobs = 2), quakes), p_values(serial, quakes)))
    stopifnot(identical(before, options()[names(before)]))
    cat(reticulate::py_eval("[p.pid for p in __import__('multiprocessing').active_children()]"))
  })
  expect_match(printed, "^[0-9]+ [0-9]+$")
  workers <- as.integer(strsplit(printed, " ")[[1]])
  skip_if_not(dir.exists("/proc/self"))
  expect_false(any(dir.exists(file.path("/proc", workers))))
})

test_that("a script whose workers have left for want of work ends in silence", {
  printed <- run_r({
    reticulate::import("joblib")$parallel_config("loky", idle_worker_timeout = 1L)
    cpstat::cross_cp(stations ~ ., quakes, cpstat::sklearn("Ridge"), n_folds = 4, n_jobs = 2) |>
      invisible()
    # Counted in Python, since a worker that R held would keep its lock.
    working <- "len(__import__('multiprocessing').active_children()) > 0"
    while (reticulate::py_eval(working)) Sys.sleep(0.1)
  })
  expect_identical(printed, "")
})

test_that("the status explains a Python that is absent or lacks libraries", {
  status <- function(python) {
    run_r(print(cpstat::cpstat_status()), env = c(RETICULATE_PYTHON = python))
  }
  expect_match(status(file.path(tempfile(), "python")), "cannot run.*RETICULATE_PYTHON")
  skip_on_os("windows")
  bare <- withr::local_tempdir()
  processx::run(cpstat_status()$python, c("-m", "venv", "--without-pip", bare))
  expect_match(status(file.path(bare, "bin", "python")), "lacks.*pip install.*scikit-learn")
})

test_that("a term may call a function that an attached package has made an S4 generic", {
  skip_if_not_installed("Matrix")
  folder <- withr::local_tempdir()
  run_r(folder = folder, {
    library(Matrix)
    rows <- transform(quakes, day = as.Date("2020-01-01") + seq_along(mag))
    line <- lm(stations ~ mag + format(day, "%u"), rows[1:500, ])
    model <- cpstat::calibrate(line, rows[501:990, ])
    new <- rows[991:1000, ]
    saveRDS(list(model = model, new = new, own = predict(line, new)), "a.rds")
  })
  printed <- run_r(folder = folder, {
    library(cpstat)
    cat(with(readRDS("a.rds"), isTRUE(all.equal(predict(model, new), own))))
  })
  expect_identical(printed, "TRUE")
})
