"""Predictions, one for each row of the input, in bounded memory."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import stdtrit

from keyrows import progress
from keyrows.api.problem import ROW, engine_for, expectations
from keyrows.arrays import Floats
from keyrows.design.accounts import fault
from keyrows.design.design import Design
from keyrows.design.evaluation import Evaluator
from keyrows.design.expressions import Call
from keyrows.design.parsing import require_column
from keyrows.engines.base import Engine
from keyrows.engines.blas import serial_blas
from keyrows.errors import DataError, OptionError, listing
from keyrows.reductions.block import Block
from keyrows.reductions.census import Tally, explain
from keyrows.reductions.gather import Collect
from keyrows.reductions.sweep import LINEAR, Center, Sums
from keyrows.regression.estimate import Estimate
from keyrows.sources.base import Batch, Expect, HeldPartition, Reading, Source
from keyrows.sources.opening import open_source
from keyrows.sources.text_format import TextFormat
from keyrows.sources.writing import check_output, require_path, write_tables

if TYPE_CHECKING:
    from keyrows.api.fit_result import Fit

_COLUMNS = ("prediction", "lower", "upper")


def critical_value(df: float, alpha: float) -> float:
    if not (isinstance(alpha, float | np.floating) and 0 < alpha < 1):
        raise OptionError(f"alpha must lie between 0 and 1, not {alpha!r}.")
    return float(stdtrit(df, 1 - alpha / 2))


@dataclass(frozen=True)
class _Predicted:
    columns: list[Floats]

    @property
    def size(self) -> int:
        return len(self.columns[0])


@dataclass(frozen=True)
class _Predictor:
    design: Design
    estimate: Estimate
    interval: str | None
    critical: float

    @classmethod
    def of(cls, fit: Fit, interval: str | None, alpha: float) -> _Predictor:
        if interval not in (None, "confidence", "prediction"):
            raise OptionError(f'interval must be "confidence" or "prediction", not {interval!r}.')
        design = Design(replace(fit.design.formula, response=None), fit.design.states)
        return cls(design, fit.estimate, interval, critical_value(fit.df_resid, alpha))

    @property
    def names(self) -> Sequence[str]:
        return _COLUMNS[: 3 if self.interval else 1]

    def __call__(self, batch: Batch, start: int) -> Iterator[_Predicted]:
        estimate = self.estimate
        for block in self.design.blocks(batch, start):
            fitted = block.scores(LINEAR, estimate.center, estimate.coefficients[1:])
            fitted += estimate.coefficients[0]
            if block.check() is not True:
                self._refuse_faults(block, batch, start)
            if not self.interval:
                yield _Predicted([fitted])
                continue
            variance = np.full(block.size, estimate.scale if self.interval == "prediction" else 0.0)
            for positions, tile in block.tiles(Center(estimate.center, 0.0)):
                z = tile[:, :-1]
                variance[positions] += np.einsum("ij,ij->i", z @ estimate.covariance, z)
            margin = self.critical * np.sqrt(np.maximum(variance, 0))
            yield _Predicted([fitted, fitted - margin, fitted + margin])

    def _refuse_faults(self, block: Block, batch: Batch, start: int) -> None:
        tally = Tally(Sums.zeros(0))
        explain(block, np.flatnonzero(np.logical_not(block.check())), tally)
        if not tally.faults:
            return
        row = min(tally.first_fault.values())
        evaluator = Evaluator(batch.slice(row - start, row - start + 1), self.design.states)
        for factor in self.design.formula.factors:
            if isinstance(factor.node, Call) and factor.node.function == "C":
                (code,), labels = evaluator.labels(factor.node.arguments[0])
                levels = self.design.states[factor.node]["levels"]
                if labels[code] not in levels and labels[code] not in (np.inf, -np.inf):
                    raise DataError(
                        f"{factor.label} has the level {labels[code]!r} in row {row} (counting "
                        f"from 0), which the fit never saw. It knows {listing(levels)}."
                    )
        raise fault(self.design, tally, all_rows=False)

    def read(self, fit: Fit, source: Source, engine: Engine, keep: Sequence[str] = ()) -> Reading:
        if not source.named and fit.array_width not in (None, len(source.names)):
            raise DataError(
                f"The model was fitted on {fit.array_width} columns, and this array has "
                f"{len(source.names)}. A single row must have the shape (1, {fit.array_width})."
            )
        formula = self.design.formula
        columns, known = list(dict.fromkeys([*formula.columns, *keep])), set(source.names)
        for name in columns:
            require_column(name, known, source.names)
        # A text file is read as the fit's table was, whatever this one's values look like.
        expect = dict.fromkeys(set(keep) - set(formula.columns), Expect.TEXT)
        expect |= expectations(formula)
        expect |= {f.node: Expect.NUMBER for f in formula.factors if isinstance(f.node, str)}
        for call, state in self.design.states.items():
            if any(isinstance(level, str) for level in state.get("levels", ())):
                expect[str(call.arguments[0])] = Expect.TEXT
        return source.read(columns or source.names[:1], engine, expect)


@serial_blas()
def predict(
    fit: Fit,
    data: Any,
    interval: str | None,
    alpha: float,
    text: TextFormat | None,
    threads: int | None,
    client: Any,
) -> Any:
    predictor, engine = _Predictor.of(fit, interval, alpha), engine_for(data, threads, client)
    source = open_source(data, text, predictor.design.formula.columns)
    partitions = predictor.read(fit, source, engine).partitions
    if all(isinstance(partition, HeldPartition) for partition in partitions):
        engine = engine.nearby
    pieces = engine.scan(Collect(), partitions, predictor, len(fit.design.names))
    columns = {
        name: np.concatenate([np.empty(0), *(piece.columns[at] for piece in pieces)])
        for at, name in enumerate(predictor.names)
    }
    index = data.index if isinstance(data, pd.DataFrame | pd.Series) else None
    if interval:
        return pd.DataFrame(columns, index, copy=False)
    fitted = columns["prediction"]
    return fitted if index is None else pd.Series(fitted, index, name="prediction", copy=False)


def predicted_tables(
    fit: Fit,
    source: Source,
    interval: str | None,
    alpha: float,
    keep: Sequence[str],
    engine: Engine,
) -> Generator[pa.Table]:
    predictor = _Predictor.of(fit, interval, alpha)
    if taken := set(keep) & {ROW, *predictor.names}:
        raise OptionError(f"Cannot keep {listing(sorted(taken))}: the output has such a column.")
    reading = predictor.read(fit, source, engine, keep)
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
    fit: Fit,
    path: str | os.PathLike[str],
    data: Any,
    interval: str | None,
    alpha: float,
    keep: Any,
    text: TextFormat | None,
    threads: int | None,
) -> None:
    require_path(path)
    keep = list(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
    if not all(isinstance(name, str) for name in keep):
        raise OptionError(f"keep must be a column's name or a list of names, not {listing(keep)}.")
    source = open_source(data, text, [*replace(fit.design.formula, response=None).columns, *keep])
    inputs = [*source.paths, *fit._inputs]
    check_output(path, inputs)
    tables = predicted_tables(fit, source, interval, alpha, keep, engine_for(data, threads, None))
    with closing(tables):  # so that a failed write ends the progress display at once
        write_tables(path, tables, inputs)
