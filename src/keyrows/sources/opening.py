"""Finds the `Source` that can read what the user gave as data."""

import os
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.errors import DataError, OptionError, listing
from keyrows.sources.arrays import ArraySource
from keyrows.sources.attached import AttachedSource
from keyrows.sources.base import Source, is_dask
from keyrows.sources.columns import from_polars, from_sequence
from keyrows.sources.frames import ArrowSource, PandasSource, PolarsSource
from keyrows.sources.indexes import is_numbered, require_same_index
from keyrows.sources.locations import mapped_files
from keyrows.sources.text_format import TextFormat


@dataclass
class SharedSource:
    """Files or a stream that many calls read alike. They are opened, and text is parsed, once."""

    data: Any
    source: Source | None = None

    def open(self, text: TextFormat | None, wanted: Collection[str]) -> Source:
        if self.source is None:
            self.source = open_source(self.data, text, wanted)
        return self.source


def open_source(data: Any, text: TextFormat | None = None, wanted: Collection[str] = ()) -> Source:
    """`wanted` holds the columns that the formula names. They locate a text file's header."""
    if not isinstance(text, TextFormat | None):
        raise OptionError(f'text must be like kr.TextFormat(separator=";"), not {text!r}.')
    if isinstance(data, Source):
        return data
    if isinstance(data, SharedSource):
        return data.open(text, wanted)
    if names_files(data):
        from keyrows.sources.files import open_files

        return open_files(data, text or TextFormat(), wanted)
    if text:
        text.refuse_sheet()
    if isinstance(data, pd.DataFrame | pd.Series):
        return PandasSource(data.to_frame() if isinstance(data, pd.Series) else data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return ArrowSource(data if isinstance(data, pa.Table) else pa.Table.from_batches([data]))
    source: Source
    if _has_named_fields(data):
        source = PandasSource(_as_frame(data))
        source.files = mapped_files(data.values() if isinstance(data, Mapping) else [data])
        return source
    if type(data).__module__.startswith("polars.") and hasattr(data, "collect_schema"):
        return _open_polars(data)
    if is_dask(data):
        from keyrows.sources.dask import DaskSource

        return DaskSource(data)
    if type(data).__name__ == "DuckDBPyRelation":
        from keyrows.sources.duckdb import DuckDBSource

        return DuckDBSource(data)
    if _is_from_datasets(data, "Dataset") or _is_from_datasets(data, "Scanner"):
        from keyrows.sources.datasets import DatasetSource, ScannerSource

        scans = _is_from_datasets(data, "Scanner")
        return (ScannerSource if scans else DatasetSource)(data, wanted)
    if is_stream(data):
        from keyrows.sources.streams import StreamSource

        return StreamSource(data, wanted)
    source = ArraySource(data)
    source.files = mapped_files([data])
    return source


def is_stream(data: Any) -> bool:
    """Whether the data is known only as an Arrow stream, which may give its rows only once."""
    tables = pd.DataFrame | pd.Series | pa.Table | pa.RecordBatch | pa.ChunkedArray
    library = type(data).__module__.lstrip("_").partition(".")[0]
    known = isinstance(data, tables) or library in ("polars", "duckdb")
    return (hasattr(data, "__arrow_c_stream__") and not known) or _is_from_datasets(data, "Scanner")


def _is_from_datasets(data: Any, kind: str) -> bool:
    module = sys.modules.get("pyarrow.dataset")  # not imported here, which would take time
    return module is not None and isinstance(data, getattr(module, kind))


def _has_named_fields(data: Any) -> bool:
    """A dict of columns, a list of dicts or a structured array."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data[0] if isinstance(data, list) and data else data, Mapping)


def _as_frame(data: Any) -> pd.DataFrame:
    one_row = isinstance(data, Mapping) and all(map(pd.api.types.is_scalar, data.values()))
    try:
        if isinstance(data, Mapping) and not one_row:
            data = {name: from_sequence(values) for name, values in data.items()}
        return pd.DataFrame([data] if one_row else data, copy=False)
    except (ValueError, TypeError, AttributeError) as error:
        raise DataError(f"These columns do not make a table: {error}") from error


def _open_polars(data: Any) -> Source:
    import polars as pl

    from keyrows.sources.lazy import LazyFrameSource

    data = from_polars(data)
    return LazyFrameSource(data) if isinstance(data, pl.LazyFrame) else PolarsSource(data)


def attach(source: Source, extras: Mapping[str, Any]) -> Source:
    """The source with these further columns, each of which holds one value for each row."""
    if not extras:
        return source
    if hasattr(source, "attach"):
        attached = source.attach(extras)
    else:
        source.require_fixed_order(
            f"they cannot be paired with values given apart, as {listing(list(extras))} is",
            "Make the values a column of the query and name it",
        )
        attached = AttachedSource(source, {n: _beside(source, n, v) for n, v in extras.items()})
    attached.files = [*source.files, *mapped_files(extras.values())]
    attached.knows_all_files = source.knows_all_files and not any(map(is_dask, extras.values()))
    return attached


def _beside(source: Source, name: str, values: Any) -> Any:
    """The values in memory. If both they and the table have an index, the two must agree."""
    frame = source.data if isinstance(source, PandasSource) else None
    if is_dask(values):
        from keyrows.sources.dask import computed

        values = computed(name, values)
        if is_numbered(values) and is_numbered(frame):
            return values
    require_same_index(name, values, frame)
    return values


def names_files(data: Any) -> bool:
    """Whether it is a path, a pattern or a list of them."""
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)
