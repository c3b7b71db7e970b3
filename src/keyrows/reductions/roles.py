"""What rows carry beside the design: a response, weights, and the groups that they belong to."""

from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from functools import reduce

import numpy as np

from keyrows.arrays import Array, Ints, Mask

NO_GROUP = -1  # the code of a row whose label is missing


class Role(Enum):
    """What a number in each row stands for."""

    RESPONSE = "response"
    OFFSET = "offset"  # a known part of the linear predictor
    PRECISION = "precision weight"  # one over the variance of the row's error
    FREQUENCY = "frequency weight"  # how many identical rows the row stands for
    SAMPLING = "sampling weight"  # how many rows of a population the row stands for
    SELECTION = "selection weight"  # one over the chance that a method chose the row
    WORKING = "working weight"  # the curvature of a model's loss at the row
    FREE = "free share"  # 1 - h, where h is the row's leverage under the absorbed effects alone

    __hash__ = object.__hash__  # Enum hashes in Python, and roles are looked up for every tile


WEIGHTS = frozenset(Role) - {Role.RESPONSE, Role.OFFSET, Role.FREE}
# The weights that a row has because the table is a sample of a larger one.
REPRESENTING = frozenset({Role.SAMPLING, Role.SELECTION})

Values = Mapping[Role, Array]
Groups = Mapping[str, Ints]  # by the name of their column; one label has one code in every block


class Carrier:
    """Rows with `values` and `groups`. NaN marks a missing value."""

    __slots__ = ()
    values: Values
    groups: Groups

    @property
    def y(self) -> Array | None:
        return self.values.get(Role.RESPONSE)

    @property
    def response(self) -> Array:
        """y, where the rows are known to have it."""
        return self.values[Role.RESPONSE]

    @property
    def offset(self) -> Array | None:
        return self.values.get(Role.OFFSET)

    @property
    def weights(self) -> Array | None:
        """The weight that each row has in a fit, or None if all have the same."""
        return self.product_of(WEIGHTS)

    def product_of(self, roles: frozenset[Role]) -> Array | None:
        own = [values for role, values in self.values.items() if role in roles]
        return reduce(_times, own) if own else None

    def each_carried(self, function: Callable[[Array], Array]) -> tuple[Values, Groups]:
        return (
            {role: function(values) for role, values in self.values.items()},
            {name: function(codes) for name, codes in self.groups.items()},
        )


def _times(a: Array, b: Array) -> Array:
    with np.errstate(all="ignore"):
        product = a * b
        # Two negative weights must not cancel into a valid one.
        np.copyto(product, -1.0, where=np.minimum(a, b) < 0)
    return product


def left_out(weights: Values) -> Iterator[tuple[Role, bool, Mask]]:
    """The rows that their weights leave out of a fit: those that lack one, then those of zero.

    Each mask comes with its role, and with whether it is that of the zeros.
    """
    yield from ((role, False, np.isnan(values)) for role, values in weights.items())
    yield from ((role, True, values == 0) for role, values in weights.items())
