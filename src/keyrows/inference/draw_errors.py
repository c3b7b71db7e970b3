"""The variance that drawing a sample adds, which is smaller if the sample was spread."""

import numpy as np

from keyrows.arrays import Floats
from keyrows.inference.row_errors import adjusted_row_middle
from keyrows.inference.scores import FULL_LEVERAGE, Middle, Scores
from keyrows.reductions.roles import Role
from keyrows.table.sample import Spreading
from keyrows.table.table import Table


def spread_middle(table: Table, scores: Scores, contrasts: Floats, spreading: Spreading) -> Middle:
    """HC3, with the part that is due to the draw from the pool put right for the spreading."""
    middle = adjusted_row_middle(table, scores, contrasts)
    return middle._replace(meat=middle.meat - _saved(_row_scores(table, scores)[0], spreading))


def draw_meat(table: Table, scores: Scores, spreading: Spreading | None) -> Floats:
    """Σ (1 - π) s sᵀ over the scores s of rows that had the chance π, less what spreading saved."""
    rows, selection = _row_scores(table, scores)
    meat = (rows.T * np.maximum(1 - 1 / selection, 0.0)) @ rows
    return meat - _saved(rows, spreading) if spreading else meat


def _saved(rows: Floats, spreading: Spreading) -> Floats:
    """Σ t tᵀ - ½ Σ (tᵢ - tᵢ₊₁)(tᵢ - tᵢ₊₁)ᵀ, for t = √(1 - π₂) s in the drawn order."""
    t = rows[spreading.order] * np.sqrt(1 - spreading.chance[spreading.order])[:, None]
    products = t[:-1].T @ t[1:]
    return (products + products.T) / 2


def _row_scores(table: Table, scores: Scores) -> tuple[Floats, Floats]:
    """Each row's whitened score over 1 - its leverage, as in HC3, and its selection weight."""
    block, pieces = table.take(np.arange(table.size)).block(), []
    for scored in scores.tiles(block):
        u = scored.tile.z @ scores.whitener
        leverage = np.einsum("ij,ij->i", u, u) * scored.curvature / scored.copies
        u *= (scored.residual / np.where(leverage > FULL_LEVERAGE, np.inf, 1 - leverage))[:, None]
        pieces.append(u)
    return np.concatenate(pieces), block.values[Role.SELECTION][block.usable()]
