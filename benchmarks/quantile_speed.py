"""Exact quantile regression, against one read of the array and against R's quantreg."""

import shutil
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from file_speed import decode, table_file
from measure import against, header, ms, peak_memory, race, read, row, shape

import keyrows as kr
from keyrows.table.reader import Reader

CASES = [(1_000_000, 10, 0.5), (5_000_000, 10, 0.9), (1_000_000, 50, 0.5)]
_R_SCRIPT = """
suppressMessages(library(quantreg))
a <- commandArgs(TRUE); n <- as.integer(a[2]); q <- as.integer(a[3])
file <- file(a[1], "rb"); x <- matrix(readBin(file, "double", n * q), n)
y <- readBin(file, "double", n)
set.seed(1)
time <- system.time(fit <- suppressWarnings(rq.fit.pfn(x, y, as.numeric(a[4]))))
cat(format(c(time[["elapsed"]], fit$coefficients), digits = 17))
"""


@cache
def why_no_quantreg():
    if not shutil.which("Rscript"):
        return "there is no Rscript"
    tried = subprocess.run(["Rscript", "-e", "library(quantreg)"], capture_output=True)
    return "R has no package quantreg" if tried.returncode else None


def quantreg(X, y, quantile):
    """The seconds that rq.fit.pfn takes, without errors, and its coefficients."""
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder) / "data", Path(folder) / "fit.R"
        np.vstack([np.ones(len(y)), X.T, y]).tofile(data)
        script.write_text(_R_SCRIPT)
        line = map(str, ["Rscript", script, data, len(y), X.shape[1] + 1, quantile])
        printed = subprocess.run(list(line), check=True, capture_output=True, text=True).stdout
    seconds, *coefficients = map(float, printed.split())
    return seconds, np.array(coefficients)


def passes(job):
    with patch.object(Reader, "run", autospec=True, side_effect=Reader.run) as run:
        job()
    return run.call_count


def quantile_in_memory():
    if reason := why_no_quantreg():
        print(f"\nThe comparison with quantreg is skipped: {reason}.")
    header(
        "An exact quantile regression with its errors",
        *("table", "quantile", "time", "reads", "rq.fit.pfn", "speed-up", "largest difference"),
    )
    for n, p, quantile in CASES:
        X, y = kr.simulate(n, p, seed=1)
        fit = partial(kr.fit, X, y, quantile=quantile)
        times, rival = race({"read": partial(read, X), "fit": fit}, rounds=(5, 15)), [None] * 3
        if not reason:
            seconds, coefficients = quantreg(X, y, quantile)
            difference = np.abs(np.asarray(fit().params) - coefficients).max()
            rival = [ms(seconds), against(seconds / times["fit"], least=30), difference]
        reads = against(times["fit"] / times["read"], 25)
        row(shape(n, p), quantile, ms(times["fit"]), reads, *rival)


def quantile_on_hard_tables():
    header("The median of 1,000,000 × 10, with its errors", "table", "time", "passes")
    X, y = kr.simulate(1_000_000, 10, seed=1)
    rng, order = np.random.default_rng(1), np.argsort(y)
    dummies = (np.minimum(rng.geometric(0.6, len(y)), 11)[:, None] == np.arange(2, 12)) * 1.0
    tables = {
        "normal": (X, y),
        "heavy tails": kr.simulate(1_000_000, 10, "t2", seed=1),
        "sorted by the response": (X[order], y[order]),
        "nine responses in ten are zero": (X, np.where(rng.random(len(y)) < 0.9, 0.0, y)),
        "whole numbers on rare levels": (dummies, np.round(y)),
        "1,000 rows": (X[:1000], y[:1000]),
    }
    for name, table in tables.items():
        fit = partial(kr.fit, *table, quantile=0.5)
        row(name, ms(race({name: fit}, seconds=0.5)[name]), passes(fit))


def quantile_from_a_file():
    header(
        "The median from Parquet, with its errors", "file", "decode", "time", "passes", "peak MB"
    )
    path = table_file(4_000_000, 50, ".parquet")
    fit = partial(kr.fit, path, "y ~ .", quantile=0.5)
    times = race({"decode": decode(path)["streamed"], "fit": fit}, rounds=(1, 2))
    peak = peak_memory(f"import keyrows; keyrows.fit({path!r}, 'y ~ .', quantile=0.5)")
    row(Path(path).name, *map(ms, times.values()), against(passes(fit), 6), against(peak, 800))


SECTIONS = [quantile_in_memory, quantile_on_hard_tables, quantile_from_a_file]
