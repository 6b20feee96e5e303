"""From a command's options to an audit, of a predictor fitted here or of another's output."""

import math
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import pandas as pd

import cpstat
from cpstat.cli.console import Console
from cpstat.cli.options import Given, flag, gather
from cpstat.cli.predictors import ONLINE, build_predictor, stability_arguments
from cpstat.cli.runs.problem import (
    Roles,
    check_numbers,
    choose_features,
    read_features,
    read_groups,
    read_labels,
    read_target,
    split,
    target_kind,
    with_target,
)
from cpstat.cli.runs.sources import check_sheet, load_given
from cpstat.cli.runs.timeline import in_time_order, read_times, split_by_time
from cpstat.data.level_names import names_a_level
from cpstat.report.disclosure import disclosed
from cpstat.studies.cluster import on_cluster
from cpstat.tables.columns import Kind, convert, infer_kind, read_between, read_bounds
from cpstat.tables.label_sets import Labels, read_p_value_columns, read_p_values, read_sets
from cpstat.tables.quantile_columns import read_long, read_wide
from cpstat.tables.reading import read_table
from cpstat.tables.spellings import Written, check_numbered_categories, respelled
from cpstat.tables.table import ReadOptions, Table, counted, listing, name_key

# The audit reports so many different numbers one by one, and cuts more into bins.
_MOST_LEVELS = 30


def run_audit(given: Given, console: Console) -> cpstat.Audit:
    with console.step("Reading"):
        problem, settings = load_given(given, console)
    samples = problem.samples
    columns = _breakdown(given, problem.tables[-1], problem.tables[0])
    has_test_file = len(samples) == 2
    if online := settings.method == ONLINE:
        ordered = in_time_order(problem, given["time"])
        train, test = ordered if has_test_file else split_by_time(ordered[0], given["test_size"])
    else:
        train, test = (
            samples if has_test_file else split(samples[0], given["test_size"], settings.seed)
        )
    curves = []
    with on_cluster(settings.scheduler):
        with console.step("Fitting"):
            predictor = build_predictor(settings.method, problem.task, len(train.y), settings)
            predictor.fit(train.X, train.y, groups=train.groups)
            if given["curve"]:
                curves.append(
                    cpstat.disagreement_curve(predictor, train.X, train.y, groups=train.groups)
                )
        options = stability_arguments(given, predictor, test.X)
        evidence = predictor.evaluate(
            test.X, test.y, settings.alpha, delta=given["delta"], groups=test.groups, **options
        )
    evidence = replace(evidence, random_split=not (has_test_file or online))
    held_out = "a random split" if problem.groups is None else "a random split of whole groups"
    held_out = "the latest rows" if online else held_out
    source = {
        **problem.provenance(),
        "Test data": problem.tables[1].name if has_test_file else held_out,
        "Rows held out": len(test.y),
    }
    rows = samples[-1].X.index.get_indexer(evidence.X.index)
    arguments = {"also": curves, "source": source, **_at_rows(columns, rows)}
    return _audit(evidence, problem.notes, given, console, **arguments)


def audit_external(given: Given, console: Console) -> cpstat.Audit:
    with console.step("Reading"):
        evidence, table = _read_evidence(given)
    columns = _at_rows(_breakdown(given, table, table), slice(None))
    return _audit(evidence, table.notes, given, console, source={"Data": table.name}, **columns)


def _audit(
    evidence: cpstat.Evidence, notes: list[str], given: Given, console: Console, **arguments: Any
) -> cpstat.Audit:
    # A misspelt label is rare, so the report withholds it, but the user must see it to correct it.
    for note in notes:
        if not given["quiet"] and disclosed(note, given["min_cell_size"]) != note:
            console.say(f"Note: {note}")
    with console.step("Auditing"):
        return cpstat.audit(
            replace(evidence, method=replace(evidence.method, language="cli")),
            **{
                name: given[name]
                for name in ("require", "confidence", "significance", "min_cell_size", "horizon")
            },
            notes=[*notes, *console.warnings],
            **arguments,
        )


def _breakdown(given: Given, table: Table, first: Table) -> dict[str, Any]:
    """The columns of --by, --time and --series, which need not be features, typed as in `first`."""
    # Most of these columns are features too, whose notes are already taken.
    table = replace(table, notes=[])
    text = set(map(table.match, given["text"]))
    by = {}
    for name in (table.column(wanted, "--by") for wanted in given["by"]):
        kind = "text" if name in text else _kind(name, table, first)
        by[name] = values = convert(table, name, kind, verbatim=name in text)
        if kind in ("text", "code"):
            by[name] = respelled(Written(table, values), verbatim=name in text)
        elif kind == "number" and values.nunique() <= _MOST_LEVELS:
            check_numbered_categories([table], name)
    time, series = given["time"] and read_times(table, given["time"]), None
    if given["series"]:
        name = table.column(given["series"], "--series")
        series = pd.Series(read_groups(table, name, None, verbatim=name in text), name=name)
    return {"by": by, "time": time, "series": series}


def _kind(name: str, table: Table, first: Table) -> Kind:
    # A test file can lack the leading zeros by chance.
    kind, earlier = infer_kind(table, name), first.match(name)
    if kind == "number" and first is not table and earlier and infer_kind(first, earlier) == "code":
        return "code"
    return kind


def _at_rows(columns: Any, rows: Any) -> Any:
    """The same columns, for the rows at these positions."""
    if isinstance(columns, dict):
        return {name: _at_rows(values, rows) for name, values in columns.items()} or None
    return None if columns is None else columns.iloc[rows].reset_index(drop=True)


# A file of outcomes with another predictor's bounds, sets or p-values


def _read_evidence(given: Given) -> tuple[cpstat.Evidence, Table]:
    """The evidence, and the rows of the table that it describes, in its order."""
    check_sheet("--sheet", given["sheet"], given["file"])
    roles, seed = gather(Roles, given), given["seed"]
    sought = roles.target or given["p_values"][0]
    table = read_table(given["file"], gather(ReadOptions, given), sought)
    target = table.column(roles.target, "--target") if roles.target else None
    taken = _taken_columns(table, target, given)
    text = [table.column(name, "--text") for name in roles.text]
    columns = [name for name, option in taken.items() if option in ("--sets", "--p-values")]
    y, verbatim = None, target in text
    if target:
        numeric = bool(given["lower"] or given["upper"] or given["quantiles"])
        kind = target_kind(table, target, numeric=numeric, verbatim=verbatim)
        y = read_target(table, target, kind, verbatim=verbatim)
        if kind == "number":
            check_numbers([Written(table, y)])
        table, y = with_target(table, y), y.dropna()
        if given["sets"] or len(columns) > 1:
            (y,) = read_labels([Written(table, y)], verbatim=verbatim)
    if given["quantiles"]:
        table, quantiles = _quantiles(table, taken, roles)
    # The audit tests each series by name.
    named = {table.column(given["series"], "--series"): "--series"} if given["series"] else {}
    kinds, omissions = choose_features(table, roles, named | taken)
    table.notes += omissions
    if kinds:
        table.notes.append(
            f"The file also has {listing(kinds, 12)}. Unless another "
            "note leaves one out, they are searched for weak subgroups. Use --drop for any that "
            "cannot be known for a new row."
        )
    common = {name: given[name] for name in ("alpha", "n_calibration", "independent")}
    if roles.groups:
        common["groups"] = read_groups(
            table, roles.groups, None, verbatim=table.match(roles.groups) in text
        )
        common["cover"] = given["cover"] or "both"
    common["X"] = read_features(table, kinds, text) if kinds else None
    if given["p_values"] and len(columns) == 1:
        p = read_p_values(table, columns[0], kinds, target)
        return cpstat.Evidence.from_p_values(p, random_state=seed, **common), table
    if y is None:
        raise ValueError(
            "With a column of p-values per label, name the true labels with --target COLUMN."
        )
    y = y.loc[table.cells.index]
    if given["quantiles"]:
        common["independent"] = given["independent"] or None
        return cpstat.Evidence.from_quantiles(y, quantiles, quantiles.columns, **common), table
    if not (given["sets"] or given["p_values"]):
        bounds = _bounds(table, given)
        return cpstat.Evidence.from_intervals(y.to_numpy(), **bounds, **common), table
    labels = Labels(table, y, verbatim=verbatim)
    if given["p_values"]:
        found = read_p_value_columns(table, columns, y, labels)
        return cpstat.Evidence.from_p_values(**found, random_state=seed, **common), table
    sets = read_sets(table, columns, kinds, labels)
    if given["prediction"]:
        name = table.column(given["prediction"], "--prediction")
        guesses = convert(table, name, "text", verbatim=verbatim)
        table.refuse_gaps(guesses, " is missing. Leave --prediction out.")
        common["prediction"] = guesses.map(labels.spelling(guesses)).to_numpy(object)
    return cpstat.Evidence.from_sets(y=y.to_numpy(object), sets=sets, **common), table


def _taken_columns(table: Table, target: str | None, given: Given) -> dict[str, str]:
    wanted = [("--target", target)]
    wanted += [(flag(role), given[role]) for role in ("lower", "upper", "prediction", "level")]
    for kind in ("sets", "p_values"):
        wanted += [(flag(kind), name) for text in given[kind] for name in _matches(table, text)]
    for text in given["quantiles"]:
        names = _matches(table, text)
        if "*" in text and not (
            names := [name for name in names if name != target and names_a_level(name)]
        ):
            raise ValueError(
                f"No column that {text!r} matches is named for a level, like lo-80, q0.05 or 5%. "
                f"The header of {table.name} reads {listing(table.cells, 12)}."
            )
        wanted += [("--quantiles", name) for name in names]
    taken: dict[str, str] = {}
    for option, name in wanted:
        if name and (first := taken.setdefault(table.column(name, option), option)) != option:
            raise ValueError(f"{first} and {option} both name {name!r}. Each needs its own column.")
    return taken


def _quantiles(table: Table, taken: dict[str, str], roles: Roles) -> tuple[Table, pd.DataFrame]:
    names, level = (
        [n for n in taken if taken[n] == option] for option in ("--quantiles", "--level")
    )
    if not level:
        return table, read_wide(table, names)
    ignored = [*(table.column(name, "--drop") for name in roles.drop), *table.row_names]
    return read_long(table, names[0], level[0], ignored)


def _matches(table: Table, pattern: str) -> list[str]:
    """Separators count at first, or 'p_*' would take in 'price' as well."""
    for key in (_with_separators, name_key) if "*" in pattern else ():
        wildcard = key(pattern).replace("[", "[[]")
        if found := [name for name in table.cells if fnmatchcase(key(name), wildcard)]:
            return found
    return [pattern]


def _with_separators(name: str) -> str:
    return "_".join(map(name_key, re.split(r"[\s._-]+", name)))


def _bounds(table: Table, given: Given) -> dict[str, Any]:
    def read(end: str, default: float) -> pd.Series:
        if given[end] is None:
            return pd.Series(default, table.cells.index)
        return read_bounds(table, table.column(given[end], flag(end)))

    lower, upper = read("lower", -math.inf), read("upper", math.inf)
    if (crossed := lower > upper).mean() > 0.5:
        raise ValueError(
            f"{table.name}: the lower bound is above the upper in {counted(crossed.sum(), 'row')}, "
            f"first on {table.row_word} {crossed.idxmax()}. Are --lower and --upper swapped?"
        )
    found = {"lower": lower.to_numpy(), "upper": upper.to_numpy()}
    if given["prediction"]:
        name = table.column(given["prediction"], "--prediction")
        found["prediction"] = read_between(table, name, "prediction").to_numpy()
    return found
