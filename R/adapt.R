# Settings are kept as the user gave them. Here they are made to suit one set of data.

adapt_predictor <- function(predictor, design, fitted = FALSE) {
  call <- unfitted(predictor)
  settings <- call$settings
  estimator <- settings$estimator
  settings$estimator <- if (inherits(estimator, "cpstat_predictor")) {
    adapt_predictor(estimator, design)
  } else if (!is.null(design$plan)) {
    if (call$target == "cpstat.ForestOOB") {
      abort(
        "forest_oob() needs the bags of a randomForest or ranger forest. For other R models, use ",
        "cv_plus() or jackknife_plus_ab()."
      )
    }
    with_classed_errors(own_model_call(design$plan, design))
  } else if (fitted) {
    learner <- with_formula_intercept(estimator, design)
    with_classed_errors(adapt_fitted(learner, design, uses_own_rows(call)))
  } else {
    adapt_learner(with_formula_intercept(estimator, design), design)
  }
  for (name in only(c("mondrian", "weights"), names(settings))) {
    settings[name] <- list(adapt_columns(settings[[name]], design, name))
  }
  if (!is.null(settings$splitter)) settings$splitter <- adapt_splitter(settings$splitter, design)
  if (!is.null(settings$nonconformity)) {
    settings$nonconformity <- adapt_measure(settings$nonconformity, design)
  }
  python_call(call$target, settings = settings)
}

# Whether the predictor calibrates a fitted forest on that forest's training rows.
uses_own_rows <- function(predictor) unfitted(predictor)$target != "cpstat.InductiveCP"

# The columns that mondrian and weights may read, which a formula need not include.
wanted_columns <- function(predictor) {
  settings <- unfitted(predictor)$settings
  keyword <- is_string(settings$mondrian) && settings$mondrian %in% c("class", "prediction")
  c(
    if (!keyword) columns_named(settings$mondrian), columns_named(settings$weights),
    if (inherits(settings$estimator, "cpstat_predictor")) wanted_columns(settings$estimator)
  )
}

columns_named <- function(value) {
  if (inherits(value, "cpstat_weights")) {
    names(attr(value, "template"))
  } else if (inherits(value, "formula")) {
    all.vars(value)
  } else if (is.function(value)) {
    code <- utils::getParseData(parse(text = deparse(body(value)), keep.source = TRUE))
    gsub('^["`]|["`]$', "", code$text[code$token %in% c("SYMBOL", "STR_CONST")])
  } else if (is.list(value) || is.character(value)) {
    if (is.list(value)) unlist(lapply(value, columns_named)) else value
  }
}

adapt_columns <- function(value, design, argument) {
  if (inherits(value, "cpstat_weights")) {
    return(value)
  }
  if (inherits(value, "formula")) {
    # A weight is one number, so in its formula `/` and `*` are arithmetic.
    is_arithmetic <- argument == "weights" && length(value) == 2
    parts <- if (is_arithmetic) list(value[[2]]) else unname(formula_parts(value, argument))
    parts <- lapply(parts, function(part) {
      if (is.name(part)) as.character(part) else term_function(part, environment(value))
    })
    return(adapt_columns(if (length(parts) > 1) parts else parts[[1]], design, argument))
  }
  if (is.list(value) && !is.object(value)) {
    return(lapply(unname(value), adapt_columns, design, argument))
  }
  if (is.function(value)) {
    template <- template_of(design$x)
    is_matrix <- design$is_matrix
    as_text <- argument == "mondrian"
    return(structure(label = attr(value, "label"), function(x) {
      x <- as_fitted_on(x, template)
      found <- value(if (is_matrix) as.matrix(x) else x)
      if (as_text) in_r_words(found) else found
    }))
  }
  if (length(value) == nrow(design$x) && length(value) > ncol(design$x)) {
    abort("New rows need it too, so ", argument, " is a column's name or a function of x.")
  }
  outcome <- if (is.character(value)) only(value, design$response$columns)
  if (length(except(outcome, c(names(design$x), "class", "prediction")))) {
    abort(
      argument, " names the outcome, ", quoted(outcome), ", which new rows do not have.",
      if (argument == "mondrian") ' Use "class" for its classes, or "prediction".'
    )
  }
  column_names(value, names(design$x), argument)
}

term_function <- function(code, env) {
  list(code, env)
  values <- function(x) evaluate_variables(list(code), as.data.frame(x), env)[[1]]
  structure(values, label = deparse1(code))
}

adapt_measure <- function(measure, design) {
  if (inherits(measure, "cpstat_call")) {
    if (any(vapply(measure$settings, is_own_model, NA))) {
      abort("A score's own model learns another outcome, so give it as r_learner() or sklearn().")
    }
    is_learner <- vapply(measure$settings, inherits, NA, "cpstat_learner")
    measure$settings[is_learner] <- lapply(measure$settings[is_learner], adapt_learner, design)
  }
  if (!is.function(measure)) {
    return(measure)
  }
  # Python's order of the classes.
  classes <- if (is.factor(design$y)) as.character(design$y) else design$y
  classes <- if (!is.double(classes) || is_whole(classes)) sort(unique(classes), method = "radix")
  function(first, ...) {
    if (is.matrix(first) && ncol(first) == length(classes)) colnames(first) <- classes
    scores <- measure(first, ...)
    named <- has_names(scores) && setequal(colnames(scores), colnames(first))
    if (named) as.matrix(scores)[, colnames(first), drop = FALSE] else scores
  }
}

step_call <- function(name, ...) python_call(paste0("cpstat.models.r.learners.", name), list(...))

# Whether a learner can take factors and text as they are.
reads_categories <- function(learner) {
  own_encoder <- "ColumnTransformer|column_transformer|Encoder|Vectorizer"
  contains(learner, function(part) {
    !inherits(part, "cpstat_sklearn") || grepl(own_encoder, part$arguments[[1]]) ||
      "categorical_features" %in% names(part$settings)
  })
}

adapt_learner <- function(learner, design) {
  if (is_fitted_learner(learner)) {
    abort(
      "estimator is already fitted, but this fits its own copies. Give a learner, or an R model ",
      "without r_learner(); or use calibrate(), on rows that it has not seen."
    )
  }
  require_class(
    learner, "cpstat_learner", "estimator",
    "a fitted R model, a workflow, or a learner such as those of sklearn() and r_learner()"
  )
  features <- features_of(design)
  steps <- if (is_computed(design$terms)) list(formula_step(design$terms, template_of(design$x)))
  offered <- if (length(steps)) features else design$x
  encode <- !reads_categories(learner)
  if (encode) features <- without_identifiers(features)
  if (ncol(features) < ncol(offered)) {
    steps <- c(steps, list(step_call("Columns", as.list(names(features)))))
  }
  if (encode && any(vapply(features, kind_of, "") != "numbers")) {
    steps <- c(steps, list(step_call("Indicators")))
  }
  learner <- with_r_learners(learner, design)
  pipeline <- python_call("sklearn.pipeline.make_pipeline", c(steps, list(learner)))
  if (length(steps)) pipeline else learner
}

formula_step <- function(terms, template) {
  step_call(
    "Formula",
    function(x) serialize(learn_terms(terms, as_fitted_on(x, template)), NULL),
    function(learned, x) apply_terms(unserialize(learned), as_fitted_on(x, template))
  )
}

without_identifiers <- function(features) {
  names_rows <- function(column) {
    kind_of(column) == "categories" && length(column) >= 20 && !anyDuplicated(column)
  }
  left_out <- vapply(features, names_rows, NA)
  if (any(left_out)) {
    warn("Left out ", quoted(names(features)[left_out]), ", which has different text in every row.")
  }
  features[!left_out]
}

with_r_learners <- function(value, design) {
  if (inherits(value, "cpstat_r_learner")) {
    return(r_learner_call(value, design))
  }
  if (inherits(value, "cpstat_call")) {
    value$arguments <- with_r_learners(value$arguments, design)
    value$settings <- with_r_learners(value$settings, design)
  } else if (is.list(value) && !is.object(value)) {
    value[] <- lapply(value, with_r_learners, design)
  }
  value
}
