skip_if_not_installed("haven")
skip_if_not_installed("randomForest")
skip_if_not_installed("ranger")

as_factor <- haven::as_factor
roles <- c(Clerk = 1, Manager = 2, Analyst = 3)

survey <- function(n, seed) {
  rows <- simulate_rows(n, seed)[c("a", "y")]
  role <- withr::with_seed(seed, sample(c(1, 2, 3), n, TRUE))
  rows$left <- haven::labelled(1L + (rows$y > 0), c(No = 1L, Yes = 2L))
  rows$y <- rows$y + 10 * (role == 2)
  rows$role <- haven::labelled(role, roles)
  rows$town <- haven::labelled(rep_len(c("n", "s"), n), c(North = "n", South = "s"))
  rows
}
first <- survey(200, 1)
second <- survey(150, 2)
third <- survey(100, 3)
by_label <- list(
  y ~ I(as_factor(role) == "Manager") + a, y ~ as_factor(role) + a,
  y ~ role + I(as_factor(town) == "North"):a
)

test_that("a fitted model reads value labels", {
  for (formula in by_label) {
    line <- lm(formula, first)
    for (learner in list(r_learner(line), r_learner(line, function(m, x) predict(m, x)))) {
      model <- calibrated(learner, y ~ a + role + town, tibble::as_tibble(second))
      expect_equal(predict(model, third), unname(predict(line, third)))
    }
  }
  bare <- transform(third, role = haven::zap_labels(role))
  expect_equal(predict(model, bare), unname(predict(line, third)))
  trees <- ranger::ranger(y ~ a + role, first, num.trees = 20, keep.inbag = TRUE, seed = 1)
  model <- calibrated(trees, y ~ a + role, second)
  expect_equal(predict(model, third), predict(trees, third)$predictions)
  trees <- randomForest::randomForest(y ~ a + role, first, ntree = 20, keep.inbag = TRUE)
  model <- calibrated(trees, y ~ a + role, second)
  expect_equal(predict(model, third), unname(predict(trees, third)))
})

test_that("terms, learners and functions read value labels", {
  for (formula in by_label[1:2]) {
    expected <- unname(predict(lm(formula, first), third))
    expect_equal(predict(fit(sklearn("LinearRegression"), formula, first), third), expected)
    learner <- r_learner(function(x, y) lm(formula, cbind(x, y = y)))
    expect_equal(predict(fit(learner, y ~ a + role, first), third), expected)
  }
  managers <- function(x) as_factor(x$role) == "Manager"
  model <- inductive_cp(y ~ a, first, ridge(), mondrian = managers, random_state = 1)
  by_code <- update(model, mondrian = function(x) x$role == 2)
  expect_identical(p_values(model, third), p_values(by_code, third))
})

test_that("an outcome's classes are its labels", {
  model <- inductive_cp(as_factor(left) ~ a, first, bayes(), random_state = 1)
  expect_named(predict_set(model, third), c("No", "Yes"))
  plain <- function(rows) transform(rows, left = as_factor(left))
  same <- inductive_cp(left ~ a, plain(first), bayes(), random_state = 1)
  expect_identical(evaluate(model, third)$p_values, evaluate(same, plain(third))$p_values)
  logistic <- glm(as_factor(left) ~ a, binomial, first)
  yes <- unname(predict(logistic, second, type = "response"))
  scores <- calibrated(r_learner(logistic), as_factor(left) ~ a, second)$calibration_scores
  expect_equal(scores, sort(ifelse(second$left == 2, 1 - yes, yes)))
})

test_that("new rows whose codes have other labels are refused", {
  model <- calibrated(r_learner(lm(by_label[[1]], first)), y ~ a + role, second)
  third$role <- haven::labelled(as.double(third$role), c(Manager = 1, Clerk = 2, Analyst = 3))
  expect_error(predict(model, third), '"role".*had not in fitting')
  line <- fit(ridge(), by_label[[1]], first)
  expect_error(calibrated(line, y ~ role + a, third), "had not in fitting")
})

test_that("contrasts and other classes reach a learner", {
  rows <- train
  contrasts(rows$site) <- contr.sum(2)
  rows$kept <- I(rows$a)
  seen <- seen_by_learner(y ~ site + kept, rows)
  expect_identical(seen[c("site", "kept")], rows[c("site", "kept")])
})

test_that("whatever else is lost on the way is caught, even in one row", {
  scaled <- r_learner(list(), function(model, x) x$a * (attr(x$a, "unit") %||% 1))
  rows <- test
  attr(rows$a, "unit") <- 2
  expect_error(calibrated(scaled, y ~ a, rows), "differ from those of its own predict")

  second$role <- haven::labelled_spss(replace(as.double(second$role), 2, 9), roles, na_values = 9)
  reads_code <- r_learner(list(), function(model, x) x$a + unclass(x$role) %in% 9)
  expect_error(calibrated(reads_code, y ~ a + role, second), '"role" as NA.*zap_missing')
  expect_equal(calibrated(reads_code, y ~ a + role, haven::zap_missing(second))$n_calibration, 150)
})

test_that("a stored model that lost its labels stops, and update() fixes it", {
  line <- lm(by_label[[1]], first)
  model <- calibrated(r_learner(line), y ~ a + role, haven::zap_labels(second))
  # As 0.1.0 left it: predictions made without the labels that the user's table has.
  attr(model, "input")$data <- second
  rm("checked", envir = attr(model, "handle"))
  expect_error(predict(model, second), "update\\(model\\)", class = "cpstat_restore_error")
  expect_equal(predict(update(model), third), unname(predict(line, third)))
})
