"""The calls of test-same-numbers.R, as a Python user would write them."""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import cpstat as cp


def show(name, *parts):
    print("=", name, *np.concatenate([np.ravel(p, order="F").astype(float) for p in parts]))


def show_check(name, check):
    details = [v for v in check.details.values() if isinstance(v, int | float)]
    show(name, [v for v in (check.statistic, check.pvalue) if v is not None], details)


def papers(folder):
    for paper in ("linusson2017", "wang2023"):
        claims = cp.reproduce(paper, folder / paper, quick=True, random_state=3).to_frame()
        show(paper, claims[["measured", "low", "high"]])


def methods(folder):
    train, test = (pd.read_csv(folder / f"{name}.csv") for name in ("train", "test"))
    X, new, y = train[["a", "b"]], test[["a", "b"]], train["y"]
    forest, ridge, bayes = RandomForestRegressor(25), Ridge(), GaussianNB()
    regressors = {
        "inductive": cp.InductiveCP(forest),
        "transductive": cp.TransductiveCP(ridge),
        "cross": cp.CrossCP(ridge, n_folds=4),
        "bootstrap": cp.BootstrapCP(ridge, n_components=4),
        "aggregated": cp.AggregatedCP(ridge, n_components=4, merge="median"),
        "recalibrated": cp.RecalibratedCP(cp.CrossCP(ridge, n_folds=4)),
        "oob": cp.ForestOOB(forest),
        "jackknife": cp.Jackknife(ridge),
        "plus": cp.JackknifePlus(ridge),
        "cv": cp.CVPlus(ridge, n_folds=4),
        "ab": cp.JackknifePlusAB(ridge, n_components=30),
        "mondrian": cp.InductiveCP(ridge, mondrian="b", mondrian_bins=2),
        "weighted": cp.InductiveCP(ridge, weights=cp.estimate_weights(X, new)),
        "signed": cp.InductiveCP(ridge, nonconformity=cp.Residual("neighbours", side="signed")),
        "quantiles": cp.InductiveCP(ridge, nonconformity=cp.Quantiles(0.2)),
        "custom": cp.InductiveCP(ridge, nonconformity=lambda y, f: abs(y - f) / (1 + abs(f))),
    }
    if find_spec("rpy2"):
        regressors["r_forest"] = cp.ForestOOB(cp.RForestRegressor(ntree=25))
    evidence = {}
    for name, model in regressors.items():
        model.set_params(random_state=7).fit(X, y)
        evidence[name] = found = model.evaluate(new, test["y"], 0.2)
        show(name, model.predict_interval(new, 0.2).to_frame(), found.p_values, found.covered)
    classifiers = {
        "inductive": cp.InductiveCP(bayes, nonconformity=cp.AdaptiveSets(0.01, 2, True)),
        "transductive": cp.TransductiveCP(bayes),
        "cross": cp.CrossCP(bayes, n_folds=4, ties="independent", mondrian="class"),
        "bootstrap": cp.BootstrapCP(bayes, n_components=4),
        "aggregated": cp.AggregatedCP(bayes, n_components=4),
        "recalibrated": cp.RecalibratedCP(cp.CrossCP(bayes, n_folds=4)),
    }
    for name, model in classifiers.items():
        model.set_params(random_state=7).fit(X, train["label"])
        p, sets = model.p_values(new[:15], smooth=True), model.predict_set(new[:15], 0.2)
        show(f"sets_{name}", p, sets.mask)

    signed, split, cross = regressors["signed"], evidence["inductive"], evidence["cross"]
    distribution = signed.evaluate_distribution(new, test["y"]).p_values
    chances = signed.predict_cdf(new, 1), signed.predict_exceedance(new, test["y"])
    show("distribution", signed.predict_quantiles(new), *chances, distribution)
    show("components", regressors["cross"].component_p_values(new, test["y"]))
    stable = regressors["oob"].stability(new, 0.1, y_range=(-20, 20))
    wider = regressors["oob"].predict_interval(new, epsilon=stable).lower
    show("stability", stable.curve, stable.epsilon_with(100), stable.bound.lower(0.2), wider)
    show("influential", regressors["plus"].stability(new).influential_rows + 1)

    show_check("coverage", cp.check_coverage(split))
    for kind in ("ks", "chi2", "ad"):
        show_check(kind, cp.check_uniformity(split, kind))
    show_check("conditional", cp.check_conditional_coverage(split, by={"site": test["site"]}))
    show_check("exchangeability", cp.check_exchangeability(split, time="a"))
    show_check("ranking", cp.check_ranking(cross))
    show_check("irwin_hall", cp.check_irwin_hall(cross))
    show_check("check_stability", cp.check_stability(evidence["oob"]))
    show_check("curve", cp.disagreement_curve(regressors["cross"], X, y))
    if find_spec("rpy2"):
        show_check("r_parity", cp.check_r_parity(X, y, ntree=20, n_seeds=2))
    show("audit", cp.audit(cross).to_frame()[["statistic", "pvalue"]])
    rivals = [regressors["cross"], regressors["cv"]]
    runs = cp.compare(rivals, X, y, n_splits=3, random_state=7).to_frame("runs")
    show("compare", runs[["coverage", "size"]])
    scores = cp.Evidence.from_scores(abs(y), abs(test["y"]), random_state=7).p_values
    smoothed = cp.arrays.conformal_p_values(y, new, True, 7)
    merged = cp.arrays.merge_p_values(smoothed, "randomised_mean", random_state=7)
    show("arrays", scores, smoothed, merged, cp.arrays.conformal_quantile(y, 0.2))


{"papers": papers, "methods": methods}[sys.argv[1]](Path(sys.argv[2]))
