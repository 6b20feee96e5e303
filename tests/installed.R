# Run by `./run check`, on a package installed from git, away from any checkout.
library(cpstat)
stopifnot(startsWith(cpstat_status()$source, normalizePath(Sys.getenv("R_LIBS"))))

spam <- load_dataset("spambase")
forest <- sklearn("RandomForestClassifier", n_estimators = 30)
# One audit in twenty rejects a valid predictor, so one split would not do.
verdicts <- vapply(1:5, function(seed) {
  set.seed(seed)
  rows <- sample(nrow(spam), 3000)
  model <- inductive_cp(type ~ ., spam[rows, ], forest)
  to_html(audit(evaluate(model, spam[-rows, ])), "spambase.html")$verdict
}, "")
stopifnot(sum(verdicts == "consistent") >= 3, file.size("spambase.html") > 0)
cat("Installed from git, it audits spambase:", toString(verdicts), "\n")

for (page in commandArgs(trailingOnly = TRUE)) {
  text <- paste(readLines(page), collapse = "\n")
  blocks <- regmatches(text, gregexpr("(?s)(?<=```r\n).*?(?=```)", text, perl = TRUE))[[1]]
  capture.output(source(exprs = parse(text = blocks), local = new.env(), print.eval = TRUE))
  cat(page, "has", length(blocks), "blocks of R, which ran.\n")
}
