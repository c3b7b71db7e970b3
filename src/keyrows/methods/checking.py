"""Checks what a method returns, whoever wrote it."""

import math
from collections.abc import Iterator, Set
from typing import Any

import numpy as np

from keyrows.arrays import Array, Floats, Ints, distinct
from keyrows.errors import OptionError
from keyrows.methods.base import Chosen
from keyrows.reductions.rows import Rows
from keyrows.table.sample import Sample

_SPARE_DEVIATIONS = 5  # a Poisson sample of expected size k has an sd below √k
_ODD_TOTAL = 10  # weights whose total is off by this factor are not inverse chances


def as_chosen(returned: Any, name: str, size: int) -> Chosen:
    """Positions below `size` and their weights, from any of the usual ways to write them."""
    rows, weights = _rows_and_weights(returned)
    rows = _numbers(rows, name, "rows")
    if rows.ndim != 1:
        shown = "a single number" if not rows.ndim else f"an array of shape {rows.shape}"
        raise OptionError(f"{name} returned {shown}. Return the positions of the rows, from 0.")
    if not len(rows):
        raise OptionError(f"{name} returned no rows.")
    weights = None if weights is None else _numbers(weights, name, "weights")
    if rows.dtype == bool:
        if len(rows) != size:
            raise OptionError(f"{name} returned a mask of {len(rows):,} values for {size:,} rows.")
        if weights is not None and weights.shape == rows.shape:
            weights = weights[rows]
        return as_chosen((np.flatnonzero(rows), weights), name, size)
    return Chosen(_positions(rows, name, size), _weights(weights, name, len(rows)))


def as_sample(chosen: Chosen, name: str, k: int, most: int) -> Sample:
    """The chosen rows in ascending order. More than `most`, which is usually k, are an error."""
    rows, weights = chosen
    if weights is not None:
        most = max(most, k + int(_SPARE_DEVIATIONS * math.sqrt(k)))
    if len(rows) > most:
        hint = " A mask must have the type bool." if rows.max() <= 1 else ""
        raise OptionError(
            f"{name} returned {len(rows):,} rows for k = {k:,}. It may return at most "
            f"{most:,}.{hint}"
        )
    if weights is None:
        return Sample(distinct(rows), None, name)
    order = np.argsort(rows, kind="stable")
    return Sample(rows[order], weights[order], name)


def require_usable(rows: Rows, name: str) -> None:
    if len(unusable := np.delete(rows.index, rows.block().usable())):
        raise OptionError(
            f"{name} returned {len(unusable):,} row(s) with a missing value or a weight of zero; "
            f"the first is row {unusable[0]} (counting from 0). Choose among the usable rows."
        )


def remarks(chosen: Chosen, sample: Sample, k: int, usable: int) -> Iterator[str]:
    """Notes on an answer that is allowed, but may not be what the method's author meant."""
    name, count = sample.method, len(chosen.rows)
    if count != k:
        yield f"{name} returned {count:,} rows for k = {k:,}."
    if repeats := count - len(sample):
        yield (
            f"{name} returned {repeats:,} repeated row(s) and no weights, so each row counts "
            "once. For draws with replacement, return their weights too."
        )
    total = usable if sample.weights is None else sample.weights.sum()
    if not usable / _ODD_TOTAL <= total <= usable * _ODD_TOTAL:
        yield (
            f"The weights of {name} sum to {total:.3g}, far from the {usable:,} usable rows. Each "
            "should be one over its row's chance, though only their ratios enter a fit."
        )


def _rows_and_weights(returned: Any) -> tuple[Any, Any]:
    if hasattr(returned, "rows") and hasattr(returned, "weights"):  # a Chosen or a Selection
        return returned.rows, returned.weights
    if isinstance(returned, tuple | list) and len(returned) in (1, 2) and np.iterable(returned[0]):
        rows, *weights = returned  # np.nonzero gives the rows alone in a tuple
        return rows, weights[0] if weights else None
    return returned, None


def _numbers(given: Any, name: str, what: str) -> Array:
    if np.ma.is_masked(given):  # np.array would keep what is under the mask
        raise OptionError(f"{name} returned {what} of which some are masked. Leave those out.")
    given = list(given) if isinstance(given, Set | Iterator) else given
    try:
        numbers = np.array(given)
    except ValueError:  # lists of unequal lengths
        numbers = np.array(None)
    if numbers.dtype.kind not in "biuf":
        raise OptionError(
            f"{name} returned {what} that are not numbers: {given!r:.60}. Return rows, or (rows, "
            "weights), where rows are positions from 0."
        )
    return numbers[:, 0] if numbers.shape[1:] == (1,) else numbers


def _positions(rows: Array, name: str, size: int) -> Ints:
    if rows.dtype.kind == "f" and len(broken := rows[rows != np.floor(rows)]):
        raise OptionError(f"{name} returned the row {broken[0]}, which is not a whole number.")
    if len(outside := rows[(rows < 0) | (rows >= size)]):
        raise OptionError(
            f"{name} returned the row {outside[0]}, which is not among the {size:,} rows that it "
            f"was given. They are numbered from 0 to {size - 1}."
        )
    return rows.astype(np.int64)


def _weights(weights: Array | None, name: str, count: int) -> Floats | None:
    if weights is None:
        return None
    if weights.shape not in ((), (count,)):
        shown = f"{len(weights):,}" if weights.ndim == 1 else f"an array of {weights.shape}"
        raise OptionError(f"{name} returned {shown} weights for {count:,} rows. Give one for each.")
    weights = np.full(count, weights, np.float64)
    if len(wrong := weights[~((weights > 0) & np.isfinite(weights))]):
        raise OptionError(
            f"{name} returned the weight {wrong[0]}. Each must be finite and above 0."
        )
    return weights
