# Dates, an ordered factor, text, gaps, and a feature named y.
untidy_rows <- function(n, seed, gaps = TRUE) {
  withr::with_seed(seed, {
    rows <- data.frame(
      a = rnorm(n), y = runif(n), day = as.Date("2020-01-01") + sample(700, n, TRUE),
      stage = ordered(sample(3, n, TRUE), 1:3, c("early", "mid", "late")),
      site = factor(sample(c("south", "north", "east"), n, TRUE), c("south", "north", "east")),
      visits = rpois(n, 3), id = paste0("p", seed, "-", sample(n / 5, n, TRUE)), w = runif(n, 1, 3)
    )
    signal <- with(rows, a / 2 + y + as.integer(stage) / 4 + (site == "north") / 2 + visits / 9)
    rows$price <- exp(signal + rnorm(n, sd = 0.3))
    rows$count <- rpois(n, rows$w * exp(signal / 2))
    rows$sold <- factor(ifelse(signal + rnorm(n) > 1.5, "yes", "no"), c("yes", "no"))
    rows$band <- cut(signal + rnorm(n), c(-Inf, 1, 2, Inf), c("low", "mid", "high"))
    if (gaps) rows$visits[seq(3, n, 17)] <- NA
    rows
  })
}

skip_without <- function(...) for (name in c(...)) skip_if_not_installed(name)

skip_without_tidymodels <- function() skip_without("parsnip", "workflows", "recipes", "rsample")

ignoring_omitted <- function(code) suppressWarnings(code, classes = "cpstat_omitted_warning")

# The ends of Barber and others' CV+, from each training row's error and its fold's predictions.
plain_cv_plus <- function(errors, centres, alpha) {
  n <- length(errors)
  k <- ceiling((n + 1) * (1 - alpha))
  list(
    lower = apply(centres, 1, function(centre) sort(centre - errors)[n + 1 - k]),
    upper = apply(centres, 1, function(centre) sort(centre + errors)[k])
  )
}
