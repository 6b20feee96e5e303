test_that("lm gives what scikit-learn's least squares gives", {
  ends <- function(learner) {
    as.data.frame(predict_interval(cv_plus(y ~ a + site, train, learner, random_state = 1), test))
  }
  expect_equal(ends(lm_learner()), ends(sklearn("linear_model.LinearRegression")))
})

test_that("a glm's probability is that of the second level, in any order of levels", {
  fit_glm <- function(x, y) glm(y ~ ., binomial, cbind(x, y = y))
  logistic <- r_learner(fit_glm, function(model, x) predict(model, x, type = "response"))
  for (levels in list(c("up", "down"), c("down", "up"))) {
    y <- factor(ifelse(train$y > 0, "up", "down"), levels)
    found <- predict_proba(fit(logistic, x = train[1:2], y = y), test)
    expect_identical(colnames(found), levels)
    expect_equal(found[, 2], unname(predict(fit_glm(train[1:2], y), test, type = "response")))
  }
  on_link_scale <- r_learner(fit_glm, function(model, x) predict(model, x))
  expect_error(inductive_cp(y > 0 ~ a, train, on_link_scale), 'type = "response"')
})

test_that("ranger is a learner, seeded by the predictor and leaving R's stream alone", {
  skip_if_not_installed("ranger")
  learner <- r_learner(
    function(x, y) ranger::ranger(x = x, y = y, num.trees = 30, probability = TRUE),
    function(model, x) predict(model, x, num.threads = 1)$predictions
  )
  withr::local_seed(1)
  stream <- .Random.seed
  model <- inductive_cp(label ~ a + b, train, learner, random_state = 1)
  expect_identical(p_values(update(model), test), p_values(model, test))
  expect_identical(.Random.seed, stream)
  expect_gt(mean(predict(model, test) == test$label), 0.6)
})

test_that("an R forest is the one that follows set.seed()", {
  skip_if_not_installed("randomForest")
  own <- withr::with_seed(5, randomForest::randomForest(train[1:3], train$y, ntree = 30))
  fitted <- fit(r_forest_regressor(ntree = 30, random_state = 5), x = train[1:3], y = train$y)
  expect_equal(predict(fitted, test), unname(predict(own, test)))
  expect_equal(rowMeans(predict_trees(fitted, test)), predict(fitted, test))
  model <- forest_oob(label ~ a + b + site, train, r_forest_classifier(ntree = 40))
  expect_gt(evaluate(model, test)$coverage, 0.75)
})

grow <- function(..., data = train) {
  randomForest::randomForest(y ~ a + b + site, data, ntree = 40, keep.inbag = TRUE, ...)
}

test_that("a fitted randomForest is adopted with its own out-of-bag errors", {
  skip_if_not_installed("randomForest")
  withr::local_seed(1)
  own <- grow()
  model <- forest_oob(y ~ a + b + site, train, own)
  expect_equal(model$errors, unname(abs(train$y - own$predicted)))
  reordered <- transform(test, site = factor(site, c("s", "n")))
  expect_equal(predict(model, reordered), unname(predict(own, test)))

  both <- randomForest::combine(own, grow())
  trees <- predict(both, train, predict.all = TRUE)$individual
  rebuilt <- rowSums(trees * (both$inbag == 0)) / rowSums(both$inbag == 0)
  expect_equal(update(model, estimator = both)$errors, unname(abs(train$y - rebuilt)))

  expect_error(update(model, estimator = grow(corr.bias = TRUE)), "corr.bias")
  expect_error(update(model, data = train[200:1, ]), "not the rows")
  expect_error(update(model, estimator = randomForest::randomForest(y ~ a, train)), "keep.inbag")
  expect_error(cv_plus(y ~ a + b + site, train, r_learner(own)), "already fitted")
  expect_identical(calibrate(jackknife_plus_ab(own), y ~ a + b + site, train)$errors, model$errors)
})

test_that("randomForest's limits are named, and uneven bags void the guarantee", {
  skip_if_not_installed("randomForest")
  grown <- function(rows) forest_oob(y ~ a + site, rows, r_forest_regressor(ntree = 30))
  expect_error(grown(transform(train, a = replace(a, 1:3, NA))), "missing or infinite in 3 rows")
  expect_error(grown(transform(train, site = factor(1:100))), "at most 53")
  withr::local_seed(1)
  uneven <- grow(weights = rep(c(1, 3), 100))
  expect_warning(model <- forest_oob(y ~ a + b + site, train, uneven), "more often than others")
  expect_identical(predict_interval(model, test)$guarantee$kind, "none")
})

test_that("an R learner can end a scikit-learn pipeline", {
  scaled <- sklearn("pipeline.make_pipeline", sklearn("StandardScaler"), lm_learner())
  expected <- unname(predict(lm(y ~ a + b, train), test))
  expect_equal(predict(fit(scaled, y ~ a + b, train), test), expected)
})

test_that("each kind of fitted ranger forest is adopted, on its own rows only", {
  skip_if_not_installed("ranger")
  adopt <- function(formula, ..., data = train) {
    own <- ranger::ranger(formula, data, num.trees = 40, keep.inbag = TRUE, seed = 1, ...)
    expect_error(forest_oob(formula, data[200:1, ], own), "not the rows")
    relabelled <- transform(data, y = rev(y), label = rev(label))
    expect_error(forest_oob(formula, relabelled, own), "not the rows")
    list(own = own, model = forest_oob(formula, data, own))
  }
  numbers <- adopt(y ~ a + b + site)
  expect_equal(numbers$model$errors, abs(train$y - numbers$own$predictions))
  expect_equal(predict(numbers$model, test), predict(numbers$own, test)$predictions)

  for (data in list(train, transform(train, label = 7 - as.integer(label)))) {
    chances <- adopt(label ~ a + b, probability = TRUE, data = data)
    own <- chances$own$predictions
    columns <- if (is.factor(data$label)) levels(data$label) else unique(data$label)
    if (!is.null(colnames(own))) columns <- colnames(own)
    expect_equal(chances$model$errors, 1 - own[cbind(1:200, match(data$label, columns))])
  }
  votes <- adopt(label ~ a + b)
  expect_gt(mean(predict(votes$model, test) == predict(votes$own, test)$predictions), 0.9)
  expect_error(forest_oob(y ~ a, train, ranger::ranger(y ~ a, train)), "keep.inbag = TRUE")
})

test_that("calibrate() takes fitted models of either language", {
  line <- lm(y ~ a + b, train)
  expected <- sort(unname(abs(test$y - predict(line, test))))
  for (fitted in list(r_learner(line), fit(sklearn("LinearRegression"), y ~ a + b, train))) {
    expect_equal(calibrate(inductive_cp(fitted), y ~ a + b, test)$calibration_scores, expected)
  }
  expect_error(calibrate(inductive_cp(ridge()), y ~ a, test), "needs a fitted estimator")
})

test_that("a function of probabilities sees which column is which", {
  score <- function(p) cbind(high = 1 - p[, "high"], low = 1 - p[, "low"], mid = 1 - p[, "mid"])
  model <- inductive_cp(label ~ a + b, train, bayes(), random_state = 1)
  expect_identical(p_values(update(model, nonconformity = score), test), p_values(model, test))
  reordered <- function(p) score(p)[, 3:1]
  expect_identical(p_values(update(model, nonconformity = reordered), test), p_values(model, test))
})

test_that("R code runs serially whatever n_jobs is, and never on a cluster", {
  serial <- cross_cp(y ~ a, train, lm_learner(), n_folds = 3, random_state = 1)
  expect_warning(parallel <- update(serial, n_jobs = 2), "one at a time")
  expect_identical(p_values(parallel, test), p_values(serial, test))
  expect_error(compare(list(serial), y ~ a, train, scheduler = "unused"), "cannot run R")
})

test_that("a comparison of R learners resumes from its checkpoint", {
  path <- withr::local_tempfile()
  run <- function(n) {
    compare(inductive_cp(lm_learner()), y ~ log(a + 9), train, n_splits = n, checkpoint = path)
  }
  first <- run(2)
  second <- run(3)
  expect_equal(second$n_resumed, 2)
  # The first split is always fitted again, so only its times may differ.
  untimed <- !endsWith(names(first$runs), "_seconds")
  expect_identical(second$runs[1, untimed], first$runs[1, untimed])
  expect_identical(second$runs[2, ], first$runs[2, ])
})

test_that("set.seed() governs everything that has no random_state", {
  folds <- sklearn("model_selection.KFold", 3, shuffle = TRUE)
  draws <- list(
    function() predict(inductive_cp(y ~ a, train, forest(3)), test),
    function() cv_plus(y ~ a, train, ridge(), splitter = folds)$errors,
    function() predict(recalibrated_cp(y ~ a, train, cross_cp(ridge(), n_folds = 2)), test),
    function() predict(fit(forest(3), y ~ a, train), test),
    function() compare(list(inductive_cp(ridge())), y ~ a, train, n_splits = 2)$runs$size,
    function() conformal_p_values(1:9, 1:5, smooth = TRUE),
    function() merge_p_values(c(0.1, 0.2), "randomised_mean"),
    function() evidence_from_scores(1:19, 1:30)$p_values
  )
  for (draw in draws) {
    expect_identical(withr::with_seed(1, draw()), withr::with_seed(1, draw()))
    expect_false(identical(withr::with_seed(1, draw()), withr::with_seed(2, draw())))
  }
})

test_that("compare() takes a list of splits of its training rows", {
  halves <- cross_cp(ridge(), splitter = list(list(1:50, 51:100)))
  expect_equal(nrow(compare(halves, y ~ a, train, n_splits = 2)$runs), 2)
})
