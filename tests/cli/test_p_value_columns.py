"""A column of p-values per label: each row's own label picks one."""

import numpy as np
import pandas as pd
import pytest

AUDIT = "out.csv --alpha 0.1 --independent"


def write(labels, header, rows=60):
    """Gives each row's p-value for its own label. Those for the others are near 0."""
    rng = np.random.default_rng(0)
    which, own = rng.integers(len(labels), size=rows), rng.random(rows)
    columns = {
        header.format(label): np.where(which == i, own, 0.01) for i, label in enumerate(labels)
    }
    frame = pd.DataFrame({"y": np.array(labels)[which], "price": rng.random(rows)})
    frame.assign(**dict(reversed(columns.items()))).to_csv("out.csv", index=False)
    return own


@pytest.mark.parametrize(
    ("labels", "header", "flags"),
    [
        (["0", "1"], "p{}", "--p-values p0 --p-values p1"),
        (["cat", "dog", "New York"], "p_{}", "--p-values 'p_*'"),
        (["-1", "1"], "P({})", "--p-values 'P(*)'"),
        (["038.1", "038.10"], "{}_p", "--p-values '*_p'"),
        (["ill", "well"], "{}", "--p-values ill --p-values well"),
    ],
)
def test_each_row_gets_the_p_value_of_its_label(evidence_of, labels, header, flags):
    own = write(labels, header)
    evidence, _ = evidence_of(f"{AUDIT} --target y {flags}")
    assert evidence.p_values.tolist() == own.tolist()
    assert evidence.sizes.tolist() == (own > 0.1).tolist()
    assert list(evidence.X) == ["price"]


@pytest.mark.parametrize("target", ["--target y", ""])
@pytest.mark.parametrize(("labels", "header"), [(["0", "1"], "p{}"), (["cat", "dog"], "p_{}")])
def test_one_label_s_column_is_not_taken_for_all_rows(cli, evidence_of, labels, header, target):
    write(labels, header)
    first, second = map(header.format, labels)
    flags = f"{AUDIT} {target} --p-values {first}"
    assert f"--p-values {header.format('*')!r}" in cli(f"audit {flags}", status=2)
    evidence, _ = evidence_of(f"{flags} --drop {second}")
    np.testing.assert_allclose(evidence.p_values, pd.read_csv("out.csv")[first])


def test_other_columns_between_0_and_1_are_no_obstacle(evidence_of):
    own = write(["cat", "dog"], "p_{}")
    pd.read_csv("out.csv").assign(p_true=own).to_csv("out.csv", index=False)
    evidence, _ = evidence_of(f"{AUDIT} --target y --p-values p_true")
    assert evidence.p_values.tolist() == own.tolist()


def test_one_label_s_column_of_0_and_1_is_not_taken_for_sets(cli, tmp_path):
    (tmp_path / "out.csv").write_text("y,in_0,in_1\n0,1,0\n1,1,1\n1,1,0\n")
    assert "--sets 'in_*'" in cli(f"audit {AUDIT} --target y --sets in_1", status=2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--p-values 'p_*'", "name the true labels with --target"),
        (
            "--target y --p-values p_a --p-values p_b",
            "no column of --p-values is for the label 'c'",
        ),
        ("--target y --p-values 'q_*'", "no column 'q_*'"),
    ],
)
def test_columns_that_do_not_fit_the_labels_are_named(cli, flags, message):
    write(["a", "b", "c"], "p_{}")
    assert message in cli(f"audit {AUDIT} {flags}", status=2)
