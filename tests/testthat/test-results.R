model <- forest_oob(y ~ a + b, train, forest(), random_state = 1)
labeller <- cross_cp(label ~ a + b, train, bayes(), n_folds = 3, random_state = 1)
evidence <- evaluate(model, test)
report <- audit(evaluate(labeller, test), by = "site", notes = "A note.", source = list(File = "f"))
rivals <- list(inductive_cp(ridge()), cv = cv_plus(ridge()))
comparison <- compare(rivals, y ~ a, train, n_splits = 2)
results <- c(report$checks, list(
  report, evidence, comparison, check_stability(evidence), stability(model, test)
))

test_that("results print, tidy and summarise, and hold only plain R", {
  plain <- function(x) if (is.list(x)) all(vapply(x, plain, NA)) else is.null(x) || is.atomic(x)
  for (result in c(results, list(report$guarantee, stability(model, test)$bound))) {
    expect_output(print(result))
    expect_output(print(summary(result)))
    expect_s3_class(tidy(result), "data.frame")
    expect_equal(nrow(glance(result)), 1)
    expect_true(plain(as.list(result)))
  }
  expect_identical(tidy(report)$name, names(report$checks))
  expect_identical(tidy(report)$p.value[1], report$checks$coverage$pvalue)
  expect_identical(as.data.frame(comparison, "runs"), comparison$runs)
  expect_identical(tables(comparison)[[1]]$Predictor, c("inductive_cp", "cv"))
  expect_output(print(summary(model)), "forest_oob")
})

test_that("every chart is drawn, and par() is left as it was", {
  withr::local_pdf(NULL, width = 10, height = 8)
  settings <- c("mfrow", "mar", "mgp", "cex", "tcl")
  before <- par(settings)
  drawn <- c(results, list(predict_interval(model, test), predict_set(labeller, test)))
  for (result in drawn) expect_no_condition(plot(result))
  expect_identical(par(settings), before)
  skip_if_not_installed("ggplot2")
  for (result in drawn) expect_no_condition(ggplot2::ggplot_build(ggplot2::autoplot(result)))
  ends <- predict_interval(model, test)
  expect_equal(ggplot2::layer_data(ggplot2::autoplot(ends))$ymax, sort(ends$upper))
})

test_that("sets and intervals are data frames whose extras follow a subset", {
  sets <- predict_set(labeller, test, 0.2)
  expect_identical(sets$mask, p_values(labeller, test) > 0.2)
  expect_identical(sets[3:5, ]$labels, sets$labels[3:5])
  expect_identical(lengths(sets$labels), sets$sizes)
  expect_identical(sets$labels[[1]], names(sets)[sets$mask[1, ]])
  ends <- predict_interval(model, test[c(9, 4), ], 0.2)
  expect_identical(rownames(ends), c("9", "4"))
  expect_equal(ends[1, ]$guarantee$coverage, 0.8)
  expect_null(rbind(ends, predict_interval(model, test, 0.5))$guarantee)
  expect_identical(class(ends["lower"]), "data.frame")
  expect_identical(augment(model, test, 0.2)$.upper[c(9, 4)], ends$upper)
  expect_identical(augment(labeller, test, 0.2)$.set, sets$labels)
})

test_that("an audit is written, and read back", {
  path <- withr::local_tempfile(fileext = ".json")
  expect_invisible(to_json(report, path))
  expect_equal(as.list(read_audit(path)), as.list(report))
  expect_match(to_html(report), "A note.", fixed = TRUE)
  expect_match(to_html(comparison), "inductive_cp")
})

test_that("groups and times are found by name, position or value", {
  strata <- function(by) check_conditional_coverage(evidence, by)$details
  expect_identical(strata("site"), strata(test["site"]))
  expect_identical(strata(c("a", "b")), strata(1:2))
  expect_identical(strata(test$site), strata(list(group = test$site)))
  drift <- function(time) check_exchangeability(evidence, time)$pvalue
  expect_identical(drift(as.Date("2020-01-01") + rank(test$a)), drift(rank(test$a)))
  expect_error(strata("town"), "town", class = "cpstat_error")
})

test_that("other people's sets and intervals are read in R's shapes", {
  sets <- predict_set(labeller, test)
  own <- evaluate(labeller, test)$covered
  for (shape in list(sets, sets$mask, sets$labels)) {
    expect_identical(evidence_from_sets(test$label, shape, alpha = 0.1)$covered, own)
  }
  numbered <- matrix(c(TRUE, FALSE), 2, 2, TRUE, list(NULL, c(1, 0)))
  expect_identical(evidence_from_sets(c(0, 1), numbered, alpha = 0.1)$covered, c(FALSE, TRUE))
  expect_identical(evidence_from_sets(c(0, 1), list(NULL, 1), alpha = 0.1)$covered, c(FALSE, TRUE))
  expect_identical(evidence_from_intervals(test$y, -Inf, 1, alpha = 0.1)$covered, test$y <= 1)
})

test_that("the example data are data frames with nothing missing", {
  ames <- load_dataset("ames")
  expect_identical(dim(ames), c(2930L, 74L))
  expect_identical(attr(ames, "target"), "Sale_Price")
  expect_true("None" %in% ames$Mas_Vnr_Type && !anyNA(ames))
})
