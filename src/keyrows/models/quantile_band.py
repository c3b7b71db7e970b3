"""Which rows the next pass of a quantile regression draws, and how many."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats
from keyrows.hashing import round_bits, stream
from keyrows.models.quantile_sample import SampleFit, weighted_quantiles
from keyrows.reductions.band import DrawBand, Leverages
from keyrows.reductions.strips import scaled_products

FEWEST_PILOT_ROWS = 3000
_PILOT_ROWS_PER_COEFFICIENT = 25
_MOST_PILOT_CELLS = 1_000_000
_MARGIN = 10  # the last band is this many displacements wide, so five on either side
_FEWEST_NEAR = 30  # drawn rows, from which the width of a band is judged
_THINNEST = 0.002  # a pilot cannot be trusted to leave a smaller share of the rows on one side
_MOST_UNDERRATED = 30  # times, by which a row's distance may understate its leverage


def pilot_size(rows: int, width: int) -> int:
    """It grows with the table, so that the number of passes hardly does."""
    wanted = min(rows ** (2 / 3) * (width + 1) ** 0.5 / 5, _MOST_PILOT_CELLS / (width + 1))
    return int(max(wanted, FEWEST_PILOT_ROWS, _PILOT_ROWS_PER_COEFFICIENT * (width + 1)))


@dataclass(frozen=True)
class Distance:
    """base + Σ squares (x - center)², a stand-in for leverage that costs O(p) a row."""

    base: float
    squares: Floats

    @classmethod
    def of(cls, mean_squares: Floats) -> Distance:
        """Its mean is 1. Half is the base, since correlated columns make the rest a poor guide."""
        varies = mean_squares > 0
        each = 0.5 / max(int(varies.sum()), 1)
        return cls(0.5, np.divide(each, mean_squares, out=np.zeros(len(varies)), where=varies))

    def __call__(self, fit: SampleFit) -> Floats:
        return self.base + np.einsum("ij,ij,j->i", fit.centered, fit.centered, self.squares)

    def suits(self, pilot: SampleFit) -> bool:
        """It misses a row that stands out only in a combination of columns."""
        leverages = np.einsum("ij,ij->j", pilot.z, pilot.z) / max(len(pilot.z), 1)
        return bool((leverages <= _MOST_UNDERRATED * self(pilot)).all())


def next_band(
    fit: SampleFit, distance: Distance | None, displacement: float, size: int, rows: int, seed: int
) -> DrawBand:
    """The rule for a sample of a few times `size`, in which the rows nearest the plane are certain.

    Far from the optimum, chances fall as 1/|r|, which serves a step of any length. Once the
    certain rows can cover the displacement, the sample is spent on those.
    """
    rank, mean_weight, quantile = len(fit.z), fit.setting.mean_weight, fit.setting.quantile
    needed = _MARGIN * displacement + 30 * rank + size / 10
    steep = needed <= 4 * size
    certain = needed if steep else max(size / 3, 15 * rank)
    if distance:
        leverages, scales = None, distance(fit)
    else:
        leverages, scales = _leverages(fit)
    nearness = np.abs(fit.residuals) / np.maximum(scales * fit.own_weights, 1e-300)
    width = _width(np.delete(nearness, fit.pinned), np.delete(fit.counts, fit.pinned), certain)
    # Rounded, so that the order of summation does not change which rows are drawn.
    width = float(round_bits(np.array(width), 8))
    # Only the floor reaches across a gap between tied responses. Each side gets half of it, since
    # a level with no rows on its thinner side would have nothing to stop it.
    floor = size / (10 if distance else 2) / rows / float(round_bits(np.array(mean_weight), 8))
    floors = (floor / max(1 - quantile, _THINNEST), floor / max(quantile, _THINNEST))
    base = distance.base if distance else 0.0
    return DrawBand(stream(seed, "band"), width, steep, floors, base, leverages, 16 * size)


def _width(nearness: Floats, counts: Floats, certain: float) -> float:
    """The nearness within which so many of the table's rows lie."""
    if len(counts) <= _FEWEST_NEAR:
        return float(nearness.max(initial=0.0))
    nearest = np.argpartition(nearness, _FEWEST_NEAR)[:_FEWEST_NEAR]
    if (known := counts[nearest].sum()) > certain:
        return float(nearness[nearest].max() * certain / known)
    return float(weighted_quantiles(nearness, counts, certain / counts.sum()))


def _leverages(fit: SampleFit) -> tuple[Leverages, Floats]:
    """Leverage under the weights w/|r| and under w; and the first of these for the drawn rows.

    The first follows the density of the rows at the plane, so each direction gets as many certain
    rows, whether it belongs to a rare level, to a noisy one, or to one whose responses tie.
    """
    setting, rank = fit.setting, len(fit.z)
    sizes = np.abs(fit.residuals)
    typical = float(fit.weights @ sizes / fit.weights.sum()) + fit.noise
    closeness = fit.weights / fit.weights.sum() * typical / np.maximum(sizes, 1e-6 * fit.noise)
    closeness[fit.pinned] = 0.0
    values, vectors = np.linalg.eigh(scaled_products(fit.z, np.sqrt(closeness)))
    # A direction that the sample lacks is taken to have a tenth of the usual density.
    scales = np.array([1 / (np.maximum(values, 0) + 0.1), np.full(rank, 1 / max(rank, 1))])
    along = vectors.T @ fit.z
    own = scales[0] @ np.square(along, out=along)
    return Leverages(setting.center, setting.whitener @ vectors, scales), own
