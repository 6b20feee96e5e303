import numpy as np
import pandas as pd
import pytest

from cpstat.cli.problem import Roles, prepare
from cpstat.cli.tables.reading import read_table
from cpstat.cli.tables.table import ReadOptions


@pytest.fixture
def patients():
    """A small table with numbers, text and gaps, whose outcome depends on the dose."""
    rng = np.random.default_rng(0)
    n = 160
    dose = rng.normal(5, 2, n).round(2)
    return pd.DataFrame(
        {
            "dose": dose,
            "age": rng.integers(20, 90, n),
            "income": np.where(rng.random(n) < 0.1, np.nan, rng.normal(3e4, 9e3, n).round(2)),
            "site": rng.choice(["Zürich", "New York", "Paris, TX"], n),
            "outcome": np.where(dose + rng.normal(0, 1, n) > 5, "well", "ill"),
        }
    )


@pytest.fixture
def load(tmp_path):
    """Prepare the problem in some CSV text, or in a file, whose target is y unless told."""

    def load(content, target="y", *, test=None, roles=None, **options):
        tables = []
        for name, source in {"data.csv": content, "test.csv": test}.items():
            if isinstance(source, str):
                (tmp_path / name).write_bytes(source.encode())
                source = tmp_path / name
            if source:
                tables.append(read_table(source, ReadOptions(**options), target))
        return prepare(tables, Roles(target, **(roles or {})))

    return load
