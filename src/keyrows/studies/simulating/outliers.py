"""Recording errors, which are put into a simulated table after it has been drawn."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats
from keyrows.errors import OptionError, suggestion

_PLACES = ("response", "predictors")


@dataclass(frozen=True)
class Outliers:
    """Each row is spoilt with the probability `share`.

    Either its response moves up or down by `size` times `noise`, or one of its predictors is
    multiplied by `size`, as when a decimal point slips.
    """

    share: float
    noise: float
    size: float
    place: str

    @classmethod
    def of(
        cls, share: float, noise: float, size: float | None, place: str | None
    ) -> Outliers | None:
        """With the default size and place filled in. None if no row is spoilt."""
        if share:
            size = 10.0 if size is None else size
            return cls(share, noise, size, "response" if place is None else place)
        if size is not None or place is not None:
            raise OptionError("outliers_in and outlier_size need outliers, a share such as 0.01.")
        return None

    def __post_init__(self) -> None:
        if not 0 < self.share < 1:
            raise OptionError(f"outliers is a share of the rows, such as 0.01, not {self.share}.")
        if self.place not in _PLACES:
            hint = suggestion(str(self.place), _PLACES)
            raise OptionError(f"Unknown outliers_in {self.place!r}. {hint}")

    def spoil(self, x: Floats, y: Floats, rng: np.random.Generator) -> None:
        rows = np.flatnonzero(rng.random(len(y)) < self.share)
        if self.place == "response":
            y[rows] += self.size * self.noise * rng.choice((-1, 1), len(rows))
        else:
            x[rows, rng.integers(x.shape[1], size=len(rows))] *= self.size
