test_that("terms reach the learner as model.matrix() would make them", {
  rows <- stats::setNames(train[1:4], c("a", "b c", "site", "y"))
  formula <- y ~ log(a + 10) * `b c` + a:site + poly(a, 2, raw = TRUE)
  expected <- model.matrix(formula, rows)[, -1]
  expect_equal(as.matrix(seen_by_learner(formula, rows)), expected, ignore_attr = TRUE)
  expect_named(seen_by_learner(y ~ . - a, rows), c("b c", "site"))
})

test_that("a transformed outcome is evaluated on its own scale", {
  model <- inductive_cp(log(y + 20) ~ a + b, train, ridge())
  expect_equal(evaluate(model, test)$y, log(test$y + 20))
})

test_that("terms that learn never see the calibration rows or the new ones", {
  halves <- list(list(1:100, 101:200), list(101:200, 1:100))
  formula <- y ~ splines::ns(a, 4) + scale(b) + poly(a, 2):b
  model <- cv_plus(formula, train, sklearn("LinearRegression"), splitter = halves)
  by_hand <- predict(lm(formula, train[101:200, ]), train[1:100, ])
  expect_equal(model$errors[1:100], unname(abs(train$y[1:100] - by_hand)))
  expect_equal(predict(model, test[7, ]), predict(model, test)[7], ignore_attr = TRUE)
})

test_that("terms that would change with the batch are refused", {
  formulas <- list(
    y ~ I(a - mean(a)), y ~ rank(a), y ~ cut(a, 3), y ~ I(a / max(a)), scale(y) ~ a,
    y ~ I(scale(a)^2), y ~ cumsum(a)
  )
  for (formula in formulas) expect_error(inductive_cp(formula, train, ridge()), "other rows")
})

test_that("variables from outside the data are fixed, or refused if they are columns", {
  power <- 2
  model <- inductive_cp(y ~ I(a^power), train, ridge())
  before <- predict(model, test)
  power <- 3
  expect_identical(predict(model, test), before)
  z <- train$b
  expect_error(inductive_cp(y ~ log(z + 9), train, ridge()), '"z", which the data lack')
  expect_error(inductive_cp(y ~ a + offset(b), train, ridge()), "An offset")
  expect_error(inductive_cp(y ~ a, train, ridge(), x = train), "or else x and y")
})

test_that("columns for categories, weights and groups need not be features", {
  rows <- cbind(train[c("a", "site", "y")], w = 1, id = rep(1:100, 2))
  seen <- seen_by_learner(y ~ . - w - site, rows, mondrian = "site", weights = "w", groups = "id")
  expect_named(seen, "a")
  by_function <- inductive_cp(y ~ a, rows, ridge(), mondrian = function(x) x$site, random_state = 1)
  by_name <- update(by_function, mondrian = "site")
  expect_identical(predict_interval(by_function, test)$upper, predict_interval(by_name, test)$upper)
})

test_that("update() changes settings, formulas and data", {
  model <- inductive_cp(y ~ a, train, ridge(), mondrian = "site", random_state = 1)
  fresh <- inductive_cp(y ~ a + b, test, ridge(), random_state = 1)
  changed <- update(model, . ~ . + b, data = test, mondrian = NULL)
  expect_identical(changed$calibration_scores, fresh$calibration_scores)
  expect_error(update(model, folds = 3), 'no argument "folds"')
})
