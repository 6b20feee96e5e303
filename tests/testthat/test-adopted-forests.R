skip_if_not_installed("randomForest")
skip_if_not_installed("ranger")

varied_rows <- function(n, seed) {
  withr::with_seed(seed, {
    rows <- data.frame(
      a = runif(n, 1, 9), flag = runif(n) > 0.5, text = sample(c("p", "q", "r"), n, TRUE),
      day = as.Date("2020-01-01") + sample(900, n, TRUE),
      time = as.POSIXct("2020-01-01", tz = "Asia/Tokyo") + runif(n, 0, 1e7),
      wait = as.difftime(sample(50, n, TRUE), units = "hours"), k = sample(3, n, TRUE),
      grade = ordered(sample(3, n, TRUE), labels = c("lo", "mid", "hi")),
      site = factor(sample(c("z", "m", "b"), n, TRUE), c("z", "m", "b"))
    )
    transform(rows, y = 30 + rowSums(scale(data.matrix(rows))) + rnorm(n))
  })
}
grown <- varied_rows(200, 1)
fresh <- varied_rows(100, 2)

grow <- function(..., seed = 1) {
  withr::with_seed(seed, randomForest::randomForest(..., ntree = 41, keep.inbag = TRUE))
}
ranged <- function(...) ranger::ranger(..., num.trees = 41, keep.inbag = TRUE, seed = 1)
features <- setdiff(names(grown), "y")

test_that("a forest predicts as its library does, whatever its columns hold", {
  forests <- list(
    grow(y ~ ., grown), grow(grown[features], grown$y), ranged(y ~ ., grown),
    ranged(x = grown[features], y = grown$y, respect.unordered.factors = "partition"),
    withr::with_seed(1, {
      randomForest::randomForest(y ~ a + log(a) + k + factor(k), grown, keep.inbag = TRUE, ntree = 41)
    })
  )
  recoded <- transform(fresh, site = factor(site, c("m", "b", "z")), grade = as.character(grade))
  units(recoded$wait) <- "mins"
  for (forest in forests) {
    own <- predict(forest, fresh)
    own <- if (is.list(own)) own$predictions else unname(own)
    out_of_bag <- forest$predicted %||% forest$predictions
    model <- forest_oob(y ~ ., grown, forest)
    expect_equal(model$errors, unname(abs(grown$y - out_of_bag)))
    expect_equal(predict(model, fresh), own)
    expect_equal(predict(model, recoded), own)
    alone <- which(fresh$text == "r" & fresh$k == 3)[1]
    expect_equal(unname(predict(model, fresh[alone, ])), own[alone])
    expect_equal(calibrated(forest, y ~ ., fresh)$calibration_scores, sort(abs(fresh$y - own)))
  }
  expect_error(calibrated(forests[[1]], y ~ ., recoded), '"grade" as an ordered factor')
  wrapped <- calibrated(r_learner(forests[[1]]), y ~ ., transform(fresh, site = recoded$site))
  expect_equal(predict(wrapped, fresh[alone, ]), predict(forests[[1]], fresh)[alone])
})

test_that("a forest of a matrix without names is adopted", {
  x <- unname(as.matrix(train[1:2]))
  forest <- grow(x, train$y)
  expect_equal(predict(forest_oob(x, train$y, forest), x), unname(predict(forest, x)))
})

test_that("text that randomForest would number by the batch is refused", {
  forest <- grow(y ~ a + text, grown)
  expect_error(calibrated(forest, y ~ ., fresh[fresh$text != "p", ]), "Make it a factor")
  learner <- r_learner(function(x, y) randomForest::randomForest(x, y, ntree = 20))
  expect_error(inductive_cp(y ~ a + text, grown, learner), "factors in place of text")
})

test_that("other features, outcomes or rows than the forest's are refused", {
  forest <- grow(y ~ a + k, grown)
  expect_error(forest_oob(y ~ a + k, transform(grown, a = a / 2), forest), "not the rows")
  logged <- list(grow(log(y) ~ a, grown), ranger::ranger(log(y) ~ a, grown, keep.inbag = TRUE))
  for (forest in logged) {
    expect_error(calibrated(forest, y ~ a, fresh), "predicts log\\(y\\)")
    out_of_bag <- unname(forest$predicted %||% forest$predictions)
    expect_equal(forest_oob(log(y) ~ a, grown, forest)$errors, abs(log(grown$y) - out_of_bag))
  }
  formula <- log(y) ~ a
  forest <- ranged(formula, grown)
  expect_equal(forest_oob(formula, grown, forest)$errors, abs(log(grown$y) - forest$predictions))
  expect_error(calibrated(forest, y ~ a, fresh), "another outcome or scale")
  expect_error(calibrated(grow(grown["a"], log(grown$y)), y ~ a, fresh), "another outcome or scale")

  gappy <- transform(grown, a = replace(a, 1:7, NA))
  forest <- withr::with_seed(1, {
    randomForest::randomForest(y ~ a, gappy, ntree = 41, keep.inbag = TRUE, na.action = na.omit)
  })
  expect_error(forest_oob(y ~ a, gappy, forest), "without the 7 incomplete rows")
  errors <- forest_oob(y ~ a, na.omit(gappy), forest)$errors
  expect_equal(errors, abs(grown$y[-(1:7)] - as.vector(forest$predicted)))
})

test_that("a forest whose predict() is not the mean of its trees is refused", {
  forest <- grow(y ~ a + k, grown)
  class(forest) <- c("doubled_forest", class(forest))
  registerS3method("predict", "doubled_forest", function(object, ...) {
    found <- NextMethod()
    if (is.list(found)) found else 2 * found
  })
  expect_error(forest_oob(y ~ a + k, grown, forest), "differ from those of its own predict")
})

test_that("cutoffs, class weights and corrected bias give the forest's own answers", {
  new <- simulate_rows(300, 3)
  for (forest in list(
    grow(label ~ a + b, train, cutoff = c(0.71, 0.19, 0.1)),
    grow(label ~ a + b, train, classwt = c(1, 9, 1)),
    grow(train[1:2], train$label, strata = train$site, sampsize = c(40, 40))
  )) {
    votes <- sweep(predict(forest, new, type = "prob"), 2, forest$forest$cutoff, "/")
    clear <- rowSums(votes == apply(votes, 1, max)) == 1
    found <- predict(calibrated(forest, label ~ a + b, test), new)
    expect_identical(found[clear], unname(predict(forest, new))[clear])
  }
  cut <- grow(label ~ a + b, train, cutoff = c(0.71, 0.19, 0.1))
  expect_error(forest_oob(label ~ a + b, train, cut), "cutoff.*calibrate\\(forest")
  corrected <- grow(y ~ a + b, train, corr.bias = TRUE)
  model <- calibrated(r_learner(corrected), y ~ a + b, test)
  expect_equal(predict(model, new), unname(predict(corrected, new)))
})

test_that("logical outcomes stay logical", {
  rows <- transform(train, y = y > 0)
  votes <- ranged(y ~ a + b, rows)
  model <- forest_oob(y ~ a + b, rows, votes)
  expect_identical(predict(model, test), predict(votes, test)$predictions == 1)
  chances <- ranged(y ~ a + b, rows, probability = TRUE)
  own <- chances$predictions[cbind(1:200, match(rows$y, colnames(chances$predictions)))]
  expect_equal(forest_oob(y ~ a + b, rows, chances)$errors, 1 - own)
  forest <- grow(factor(y) ~ a + b, rows)
  found <- predict(forest_oob(y ~ a + b, rows, forest), test)
  expect_identical(found, unname(predict(forest, test) == "TRUE"))
})

test_that("ranger's other split rules are its own", {
  for (rule in c("extratrees", "maxstat", "poisson")) {
    forest <- ranged(y ~ a + k, grown, splitrule = rule)
    model <- forest_oob(y ~ a + k, grown, forest)
    expect_equal(predict(model, fresh), predict(forest, fresh)$predictions, label = rule)
  }
})

test_that("whatever saw y before bagging is refused out of bag, and fine on other rows", {
  rows <- transform(train, site = factor(rep(1:20, 10)))
  new <- transform(test, site = factor(rep(1:20, 6)))
  mode <- "order"
  leaky <- list(
    ranger::ranger(y ~ a + site, rows, 41, keep.inbag = TRUE, respect.unordered.factors = TRUE),
    ranger::ranger(y ~ a + site, rows, 41, keep.inbag = TRUE, respect.unordered.factors = mode),
    ranged(y ~ a + site, rows, respect.unordered.factors = "order")
  )
  for (forest in leaky) {
    expect_error(forest_oob(y ~ a + site, rows, forest), '"site" were ordered.*"partition"')
    expect_error(calibrate(jackknife_plus_ab(forest), y ~ a + site, rows), "were ordered")
    model <- calibrated(forest, y ~ a + site, new)
    expect_equal(predict(model, new), predict(forest, new)$predictions)
  }
  mode <- "ignore"
  blind <- ranger::ranger(y ~ site, rows, 41, keep.inbag = TRUE, respect.unordered.factors = mode)
  expect_equal(forest_oob(y ~ site, rows, blind)$errors, abs(rows$y - blind$predictions))

  sorted <- transform(rows, site = reorder(site, y))
  expect_error(forest_oob(y ~ site, sorted, ranged(y ~ site, sorted)), "reorder")
  penalised <- ranger::ranger(
    y ~ a + b, train,
    keep.inbag = TRUE, regularization.factor = 0.5, num.threads = 1, num.trees = 41
  )
  expect_error(forest_oob(y ~ a + b, train, penalised), "regularization.factor")
  gappy <- transform(train, a = replace(a, 1:9, NA))
  filled <- randomForest::randomForest(
    y ~ a + b, gappy,
    keep.inbag = TRUE, ntree = 41, na.action = randomForest::na.roughfix
  )
  expect_error(forest_oob(y ~ a + b, randomForest::na.roughfix(gappy), filled), "gaps were filled")
})

test_that("a fitted learner gets its own columns, in its own order", {
  line <- fit(sklearn("LinearRegression"), y ~ a + b + site, train)
  model <- calibrated(line, y ~ site + b + a, test)
  expect_equal(predict(model, test), unname(predict(lm(y ~ a + b + site, train), test)))
  expect_error(calibrated(line, y ~ a + site, test), 'fitted on "b" too')
})

test_that("mistakes with a fitted model are named", {
  line <- r_learner(lm(y ~ a + b, train))
  expect_error(calibrated(line, y ~ a, test), "'b' not found", class = "cpstat_error")
  expect_error(calibrate(inductive_cp(line), test[1:2], test$y[-1]), "each of the 120 rows")
  whole <- r_learner(ranged(y ~ a, train), function(model, x) predict(model, x))
  expect_error(calibrated(whole, y ~ a, test), '"predictions".*Pick the numbers out')
  for (model in list(line, grow(y ~ a + b, train), ranged(y ~ a + b, train))) {
    expect_error(calibrated(model, y ~ a + b, transform(test, y = c(NA, y[-1]))), "1 of 120")
  }
  gappy <- transform(test, a = c(NA, a[-1]))
  expect_error(calibrated(grow(y ~ a, train), y ~ a, gappy), '"a" is missing in 1 rows')
})

test_that("a forest needs no bags to be calibrated on other rows", {
  withr::local_seed(1)
  numbers <- list(
    randomForest::randomForest(y ~ a + b, train, ntree = 41),
    ranger::ranger(y ~ a + b, train, num.trees = 41)
  )
  for (forest in numbers) {
    own <- predict(forest, test)
    own <- if (is.list(own)) own$predictions else unname(own)
    for (learner in list(forest, r_learner(forest))) {
      expect_equal(calibrated(learner, y ~ a + b, test)$calibration_scores, sort(abs(test$y - own)))
    }
    expect_error(forest_oob(y ~ a + b, train, forest), "keep.inbag = TRUE")
  }
  trees <- predict(forest, test, predict.all = TRUE)$predictions
  with_bags <- forest
  with_bags$inbag.counts <- rep(list(rep(1, 200)), ncol(trees))
  spread <- function(forest) {
    model <- calibrated(forest, y ~ a + b, test, nonconformity = "tree_spread", random_state = 1)
    model$calibration_scores
  }
  expect_identical(spread(forest), spread(with_bags))

  f <- label ~ a + b
  voted <- ranger::ranger(f, train, num.trees = 41)
  votes <- predict(voted, test, predict.all = TRUE)$predictions
  chances <- ranger::ranger(f, train, num.trees = 41, probability = TRUE)
  grown <- randomForest::randomForest(f, train, ntree = 41)
  truth <- cbind(1:120, as.integer(test$label))
  for (case in list(
    list(voted, rowMeans(votes == truth[, 2])),
    list(chances, predict(chances, test)$predictions[truth]),
    list(grown, predict(grown, test, type = "prob")[truth])
  )) {
    for (learner in list(case[[1]], r_learner(case[[1]]))) {
      expect_equal(calibrated(learner, f, test)$calibration_scores, sort(1 - case[[2]]))
    }
    refitted <- fit(r_learner(function(x, y) case[[1]]), f, simulate_rows(100, 9))
    expect_equal(predict_proba(refitted, test)[truth], case[[2]])
  }
})

test_that("adopting a forest leaves R's random stream alone", {
  forest <- grow(label ~ a + b, train)
  withr::local_seed(1)
  stream <- .Random.seed
  calibrated(forest, label ~ a + b, test, random_state = 1)
  forest_oob(label ~ a + b, train, forest, random_state = 1)
  expect_identical(.Random.seed, stream)
})
