"""A fitted model without its data: all that a model file holds and that prediction needs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from keyrows.design.design import Design
from keyrows.inference.estimate import Estimate
from keyrows.inference.goodness import Goodness
from keyrows.models.base import Model
from keyrows.table.counts import RowCounts

if TYPE_CHECKING:
    from keyrows.absorbing.effects import Effects
    from keyrows.inference.check import Check


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    design: Design
    model: Model
    estimate: Estimate
    goodness: Goodness
    method: str
    """The method that chose the rows, or "exact" or "refine"."""
    counts: RowCounts
    """The rows read, and those dropped by reason."""
    notes: list[str]
    array_width: int | None = None
    """The columns of the array that was fitted, if it was one."""
    check: Check | None = None
    absorbed: tuple[Effects, ...] = ()
