withr::local_seed(1)
earlier <- untidy_rows(200, 1)
held <- untidy_rows(150, 2)
later <- untidy_rows(40, 3)

# Each model with its own predictions. They are made in a process where the packages are attached,
# as a user has them, and used again in one where none is.
make_models <- quote({
  library(splines)
  library(mgcv)
  library(lme4)
  library(glmnet)
  library(randomForest)
  library(ranger)
  library(xgboost)
  library(parsnip)
  library(workflows)
  library(recipes)
  set.seed(1)
  d <- earlier
  whole <- na.omit(d)
  degree <- 2
  f <- price ~ a + y + day + stage + site + visits
  g <- update(f, sold ~ .)
  h <- update(f, band ~ .)
  design <- function(rows) model.matrix(f, model.frame(f, rows, na.action = na.pass))[, -1]
  plain <- function(rows) transform(rows[all.vars(f)[-1]], day = as.numeric(day))
  by_response <- function(m, x) predict(m, x, type = "response")
  of_no <- function(predict) function(m, x) cbind(yes = 1 - c(predict(m, x)), no = c(predict(m, x)))
  tidy_own <- function(m, x) predict(m, x)$.pred
  tidy_classes <- function(m, x) {
    found <- as.matrix(predict(m, x, type = "prob"))
    `colnames<-`(found, sub(".pred_", "", colnames(found)))
  }
  steps <- function(formula) {
    recipe(formula, d) |>
      step_date(day, features = "doy", keep_original_cols = FALSE) |>
      step_impute_median(visits) |>
      step_ns(a, deg_free = degree) |>
      step_dummy(all_nominal_predictors())
  }
  mixed <- function(m, x) predict(m, x, type = "response", allow.new.levels = TRUE)
  on_matrix <- function(m, x) predict(m, design(x), type = "response")
  cases <- list(
    lm = list(lm(update(f, . ~ . + ns(a, degree) - a), d, weights = w), predict),
    log_lm = list(lm(update(f, log(.) ~ .), d), predict),
    poisson = list(glm(update(f, count ~ . + offset(log(w))), poisson, d), by_response),
    binomial = list(glm(g, binomial, d), of_no(by_response)),
    gam = list(gam(price ~ s(a, k = 4) + y + day + stage + visits, Gamma("log"), d), by_response),
    lmer = list(lmer(price ~ a + y + scale(day) + stage + visits + (1 | site), d), mixed),
    glmer = list(glmer(sold ~ a + y + stage + visits + (1 | id), d, binomial), of_no(mixed)),
    glmnet = list(glmnet(design(whole), whole$price, lambda = 0.001), on_matrix),
    cv_glmnet = list(
      cv.glmnet(design(whole), whole$band, family = "multinomial", lambda = 1:2 / 999, nfolds = 3),
      function(m, x) on_matrix(m, x)[, , 1]
    ),
    random_forest = list(randomForest(f, whole, ntree = 20), predict),
    voting_forest = list(
      randomForest(h, whole, ntree = 21), function(m, x) unclass(predict(m, x, type = "prob"))
    ),
    ranger = list(ranger(f, d, num.trees = 20), function(m, x) predict(m, x)$predictions),
    chances = list(
      ranger(g, d, num.trees = 20, probability = TRUE), function(m, x) predict(m, x)$predictions
    ),
    xgboost = list(
      xgboost(plain(d), d$price, nrounds = 9, nthreads = 1), function(m, x) predict(m, plain(x))
    ),
    xgb_classes = list(
      xgboost(design(d), d$sold, nrounds = 9, nthreads = 1),
      of_no(function(m, x) predict(m, design(x)))
    ),
    booster = list(
      xgb.train(list(nthread = 1), xgb.DMatrix(design(d), label = log(d$price)), 9),
      function(m, x) predict(m, design(x))
    ),
    parsnip = list(fit(linear_reg(), f, d), tidy_own),
    parsnip_classes = list(fit(logistic_reg(), g, d), tidy_classes),
    workflow = list(fit(workflow(steps(f), linear_reg()), d), tidy_own),
    workflow_classes = list(
      fit(workflow(steps(h), rand_forest("classification", trees = 20)), d), tidy_classes
    )
  )
  found <- lapply(cases, function(case) {
    list(
      own = case[[2]](case[[1]], later), calibrated = calibrate(case[[1]], held),
      refitted = inductive_cp(case[[1]], earlier, random_state = 1)
    )
  })
  for (name in names(found)) {
    found[[name]]$own_refit <- cases[[name]][[2]](fitted_models(found[[name]]$refitted)$model, later)
  }
})

# A classifier's score is one minus a probability, which is how the probabilities show.
ask_models <- quote(lapply(found, function(case) {
  lapply(case[c("calibrated", "refitted")], function(model) {
    list(
      point = predict(model, later), scores = model$calibration_scores,
      p = if (model$task == "classification") p_values(model, later)
    )
  })
}))

test_that("every kind of model predicts as it does itself, also in a new process", {
  skip_without("mgcv", "lme4", "glmnet", "randomForest", "ranger", "xgboost")
  skip_without_tidymodels()
  folder <- withr::local_tempdir()
  save(earlier, held, later, make_models, ask_models, file = file.path(folder, "given.rda"))
  run_r(folder = folder, {
    library(cpstat)
    load("given.rda")
    eval(make_models)
    saveRDS(found, "models.rds")
    saveRDS(eval(ask_models), "before.rds")
  })
  run_r(folder = folder, {
    library(cpstat)
    load("given.rda")
    found <- readRDS("models.rds")
    degree <- 5
    saveRDS(eval(ask_models), "after.rds")
    again <- lapply(found, function(case) update(case$refitted)$calibration_scores)
    saveRDS(again, "again.rds")
  })
  stored <- function(name) readRDS(file.path(folder, paste0(name, ".rds")))
  before <- stored("before")
  expect_identical(stored("after"), before)
  expect_equal(stored("again"), lapply(before, function(case) case$refitted$scores))
  models <- stored("models")
  expect_length(models, 20)
  for (name in names(models)) {
    for (verb in c("calibrated", "refitted")) {
      own <- models[[name]][[if (verb == "calibrated") "own" else "own_refit"]]
      ours <- before[[name]][[verb]]
      label <- paste(name, verb)
      if (is.null(ours$p)) {
        expect_equal(unname(ours$point), as.vector(own), tolerance = 1e-12, label = label)
        next
      }
      # A tie may go either way in the last digit.
      rank <- function(chances, margin) {
        above <- outer(1 - chances + margin, ours$scores, "<=")
        unname(rowSums(above, dims = 2) + 1) / (length(ours$scores) + 1)
      }
      own <- own[, colnames(ours$p)]
      agrees <- rank(own, 1e-9) <= ours$p & ours$p <= rank(own, -1e-9)
      expect_true(all(ifelse(is.na(own), is.na(ours$p), agrees)), label = label)
      chosen <- own[cbind(seq_along(ours$point), match(ours$point, colnames(own)))]
      expect_equal(chosen, unname(apply(own, 1, max)), label = label)
    }
  }
})

test_that("a model's rows are the user's own, with no column changed", {
  skip_without("tibble", "bit64")
  rows <- tibble::as_tibble(earlier[1:40, ])
  rows$moment <- .POSIXct(1.7e9 + sqrt(1:40), "Asia/Tokyo")
  rows$wait <- as.difftime(sqrt(1:40), units = "mins")
  rows$long <- bit64::as.integer64(2)^60 + 1:40
  rows$flag <- rep(c(TRUE, NA, FALSE, TRUE), 10)
  rows$grid <- cbind(u = 1:40, v = 41:80)
  rows$items <- lapply(1:40, seq_len)
  rows$case <- hardhat::frequency_weights(1:40)
  contrasts(rows$site) <- contr.sum(3)
  columns <- setdiff(names(rows), "price")
  path <- withr::local_tempfile()
  .S3method("model_adapter", "spy", function(model, data, ...) {
    list(
      outcome = quote(price), columns = columns, predict = function(model, data) {
        saveRDS(data, path)
        data$a + 5
      },
      refit = function(model, data) structure(list(rows = data), class = "spy")
    )
  })
  spy <- structure(list(), class = "spy")
  model <- cv_plus(spy, rows, splitter = list(list(1:20, 21:40), list(21:40, 1:20)))
  expect_identical(fitted_models(model)$fold2$rows, rows[21:40, ])
  for (made in list(model, calibrate(spy, rows))) {
    predict(made, rows[c(9, 2), ])
    expect_identical(readRDS(path), rows[c(9, 2), columns])
  }
})

test_that("a model is refitted by its own call", {
  skip_without("mgcv", "lme4", "nlme")
  d <- untidy_rows(150, 4, gaps = FALSE)
  folds <- list(list(1:100, 101:150), list(51:150, 1:50), list(c(1:50, 101:150), 51:100))
  knots <- 4
  makers <- list(
    function(rows) lm(price ~ a + site, rows, weights = w, contrasts = list(site = "contr.sum")),
    function(rows) lm(price ~ poly(a, 2), rows, weights = 1 / rows$w, subset = visits > 0),
    function(rows) glm(count ~ a, poisson, rows, offset = log(w)),
    function(rows) mgcv::gam(price ~ s(a, k = knots) + stage, data = rows, weights = w),
    function(rows) lme4::lmer(price ~ a + (1 | site), rows, REML = FALSE),
    function(rows) nlme::lme(price ~ a, rows, ~ 1 | site)
  )
  for (make in makers) {
    model <- cv_plus(make(d), d, splitter = folds)
    expect_equal(coef(fitted_models(model)$fold2), coef(make(d[51:150, ])), tolerance = 1e-5)
    expect_equal(coef(fitted_models(model)$model), coef(make(d)), tolerance = 1e-5)
  }
  outside <- d$w
  expect_error(cv_plus(lm(price ~ a, d, weights = outside), d), "`weights`.*a column")
  expect_error(cv_plus(lm(price ~ a, d, subset = 1:99), d), "`subset`")
  expect_error(cv_plus(lm(d$price ~ d$a), d), "bare column names")
  expect_error(cv_plus(lm(price ~ I(a - mean(a)), d), d), "which rows")
  expect_error(calibrate(lm(price ~ I(a - mean(a)), d), later), "which rows")
})

test_that("every predictor takes a model, and gives what scikit-learn's least squares gives", {
  line <- lm(y ~ a + b, train)
  same <- sklearn("linear_model.LinearRegression")
  makers <- list(
    inductive_cp, cross_cp, bootstrap_cp, aggregated_cp, jackknife, jackknife_plus, cv_plus,
    function(...) jackknife_plus_ab(..., n_components = 30), online_cp,
    function(estimator) recalibrated_cp(cross_cp(estimator, n_folds = 3)),
    function(...) inductive_cp(..., nonconformity = "normalised"),
    function(...) inductive_cp(..., mondrian = ~site),
    function(...) inductive_cp(..., weights = ~ exp(a / 9))
  )
  for (make in makers) {
    ends <- function(...) {
      model <- suppressWarnings(update(..., data = train[1:120, ], random_state = 1))
      as.data.frame(predict_interval(model, test[1, ], 0.2))
    }
    expect_equal(ends(make(line)), ends(make(same), y ~ a + b))
  }
  full <- function(...) p_values(transductive_cp(..., random_state = 1), test[1:5, ])
  expect_equal(full(line, train), full(y ~ a + b, train, same))
  logged <- lm(log(y + 20) ~ a + b, train)
  expect_equal(full(logged, train), full(log(y + 20) ~ a + b, train, same))
  runs <- compare(list(cv_plus(line), cv_plus(same)), y ~ a + b, train, n_splits = 2)$runs
  expect_equal(runs$coverage[runs$predictor == "cv_plus"], runs$coverage[runs$predictor != "cv_plus"])
  expect_error(compare(list(cv_plus(line), cv_plus(logged)), data = train), "one outcome")
  expect_error(forest_oob(line, train), "cv_plus")
  expect_error(calibrate(line, test, nonconformity = residual(line)), "r_learner")
})

test_that("a transductive classifier refits with each label", {
  rows <- transform(train[1:60, ], up = factor(a + b / 2 + y / 9 > sin(1:60), labels = c("no", "yes")))
  full <- function(...) p_values(transductive_cp(..., random_state = 1), test[1:4, ])
  wrapped <- r_learner(function(x, y) glm(.outcome ~ ., binomial, cbind(x, .outcome = y)))
  expect_equal(full(glm(up ~ a, binomial, rows), rows), full(up ~ a, rows, wrapped))
})

test_that("classes are matched by name, however they are coded", {
  d <- untidy_rows(200, 5, gaps = FALSE)
  new <- untidy_rows(100, 6, gaps = FALSE)
  chance <- predict(glm(sold ~ a, binomial, d), new, type = "response")
  expected <- sort(unname(ifelse(new$sold == "no", 1 - chance, chance)))
  codings <- list(
    identity, function(sold) sold == "yes", function(sold) as.double(sold == "no"),
    function(sold) factor(sold, c("no", "yes"))
  )
  for (code in codings) {
    model <- glm(sold ~ a, binomial, transform(d, sold = code(sold)))
    expect_equal(calibrate(model, transform(new, sold = code(sold)))$calibration_scores, expected)
  }
  model <- glm(sold ~ a, binomial, d)
  for (code in list(as.character, codings[[4]])) {
    expect_equal(calibrate(model, transform(new, sold = code(sold)))$calibration_scores, expected)
  }
  expect_error(calibrate(model, transform(new, sold = toupper(sold))), "knows its classes as")
  expect_error(calibrate(glm(band ~ a, binomial, d), new), "two classes")
})

test_that("a level that a fold lacks stops nothing, and a new one is reported", {
  d <- untidy_rows(60, 7, gaps = FALSE)
  d$site <- factor(replace(as.character(d$site), 1, "rare"))
  d$kind <- c("odd", rep("usual", 59))
  d$visits <- pmin(d$visits, 4) + 5 * (1:60 == 1)
  model <- jackknife_plus(lm(price ~ a + site + kind + factor(visits), d), d)
  without <- lm(price ~ a + site + factor(visits), d[-1, ])
  commonest <- names(which.max(table(as.character(d$site[-1]))))
  standing_in <- transform(d[1, ], site = commonest, visits = min(d$visits))
  expect_equal(model$errors[1], abs(d$price[1] - unname(predict(without, standing_in))))
  new <- transform(d[2:3, ], site = c("nort", "north"))
  expect_warning(found <- predict(model, new), "nort", class = "cpstat_level_warning")
  expect_equal(found[2], predict(model, new[2, ]))
  expect_warning(predict(model, transform(d[2, ], visits = 77)), "visits.*77")
})

test_that("a mixed model is calibrated on new groups, and refuses its own", {
  skip_without("lme4")
  mixed <- lme4::lmer(price ~ a + (1 | id), earlier)
  model <- expect_no_warning(calibrate(mixed, held, groups = ~id))
  expect_equal(model$n_calibration, length(unique(held$id)))
  expect_equal(predict(model, later), unname(predict(mixed, later, re.form = NA)))
  known <- transform(held, id = sub("p2", "p1", id))
  expect_error(calibrate(mixed, known, groups = "id"), "trained on \\d+ of these groups")
  expect_output(print(evaluate(model, known)), "trained on")
  folded <- suppressMessages(cv_plus(mixed, earlier, n_folds = 3, groups = "id"))
  seen <- lapply(fitted_models(folded)[-1], function(fit) levels(fit@flist$id))
  expect_true(all(table(unlist(seen)) == 2))
  wrapped <- r_learner(function(x, y) lme4::lmer(y ~ a + (1 | id), cbind(x, y = y)))
  by_hand <- inductive_cp(price ~ a + id, earlier, wrapped, groups = "id", random_state = 1)
  native <- inductive_cp(mixed, earlier, groups = "id", random_state = 1)
  expect_equal(by_hand$calibration_scores, native$calibration_scores)
})

test_that("a model's own training rows are refused", {
  skip_without("lme4", "glmnet", "xgboost", "ranger")
  skip_without_tidymodels()
  d <- untidy_rows(200, 8, gaps = FALSE)
  x <- as.matrix(d[c("a", "y")])
  trees <- parsnip::boost_tree("regression", trees = 3)
  models <- list(
    lm(price ~ a, d), glm(sold ~ a, binomial, d), lme4::glmer(sold ~ a + (1 | site), d, binomial),
    glmnet::glmnet(x, d$price, lambda = 0.1), xgboost::xgboost(x, d$sold, nrounds = 2),
    ranger::ranger(price ~ a, d, num.trees = 20), fit(parsnip::linear_reg(), price ~ a, d),
    fit(workflows::workflow(price ~ a + site, trees), d)
  )
  for (model in models) {
    expect_error(calibrate(model, d), "trained on some or all")
    expect_no_error(calibrate(model, held))
  }
})

test_that("a matrix's columns are made again from the table, or named if they cannot be", {
  skip_without("glmnet")
  d <- untidy_rows(200, 9, gaps = FALSE)
  new <- transform(untidy_rows(100, 10, gaps = FALSE), site = as.character(site))
  new <- new[new$site != "east", ]
  as_trained <- transform(new, site = factor(site, levels(d$site)))
  for (f in c(~ 0 + site + a:site + log(w), ~ stage * a + I(a^2) + factor(pmin(visits, 2)))) {
    net <- glmnet::glmnet(model.matrix(f, d), d$price, lambda = 0.001)
    expected <- as.vector(predict(net, model.matrix(f, as_trained)))
    expect_equal(unname(predict(calibrate(net, new), new)), expected)
  }
  x <- model.matrix(~ poly(a, 2), d)
  outcome <- d$price
  net <- glmnet::glmnet(x, outcome, lambda = 0.1)
  expect_error(calibrate(net, new), "poly.*cannot make")
  expect_s3_class(calibrate(net, x = x[1:50, ], y = held$price[1:50]), "cpstat_predictor")
  net <- glmnet::glmnet(as.matrix(d[c("a", "y")]), outcome, lambda = 0.1)
  expect_error(calibrate(net, new), "Name it with a formula")
  expect_identical(calibrate(net, price ~ ., new)$y, calibrate(net, new[c("a", "y", "price")])$y)
  expect_error(calibrate(glmnet::glmnet(x, outcome), new), "single `lambda`")
  rate <- glmnet::glmnet(cbind(a = d$a, y = d$y), d$count, "poisson", offset = log(d$w), lambda = 0)
  expected <- predict(glm(count ~ a + y + offset(log(w)), poisson, d), new, type = "response")
  expect_equal(predict(calibrate(rate, new), new), expected, tolerance = 1e-4)
  expect_equal(predict(cv_plus(rate, d, n_folds = 2), new), expected, tolerance = 1e-4)
})

test_that("a fitted forest needs no formula for its bags or its trees", {
  skip_without("ranger")
  trees <- ranger::ranger(y ~ a + b, train, num.trees = 40, keep.inbag = TRUE, seed = 1)
  expect_equal(forest_oob(trees, train)$errors, abs(train$y - trees$predictions))
  spread <- calibrate(trees, test, nonconformity = "tree_spread")
  expect_gt(sd(predict_interval(spread, test)$widths), 0)
})

test_that("a stored predictor keeps its R models, which need trust", {
  path <- withr::local_tempfile()
  line <- lm(y ~ a + site, train)
  for (model in list(calibrate(line, test), cv_plus(line, train, n_folds = 3))) {
    save_predictor(model, path)
    expect_error(load_predictor(path), "trust")
    expected <- predict_interval(model, test)$upper
    expect_identical(predict_interval(load_predictor(path, "R"), test)$upper, expected)
  }
})

test_that("what is not supported is called by its name", {
  skip_without("survival", "MASS")
  lung <- survival::lung
  stored <- transform(lung, span = survival::Surv(time, status))
  expect_error(inductive_cp(survival::Surv(time, status) ~ age, lung, lm_learner()), "Surv\\(\\)")
  expect_error(inductive_cp(span ~ age, stored, ridge()), "Surv\\(\\)")
  expect_error(inductive_cp(x = lung["age"], y = stored$span, estimator = ridge()), "Surv\\(\\)")
  expect_error(calibrate(survival::coxph(survival::Surv(time, status) ~ age, lung), lung), "Surv")
  expect_error(calibrate(lm(cbind(a, b) ~ y, train), test), "several columns")
  expect_error(calibrate(kmeans(train[1:2], 2), test), "model_adapter")
  expect_error(calibrate(lm(log(price) ~ a, earlier), price ~ ., held), 'scale = "original"')
  expect_error(calibrate(lm(price ~ a, earlier), price ~ y, held), "its own predictors")
  expect_error(calibrate(lm(price ~ a, earlier), held["a"]), "no column for the model's outcome")
  expect_error(calibrate(lm(price ~ a, earlier), held["price"]), 'lacks 1 .*"a"')
  expect_error(inductive_cp(y ~ a + offset(b), train, ridge()), "model's own formula")
  wide <- train["y"]
  wide$grid <- as.matrix(train[c("a", "b")])
  scores <- function(...) inductive_cp(..., ridge(), random_state = 1)$calibration_scores
  expect_equal(scores(y ~ grid, wide), scores(y ~ a + b, train))
})

test_that("intervals made before the whole predictor are those made by it", {
  line <- lm(price ~ a + site, earlier)
  for (score in c("auto", "signed", "upper", "lower")) {
    for (rows in list(held, transform(held, price = round(price)))) {
      model <- calibrate(line, rows, nonconformity = score)
      stored <- unserialize(serialize(model, NULL))
      ends <- function(model) {
        list(predict_interval(model, later, c(0.1, 0.3)), predict_interval(model, later, delta = 0.1))
      }
      before <- ends(model)
      expect_false(is.null(attr(model, "handle")$whole))
      # Any mention of smoothing goes to the whole predictor.
      whole <- function(...) as.data.frame(ask_about(model, "predict_interval", later, list(...)))
      expect_identical(whole(smooth = FALSE, delta = 0.1), as.data.frame(before[[2]]))
      expect_identical(whole(smooth = FALSE)$upper, before[[1]]$upper[1:40])
      expect_identical(request(operation("afresh"), model)$calibration_scores, model$calibration_scores)
      expect_identical(ends(stored)[[1]]$lower, before[[1]]$lower)
      expect_identical(evaluate(stored, later)$p_values, evaluate(model, later)$p_values)
    }
  }
})

test_that("coverage is as promised with gaps, rare levels and a transformed outcome", {
  withr::local_seed(1)
  rows <- function(n) {
    d <- data.frame(a = rnorm(n), kind = sample(letters[1:9], n, TRUE, 2^-(1:9)))
    d$y <- exp(d$a + match(d$kind, letters) + rnorm(n))
    transform(d, a = replace(a, a > 1.3, NA))
  }
  runs <- replicate(300, suppressWarnings({
    model <- calibrate(lm(log(y) ~ a + kind, rows(30)), rows(45))
    new <- rows(50)
    ends <- predict_interval(model, new, 0.2, scale = "original")
    n <- model$n_calibration
    mean(ends$lower <= new$y & new$y <= ends$upper, na.rm = TRUE) - ceiling(0.8 * (n + 1)) / (n + 1)
  }))
  expect_lt(abs(mean(runs)), 4 * sd(runs) / sqrt(300))
})

test_that("sorting a data.table in place changes no predictor and no evidence", {
  skip_without("data.table")
  rows <- data.table::as.data.table(held)
  new <- data.table::as.data.table(later)
  line <- lm(price ~ a, earlier)
  model <- calibrate(line, rows, random_state = 1)
  data.table::setorder(rows, a)
  evidence <- evaluate(model, new)
  data.table::setorder(new, a)
  expected <- evaluate(calibrate(line, held, random_state = 1), later)
  expect_identical(evidence$p_values, expected$p_values)
  expect_identical(update(model)$calibration_scores, model$calibration_scores)
  strata <- function(x) tidy(check_conditional_coverage(x, ~ I(price > 5)), part = "subgroups")
  expect_identical(strata(evidence), strata(expected))
})

test_that("a booster of a sparse matrix gets its zeros as gaps", {
  skip_without("xgboost", "Matrix")
  d <- untidy_rows(200, 11, gaps = FALSE)
  new <- untidy_rows(60, 12, gaps = FALSE)
  for (make in list(Matrix::sparse.model.matrix, model.matrix)) {
    design <- function(rows) make(~ 0 + a + site + visits, rows)
    stored <- xgboost::xgb.DMatrix(design(d), label = d$price, nthread = 1)
    boosters <- list(
      xgboost::xgboost(design(d), d$price, nrounds = 9, nthreads = 1),
      xgboost::xgb.train(list(nthread = 1), stored, 9, evals = list(a = stored), verbose = 0)
    )
    for (booster in boosters) {
      own <- unname(predict(booster, design(new)))
      expect_equal(predict(calibrate(booster, price ~ ., new), new), own)
      expect_equal(predict(cv_plus(booster, price ~ ., d, n_folds = 2), new), own, tolerance = 1e-5)
      expect_equal(predict(calibrate(booster, x = design(new), y = new$price), design(new)), own)
    }
  }
  gone <- (function(x) xgboost::xgboost(x, d$price, nrounds = 9, nthreads = 1))
  expect_error(calibrate(gone(Matrix::sparse.model.matrix(~ site + a, d)), new), "sparse matrix")
})

test_that("a refit is the same model, or is refused", {
  skip_without("rpart", "mgcv", "lme4", "nlme", "nnet")
  d <- untidy_rows(150, 13, gaps = FALSE)
  pruned <- rpart::prune(rpart::rpart(price ~ a + y, d, cp = 0, minsplit = 2), cp = 0.02)
  expect_equal(predict(cv_plus(pruned, d, n_folds = 2), later), unname(predict(pruned, later)))
  makers <- alist(
    lm(price ~ poly(a, k), d), rpart::rpart(price ~ a, d, maxdepth = k),
    mgcv::gam(price ~ s(a, k = k), data = d)
  )
  for (code in makers) {
    k <- 3
    model <- eval(code)
    k <- 5
    expect_error(cv_plus(model, d), "a variable in the call has changed")
  }
  expect_error(calibrate(mgcv::gam(count ~ a, poisson, d, offset = log(w)), held), "offset\\(log")
  expect_error(cv_plus(lme4::lmer(price ~ a + (1 | site), d, offset = w), d), "in the formula")

  mixed <- nlme::lme(weight ~ Time, nlme::BodyWeight)
  new <- data.frame(Time = 9, Rat = c("new", "2"))
  expected <- c(predict(mixed, new, level = 0)[1], predict(mixed, new)[2])
  model <- cv_plus(mixed, nlme::BodyWeight, n_folds = 4, groups = ~Rat, random_state = 1)
  expect_equal(predict(model, new), unname(expected), tolerance = 1e-4)

  others <- list(
    nlme::gls(price ~ a, d), nls(price ~ k * exp(b * a), d, list(k = 1, b = 0.5)),
    withr::with_seed(1, nnet::nnet(sold ~ a, d, size = 1, trace = FALSE))
  )
  for (model in others) {
    own <- if (inherits(model, "nnet")) predict(model, later, "class") else predict(model, later)
    expect_equal(as.vector(predict(calibrate(model, held), later)), as.vector(own))
    expect_s3_class(inductive_cp(model, d), "cpstat_predictor")
  }
})

test_that("a forest with held-out rows is calibrated on those, and R's stream is left alone", {
  skip_without("ranger")
  weights <- rep(0:1, each = 100)
  trees <- ranger::ranger(label ~ a + b, train, num.trees = 31, holdout = TRUE, case.weights = weights, seed = 1)
  withr::local_seed(1)
  stream <- .Random.seed
  model <- calibrate(trees, train[weights == 0, ], random_state = 1)
  expect_identical(.Random.seed, stream)
  expect_gt(mean(predict(model, test) == predict(trees, test)$predictions), 0.95)
})

test_that("a factor in a model's formula may use a variable from outside the data", {
  edge <- 0.5
  line <- lm(y ~ factor(a > edge) + b, train)
  models <- list(calibrate(line, test), cv_plus(line, train, n_folds = 2))
  expected <- unname(predict(line, test))
  edge <- 99
  for (model in models) expect_equal(expect_no_warning(predict(model, test)), expected)
})

test_that("a term that takes a quantile of its batch is refused, wherever it stands", {
  rows <- withr::with_seed(1, data.frame(a = sort(rexp(600))[sample(600)], b = rpois(600, 3)))
  rows$y <- withr::with_seed(2, 3 * rows$a + rows$b + rnorm(600))
  terms <- c("I(a > median(a))", "pmin(a, quantile(a, 0.95))", "I(b > median(b))", "I(a > mean(a))")
  for (term in terms) {
    # The first row and the last lie below every cut, so neither changes when it is alone.
    later <- rows[301:600, ]
    later[c(1, 300), c("a", "b")] <- 0
    formula <- reformulate(term, "y")
    expect_error(calibrate(lm(formula, rows[1:300, ]), later), "depends on which rows")
    expect_error(inductive_cp(formula, later, ridge()), "depends on the other rows")
  }
  line <- lm(y ~ a, rows[1:300, ])
  expect_error(calibrate(line, later, mondrian = ~ a > median(a)), "What mondrian gives a row")
  expect_error(calibrate(line, later, weights = ~ a / mean(a)), "What weights gives a row")
  expect_error(calibrate(line, later, mondrian = ~y), "names the outcome")
  weighted <- function(w) predict_interval(calibrate(line, later, weights = w), rows[1:5, ])$upper
  expect_identical(weighted(~ (a + 1) / (b + 1)), weighted(function(x) (x$a + 1) / (x$b + 1)))
})

test_that("a left-over column is the outcome only if the model predicts it", {
  skip_without("glmnet")
  rows <- untidy_rows(300, 1, gaps = FALSE)
  x <- as.matrix(rows[c("a", "y")])
  outcome <- log(rows$price)
  lasso <- glmnet::glmnet(x, outcome, lambda = 0.01)
  expect_error(cv_plus(lasso, rows[c("a", "y", "price")]), 'does not seem to predict "price"')
  expect_error(cv_plus(lasso, rows[c("a", "y", "visits")]), 'does not seem to predict "visits"')
  rows$logged <- outcome
  expect_equal(coef(fitted_models(cv_plus(lasso, rows[c("a", "y", "logged")]))$model), coef(lasso))
})

test_that("a glmnet or a booster from a loop is not refitted with the loop's last value", {
  skip_without("glmnet", "xgboost")
  rows <- untidy_rows(200, 1, gaps = FALSE)
  x <- as.matrix(rows[c("a", "y")])
  nets <- boosters <- list()
  for (i in 1:2) {
    nets[[i]] <- glmnet::glmnet(x, rows$price, alpha = i - 1, lambda = 0.5)
    boosters[[i]] <- xgboost::xgboost(x, rows$price, nrounds = 3 * i, nthreads = 1)
  }
  expect_error(cv_plus(nets[[1]], rows, n_folds = 2), '"beta" comes out differently')
  expect_error(cv_plus(boosters[[1]], rows, n_folds = 2), '"nrounds" comes out differently')
  expect_equal(coef(fitted_models(cv_plus(nets[[2]], rows, n_folds = 2))$model), coef(nets[[2]]))
})

test_that("chances and quantiles are for the scale that was named", {
  rows <- untidy_rows(400, 1, gaps = FALSE)
  new <- rows[1:3, ]
  signed <- function(formula) {
    calibrate(lm(formula, rows[1:200, ]), rows[201:400, ], nonconformity = "signed")
  }
  model <- signed(log(price) ~ a)
  expect_error(predict_exceedance(model, new, 5), "Say which scale threshold is on")
  expect_identical(
    predict_exceedance(model, new, 5, scale = "original"),
    predict_exceedance(model, new, log(5), scale = "model")
  )
  expect_identical(
    predict_cdf(model, new, new$price, scale = "original"),
    predict_cdf(model, new, log(new$price), scale = "model")
  )
  expect_equal(
    predict_quantiles(model, new, scale = "original"), exp(predict_quantiles(model, new))
  )
  expect_error(predict_cdf(signed(price^2 ~ a), new, -5, scale = "original"), "turned back")
  expect_error(predict_cdf(signed(1 / price ~ a), new, 5, scale = "original"), "falls as")
})

test_that("a transductive predictor tries only outcomes that the model can have", {
  rows <- untidy_rows(40, 1, gaps = FALSE)
  rows$logged <- log(rows$price)
  new <- rows[1, ]
  ends <- function(model) {
    found <- predict_interval(transductive_cp(model, rows[-1, ], grid_size = 6), new, alpha = 0.2)
    c(found$lower, found$upper)
  }
  expect_equal(ends(lm(log(price) ~ a, rows)), ends(lm(logged ~ a, rows)))
  for (model in list(glm(count ~ a, poisson, rows), glm(price ~ a, Gamma("log"), rows))) {
    expect_no_warning(found <- ends(model))
    tried <- seq(1, 2 * ceiling(found[2]))
    full <- transductive_cp(model, rows[-1, ])
    accepted <- p_values(full, new[rep(1, length(tried)), ], tried) > 0.2
    expect_identical(unname(accepted), tried >= found[1] & tried <= found[2])
  }
})

test_that("a row that has no prediction is named", {
  model <- calibrate(lm(price ~ log(w), untidy_rows(100, 1)), untidy_rows(100, 2))
  new <- untidy_rows(5, 3, gaps = FALSE)
  new$w[c(3, 5)] <- 0
  expect_error(predict_interval(model, new), "2 of 5 rows. The first is row 3")
  expect_error(predict(model, new), "2 of 5 rows. The first is row 3")
})
