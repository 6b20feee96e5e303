# Runs each line of code in an audit's advice, and returns the models that they make.
follow <- function(model, newdata) {
  advice <- audit(evaluate(model, newdata))$advice
  lines <- gsub("`", "", unlist(regmatches(advice, gregexpr("`model <- [^`]*`", advice))))
  known <- list(model = model, x = model$x, y = model$y, x_new = newdata, estimator = ridge())
  lapply(stats::setNames(nm = lines), function(line) eval(str2lang(line), known))
}

noisy_site <- function(n, seed) {
  rows <- simulate_rows(n, seed)
  rows$site <- factor(rows$a > 0.7, labels = c("calm", "None"))
  transform(rows, y = b + (y - a - 2 * b) * ifelse(site == "None", 5, 1), a = NULL)
}

test_that("advice about a weak subgroup runs, and mends it", {
  old <- noisy_site(1500, 1)
  new <- noisy_site(1500, 2)
  weak <- new$site == "None"
  for (predictor in list(inductive_cp(ridge()), cv_plus(ridge(), n_folds = 3))) {
    model <- update(predictor, y ~ b + site, data = old, random_state = 1)
    expect_lt(mean(evaluate(model, new)$covered[weak]), 0.7)
    mended <- withr::with_seed(1, follow(model, new))
    expect_match(names(mended), 'nonconformity = "normalised"|mondrian = "site"')
    expect_length(mended, 2)
    for (model in mended) expect_gt(mean(evaluate(model, new, new$y)$covered[weak]), 0.8)
  }
})

test_that("advice about a shift runs", {
  new <- simulate_rows(1500, 2)
  model <- inductive_cp(y ~ a + b, simulate_rows(800), ridge(), random_state = 1)
  mended <- follow(model, new[new$a + new$b > 0, ])
  weighted <- mended[["model <- update(model, weights = estimate_weights(x, x_new))"]]
  expect_lt(weighted$effective_sample_size, weighted$n_calibration)
})

test_that("advice about an aggregate runs, and keeps the formula's terms", {
  tree <- sklearn("tree.DecisionTreeClassifier", max_features = 1)
  model <- aggregated_cp(
    label ~ I(a + 2 * b), simulate_rows(1500), tree,
    ties = "independent", merge = "ecf", random_state = 1
  )
  mended <- follow(model, simulate_rows(2000, 2))
  expect_match(names(mended), "recalibrated_cp", all = FALSE)
  expect_match(names(mended), 'merge = "mean"', all = FALSE)
  again <- mended[[grep("recalibrated_cp", names(mended))]]
  direct <- recalibrated_cp(label ~ I(a + 2 * b), simulate_rows(1500), model)
  expect_identical(evaluate(again, test)$p_values, evaluate(direct, test)$p_values)
})

test_that("every remedy that Python can word runs in R", {
  model <- aggregated_cp(label ~ a + b + site, train, bayes(), n_components = 2, random_state = 1)
  remedies <- reticulate::import("cpstat.checks.remedies")
  evidence <- live(attr(evaluate(model, test), "handle"))$value
  settings <- list(
    mondrian = "class", mondrian = "prediction", mondrian = 2L, nonconformity = "aps",
    ties = "shared", merge = "mean"
  )
  for (i in seq_along(settings)) {
    line <- remedies$setting(evidence, names(settings)[i], settings[[i]])
    changed <- eval(str2lang(gsub("`", "", line)), list(model = model))
    # Python's column 2 is R's column 3.
    expected <- if (is.integer(settings[[i]])) 3 else settings[[i]]
    expect_identical(unfitted(changed)$settings[[names(settings)[i]]], expected)
  }
})
