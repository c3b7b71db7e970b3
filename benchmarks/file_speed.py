"""Files, the command and Dask, against a bare decode of the same file. Needs 25 GB of disk."""

import gzip
import os
import pickle
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow.parquet as pq
from accuracy import DATA
from measure import against, header, ms, peak_memory, race, row, second_run, shape, timed

import keyrows as kr
from keyrows.engines.threads import Threads
from keyrows.sources.opening import open_source
from keyrows.sources.writing import write_tables

JOBS = ("iboss", "uniform", "ssda", "spread", "exact")
DIAMONDS = Path(__file__).parents[1] / "examples" / "diamonds.parquet"
_FOLDER = tempfile.TemporaryDirectory()


@cache
def table_file(n, p, ending, one_group=False):
    path = Path(_FOLDER.name) / f"{n}x{p}{'-one-group' * one_group}{ending}"
    if one_group:
        whole = pq.read_table(table_file(n, p, ending))
        pq.write_table(whole, path, row_group_size=n, use_dictionary=False)
    else:
        kr.Simulation(n, p, "t5", seed=1).write(path)
    return str(path)


def arguments(job):
    return {"cov_type": "classical"} if job == "exact" else {"k": 1000, "method": job}


def fits(path, **options):
    return {job: partial(kr.fit, path, "y ~ .", **arguments(job), **options) for job in JOBS}


def decode(path):
    """The faster of a streamed and a whole read is what counts as bare."""
    if path.endswith(".csv"):
        return {
            "streamed": lambda: sum(map(len, pl.scan_csv(path).collect_batches())),
            "whole": partial(pl.read_csv, path),
        }
    reader = partial(pq.ParquetFile, path, pre_buffer=False, buffer_size=1 << 16)
    return {
        "streamed": lambda: sum(map(len, reader().iter_batches())),
        "whole": partial(pq.read_table, path),
    }


def files():
    header("From files, as a multiple of a bare decode", "file", "decode", *JOBS)
    for spec in [
        (4_000_000, 50, ".parquet"),
        (4_000_000, 50, ".parquet", True),
        (10_000_000, 8, ".parquet"),
        (1_500_000, 100, ".parquet"),
        (1_000_000, 50, ".csv"),
    ]:
        path = table_file(*spec)
        times = race(decode(path) | fits(path), rounds=(2, 4))
        bare = min(times["streamed"], times["whole"])
        most = {job: 2 if job in JOBS[:2] or path.endswith(".csv") else 3 for job in JOBS}
        row(Path(path).name, ms(bare), *(against(times[job] / bare, most[job]) for job in JOBS))


def file_memory():
    header("Peak memory of the whole process, MB", "file", "GB", *JOBS)
    for spec in [
        (4_000_000, 50, ".parquet"),
        (4_000_000, 50, ".parquet", True),
        (40_000_000, 50, ".parquet"),
        (1_000_000, 50, ".csv"),
        (10_000_000, 50, ".csv"),
    ]:
        path = Path(table_file(*spec))
        codes = (
            f"import keyrows; keyrows.fit({str(path)!r}, 'y ~ .', **{arguments(job)})"
            for job in JOBS
        )
        row(path.name, path.stat().st_size / 1e9, *(against(peak_memory(c), 800) for c in codes))
        if spec[0] >= 10_000_000:
            path.unlink()


def factors():
    if not DATA.is_dir():
        print(f"\nThe flights table is skipped: there is no {DATA}.")
        return
    import statsmodels.formula.api as smf

    formula = "arr_delay ~ dep_delay + distance + air_time + hour + carrier + origin"
    flights, path = pq.read_table(DATA / "nycflights13.parquet"), f"{_FOLDER.name}/flights.parquet"
    with pq.ParquetWriter(path, flights.schema) as writer:
        for _ in range(30):
            writer.write_table(flights)
    own = race({"keyrows": partial(kr.fit, path, formula, cov_type="classical")})["keyrows"]
    columns = formula.replace("~", "+").split(" + ")
    rival = timed(lambda: smf.ols(formula, pd.read_parquet(path, columns=columns)).fit())
    peak = peak_memory(f"import keyrows; keyrows.fit({path!r}, {formula!r}, cov_type='classical')")
    header(
        "nycflights13 at 10 million rows, exact", "keyrows", "statsmodels", "speed-up", "peak MB"
    )
    row(ms(own), ms(rival), against(rival / own, least=5), against(peak, 800))


def start_up():
    def command(*words, **environment):
        line = [sys.executable, "-m", "keyrows", *map(str, words)]
        return partial(
            subprocess.run, line, check=True, capture_output=True, env=os.environ | environment
        )

    header("The command, in seconds", "command", "time")
    fit = ("fit", DIAMONDS, "-f", "log(price) ~ log(carat) + .  - carat", "-k", 1000)
    large = ("fit", table_file(4_000_000, 50, ".parquet"), "-f", "y ~ .", "-k", 1000)
    times = race({"help": command("--help"), "fit": command(*fit), "large": command(*large)})
    row("--help", against(times["help"], 0.3))
    row("fit on diamonds", against(times["fit"], 2))
    with tempfile.TemporaryDirectory() as empty:
        row("the same, compiling", against(timed(command(*fit, NUMBA_CACHE_DIR=empty)), 15))
    row("fit on 4,000,000 × 50 in Parquet", times["large"])
    row("compare on diamonds, every method", against(second_run(command("compare", *fit[1:])), 20))


def short_run():
    """BASELINE may name the `src` folder of another version, which is then timed in turns."""
    formula = "log(price) ~ log(carat) + depth + table + cut + color + clarity"
    jobs = {
        "the command": ["-m", "keyrows", "fit", str(DIAMONDS), "-f", formula, "-k", "1000"],
        "a script": ["-c", f"import keyrows; keyrows.fit({str(DIAMONDS)!r}, {formula!r}, 1000)"],
    }
    versions = {"now": os.environ}
    if "BASELINE" in os.environ:
        versions["baseline"] = os.environ | {"PYTHONPATH": os.environ["BASELINE"]}
    header("A whole fit on diamonds, in a new process", "run as", "time", "÷ baseline")
    for name, words in jobs.items():
        run = partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
        times = race({own: partial(run, env=env) for own, env in versions.items()}, rounds=(4, 4))
        share = times["now"] / times["baseline"] if "baseline" in times else None
        row(name, ms(times["now"]), share and against(share, 2 / 3))


def parsed(path):
    source = open_source(path)
    return source.read(source.names, Threads())


def awkward_text():
    folder, wide = Path(_FOLDER.name), table_file(10_000, 2000, ".csv")
    tall = pl.read_csv(table_file(500_000, 20, ".csv"))
    pl.read_csv(wide).write_csv(folder / "short.csv", float_precision=4)
    tall.write_csv(plain := folder / "plain.csv", float_precision=6)
    (folder / "padded.csv").write_bytes(plain.read_bytes().replace(b",", b" ,"))
    (folder / "plain.csv.gz").write_bytes(gzip.compress(plain.read_bytes(), 1))
    diamonds = pl.concat([pl.read_parquet(DIAMONDS)] * 20)
    diamonds.write_csv(folder / "diamonds.csv", quote_style="non_numeric")
    for at in range(500):
        tall[200 * at : 200 * (at + 1)].write_csv(folder / f"part{at}.csv", float_precision=6)
    header("Parsing text, beside Polars' read_csv", "text", "Polars", "keyrows", "ratio")
    for name, path, for_polars, most in [
        ("10,000 × 2,000", wide, wide, 2),
        ("the same with 4 decimals", *[folder / "short.csv"] * 2, 2),
        ("500,000 × 20", plain, plain, 2),
        ("the same with spaces after numbers", folder / "padded.csv", plain, None),
        ("the same with gzip", *[folder / "plain.csv.gz"] * 2, None),
        ("diamonds × 20, with text in quotes", *[folder / "diamonds.csv"] * 2, None),
        ("500 files of 200 × 20", *[folder / "part*.csv"] * 2, None),
    ]:
        jobs = {"Polars": partial(pl.read_csv, for_polars), "keyrows": partial(parsed, path)}
        times = race(jobs, rounds=(4, 4))
        row(name, *map(ms, times.values()), against(times["keyrows"] / times["Polars"], most))


def other_formats():
    import fastexcel

    folder, table = Path(_FOLDER.name), pq.read_table(table_file(500_000, 20, ".parquet"))
    frame, book, out = pl.DataFrame(table), folder / "book.xlsx", folder / "out.csv"
    frame[:25_000].write_excel(book)
    (parts := folder / "parts").mkdir()
    for at in range(500):
        pq.write_table(table[1000 * at : 1000 * (at + 1)], parts / f"{at}.parquet")
    header("Other formats, beside the library alone", "job", "library", "keyrows", "ratio")
    for name, bare, own in [
        (
            "read 25,000 × 20 from Excel (fastexcel)",
            lambda: fastexcel.read_excel(book).load_sheet(0).to_arrow(),
            partial(parsed, book),
        ),
        (
            "write 500,000 × 20 as CSV (Polars)",
            partial(frame.write_csv, out),
            partial(write_tables, out, [table]),
        ),
        (
            "exact fit on 500 Parquet files of 1,000 × 20 (PyArrow's read)",
            partial(pq.read_table, parts),
            fits(parts)["exact"],
        ),
    ]:
        times = race({"bare": bare, "own": own}, rounds=(3, 3))
        row(name, *map(ms, times.values()), times["own"] / times["bare"])


def slowest_screening():
    """Mostly the settings of the section `screening` at which screen gains least."""
    from sklearn.linear_model import LassoCV

    header("screen beside LassoCV(cv=10)", "table", "predictors", "screen", "LassoCV", "speed-up")
    for false, covariance, values in [
        (100, "autoregressive", "t2"),
        (100, "independent", "normal"),
        (100, "equicorrelated", "normal"),
        (500, "autoregressive", "t2"),
        (1000, "autoregressive", "t2"),
    ]:
        options = {"covariance": covariance, "correlation": 0.8, "false_variables": false}
        X, y = kr.simulate(100_000, 50 + false, values, **options)
        own = race({"screen": partial(kr.screen, X, y)})["screen"]
        rival = timed(partial(LassoCV(cv=10).fit, X, y))
        speed_up = against(rival / own, least=30)
        row(shape(*X.shape), f"{covariance}, {values}", ms(own), ms(rival), speed_up)
    X, y = kr.simulate(1_000_000, 150, false_variables=100)
    times = race({n: partial(kr.screen, X[:n], y[:n], confirm=False) for n in (100_000, 1_000_000)})
    print("\nWith confirm=False:", *(f"{ms(t)} at {n:,} rows." for n, t in times.items()))


def cluster():
    from distributed import Client, LocalCluster

    from keyrows.engines import cluster as engine

    header(
        "4,000,000 × 50 in Parquet, on two worker processes",
        "job",
        "threads",
        "cluster",
        "ratio",
        "passes",
        "largest state, kB",
    )
    path, fold_run = table_file(4_000_000, 50, ".parquet"), engine._fold_run
    workers = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with workers, Client(workers, set_as_default=False) as client:
        for job, alone in fits(path).items():
            shared = partial(alone, client=client)
            times = race({"threads": alone, "cluster": shared}, rounds=(3, 5))
            log = Path(_FOLDER.name) / f"{job}.states"

            def measured(reduction, prepare, run, log=log):
                state = fold_run(reduction, prepare, run)
                with log.open("a") as lines:
                    print(run[0].start, len(pickle.dumps(state)), file=lines)
                return state

            engine._fold_run = measured
            shared()
            engine._fold_run = fold_run
            states = pd.read_csv(log, sep=" ", names=["start", "size"])
            ratio = against(times["cluster"] / times["threads"], 1.5)
            row(
                job,
                *map(ms, times.values()),
                ratio,
                (states["start"] == 0).sum(),
                states["size"].max() / 1000,
            )


SECTIONS = [
    files,
    file_memory,
    factors,
    start_up,
    short_run,
    awkward_text,
    other_formats,
    slowest_screening,
    cluster,
]
