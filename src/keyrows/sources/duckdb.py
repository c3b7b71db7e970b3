"""DuckDB relations, and what their plans say of the order of their rows."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from enum import IntEnum
from typing import Any

import duckdb
import pyarrow as pa

from keyrows.sources.base import unordered
from keyrows.sources.locations import FORMATS, extension, local_files
from keyrows.sources.queries import QuerySource, in_even_tables, query_errors

# Earlier versions give no plan that a program can read, and most no choice of the batch size.
_RECENT = int(duckdb.__version__.partition(".")[0]) >= 2
_ORDERLY_STEP = re.compile(
    r"(SEQ|PARQUET|PANDAS|(PYTHON_)?ARROW|COLUMN_DATA|DUMMY)_SCAN|READ_(CSV|PARQUET|JSON)\w*|RANGE"
    r"|GENERATE_SERIES|PROJECTION|FILTER|(STREAMING_)?LIMIT|STREAMING_WINDOW|UNNEST|EMPTY_RESULT"
)
_UNORDERED_STEP = re.compile(r".*(JOIN|GROUP_BY|CROSS_PRODUCT)|WINDOW")
_VOLATILE = re.compile(
    r"random|uuid\w*\"?\(|nextval|\bnow\"?\(|\bcurrent_|\btoday\"?\(", re.IGNORECASE
)
_QUOTED = re.compile(r"""'((?:[^']|'')*)'|"([^"]*)\"""")


class Order(IntEnum):
    FIXED = 0
    DOUBTFUL = 1
    VARIES = 2


class DuckDBSource(QuerySource):
    subject = "DuckDB query"

    def __init__(self, relation: Any) -> None:
        self._relation = relation
        with query_errors(self.subject, duckdb.Error):
            schema = pa.table(relation.limit(0)).schema  # in which repeated names are numbered
            sql = relation.sql_query()
            self._order = _order_of(relation, sql) if _RECENT else Order.DOUBTFUL
        super().__init__(schema, runs_once=self._order is not Order.FIXED)
        self.files = local_files(_named_files(sql))

    def require_fixed_order(self, problem: str, remedy: str) -> None:
        if self._order is Order.VARIES or (self._order is Order.DOUBTFUL and not self._repeats()):
            raise unordered(
                "This DuckDB query",
                problem,
                f"{remedy}; or end the query with ORDER BY columns that have no ties; or store its "
                "result in a table first",
            )

    def _chunks(self, columns: Sequence[str], height: int) -> Generator[pa.Table]:
        places = {name: at for at, name in enumerate(self.names, start=1)}
        with query_errors(self.subject, duckdb.Error):
            # By position, so that no name is ever written into SQL.
            query = self._relation.project(", ".join(f"#{places[name]}" for name in columns))
            reader = (
                query.to_arrow_reader(height)
                if _RECENT
                else pa.RecordBatchReader.from_stream(query)
            )
            with closing(reader):  # or the connection would take no other query
                yield from (
                    table.rename_columns(columns) for table in in_even_tables(reader, height)
                )


def _order_of(relation: Any, sql: str) -> Order:
    plan = relation.explain(format="json")
    setting = relation.limit(0).aggregate("current_setting('preserve_insertion_order'), count(*)")
    order = max(map(_order_after, json.loads(plan)))
    if not setting.fetchall()[0][0] or _VOLATILE.search(sql) or _VOLATILE.search(plan):
        return max(order, Order.DOUBTFUL)
    return order


def _order_after(step: dict[str, Any]) -> Order:
    name, inputs = step["name"].strip(), step["children"]
    if name in ("ORDER_BY", "TOP_N"):  # whose ties may fall either way
        return Order.DOUBTFUL
    # A long list after IN becomes a join that only marks each row.
    if _ORDERLY_STEP.fullmatch(name) or step["extra_info"].get("Join Type") == "MARK":
        own = Order.FIXED
    else:
        own = Order.VARIES if _UNORDERED_STEP.fullmatch(name) else Order.DOUBTFUL
    return max([own, *map(_order_after, inputs)])


def _named_files(sql: str) -> Iterator[str]:
    """Those that the query's own text names. A view may read others."""
    for text, identifier in _QUOTED.findall(sql):
        if extension(place := text.replace("''", "'") or identifier) in FORMATS:
            yield from glob.glob(os.path.expanduser(place), recursive=True)  # noqa: PTH111, PTH207
