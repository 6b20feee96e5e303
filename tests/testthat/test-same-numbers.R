check_numbers <- function(check) {
  is_number <- function(x) length(x) == 1 && (is.numeric(x) || is.logical(x))
  list(check$statistic, check$pvalue, Filter(is_number, check$details))
}

test_that("every predictor and check gives the numbers of a separate Python process", {
  skip_if_not_installed("randomForest")
  folder <- withr::local_tempdir()
  write.csv(train, file.path(folder, "train.csv"), row.names = FALSE)
  write.csv(test, file.path(folder, "test.csv"), row.names = FALSE)
  python <- start_reference("methods", folder)

  x <- train[c("a", "b")]
  regressors <- list(
    inductive = inductive_cp(forest()),
    transductive = transductive_cp(ridge()),
    cross = cross_cp(ridge(), n_folds = 4),
    bootstrap = bootstrap_cp(ridge(), n_components = 4),
    aggregated = aggregated_cp(ridge(), n_components = 4, merge = "median"),
    recalibrated = recalibrated_cp(cross_cp(ridge(), n_folds = 4)),
    oob = forest_oob(forest()),
    jackknife = jackknife(ridge()),
    plus = jackknife_plus(ridge()),
    cv = cv_plus(ridge(), n_folds = 4),
    ab = jackknife_plus_ab(ridge(), n_components = 30),
    mondrian = inductive_cp(ridge(), mondrian = 2, mondrian_bins = 2),
    weighted = inductive_cp(ridge(), weights = estimate_weights(x, test)),
    signed = inductive_cp(ridge(), nonconformity = residual("neighbours", side = "signed")),
    quantiles = inductive_cp(ridge(), nonconformity = quantiles(0.2)),
    custom = inductive_cp(ridge(), nonconformity = function(y, f) abs(y - f) / (1 + abs(f))),
    r_forest = forest_oob(r_forest_regressor(ntree = 25))
  )
  models <- lapply(regressors, update, y ~ a + b, data = train, random_state = 7)
  evidence <- lapply(models, evaluate, test, alpha = 0.2)
  ours <- Map(
    function(model, found) list(predict_interval(model, test, 0.2), found$p_values, found$covered),
    models, evidence
  )
  classifiers <- list(
    inductive = inductive_cp(bayes(), nonconformity = adaptive_sets(0.01, 2, TRUE)),
    transductive = transductive_cp(bayes()),
    cross = cross_cp(bayes(), n_folds = 4, ties = "independent", mondrian = "class"),
    bootstrap = bootstrap_cp(bayes(), n_components = 4),
    aggregated = aggregated_cp(bayes(), n_components = 4),
    recalibrated = recalibrated_cp(cross_cp(bayes(), n_folds = 4))
  )
  sorted <- sort(levels(train$label))
  for (name in names(classifiers)) {
    model <- update(classifiers[[name]], x = x, y = train$label, random_state = 7)
    ours[[paste0("sets_", name)]] <- list(
      p_values(model, test[1:15, ], smooth = TRUE)[, sorted],
      predict_set(model, test[1:15, ], 0.2)$mask[, sorted]
    )
  }

  stable <- stability(models$oob, test, 0.1, y_range = c(-20, 20))
  split <- evidence$inductive
  checks <- list(
    coverage = check_coverage(split),
    ks = check_uniformity(split),
    chi2 = check_uniformity(split, "chi2"),
    ad = check_uniformity(split, "ad"),
    conditional = check_conditional_coverage(split, by = "site"),
    exchangeability = check_exchangeability(split, time = 1),
    ranking = check_ranking(evidence$cross),
    irwin_hall = check_irwin_hall(evidence$cross),
    check_stability = check_stability(evidence$oob),
    curve = disagreement_curve(models$cross, y ~ a + b, train),
    r_parity = check_r_parity(y ~ a + b, train, ntree = 20, n_seeds = 2)
  )
  smoothed <- conformal_p_values(train$y, test[c("a", "b")], TRUE, 7)
  comparison <- compare(models[c("cross", "cv")], y ~ a + b, train, n_splits = 3, random_state = 7)
  ours <- c(ours, lapply(checks, check_numbers), list(
    distribution = list(
      predict_quantiles(models$signed, test), predict_cdf(models$signed, test, 1),
      predict_exceedance(models$signed, test, test$y),
      evaluate_distribution(models$signed, test)$p_values
    ),
    components = component_p_values(models$cross, test),
    stability = list(
      stable$curve, epsilon_with(stable, 100), lower(stable$bound, 0.2),
      predict_interval(models$oob, test, epsilon = stable)$lower
    ),
    influential = stability(models$plus, test)$influential_rows,
    audit = as.data.frame(audit(evidence$cross))[c("statistic", "pvalue")],
    compare = comparison$runs[c("coverage", "size")],
    arrays = list(
      evidence_from_scores(abs(train$y), abs(test$y), random_state = 7)$p_values, smoothed,
      merge_p_values(smoothed, "randomised_mean", random_state = 7),
      conformal_quantile(train$y, 0.2)
    )
  ))

  theirs <- reference_numbers(python)
  for (name in names(theirs)) expect_same_numbers(ours[[name]], theirs[[name]], name)
  skip_if(is.null(theirs$r_forest), "Python needs rpy2 to grow R's forests")
  expect_setequal(names(theirs), names(ours))
})

test_that("both reproductions give Python's numbers, and write their pages", {
  skip_if_not_installed("randomForest")
  skip_if_not(in_python("bool([*__import__('importlib').metadata.distributions(name=x)])", "rpy2"))
  python <- start_reference("papers", withr::local_tempdir())
  folder <- withr::local_tempdir()
  papers <- c(linusson2017 = "linusson2017", wang2023 = "wang2023")
  ours <- lapply(papers, function(paper) {
    reproduce(paper, file.path(folder, paper), quick = TRUE, random_state = 3)
  })
  theirs <- reference_numbers(python)
  withr::local_pdf(NULL, width = 12, height = 10)
  for (paper in papers) {
    result <- ours[[paper]]
    expect_same_numbers(result$claims[c("measured", "low", "high")], theirs[[paper]], paper)
    expect_identical(is.na(result$claims$holds), result$claims$outcome == "undecided")
    expect_true(all(file.exists(file.path(folder, paper, c("index.html", "claims.json")))))
    for (figure in names(result$figures)) expect_no_condition(plot(result, figure = figure))
  }
})
