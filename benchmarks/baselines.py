"""levss and oss, beside the slow and obvious versions that the tests hold them against."""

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
    for n, p in [(100_000, 20), (1_000_000, 50)]:
        X, _ = kr.simulate(n, p, seed=1)
        cases = {"levss": ("levss", obvious.levss), "oss on all rows": (OSS(None), obvious.oss)}
        if n > (pool := OSS().pool):
            cases["oss on its pool"] = ("oss", partial(obvious.oss, pool=pool))
        jobs = {name: partial(kr.select, X, K, method=own) for name, (own, _) in cases.items()}
        times = race({"read": partial(read, X), **jobs})
        for name, (_, slow) in cases.items():
            seconds, rows = timed(partial(slow, X, K), result=True)
            common, own = len(np.intersect1d(rows, jobs[name]().rows)), times[name]
            row(shape(n, p), name, ms(own), own / times["read"], ms(seconds), seconds / own, common)


def pool_of_oss():
    header(
        "What its pool changes in oss, at 1,000,000 × 20",
        *("predictors", "rows in common", "D-efficiency on all rows", "on the pool"),
    )
    for distribution in ("normal", "lognormal", "t2", "mixture"):
        X, _ = kr.simulate(1_000_000, 20, distribution, seed=1)
        whole, pooled = (kr.select(X, K, method=own) for own in (OSS(None), OSS()))
        common = len(np.intersect1d(whole.rows, pooled.rows))
        row(distribution, common, whole.efficiency(), pooled.efficiency())


SECTIONS = [baselines, pool_of_oss]
