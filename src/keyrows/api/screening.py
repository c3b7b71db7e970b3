"""`screen`, and the variables that it chose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from keyrows.api import plots
from keyrows.api.notes import Notes
from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.api.report import Report
from keyrows.arguments import whole_number
from keyrows.arrays import Mask
from keyrows.design.terms import term_name
from keyrows.engines.blas import serial_blas
from keyrows.errors import FormulaError, OptionError, listing, suggestion
from keyrows.models.least_squares import without_offset
from keyrows.screening import confirmation
from keyrows.screening.votes import default_subsample_size, upper_group
from keyrows.screening.voting import Ballot, hold_vote
from keyrows.sources.inputs import Inputs
from keyrows.sources.text_format import TextFormat

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keyrows.api.plots.canvas import Ax

_TRIAL_SUBSAMPLES = 10


@dataclass(frozen=True, eq=False, repr=False)
class Screening:
    """The terms that `screen` chose. A factor counts as one term, whatever its levels."""

    votes: pd.Series
    """For each term, how many of the g lassos chose it."""
    cut: float
    """The votes chose the terms above this count."""
    by_votes: Mask
    """For each term, whether the votes chose it."""
    kept: Mask
    """For each term, whether it is selected in the end."""
    formula: str
    """The formula with only the selected terms."""
    g: int
    """How many lassos voted."""
    confirmed: bool
    """Whether the votes were checked by tests on all rows."""
    unconverged: int
    """How many lassos did not converge."""
    notes: list[str]
    inputs: Inputs
    """The files that were read, which no output may replace."""

    @property
    def selected(self) -> list[str]:
        """The names of the terms that are kept."""
        return self._names(self.kept)

    @property
    def added(self) -> list[str]:
        """Terms that the votes missed, and that the confirmation or an interaction added."""
        return self._names(self.kept & ~self.by_votes)

    @property
    def dropped(self) -> list[str]:
        """Terms that the votes chose and the confirmation dropped."""
        return self._names(self.by_votes & ~self.kept)

    def _names(self, which: Mask) -> list[str]:
        return list(self.votes.index[which])

    def to_dict(self) -> dict[str, Any]:
        names = "selected added dropped formula cut g confirmed unconverged notes"
        votes = {name: int(count) for name, count in self.votes.items()}
        return {name: getattr(self, name) for name in names.split()} | {"votes": votes}

    def summary(self) -> Report:
        outcomes = {(True, True): "selected", (False, True): "added", (True, False): "dropped"}
        rows = [
            [name, str(count), outcomes[voted, kept]]
            for (name, count), voted, kept in zip(
                self.votes.items(), self.by_votes, self.kept, strict=True
            )
            if voted or kept
        ]
        check = "confirmed on all rows" if self.confirmed else "not confirmed"
        facts = {
            "Selected": f"{self.kept.sum():,} of {len(self.kept):,} terms, {check}",
            "Votes": f"{self.g:,} lassos, cut at {self.cut:.1f}",
            "Formula": self.formula,
        }
        return Report(facts, ["", "votes", "outcome"], rows, self.notes)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def plot(self, *, ax: Ax = None) -> Figure:
        """The votes, with the cut and what the confirmation changed."""
        figure = plots.votes(self.votes, self.g, self.cut, self.by_votes, self.kept, ax)
        return plots.drawn_from(figure, self.inputs)


@serial_blas()
def screen(
    data: Any,
    formula: Any,
    *,
    g: int | str = 50,
    subsample_size: int | None = None,
    penalty: str = "bic",
    keep: str | Sequence[str] = (),
    confirm: bool = True,
    seed: int = 0,
    where: Any = None,
    weights: Any = None,
    sampling_weights: Any = None,
    frequency_weights: Any = None,
    clusters: Any = None,
    text: TextFormat | None = None,
    threads: int | None = None,
    client: Any = None,
) -> Screening:
    """Choose variables by the votes of lassos on small subsamples (Zheng 2017, Algorithm 2).

    A lasso is fitted to each of g random subsamples, and each votes for the terms that it keeps.
    The counts are split into a high and a low group, and the high group is chosen.

    Args:
        g: How many subsamples to draw. With "auto", ten are tried first, and g is then the number
            of terms that they choose, if that is more.
        subsample_size: How many rows each has. The default is 1.1 times the number of columns,
            and at least 1,000.
        penalty: How each lasso chooses its penalty: "bic", or "cv" for cross-validation.
        keep: Terms that are selected whatever the votes and tests say.
        confirm: Check the votes by F tests on all rows, which add weak effects and drop terms
            that have none. False gives the published algorithm, whose time does not depend on
            the number of rows.

    The other arguments are those of `fit`.
    """
    options = DataOptions(
        where=where,
        weights=weights,
        sampling_weights=sampling_weights,
        frequency_weights=frequency_weights,
        clusters=clusters,
        text=text,
        threads=threads,
        client=client,
    )
    problem = Problem.open(data, formula, options)
    return find_terms(problem, g, subsample_size, penalty, keep, confirm, seed)


def find_terms(
    problem: Problem,
    g: int | str = 50,
    size: int | None = None,
    penalty: str = "bic",
    keep: str | Sequence[str] = (),
    confirm: bool = True,
    seed: int = 0,
) -> Screening:
    """The work of `screen`, on data that is already open."""
    formula, seed = problem.formula, whole_number("seed", seed, None)
    names = [term_name(term) for term in formula.terms]
    if not names:
        raise FormulaError("The formula has no terms to choose from.")
    keep = [keep] if isinstance(keep, str) else [] if keep is None else list(keep)
    for name in keep:
        if name not in names:
            raise OptionError(f"There is no term {name!r} to keep. {suggestion(str(name), names)}")
    forced = np.array([name in keep for name in names])
    count = _TRIAL_SUBSAMPLES if g == "auto" else whole_number("g", g)
    if problem.clusters and not confirm:
        raise OptionError("The votes take no account of clusters, so those need confirm=True.")
    table = without_offset(problem.table)
    size = (
        default_subsample_size(table.width)
        if size is None
        else whole_number("subsample_size", size, 3)
    )
    # In memory, counting the rows first only brings forward a read that the confirmation needs.
    all_usable = confirm and table.resident and table.counts.usable == table.size

    def vote(count: int) -> tuple[Ballot, Mask, float]:
        ballot = hold_vote(table, count, size, forced, penalty, seed, all_usable)
        cut = upper_group(ballot.votes[~forced])[1]  # forced terms would skew the split
        return ballot, forced | (ballot.votes > cut), cut

    ballot, voted, cut = vote(count)
    if g == "auto" and voted.sum() > count:
        ballot, voted, cut = vote(int(voted.sum()))
    needed = confirmation.confirm(table, voted, forced) if confirm else voted
    kept = formula.with_main_effects(needed)

    notes = Notes([str(problem.where)] if problem.where else [])
    if parts := list(compress(names, kept & ~needed)):
        notes.append(f"Kept as part of an interaction that is kept: {listing(parts)}.")
    if ballot.met_unusable_rows:
        notes.on_rows(table)
    else:  # counting the rows could cost a pass
        notes.on_filter(problem.where)
        notes.on_levels(table.design)
    if ballot.unconverged:
        notes.doubt(f"{ballot.unconverged} of the {ballot.subsamples} lassos did not converge.")
    reduced = problem.with_terms(kept).formula
    votes = pd.Series(ballot.votes, index=names, name="votes")
    return Screening(
        votes,
        cut,
        voted,
        kept,
        str(reduced),
        ballot.subsamples,
        confirm,
        ballot.unconverged,
        [*notes],
        problem.source.inputs,
    )
