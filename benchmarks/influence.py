"""Samples that use the responses: what they gain, whether their errors hold, and their cost."""

from functools import partial

import numpy as np
import pandas as pd
from accuracy import DATA, references
from formulaic import model_matrix
from measure import against, header, ms, race, row, shape
from scipy.special import expit, ndtri

import keyrows as kr

K = 1000
LOGISTIC = {
    "nycflights13": "I(1.0 * (arr_delay > 60)) ~ distance + hour + origin + C(month)",
    "blogfeedback": "I(1.0 * (comments > 10)) ~ log1p(x1) + log1p(x62) + x61",
    "bemtpl97": "I(claim.astype(float)) ~ ageph + bm + power + agec + coverage + sex + fuel",
}
MODELS = {
    "least squares": {},
    "logistic": {"family": "binomial"},
    "Poisson": {"family": "poisson"},
    "gamma": {"family": "gamma"},
    "quantile 0.5": {"quantile": 0.5},
    "quantile 0.9": {"quantile": 0.9},
}


def _intervals(fits, truth, own_variance=0.0):
    """Coverage, and the median coefficient's width over that which its true spread calls for.

    If `truth` is a table's exact fit, the spread includes `own_variance`, that of the table.
    """
    errors = np.array([fit.params[truth.index] - truth for fit in fits])
    reach = np.array([(fit.conf_int()[1] - fit.params)[truth.index] for fit in fits])
    spread = np.sqrt(np.mean(errors**2, axis=0) + own_variance)
    width = np.nanmedian(reach.mean(axis=0) / (1.96 * spread))
    coverage = 100 * np.mean((np.abs(errors) <= reach)[np.isfinite(reach)])
    return against(coverage, least=92), against(width, most=1.4)


def _against_exact(fits, exact):
    known = exact.bse.dropna().index
    return _intervals(fits, exact.params[known], exact.bse[known].to_numpy() ** 2)


def influence_least_squares(seeds=20):
    header(
        f"Least squares at k = {K}: the gain over uniform rows, over {seeds} seeds",
        *("table", "spread", "influence", "lost rank: uniform, influence", "coverage", "width"),
    )
    gains = []
    for name, table in references().items():
        x, y = table.x[:, 1:], table.y
        fits = [kr.fit(x, y, K, method="influence", seed=s, threads=1) for s in range(seeds)]
        own, own_lost = np.mean([table.excess_of_rows(fit.selection) for fit in fits], axis=0)
        (plain, plain_lost), (spread, _) = (
            np.mean(
                [
                    table.excess_of_rows(kr.select(x, K, method=method, seed=seed, threads=1))
                    for seed in range(seeds)
                ],
                axis=0,
            )
            for method in ("uniform", "spread")
        )
        gains.append([plain / spread, plain / own])
        lost = f"{plain_lost:.0%}, {own_lost:.0%}"
        row(name, *gains[-1], lost, *_against_exact(fits, kr.fit(x, y, threads=1)))
    if gains:
        spread, own = np.exp(np.mean(np.log(gains), axis=0))
        row("geometric mean", spread, against(own, least=8), "", "", "")


def influence_logistic(seeds=20):
    header(
        f"Logistic regression at k = {K}: the gain over uniform rows, over {seeds} seeds",
        *("table", "spread", "osmac", "standardised: A", "L", "influence"),
        *("over the best osmac", "coverage", "width"),
    )
    for name, formula in LOGISTIC.items() if references() else ():
        frame = pd.read_parquet(DATA / f"{name}.parquet")
        frame = frame.dropna(subset=["arr_delay"] if "arr_delay" in frame else [])
        y, x = model_matrix(formula, frame, context={"log1p": np.log1p})
        x, y = x.to_numpy(float)[:, 1:], y.to_numpy(float)[:, 0]
        standard = (x - x.mean(axis=0)) / x.std(axis=0)  # osmac depends on the columns' units
        exact = kr.fit(x, y, family="binomial", threads=1)
        entrants = [(x, "uniform"), (x, "spread"), (x, "osmac")]
        entrants += [(standard, kr.methods.OSMAC(criterion)) for criterion in "AL"]
        excess = []
        for design, method in [*entrants, (x, "influence")]:
            fits = _unseparated(design, y, method, seeds)
            excess.append(np.mean([_deviance(fit, design, y) for fit in fits]) - exact.deviance)
        gains = excess[0] / np.array(excess[1:])
        ratio = against(gains[-1] / gains[1:-1].max(), least=3)
        row(name, *gains, ratio, *_against_exact(fits, exact))


def _unseparated(x, y, method, seeds):
    """Leaving out the samples that have no finite fit can only favour the rivals."""
    fits = []
    for seed in range(seeds):
        try:
            fits.append(kr.fit(x, y, K, family="binomial", method=method, seed=seed, threads=1))
        except kr.RankError:
            if method == "influence":
                raise
    return fits


def _deviance(fit, x, y):
    eta = fit.params.iloc[0] + x @ fit.params.iloc[1:].to_numpy()
    return 2 * np.sum(np.logaddexp(0, eta) - y * eta)


def _simulated(model, n, p, seed):
    """Normal columns, one skewed and one a 5% dummy; the response; and the true coefficients."""
    rng, options = np.random.default_rng(seed), MODELS[model]
    x = rng.normal(size=(n, p))
    x[:, 0], x[:, 1] = np.exp(x[:, 0] / 2), x[:, 1] > 1.645
    truth = np.append(-1.0, np.full(p, 0.6 / np.sqrt(p)))
    eta = truth[0] + x @ truth[1:]
    match options.get("family"):
        case "binomial":
            return x, 1.0 * (rng.random(n) < expit(eta)), truth
        case "poisson":
            return x, 1.0 * rng.poisson(np.exp(eta)), truth
        case "gamma":
            return x, rng.gamma(2, np.exp(eta) / 2), truth
    truth[:2] += ndtri(options.get("quantile", 0.5)) / 2  # the errors' sd is (1 + x0)/2
    return x, eta + rng.normal(size=n) * (1 + x[:, 0]) / 2, truth


def influence_coverage(runs=80):
    header(
        f"95% intervals for the true coefficients: {runs} new tables of 50,000 × 8, k = {K}",
        *("model", "coverage", "width", "largest bias, in sd"),
    )
    for model, options in MODELS.items():
        fits = []
        for seed in range(runs):
            x, y, truth = _simulated(model, 50_000, 8, seed)
            fits.append(kr.fit(x, y, K, method="influence", seed=seed, threads=1, **options))
        errors = np.array([fit.params for fit in fits]) - truth
        bias = np.abs(errors.mean(axis=0) / errors.std(axis=0)).max()
        row(model, *_intervals(fits, pd.Series(truth, fits[0].params.index)), bias)


def influence_cost(sizes=((5_000_000, 10), (1_000_000, 50))):
    header(f"The whole fit at k = {K}, in memory", "table", "model", "spread", "influence", "ratio")
    for n, p in sizes:
        for model in ("least squares", "logistic", "quantile 0.5"):
            x, y, _ = _simulated(model, n, p, 0)
            fit = partial(kr.fit, x, y, K, **MODELS[model])
            times = race({own: partial(fit, method=own) for own in ("spread", "influence")}, 0.6)
            ratio = against(times["influence"] / times["spread"], most=1.5)
            row(shape(n, p), model, *map(ms, times.values()), ratio)


SECTIONS = [influence_least_squares, influence_logistic, influence_coverage, influence_cost]
