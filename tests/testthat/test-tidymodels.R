withr::local_seed(1)
skip_without_tidymodels()
d <- untidy_rows(120, 1)
later <- untidy_rows(30, 2)
steps <- function(formula = price ~ a + y + stage + site + visits, data = d) {
  recipes::recipe(formula, data) |>
    recipes::step_impute_mean(visits) |>
    recipes::step_normalize(a) |>
    recipes::step_dummy(recipes::all_nominal_predictors())
}
flow <- workflows::workflow(steps(), parsnip::linear_reg())
folds <- withr::with_seed(1, rsample::vfold_cv(d, 4))
own <- function(model, rows) predict(model, rows)$.pred

test_that("split and CV+ intervals are those of plain R on the same folds", {
  fits <- lapply(folds$splits, function(split) fit(flow, rsample::analysis(split)))
  errors <- Map(function(model, split) {
    abs(rsample::assessment(split)$price - own(model, rsample::assessment(split)))
  }, fits, folds$splits)
  centres <- sapply(fits, own, later)[, rep(1:4, lengths(errors))]
  model <- cv_plus(flow, d, splitter = folds)
  for (alpha in c(0.05, 0.2)) {
    ends <- predict_interval(model, later, alpha)
    expect_equal(as.list(ends[c("lower", "upper")]), plain_cv_plus(unlist(errors), centres, alpha))
  }
  expect_equal(ends$prediction, own(fit(flow, d), later))
  expect_equal(ends$guarantee$kind, "finite-sample")
  expect_equal(own(fitted_models(model)$fold3, later), own(fits[[3]], later))

  margin <- sort(errors[[1]])[ceiling(31 * 0.9)]
  split <- predict_interval(calibrate(fits[[1]], rsample::assessment(folds$splits[[1]])), later)
  expect_equal(split$upper, own(fits[[1]], later) + margin)
  expect_equal(split$lower, own(fits[[1]], later) - margin)
})

test_that("resamples say whether they are stratified or grouped, and must be of these rows", {
  line <- lm(price ~ a, d)
  strata <- cv_plus(line, d, splitter = rsample::vfold_cv(d, 4, strata = price))
  expect_equal(predict_interval(strata, later)$guarantee$kind, "none")
  grouped <- cv_plus(line, d, splitter = rsample::group_vfold_cv(d, id, 4))
  expect_equal(grouped$n_calibration, length(unique(d$id)))
  expect_length(fitted_models(bootstrap_cp(line, d, splitter = rsample::bootstraps(d, 3))), 3)
  expect_error(cv_plus(line, d[120:1, ], splitter = folds), "another order")
  expect_error(cv_plus(line, d, splitter = folds, groups = "id"), "keeps groups apart")
  expect_error(compare(cv_plus(line, splitter = folds), data = d), "n_folds")
  expect_error(recalibrated_cp(cross_cp(line, d, splitter = folds)), "set aside")

  gappy <- cv_plus(lm(price ~ visits, d), d, splitter = folds, na.action = na.omit)
  expected <- lm(price ~ visits, rsample::analysis(folds$splits[[2]]))
  expect_equal(coef(fitted_models(gappy)$fold2), coef(expected))
})

test_that("each way to say a model's variables works, with case weights", {
  rows <- transform(d, w = hardhat::importance_weights(w))[c("price", "a", "site", "w")]
  start <- workflows::add_case_weights(workflows::workflow(), w)
  line <- parsnip::linear_reg()
  with_line <- function(flow, ...) workflows::add_model(flow, line, ...)
  flows <- list(
    with_line(workflows::add_formula(start, log(price) ~ .)),
    with_line(workflows::add_variables(start, price, c(a, site)), formula = log(price) ~ a + site)
  )
  expected <- unname(predict(lm(log(price) ~ a + site, d, weights = w), later))
  for (flow in flows) {
    model <- rows |> cv_plus(flow, n_folds = 2)
    expect_equal(predict(model, new_data = later[c("a", "site")]), expected)
    expect_output(print(model), "Outcome: log\\(price\\)")
  }
  weighted <- fit(line, price ~ a, rows, case_weights = rows$w)
  expect_error(cv_plus(weighted, rows), "add_case_weights")
  expect_error(transductive_cp(flows[[1]], rows) |> p_values(later[1, c("price", "a", "site")]), '"w"')

  plain <- unname(predict(lm(price ~ a + y, d), later))
  expect_equal(predict(cv_plus(price ~ a + y, d, line, n_folds = 2), later), plain)
  from_xy <- generics::fit_xy(line, d[c("a", "y")], d$price)
  expect_equal(predict(cv_plus(price ~ ., d, from_xy, n_folds = 2), later), plain)
  expect_error(cv_plus(line, d), "Give a formula")
  expect_error(calibrate(flow, d), "needs a fitted model")
  expect_error(r_learner(flow), "needs no r_learner")
})

test_that("an outcome that the recipe transforms is predicted on its own scale", {
  logged <- recipes::recipe(price ~ a + y, d) |>
    recipes::step_log(price, base = 10, skip = TRUE) |>
    recipes::step_filter(a > -2) |>
    recipes::step_normalize(price, skip = TRUE)
  flow <- workflows::workflow(logged, parsnip::linear_reg())
  expected <- unname(exp(predict(lm(log(price) ~ a + y, d, subset = a > -2), later)))
  expect_equal(predict(calibrate(fit(flow, d), later), later), expected)
  expect_equal(predict(cv_plus(flow, d, n_folds = 2), later), expected)
  ratio <- recipes::step_mutate(recipes::recipe(price ~ a + y, d), price = price / y, skip = TRUE)
  expect_error(inductive_cp(workflows::update_recipe(flow, ratio), d), "cannot undo")
})

test_that("a wrapped classifier's columns are matched by name, whichever is the event", {
  model <- fit(parsnip::logistic_reg(), sold ~ a + y, d)
  expected <- calibrate(model, later)$calibration_scores
  chances <- function(m, x) predict(m, x, type = "prob")
  learners <- list(
    r_learner(model), r_learner(model, chances),
    r_learner(model, function(m, x) chances(m, x)$.pred_yes),
    r_learner(model, function(m, x) chances(m, x)$.pred_no)
  )
  for (learner in learners) {
    expect_equal(calibrate(learner, sold ~ a + y, later)$calibration_scores, expected)
  }
})

test_that("new outcomes at the training rows' features are not taken for those rows", {
  logged <- recipes::step_log(recipes::recipe(price ~ a + y, d), price, skip = TRUE)
  again <- transform(d, price = price * withr::with_seed(1, exp(rnorm(120, sd = 0.1))))
  for (steps in list(price ~ a + y, log(price) ~ a + y, logged)) {
    model <- fit(workflows::workflow(steps, parsnip::linear_reg()), d)
    expect_no_error(calibrate(model, again))
    expect_error(calibrate(model, rbind(d[1:40, ], later)), "trained on some or all")
  }
})

test_that("a tailor's custom adjustment is taken to undo the outcome's transform, and must", {
  skip_without("tailor")
  expected <- unname(exp(predict(lm(log(price) ~ a, d), later)))
  undo <- tailor::adjust_predictions_custom(tailor::tailor(), .pred = exp(.pred))
  logged <- recipes::step_log(recipes::recipe(price ~ a, d), price, skip = TRUE)
  in_model <- workflows::workflow(price ~ a) |>
    workflows::add_model(parsnip::linear_reg(), formula = log(price) ~ a)
  for (start in list(in_model, workflows::workflow(logged, parsnip::linear_reg()))) {
    flow <- workflows::add_tailor(start, undo)
    expect_equal(predict(cv_plus(flow, d, n_folds = 2), later), expected)
  }
  clip <- tailor::adjust_predictions_custom(tailor::tailor(), .pred = pmax(.pred, 0))
  clipped <- workflows::workflow(logged, parsnip::linear_reg(), clip)
  expect_error(cv_plus(clipped, transform(d, price = 1000 * price), n_folds = 2), "does not undo")
})

test_that("tidymodels' usual slips are named", {
  unskipped <- recipes::step_log(recipes::recipe(price ~ a, d), price)
  expect_error(cv_plus(workflows::update_recipe(flow, unskipped), d), "skip = TRUE")
  open <- parsnip::linear_reg(penalty = hardhat::tune(), engine = "glmnet")
  expect_error(cv_plus(workflows::update_model(flow, open), d), '"penalty".*finalize_workflow')
  expect_error(cv_plus(flow, folds), "splitter =")
  expect_error(calibrate(structure(d, class = c("tune_results", class(d))), d), "extract_workflow")
  model <- calibrate(fit(flow, d), later)
  expect_error(predict_interval(model, later, level = 0.95), "alpha = 0.05")
})
