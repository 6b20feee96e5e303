# Its closures call this package's internal functions by name, and its pickles name Python classes.
released <- function() readRDS(test_path("stored", "0.1.0.rds"))

in_any_version <- function(code) suppressWarnings(code, classes = "cpstat_version_warning")

test_that("models stored by 0.1.0 give the numbers that they gave", {
  skip_if_not_installed("randomForest")
  skip_if_not_installed("ranger")
  stored <- released()
  for (name in names(stored$models)) {
    model <- stored$models[[name]]
    found <- in_any_version(if (model$task == "classification") {
      p_values(model, stored$test)
    } else {
      as.matrix(as.data.frame(predict_interval(model, stored$test[1:20, ], alpha = 0.2)))
    })
    expect_equal(found, stored$numbers[[name]], tolerance = 1e-9, label = name)
    expect_length(in_any_version(evaluate(model, stored$test, alpha = 0.2))$covered, 120)
  }
})

test_that("evidence and audits stored by 0.1.0 open, and can be audited again", {
  stored <- released()
  results <- c(evidence = stored$evidence, audit = stored$audits)
  for (name in names(results)) {
    found <- in_any_version(as.data.frame(results[[name]]))
    expected <- stored$tables[[name]]
    expect_equal(found[names(expected)], expected, tolerance = 1e-9, label = name)
  }
  for (name in names(stored$evidence)) {
    again <- in_any_version(audit(stored$evidence[[name]]))$checks$coverage
    before <- stored$audits[[name]]
    numbers <- c("statistic", "pvalue")
    expect_equal(unclass(again)[numbers], unclass(before$checks$coverage)[numbers], tolerance = 1e-9)
    expect_match(to_html(before), "<html")
  }
})
