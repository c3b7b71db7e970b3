"""Predictions, one for each row of the input, in bounded memory."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows import progress
from keyrows.absorbing.effects import Effects, total_effect
from keyrows.api.naming import unused_name
from keyrows.api.options import DataOptions
from keyrows.arrays import Floats, Ints
from keyrows.design.design import Design
from keyrows.design.evaluation import Evaluator
from keyrows.design.expectations import expectations_of_fit, with_dates
from keyrows.design.expressions import Call
from keyrows.design.lookup import LevelLookup
from keyrows.design.parsing import require_column
from keyrows.engines.base import Engine, prepared
from keyrows.engines.blas import serial_blas
from keyrows.errors import DataError, OptionError, listing
from keyrows.inference.fitted import FittedModel
from keyrows.inference.intervals import Intervals
from keyrows.models.base import Model
from keyrows.plane import Plane
from keyrows.reductions.block import Block
from keyrows.reductions.gather import Collect
from keyrows.reductions.roles import Role
from keyrows.reductions.rules import Rule
from keyrows.reductions.unusable import Unusable
from keyrows.sources.base import Batch, Expect, HeldPartition, Reading, Source, in_pieces
from keyrows.sources.destinations import require_path
from keyrows.sources.inputs import Inputs
from keyrows.sources.opening import attach, open_source
from keyrows.sources.pipeline import pipelined
from keyrows.sources.text_format import TextFormat
from keyrows.storage.worksheet_factors import restored
from keyrows.storage.worksheet_guard import write_results
from keyrows.storage.worksheet_lines import Lines
from keyrows.storage.worksheet_marks import DRAW, ROW, find_marks
from keyrows.table.counts import fault, in_rows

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
    plane: Plane
    array_width: int | None
    intervals: Intervals | None
    weights: str | float | None  # the precision weights of the new rows: a column, or one for all
    absorbed: tuple[Effects, ...]

    @classmethod
    def of(cls, fitted: FittedModel, interval: str | None, alpha: float) -> Predictor:
        design = Design(replace(fitted.design.formula, response=None), fitted.design.states)
        intervals = Intervals.of(fitted, interval, alpha)
        weighted = intervals is not None and intervals.for_new_rows
        weights = fitted.design.weights.get(Role.PRECISION) if weighted else None
        plane, width = fitted.estimate.plane, fitted.array_width
        return cls(design, fitted.model, plane, width, intervals, weights, fitted.absorbed)

    def open(
        self, data: Any, options: DataOptions, keep: Sequence[str] = ()
    ) -> tuple[Predictor, Source]:
        """The source, and the predictor that takes its weights from where the options say."""
        given, extras = options.weights, {}
        if given is not None and not (self.intervals and self.intervals.for_new_rows):
            raise OptionError('Only interval="prediction" uses the new rows\' weights.')
        weights = self.weights if given is None else given
        named = [weights] if isinstance(weights, str) else []
        source = open_source(data, options.text, [*self.design.columns, *keep, *named])
        if DRAW in (marks := find_marks(source.names)):  # a worksheet, whose labels may be lost
            noted = Lines.read(source, {DRAW: marks[DRAW]}, options.engine_for(data))
            source = restored(source, noted)
        if not source.named and self.array_width not in (None, len(source.names)):
            raise DataError(
                f"The model was fitted on {self.array_width} columns, and this array has "
                f"{len(source.names)}. A single row must have the shape (1, {self.array_width})."
            )
        if given is None and named and weights not in source.names:
            raise DataError(
                f"The fit has precision weights, so a prediction interval needs each new row's, "
                f"and there is no column {weights!r}. Add it, give weights (a column, values or "
                'one number), or ask for interval="confidence".'
            )
        if weights is not None and not named and not isinstance(weights, Real):
            weights = unused_name("weights", source.names)
            extras[weights] = given
        return replace(self, weights=weights), attach(source, extras)

    @property
    def names(self) -> Sequence[str]:
        return _COLUMNS[: 3 if self.intervals else 1]

    def __call__(self, batch: Batch, start: int) -> Iterator[_Predicted]:
        weights = self._weights(batch, start)
        for block in self.design.blocks(batch, start):
            eta, sums = block.sweep(Rule.linear(self.plane), None)
            eta += self.plane.level
            if block.offset is not None:
                eta += block.offset
            if sums.count == block.size:
                block = block.known_usable()
            else:
                self._refuse_faults(block, np.flatnonzero(np.isnan(eta)), batch, start)
            if self.absorbed:
                rows = batch.slice(block.start - start, block.start - start + block.size)
                groups = [block.groups[name] for name in self.design.absorbed]
                eta += total_effect(self.absorbed, groups, rows, block.start)
            if self.intervals is None:
                yield _Predicted([self.model.mean(eta)])
                continue
            margin = self.intervals.margins(block, weights[block.start - start :][: block.size])
            yield _Predicted([self.model.mean(own) for own in (eta, eta - margin, eta + margin)])

    def _weights(self, batch: Batch, start: int) -> Floats:
        own: Any = 1.0 if self.weights is None else self.weights
        if isinstance(own, str):
            own = Evaluator(batch, {}).numbers(own)
        if np.any(negative := np.less(own, 0)):
            raise DataError(f"The weight is negative {in_rows(None, start + negative.argmax())}.")
        return np.broadcast_to(own, batch.size)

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
        formula = self.design.formula
        weights = [self.weights] if isinstance(self.weights, str) else []
        columns, known = list(dict.fromkeys([*formula.columns, *weights, *keep])), set(source.names)
        for name in columns:
            require_column(name, known, source.names)
        expect = dict.fromkeys(set(keep) - {ROW, *formula.columns}, Expect.TEXT)
        expect |= expectations_of_fit(formula, self.design.states)
        for effects in self.absorbed:
            expect |= dict.fromkeys(effects.text_columns, Expect.TEXT)
        expect |= dict.fromkeys(weights, Expect.NUMBER)
        reading = source.read(columns or source.names[:1], engine, expect)
        return with_dates(reading, formula, text, engine)


@serial_blas()
def predict(predictor: Predictor, data: Any, options: DataOptions) -> Any:
    engine = options.engine_for(data)
    predictor, source = predictor.open(data, options)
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
    if predictor.intervals:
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
    if taken := set(keep) & set(predictor.names):
        raise OptionError(f"Cannot keep {listing(sorted(taken))}: the output has such a column.")
    reading = predictor.read(source, engine, text, keep)
    if not reading.size:
        raise DataError("The table has no rows.")

    def predicted(rows: HeldPartition) -> list[pa.Table]:
        tables, done = [], 0
        with serial_blas():
            for piece in predictor(rows.batch, rows.start):
                beside = rows.batch.only(keep).slice(done, done + piece.size).columns
                figures = dict(zip(predictor.names, piece.columns, strict=True))
                # A `_row` that is kept, as a worksheet's, takes the place of the position.
                numbers = np.arange(piece.size) + rows.start + done
                tables.append(pa.table({ROW: numbers, **beside, **figures}))
                done += piece.size
        return tables

    pieces = prepared(reading.partitions, in_pieces)
    with progress.task("Predicting", reading.size) as advance, serial_blas():
        for table in chain.from_iterable(pipelined(predicted, pieces, engine.in_process.count)):
            yield table
            advance(len(table))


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
    predictor, source = predictor.open(data, options, keep)
    inputs = source.inputs | fitted_on
    if not keep:
        source.require_fixed_order(_UNMATCHED, "Use keep to name a column that identifies them")
    tables = _predicted_tables(predictor, source, keep, options.engine_for(data), options.text)
    with closing(tables):  # so that a failed write ends the progress display at once
        # Predictions seldom repeat, and to try a dictionary on them doubles Parquet's time.
        write_results(path, tables, inputs, overwrite, use_dictionary=keep)
