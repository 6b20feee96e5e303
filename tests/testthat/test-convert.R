awkward <- data.frame(
  integer = c(1L, NA, 3L), logical = c(TRUE, NA, FALSE), text = c("NA", NA, "\u00e9"),
  factor = factor(c("b", NA, "a"), c("c", "b", "a")),
  date = as.Date(c("1950-02-03", NA, "2400-01-01")),
  time = as.POSIXct(c("2020-06-01 12:00:01.5", NA, "1999-01-01 00:00:00"), tz = "Asia/Tokyo"),
  ordered = ordered(c("lo", NA, "hi"), c("lo", "hi")), double = c(0.1, NA, Inf)
)

test_that("NA of every type is missing in Python, in tables and in vectors", {
  gaps <- c(FALSE, TRUE, FALSE)
  for (name in names(awkward)) {
    expect_identical(in_python(sprintf("x['%s'].isna().tolist()", name), awkward), gaps)
    vector <- per_row(awkward[[name]])
    expect_identical(in_python("__import__('pandas').isna(x).tolist()", vector), gaps)
  }
  expect_identical(in_python("x.isna().sum().tolist()", data.frame(a = addNA(awkward$factor))), 1L)
})

test_that("values keep their meaning in Python", {
  expect_identical(in_python("list(x.categories)", per_row(awkward$factor)), c("c", "b", "a"))
  expect_identical(in_python("str(x.date[0].date())", awkward), "1950-02-03")
  expect_identical(in_python("x.time[0].hour", awkward), 12L)
  expect_identical(in_python("x.text[0] + x.text[2]", awkward), "NA\u00e9")
  expect_identical(in_python("x.tolist()", per_row(iconv("\u00e9", "UTF-8", "latin1"))), "\u00e9")
})

test_that("a table reaches an R learner as it left R", {
  rows <- cbind(awkward[rep(1:3, 10), ], y = 1:30 / 2)
  expect_equal(seen_by_learner(y ~ ., rows, awkward), awkward)
})

test_that("one value is still an array, and a matrix is writeable and in C's order", {
  expect_identical(in_python("x.shape == (1,)", per_row(5)), TRUE)
  expect_true(in_python("x.flags.writeable and x.flags.c_contiguous", per_row(diag(3))))
  expect_equal(in_python("x[0].tolist()", per_row(matrix(1:6, 2))), c(1, 3, 5))
})

test_that("a plain number is an integer, and I() keeps a fraction", {
  features <- function(value) in_python("repr(x)", value)
  expect_identical(c(features(10), features(I(1)), features(0.5)), c("10", "1.0", "0.5"))
  fitted <- function(value) {
    forest_oob(y ~ a + b, train, forest(max_features = value), random_state = 1)$errors
  }
  expect_identical(fitted(1), fitted(0.5))
  expect_identical(fitted(I(1)), fitted(2))
})

test_that("NA is never taken for TRUE", {
  model <- inductive_cp(y ~ a, train, ridge())
  expect_error(predict_interval(model, test, smooth = NA), "TRUE or FALSE")
  expect_error(predict_interval(model, test, smooth = "no"), "TRUE or FALSE")
  expect_error(sklearn("Ridge", fit_intercept = NA), "cannot be NA")
})

test_that("tibbles, matrices and x with y give what a formula gives", {
  ends <- function(..., new = test) {
    predict_interval(inductive_cp(..., estimator = ridge(), random_state = 1), new)$lower
  }
  expected <- ends(y ~ a + b, train)
  x <- as.matrix(train[1:2])
  expect_identical(ends(train, y ~ a + b), expected)
  expect_identical(ends(x = x, y = train["y"]), expected)
  expect_identical(ends(unname(x), train$y, new = unname(as.matrix(test[1:2]))), expected)
  skip_if_not_installed("Matrix")
  expect_identical(ends(x = Matrix::Matrix(x, sparse = TRUE), y = train$y), expected)
  skip_if_not_installed("tibble")
  tibbles <- lapply(list(train, test), tibble::as_tibble)
  expect_identical(ends(y ~ a + b, tibbles[[1]], new = tibbles[[2]]), expected)
})

test_that("new levels are matched by text, and a changed type is refused", {
  for (learner in list(ridge(), lm_learner())) {
    model <- inductive_cp(y ~ a + site, train, learner)
    expected <- predict(model, test)
    expect_identical(predict(model, transform(test, site = factor(site, c("s", "n")))), expected)
    expect_identical(predict(model, transform(test, site = as.character(site))), expected)
    expect_error(predict(model, transform(test, a = factor(a))), '"a" holds categories')
  }
})

test_that("rows are counted from 1", {
  rows <- train
  rows[17, c("a", "y")] <- c(8, -60)
  expect_equal(stability(jackknife(y ~ a, rows, ridge()), test)$influential_rows[1], 17)

  folds <- list(list(1:100, 101:200), list(101:200, 1:100))
  errors <- cv_plus(y ~ a, train, sklearn("LinearRegression"), splitter = folds)$errors
  line <- lm(y ~ a, train[101:200, ])
  expect_equal(errors[1:100], unname(abs(train$y - predict(line, train))[1:100]))
  expect_error(cv_plus(y ~ a, train, ridge(), splitter = list(list(0:9, 10:19))), "counted from 1")
  expect_error(inductive_cp(y ~ a, train, ridge(), mondrian = 0), "from 1 to 1")

  categories <- evaluate(inductive_cp(y ~ a, train, ridge(), mondrian = "site"), test)$categories
  expect_identical(categories$names[categories$codes], paste("site =", test$site))
})
