"""Every random number is a hash of the seed and a row's number, so threads cannot change it."""

import hashlib

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.jit import kernel


def stream(seed: int, purpose: str) -> int:
    """A key that is independent of those for other seeds and purposes."""
    digest = hashlib.blake2b(f"{seed} {purpose}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


@kernel
def uniform(key: int, row: int) -> float:
    """A number strictly between 0 and 1: the SplitMix64 output for this row."""
    z = np.uint64(key) + np.uint64(row) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return float(np.int64(z >> np.uint64(12)) + 0.5) * 2.0**-52


@kernel
def _fill(key: int, rows: Ints, out: Floats) -> None:
    for i in range(len(rows)):
        out[i] = uniform(key, rows[i])


def uniforms(key: int, rows: Ints) -> Floats:
    """The hash of each of these rows."""
    out = np.empty(len(rows))
    _fill(key, rows, out)
    return out


def draw_rows(key: int, count: int, size: int) -> Ints:
    """`count` draws with replacement from the row numbers below `size`."""
    return (uniforms(key, np.arange(count)) * size).astype(np.int64)


def round_bits(values: Floats, bits: int = 24) -> Floats:
    """Round to so many significant bits, to erase what the order of summation left."""
    dropped, pattern = 53 - bits, np.asarray(values, np.float64).view(np.int64)
    return ((pattern + (1 << (dropped - 1))) & -(1 << dropped)).view(np.float64)
