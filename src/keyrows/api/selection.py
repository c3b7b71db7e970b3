"""The rows that were chosen."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from keyrows.api import plots
from keyrows.api.problem import Problem
from keyrows.arrays import Floats, Ints
from keyrows.engines.blas import serial_blas
from keyrows.methods.optimal import efficiency
from keyrows.reductions.roles import REPRESENTING
from keyrows.reductions.rows import Rows
from keyrows.sources.writing import write_tables
from keyrows.storage.worksheet import as_worksheet
from keyrows.table.counts import RowCounts
from keyrows.table.sample import Sample

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Chosen rows. It refers to the data, which must stay unchanged while it is in use."""

    sample: Sample
    k: int
    seed: int
    counts: RowCounts
    notes: list[str]
    problem: Problem
    """The data and the formula that the rows were chosen for."""
    design_rows: Rows
    """Each chosen row once, as the method saw it, with its weights."""

    @property
    def rows(self) -> Ints:
        """Positions in the data, from 0, ascending. A row that was drawn twice is there twice."""
        return self.sample.rows

    @property
    def weights(self) -> Floats | None:
        """Sampling weights, or None for a method that has none."""
        return self.sample.weights

    @property
    def method(self) -> str:
        return self.sample.method

    def __len__(self) -> int:
        return len(self.sample)

    def __repr__(self) -> str:
        return f"<Selection: {self.summary()}>"

    def summary(self) -> str:
        counts = self.counts
        dropped = [f"Dropped: {counts.reasons}."] if counts.dropped else []
        head = f"{self.method} chose {len(self):,} of {counts.read:,} rows."
        return " ".join([head, *dropped, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "k": self.k,
            "seed": self.seed,
            "counts": {"read": self.counts.read, "dropped": self.counts.dropped, "used": len(self)},
            "notes": list(self.notes),
            "rows": self.rows.tolist(),
            "weights": None if self.weights is None else self.weights.tolist(),
        }

    def table(self) -> pd.DataFrame:
        """The rows with all their original columns."""
        with self.problem.unchanged(self.design_rows):
            return self.problem.source.frame(self.rows, self.problem.engine)

    def worksheet(self) -> pa.Table:
        """What `write` writes: each row once, with the columns from which `fit` takes weights."""
        rows = self.design_rows
        # A sample of a sample stands for the rows of the first table.
        sample = replace(self.sample, rows=rows.index, weights=rows.product_of(REPRESENTING))
        with self.problem.unchanged(self.design_rows):
            return as_worksheet(self.problem.source.pick(sample.rows, self.problem.engine), sample)

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the worksheet as CSV, TSV, Parquet or Arrow, whole or not at all."""
        write_tables(path, [self.worksheet()], self.problem.source.inputs, overwrite)

    @serial_blas()
    def efficiency(self) -> float:
        """A proven lower bound on D-efficiency: (det XₛᵀXₛ / that of the best k rows)^(1/q)."""
        with self.problem.unchanged(self.design_rows):
            return efficiency(self.problem.table, self.rows, self.k, self.seed)

    def plot(self, x: str | None = None, y: str | None = None) -> Figure:
        """The chosen rows over a random sample of the rest, in two design columns."""
        return plots.chosen_rows([self], x, y)
