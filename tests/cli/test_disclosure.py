"""No report holds a value that fewer than 10 rows have, whatever role its column plays."""

import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FITTED = "audit a.csv --model linear"
OUTSIDE = "audit a.csv --alpha 0.1 --n-calibration 200"
COMPARED = "compare a.csv --model linear --method inductive --splits 2"


@pytest.fixture(autouse=True)
def people(cli):
    """Each person has three rows. Every text that points to one of them holds 'secret'."""
    rng = np.random.default_rng(0)
    born = set()
    for name, first in {"a.csv": 0, "b.csv": 60}.items():
        who = first + np.arange(300) // 3
        x = rng.normal(size=300)
        label = np.where(who % 25 == 0, [f"secret{i}" for i in who], np.where(x > 0, "ill", "well"))
        days = pd.Timestamp(1931, 2, 3) + pd.to_timedelta(who * 211, "D")
        born |= {day.strftime("%Y-%m-%d") for day in days if day.day != 1}
        frame = pd.DataFrame(
            {
                "email": [f"secret{i}@example.org" for i in who],
                "patient": [f"0{7700100 + i}" for i in who],
                "born": days,
                "street": ["12 secret", *[""] * 299],
                "x": x,
                "y": x + rng.normal(size=300),
                "lo": x - 1.6,
                "hi": x + 1.6,
                "label": label,
                "set": np.where(who % 40 == 1, "{secretive}", "{ill}"),
                "in_ill": 1,
                "in_well": (x < 0).astype(int),
            }
        )
        frame.to_csv(name, index=False)
    return born


def reports(cli, command):
    printed = cli(f"{command} --out r.html --json r.json")
    html = Path("r.html").read_text("utf-8")
    encoded = re.compile(r"base64,([\w+/=]+)")
    drawings = [base64.b64decode(image).decode() for image in encoded.findall(html)]
    assert drawings
    return printed, " ".join([encoded.sub("", html), *drawings, Path("r.json").read_text("utf-8")])


@pytest.mark.parametrize(
    "command",
    [
        f"{FITTED} --target y --test b.csv --groups patient --by email --time born",
        f"{FITTED} --target y --test b.csv --by patient --by born --mondrian email",
        f"{FITTED} --target y --test b.csv --shift-to b.csv --drop patient --drop born",
        f"{FITTED} --target label --test b.csv --mondrian class",
        f"{COMPARED} --target email --drop patient",
        f"{FITTED} --target email --drop patient",
        f"{OUTSIDE} --target y --lower lo --upper hi --by patient --by email --by born",
        f"{OUTSIDE} --target label --sets set --prediction email",
        f"{OUTSIDE} --target label --sets 'in_*' --time born",
        f"{COMPARED} --target label --mondrian class",
        f"{COMPARED} --target y --mondrian patient",
        f"{COMPARED} --target y --shift-to b.csv",
    ],
)
def test_reports_hold_no_rare_value(cli, people, command):
    _, text = reports(cli, command)
    assert re.findall(r".{0,80}(?:secret|\b07700\d{3}\b).{0,40}", text) == []
    assert [day for day in people if day in text] == []


def test_the_terminal_shows_what_the_report_withholds(cli):
    printed, text = reports(cli, f"{FITTED} --target label")
    assert "have the label 'secret0'" in printed
    assert "holds labels ('ill', 'well' and 4 rare values, withheld)" in text


def test_rare_values_are_named_on_request(cli):
    _, text = reports(cli, f"{FITTED} --target label --min-cell-size 1")
    assert "have the label 'secret0', 'secret25', 'secret50', 'secret75'" in text
