"""Figures. Matplotlib is imported on first use, and none of its global state is touched."""

from keyrows.api.plots.canvas import check_output, png, save
from keyrows.api.plots.curves import Panel, curves, race
from keyrows.api.plots.models import of_fit, votes
from keyrows.api.plots.rows import chosen_rows

__all__ = [
    "Panel",
    "check_output",
    "chosen_rows",
    "curves",
    "of_fit",
    "png",
    "race",
    "save",
    "votes",
]
