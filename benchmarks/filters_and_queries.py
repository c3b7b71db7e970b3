"""`where` against filtering first, queries and streams as data, and memory against threads."""

from functools import partial

import duckdb
import pandas as pd
import pyarrow.dataset as ds
from file_speed import table_file
from measure import header, ms, peak_memory, race, row

import keyrows as kr

CUTS = {
    "99%": -2.326,
    "50%": 0.0,
    "1%": 2.326,
}  # of a standard normal column; the file has heavier tails
CLASSICAL = {"cov_type": "classical"}
JOBS = {"exact": CLASSICAL, "k = 1,000": {"k": 1000}}
OPENERS = {
    "path": "path",
    "DuckDB": "duckdb.read_parquet(path)",
    "dataset": "ds.dataset(path)",
    "scanner": "ds.dataset(path).scanner()",
    "stream": "pa.RecordBatchReader.from_batches(pq.read_schema(path), "
    "pq.ParquetFile(path, pre_buffer=False).iter_batches())",
}


def where_speed(n=2_000_000, p=20):
    X, y = kr.simulate(n, p, "normal", seed=1)
    frame, path = pd.DataFrame(X).add_prefix("x").assign(y=y), table_file(n, p, ".parquet")

    def array_first(cut, **options):
        passes = X[:, 0] > cut
        return kr.fit(X[passes], y[passes], **options)

    def file_first(cut, **options):
        return kr.fit(ds.dataset(path).to_table(filter=ds.field("x0") > cut), "y ~ .", **options)

    sources = {
        "array": ((X, y), array_first),
        "pandas": ((frame, "y ~ ."), lambda cut, **o: kr.fit(frame[frame.x0 > cut], "y ~ .", **o)),
        "Parquet": ((path, "y ~ ."), file_first),
    }
    header(f"where on {n:,} × {p}, as a share of the time to filter first", "", "", *CUTS)
    for name, (given, first) in sources.items():
        for job, options in JOBS.items():
            cells = []
            for cut in CUTS.values():
                ours = partial(kr.fit, *given, where=f"x0 > {cut}", **options)
                best = race({"where": ours, "first": partial(first, cut, **options)}, 0, (2, 2))
                cells.append(f"{ms(best['where'])}, {best['where'] / best['first']:.2f}")
            row(name, job, *cells)


def query_speed(n=2_000_000, p=20):
    path = table_file(n, p, ".parquet")
    sources = {"path": path, "DuckDB": duckdb.read_parquet(path), "dataset": ds.dataset(path)}
    header(f"One Parquet file of {n:,} × {p}", "", *sources)
    for job, options in JOBS.items():
        fits = {name: partial(kr.fit, data, "y ~ .", **options) for name, data in sources.items()}
        row(job, *map(ms, race(fits, 0, (2, 2)).values()))


def query_memory(sizes=(2_000_000, 8_000_000), p=20):
    imports = (
        "import duckdb, keyrows as kr, pyarrow as pa, pyarrow.dataset as ds, pyarrow.parquet as pq"
    )
    header(
        f"Peak megabytes of a fit with k = 1,000, and its table(), on {p} columns", "Rows", *OPENERS
    )
    for n in sizes:
        start = f"{imports}; path = {table_file(n, p, '.parquet')!r}\n"
        code = "kr.fit({}, 'y ~ .', 1000).selection.table()"
        row(f"{n:,}", *(peak_memory(start + code.format(own)) for own in OPENERS.values()))


def thread_memory(threads=(1, 2, 8)):
    cases = {
        "5,200 × 4,999, classical": (5200, 4999, "cov_type='classical'"),
        "3,300 × 3,000, robust": (3300, 3000, ""),
    }
    header("Peak megabytes of the exact fit, by threads", "", *threads)
    for name, (n, p, options) in cases.items():
        start = "import keyrows as kr, numpy as np; normal = np.random.default_rng(0).normal\n"
        code = f"kr.fit(normal(size=({n}, {p})), normal(size={n}), threads={{}}, {options})"
        row(name, *(peak_memory(start + code.format(count)) for count in threads))


SECTIONS = [where_speed, query_speed, query_memory, thread_memory]
