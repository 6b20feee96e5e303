skip_if_not_installed("randomForest")
skip_if_not_installed("ranger")

# As tibbles have them.
renumbered <- function(rows) `rownames<-`(rows, NULL)
seen <- simulate_rows(400, 5)
unseen <- simulate_rows(400, 6)
shuffled <- withr::with_seed(1, renumbered(seen[sample(400), ]))

chances <- function(model, x) predict(model, x, type = "prob")

test_that("training rows are refused: all, some, shuffled or among new ones", {
  skip_if_not_installed("kernlab")
  withr::local_seed(1)
  f <- y ~ a + b + site
  models <- list(
    r_learner(lm(f, seen)), r_learner(lm(f, seen, model = FALSE)),
    r_learner(lm(log(y + 20) ~ poly(a, 2) + b, seen)), r_learner(loess(y ~ a, seen)),
    r_learner(nls(y ~ k * a, seen, list(k = 1))),
    r_learner(kernlab::ksvm(y ~ a + b, seen), function(model, x) kernlab::predict(model, x)),
    r_learner(randomForest::randomForest(f, seen, ntree = 60)),
    randomForest::randomForest(seen[1:3], seen$y, ntree = 60, keep.inbag = TRUE),
    ranger::ranger(f, seen, num.trees = 60, keep.inbag = TRUE),
    r_learner(ranger::ranger(f, seen, num.trees = 60), function(m, x) predict(m, x)$predictions),
    fit(forest(), f, seen), fit(lm_learner(), f, seen)
  )
  within_range <- unseen[abs(unseen$a) < 2, ]
  mixed <- renumbered(rbind(within_range[1:200, ], shuffled[1:100, ]))
  for (model in models) {
    for (rows in list(seen, shuffled, shuffled[1:160, ], mixed)) {
      expect_error(calibrated(model, f, rows), "trained on some or all of these rows")
    }
    expect_equal(calibrated(model, f, renumbered(within_range))$n_calibration, nrow(within_range))
  }
})

test_that("training rows of a classifier are refused too", {
  withr::local_seed(1)
  two <- function(rows) transform(rows, label = factor(b + rnorm(400, sd = 2) > 0))
  seen <- two(seen)
  f <- label ~ a + b
  models <- list(
    r_learner(glm(f, binomial, seen)), fit(bayes(), f, seen),
    r_learner(randomForest::randomForest(f, seen, ntree = 100), chances),
    ranger::ranger(f, seen, num.trees = 100, keep.inbag = TRUE),
    ranger::ranger(f, seen, num.trees = 100, keep.inbag = TRUE, probability = TRUE)
  )
  for (model in models) {
    for (rows in list(seen, seen[sample(400, 300), ], renumbered(seen[sample(400, 300), ]))) {
      expect_error(calibrated(model, f, rows), "trained on")
    }
    expect_equal(calibrated(model, f, two(unseen))$n_calibration, 400)
  }
})

test_that("ranger's own error shows its rows, even when they are few", {
  votes <- ranger::ranger(label ~ a + b, seen[1:80, ], keep.inbag = TRUE, seed = 1)
  expect_error(calibrated(votes, label ~ a + b, seen[1:80, ]), "trained on")
  expect_equal(calibrated(votes, label ~ a + b, unseen[1:80, ])$n_calibration, 80)
})

test_that("row names show a few training rows among a classifier's new ones", {
  rows <- simulate_rows(600, 7)
  forest <- withr::with_seed(1, randomForest::randomForest(label ~ a, rows[1:300, ], ntree = 50))
  expect_error(calibrated(r_learner(forest, chances), label ~ a, rows[251:600, ]), "trained on")
})

test_that("fresh rows pass, though they are sorted, discrete or full of copies", {
  withr::local_seed(1)
  draws <- list(
    sorted = function() transform(data.frame(y = rep(0:1, each = 100)), a = y + rnorm(200)),
    cyclic = function() transform(data.frame(y = rep(0:3, 50)), a = y + rnorm(200)),
    discrete = function() transform(data.frame(a = sample(4, 200, TRUE)), y = rpois(200, a)),
    same_design = function() data.frame(a = 1:200, y = 1:200 + rnorm(200)),
    copies = function() renumbered(train[sample(200, 200, TRUE), c("a", "y")])
  )
  for (name in names(draws)) {
    rows <- draws[[name]]()
    forest <- quietly(randomForest::randomForest(y ~ a, rows, ntree = 40))
    ranged <- ranger::ranger(y ~ a, rows, num.trees = 40, keep.inbag = TRUE)
    for (model in list(r_learner(lm(y ~ a, rows)), r_learner(forest), ranged)) {
      expect_equal(quietly(calibrated(model, y ~ a, draws[[name]]()))$n_calibration, 200, label = name)
    }
  }
})

test_that("a fit function that reads the outcomes from outside is refused", {
  train <- simulate_rows(200)
  test <- simulate_rows(120, 2)
  whole <- lm(y ~ a + b, train)
  helper <- function() coef(lm(y ~ a, train))
  outcomes <- train$y
  a <- train$a
  by_slope <- function(model, x) model[2] * x$a
  leaky <- list(
    r_learner(function(x, y) lm(y ~ a + b, train)), r_learner(function(x, y) whole),
    r_learner(function(x, y) helper(), by_slope),
    r_learner(function(x, y) coef(lm(outcomes ~ a)), by_slope)
  )
  for (learner in leaky) {
    expect_error(inductive_cp(y ~ a + b, train, learner), "without being given them")
  }
  expect_error(cv_plus(y ~ a + b, train[1:120, ], leaky[[3]]), "without being given them")
  expect_error(compare(inductive_cp(leaky[[1]]), y ~ a + b, train), "without being given them")

  honest <- list(
    r_learner(function(x, y) lm(y ~ ., cbind(x[names(train)[1:2]], y = y))),
    r_learner(function(x, y) lm(formula(whole), cbind(x, y = y)))
  )
  scores <- function(learner) {
    inductive_cp(y ~ a + b, train, learner, random_state = 1)$calibration_scores
  }
  for (learner in honest) expect_equal(scores(learner), scores(lm_learner()))
  elsewhere <- inductive_cp(y ~ a + b, train, r_learner(function(x, y) lm(y ~ a + b, test)))
  expect_equal(predict(elsewhere, train), unname(predict(lm(y ~ a + b, test), train)))
})

test_that("evidence from a fitted model's training rows is a leak", {
  withr::local_seed(1)
  f <- y ~ a + b
  models <- list(
    r_learner(lm(f, seen)), fit(forest(), f, seen), ranger::ranger(f, seen, num.trees = 60),
    randomForest::randomForest(f, seen, ntree = 60)
  )
  leaks <- function(evidence) sum(vapply(evidence$remarks, function(r) r$spoils, NA))
  for (model in lapply(models, calibrated, f, unseen)) {
    expect_equal(leaks(evaluate(model, shuffled[1:160, ])), 1)
    expect_equal(leaks(evaluate(model, seen[c("a", "b")], seen$y)), 1)
    expect_equal(leaks(evaluate(model, simulate_rows(400, 7))), 0)
    report <- audit(evaluate(model, seen), by = "site")
    expect_identical(c(report$verdict, unlist(report$causes)), c("inconclusive", "leak"))
  }
  labels <- calibrated(ranger::ranger(label ~ a + b, seen, num.trees = 60), label ~ a + b, unseen)
  expect_equal(leaks(evaluate(labels, seen)), 1)
  many <- simulate_rows(12000, 8)
  expect_equal(leaks(evaluate(calibrated(r_learner(lm(f, many)), f, unseen), many)), 1)
})
