withr::local_seed(1)
earlier <- untidy_rows(200, 1)
held <- untidy_rows(150, 2)
later <- untidy_rows(120, 3)
line <- lm(price ~ a + visits, earlier)
incomplete <- is.na(later$visits)

test_that("rows that a model cannot use are left out of a fit, and counted", {
  held$price[1] <- NA
  expect_warning(model <- calibrate(line, held), "10 of the 150", class = "cpstat_omitted_warning")
  expect_equal(model$calibration_scores, sort(unname(abs(held$price - predict(line, held)))))
  expect_equal(as.vector(na.action(model)), which(!complete.cases(held)))
  expect_output(print(model), "left out: 10")
  expect_no_warning(calibrate(line, held, na.action = na.exclude))
  expect_error(calibrate(line, held, na.action = na.fail), "10 of the 150")
  expect_error(calibrate(line, held, na.action = function(x) x), "na.omit, na.exclude")

  scores <- function(...) inductive_cp(..., random_state = 1)$calibration_scores
  whole <- na.omit(held)
  f <- price ~ poly(visits, 2)
  expect_equal(scores(f, held, ridge(), na.action = "na.omit"), scores(f, whole, ridge()))
  expect_equal(
    scores(x = held["visits"], y = held$price, estimator = ridge(), groups = held$id, na.action = na.omit),
    scores(price ~ visits, whole, ridge(), groups = "id")
  )
  for (learner in list(ridge(), lm_learner())) {
    expect_error(cv_plus(price ~ visits, earlier, learner), '12 of the 200 .*"visits".*na.omit')
  }
})

test_that("an incomplete new row gives an NA row, and changes no other", {
  whole <- na.omit(earlier)
  models <- list(
    calibrate(line, na.omit(held)), cv_plus(line, whole, n_folds = 3), online_cp(line, whole, horizon = 20),
    inductive_cp(price ~ a + visits, whole, ridge()), transductive_cp(price ~ visits, whole, ridge()),
    forest_oob(price ~ a + visits, earlier, forest(), na.action = na.omit)
  )
  for (model in models) {
    ends <- predict_interval(model, later[1:20, ])
    expect_identical(is.na(ends$upper), incomplete[1:20])
    mended <- predict_interval(model, transform(later[1:20, ], visits = replace(visits, c(3, 20), 9)))
    expect_equal(ends$upper[-c(3, 20)], mended$upper[-c(3, 20)])
    expect_output(print(ends), "and so NA: 2 of")
    expect_true(is.na(predict(model, data.frame(a = 1, visits = NA))))
  }
  expect_identical(unname(is.na(p_values(models[[2]], later))), incomplete)
  classifier <- inductive_cp(sold ~ a + visits, whole, bayes())
  added <- augment(classifier, new_data = later)
  expect_identical(is.na(added$.size), incomplete)
  expect_identical(is.na(added$.fitted), incomplete)
  expect_identical(added$.set[[3]], NA_character_)
  expect_false(anyNA(predict(forest_oob(price ~ a + visits, earlier, forest()), later)))
})

test_that("a gap is fatal only in the columns that a workflow does not fill", {
  skip_without_tidymodels()
  steps <- recipes::step_impute_mean(recipes::recipe(price ~ a + visits, earlier), visits)
  flow <- workflows::workflow(steps, parsnip::linear_reg())
  earlier$a[1:2] <- later$a[5] <- NA
  expect_warning(model <- cv_plus(flow, earlier, n_folds = 2), '2 of the 200 rows have NA in "a",')
  expect_equal(which(is.na(predict(model, later))), 5)
  expect_equal(which(is.na(predict(update(model, data = earlier[-(1:2), ]), later))), 5)
})

test_that("evaluate() says which rows it left out, and by and time follow", {
  model <- calibrate(line, held, na.action = na.omit)
  later$price[1] <- NA
  expect_warning(evidence <- evaluate(model, later), "8 of the 120", class = "cpstat_omitted_warning")
  whole <- evaluate(model, na.omit(later))
  expect_identical(evidence$covered, whole$covered)
  expect_match(to_html(audit(evidence)), "8 of the 120 test rows")
  expect_match(methods_text(audit(evidence)), "as inductive_cp.*9 incomplete .* fit. 8 incomplete")
  strata <- function(...) tidy(check_conditional_coverage(...), part = "subgroups")
  expect_identical(strata(evidence, by = list(site = later$site)), strata(whole, by = "site"))
})

test_that("formulas name groups, times and subgroups", {
  rows <- na.omit(later)
  model <- calibrate(line, held, na.action = na.omit)
  evidence <- evaluate(model, rows)
  strata <- function(by) tidy(audit(evidence, by = by), part = "subgroups")
  expect_identical(strata(~ stage + site), strata(c("stage", "site")))
  expect_true("a > 0 = TRUE" %in% strata(~ a > 0)$group)
  apart <- evaluate(update(model, mondrian = ~ a > 0), rows)
  expect_equal(apart$categories$names[1:2], c("a > 0 = FALSE", "a > 0 = TRUE"))
  expect_true("stage:site" %in% strata(~ stage:site)$by)
  expect_equal(check_independence(evidence, ~day)$pvalue, check_independence(evidence, "day")$pvalue)
  expect_error(audit(evidence, by = ~ cut(age, 2)), '"age", which the data lack')
  expect_error(audit(evidence, by = price ~ site), "no left side")

  grouped <- update(model, groups = ~ site:id)
  crossed <- function(rows) paste(rows$site, rows$id)
  expect_equal(grouped$n_calibration, length(unique(crossed(na.omit(held)))))
  expect_equal(evaluate(grouped, rows)$groups, match(crossed(rows), unique(crossed(rows))))
  outside <- evidence_from_intervals(rows$price, 0, 9, 0.1, 99, x = rows[c("site", "id")], groups = ~id)
  expect_equal(outside$groups, match(rows$id, unique(rows$id)))
  expect_true("toupper(site)" %in% tidy(audit(outside, by = ~ toupper(site)), part = "subgroups")$by)
})

test_that("several levels are those of one call each, and the model is asked once", {
  asked <- new.env()
  .S3method("predict", "counted", function(object, ...) {
    asked$times <- asked$times + 1
    NextMethod()
  })
  asked$times <- 0
  model <- calibrate(structure(lm(y ~ a, train), class = c("counted", "lm")), test)
  asked$times <- 0
  long <- predict_interval(model, test, c(0.5, 0.1))
  expect_equal(asked$times, 1)
  expect_equal(long$upper[long$.alpha == 0.5], predict_interval(model, test, 0.5)$upper)
  expect_equal(long$.row, rep(1:120, 2))
  expect_output(print(long), "at least 50%.*at least 90%")
  expect_equal(augment(model, test, c(0.5, 0.1))$.lower_90, predict_interval(model, test)$lower)
  expect_error(evaluate(model, test, alpha = c(0.5, 0.1)), "one alpha")

  classifier <- inductive_cp(label ~ a + b, train, bayes())
  sets <- predict_set(classifier, test, 0.2)
  expect_equal(predict_set(classifier, test, c(0.1, 0.2))$mid[121:240], sets$mid)
  expect_equal(augment(classifier, test, c(0.1, 0.2))$.set_80, sets$labels)
})

test_that("intervals go back to the outcome's own scale, and say which they are on", {
  shift <- 2
  box_cox <- function(y) (y^0.3 - 1) / 0.3
  ways_back <- list(
    "log(price)" = exp, "log(price + shift)" = function(v) exp(v) - 2,
    "sqrt(price)" = function(v) pmax(v, 0)^2, "I(price^2)" = function(v) sqrt(pmax(v, 0)),
    "box_cox(price)" = function(v) pmax(0.3 * v + 1, 0)^(1 / 0.3),
    "I(-price / 9)" = function(v) -9 * v, "I(1 / price)" = function(v) ifelse(v > 0, 1 / v, Inf)
  )
  for (left in names(ways_back)) {
    model <- calibrate(lm(as.formula(paste(left, "~ a + y")), earlier), held)
    own <- predict_interval(model, later)
    back <- predict_interval(model, later, scale = "original")
    ends <- lapply(own, ways_back[[left]])
    expect_equal(back$lower, pmin(ends$lower, ends$upper), label = left)
    expect_equal(back$upper, pmax(ends$lower, ends$upper), label = left)
    expect_equal(predict(model, later, scale = "original"), ends$prediction)
    expect_identical(back$lower <= later$price & later$price <= back$upper, evaluate(model, later)$covered)
    expect_output(print(own), paste("Intervals for", sub("/ ", "/", sub(" /", "/", left))), fixed = TRUE)
    expect_output(print(back), "Intervals for price, turned back")
  }
  expect_output(print(evaluate(model, later)), "on the scale of")
  wave <- calibrate(lm(sin(price) ~ a, earlier), held)
  expect_error(predict_interval(wave, later, scale = "original"), "not a monotone")
  expect_error(predict_interval(wave, later, scale = "y"), '"model" or "original"')
  few <- inductive_cp(log(price) ~ a, earlier[1:20, ], ridge())
  ends <- suppressWarnings(augment(few, later[1, ], scale = "original"))
  expect_equal(c(ends$.lower, ends$.upper), c(0, Inf))
})

test_that("an outcome that is at the end of an interval stays inside it", {
  withr::local_seed(1)
  for (f in list(log, sqrt, function(y) 1 / y, function(y) qlogis(y / 101))) {
    y <- c(sample(100, 30), runif(30, 0, 100))
    inverse <- numeric_inverse(f, y[1:10])
    expect_true(all(inverse(f(y), "lower") <= y & y <= inverse(f(y), "upper")))
    expect_equal(inverse(f(y)), y, tolerance = 1e-13)
  }
})

report <- audit(evaluate(calibrate(lm(y ~ a, train), test), simulate_rows(300, 3)), by = ~site)

test_that("tidy() has adjusted p-values, and broom's names for subgroups", {
  checks <- tidy(report)
  expect_equal(checks$adj.p.value[1], report$checks[[1]]$details$adjusted_pvalue)
  expect_true(all(checks$adj.p.value >= checks$p.value, na.rm = TRUE))
  groups <- tidy(report, part = "subgroups")
  expect_true(all(groups$conf.low <= groups$coverage & groups$coverage <= groups$conf.high))
})

test_that("plot() takes titles, limits and graphical parameters, and restores them", {
  path <- withr::local_tempfile()
  withr::with_pdf(path, compress = FALSE, useKerning = FALSE, {
    plot(report$checks$coverage, 1, main = "Mine", xlab = "Across", xlim = c(0, 100), las = 1)
    expect_equal(par("usr")[1:2], c(-4, 104))
    expect_equal(par("las"), 0)
    plot(report, main = "Overall", col = "red")
    expect_error(plot(report, colour = "red"), "Unused argument")
  })
  drawn <- readLines(path, warn = FALSE)
  for (text in c("(Mine)", "(Across)", "(Overall)", "1.000 0.000 0.000")) {
    expect_true(any(grepl(text, drawn, fixed = TRUE, useBytes = TRUE)), label = text)
  }
})

test_that("an audit is knitted in the document's own format", {
  skip_without("knitr")
  knitted <- function(to) {
    knitr::opts_knit$set(rmarkdown.pandoc.to = to)
    withr::defer(knitr::opts_knit$delete("rmarkdown.pandoc.to"))
    as.character(knitr::knit_print(report))
  }
  expect_match(knitted("html"), "```\\{=html\\}.*<table")
  expect_match(knitted("latex"), to_latex(report), fixed = TRUE)
  expect_match(knitted("docx"), to_markdown(report), fixed = TRUE)
})

test_that("names that other packages share work for both", {
  skip_without("data.table", "dials", "infer")
  printed <- run_r({
    library(data.table)
    library(dials)
    library(infer)
    library(cpstat)
    rows <- as.data.table(quakes)
    stopifnot(identical(tables(silent = TRUE)$NAME, "rows"))
    stopifnot(identical(cost()$range, dials::cost()$range), identical(cost(c(0, 1))$range$upper, 1))
    stopifnot(observe(quakes, response = mag, stat = "mean")$stat == mean(quakes$mag))
    line <- lm(stations ~ mag + depth, rows[1:300])
    stopifnot(observe(online_cp(line, rows[1:300]), rows[301:310])$n_observed == 10)
    stopifnot(length(tables(compare(inductive_cp(line), rows, n_splits = 2))) > 0)
    cat(names(augment(calibrate(line, rows[301:600]), rows[601:602])), "|", names(rows))
  })
  expect_match(printed, "stations .fitted .lower .upper \\| lat long depth mag stations$")
  expect_error(cost(1), "not a fitted model")
})

test_that("an audit writes logicals as R does, and leaves text alone", {
  rows <- withr::with_seed(1, data.frame(
    a = rnorm(4000), smoker = runif(4000) < rep(c(0.2, 0.5), each = 2000), noise = rnorm(4000),
    reply = sample(c("True", "False"), 4000, TRUE)
  ))
  rows$y <- rows$a + rows$noise * ifelse(rows$smoker, 4, 1)
  rows$high <- rows$y > 2
  report <- function(model, ...) {
    evidence <- evaluate(calibrate(model, rows[1001:2000, ], ...), rows[2001:4000, ])
    to_json(audit(evidence, by = ~reply))
  }
  line <- lm(y ~ a + smoker, rows[1:1000, ])
  odds <- glm(high ~ a + smoker, binomial, rows[1:1000, ])
  reports <- list(
    report(line), report(line, mondrian = ~smoker), report(odds),
    report(odds, mondrian = c("class", "smoker"))
  )
  for (text in reports) {
    expect_match(text, "smoker = TRUE")
    expect_match(text, "reply = True")
    expect_no_match(text, "(smoker|class|prediction|outcome) = (True|False)")
  }
})
