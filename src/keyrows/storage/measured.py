"""Measurements that were made earlier, read from worksheets or from any table with `_row`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.arrays import Floats, Ints, Mask
from keyrows.errors import DataError, OptionError
from keyrows.sources.base import Source, Workers
from keyrows.sources.inputs import Inputs
from keyrows.sources.row_set import RowSet
from keyrows.sources.text_format import TextFormat
from keyrows.sources.whole import stacked
from keyrows.storage.worksheet_filled import Filled, WholeTable
from keyrows.storage.worksheet_marks import ROW, WEIGHT, Among
from keyrows.storage.worksheet_matching import differing


@dataclass(frozen=True, eq=False)
class Measured:
    """Rows of a table that someone set out to measure. Every array has one entry for each."""

    rows: Ints
    """Positions in the table: ascending and distinct."""
    responses: pa.Table
    """The response's source columns as they were given: numbers or labels, null where blank."""
    weights: Floats | None
    """`_weight`, which includes any sampling weights. It is NaN for a row that stands only for
    itself, and None if all do. The weights of several draws are combined into one."""
    selection_weights: Floats | None
    """The same without the table's sampling weights, as a `Sample` has them. A sheet of version 1
    does not tell the two apart."""
    method: str | None
    """The method of the largest draw, a random one if there is any. None if no sheet says."""
    table_size: int | None
    """The length of the table as the sheets give it, which has been checked. None if none does."""
    drawn: int
    """How many rows were drawn. It exceeds `len(rows)` by the lines that were deleted."""
    among: Sequence[Among]
    """What each draw that has weights was drawn from, if that was not the whole table."""
    beside: Mapping[str, pa.Array]
    """All other columns of the sheets, such as remarks, for the next sheet to carry on."""
    compare_with_table: Callable[[], None]
    """Raises if the sheets' lines are not the table's rows. From a file, it costs a pass."""
    inputs: Inputs
    """The files that were read, which no output may replace."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def answered(self) -> Mask:
        """Which rows have their whole response."""
        blank = [np.asarray(column.is_null()) for column in self.responses.columns]
        return ~reduce(or_, blank, np.zeros(len(self), bool))

    def within(self, passing: RowSet) -> Measured:
        """Just the rows that meet a condition, numbered by their places among all that do."""
        at = np.flatnonzero(passing.holds(self.rows))
        whole, own = self.weights, self.selection_weights
        return replace(
            self,
            rows=passing.ranks(self.rows[at]),
            responses=self.responses.take(at),
            weights=None if whole is None else whole[at],
            selection_weights=None if own is None else own[at],
            drawn=self.drawn - (len(self) - len(at)),
            beside={name: column.take(at) for name, column in self.beside.items()},
        )


def read_measured(
    measured: Any,
    response: Sequence[str],
    source: Source,
    size: int,
    workers: Workers,
    *,
    predictors: Sequence[str] = (),
    text: TextFormat | None = None,
) -> Measured:
    """Read what was given as `measured`: a table or a path, or a list of them.

    Args:
        measured: Worksheets of any version, also stacked or in parts, or plain measurements.
        response: The columns that the response is computed from: `Problem.response_columns`.
        source: The table that `_row` points into, and `size` its length.
        workers: The engine that reads that table.
        predictors: The columns in which a sheet must agree with the table. Leave out those that
            may change between rounds, such as a proxy's. If a sheet has none of them, all the
            columns that it shares with the table are compared.
        text: How the table is written, if it is text. It is also tried on a sheet that cannot be
            read in the usual way.
    """
    is_list = isinstance(measured, list | tuple) and not any(
        isinstance(each, Mapping) and pd.api.types.is_scalar(each.get(ROW, ())) for each in measured
    )
    given = list(measured) if is_list else [measured]
    if not given:
        raise OptionError("measured is an empty list. Leave it out if nothing was measured.")
    whole = WholeTable(source, size, workers)
    sheets = [Filled.read(each, response, whole, text) for each in given]
    rows, place = np.unique(np.concatenate([sheet.rows for sheet in sheets]), return_inverse=True)
    names = dict.fromkeys(name for sheet in sheets for name in sheet.columns)
    columns = {
        name: _one_for_each_row(name, sheets, rows, place, must_agree=name in response)
        for name in names
    }
    draws = _draws(sheets, place, len(rows))
    weighted = [draw for draw in draws if draw.weights is not None]
    largest = max(weighted or draws, key=lambda draw: (draw.method is not None, draw.lines))
    return Measured(
        rows=rows,
        responses=pa.table({name: columns.pop(name) for name in response}),
        weights=_combined(weighted, 0),
        selection_weights=_combined(weighted, 1),
        method=largest.method,
        table_size=size if any(sheet.lines.draw for sheet in sheets) else None,
        drawn=len(rows) + sum(draw.lines - int(draw.holds.sum()) for draw in draws),
        among=[draw.among for draw in weighted if draw.among],
        beside=columns,
        compare_with_table=partial(whole.require_rows, sheets, rows, predictors, response),
        inputs=reduce(or_, [sheet.inputs for sheet in sheets]),
    )


def _one_for_each_row(
    name: str, sheets: Sequence[Filled], rows: Ints, place: Ints, must_agree: bool
) -> pa.Array:
    """The last value that each row was given. `place` holds each line's position in `rows`."""
    column = stacked([sheet.columns.get(name, pa.nulls(len(sheet.rows))) for sheet in sheets])
    last = np.full(len(rows), -1)
    filled = np.flatnonzero(np.asarray(column.is_valid()))
    np.maximum.at(last, place[filled], filled)
    merged = column.take(pa.array(last, mask=last < 0))
    if must_agree and len(place) > len(rows):
        for line in np.flatnonzero(differing(column, merged.take(place), rounded=False))[:1]:
            raise DataError(
                f"measured gives two values of {name!r} where {ROW} is {rows[place[line]]}: "
                f"{column[line].as_py()!r} and {merged[place[line]].as_py()!r}. Keep one, or "
                "their mean if the row was measured twice."
            )
    return merged


@dataclass
class _Drawn:
    method: str | None
    lines: int
    holds: Mask  # over all measured rows, as is each of the weights
    weights: Floats | None  # two rows: with the sampling weights, and without
    among: Among | None


def _draws(sheets: Sequence[Filled], place: Ints, count: int) -> list[_Drawn]:
    """Each draw once, whichever sheets its lines are in, less those that a larger one includes."""
    draws: dict[Any, _Drawn] = {}
    ends = np.cumsum([len(sheet.rows) for sheet in sheets])
    for number, (sheet, places) in enumerate(zip(sheets, np.split(place, ends), strict=False)):
        for origin, lines, weights in sheet.by_origin():
            key = origin.draw.id if origin.draw else (number, origin.method)
            among = origin.draw.among if origin.draw else None
            drawn = draws.setdefault(
                key, _Drawn(origin.method, 0, np.zeros(count, bool), None, among)
            )
            at = places[lines]
            drawn.holds[at] = True
            drawn.lines = max(origin.draw.lines if origin.draw else 0, int(drawn.holds.sum()))
            if weights is None:
                continue
            drawn.weights = np.zeros((2, count)) if drawn.weights is None else drawn.weights
            drawn.weights[:, at] = weights
            if not np.allclose(drawn.weights[:, at], weights, rtol=1e-3):
                raise DataError(
                    f"{sheet.name} has lines with one {ROW} and different values of {WEIGHT}, as "
                    "when sheets are stacked. Give the sheets apart: measured=[first, second]."
                )
    kept: list[_Drawn] = []
    for draw in sorted(draws.values(), key=lambda own: (own.weights is None, -own.lines)):
        if not any(larger.holds[draw.holds].all() for larger in kept):
            kept.append(draw)
    return kept


def _combined(draws: Sequence[_Drawn], kind: int) -> Floats | None:
    """Each draw stands for the table, and so does their mean, taken in proportion to their rows."""
    if not draws:
        return None
    weights = [draw.weights[kind] for draw in draws if draw.weights is not None]
    lines = np.array([draw.lines for draw in draws])
    mean = lines / lines.sum() @ np.array(weights)
    return np.where(np.any([draw.holds for draw in draws], axis=0), mean, np.nan)
