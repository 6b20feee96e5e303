# Runs each line of code in an audit's advice, and returns the models that they make.
follow <- function(model, newdata) {
  advice <- audit(evaluate(model, newdata))$advice
  lines <- gsub("`", "", unlist(regmatches(advice, gregexpr("`model <- [^`]*`", advice))))
  known <- list(model = model, x_new = newdata)
  lapply(stats::setNames(nm = lines), function(line) eval(str2lang(line), known))
}

noisy_site <- function(n, seed) {
  rows <- simulate_rows(n, seed)
  rows$site <- factor(rows$a > 0.7, labels = c("calm", "None"))
  transform(rows, y = b + (y - a - 2 * b) * ifelse(site == "None", 5, 1), a = NULL)
}

test_that("advice about a weak subgroup runs, and evens coverage out", {
  old <- noisy_site(1500, 1)
  new <- noisy_site(1500, 2)
  weak <- new$site == "None"
  for (predictor in list(inductive_cp(ridge()), cross_cp(ridge(), n_folds = 3))) {
    model <- update(predictor, y ~ b + site, data = old, random_state = 1)
    expect_lt(mean(evaluate(model, new)$covered[weak]), 0.7)
    remedied <- follow(model, new)
    expect_match(names(remedied), 'nonconformity = "normalised"|mondrian = "site"')
    expect_length(remedied, 2)
    for (model in remedied) expect_gt(mean(evaluate(model, new)$covered[weak]), 0.8)
  }
})

test_that("advice about a shift runs", {
  spread <- function(rows) transform(rows, y = b + (y - a - 2 * b) * exp(a / 2))
  new <- spread(transform(simulate_rows(1500, 2), a = a + 0.7, y = y + 0.7))
  model <- inductive_cp(y ~ a + b, spread(simulate_rows(2000)), ridge(), random_state = 1)
  weighted <- follow(model, new)[[1]]
  expect_lt(weighted$effective_sample_size, weighted$n_calibration)
  expect_gt(evaluate(weighted, new)$coverage, evaluate(model, new)$coverage + 0.04)
})

test_that("advice about an aggregate runs, and keeps the formula's terms", {
  tree <- sklearn("tree.DecisionTreeClassifier", max_features = 1)
  model <- aggregated_cp(
    label ~ I(a + 2 * b), simulate_rows(1500), tree,
    ties = "independent", merge = "ecf", random_state = 1
  )
  remedied <- follow(model, simulate_rows(2000, 2))
  expect_match(names(remedied), 'merge = "mean"', all = FALSE)
  again <- remedied[["model <- recalibrated_cp(model)"]]
  direct <- recalibrated_cp(label ~ I(a + 2 * b), simulate_rows(1500), model)
  expect_identical(evaluate(again, test)$p_values, evaluate(direct, test)$p_values)
})

every_remedy <- function(model) {
  evidence <- evaluate(model, test[1:3, ])
  offer <- function(name, ...) request(paste0("cpstat.advice.remedies.offer_", name), evidence, ...)
  found <- c(
    lapply(c("adaptive_score", "weights", "recalibration", "mean_rule", "shared_ties"), offer),
    list(offer("mondrian", column = "site"), offer("mondrian", keyword = "prediction")),
    if (model$task == "classification") list(offer("mondrian", keyword = "class"))
  )
  Filter(function(remedy) inherits(remedy, "cpstat_remedy"), found)
}

innermost <- function(model) {
  while (inherits(model, "cpstat_predictor")) model <- unfitted(model)$settings$estimator
  model
}

grouped_models <- function() {
  rows <- transform(train, patient = rep(1:100, 2))
  made <- function(predictor, formula = y ~ a + site, ...) {
    predictor(formula, rows, ..., groups = "patient", random_state = 1)
  }
  signed <- residual(side = "signed", limits = c(-99, Inf))
  grown <- fit(forest(40), y ~ a + site, rows)
  adopted <- function(predictor, model) {
    calibrate(predictor(model, random_state = 1), y ~ a + site, rows, groups = "patient")
  }
  list(
    made(inductive_cp, estimator = ridge(), nonconformity = signed, calibration_size = 0.5),
    made(inductive_cp, label ~ a + site, bayes(), mondrian = "class", nonconformity = "margin"),
    made(inductive_cp, estimator = lm_learner(), mondrian = function(x) x$a > 0),
    made(inductive_cp, estimator = ridge(), weights = function(x) exp(x$a / 4)),
    adopted(inductive_cp, r_learner(lm(y ~ a + site, simulate_rows(100, 3)))),
    made(cross_cp, y ~ poly(a, 2) + site, ridge(), n_folds = 3, ties = "independent"),
    made(bootstrap_cp, label ~ a + site, bayes(), n_components = 2, mondrian = "site"),
    made(aggregated_cp, estimator = ridge(), n_components = 3, merge = "median"),
    made(recalibrated_cp, estimator = cross_cp(ridge(), n_folds = 2), holdout_size = 0.3),
    made(transductive_cp, label ~ a + site, bayes()),
    made(forest_oob, estimator = forest(15)),
    made(forest_oob, estimator = forest(15), rule = "zhang"),
    adopted(forest_oob, grown),
    adopted(jackknife_plus_ab, grown),
    made(jackknife, estimator = ridge()),
    made(jackknife_plus, estimator = ridge()),
    made(cv_plus, estimator = ridge(), n_folds = 3),
    made(jackknife_plus_ab, estimator = ridge(), n_components = 20)
  )
}

test_that("every remedy keeps the model, the verb, the groups and the earlier settings", {
  applied <- character()
  quietly <- function(code) suppressWarnings(code, classes = "cpstat_result_warning")
  for (model in quietly(grouped_models())) {
    before <- quietly(evaluate(model, test[1:3, ]))$method
    for (remedy in quietly(every_remedy(model))) {
      new <- quietly(apply_remedy(remedy, model, x_new = test))
      typed <- quietly(eval(str2lang(remedy$code), list(model = model, x_new = test)))
      expect_identical(quietly(p_values(typed, test[1:3, ])), quietly(p_values(new, test[1:3, ])))
      after <- quietly(evaluate(new, test[1:3, ]))$method
      expect_true(after$grouped)
      expect_identical(after$verb, before$verb)
      expect_identical(attr(new, "input"), attr(model, "input"))
      expect_identical(describe(innermost(new)), describe(innermost(model)))
      changed <- names(which(!mapply(identical, before$settings, after$settings)))
      expect_setequal(changed, setdiff(names(remedy$settings), "recalibrate"))
      expect_true(all(before$settings$mondrian %in% after$settings$mondrian), label = remedy$code)
      expect_false(remedy$code %in% vapply(quietly(every_remedy(new)), `[[`, "", "code"))
      applied <- c(applied, remedy$code)
    }
  }
  expect_match(applied, 'mondrian = c("class", "site")', fixed = TRUE, all = FALSE)
  expect_match(applied, 'side = "signed", limits = c(-99.0, Inf)', fixed = TRUE, all = FALSE)
  expect_gt(length(applied), 40)
})

test_that("the remedies of one audit add up when applied in turn", {
  model <- inductive_cp(label ~ a + site, simulate_rows(1500), bayes())
  seed <- model$seed
  remedies <- every_remedy(model)
  settings <- vapply(remedies, function(remedy) toString(remedy$settings), "")
  for (remedy in remedies[match(c("class", "site"), settings)]) model <- apply_remedy(remedy, model)
  expect_identical(unfitted(model)$settings$mondrian, c("class", "site"))
  expect_identical(model$seed, seed)
  weights <- remedies[[match("estimated", settings)]]
  expect_error(apply_remedy(weights, model), "x_new", class = "cpstat_value_error")
})

test_that("a check of the user's own joins the audit", {
  evidence <- evaluate(inductive_cp(y ~ a + b, train, ridge(), random_state = 1), test)
  odd <- function(evidence) fisher.test(evidence$covered, seq_along(evidence$covered) %% 2)
  report <- audit(evidence, also = list(odd_rows = odd))
  expect_identical(report$checks$odd_rows$pvalue, odd(evidence)$p.value)
  broken <- function(evidence) list(pvalue = 0, role = "promise", finding = "It leaks.")
  report <- audit(evidence, also = broken)
  expect_identical(report$verdict, "violated")
  expect_true("It leaks." %in% report$findings)
  expect_error(audit(evidence, also = function(evidence) "low"), "must return a p-value")
})
