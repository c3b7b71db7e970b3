"""Runs a method on a table. This is the one place where what it returns becomes a Sample."""

from dataclasses import replace
from typing import NamedTuple

from keyrows.errors import DataError, OptionError
from keyrows.methods import is_built_in, name_of
from keyrows.methods.base import Chosen, Method, ModelMethod
from keyrows.methods.checking import as_chosen, as_sample, remarks, require_usable
from keyrows.methods.function import Function
from keyrows.methods.iboss import RBIS
from keyrows.methods.pilot import classes_of, has_events
from keyrows.methods.reweighting import reweighted
from keyrows.methods.uniform import Uniform
from keyrows.models.base import Model
from keyrows.models.glm import GLM
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.table.sample import Sample
from keyrows.table.table import Table


class Outcome(NamedTuple):
    sample: Sample
    rows: Rows  # each once, with its selection weight
    notes: list[str]


def choose_rows(
    table: Table, k: int, method: Method, seed: int, model: Model = LEAST_SQUARES
) -> Outcome:
    """The method's k rows, or every usable row if there are no more than k."""
    seen, name, has_choice = table, name_of(method), k < table.size
    if has_choice and isinstance(method, Function):
        method.require_room(table)
    _require_information(table)
    returned, spreading = None, None
    if has_choice and isinstance(method, ModelMethod):
        returned, spreading = method.choose_for(model, table, k, seed)
    elif has_choice:
        seen = _as_seen_by(method, model, table, seed)
        if has_choice := table.width > 0:  # or else no row is better than another
            returned = method.choose(seen, k, seed)

    usable = seen.counts.usable
    if k >= usable or not has_choice:
        any_rows, weights = Uniform().choose(seen, min(k, table.size), seed)
        sample = Sample(any_rows, weights if method.random else None, name)
        notes = [f"k is at least the {usable:,} usable rows, so every row is used."] * (k >= usable)
    else:
        sample, notes = _checked(returned, method, seen, k)
        sample = replace(sample, spreading=spreading)
    rows = seen.rows_of(sample)  # from the table that has just read them
    if usable < table.size:
        require_usable(rows, name)
    return Outcome(sample, rows if seen is table else rows.without(Role.WORKING), notes)


def _require_information(table: Table) -> None:
    if not table.intercept and not table.center.x.any():
        moments = table.moments
        if not (moments.mean.any() or moments.variance.any()):
            raise DataError(
                "Every predictor is zero and there is no intercept: no row says anything."
            )


def _as_seen_by(method: Method, model: Model, table: Table, seed: int) -> Table:
    """The table, reweighted if the model says that some rows tell more than others."""
    if not isinstance(model, GLM) or Role.RESPONSE not in table.roles:
        return table
    ignores_weights = isinstance(method, Uniform | RBIS | Function)
    if has_events(model) and not ignores_weights:
        return reweighted(table, model, seed)
    classes_of(table, model, 1, seed)  # a response out of range is a fault, chosen or not
    return table


def _checked(
    returned: Chosen | None, method: Method, table: Table, k: int
) -> tuple[Sample, list[str]]:
    name = name_of(method)
    chosen = as_chosen(returned, name, table.size)
    if method.random and chosen.weights is None:
        raise OptionError(
            f"{name} sets random = True, so it must return weights too: for each row, one over "
            "its chance of being chosen."
        )
    sample = as_sample(chosen, name, k, method.most_rows(table, k))
    notes = [] if is_built_in(method) else list(remarks(chosen, sample, k, table.counts.usable))
    return sample, [note, *notes] if (note := method.note(table, k)) else notes
