counts <- function(rows, seed) {
  withr::with_seed(seed, {
    n <- nrow(rows)
    rows <- transform(rows, t = runif(n, 1, 3), up = factor(y > 0, labels = c("no", "yes")))
    transform(rows, y = 1 + rpois(n, t * exp(2 + a / 2)))
  })
}
earlier <- counts(train, 1)
later <- counts(test, 2)
predicted <- function(model) predict(model, later)
response <- function(model, x = later) unname(predict(model, x, type = "response"))

test_that("a feature named y does not take the outcome's place", {
  rows <- with(train, data.frame(x = a, y = b, price = 1000 + y))
  expected <- unname(predict(lm(price ~ x + y, rows), rows))
  helper <- function(x, y) lm(y ~ ., data.frame(x, y))
  fits <- list(
    function(x, y) lm(y ~ ., cbind(x, y = y)), function(x, y) lm(y ~ ., x),
    function(x, y) lm(y ~ ., transform(x, y = y)), function(x, y) helper(x, y),
    function(x, y) {
      x$y <- y
      lm(y ~ ., x)
    },
    function(x, y) lm(reformulate(".", "y"), cbind(x, y = y)),
    function(x, y) lm(.outcome ~ ., cbind(x, .outcome = y)),
    function(x, y) lm(target ~ x + y, cbind(x, target = y))
  )
  for (f in fits) expect_equal(predict(fit(r_learner(f), price ~ ., rows), rows), expected)

  ambiguous <- list(
    function(x, y) lm(y ~ x + I(y^2), cbind(x, y = y)),
    function(x, y) lm(y ~ ., cbind(x[c("x", "y")], y = y)),
    function(x, y) lm(y ~ ., cbind(transform(x, area = x * y), y = y)),
    function(x, y) lm(as.formula("y ~ ."), x)
  )
  for (f in ambiguous) expect_error(fit(r_learner(f), price ~ ., rows), "a name of its own")
  reads_y <- r_learner(fits[[1]], function(model, x) predict(model, x) + x$y)
  expect_error(fit(reads_y, price ~ ., rows), "a name of its own")
})

test_that("a fitted model predicts on the outcome's scale", {
  rates <- list(
    glm(y ~ a, poisson, earlier), glm(y ~ a + offset(log(t)), poisson, earlier),
    glm(y ~ a, poisson, earlier, offset = log(t)), glm(y ~ a, Gamma("log"), earlier)
  )
  for (model in rates) {
    expect_equal(predicted(calibrated(r_learner(model), y ~ ., later)), response(model))
  }
  inverses <- list(
    "log(y)" = exp, "log(y + 1)" = expm1, "log10(y)" = function(v) 10^v,
    "sqrt(y)" = function(v) pmax(v, 0)^2, "I(y / 100)" = function(v) 100 * v
  )
  for (left in names(inverses)) {
    line <- lm(paste(left, "~ a"), earlier)
    expected <- inverses[[left]](response(line))
    expect_equal(predicted(calibrated(r_learner(line), y ~ a, later)), expected)
    from_x <- calibrate(inductive_cp(r_learner(line)), x = later["a"], y = later$y)
    expect_equal(predicted(from_x), expected)
  }
  line <- lm(log(y) ~ a, earlier)
  expect_equal(predicted(calibrated(r_learner(line), log(y) ~ a, later)), response(line))
  own <- r_learner(line, function(model, x) 1.1 * exp(predict(model, x)))
  expect_equal(predicted(calibrated(own, y ~ a, later)), 1.1 * exp(response(line)))
})

test_that("a refitted model predicts on the outcome's scale", {
  refitted <- function(f) predicted(fit(r_learner(f), y ~ a, earlier))
  found <- refitted(function(x, y) glm(y ~ ., poisson, cbind(x, y = y)))
  expect_equal(found, response(glm(y ~ a, poisson, earlier)))
  expected <- exp(response(lm(log(y) ~ a, earlier)))
  expect_equal(refitted(function(x, y) lm(log(y) ~ ., cbind(x, y = y))), expected)
  expect_equal(refitted(function(x, y) lm(y ~ ., cbind(x, y = log(y)))), expected)
  capped <- refitted(function(x, y) lm(y ~ ., cbind(x, y = pmin(y, 30.5))))
  expect_equal(capped, response(lm(pmin(y, 30.5) ~ a, earlier)))
  expect_error(refitted(function(x, y) lm(scale(y) ~ ., cbind(x, y = y))), "a predict function")
})

test_that("another outcome, or one that cannot be recovered, is refused", {
  for (formula in list(b ~ a, I(y / t) ~ a, rank(y) ~ a)) {
    model <- r_learner(lm(formula, earlier))
    expect_error(calibrated(model, y ~ a + t, later), "not the outcome given here")
  }
  expect_error(calibrated(r_learner(lm(y ~ a, earlier)), log(y) ~ a, later), "not the outcome")
  expect_error(calibrated(fit(ridge(), log(y) ~ a, earlier), y ~ a, later), "not the outcome")
  expect_error(calibrated(r_learner(glm(site ~ a, binomial, earlier)), up ~ a, later), "predicts site")
})

test_that("a model that does not predict each new row from itself is refused", {
  models <- list(
    lm(y ~ I(a - mean(a)), earlier), lm(y ~ earlier$a, earlier),
    glm(y ~ a, poisson, earlier, offset = log(earlier$t))
  )
  for (model in models) {
    expect_error(calibrated(r_learner(model), y ~ ., counts(simulate_rows(200, 3), 3)), "which rows")
  }
  outside <- r_learner(function(x, y) glm(y ~ a, poisson, cbind(x, y = y), offset = log(x$t)))
  expect_error(inductive_cp(y ~ a + t, earlier, outside), "offsets included")
})

test_that("a binomial glm's probability goes to its own event", {
  model <- glm(up ~ a + b, binomial, earlier)
  expected <- sort(ifelse(later$up == "yes", 1 - response(model), response(model)))
  turned <- transform(later, up = factor(up, c("yes", "no")))
  learners <- list(
    r_learner(model), r_learner(model, response),
    r_learner(glm(I(up == "no") ~ a + b, binomial, earlier))
  )
  for (learner in learners) {
    for (rows in list(later, turned)) {
      expect_equal(calibrated(learner, up ~ a + b, rows)$calibration_scores, expected)
    }
  }
  turned_by_hand <- r_learner(model, function(model, x) 1 - response(model, x))
  expect_equal(calibrated(turned_by_hand, up ~ a + b, turned)$calibration_scores, expected)
  for (f in list(
    function(x, y) glm(y ~ ., binomial, cbind(x, y = y)),
    function(x, y) glm(y == "no" ~ ., binomial, cbind(x, y = y))
  )) {
    found <- predict_proba(fit(r_learner(f), up ~ a + b, earlier), later)
    expect_equal(found[, "yes"], response(model))
  }
})
