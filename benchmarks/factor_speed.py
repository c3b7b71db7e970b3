"""Factors as terms and as absorbed effects, against pyfixest and glum."""

import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from accuracy import DATA
from measure import against, header, ms, peak_memory, race, row, shape, timed
from memory_speed import exact, fits, slowdown

import keyrows as kr

NUMBERS = "dep_delay + air_time + hour"


def flights(times):
    table = pd.read_parquet(DATA / "nycflights13.parquet")
    table = table[["arr_delay", *NUMBERS.split(" + "), "tailnum", "dest", "carrier", "origin"]]
    return pd.concat([table] * times, ignore_index=True)


def panel(n, firms, seed=0):
    """Rows in random order, of firms in 20 years."""
    rng = np.random.default_rng(seed)
    firm, year = rng.integers(0, firms, n), rng.integers(2000, 2020, n)
    x1, x2 = rng.normal(size=n) + np.sin(firm), rng.normal(size=n) + year / 10
    y = x1 - x2 + np.cos(firm) + np.sin(year) + rng.normal(size=n)
    return pd.DataFrame({"y": y, "x1": x1, "x2": x2, "firm": firm, "year": year})


def _against_pyfixest(name, data, formula, least=None, theirs=None):
    import pyfixest as pf

    rival = partial(pf.feols, theirs or formula, data, vcov="iid", lean=True, copy_data=False)
    jobs = {"ours": exact(data, formula), "robust": partial(kr.fit, data, formula)}
    times, (other, expected) = race(jobs, rounds=(2, 5)), timed(rival, result=True)
    other, fit = min(other, timed(rival)), jobs["ours"]()
    slopes = [term for term in expected.coef().index if term in fit.params]
    pairs = ((fit.params, expected.coef()), (fit.bse, expected.se()))
    gap = max(np.abs(ours[slopes] / own[slopes] - 1).max() for ours, own in pairs)
    speed_up = against(other / times["ours"], least=least)
    row(name, ms(times["ours"]), ms(other), speed_up, against(gap, 1e-6), ms(times["robust"]))


def against_pyfixest():
    header(
        "Least squares with factors and classical errors",
        *("fit", "keyrows", "pyfixest", "speed-up", "largest relative gap", "with default errors"),
    )
    if DATA.is_dir():
        tall, start = flights(10), f"arr_delay ~ {NUMBERS}"
        for terms, least in [("+ dest + carrier + origin", 8), ("| tailnum + dest + origin", 5)]:
            _against_pyfixest(f"flights × 10, `{terms}`", tall, f"{start} {terms}", least)
        terms = "tailnum + dest + origin"
        name = f"flights, `+ {terms}` (4,145 coefficients; pyfixest writes no dummies)"
        _against_pyfixest(name, flights(1), f"{start} + {terms}", theirs=f"{start} | {terms}")
    formula = "y ~ x1 + x2 | firm + year"
    _against_pyfixest("10 million rows, a million firms", panel(10**7, 10**6), formula, 4)


def logistic_with_factors():
    from glum import GeneralizedLinearRegressor

    if not DATA.is_dir():
        return
    header("Logistic on flights × 10, with 120 dummies", "factors", "keyrows", "glum", "speed-up")
    factors, table = ["dest", "carrier", "origin"], flights(10).drop(columns="tailnum").dropna()
    table["late"] = table.pop("arr_delay") > 15
    coded = table.astype(dict.fromkeys(factors, "category"))
    X, y = coded.drop(columns="late"), coded.late.to_numpy(float)
    glum = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True)
    other = min(timed(partial(glum.fit, X, y)) for _ in range(2))
    for name, data in (("categorical", coded), ("text", table)):
        job = partial(kr.fit, data, "late ~ .", family="binomial", cov_type="classical")
        own = race({"ours": job}, rounds=(2, 5))["ours"]
        row(name, ms(own), ms(other), against(other / own, least=3))


def factor_heavy():
    shapes, ratios = [(2_000_000, 24, 2000), (1_000_000, 80, 3000)], defaultdict(list)
    for n, p, k in shapes:
        (X, y), rng = kr.simulate(n, p, seed=4), np.random.default_rng(0)
        factors = {f"g{j}": pd.Categorical(rng.integers(0, 7, n)) for j in range(p // 8)}
        numbers = {f"x{j}": X[:, j].copy() for j in range(p - 6 * len(factors))}
        clean, coded = (
            fits(*own, k, *kr.methods.METHODS) | {"exact": exact(*own)}
            for own in [(X, y), (pd.DataFrame(factors | numbers | {"y": y}), "y ~ .")]
        )
        for job in clean:
            ratios[job].append(slowdown(coded[job], clean[job], most=1.5))
    header(
        "Three quarters of the columns as dummies, as a multiple of the time on numbers",
        *("method", *(shape(n, p) for n, p, _ in shapes)),
    )
    for job, own in ratios.items():
        row(job, *own)


def absorbed_levels():
    formula, counts = "y ~ x1 + x2 | firm + year", (10**4, 10**5, 10**6)
    header("Absorbing more levels in 10 million rows", "firms", "time", "over a tenth of the firms")
    times = race({firms: exact(panel(10**7, firms), formula) for firms in counts})
    for firms, time in times.items():
        fewer = times.get(firms // 10)
        row(f"{firms:,}", ms(time), fewer and against(time / fewer, 3))


def absorbed_memory():
    header("Absorbing from Parquet, with default errors", "rows", "firms", "peak MB")
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "panel.parquet")
        for millions, firms in [(4, 10**5), (40, 10**5), (4, 10**6), (40, 10**6)]:
            pieces = (pa.table(panel(10**6, firms, seed)) for seed in range(millions))
            with pq.ParquetWriter(path, (first := next(pieces)).schema) as writer:
                for piece in (first, *pieces):
                    writer.write_table(piece)
            code = f"import keyrows; keyrows.fit({path!r}, 'y ~ x1 + x2 | firm + year')"
            row(f"{millions} million", f"{firms:,}", peak_memory(code))


SECTIONS = [against_pyfixest, logistic_with_factors, factor_heavy, absorbed_levels, absorbed_memory]
