"""A sample as a table that people fill in: the original columns, and three that say how."""

from collections.abc import Collection
from typing import Any

import pyarrow as pa

from keyrows.design import values
from keyrows.engines.base import Engine
from keyrows.sources.base import Expect, Source
from keyrows.table.sample import Sample

ROW, METHOD, WEIGHT = "_row", "_method", "_weight"


def is_worksheet(names: Collection[str]) -> bool:
    return METHOD in names or (ROW in names and WEIGHT in names)


def as_worksheet(picked: pa.Table, sample: Sample) -> pa.Table:
    """`picked` holds the rows of the sample, in which no row is repeated."""
    added = {ROW: pa.array(sample.rows), METHOD: pa.repeat(sample.method, len(sample))}
    if sample.weights is not None:
        added[WEIGHT] = pa.array(sample.weights)
    sheet = picked.drop_columns([name for name in added if name in picked.column_names])
    for name, column in added.items():
        sheet = sheet.append_column(name, column)
    return sheet


def method_of(source: Source, engine: Engine) -> str | None:
    """The method that chose a worksheet's rows, or None if the table does not say."""
    if METHOD not in source.names:
        return None
    reading = source.read([METHOD], engine, {METHOD: Expect.TEXT})
    for batch in engine.map(_first_batch, reading.partitions[:1]):
        if found := [label for label in values.labels(batch.columns[METHOD])[1] if label]:
            return str(found[0])
    return None


def _first_batch(partition: Any) -> Any:
    return next(partition.batches()).slice(0, 100)
