"""Public data sets embedded in the package. NOTICE.md, beside this file, credits them."""

from importlib.resources import files

import pandas as pd

__all__ = ["TARGETS", "TIMES", "load"]

TARGETS = {"spambase": "type", "ames": "Sale_Price", "bikeshare": "count"}
"""This maps the name of each data set to the name of its target."""

TIMES = {"bikeshare": "time"}
"""This maps the name of each time series to the column of ``X`` that holds its times."""


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Load the features and the target of a data set that ships with cpstat.

    Parameters
    ----------
    name : {"spambase", "ames", "bikeshare"}
        ``"spambase"`` [1]_ has 4,601 e-mails, 57 numeric features and the label ``type``.
        ``"ames"`` [2]_ has 2,930 house sales, 73 mixed features and the target ``Sale_Price``.
        ``"bikeshare"`` [3]_ has 17,218 hours in time order, the column ``time``, 8 numeric
        features and the target ``count``, the number of bicycles rented.

    Returns
    -------
    X : DataFrame
        The features, with text columns as categoricals. No value is missing. The column
        ``time`` is no feature: take it out with ``X.pop``.
    y : Series
        The target.

    Notes
    -----
    cpstat's licence does not cover the data. ``NOTICE.md``, in this package's folder, has their
    credits and licences.

    References
    ----------
    .. [1] Hopkins, Reeber, Forman and Suermondt (1999), "Spambase", UCI Machine Learning
       Repository, doi:10.24432/C53G6X.
    .. [2] De Cock (2011), "Ames, Iowa: Alternative to the Boston Housing Data as an End of Semester
       Regression Project", Journal of Statistics Education 19(3).
    .. [3] Fanaee-T (2013), "Bike Sharing", UCI Machine Learning Repository, doi:10.24432/C5W894.

    Examples
    --------
    >>> import cpstat
    >>> X, y = cpstat.datasets.load("ames")
    >>> X.shape, y.name
    ((2930, 73), 'Sale_Price')
    """
    if name not in TARGETS:
        *others, last = map(repr, TARGETS)
        raise ValueError(f"There is no data set named {name!r}. Use {', '.join(others)} or {last}.")
    with (files(__name__) / f"{name}.csv.gz").open("rb") as stream:
        # Nothing is missing in any set, and "None" is a level of several Ames columns.
        X = pd.read_csv(stream, compression="gzip", na_filter=False)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number").columns, "category"))
    if name in TIMES:
        X[TIMES[name]] = pd.to_datetime(X[TIMES[name]].astype(str))
    y = X.pop(TARGETS[name])
    return X, y
