"""Exact GLMs with classical errors, against glum and scikit-learn, which give no errors."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import against, header, ms, peak_memory, race, row, second_run, shape
from scipy.special import expit

import keyrows as kr

# The least speed-ups over glum and over scikit-learn.
SHAPES = {(5_000_000, 10): (8, 5), (1_000_000, 50): (8, 5), (500_000, 300): (7, 2)}
FAMILIES = ("binomial", "poisson", "gamma")


def simulated(n, p, family, level=-0.5, heavy_tails=False, seed=0):
    """Normal predictors with correlations of 0.2, or the same with the tails of t on 2 df."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    X += rng.standard_normal((n, 1)) / 2
    if heavy_tails:
        X /= np.sqrt(rng.chisquare(2, (n, 1)) / 2)
    eta = X @ np.random.default_rng(1).normal(size=p) / np.sqrt(p)
    if family == "binomial":
        return X, 1.0 * (rng.random(n) < expit(level + eta))
    mean = np.exp(level + eta / 2)
    return X, 1.0 * rng.poisson(mean) if family == "poisson" else rng.gamma(2, mean / 2)


def exact(X, y, family):
    return partial(kr.fit, X, y, family=family, cov_type="classical")


def rivals(X, y, family):
    from glum import GeneralizedLinearRegressor
    from sklearn.linear_model import LogisticRegression

    link = "logit" if family == "binomial" else "log"
    models = {"glum": GeneralizedLinearRegressor(family=family, link=link, alpha=0)}
    for solver in ("lbfgs", "newton-cholesky") if family == "binomial" else ():
        models[solver] = LogisticRegression(C=np.inf, solver=solver)
    return {name: partial(model.fit, X, y) for name, model in models.items()}


def glm_in_memory():
    header(
        "Exact GLMs, with classical errors",
        *("table", "family", "keyrows", "glum", "speed-up", "scikit-learn's quickest", "speed-up"),
    )
    for (n, p), (over_glum, over_sklearn) in SHAPES.items():
        for family in FAMILIES:
            X, y = simulated(n, p, family)
            others = rivals(X, y, family)
            times = race({"own": exact(X, y, family), **others}, rounds=(2, 5), pause=others)
            own, glum = times.pop("own"), times.pop("glum")
            cells = [ms(own), ms(glum), against(glum / own, least=over_glum), None, None]
            if quickest := min(times.values(), default=None):
                cells[-2:] = ms(quickest), against(quickest / own, least=over_sklearn)
            row(shape(n, p), family, *cells)


def glm_on_hard_tables():
    kinds = {"rare events": {"level": -7.5}, "heavy tails": {"heavy_tails": True}}
    header("Logistic fits, as a multiple of the clean time", "table", "clean", *kinds)
    for n, p in SHAPES:
        jobs = {
            name: exact(*simulated(n, p, "binomial", **options), "binomial")
            for name, options in {"clean": {}, **kinds}.items()
        }
        times = race(jobs)
        ratios = (against(times[name] / times["clean"], 2) for name in kinds)
        row(shape(n, p), ms(times["clean"]), *ratios)


def write_parquet(path, family, groups=16, rows=250_000, p=50):
    schema = pa.schema([(name, pa.float64()) for name in [*(f"x{j}" for j in range(p)), "y"]])
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for seed in range(2, groups + 2):
            X, y = simulated(rows, p, family, seed=seed)
            writer.write_table(pa.table([*X.T, y], schema=schema))


def glm_from_a_file():
    header("Exact GLMs from 4,000,000 × 50 in Parquet", "family", "time", "÷ least squares", "MB")
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "table.parquet")
        for family in FAMILIES:
            write_parquet(path, family)
            took = second_run(partial(kr.fit, path, "y ~ .", family=family))
            one_pass = second_run(partial(kr.fit, path, "y ~ .", cov_type="classical"))
            peak = peak_memory(f"import keyrows; keyrows.fit({path!r}, 'y ~ .', family={family!r})")
            row(family, ms(took), took / one_pass, against(peak, 800))


SECTIONS = [glm_in_memory, glm_on_hard_tables, glm_from_a_file]
