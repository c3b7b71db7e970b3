"""Opens a table along with the proxy: terms that are read with the model's, but are not in it."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.design.design import Design
from keyrows.design.filtering import Filter
from keyrows.design.learning import learn, typed
from keyrows.design.parsing import parse
from keyrows.design.terms import Formula
from keyrows.errors import FormulaError, OptionError
from keyrows.measuring.designs import LongDesign
from keyrows.measuring.wild_values import ordinary_ranges
from keyrows.models.base import Model
from keyrows.sources.base import Reading, narrowed
from keyrows.table.reader import Reader
from keyrows.table.table import Table


@dataclass(frozen=True)
class WithProxy(Problem):
    """Reads the proxy's columns along with the model's, so that a text file is parsed once."""

    proxy: Formula = field(kw_only=True)

    @cached_property
    def _opened(self) -> tuple[Reading, Filter | None]:
        return self._read(self.formula.with_terms(self.formula.terms + self.proxy.terms))

    def beside(self, table: Table) -> Table:
        """A table of this problem's, with the proxy's columns added."""
        proxy = learn(Design(typed(self.proxy, self.reading)), self.reading, table.engine)
        own_columns = [narrowed(part, proxy.columns) for part in self.reading.partitions]
        ordinary = ordinary_ranges(Reader.open(proxy, own_columns, table.engine))
        design = LongDesign.of(table.design, proxy, ordinary)
        return Table.open(design, self.reading.partitions, table.engine, self.where)


def open_with_proxy(
    data: Any, formula: Any, proxy: Any, options: DataOptions, model: Model, intercept: bool
) -> Problem:
    if proxy is None:
        return Problem.open(
            data, formula, options, model, needs_response=False, intercept=intercept
        )
    if not isinstance(formula, str):
        raise OptionError('A proxy needs a formula for the model, such as "y ~ ." or "~ x0 + x1".')
    right = _right_side(proxy)
    ours, theirs = parse(formula), parse(f"~ {right}")
    if shared := set(ours.response_columns) & set(theirs.predictors):
        raise FormulaError(f"The proxy uses {min(shared)!r}, which is the response itself.")
    # Opened together, so that `.` leaves the proxy's columns out, and "y ~ 1" has some to read.
    both = Problem.open(data, f"{formula} + ({right})", options, model, needs_response=False)
    names = both.source.names
    free = both.formula.unnamed | set(ours.predictors) - {*both.weights.values(), *both.clusters}
    own = ours.expand(names, set(names) - free)
    own = replace(own, response=None, intercept=own.intercept and intercept)
    added = theirs.expand(names, names)
    present = {frozenset(term) for term in own.terms}
    terms = [term for term in added.terms if frozenset(term) not in present]
    if added.offset or not terms:
        raise FormulaError(
            f"The proxy {right!r} must name terms that the model does not have, and no offset."
        )
    parts = {each.name: getattr(both, each.name) for each in fields(Problem)}
    return replace(WithProxy(**parts, proxy=added.with_terms(terms)), formula=own)


def _right_side(proxy: Any) -> str:
    terms = list(proxy) if isinstance(proxy, list | tuple) else [proxy]
    if terms and all(isinstance(own, str) and own.strip("~ ") for own in terms):
        return " + ".join(own.strip().removeprefix("~").strip() for own in terms)
    raise OptionError(
        'proxy must be the right side of a formula, such as "guess" or "log(a) + b". If you have '
        "its values, add them to the table as a column."
    )
