"""One table in each form that keyrows takes, and the references that fits are held against."""

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import statsmodels.api as sm

KINDS = ("pandas", "polars", "lazy", "arrow", "parquet", "csv")
TYPED_KINDS = KINDS[:-1]


def as_kind(frame, kind, folder, name="table"):
    """The frame as that container. Those that have chunks get several."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    chunk = max(len(frame) // 3, 1)
    path = folder / f"{name}.{kind}"
    match kind:
        case "pandas":
            return frame
        case "polars":
            return pl.from_arrow(table)
        case "lazy":
            return pl.from_arrow(table).lazy()
        case "arrow":
            return pa.Table.from_batches(table.to_batches(chunk), table.schema)
        case "parquet":
            pq.write_table(table, path, row_group_size=chunk)
        case "csv":
            frame.to_csv(path, index=False)
    return path


def sample(n=600, seed=0):
    """Numbers a, b and c, factors g and h, whole numbers k, and a response y."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": rng.uniform(1, 3, n),
            "b": rng.normal(size=n),
            "c": rng.uniform(-1, 1, n),
            "g": rng.choice(["q", "p", "r"], n),
            "h": rng.choice(["v", "u"], n),
            "k": rng.integers(1, 4, n),
        }
    )
    noise = rng.normal(size=n)
    return frame.assign(y=1 + 2 * frame.a - frame.b + (frame.g == "q") + 0.5 * noise)


def matrices(formula, frame):
    """formulaic's response and design."""
    context = {"log1p": np.log1p, "sqrt": np.sqrt}
    return formulaic.model_matrix(formula, frame, context=context)


def reference(formula, frame, weights=1.0, **options):
    """statsmodels's fit on formulaic's design, by default with the errors that are ours."""
    options.setdefault("cov_type", "HC3")
    y, x = matrices(formula, frame)
    return sm.WLS(pd.DataFrame(y).iloc[:, 0], pd.DataFrame(x).astype(float), weights).fit(**options)


def assert_same_fit(fit, expected, rtol=1e-8):
    """Holds the terms that have an estimate against another fit's."""
    params, known = fit.params.dropna(), expected.params.dropna()
    assert list(params.index) == list(known.index)
    np.testing.assert_allclose(params, known, rtol=rtol)
    np.testing.assert_allclose(fit.bse[params.index], expected.bse[params.index], rtol=rtol)
    assert fit.nobs == expected.nobs
