"""The arguments that say how rows are chosen, and the step that chooses them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from keyrows.api.problem import Problem
from keyrows.api.selection import Selection
from keyrows.arguments import whole_number
from keyrows.errors import OptionError
from keyrows.methods import Method, MethodLike, resolve
from keyrows.methods.choosing import choose_rows
from keyrows.models.base import Model
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.table.sample import Sample
from keyrows.table.table import Table


def default_method(model: Model) -> str:
    """The method that `fit` uses if none is named."""
    return "spread" if model == LEAST_SQUARES else "influence"


@dataclass(frozen=True)
class Choice:
    """How rows are to be chosen."""

    k: int
    method: Method
    seed: int
    main_effects: bool

    @classmethod
    def of(
        cls, k: Any, method: MethodLike | None, seed: Any, main_effects: bool, model: Model
    ) -> Choice:
        seed = whole_number("seed", seed, None)
        method = default_method(model) if method is None else method
        return cls(whole_number("k", k), resolve(method), seed, main_effects)

    def make(self, problem: Problem, table: Table) -> Selection:
        """Choose from the problem's table."""
        k, q = self.k, table.width + table.intercept
        if k < q and k < table.size:
            raise OptionError(f"k = {k:,} is too small: the model has {q:,} coefficients.")
        chosen_on = problem.main_effects() if self.main_effects else table
        sample, rows, notes = choose_rows(chosen_on, k, self.method, self.seed, problem.model)
        if self.main_effects:
            sample, rows = _on_design_of(table, sample), table.rows_of(sample)
        return Selection(sample, k, self.seed, chosen_on.counts, notes, problem, rows)


def _on_design_of(table: Table, sample: Sample) -> Sample:
    """With the record of its draw in this table's columns, which the errors are of."""
    if (spreading := sample.spreading) is None:
        return sample
    rows = replace(spreading.rows, x=table.take(spreading.rows.index).x)
    return replace(sample, spreading=replace(spreading, rows=rows, whitener=None))
