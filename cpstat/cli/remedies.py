"""Turns --mondrian, --weights and --shift-to into a predictor's arguments."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import cpstat
from cpstat.arrays.inputs import Array
from cpstat.cli.problem import Problem
from cpstat.cli.settings import Settings
from cpstat.cli.tables.bounds import read_between
from cpstat.cli.tables.spellings import check_numbered_categories
from cpstat.cli.tables.table import listing
from cpstat.predictors.mondrian import MOST_CODES


@dataclass(frozen=True)
class RowWeights:
    """Weights looked up by the index of X, so that no model or check can see them as a column."""

    values: Array

    def __call__(self, X: pd.DataFrame) -> Array:
        return self.values[X.index.to_numpy()]


def resolve(problem: Problem, settings: Settings, shifted: pd.DataFrame | None) -> Settings:
    """`shifted` holds the rows of --shift-to."""
    weights: Any = None
    if settings.weights:
        columns = (
            read_between(table, table.column(settings.weights, "--weights"), 0, math.inf, "weight")
            for table in problem.tables
        )
        weights = RowWeights(np.concatenate(list(columns)))
    elif shifted is not None:
        weights = cpstat.estimate_weights(problem.samples[0].X, shifted)
    return replace(settings, weights=weights, mondrian=_mondrian(problem, settings))


def _mondrian(problem: Problem, settings: Settings) -> str | list[str] | None:
    if not settings.mondrian:
        return None
    X, table = problem.samples[0].X, problem.tables[0]
    classify = problem.task == "classification"
    words = ["prediction", "class"] if classify or "class" not in X else ["prediction"]
    if keywords := [name for name in settings.mondrian if name in words]:
        if len(set(settings.mondrian)) > 1:
            raise ValueError(f"--mondrian {keywords[0]} cannot be joined with another --mondrian.")
        if keywords[0] == "class" and not classify:
            raise ValueError(
                "--mondrian class needs classes, but the task is regression. Use --mondrian "
                "prediction, or name a column."
            )
        chosen: str | list[str] = keywords[0]
        binned = not classify
    else:
        chosen = list(dict.fromkeys(table.column(n, "--mondrian") for n in settings.mondrian))
        if unknown := [name for name in chosen if name not in X]:
            raise ValueError(
                f"--mondrian needs a feature, and {listing(unknown)} is none. For the target's "
                "classes use --mondrian class; for an identifier, add --keep."
            )
        cut = [n for n in chosen if X[n].dtype.kind in "fM" and X[n].nunique() > MOST_CODES]
        for name in chosen:
            _check_numbers(problem, name, binned=name in cut)
        binned = bool(cut)
    if settings.mondrian_bins and not binned:
        raise ValueError(
            "--mondrian names categories, so --mondrian-bins has nothing to cut. It applies to "
            f"predicted numbers, and to columns of more than {MOST_CODES} different numbers."
        )
    return chosen


def _check_numbers(problem: Problem, name: str, *, binned: bool) -> None:
    """Numbers in --mondrian may be codes, each of which was meant to get its own guarantee."""
    values = problem.samples[0].X[name].dropna()
    if values.dtype.kind != "f":
        return
    if not binned:
        check_numbered_categories(problem.tables, name)
    elif (values % 1 == 0).all() and not problem.tables[0].declares_number(name):
        problem.notes.append(
            f"--mondrian cuts the {values.nunique():,} different numbers in {name!r} into bins, "
            f"and the guarantee is for the bins. If they are codes, --text {name!r} makes each a "
            "category."
        )
