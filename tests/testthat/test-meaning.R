test_that("a formula without an intercept acts as in lm, or is refused", {
  rows <- transform(train, y = y + 9, flag = b > 0)
  formulas <- list(y ~ 0 + a, y ~ a + b - 1, y ~ 0 + a + site, y ~ 0 + a:site, y ~ 0 + a + flag)
  for (formula in formulas) {
    found <- predict(fit(sklearn("LinearRegression"), formula, rows), rows)
    expect_equal(found, unname(predict(lm(formula, rows), rows)))
  }
  model <- inductive_cp(y ~ 0 + a, rows, ridge())
  expect_equal(predict(update(model, . ~ . + b), data.frame(a = 0, b = 0)), 0)
  for (learner in list(lm_learner(), forest())) {
    expect_error(cv_plus(y ~ 0 + a, rows, learner), "removes the intercept")
  }
  expect_error(calibrated(r_learner(lm(y ~ a, train)), y ~ 0 + a, test), "already fitted")
})

test_that("a level not seen in fitting warns once, for every learner and verb", {
  skip_if_not_installed("randomForest")
  typo <- transform(test, site = replace(as.character(site), 1:2, "N"))
  ignoring <- r_learner(function(x, y) 0, function(model, x) x$a)
  own <- withr::with_seed(1, randomForest::randomForest(y ~ a + site, train, keep.inbag = TRUE))
  models <- c(
    lapply(list(ridge(), ignoring, r_forest_regressor(9)), function(learner) {
      cv_plus(y ~ a + site, train, learner, n_folds = 3)
    }),
    list(forest_oob(y ~ a + site, train, own))
  )
  for (model in models) {
    for (verb in list(predict, predict_interval, p_values, evaluate, augment)) {
      raised <- capture_warnings(verb(model, typo))
      expect_length(raised, 1)
      expect_match(raised, 'site is "N" in 2 of the rows')
    }
  }
  expect_length(capture_warnings(augment(inductive_cp(label ~ a + site, train, bayes()), typo)), 1)
  coded <- inductive_cp(y ~ factor(k), cbind(train, k = 1:4), ridge())
  expect_warning(predict(coded, data.frame(k = 5)), "factor\\(k\\)", class = "cpstat_level_warning")
  declared <- transform(train, site = factor(site, c("n", "s", "N")))
  expect_warning(predict(inductive_cp(y ~ site, declared, ridge()), typo), "not seen")
})

test_that("a level that only a fold or the calibration rows lack does not warn", {
  skip_if_not_installed("randomForest")
  rare <- transform(train, site = replace(as.character(site), 1, "e"))
  expect_no_warning({
    model <- cv_plus(y ~ a + site, rare, r_forest_regressor(9), n_folds = 3)
    predict_interval(model, rare)
    predict(calibrated(r_learner(lm(y ~ a + site, rare)), y ~ a + site, test), rare)
  })
})

test_that("SPSS's missing codes are missing, and labelled values keep their numbers", {
  skip_if_not_installed("haven")
  coded <- function(x) {
    haven::labelled_spss(replace(x, 1:3, c(-99, -98, -97)), na_values = -99, na_range = c(-98, -90))
  }
  rows <- train
  rows$code <- coded(train$y)
  expect_error(inductive_cp(code ~ a, rows, ridge()), "3 of 200")
  expect_error(inductive_cp(I(code + 1) ~ a, rows, ridge()), "3 of 200")
  expect_error(inductive_cp(y ~ a, rows, ridge(), groups = "code"), "3 of 200")
  expect_error(evidence_from_intervals(rows$code, -1, 1, alpha = 0.1), "3 missing")
  expect_identical(seen_by_learner(y ~ code, rows)$code, replace(rows$code, 1:3, NA))

  model <- inductive_cp(y ~ a, train, ridge(), random_state = 1)
  expect_error(evaluate(model, transform(test, y = coded(y))), "3 of 120")
  by_code <- function(code) {
    check_conditional_coverage(evaluate(model, test), by = code)$details
  }
  expect_equal(by_code(coded(rep(1:2, 60))), by_code(replace(rep(c(1, 2), 60), 1:3, NA)))

  rows$y <- haven::labelled(train$y, c(none = 0))
  expect_identical(update(model, data = rows)$calibration_scores, model$calibration_scores)
})

test_that("64-bit integers keep their values", {
  skip_if_not_installed("bit64")
  rows <- train
  rows$size <- bit64::as.integer64(1:200) + 2^40
  expect_identical(seen_by_learner(y ~ size, rows)$size, 1:200 + 2^40)
  rows$id <- bit64::as.integer64("9007199254740993000") + rep(1:100, 2)
  expect_equal(inductive_cp(y ~ a, rows, ridge(), groups = "id")$n_calibration, 25)
  labels <- bit64::as.integer64("9007199254740993000") + (train$y > 0)
  model <- inductive_cp(train[1:2], labels, bayes())
  expect_identical(model$classes, c("9007199254740993000", "9007199254740993001"))
})

test_that("numbers find their columns and levels, however R would write them", {
  y <- rep(c(100000, 200000), 20)
  sets <- cbind("100000" = y == 1e5, "200000" = y == 2e5)
  expect_equal(evidence_from_sets(y, sets, 0.1)$coverage, 1)
  rows <- transform(train, site = factor(site, labels = c("100000", "200000")))
  model <- inductive_cp(y ~ site, rows, ridge())
  expect_equal(predict(model, data.frame(site = 2e5)), predict(model, data.frame(site = "200000")))
})

test_that("terms read durations in their units, and times on their own clock", {
  withr::local_timezone("Asia/Tokyo")
  rows <- transform(train, wait = as.difftime(1:200, units = "hours"))
  rows$local <- as.POSIXct("2021-03-01") + 3600 * 1:200
  rows$zoned <- .POSIXct(rows$local, "America/New_York")
  formula <- y ~ I(wait > 50) + as.numeric(format(local, "%H")) + as.numeric(format(zoned, "%H"))
  model <- fit(sklearn("LinearRegression"), formula, rows)
  expect_equal(predict(model, rows), unname(predict(lm(formula, rows), rows)))
  expect_error(predict(model, transform(rows, wait = 1:200)), "as.difftime")

  model <- inductive_cp(y ~ a + zoned, rows[1:100, ], forest(), random_state = 1)
  new <- rows[101:200, ]
  expect_identical(predict(model, transform(new, zoned = local)), predict(model, new))
  expect_s3_class(audit(evaluate(model, new), time = "zoned", by = "local"), "cpstat_audit")
})

test_that("each row's label picks its p-value, and outside output is only claimed", {
  model <- inductive_cp(label ~ a + b, train, bayes(), random_state = 1)
  p <- p_values(model, test)
  covered <- p_values(model, test, test$label) > 0.1
  for (evidence in list(
    evidence_from_p_values(p, 50, y = test$label),
    evidence_from_p_values(as.data.frame(p[, 3:1]), 50, y = test$label),
    evidence_from_p_values(unname(p), 50, y = as.integer(test$label), classes = 1:3)
  )) {
    expect_identical(evidence$covered, covered)
  }
  expect_identical(evidence$guarantee$kind, "claimed")
  printed <- capture_output(print(list(evidence, audit(evidence), summary(evidence))))
  expect_no_match(printed, "proved", ignore.case = TRUE)
  expect_error(evidence_from_p_values(p, 50), "\\by\\b", class = "cpstat_value_error")
})

test_that("a report names no rare value unless asked, and remarks are plain text", {
  model <- inductive_cp(label ~ a + b, train, bayes(), random_state = 1)
  evidence <- evaluate(model, test, y = replace(as.character(test$label), 1, "rarity"))
  expect_type(evidence$remarks[[1]]$text, "character")
  expect_no_match(to_json(audit(evidence)), "rarity")
  expect_match(to_json(audit(evidence, min_cell_size = 1)), "rarity")
})
