"""What a Polars query's plan says of the files that it reads and the order of its rows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

_ORDERLY_STEPS = {
    *("Scan", "DataFrameScan", "Cache", "Filter", "Slice", "Select", "SimpleProjection"),
    *("HStack", "HConcat", "Reduce"),
}
_ORDERLY_FUNCTIONS = {"row_index", "rechunk", "hint_sorted", "explode", "unnest"}
_DOUBTFUL_EXPRESSION = re.compile(
    r"\.(shuffle|sample\w*|unique|mode|value_counts|(top|bottom)_k\w*|sort_by|arg_sort|python_udf)\("
    r"|sort_by\(|python_udf|OPAQUE"
)


@dataclass(frozen=True)
class QueryPlan:
    paths: list[str]
    unordered: bool
    """Whether Polars is free to give the rows in any order, as after unique, join or group_by."""
    doubtful: bool
    """Whether the plan cannot tell, as with a Python function or a shuffle that may have a seed."""
    sort_keys: list[str]
    """The columns of the result by which it is sorted last, if there are such."""

    @classmethod
    def of(cls, query: pl.LazyFrame) -> QueryPlan:
        # The printed plan leaves out a join's order and most files. This is the plan as Polars
        # hands it to other engines.
        plan = query._ldf.with_optimizations(pl.QueryOptFlags.none()._pyoptflags).visit()
        root = plan.get_node()
        steps = list(_steps(plan, root))
        verdicts = {_keeps_order(step) for step in steps}
        expressions = _DOUBTFUL_EXPRESSION.search(query.explain(optimized=False))
        return cls(
            [path for step in steps if _kind(step) == "Scan" for path in step.paths],
            False in verdicts,
            None in verdicts or expressions is not None,
            _sort_keys(plan, root),
        )


def _step(plan: Any, node: int) -> Any:
    """Move to a step and return it, or None if it is one that Polars does not show."""
    plan.set_node(node)
    try:
        return plan.view_current_node()
    except NotImplementedError:
        return None


def _kind(step: Any) -> str:
    return type(step).__name__


def _steps(plan: Any, root: int) -> Iterator[Any]:
    waiting = [root]
    while waiting:
        yield _step(plan, waiting.pop())
        waiting += plan.get_inputs()


def _keeps_order(step: Any) -> bool | None:
    """Whether the order of a step's input decides that of its output. None if we cannot tell."""
    match _kind(step):
        case "GroupBy" | "Union" | "MergeSorted":
            return bool(step.maintain_order)
        case "Distinct":
            return bool(step.options[2])
        case "Sort":
            return bool(step.sort_options[0])
        case "Join":
            how, *_, order = step.options
            return order != "none" or how[0] == "AsOf"
        case "MapFunction":
            return step.function[0] in _ORDERLY_FUNCTIONS or None
        case kind:
            return kind in _ORDERLY_STEPS or None


def _sort_keys(plan: Any, node: int) -> list[str]:
    plan.set_node(node)
    intact = set(plan.get_schema())  # the columns that reach the result unchanged
    while (kind := _kind(step := _step(plan, node))) in ("Sort", "Filter", "Select", "HStack"):
        copies = {each.output_name: _is_copy(plan, each) for each in plan.get_exprs()}
        if kind == "Sort":
            keys = [each.output_name for each in step.by_column if _is_copy(plan, each)]
            return keys if len(keys) == len(step.by_column) and intact >= set(keys) else []
        if kind != "Filter":
            intact -= {name for name, is_copy in copies.items() if not is_copy}
        (node,) = plan.get_inputs()
    return []


def _is_copy(plan: Any, expression: Any) -> bool:
    """Whether an expression is just the column of its own name."""
    try:
        seen = plan.view_expression(expression.node)
    except NotImplementedError:
        return False
    return _kind(seen) == "Column" and seen.name == expression.output_name
