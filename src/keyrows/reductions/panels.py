"""Products with a matrix that may be triangular, as a whitener is, without the work of its zeros.

SciPy's triangular product holds the GIL, so threads could not share it.
"""

import numpy as np

from keyrows.arrays import Array, Floats

_LEAST_WIDTH, _PANELS = 64, 12


class Panels:
    """A matrix cut into runs of columns, each less the rows of zeros at its top and bottom."""

    def __init__(self, matrix: Array) -> None:
        self.width = matrix.shape[1]
        self._panels: list[tuple[slice, slice, Array]] = []
        step = _LEAST_WIDTH * max(self.width // (_PANELS * _LEAST_WIDTH), 1)
        for first in range(0, self.width if self.width > 1.5 * step else 0, step):
            columns = slice(first, first + step)
            used = np.flatnonzero(matrix[:, columns].any(axis=1))
            rows = slice(used[0], used[-1] + 1) if len(used) else slice(0)
            self._panels.append((rows, columns, matrix[rows, columns]))
        if not 0 < sum(panel.size for *_, panel in self._panels) < 0.85 * matrix.size:
            self._panels = [(slice(None), slice(None), matrix)]

    def times(self, rows: Array, out: Floats | None = None) -> Floats:
        """`rows @ matrix`."""
        out = np.empty((len(rows), self.width)) if out is None else out
        for used, columns, panel in self._panels:
            np.matmul(rows[:, used], panel, out=out[:, columns])
        return out

    def squared_lengths(self, rows: Array) -> Floats:
        """Of the rows of `rows @ matrix`."""
        lengths = np.zeros(len(rows))
        for used, _, panel in self._panels:
            product = rows[:, used] @ panel
            lengths += np.einsum("ij,ij->i", product, product)
        return lengths
