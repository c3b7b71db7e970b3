"""Optimal subsampling motivated by the A-optimality criterion (Wang, Zhu and Ma 2018)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import rq

from keyrows.arrays import Floats, Ints
from keyrows.errors import OptionError
from keyrows.hashing import round_bits, stream, uniforms
from keyrows.methods.base import Chosen, ModelMethod
from keyrows.methods.leverage import with_replacement
from keyrows.methods.pilot import Guess, classes_of, has_events
from keyrows.methods.reweighting import WorkingWeights
from keyrows.methods.scores import Leverage
from keyrows.models.base import Model
from keyrows.plane import shifted
from keyrows.reductions.block import Block
from keyrows.reductions.rows import Rows
from keyrows.reductions.top import ARRIVAL
from keyrows.table.table import Table

_PILOT_ROWS_PER_TERM = 5
_TINY = 1e-100  # keeps a row that the pilot fits exactly in the lottery


@dataclass(frozen=True)
class OSMAC(ModelMethod):
    """A case-control pilot, and then draws with replacement that follow the pilot's residuals e.

    Their probabilities π are in proportion to |e| ‖M⁻¹x‖ under the `criterion` "A", where M is the
    curvature of all rows, and to |e| ‖x‖ under "L". Both sets of draws enter the fit, each with the
    weight 1/(kπ). The pilot is `pilot_share` of k, raised towards a half if the model is wide. It
    was published for logistic regression; a model without events gets a uniform pilot.
    """

    criterion: str = "A"
    pilot_share: float = 0.2

    def __post_init__(self) -> None:
        if self.criterion not in ("A", "L"):
            raise OptionError(f'criterion must be "A" or "L", not {self.criterion!r}.')
        if not 0 < self.pilot_share < 1:
            raise OptionError(f"pilot_share must lie between 0 and 1, not {self.pilot_share!r}.")

    def choose_for(self, model: Model, table: Table, k: int, seed: int) -> tuple[Chosen, None]:
        enough = min(_PILOT_ROWS_PER_TERM * (table.width + 1), k // 2)
        first = max(int(self.pilot_share * k), enough, 1)
        pilot, pilot_chance = _case_control(table, model, first, seed)
        if first == k:
            return Chosen(pilot.index, 1 / (k * pilot_chance)), None
        guess = Guess.fitted(model, table, pilot.selected_with(1 / (first * pilot_chance)))
        size, key = _Size(guess, self._squared_length(table, guess)), stream(seed, "osmac")
        leaders = table.top(size, k - first, key, ARRIVAL)
        drawn = np.sort(with_replacement(leaders, k - first, key))
        chance = round_bits(size(table.take(drawn).block()) / leaders.total)
        rows, chances = np.append(pilot.index, drawn), np.append(pilot_chance, chance)
        order = np.argsort(rows, kind="stable")
        return Chosen(rows[order], 1 / (k * chances[order])), None

    def _squared_length(self, table: Table, guess: Guess) -> Leverage:
        """Of M⁻¹x or of x, where x is the row as it was given, with a 1 for any intercept."""
        if self.criterion == "L":
            columns = np.eye(table.width + 1)[:, 1 - table.intercept :]
            return Leverage(np.zeros(table.width), columns)
        curved = table.map(WorkingWeights(guess, _TINY)) if has_events(guess.model) else table
        whitener, center = curved.basis.whitener, curved.origin.x
        inverse = whitener @ shifted(whitener, -center).T
        # The triangular factor gives every row the same length, at half the cost.
        return Leverage(center, rq(inverse / np.abs(inverse).max(), mode="r"))


def _case_control(table: Table, model: Model, count: int, seed: int) -> tuple[Rows, Floats]:
    """Draws that each take a class at random and then a row of it, and their probabilities."""
    classes = [own for own in classes_of(table, model, count, seed) if own.size]
    lots = (uniforms(stream(seed, "class"), np.arange(count)) * len(classes)).astype(np.int64)
    draws: list[Ints] = [
        with_replacement(own.leaders, int(np.sum(lots == at)), own.key)
        for at, own in enumerate(classes)
    ]
    chances = np.repeat([1 / (len(classes) * own.size) for own in classes], list(map(len, draws)))
    order = np.argsort(rows := np.concatenate(draws))
    return table.take(rows[order]), chances[order]


@dataclass(frozen=True)
class _Size:
    guess: Guess
    squared_length: Leverage  # times the row's weight

    @np.errstate(invalid="ignore")  # in rows that are not usable
    def __call__(self, block: Block) -> Floats:
        squares = self.squared_length(block)
        if (weights := block.weights) is not None:
            squares *= weights
        return np.abs(self.guess.residual(block)) * np.sqrt(squares) + _TINY
