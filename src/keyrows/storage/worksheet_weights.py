"""The weights of a fit on a worksheet, each applied once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from keyrows.arrays import Floats
from keyrows.design import values
from keyrows.errors import OptionError
from keyrows.reductions.roles import Role
from keyrows.sources.base import Expect, Source, Workers
from keyrows.sources.opening import attach
from keyrows.sources.whole import whole_columns
from keyrows.storage.worksheet_fitting import Worksheet
from keyrows.storage.worksheet_lines import Lines
from keyrows.storage.worksheet_marks import ROW, WEIGHT

_ROUNDING = 5e-3  # a spreadsheet may save a weight with the few digits that it shows


def with_weight(
    sheet: Worksheet, source: Source, given: Mapping[Role, str], workers: Workers
) -> dict[Role, str]:
    """The columns of weights for a fit: `_weight`, and those given that are not part of it."""
    if WEIGHT not in sheet.marks or (not sheet.lines and Role.SAMPLING in given):
        return dict(given)
    weights, own = dict(given), sheet.marks[WEIGHT]
    if given.get(Role.FREQUENCY) == own:
        raise OptionError(f"{own} is applied as it is. Leave frequency_weights out.")
    if not sheet.lines:
        # To guess would bias the fit either way: by weights that are none, or for want of them.
        raise OptionError(
            f"The table has a column {own}, but none of the other columns of a worksheet. If it "
            f"holds a worksheet's weights, give sampling_weights={own!r} (--sampling-weights). If "
            f'not, rename it, or add "- {own}" to the formula.'
        )
    for role in {Role.PRECISION, Role.SAMPLING} & given.keys():
        name = given[role]
        reading = source.read([name], workers, {name: Expect.NUMBER})
        numbers = values.numbers(name, whole_columns(reading, workers)[name])
        if _includes(sheet.lines, numbers, role):
            del weights[role]
        elif role is Role.SAMPLING:
            raise OptionError(
                f"This worksheet has its own {own}, and sampling_weights holds other values. "
                f"If select was given them, {own} includes them, so leave them out. If not, "
                f"multiply {own} by them. To use them in its place, copy them into {own}."
            )
    return weights | {Role.SELECTION: own}


def _includes(lines: Lines, given: Floats, role: Role) -> bool:
    """Whether weights that were given are `_weight`, or one of its two factors."""
    whole, sampling = lines.weights, lines.sampling
    parts = [whole, whole / sampling]
    parts += [part[np.argsort(lines.rows, kind="stable")] for part in parts]
    for part in [*parts, sampling] if role is Role.SAMPLING else parts:
        both = (part > 0) & ~np.isnan(whole)
        ratios = given[both] / part[both]
        # Only the ratios of sampling weights matter, so they may have been rescaled.
        scale = np.median(ratios) if role is Role.SAMPLING and len(ratios) else 1.0
        if np.allclose(ratios, scale, rtol=_ROUNDING, atol=0):
            return True
    return False


def merging_repeats(
    sheet: Worksheet,
    source: Source,
    weights: Mapping[Role, str],
    response: Sequence[str],
    workers: Workers,
) -> tuple[Worksheet, Source, Mapping[Role, str]]:
    """However often a row is drawn, it has one error, so its first line takes all its weight.

    Lines whose responses differ were measured apart, and stay apart.
    """
    lines, draw = sheet.lines, sheet.draw
    if not (lines and draw and draw.repeats and {ROW, WEIGHT} <= sheet.marks.keys()):
        return sheet, source, weights
    cells = whole_columns(source.read(response, workers), workers) if response else {}
    keys = np.column_stack([lines.rows, *(values.labels(cells[name])[0] for name in response)])
    _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    summed = np.zeros(lines.size)
    summed[first] = np.bincount(group.ravel(), lines.weights)  # NumPy 2.0.0 gives a column
    name = f"{WEIGHT} (summed)"
    sheet = replace(sheet, merged=lines.size - len(first))
    return sheet, attach(source, {name: summed}), {**weights, Role.SELECTION: name}
