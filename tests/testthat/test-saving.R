test_that("saveRDS holds the bytes of cpstat.save, which Python opens", {
  model <- cross_cp(label ~ a + site, train, bayes(), n_folds = 3, mondrian = "class")
  writeBin(attr(model, "handle")$bytes, path <- withr::local_tempfile())
  in_python <- reticulate::import("cpstat")$load(path)
  theirs <- in_python$p_values(transform(test[c("a", "site")], site = as.character(site)))
  expect_equal(theirs, unname(p_values(model, test)[, in_python$classes_]))
})

test_that("a loaded predictor predicts, is evaluated and audited, and cannot be updated", {
  model <- forest_oob(y ~ a + b + site, train, forest(), random_state = 1)
  save_predictor(model, path <- withr::local_tempfile())
  loaded <- load_predictor(path)
  expect_identical(predict_interval(loaded, test)$upper, predict_interval(model, test)$upper)
  expect_identical(evaluate(loaded, test, test$y)$p_values, evaluate(model, test)$p_values)
  report <- audit(evaluate(loaded, test, test$y), by = "site")
  expect_identical(report$verdict, audit(evaluate(model, test))$verdict)
  expect_output(print(loaded), "forest_oob.*Fitted for regression")
  expect_identical(predict(unserialize(serialize(loaded, NULL)), test), predict(model, test))
  expect_error(predict(loaded, test["a"]), "lacks 2 of the columns", class = "cpstat_value_error")
  expect_error(update(loaded, rule = "zhang"), "no rows", class = "cpstat_value_error")
})

test_that("a predictor that Python fitted on an array takes a matrix or a data frame", {
  python <- reticulate::import("cpstat")
  ridge <- reticulate::import("sklearn.linear_model")$Ridge()
  x <- unname(as.matrix(train[c("a", "b")]))
  model <- python$InductiveCP(ridge)$fit(x, as.array(train$y))
  python$save(model, path <- withr::local_tempfile())
  for (rows in list(x, train[c("a", "b")])) {
    expect_equal(predict(load_predictor(path), rows), as.vector(model$predict(x)))
  }
})

test_that("R code in a file runs only when it is trusted", {
  model <- inductive_cp(y ~ poly(a, 2) + b, train, lm_learner())
  save_predictor(model, path <- withr::local_tempfile())
  expect_error(load_predictor(path), 'trusted = c\\("R"\\)', class = "cpstat_value_error")
  expect_identical(predict(load_predictor(path, "R"), test), predict(model, test))
  writeLines("no model", path)
  expect_error(load_predictor(path), "damaged", class = "cpstat_value_error")
})
