"""Public data sets embedded in the package. NOTICE.md, beside this file, credits them."""

from importlib.resources import files

import pandas as pd

__all__ = ["TARGETS", "load"]

TARGETS = {"spambase": "type", "ames": "Sale_Price"}


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return the features and the target of an embedded data set, with text as categoricals.

    ``"spambase"`` has 4,601 e-mails, 57 numeric features and the label ``type``.
    ``"ames"`` has 2,930 house sales, 73 mixed features and the target ``Sale_Price``.
    """
    if name not in TARGETS:
        choices = " or ".join(map(repr, TARGETS))
        raise ValueError(f"There is no data set named {name!r}. Use {choices}.")
    with (files(__name__) / f"{name}.csv.gz").open("rb") as stream:
        # Nothing is missing in either set, and "None" is a level of several Ames columns.
        X = pd.read_csv(stream, compression="gzip", na_filter=False)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number").columns, "category"))
    y = X.pop(TARGETS[name])
    return X, y
