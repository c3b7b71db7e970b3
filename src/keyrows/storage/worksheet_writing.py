"""A sample as a table that people fill in: the original columns, and the marks that say how."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.arrays import Floats, Ints
from keyrows.hashing import stream, uniforms
from keyrows.sources.cell_text import typed
from keyrows.sources.whole import columns_of_table, stacked
from keyrows.storage.measured import Measured
from keyrows.storage.worksheet_factors import factor_notes
from keyrows.storage.worksheet_marks import DRAW, METHOD, OWN, ROW, WEIGHT, Among, Draw


@dataclass(frozen=True)
class Marks:
    """How some lines were drawn. The arrays have an entry for each line."""

    rows: Ints  # in the first table, if the rows were chosen from a worksheet
    table_size: int
    method: str
    weights: Floats | None  # which include the sampling weights
    sampling: Floats | None
    response: Sequence[str]
    among: Among | None

    def columns(
        self, picked: pa.Table, whole: tuple[str, ...], checksum: str
    ) -> dict[str, pa.Array]:
        """The marks for these lines, whose other columns are `picked`. `Draw` explains the rest."""
        distinct = np.unique(self.rows)
        factors, own = factor_notes(picked, self.response)
        if self.sampling is not None:
            parts = zip(own, self.sampling, strict=True)
            own = [f"{words} sampling={weight:.15g}" for words, weight in parts]
        # The weights enter roughly, since their last bits vary with the split of the rows.
        total = 0.0 if self.weights is None else self.weights.sum()
        described = f"{self.method} {total:.5g}".encode() + distinct.astype("<i8").tobytes()
        draw = str(
            Draw(
                lines=len(distinct),
                table_size=self.table_size,
                id=hashlib.blake2b(described, digest_size=4).hexdigest(),
                weighted=self.weights is not None,
                repeats=len(self.rows) - len(distinct),
                checksum=checksum,
                whole=whole,
                factors=factors,
                among=self.among,
            )
        )
        marks = {ROW: pa.array(self.rows), METHOD: pa.repeat(self.method, len(self.rows))}
        if self.weights is not None:
            marks[WEIGHT] = pa.array(self.weights)
        return marks | {DRAW: pa.array([draw + OWN + w.strip() if w else draw for w in own])}

    def line_order(self, seed: int) -> Ints:
        """A random one, so that work which stops early has still measured a fair sample."""
        return np.argsort(uniforms(stream(seed, "line order"), self.rows))


def earlier_columns(picked: pa.Table, rows: Ints, earlier: Measured) -> dict[str, pa.Array]:
    """The columns that earlier measurements add to these rows of the table, or change in them.

    A measured response takes the place of the table's. Other cells only fill its blanks.
    """
    table, size = columns_of_table(typed(picked)), len(rows)
    at = pd.Index(earlier.rows).get_indexer(rows)
    responses, changed = columns_of_table(earlier.responses), {}
    for name, column in {**responses, **earlier.beside}.items():
        column = column.take(pa.array(at, mask=at < 0))
        if name not in table:
            changed[name] = column
            continue
        wins = np.asarray(column.is_valid())
        if name not in responses:
            wins = wins & np.asarray(table[name].is_null())
        if wins.any():
            changed[name] = stacked([table[name], column]).take(np.arange(size) + size * wins)
    return changed


def with_columns(table: pa.Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    """Each takes the place of its namesake, or else comes last."""
    for name, column in columns.items():
        if name in table.column_names:
            table = table.set_column(table.column_names.index(name), name, column)
        else:
            table = table.append_column(name, column)
    return table
