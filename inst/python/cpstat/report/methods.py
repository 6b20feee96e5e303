"""A paragraph that says what was fitted and how it was audited, with the works that it cites."""

import re
from typing import Any

from cpstat.report.text import stated, value_text
from cpstat.report.words import conventions

WORKS = {
    "Angelopoulos et al. 2021": "Angelopoulos, Bates, Malik and Jordan (2021). Uncertainty sets "
    "for image classifiers using conformal prediction. International Conference on Learning "
    "Representations.",
    "Barber et al. 2021": "Barber, Candès, Ramdas and Tibshirani (2021). Predictive inference with "
    "the jackknife+. The Annals of Statistics 49(1), 486-507.",
    "Clopper and Pearson 1934": "Clopper and Pearson (1934). The use of confidence or fiducial "
    "limits illustrated in the case of the binomial. Biometrika 26(4), 404-413.",
    "Gibbs and Candès 2021": "Gibbs and Candès (2021). Adaptive conformal inference under "
    "distribution shift. Advances in Neural Information Processing Systems 34.",
    "Gneiting and Raftery 2007": "Gneiting and Raftery (2007). Strictly proper scoring rules, "
    "prediction and estimation. Journal of the American Statistical Association 102, 359-378.",
    "Holm 1979": "Holm (1979). A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics 6, 65-70.",
    "Kim et al. 2020": "Kim, Xu and Barber (2020). Predictive inference is free with the "
    "jackknife+-after-bootstrap. Advances in Neural Information Processing Systems 33.",
    "Lee et al. 2023": "Lee, Barber and Willett (2023). Distribution-free inference with "
    "hierarchical data. arXiv:2306.06342.",
    "Linusson et al. 2017": "Linusson, Norinder, Boström, Johansson and Löfström (2017). On the "
    "calibration of aggregated conformal predictors. Proceedings of Machine Learning Research 60.",
    "Romano et al. 2019": "Romano, Patterson and Candès (2019). Conformalized quantile regression. "
    "Advances in Neural Information Processing Systems 32.",
    "Romano et al. 2020": "Romano, Sesia and Candès (2020). Classification with valid and adaptive "
    "coverage. Advances in Neural Information Processing Systems 33.",
    "Tibshirani et al. 2019": "Tibshirani, Barber, Candès and Ramdas (2019). Conformal prediction "
    "under covariate shift. Advances in Neural Information Processing Systems 32.",
    "Vovk 2013": "Vovk (2013). Conditional validity of inductive conformal predictors. Machine "
    "Learning 92, 349-376.",
    "Wang et al. 2023": "Wang, Wu and Nettleton (2023). Stability of random forests and coverage "
    "of random-forest prediction intervals. Advances in Neural Information Processing Systems 36.",
}
_PREDICTORS = {
    "InductiveCP": "inductive (split) conformal prediction (Vovk 2013)",
    "CrossCP": "cross-conformal prediction (Linusson et al. 2017)",
    "BootstrapCP": "bootstrap conformal prediction (Linusson et al. 2017)",
    "AggregatedCP": "aggregated conformal prediction (Linusson et al. 2017)",
    "RecalibratedCP": "aggregated conformal prediction (Linusson et al. 2017), recalibrated on "
    "rows set aside",
    "TransductiveCP": "transductive (full) conformal prediction (Linusson et al. 2017)",
    "ForestOOB": "a forest's out-of-bag errors (Wang et al. 2023)",
    "OnlineCP": "adaptive conformal inference (Gibbs and Candès 2021)",
    "Jackknife": "the jackknife (Barber et al. 2021)",
    "JackknifePlus": "the jackknife+ (Barber et al. 2021)",
    "CVPlus": "CV+ (Barber et al. 2021)",
    "JackknifePlusAB": "the jackknife+-after-bootstrap (Kim et al. 2020)",
}
_GROUPS = {
    None: "Groups were kept whole, and one row at random stood for each.",
    "groups": "Groups were kept whole, and each had the same weight (Lee et al. 2023).",
    "rows": "Groups were kept whole, and their rows were pooled.",
    "both": "Groups were kept whole, and the threshold was the larger of those with the same "
    "weight for each group (Lee et al. 2023) and for each row.",
}
_SCORES = {
    "quantile": "conformalised quantile regression (Romano et al. 2019)",
    "Quantiles": "conformalised quantile regression (Romano et al. 2019)",
    "aps": "adaptive prediction sets (Romano et al. 2020)",
    "AdaptiveSets": "adaptive prediction sets (Romano et al. 2020)",
    "raps": "regularised adaptive prediction sets (Angelopoulos et al. 2021)",
}


def methods(audit: Any) -> tuple[str, list[str]]:
    version = audit.provenance["Versions"].partition(",")[0]
    text = " ".join([*_predictor(audit), *_audit(audit), f"The software was {version}."])
    cited = [work for key, work in WORKS.items() if f"({key})" in text]
    own = (
        "The cpstat authors (2027). cpstat: conformal predictors and audits of their promises. "
        f"Version {version.removeprefix('cpstat ')}."
    )
    return text, [*cited, own]


def _predictor(audit: Any) -> list[str]:
    made, guarantee, facts = audit.predictor or {}, audit.guarantee, audit.provenance
    what = {"classification": "Prediction sets", "regression": "Prediction intervals"}
    lead = (
        f"{what.get(made.get('task', ''), 'Predictions')} at a level of {stated(1 - audit.alpha)}"
    )
    if guarantee.kind == "claimed":
        return [f"{lead} were made with other software, and their coverage was taken as a claim."]
    settings, call = (
        made.get("settings", {}),
        str(facts.get("Method", "a predictor of the user's own")),
    )
    method = _PREDICTORS.get(made.get("name") or call.partition("(")[0], "conformal prediction")
    texts = [f"{lead} were made with {method}, as {call}."]
    if "TableEncoder" in call:
        texts.append(
            "TableEncoder standardises or ranks numbers, gives each frequent level of text an "
            "indicator, and fills gaps with the median and an indicator."
        )
    if score := _SCORES.get(re.split(r"\W", str(settings.get("nonconformity")))[0]):
        texts.append(f"The score was that of {score}.")
    if made.get("verb") == "calibrate":
        texts.append("The model was fitted beforehand, and was not refitted.")
    if (
        isinstance(rows := facts.get("Calibration rows"), int)
        and "Rows given to the predictor" in facts
    ):
        texts.append(
            f"It was calibrated on {rows:,} of the "
            f"{value_text(facts['Rows given to the predictor'])} rows given to it."
        )
    if scale := facts.get("Scale of the outcome"):
        texts.append(f"Outcomes and widths are on the scale of {scale}.")
    texts += [
        f"{facts[key]:,} incomplete rows were left out of {stage}."
        for stage in ("the fit", "the test")
        if (key := f"Incomplete rows left out of {stage}") in facts
    ]
    if made.get("grouped"):
        texts.append(_GROUPS[settings.get("cover")])
    if made.get("name") == "OnlineCP":
        scaled = settings["scaling"] and made["task"] == "regression"
        texts.append(
            f"Rows were taken in time order, with a horizon of {settings['horizon']:,}, a step of "
            f"{settings['step']:g} and a window of {settings['window']:,} scores"
            + (
                ", which were divided by a forecast of their size from moving averages with a "
                f"weight of {settings['scaling']:g}"
            )
            * bool(scaled)
            + "."
        )
    if settings.get("mondrian") is not None:
        texts.append("Each Mondrian category was calibrated apart (Vovk 2013).")
    if settings.get("weights") is not None:
        texts.append("Calibration rows were weighted for covariate shift (Tibshirani et al. 2019).")
    statement = f"{guarantee.statement[0].lower()}{guarantee.statement[1:]}"
    return [*texts, f"Under the method's conditions, {statement}"]


def _audit(audit: Any) -> list[str]:
    found, checks = audit.certificate, {check.name: check for check in audit.checks}
    texts = [
        f"On {found.rows:,} test rows, the coverage of the fitted predictor was given one-sided "
        f"{stated(found.confidence)} bounds (Clopper and Pearson 1934), which were compared with a "
        f"required {stated(found.coverage)}."
    ]
    if found.effective_rows is not None:
        texts.append(
            "To allow for "
            f"{f'their {found.groups:,} groups' if found.groups else 'serial dependence'}, the "
            f"rows counted as an estimated {found.effective_rows:,} independent ones, which makes "
            "the bounds and tests approximate."
        )
    texts.append(conventions(audit))
    uniform = "uniformity_ks" in checks and checks["uniformity_ks"].pvalue is not None
    tested = (
        "The number of errors and the uniformity of the p-values were"
        if uniform
        else "The number of errors was"
    )
    rows = audit.provenance.get("Calibration rows")
    law = {
        "unknown": "under laws that allow for any calibration size",
        "none shared": "under a binomial law",
    }.get(
        rows,
        f"under {'the' if audit.exact else 'an approximation to the'} law that a shared "
        "calibration set gives",
    )
    several = uniform or "category_coverage" in checks or "quantiles" in checks
    joined = " with Holm's adjustment (Holm 1979)," * several
    if audit.guarantee.kind == "long run":
        texts.append("The number of errors was compared with the method's bound.")
    else:
        texts.append(f"{tested} tested {law},{joined} at the {stated(audit.significance)} level.")
    if "quantiles" in checks:
        texts.append(
            "Every quantile and central interval was tested likewise, with Bonferroni's adjustment."
        )
    if "independence" in checks:
        texts.append("Clustering of the misses was tested with an exact runs test.")
    if checks["coverage"].details["errors_with_ties_broken"] is not None:
        texts.append("A surplus of coverage was judged with tied scores broken at random.")
    if "conditional_coverage" in checks:
        exact = (
            "exact tests" in checks["conditional_coverage"].method or found.effective_rows is None
        )
        texts.append(
            "Coverage was compared across subgroups by "
            f"{'exact permutation' if exact else 'approximate binomial'} tests, and a subgroup was "
            "called weak if a simultaneous upper bound was below the requirement."
        )
    if usefulness := checks.get("usefulness"):
        measure = usefulness.details["measure"]
        source = " (Gneiting and Raftery 2007)" * (measure != "set size")
        texts.append(
            f"The mean {measure}{source} was compared with that of a predictor that uses no "
            "features."
        )
        if usefulness.details["infinite_share"]:
            texts.append("In that score, an infinite end was taken as the most extreme outcome.")
    if exchangeability := checks.get("exchangeability"):
        parts = {
            "drift_pvalue": "drift, with a conformal test martingale",
            "shift_pvalue": "a shift from the calibration rows, with a permutation test",
        }
        if done := [
            words for key, words in parts.items() if exchangeability.details[key] is not None
        ]:
            texts.append(f"The test rows were checked for {', and for '.join(done)}.")
    return texts
