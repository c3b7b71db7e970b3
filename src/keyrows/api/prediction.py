"""Predictions, one for each row of the input, in bounded memory."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows import progress
from keyrows.api.options import DataOptions
from keyrows.arrays import Floats, Ints
from keyrows.design.design import Design
from keyrows.design.evaluation import Evaluator
from keyrows.design.expectations import expectations_of_fit, with_dates
from keyrows.design.expressions import Call
from keyrows.design.lookup import LevelLookup
from keyrows.design.parsing import require_column
from keyrows.engines.base import Engine
from keyrows.engines.blas import serial_blas
from keyrows.errors import DataError, OptionError, listing
from keyrows.inference.estimate import Estimate, critical_value
from keyrows.inference.fitted import FittedModel
from keyrows.models.base import Model
from keyrows.reductions.block import Block
from keyrows.reductions.gather import Collect
from keyrows.reductions.sweep import Center, Rule
from keyrows.reductions.unusable import Unusable
from keyrows.sources.base import Batch, Expect, HeldPartition, Reading, Source
from keyrows.sources.inputs import Inputs
from keyrows.sources.opening import open_source
from keyrows.sources.text_format import TextFormat
from keyrows.sources.writing import check_output, require_path, write_tables
from keyrows.storage.worksheet import ROW
from keyrows.table.counts import fault

_COLUMNS = ("prediction", "lower", "upper")
_UNMATCHED = "the predictions could not be matched with the rows"


@dataclass(frozen=True)
class _Predicted:
    columns: list[Floats]

    @property
    def size(self) -> int:
        return len(self.columns[0])


@dataclass(frozen=True)
class Predictor:
    """Turns a batch of rows into predictions. It holds no data, so it can travel to a worker."""

    design: Design
    model: Model
    estimate: Estimate
    array_width: int | None
    interval: str | None
    critical: float

    @classmethod
    def of(cls, fitted: FittedModel, interval: str | None, alpha: float) -> Predictor:
        if interval not in (None, "confidence", "prediction"):
            raise OptionError(f'interval must be "confidence" or "prediction", not {interval!r}.')
        design = Design(replace(fitted.design.formula, response=None), fitted.design.states)
        critical = critical_value(fitted.estimate.df, alpha)
        return cls(design, fitted.model, fitted.estimate, fitted.array_width, interval, critical)

    @property
    def names(self) -> Sequence[str]:
        return _COLUMNS[: 3 if self.interval else 1]

    def __call__(self, batch: Batch, start: int) -> Iterator[_Predicted]:
        estimate, plane = self.estimate, self.estimate.plane
        for block in self.design.blocks(batch, start):
            eta, sums = block.sweep(Rule.linear(plane), None)
            eta += plane.level
            if sums.count == block.size:
                block = block.known_usable()
            else:
                self._refuse_faults(block, np.flatnonzero(np.isnan(eta)), batch, start)
            if not self.interval:
                yield _Predicted([self.model.mean(eta)])
                continue
            variance = np.full(block.size, estimate.scale if self.interval == "prediction" else 0.0)
            for tile in block.tiles(Center(plane.center, 0.0)):
                z = tile.z
                variance[tile.positions] += np.einsum("ij,ij->i", z @ estimate.covariance, z)
            margin = self.critical * np.sqrt(np.maximum(variance, 0))
            yield _Predicted([self.model.mean(own) for own in (eta, eta - margin, eta + margin)])

    def _refuse_faults(self, block: Block, positions: Ints, batch: Batch, start: int) -> None:
        unusable = Unusable.among(block, positions)
        if not unusable.faults:
            return
        row = min(unusable.first_fault.values())
        evaluator = Evaluator(batch.slice(row - start, row - start + 1), self.design.states)
        for factor in self.design.formula.factors:
            if isinstance(factor.node, Call) and factor.node.function == "C":
                (code,), labels = evaluator.labels(factor.node.arguments[0])
                levels = self.design.states[factor.node]["levels"]
                (position,) = LevelLookup(levels).positions([labels[code]])
                if position < 0 and labels[code] not in (np.inf, -np.inf):
                    raise DataError(
                        f"{factor.label} has the level {labels[code]!r} in row {row} (counting "
                        f"from 0), which the fit never saw. It knows {listing(levels)}."
                    )
        raise fault(self.design, unusable, all_rows=False)

    def read(
        self, source: Source, engine: Engine, text: TextFormat | None, keep: Sequence[str] = ()
    ) -> Reading:
        if not source.named and self.array_width not in (None, len(source.names)):
            raise DataError(
                f"The model was fitted on {self.array_width} columns, and this array has "
                f"{len(source.names)}. A single row must have the shape (1, {self.array_width})."
            )
        formula = self.design.formula
        columns, known = list(dict.fromkeys([*formula.columns, *keep])), set(source.names)
        for name in columns:
            require_column(name, known, source.names)
        expect = dict.fromkeys(set(keep) - set(formula.columns), Expect.TEXT)
        expect |= expectations_of_fit(formula, self.design.states)
        reading = source.read(columns or source.names[:1], engine, expect)
        return with_dates(reading, formula, text, engine)


@serial_blas()
def predict(predictor: Predictor, data: Any, options: DataOptions) -> Any:
    engine = options.engine_for(data)
    source = open_source(data, options.text, predictor.design.columns)
    source.require_fixed_order(_UNMATCHED, "Use predict_to, and keep a column that identifies them")
    partitions = predictor.read(source, engine, options.text).partitions
    if all(isinstance(partition, HeldPartition) for partition in partitions):
        engine = engine.in_process
    pieces = engine.scan(Collect(), partitions, predictor, len(predictor.design.names))
    columns = {
        name: np.concatenate([np.empty(0), *(piece.columns[at] for piece in pieces)])
        for at, name in enumerate(predictor.names)
    }
    index = data.index if isinstance(data, pd.DataFrame | pd.Series) else None
    if predictor.interval:
        return pd.DataFrame(columns, index, copy=False)
    fitted = columns["prediction"]
    return fitted if index is None else pd.Series(fitted, index, name="prediction", copy=False)


def _predicted_tables(
    predictor: Predictor,
    source: Source,
    keep: Sequence[str],
    engine: Engine,
    text: TextFormat | None,
) -> Generator[pa.Table]:
    if taken := set(keep) & {ROW, *predictor.names}:
        raise OptionError(f"Cannot keep {listing(sorted(taken))}: the output has such a column.")
    reading = predictor.read(source, engine, text, keep)
    if not reading.size:
        raise DataError("The table has no rows.")
    with progress.task("Predicting", reading.size) as advance, serial_blas():
        for partition in reading.partitions:
            row = partition.start
            for batch in partition.batches():
                kept, start = batch.only(keep), row
                for piece in predictor(batch, start):
                    beside = kept.slice(row - start, row - start + piece.size).columns
                    figures = dict(zip(predictor.names, piece.columns, strict=True))
                    yield pa.table({ROW: np.arange(row, row + piece.size), **beside, **figures})
                    row += piece.size
                    advance(piece.size)


def predict_to(
    predictor: Predictor,
    path: str | os.PathLike[str],
    data: Any,
    keep: Any,
    options: DataOptions,
    fitted_on: Inputs,
    overwrite: bool,
) -> None:
    require_path(path)
    keep = list(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
    if not all(isinstance(name, str) for name in keep):
        raise OptionError(f"keep must be a column's name or a list of names, not {listing(keep)}.")
    source = open_source(data, options.text, [*predictor.design.columns, *keep])
    inputs = source.inputs | fitted_on
    check_output(path, inputs, overwrite)
    if not keep:
        source.require_fixed_order(_UNMATCHED, "Use keep to name a column that identifies them")
    tables = _predicted_tables(predictor, source, keep, options.engine_for(data), options.text)
    with closing(tables):  # so that a failed write ends the progress display at once
        write_tables(path, tables, inputs, overwrite)
