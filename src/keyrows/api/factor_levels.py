"""Which of a table's factors have all their levels among the chosen rows."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from keyrows.api.problem import Problem
from keyrows.design import values
from keyrows.design.design import Design
from keyrows.design.expressions import Call, is_call
from keyrows.design.filtering import read_where
from keyrows.design.terms import Factor
from keyrows.errors import DataError
from keyrows.sources.base import Column, Expect
from keyrows.sources.cell_text import typed
from keyrows.sources.whole import columns_of_table, whole_columns

# Columns outside the formula cost a pass of their own, so only so much is spent on them.
_MOST_COLUMNS, _MOST_CELLS, _MOST_LEVELS = 20, 2_000_000, 50


def factors_of(design: Design) -> Iterator[tuple[str, Factor, Call]]:
    """Each factor with levels, under the name of its column, or its label if it is computed."""
    for factor in design.formula.factors:
        if isinstance(call := factor.node, Call) and is_call(call, "C"):
            yield own if isinstance(own := call.arguments[0], str) else factor.label, factor, call


def whole_factors(problem: Problem, picked: pa.Table) -> tuple[str, ...]:
    """The factors whose every level is known to occur in `picked`."""
    design, columns = problem.table.design, columns_of_table(typed(picked))
    needed = {name: len(design.states[call]["levels"]) for name, _, call in factors_of(design)}
    others = [
        name
        for name, column in columns.items()
        if name in problem.source.names
        and name not in {*needed, *problem.response_columns}
        and (values.is_label(column.type) or pa.types.is_integer(column.type))
        and _count_levels(column) <= min(_MOST_LEVELS, len(column) / 2)
    ][:_MOST_COLUMNS]
    if others and len(others) * problem.source_size <= _MOST_CELLS:
        needed |= _levels_in_table(problem, others)
    whole = [n for n in needed if n not in columns or _count_levels(columns[n]) >= needed[n]]
    before = problem.sheet.draw if problem.sheet else None
    return tuple(name for name in whole if not before or name in before.whole)


def _levels_in_table(problem: Problem, names: list[str]) -> dict[str, int]:
    try:
        expect = dict.fromkeys(names, Expect.NOTED)
        reading, _ = read_where(
            problem.source, names, expect, problem.where, {}, None, problem.engine
        )
        columns = whole_columns(reading, problem.engine)
    except DataError:  # a column that the formula does not use need not be sound
        return {}
    return {name: _count_levels(columns[name]) for name in names}


def _count_levels(column: Column) -> int:
    codes, labels = values.labels(column)
    return int(np.count_nonzero(values.occurring(codes, len(labels))))
