"""Figures. Matplotlib is imported on first use, and none of its global state is touched."""

from keyrows.api.plots.canvas import check_output, drawn_from, save
from keyrows.api.plots.curves import Panel, curves, race
from keyrows.api.plots.models import coefficients, residuals, votes
from keyrows.api.plots.rows import chosen_rows

__all__ = [
    "Panel",
    "check_output",
    "chosen_rows",
    "coefficients",
    "curves",
    "drawn_from",
    "race",
    "residuals",
    "save",
    "votes",
]
