import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import cpstat
from cpstat.cli import main
from cpstat.cli.runs.problem import Roles, prepare
from cpstat.tables.reading import read_table
from cpstat.tables.table import ReadOptions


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


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command line in an empty folder, require its exit status, and give its output."""
    monkeypatch.chdir(tmp_path)

    def cli(line, status=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return " ".join(result.output.split())

    return cli


@pytest.fixture
def evidence_of(cli, monkeypatch):
    """Run `cpstat audit` up to the audit itself, and give its evidence and arguments."""
    calls = []

    def record(evidence, **arguments):
        calls.append((evidence, arguments))
        raise SystemExit(0)

    def evidence_of(line):
        with monkeypatch.context() as patch:
            patch.setattr(cpstat, "audit", record)
            cli(f"audit {line}")
        return calls.pop()

    return evidence_of


@pytest.fixture
def houses(tmp_path):
    """Prices whose noise grows with the area, in sold.csv and, with other rows, in new.csv."""
    rng = np.random.default_rng(1)
    area = rng.uniform(1, 9, 500).round(2)
    frame = pd.DataFrame(
        {
            "house_id": [f"{i:05}" for i in range(500)],
            "area": area,
            "town": rng.choice(["north", "south"], 500),
            "price": (10 * area + area * rng.normal(size=500)).round(2),
        }
    )
    frame[:400].to_csv(tmp_path / "sold.csv", index=False)
    frame[400:].to_csv(tmp_path / "new.csv", index=False)
    return frame[:400], frame[400:].reset_index(drop=True)
