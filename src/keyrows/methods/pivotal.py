"""Draws exactly k rows with given probabilities, spread evenly along a given order."""

import numpy as np

from keyrows.arrays import Floats, Ints, Mask
from keyrows.jit import kernel


def capped(sizes: Floats, count: int) -> Floats:
    """Probabilities in proportion to the positive sizes, but at most 1, that sum to `count`."""
    if sizes.max() * (scale := count / sizes.sum()) <= 1:
        return sizes * scale
    ordered = np.sort(sizes)
    rest = np.cumsum(ordered)[::-1][:count]  # of all but the 0, 1, 2, ... largest
    scales = (count - np.arange(count)) / rest
    return np.minimum(sizes * scales[np.argmax(scales * ordered[::-1][:count] <= 1)], 1.0)


def pivotal(
    probability: Floats, order: Ints, luck: Floats, count: int, met: Ints | None = None
) -> Ints:
    """The ordered pivotal method (Deville and Tillé 1998): neighbours duel for probability.

    If `met` is given, each row's place in it is set to the earlier row that it met, or to -1.
    """
    chosen = probability >= 1
    last = _duel(probability, order, luck, chosen, np.empty(len(luck), int) if met is None else met)
    if np.count_nonzero(chosen) < count:  # the last survivor holds 1, but for rounding
        chosen[last] = True
    return np.flatnonzero(chosen)


@kernel
def _duel(probability: Floats, order: Ints, luck: Floats, chosen: Mask, met: Ints) -> int:
    holder, held = -1, 0.0
    for rival in order:
        own, met[rival] = probability[rival], holder
        if held + own < 1:
            held += own
            if luck[rival] * held < own:
                holder = rival
        else:
            if luck[rival] * (2 - held - own) < 1 - own:
                chosen[holder] = True
                holder = rival
            else:
                chosen[rival] = True
            held += own - 1
    return holder
