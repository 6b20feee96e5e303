skip_if_not_installed("randomForest")
skip_if_not_installed("ranger")

positive <- function(n, seed) transform(simulate_rows(n, seed), y = exp(1.5 + y / 4))[c(1, 2, 4)]
old <- positive(300, 1)
new <- positive(200, 2)
ways_back <- list(
  "sqrt(y)" = function(v) v^2, "log(y)" = exp, "log1p(y)" = expm1, "I(y/100)" = function(v) 100 * v
)
ranger_on <- function(forest, x = new) predict(forest, x)$predictions

# The pieces of code in the error that `code` raises.
advised <- function(code) {
  text <- conditionMessage(expect_error(code, class = "cpstat_value_error"))
  pieces <- regmatches(text, gregexpr("`[^`]+`", text))[[1]]
  lapply(gsub("`", "", pieces), function(piece) eval(str2lang(piece), globalenv()))
}

test_that("ranger's formula is recovered from a variable, a list or text", {
  for (left in names(ways_back)) {
    text <- paste(left, "~ .")
    held <- as.formula(text)
    all <- list(one = held)
    forests <- list(
      ranger::ranger(held, old, num.trees = 30), ranger::ranger(all$one, old, num.trees = 30),
      ranger::ranger(as.formula(text), old, num.trees = 30)
    )
    for (forest in forests) {
      expect_error(calibrated(forest, y ~ ., new), paste("predicts", left), fixed = TRUE)
      model <- calibrated(r_learner(forest), y ~ ., new)
      expect_equal(predict(model, new), ways_back[[left]](ranger_on(forest)))
    }
    expect_equal(predict(calibrated(forest, held, new), new), ranger_on(forest))
  }
  rm(text)
  expect_equal(predict(update(model), new), 100 * ranger_on(forest))
})

test_that("a variable that has changed since is not believed", {
  held <- y ~ .
  plain <- ranger::ranger(held, old, num.trees = 30)
  held <- sqrt(y) ~ .
  rooted <- ranger::ranger(held, old, num.trees = 30)
  held <- log(y) ~ .
  expect_equal(predict(calibrated(r_learner(plain), y ~ ., new), new), ranger_on(plain))
  expect_error(calibrated(r_learner(rooted), y ~ ., new), "look like sqrt(y)", fixed = TRUE)
  held <- y ~ .
  expect_error(calibrated(rooted, y ~ ., new), "look like sqrt(y)", fixed = TRUE)
})

test_that("a shift in the outcome is not taken for another scale", {
  line <- lm(y ~ ., old)
  for (rows in list(new[new$a > 0.5, ], transform(new, y = y + 3), new[1:12, ])) {
    expect_null(likely_scale(line, rows$y))
  }
})

test_that("the code in every refusal runs, and predicts the outcome", {
  withr::local_seed(1)
  on_ranger <- function(forest, undo) list(forest, undo(ranger_on(forest)))
  on_other <- function(model, undo) list(model, undo(unname(predict(model, new))))
  cases <- list(
    on_ranger(ranger::ranger(sqrt(y) ~ ., old, num.trees = 30), ways_back[["sqrt(y)"]]),
    on_ranger(ranger::ranger(1 / y ~ ., old, num.trees = 30), function(v) 1 / v),
    on_ranger(ranger::ranger(x = old[1:2], y = log1p(old$y), num.trees = 30), expm1),
    on_other(randomForest::randomForest(log(y) ~ ., old, ntree = 30), exp),
    on_other(randomForest::randomForest(old[1:2], log(old$y), ntree = 30), exp),
    on_other(fit(ridge(), log(y) ~ ., old), exp),
    on_other(lm(1 / y ~ 1 + I(a > 0), old), function(v) 1 / v),
    on_other(lm(logged ~ a + b, transform(old, logged = log(y))), exp)
  )
  for (case in cases) {
    model <- case[[1]]
    advice <- advised(calibrated(if (inherits(model, "lm")) r_learner(model) else model, y ~ ., new))
    expect_length(Filter(is.function, advice), 1)
    for (code in advice) {
      if (is.function(code)) {
        expect_equal(predict(calibrated(r_learner(model, code), y ~ ., new), new), case[[2]])
      } else {
        own <- if (inherits(model, "lm")) r_learner(model) else model
        expect_equal(calibrated(own, code, new)$n_calibration, 200)
      }
    }
  }
  expect_length(advised(calibrated(r_learner(lm(rank(y) ~ a, old)), y ~ a, new)), 0)

  forest <- cases[[4]][[1]]
  on_logs <- function(model) calibrate(inductive_cp(model), x = new[1:2], y = log(new$y))
  as_it_is <- advised(on_logs(forest))[[1]]
  expect_equal(predict(on_logs(r_learner(forest, as_it_is)), new), unname(predict(forest, new)))
})

test_that("a predict function that leaves the model's scale is refused", {
  forest <- ranger::ranger(log(y) ~ ., old, num.trees = 30, seed = 1)
  undo <- advised(calibrated(r_learner(forest, ranger_on), y ~ ., new))[[1]]
  expect_equal(undo(forest, new), exp(ranger_on(forest)))
  same <- calibrated(r_learner(forest, ranger_on), log(y) ~ ., new)
  expect_equal(predict(same, new), ranger_on(forest))
  line <- r_learner(lm(sqrt(y) ~ ., old), function(model, x) predict(model, x))
  expect_error(calibrated(line, y ~ ., new), "leaves that as it is")
  for (f in list(
    function(x, y) ranger::ranger(log(y) ~ ., cbind(x, y = y), num.trees = 30),
    function(x, y) ranger::ranger(x = x, y = log(y), num.trees = 30)
  )) {
    expect_error(fit(r_learner(f, ranger_on), y ~ ., old), "exp(predict(", fixed = TRUE)
  }
})

test_that("a refitted ranger predicts on the outcome's scale", {
  held <- sqrt(y) ~ .
  grow <- function(x, y) ranger::ranger(x = x, y = y, num.trees = 30, seed = 1)
  refitted <- function(f) predict(fit(r_learner(f), y ~ ., old), new)
  expect_equal(refitted(grow), ranger_on(grow(old[1:2], old$y)))
  expect_equal(refitted(function(x, y) grow(x, log(y))), exp(ranger_on(grow(old[1:2], log(old$y)))))
  found <- refitted(function(x, y) ranger::ranger(held, cbind(x, y = y), num.trees = 30, seed = 1))
  expect_equal(found, ranger_on(grow(old[1:2], sqrt(old$y)))^2)
  expect_error(refitted(function(x, y) grow(x, y / sd(y))), "a predict function")
})
