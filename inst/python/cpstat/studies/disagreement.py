"""Does the components' disagreement fade as the sample grows?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from cpstat.arrays.agreement import calibration_floor, pair_mean, squared_differences
from cpstat.arrays.inputs import RandomState, as_count, as_seed, stream
from cpstat.data.rows import Data, distinct_labels
from cpstat.data.splits import Units
from cpstat.models.estimators import classifies
from cpstat.report.charts import Chart, Layer
from cpstat.results.audit import Check

ADVICE = {
    "consistent": "More training rows would bring the components closer, and reduce any "
    "miscalibration.",
    "miscalibrated": "More rows will not fix this soon. Use a more stable learner, or recalibrate.",
    "inconclusive": "The trend is unclear. Use more repeats, or a wider range of sizes.",
}
# A decay this slow needs over thirty times the rows to halve the disagreement.
SLOW_DECAY = -0.2


def disagreement_curve(
    predictor: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    sizes: Sequence[int] | None = None,
    n_repeats: int = 3,
    n_jobs: int | None = None,
    random_state: RandomState = None,
) -> Check:
    """Estimate how fast an aggregate's components come to agree as the sample grows.

    It refits the predictor at several sizes, for Definition 5 of [1]_. A fifth of the rows is held
    out, and the disagreement is the mean squared difference of two components' ranks there. To show
    the result in a report, pass it in the ``also`` of `audit`.

    Parameters
    ----------
    predictor : CrossCP, BootstrapCP or AggregatedCP
        The predictor, of which copies are fitted. It needs 2 or more components.
    X : array_like, DataFrame or sparse matrix
        The features, a row per observation, in any form that the estimator takes.
    y : array_like of shape (n,)
        The outcome or label of each row.
    groups : array_like of shape (n,), default None
        The group of each row. Groups are kept whole, and sizes then count groups.
    sizes : sequence of int, default None
        Two or more numbers of training rows. None gives up to five, of at least 30, that double up
        to all the rows not held out.
    n_repeats : int, default 3
        The number of random splits, at least 2.
    n_jobs : int, default None
        The number of joblib workers for the fits, or -1 for one per core. None is one, unless a
        joblib context sets another. It changes no result.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds the splits and the fits. None takes the predictor's seed.

    Returns
    -------
    Check
        The check ``disagreement_curve``. Its statistic is the slope of log disagreement on log
        size: -1 is calibration noise alone, and 0 is no gain from more rows. It is an estimate, so
        it has no p-value. The verdict is ``"consistent"`` if the slope's interval lies below -0.2,
        ``"miscalibrated"`` if it lies above, and otherwise ``"inconclusive"``.

    Notes
    -----
    The keys of ``details`` are:

    ``sizes``
        The training sizes, in increasing order.
    ``disagreement``
        The disagreement at each size, averaged over the repeats.
    ``calibration_noise``
        What one fixed model would show at each size.
    ``slope_interval``
        An approximate 95% interval for the slope: a t interval over the repeats.

    References
    ----------
    .. [1] Linusson, Norinder, Boström, Johansson and Löfström (2017), "On the Calibration of
       Aggregated Conformal Predictors".

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> predictor = cpstat.CrossCP(Ridge(), n_folds=5)
    >>> curve = cpstat.disagreement_curve(predictor, X, y, random_state=0)
    >>> curve.details["sizes"]
    (100, 200, 400, 800, 1600)
    >>> print(curve.verdict, round(curve.statistic, 1))
    consistent -1.0
    """
    if not hasattr(predictor, "component_p_values"):
        raise TypeError(
            "disagreement_curve needs a CrossCP, BootstrapCP or AggregatedCP; "
            f"got {type(predictor).__name__}."
        )
    data = Data.of(X, y, groups, classifies(predictor))
    seed = as_seed(predictor.random_state if random_state is None else random_state)
    units = len(Units(data, stream(seed, "count")))
    most = units - -(-units // 5)
    sizes = [s for s in (most >> k for k in range(5)) if s >= 30] if sizes is None else sizes
    sizes = sorted({as_count(size, "sizes", minimum=2) for size in sizes})
    if len(sizes) < 2 or sizes[-1] > most:
        raise ValueError(
            f"The curve needs two or more sizes, of at most {most:,} once a fifth is held out; "
            f"got {sizes}. Give other sizes, or more rows."
        )
    runs = Parallel(n_jobs=n_jobs)(
        delayed(_one_run)(predictor, data, size, most, seed, repeat)
        for repeat in range(as_count(n_repeats, "n_repeats", minimum=2))
        for size in sizes
    )
    total, floor = np.array(runs).reshape(n_repeats, len(sizes), 2).transpose(2, 0, 1)
    # Each repeat shares one holdout across its sizes, so each gives one independent slope.
    slopes = np.polyfit(np.log(sizes), np.log(total.clip(min=1e-12)).T, 1)[0]
    half = stats.t.ppf(0.975, n_repeats - 1) * stats.sem(slopes)
    slope, low, high = slopes.mean() + np.array([0, -half, half])
    verdict = "inconclusive"
    if high < SLOW_DECAY or low > SLOW_DECAY:
        verdict = "consistent" if high < SLOW_DECAY else "miscalibrated"
    mean = total.mean(axis=0)
    chart = Chart(
        "Disagreement as the sample grows",
        "Bars span the repeats. Components with nothing in common give 0.167.",
        "Training size",
        "Mean squared rank difference",
        (
            Layer("range", sizes, total.min(axis=0), total.max(axis=0)),
            Layer("line", sizes, mean, label="Observed"),
            Layer("line", sizes, floor.mean(axis=0), label="One fixed model", role="reference"),
        ),
        tuple((size, f"{size:,}") for size in sizes),
        log_x=True,
    )
    return Check(
        name="disagreement_curve",
        title="Disagreement against sample size",
        statistic=slope,
        pvalue=None,
        verdict=verdict,
        finding=(
            f"From a training size of {sizes[0]:,} to {sizes[-1]:,}, the disagreement goes from "
            f"{mean[0]:.4f} to {mean[-1]:.4f}: as size to the power {slope:.2f} (95% interval "
            f"{low:.2f} to {high:.2f})."
        ),
        advice=ADVICE[verdict],
        method=(
            f"An estimate from {n_repeats} random splits of these rows. A consistent mapping is a "
            "limit, which no finite sample can prove; the verdict says only whether the power is "
            f"below {SLOW_DECAY}."
        ),
        details={
            "sizes": sizes,
            "disagreement": mean,
            "calibration_noise": floor.mean(axis=0),
            "slope_interval": (low, high),
        },
        charts=(chart,),
        question="calibration",
    )


def _one_run(
    predictor: Any, data: Data, size: int, most: int, seed: int, repeat: int
) -> tuple[float, float]:
    rng = stream(seed, "curve", repeat)
    units = Units(data, rng)
    place = rng.permutation(len(units))
    model = clone(predictor).set_params(random_state=as_seed(rng))
    classes = distinct_labels(data.y) if classifies(predictor) else None
    model._learn(data[np.flatnonzero(place[units.of_row] < size)], classes=classes)
    test = data[units.representatives[place >= most]]
    ranks = model.component_p_values(test.X, test.y, smooth=True)
    if ranks.shape[1] < 2:
        raise ValueError("One component cannot disagree with itself. Use 2 or more.")
    return float(squared_differences(ranks).mean()), pair_mean(
        calibration_floor(model._engine.overlap())
    )
