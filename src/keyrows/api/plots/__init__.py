"""Plots. Matplotlib is imported on first use, and none of its global state is touched."""

from keyrows.api.plots.comparisons import comparison
from keyrows.api.plots.curves import Panel, curves
from keyrows.api.plots.models import coefficients, residuals, votes
from keyrows.api.plots.plans import expected_errors
from keyrows.api.plots.rows import chosen_rows
from keyrows.api.plots.saving import check_output, drawn_from, save

__all__ = [
    "Panel",
    "check_output",
    "chosen_rows",
    "coefficients",
    "comparison",
    "curves",
    "drawn_from",
    "expected_errors",
    "residuals",
    "save",
    "votes",
]
