# The rows that the user's own model gets. They stay in R, and Python names them by number.

# Far from 0, so that rows which lost their numbers on the way cannot pass for others.
first_rows <- c(training = 2^40, new = 2^41)

numbered <- function(rows, kind) `attr<-`(rows, "first_row", first_rows[[kind]])

# Runs `code`, in which Python may ask about these rows. `remember` suits several calls on them.
with_new_rows <- function(table, code, remember = FALSE) {
  outer <- session$batch
  on.exit(session$batch <- outer)
  session$batch <- list(table = table, answers = if (remember) new.env(parent = emptyenv()))
  code
}

# The user's table, with codes for missing values as NA.
own_table <- function(given, argument) {
  if (!is.data.frame(given)) {
    return(as_table(given, argument))
  }
  columns <- as.list(given)
  labelled <- vapply(columns, is_labelled, NA)
  columns[labelled] <- lapply(columns[labelled], table_column)
  table <- new_table(columns[seq_along(columns)], nrow(given))
  if (inherits(given, "tbl_df")) class(table) <- c("tbl_df", "tbl", "data.frame")
  table
}

some_columns <- function(table, names) {
  `class<-`(new_table(.subset(table, names), nrow(table)), class(table))
}

column_types <- function(table, columns) lapply(.subset(table, columns), vctrs::vec_slice, 0L)

# Columns that differ from those of fitting are made like them, since a model may read a factor by
# its codes. The rest are left alone.
as_model_knows <- function(rows, template) {
  meaning <- function(x) {
    if (is_plain_number(x)) {
      return("numbers")
    }
    list(class(x), attr(x, "levels"), attr(x, "tzone"), attr(x, "units"))
  }
  rows <- some_columns(rows, names(template))
  for (name in names(template)) {
    column <- .subset2(rows, name)
    known <- template[[name]]
    if (is.atomic(known) && is.null(dim(known)) && !identical(meaning(column), meaning(known))) {
      single <- function(x) new_table(stats::setNames(list(x), name), length(x))
      rows[[name]] <- as_fitted_on(single(column), single(known))[[1]]
    }
  }
  rows
}

numbered_rows <- function(plan, numbers) {
  taken <- function(table, kind, which) {
    rows <- numbers[which] - first_rows[[kind]] + 1
    if (is.null(table) || min(rows) < 1 || max(rows) > nrow(table)) {
      abort("An R model must be the predictor's own estimator, and not part of a pipeline.")
    }
    if (length(rows) == nrow(table) && !is.unsorted(rows, strictly = TRUE)) {
      return(table)
    }
    vctrs::vec_slice(table, rows)
  }
  is_new <- numbers >= first_rows[["new"]]
  if (!any(is_new)) {
    return(taken(plan$table, "training", TRUE))
  }
  new <- taken(session$batch$table, "new", is_new)
  if (all(is_new)) {
    return(new)
  }
  # Only a transductive predictor mixes the two, and it fits on both.
  require_columns(new, c(plan$adapter$fit_columns, plan$own_call$columns), "newdata")
  old <- taken(plan$table, "training", !is_new)
  shared <- except(only(names(old), names(new)), plan$adapter$response$columns)
  shared <- union(shared, plan$adapter$columns)
  both <- vctrs::vec_rbind(old, as_model_knows(new, column_types(old, shared)))
  vctrs::vec_slice(both, order(c(which(!is_new), which(is_new))))
}
