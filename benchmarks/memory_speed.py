"""Tables in memory, against one read of the array and against the exact Gram fit."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from measure import against, header, ms, race, read, row, second_run, shape, timed
from rivals import gram_fit, numpy_iboss, numpy_ssda

import keyrows as kr
from keyrows.sklearn import SubdataRegressor

SHAPES = [(1_000_000, 50), (500_000, 100), (500_000, 500), (5_000_000, 10)]


def fits(X, y, k, *methods):
    return {method: partial(kr.fit, X, y, k, method=method) for method in methods}


def exact(*data):
    """With classical errors. `cost_of_errors` times the default ones."""
    return partial(kr.fit, *data, cov_type="classical")


def extra_megabytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main_job():
    header(
        "A warm fit with k = 1000, in reads",
        *("table", "one read", "ssda", "iboss", "spread", "exact", "NumPy ssda", "NumPy iboss"),
        *("NumPy Gram", "exact ÷ Gram", "most extra MB"),
    )
    for n, p in SHAPES:
        for distribution in ("normal", "t2"):
            X, y = kr.simulate(n, p, distribution, seed=1)
            jobs = fits(X, y, 1000, "ssda", "iboss", "spread")
            times = race({"read": partial(read, X), **jobs}, rounds=(7, 15))
            whole = {"exact": exact(X, y), "gram": partial(gram_fit, X, y)}
            times |= race(whole, rounds=(2, 7), pause=["gram"])
            times |= {job: timed(partial(job, X, y, 1000)) for job in (numpy_ssda, numpy_iboss)}
            reads = {name: time / times["read"] for name, time in times.items()}
            extra = max(map(extra_megabytes, [jobs["ssda"], jobs["iboss"], whole["exact"]]))
            row(
                f"{shape(n, p)} {distribution}",
                ms(times["read"]),
                *(against(reads[name], 2 if p >= 50 else 4) for name in ("ssda", "iboss")),
                *(reads[name] for name in ("spread", "exact", numpy_ssda, numpy_iboss, "gram")),
                against(times["exact"] / times["gram"], 1.2),
                against(extra, X.nbytes / 1e7 + 100),
            )


def containers():
    names = ["column-major", "float32", "pandas", "Polars", "Arrow", "scikit-learn"]
    header("Other containers, as a multiple of the row-major time", "table", "method", *names)
    for n, p in SHAPES:
        X, y = kr.simulate(n, p, seed=2)
        columns, single = np.asfortranarray(X), X.astype(np.float32)
        named = {f"x{j}": columns[:, j] for j in range(p)} | {"y": y}
        frames = [pd.DataFrame(named, copy=False), pl.DataFrame(named), pa.table(named)]
        for method in ("ssda", "iboss", "spread"):
            fit = partial(kr.fit, k=1000, method=method)
            jobs = [partial(fit, array, y) for array in (X, columns, single)]
            jobs += [partial(fit, frame, "y ~ .") for frame in frames]
            jobs.append(partial(SubdataRegressor(method=method).fit, X, y))
            times = race(dict(zip(["rows", *names], jobs, strict=True)), rounds=(5, 11))
            row(shape(n, p), method, *(against(times[name] / times["rows"], 1.5) for name in names))


def every_method():
    from sklearn.linear_model import LinearRegression
    from statsmodels.api import OLS

    header("Every method, against the exact Gram fit", "table", "k", "job", "time", "speed-up")
    cases = [
        (1_000_000, 50, 1000, {"spread": 1.5, "optimal": 1 / 8, "slev": 1 / 3}),
        (500_000, 500, 2000, {"spread": 3, "bfslev": 2, "refine": 2}),
    ]
    for n, p, k, targets in cases:
        X, y = kr.simulate(n, p, seed=3)
        jobs = fits(X, y, k, *kr.methods.METHODS)
        model = kr.fit(X, y)
        jobs |= {
            "refine": partial(kr.fit, X, y, k, refine=True),
            "exact": exact(X, y),
            "screen": partial(kr.screen, X, y),
            "predict": partial(model.predict, X),
            "NumPy Gram": partial(gram_fit, X, y),
        }
        costly = ("optimal", "lev", "slev", "levss", "osmac", "screen")
        slow = {name: jobs.pop(name) for name in costly if p > 100}
        times = race(jobs, rounds=(2, 7), seconds=5, pause=["NumPy Gram"])
        slow["scikit-learn"] = partial(LinearRegression().fit, X, y)
        if p <= 100:  # wider, it needs over 10 GB
            slow["statsmodels"] = lambda X=X, y=y: OLS(y, X).fit()
        times |= {name: timed(job) for name, job in slow.items()}
        for name, time in times.items():
            gain = against(times["NumPy Gram"] / time, least=targets.get(name))
            row(shape(n, p), k, name, ms(time), gain)


def _awkward(X, y):
    """The same shape with other kinds of values, one table at a time."""
    rng, (n, p) = np.random.default_rng(0), X.shape
    yield "sorted", (X[np.argsort(X[:, 0])], y)
    yield "all sorted", (np.sort(X, axis=0) + X / 100, y)
    yield "tied", (np.round(X), y)
    yield "0/1", ((X > 1).astype(float), y)
    yield "t(1)", kr.simulate(n, p, "t1", seed=5)
    yield "10% of rows missing", (np.where(rng.random((n, p)) < 0.1 / p, np.nan, X), y)
    yield "int32", ((X * 1000).astype(np.int32), y)


def awkward_data():
    methods = ("ssda", "iboss", "spread", "uniform")
    header("Awkward values, as a multiple of the clean time", "table", "values", *methods, "exact")
    for n, p, k in [(2_000_000, 24, 2000), (1_000_000, 80, 3000)]:
        X, y = kr.simulate(n, p, seed=4)
        clean = fits(X, y, k, *methods) | {"exact": exact(X, y)}
        for name, data in _awkward(X, y):
            own = fits(*data, k, *methods) | {"exact": exact(*data)}
            row(shape(n, p), name, *(slowdown(own[job], clean[job], most=3) for job in clean))


def slowdown(job, clean, most):
    try:
        times = race({"job": job, "clean": clean}, seconds=0.3)
    except kr.RankError:
        return "loses rank"
    return against(times["job"] / times["clean"], most)


def other_shapes():
    methods = ("ssda", "iboss", "spread", "uniform")
    header("Other shapes, in reads", "table", "k", "one read", *methods, "exact", "NumPy Gram")
    for n, p, k in [
        (50_000_000, 1, 1000),
        (20_000_000, 4, 10),
        (3_000_000, 30, 62),
        (3_000_000, 30, 100_000),
        (1_500_000, 64, 5000),
        (1_200_000, 200, 2500),
        (100_000, 2000, 4002),
    ]:
        X, y = kr.simulate(n, p, "t5", seed=6, covariance="autoregressive")
        times = race({"read": partial(read, X), **fits(X, y, k, *methods)}, rounds=(2, 9))
        times |= {"exact": second_run(exact(X, y)), "gram": timed(partial(gram_fit, X, y))}
        most = {name: 2 for name in methods[:2] if p >= 50 and k * p <= n}
        unit = times.pop("read")
        row(shape(n, p), k, ms(unit), *(against(t / unit, most.get(m)) for m, t in times.items()))


def small_and_large():
    header("From small to large", "method", "5,000 × 10, k = 200, ms", "time at 1e7 ÷ at 1e6 × 20")
    small, large = kr.simulate(5000, 10, seed=7), kr.simulate(10_000_000, 20, seed=7)
    tenth = tuple(array[:1_000_000] for array in large)
    for method, most in [("ssda", 5), ("iboss", 5), ("spread", 15)]:
        quick = race(fits(*small, 200, method), rounds=(20, 20))[method]
        fit = partial(kr.fit, k=1000, method=method)
        times = race({1: partial(fit, *tenth), 10: partial(fit, *large)})
        row(method, against(quick * 1000, most), against(times[10] / times[1], 11))


def _in_reads(title, cases):
    """Each case is (n, p, k, the most reads for each method), and is timed in three layouts."""
    header(title, "table", "k", "method", "one read", "row-major", "column-major", "pandas")
    for n, p, k, targets in cases:
        X, y = kr.simulate(n, p, seed=8)
        columns = np.asfortranarray(X)
        frame = pd.DataFrame({f"x{j}": columns[:, j] for j in range(p)} | {"y": y}, copy=False)
        for method, most in targets.items():
            layouts = enumerate([(X, y), (columns, y), (frame, "y ~ .")])
            jobs = {at: partial(kr.fit, *data, k, method=method) for at, data in layouts}
            times = race({"read": partial(read, X), **jobs}, seconds=0.5, rounds=(2, 15))
            reads = (against(times[at] / times["read"], most) for at in jobs)
            row(shape(n, p), k, method, ms(times["read"]), *reads)


def large_samples():
    cases = [
        (1_000_000, 50, 20_000, {"ssda": None, "iboss": 4, "spread": 6}),
        (5_000_000, 10, 100_000, {"ssda": None, "iboss": 8, "spread": 14}),
    ]
    _in_reads("Large samples, in reads", cases)


def few_columns():
    targets = dict.fromkeys(["ssda", "iboss", "spread"], 3)
    _in_reads("Few columns, in reads", [(20_000_000, 3, 1000, targets)])


def many_columns():
    shapes = [(1_000_000, 50), (500_000, 100), (500_000, 500)]
    cases = [(n, p, 1000, {"ssda": 1.5, "iboss": 1.5}) for n, p in shapes]
    _in_reads("50 columns or more, in reads", cases)


def _against_exact(title, n, p, k, distribution, targets):
    header(title, "table", "k", "method", "time", "exact fits")
    X, y = kr.simulate(n, p, distribution, seed=9)
    jobs = {"exact": exact(X, y), **fits(X, y, k, *targets)}
    times = race(jobs, rounds=(1, 1))
    for method, most in targets.items():
        ratio = against(times[method] / times["exact"], most)
        row(f"{shape(n, p)} {distribution}", k, method, ms(times[method]), ratio)


def wide_optimal():
    _against_exact("optimal on many columns", 500_000, 500, 2000, "normal", {"optimal": 5})


def wide_leverage():
    targets = dict.fromkeys(["lev", "slev", "levss", "osmac"])
    _against_exact("Methods that need leverages", 500_000, 500, 2000, "normal", targets)


def wide_heavy_tails():
    _against_exact("spread under the heaviest tails", 500_000, 500, 2000, "t1", {"spread": None})


SECTIONS = [
    *(main_job, containers, every_method, awkward_data, other_shapes, small_and_large),
    *(large_samples, few_columns, many_columns, wide_optimal, wide_leverage, wide_heavy_tails),
]
