"""The pass that finds which rows meet the condition of `where`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from textwrap import shorten

import numpy as np

from keyrows.design import values
from keyrows.design.condition import ORDERINGS, Condition, as_factor, is_date
from keyrows.design.design import Design
from keyrows.design.evaluation import States
from keyrows.design.expressions import (
    DATE_PARTS,
    LEARNED,
    Call,
    Constant,
    Node,
    columns_of,
    is_call,
    walk,
)
from keyrows.design.learning import COUNTING, learn
from keyrows.design.logic import Tester
from keyrows.design.terms import Formula
from keyrows.engines.base import Engine
from keyrows.errors import DataError, listing, suggestion
from keyrows.reductions.base import Reduction
from keyrows.reductions.roles import Role
from keyrows.sources.base import Expect, HeldPartition, Reading, Source, in_pieces, narrowed
from keyrows.sources.dates import read_dates
from keyrows.sources.filtered import filtered
from keyrows.sources.locations import changed
from keyrows.sources.row_set import Bits, RowSet
from keyrows.sources.text_format import TextFormat

_EXAMPLES = 1000  # labels of a column, from which to suggest what a misspelt one meant


@dataclass(frozen=True, eq=False)
class Filter:
    """Which rows of a table meet a condition."""

    text: str  # empty if `where` was given as true and false values
    rows: RowSet  # those that pass
    undecided: int  # how many of the others lack a value that it needs
    doubts: list[str]

    def __str__(self) -> str:
        condition = shorten(f"the condition {self.text or 'in where'}", 200, placeholder=" ...")
        return f"{len(self.rows):,} of the {self.rows.table_size:,} rows meet {condition}."


def read_where(
    source: Source,
    columns: Sequence[str],
    expect: Mapping[str, Expect],
    where: Condition | Filter | None,
    weights: Mapping[Role, str],
    text: TextFormat | None,
    engine: Engine,
) -> tuple[Reading, Filter | None]:
    """These columns of the rows that pass, and which rows those are.

    The condition's columns are read along with the others, so that a text file is parsed once.
    """
    tested = where.columns if isinstance(where, Condition) else []
    further = [name for name in tested if name not in columns]
    if isinstance(where, Condition):  # it has no say in how the formula's columns are read
        expect = {**expect, **dict.fromkeys(_spelt(where).intersection(further), Expect.TEXT)}
    names = [*columns, *further]
    if where is not None and (mixed := source.mixed_columns(names, engine, expect)):
        if isinstance(where, Condition):
            where = _filter_of_mixed(where, source, mixed, expect, weights, text, engine)
        source, names = source.reading_only(where.rows, mixed), list(columns)
    reading = source.read(names, engine, expect)
    if where is None or not reading.size:
        return reading, None
    if isinstance(where, Condition):
        where = _find_filter(where, reading, weights, text, engine)
    elif reading.size != where.rows.table_size:
        raise changed("The number of rows is not what it was")
    return filtered(reading, where.rows, columns, _engine_for(reading, engine)), where


def _filter_of_mixed(
    condition: Condition,
    source: Source,
    mixed: set[str],
    expect: Mapping[str, Expect],
    weights: Mapping[Role, str],
    text: TextFormat | None,
    engine: Engine,
) -> Filter:
    """For text in which some columns mix words and numbers.

    Where `and` joins tests of such a column to other tests, only the rows that pass the others
    are read of it, as if the table had been filtered by those first.
    """

    def test(condition: Condition, source: Source) -> Filter:
        spelt = dict.fromkeys(_spelt(condition) & mixed, Expect.TEXT)
        names = list(dict.fromkeys([*condition.columns, *_counting(condition, weights).values()]))
        reading = source.read(names, engine, {**expect, **spelt})
        return _find_filter(condition, reading, weights, text, engine)

    doubtful = mixed.intersection(condition.columns)
    sound = [own for own in _joined_tests(condition.node) if doubtful.isdisjoint(columns_of(own))]
    if doubtful and sound:
        first = test(replace(condition, node=Call("and", tuple(sound))), source)
        source = source.reading_only(first.rows, doubtful)
    return test(condition, source)


def _joined_tests(node: Node) -> list[Node]:
    """The tests that must all hold."""
    if isinstance(node, Call) and node.function == "and":
        return [test for side in node.arguments for test in _joined_tests(side)]
    return [node]


def _engine_for(reading: Reading, engine: Engine) -> Engine:
    held = all(isinstance(partition, HeldPartition) for partition in reading.partitions)
    return engine.in_process if held else engine


def _learnt(condition: Condition) -> list[Call]:
    return [call for call in _calls(condition) if call.function in LEARNED]


def _counting(condition: Condition, weights: Mapping[Role, str]) -> dict[Role, str]:
    """The weights that `scale` and `center` need, if the condition has those."""
    return {role: name for role, name in weights.items() if role in COUNTING and _learnt(condition)}


def _find_filter(
    condition: Condition,
    reading: Reading,
    weights: Mapping[Role, str],
    text: TextFormat | None,
    engine: Engine,
) -> Filter:
    """Test every row."""
    counting, engine = _counting(condition, weights), _engine_for(reading, engine)
    names = list(dict.fromkeys([*condition.columns, *counting.values()]))
    partitions = [narrowed(partition, names) for partition in reading.partitions]
    reading = Reading({name: reading.types[name] for name in names}, partitions)
    reading = read_dates(reading, _dated(condition), text.date_format if text else None, engine)
    states: States = {}
    for call in _learnt(condition):  # from all rows, since they are what decides which rows pass
        design = Design(Formula(None, ((as_factor(call),),)), {}, counting)
        states = {**states, **learn(design, reading, engine).states}
    found = engine.scan(_Testing(condition, states), reading.partitions, in_pieces, len(names))
    rows = RowSet(found.bits, reading.size)
    doubts = _unmatched_labels(condition, found)
    if not len(rows):
        lacking = [f"{found.undecided:,} lack a value that it needs."] * bool(found.undecided)
        shown = f"the condition {condition.text[:200]!r}" if condition.text else "where"
        raise DataError(
            " ".join([f"None of the {reading.size:,} rows meets {shown}.", *lacking, *doubts])
        )
    return Filter(condition.text, rows, found.undecided, doubts)


def _unmatched_labels(condition: Condition, found: _Found) -> list[str]:
    """A warning for each column that is tested for a label which no row has."""
    return [
        f"No row has {listing(absent)} in column {name!r}, which where tests. "
        + suggestion(absent[0], sorted(found.examples[name]))
        for name, labels in _quoted_labels(condition).items()
        if found.examples.get(name)
        and (absent := [label for label in labels if label not in found.matched.get(name, ())])
    ]


def _calls(condition: Condition) -> list[Call]:
    return [node for node in walk(condition.node) if isinstance(node, Call)]


def _constant_of(call: Call) -> float | str | None:
    return last.value if isinstance(last := call.arguments[-1], Constant) else None


def _spelt(condition: Condition) -> set[str]:
    """The columns that are compared with quoted text, or taken for dates."""
    return {
        call.arguments[0]
        for call in _calls(condition)
        if isinstance(call.arguments[0], str)
        and (call.function in DATE_PARTS or isinstance(_constant_of(call), str))
    }


def _dated(condition: Condition) -> set[str]:
    """The columns that must hold dates if they are text."""
    return {
        side
        for call in _calls(condition)
        if call.function in DATE_PARTS
        or is_date(call.arguments[-1])
        or (call.function in ORDERINGS and all(isinstance(own, str) for own in call.arguments))
        for side in call.arguments
        if isinstance(side, str)
    }


def _quoted_labels(condition: Condition) -> dict[str, list[str]]:
    labels: dict[str, list[str]] = {}
    for call in _calls(condition):
        name, *listed = call.arguments
        if is_call(call, "in") and isinstance(name, str) and isinstance(_constant_of(call), str):
            labels.setdefault(name, []).extend(str(own[0]) for own in listed if not is_date(own))
    return labels


@dataclass
class _Found:
    bits: list[Bits] = field(default_factory=list)
    undecided: int = 0
    matched: dict[str, set[str]] = field(default_factory=dict)  # the quoted labels that occur
    examples: dict[str, set[str]] = field(default_factory=dict)  # other labels of those columns


@dataclass
class _Testing(Reduction[_Found]):
    condition: Condition
    states: States
    label = "Testing rows"

    def start(self) -> _Found:
        return _Found()

    def add(self, state: _Found, block: HeldPartition) -> _Found:
        tester = Tester(block.batch, self.states)
        true, false = tester.truth(self.condition.node)
        undecided = block.size - int(np.count_nonzero(true)) - int(np.count_nonzero(false))
        examples = {
            name: set(map(str, values.labels(block.batch.columns[name][:_EXAMPLES])[1][:_EXAMPLES]))
            for name in tester.matched
            if len(state.examples.get(name, ())) < _EXAMPLES
        }
        bits = [Bits.of(block.start, true)]
        return self.merge(state, _Found(bits, undecided, tester.matched, examples))

    def merge(self, earlier: _Found, later: _Found) -> _Found:
        earlier.bits += later.bits
        earlier.undecided += later.undecided
        for name, labels in later.matched.items():
            earlier.matched.setdefault(name, set()).update(labels)
        for name, labels in later.examples.items():
            earlier.examples.setdefault(name, set()).update(labels)
        return earlier
