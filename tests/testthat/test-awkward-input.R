# One of each family. They share their handling of input with the rest.
predictors <- function() {
  list(
    inductive_cp(ridge()), cross_cp(ridge(), n_folds = 3), transductive_cp(ridge()),
    forest_oob(forest()), cv_plus(ridge(), n_folds = 3)
  )
}

test_that("ranks are exact", {
  expect_equal(conformal_quantile(1:19, 0.1), 18)
  expect_equal(conformal_quantile(1:19, 1 - 0.9), 18)
  expect_equal(conformal_quantile(1:9, 1 - 0.9), 9)
  expect_equal(conformal_quantile(1:99, 0.45), 55)
  expect_warning(expect_equal(conformal_quantile(1:8, 0.1), Inf), "9", class = "cpstat_warning")
  expect_equal(conformal_p_values(rep(0.8, 4), 0.1), 1)
  model <- cv_plus(x = data.frame(a = 1:10), y = 1:10, estimator = constant())
  expect_equal(predict_interval(model, data.frame(a = 0))$upper, 10)
})

test_that("equal scores give uniform smoothed p-values", {
  p <- conformal_p_values(rep(1, 50), rep(1, 2000), smooth = TRUE, random_state = 1)
  expect_gt(ks.test(p, "punif")$p.value, 0.01)
})

test_that("batches, row names, column order and the shape of y change nothing", {
  shuffled <- train
  rownames(shuffled) <- rev(1:200) * 3
  for (predictor in predictors()) {
    model <- update(predictor, y ~ a + b, data = train, random_state = 1)
    expected <- predict_interval(model, test[1:9, ])$upper
    expect_equal(predict_interval(model, test[5, ])$upper, expected[5])
    expect_identical(predict_interval(model, rev(test[1:9, ]))$upper, expected)
    other <- update(model, x = shuffled[1:2], y = matrix(train$y))
    expect_identical(predict_interval(other, test[1:9, ])$upper, expected)
    expect_error(predict(model, test["a"]), 'lacks 1 .*"b"')
  }
})

test_that("a bad alpha is an error, and 90 suggests 0.1", {
  model <- inductive_cp(y ~ a, train, ridge())
  for (alpha in list(0, 1, NaN, NA, c(0.1, 2), "0.1", NULL)) {
    expect_error(predict_interval(model, test, alpha), class = "cpstat_error")
  }
  expect_error(predict_interval(model, test, 90), "0.1", fixed = TRUE)
})

test_that("with no seed, calibration uses the bags that were fitted", {
  withr::local_seed(1)
  coverage <- evaluate(forest_oob(y ~ a + b, train, forest(50)), simulate_rows(1000, 3))$coverage
  expect_gt(coverage, 0.83)
})

test_that("gaps in y or from the model are counted, and gaps in x reach the learner", {
  for (predictor in predictors()) {
    expect_error(fit(predictor, x = train[1], y = c(NA, NA, 3:200)), "2 of 200")
    expect_error(fit(predictor, x = train[1], y = c(Inf, 2:200)), "1 of 200")
  }
  expect_error(inductive_cp(train[1], c(NA, train$y[-1] > 0), bayes()), "1 of 200")
  broken <- r_learner(function(x, y) 0, function(model, x) c(NA, x$a[-1]))
  expect_error(inductive_cp(y ~ a, train, broken), "1 of 50")
  gappy <- transform(train, a = replace(as.integer(10 * a), 1:20, NA))
  expect_identical(seen_by_learner(y ~ a, gappy)$a, as.double(gappy$a))
  expect_false(anyNA(predict(forest_oob(y ~ a + b, gappy, forest()), gappy)))
})

test_that("a pipeline that picks columns by name gets the table intact", {
  text <- list("text", sklearn("feature_extraction.text.CountVectorizer"), "words")
  pick <- sklearn("compose.ColumnTransformer", list(text, list("a", "passthrough", list("a"))))
  rows <- transform(train, words = paste(label, seq_along(label)))
  model <- inductive_cp(y ~ words + a, rows, sklearn("pipeline.make_pipeline", pick, ridge()))
  expect_gt(cor(predict(model, rows), rows$y), 0.85)
})

test_that("labels come back as they were given", {
  up <- train$y > 0
  for (y in list(train$label, as.ordered(train$label), up, ifelse(up, "NA", "no"), up + 1L)) {
    model <- inductive_cp(x = train[1:2], y = y, estimator = bayes(), random_state = 1)
    expect_identical(attributes(predict(model, train)), attributes(y))
    expect_gt(mean(predict(model, train) == y), 0.6)
    in_order <- as.character(sort(unique(y), method = "radix"))
    expect_identical(names(predict_set(model, test)), in_order)
    expect_identical(colnames(p_values(model, test)), as.character(model$classes))
  }
})

test_that("rare and unseen labels keep the columns aligned", {
  rows <- transform(train, label = factor(label, c("unused", levels(label), "rare")))
  rows$label[1] <- "rare"
  learner <- r_learner(
    function(x, y) prop.table(table(y)),
    function(shares, x) matrix(shares, nrow(x), length(shares), TRUE, list(NULL, names(shares)))
  )
  model <- cross_cp(label ~ a, rows, learner, n_folds = 4, random_state = 1)
  p <- p_values(model, test)
  expect_identical(colnames(p), c("low", "mid", "high", "rare"))
  expect_true(all(p[, "rare"] < 0.02))
  evidence <- evaluate(model, test, y = c("new", as.character(test$label[-1])))
  expect_false(evidence$covered[1])
  expect_output(print(evidence), "never seen")
})

test_that("the estimator decides the task, and sorted rows are shuffled", {
  expect_equal(inductive_cp(round(y) ~ a, train, ridge())$task, "regression")
  sorted <- inductive_cp(label ~ a + b, train[order(train$label), ], bayes(), random_state = 1)
  expect_gt(evaluate(sorted, test)$coverage, 0.8)
})

test_that("a forest's true bags are used", {
  expect_warning(model <- forest_oob(y + 1000 ~ a + b, train, forest(3)), "left out")
  expect_equal(sum(!is.na(model$errors)), model$n_calibration)
  expect_lt(max(model$errors, na.rm = TRUE), 20)
  halves <- forest_oob(y ~ a + b, train, forest(max_samples = 0.5), random_state = 1)
  expect_gt(evaluate(halves, test)$coverage, 0.8)
  expect_error(forest_oob(y ~ a, train, forest(bootstrap = FALSE)), "bootstrap = (TRUE|FALSE)")
})

test_that("repeated and leaked rows are noticed, and groups restore coverage", {
  twice <- cbind(train, id = 1:200)[rep(1:200, 2), ]
  new <- simulate_rows(600, 3)
  expect_warning(model <- forest_oob(y ~ a + b, twice, forest(), random_state = 1), "exact copy")
  expect_equal(audit(evaluate(model, new))$verdict, "violated")
  grouped <- update(model, groups = "id")
  expect_gt(evaluate(grouped, new)$coverage, 0.83)
  expect_output(print(audit(evaluate(grouped, train))), "train")
})

test_that("an unseen category gets infinite bounds, and one value makes one bin", {
  model <- inductive_cp(y ~ a, train, ridge(), mondrian = "site", random_state = 1)
  new <- data.frame(a = 0, site = "e")
  expect_warning(ends <- predict_interval(model, new), class = "cpstat_warning")
  expect_equal(c(ends$lower, ends$upper), c(-Inf, Inf))
  one_bin <- inductive_cp(y ~ a, cbind(train, k = 7), ridge(), mondrian = "k", random_state = 1)
  expect_length(unique(evaluate(one_bin, cbind(test, k = 7))$categories$codes), 1)
})

test_that("a column's name stays text in the report", {
  rows <- stats::setNames(train[c("a", "site", "y")], c("=1+1", "<script>", "y"))
  new <- stats::setNames(test[c("a", "site", "y")], names(rows))
  page <- to_html(audit(evaluate(inductive_cp(y ~ ., rows, ridge()), new), by = "<script>"))
  expect_match(page, "&lt;script&gt;")
  expect_no_match(page, "<script>")
})

test_that("an identifier is left out, never expanded", {
  rows <- cbind(train[c("a", "y")], id = paste0("row", 1:200))
  expect_warning(model <- inductive_cp(y ~ ., rows, ridge(), random_state = 1), 'Left out "id"')
  expect_equal(model$calibration_scores, update(model, y ~ a)$calibration_scores)
})
