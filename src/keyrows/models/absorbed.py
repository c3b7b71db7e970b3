"""What a solution tells the standard errors about the effects that were absorbed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from keyrows.arrays import Floats, Ints
from keyrows.plane import Plane


class ClusterParts(NamedTuple):
    """Sums within each of some clusters, for orthonormal columns that span the absorbed effects."""

    scores: Floats
    with_columns: Floats  # their cross products with (1, x - center)
    curvatures: Floats  # and with each other


class SpanningEffects(Protocol):
    """Absorbed effects whose levels have rows in several clusters."""

    @property
    def width(self) -> int:
        """The most columns that it takes to span them."""

    def in_clusters(self, labels: Ints, plane: Plane) -> ClusterParts:
        """This takes a pass."""


@dataclass(frozen=True)
class Absorbed:
    """What standard errors need to know of the factors whose effects were taken out."""

    rank: int  # of their dummies together
    levels: Sequence[int]  # how many each has
    largest: str  # the key, in a block's groups, of the one with the most levels
    spanning: Mapping[str, Sequence[int]]  # for each column of clusters: those with rows in several
    effects: Mapping[str, SpanningEffects]  # for each column of clusters

    def not_nested(self) -> int:
        """The degrees of freedom of the factors that are nested in no clusters, as in fixest."""
        nested = [0 in counts for counts in zip(*self.spanning.values(), strict=True)]
        pairs = list(zip(self.levels, nested, strict=True))
        within = max((count for count, is_nested in pairs if is_nested), default=1)
        return min(
            sum(count - 1 for count, is_nested in pairs if not is_nested), self.rank - within
        )

    def across(self, clusters: str) -> int:
        """The degrees of freedom of the levels that span several of these clusters."""
        spanning = self.spanning[clusters]
        within = max(count - own for count, own in zip(self.levels, spanning, strict=True))
        return min(sum(spanning), self.rank - max(within, 1))
