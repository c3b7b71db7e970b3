"""Scatter plots of a table's rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.hashing import stream, uniforms
from keyrows.methods import Uniform
from keyrows.table.table import Table

if TYPE_CHECKING:
    from matplotlib.axis import Axis

DOTS: dict[str, Any] = {"linewidths": 0, "rasterized": True}
_BACKGROUND_ROWS, _BACKGROUND_CELLS = 5000, 4_000_000
_MOST_LEVELS, _MOST_TICKS = 40, 10


def background(table: Table) -> Ints:
    """Random usable rows: enough to show the shape of the table."""
    size = min(_BACKGROUND_ROWS, _BACKGROUND_CELLS // (table.width + 1), table.size)
    return Uniform().choose(table, size, seed=-1).rows  # not the seed of a selection on show


def background_label(table: Table, rows: Ints, noun: str = "rows") -> str:
    return f"{len(rows):,} random {noun}" if len(rows) < table.counts.usable else f"all {noun}"


def levels_of(values: Floats) -> Floats | None:
    """The distinct values, if they are so few that the points would hide one another."""
    levels = np.unique(values)
    return levels if len(levels) <= min(_MOST_LEVELS, len(values) / 2) else None


@dataclass(frozen=True)
class Jitter:
    """Spreads out the points along an axis that has few distinct values, and leaves others alone.

    A row's shift depends on its number alone, so it has one place in every layer and panel.
    """

    side: str  # "x" or "y"
    levels: Floats | None

    def __call__(self, values: Floats, rows: Ints) -> Floats:
        if (levels := self.levels) is None:
            return values
        gap = max(np.diff(levels).min(), np.ptp(levels) / 50) if len(levels) > 1 else 1.0
        return values + 0.6 * gap * (uniforms(stream(0, f"jitter {self.side}"), rows) - 0.5)

    def label(self, axis: Axis, text: str) -> None:
        levels = self.levels
        axis.set_label_text(text if levels is None else f"{text} (jittered)")
        if levels is not None and (levels == levels.round()).all():
            axis.set_ticks(levels[:: -(-len(levels) // _MOST_TICKS)])
