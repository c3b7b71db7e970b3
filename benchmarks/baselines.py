"""levss and oss, beside the obvious versions in the tests; and a plain function as a method."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from measure import header, ms, race, read, row, shape, timed

import keyrows as kr
from keyrows.methods import OSS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import obvious

K = 1000


def baselines():
    header(
        "Choosing 1,000 rows by levss and oss",
        *("table", "method", "time", "reads", "obvious version", "speed-up", "rows in common"),
    )
    for n, p in [(100_000, 20), (1_000_000, 50), (3_000_000, 10)]:
        X, _ = kr.simulate(n, p, seed=1)
        cases = {"levss": obvious.levss, "oss": partial(obvious.oss, pool=OSS().pool)}
        jobs = {name: partial(kr.select, X, K, method=name) for name in cases}
        times = race({"read": partial(read, X), **jobs})
        for name, slow in cases.items():
            seconds, rows = timed(partial(slow, X, K), result=True)
            common, own = len(np.intersect1d(rows, jobs[name]().rows)), times[name]
            row(shape(n, p), name, ms(own), own / times["read"], ms(seconds), seconds / own, common)


def pool_of_oss():
    pools = (None, 1_000_000, 100_000)
    header(
        "The D-efficiency of oss at 3,000,000 × 10, by its pool",
        *("predictors", *(f"{pool:,}" if pool else "all rows" for pool in pools)),
    )
    for distribution in ("normal", "t2", "mixture"):
        X, _ = kr.simulate(3_000_000, 10, distribution, seed=1)
        row(distribution, *(kr.select(X, K, method=OSS(pool)).efficiency() for pool in pools))


def function_as_method():
    header(
        "What keyrows adds to a function that chooses 1,000 rows at no cost",
        *("table", "fit", "X.copy()", "ratio"),
    )
    X, y = kr.simulate(1_000_000, 50, seed=1)
    fit = partial(kr.fit, X, y, K, method=lambda X, k, seed: np.arange(k))
    times = race({"fit": fit, "copy": X.copy})
    row(shape(*X.shape), ms(times["fit"]), ms(times["copy"]), times["fit"] / times["copy"])


SECTIONS = [baselines, pool_of_oss, function_as_method]
