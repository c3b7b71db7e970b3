"""The rows of highest leverage. On many columns, a pass in single precision takes half the time."""

from dataclasses import replace

import numpy as np

from keyrows.methods.scores import Leverage
from keyrows.reductions.top import Leaders, best
from keyrows.table.table import Table

WIDE = 250  # columns; on fewer, the kernel for double precision is as quick
_SAFETY = 100  # times the largest error that was seen, which no other row's is taken to reach
_LEAST_ERROR = 1e-6


def highest_leverage(table: Table, leverage: Leverage, size: int, ties: int) -> Leaders:
    """The same as `table.top(leverage, size, ties)`.

    The leaders of the rough pass, and some spare rows, are scored again in double precision. Unless
    the last one wanted then stands well clear of the rows that were let go, the pass is repeated.
    """
    kept = size + size // 4 + 200
    if table.width >= WIDE and not table.coded and 10 * kept < table.size:
        rough = table.top(replace(leverage, rough=True), kept, ties)
        if len(rough.rows) == kept and 0 < rough.floor <= rough.scores.max() < np.inf:
            block = table.take(rough.rows).block().known_usable()
            shares = table.engine.split(
                lambda span: leverage(block.slice(*span)), kept, table.width
            )
            scores = np.concatenate(shares)
            chosen, floor, _ = best(scores, rough.rows, size, ties)
            error = np.abs(scores / rough.scores - 1).max(initial=_LEAST_ERROR)
            if floor > rough.floor * (1 + _SAFETY * error):
                return Leaders(rough.rows[chosen], scores[chosen], floor)
    return table.top(leverage, size, ties)
