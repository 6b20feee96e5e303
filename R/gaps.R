# Incomplete rows: which are left out of a fit, and which new ones get NA.

na_rule <- function(action) {
  rules <- c(na.omit = "na.omit", na.exclude = "na.omit", na.fail = "na.fail", na.pass = "na.pass")
  stats_function <- function(name) getExportedValue("stats", name)
  is_it <- function(name) identical(action, name) || identical(action, stats_function(name))
  if (is.null(action)) {
    return(NULL)
  }
  name <- Find(is_it, names(rules)) %||% abort(
    "na.action must be na.omit, na.exclude, na.fail or na.pass. To fill gaps in, use a model that ",
    "learns that from its training rows, such as a workflow with a recipe."
  )
  rules[[name]]
}

is_gap <- function(column) !vctrs::vec_detect_complete(plain_column(column))

with_gaps <- function(table, columns) {
  columns <- only(columns, names(table))
  columns[vapply(.subset(table, columns), anyNA, NA)]
}

gap_in <- function(table, columns) {
  Reduce(`|`, lapply(.subset(table, with_gaps(table, columns)), is_gap), logical(nrow(table)))
}

# Gaps get their column's first value, or else that of `fallback`. No such prediction is shown.
filled <- function(table, columns, fallback = NULL) {
  for (name in with_gaps(table, columns)) {
    column <- table[[name]]
    rows <- seq_len(nrow(table))
    gaps <- is_gap(column)
    if (all(gaps) && !is.null(fallback[[name]])) column <- fallback[[name]]
    table[[name]] <- vctrs::vec_slice(column, replace(rows, gaps, which.min(is_gap(column))))
  }
  table
}

# The `columns` in which a gap leaves `answers(row)` with no answer.
fatal_gaps <- function(table, columns, answers, fallback = NULL) {
  Filter(function(name) {
    row <- which.max(is_gap(table[[name]]))
    probe <- vctrs::vec_slice(filled(table, except(columns, name), fallback), row)
    is.null(found <- attempt(answers(probe))) || !NROW(found) || anyNA(found)
  }, columns)
}

own_fatal_gaps <- function(plan, table, lacks_outcome) {
  gappy <- with_gaps(table, plan$adapter$columns)
  if (!length(gappy)) {
    return(character())
  }
  held <- if (is.null(plan$table)) {
    held_model(plan$model, plan, table, trained_here = FALSE)
  } else {
    # Only a fit shows whether the model can learn from such rows.
    attempt(refitted_model(plan, vctrs::vec_slice(table, !lacks_outcome), 1))
  }
  answers <- function(row) with_seed(1, own_predictions(plan, held, row))
  if (is.null(held)) gappy else fatal_gaps(table, gappy, answers)
}

# The rows to `keep`, and the columns that must be `complete` in new rows too, so that those stay
# exchangeable with the calibration rows.
rows_to_keep <- function(rule, table, features, incomplete, fatal) {
  complete <- if (is.null(rule)) fatal() else features
  lost <- incomplete | gap_in(table, complete)
  if (any(lost)) {
    where <- with_gaps(table, complete)
    text <- paste0(
      count_text(sum(lost)), " of the ", count_text(length(lost)), " rows have NA in ",
      paste(c(if (any(incomplete)) "the outcome or groups", if (length(where)) quoted(where)),
        collapse = ", or in "
      )
    )
    if (all(lost)) abort("All ", text, ". Fill the gaps in, or leave such columns out.")
    if (identical(rule, "na.fail")) abort(text, ". Fill them in, or give na.action = na.omit.")
    if (is.null(rule)) {
      warn(
        text, ", and were left out. The guarantee is for rows like the others. With ",
        "na.action = na.omit, every incomplete row is left out without this warning.",
        kind = c("omitted", "result")
      )
    }
  }
  list(keep = which(!lost), n = length(lost), complete = complete)
}

input_rows <- function(input, rows) {
  for (name in c("data", "x", "y", "groups")) {
    value <- input[[name]]
    if (is.null(value) || is_string(value) || inherits(value, "formula")) next
    input[[name]] <- if (isS4(value)) value[rows, , drop = FALSE] else vctrs::vec_slice(value, rows)
    if (identical(class(value), "data.frame")) {
      row.names(input[[name]]) <- attr(value, "row.names")[rows]
    }
  }
  input
}

# A learner sees one fold's gaps, and counts only those.
with_gaps_explained <- function(design, code) {
  if (!anyNA(design$x) && !anyNA(design$y)) {
    return(code)
  }
  tryCatch(code, cpstat_value_error = function(error) {
    text <- conditionMessage(error)
    if (!grepl("NaN|\\bNA\\b|[Mm]issing", text)) stop(error)
    if (grepl("gave NaN|contains NaN|predicts NA", text) && anyNA(design$x)) {
      gappy <- with_gaps(design$x, names(design$x))
      text <- paste0(
        count_text(sum(gap_in(design$x, gappy))), " of the ", count_text(nrow(design$x)),
        " rows have NA in ", quoted(gappy), ", which this learner cannot take. Fill them in."
      )
    }
    abort(text, " To leave incomplete rows out, give na.action = na.omit.")
  })
}

# `ask(table, blank)` of new rows, where `blank` marks those that the model cannot predict.
around_gaps <- function(object, table, ask) {
  design <- attr(object, "design")
  gappy <- with_gaps(table, design$columns %||% names(table))
  if (!length(gappy)) {
    return(ask(table, FALSE))
  }
  input <- attr(object, "input")
  fallback <- if (is.null(design$columns)) design$x else own_table(input$data %||% input$x, "data")
  without <- function(fatal) ask(filled(table, fatal, fallback), gap_in(table, fatal))
  known <- only(gappy, design$complete)
  tryCatch(without(known), cpstat_error = function(error) {
    verb <- if (inherits(object, "cpstat_predictor") && !is_transductive(object)) {
      if (object$task == "classification") "predict_set" else "predict_interval"
    }
    answers <- function(row) is.null(ask_about(object, verb %||% "predict", row))
    rest <- filled(table, known, fallback)
    fatal <- fatal_gaps(rest, except(gappy, known), answers, fallback)
    if (!length(fatal)) stop(error)
    without(c(known, fatal))
  })
}

is_transductive <- function(object) unfitted(object)$target == "cpstat.TransductiveCP"

blanked <- function(found, blank) {
  if (!any(blank)) {
    return(found)
  }
  if (is.data.frame(found)) {
    found[] <- lapply(found, replace, blank, NA)
  } else if (is.list(found)) {
    found <- lapply(found, blanked, blank)
  } else {
    found[rep_len(blank, length(found))] <- NA
  }
  found
}
