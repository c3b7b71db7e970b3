"""Products with a matrix that may be triangular, as a whitener is, without the work of its zeros.

SciPy's triangular product holds the GIL, so threads could not share it. A kernel takes panels so
thin that it skips nearly half the work. The widest matrices go to BLAS, in broader panels.
"""

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.jit import inlined, lean_kernel, pointer
from keyrows.reductions.lanes import LANES, aligned_zeros, lanes_at, repeated, total, write
from keyrows.reductions.matrix import address

_MOST_FOR_KERNEL = 640  # rows of the matrix. A larger triangle falls out of the cache
_LEAST_WIDTH, _PANELS = 64, 12
_ROWS = 6  # at a time. Their sums just fit the registers of a processor with AVX2
_NO_LENGTHS, _NO_PRODUCT = np.empty(0), np.empty((0, 0))


class Panels:
    """A matrix cut into runs of columns, each less the rows of zeros at its top and bottom."""

    def __init__(self, matrix: Array) -> None:
        self.height, self.width = matrix.shape
        self._panels: list[tuple[slice, slice, Array]] = []
        self._thin: tuple[Floats, Ints] | None = None
        if 0 < self.height <= _MOST_FOR_KERNEL and matrix.dtype == np.float64:
            self._thin = _thin_panels(matrix)
            return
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
        if self._thin:
            if out.shape != (len(rows), self.width) or not out.flags.c_contiguous:
                raise ValueError(f"This product does not fit an array of shape {out.shape}.")
            _multiply(self._located(rows), *self._thin, out, _NO_LENGTHS)
        for used, columns, panel in self._panels:
            np.matmul(rows[:, used], panel, out=out[:, columns])
        return out

    def squared_lengths(self, rows: Array) -> Floats:
        """Of the rows of `rows @ matrix`."""
        lengths = np.zeros(len(rows))
        if self._thin:
            _multiply(self._located(rows), *self._thin, _NO_PRODUCT, lengths)
        for used, _, panel in self._panels:
            product = rows[:, used] @ panel
            lengths += np.einsum("ij,ij->i", product, product)
        return lengths

    def _located(self, rows: Array) -> tuple[int, ...]:
        """Their address, their number and their two steps, which suit any layout."""
        if rows.shape[1] != self.height or rows.dtype != np.float64:
            raise ValueError(f"Expected rows of {self.height} float64 numbers.")
        return address(rows), len(rows), *rows.strides


def _thin_panels(matrix: Floats) -> tuple[Floats, Ints]:
    """Contiguous panels as wide as the lanes, and the first and last of the rows that each uses."""
    (height, width), count = matrix.shape, -(-matrix.shape[1] // LANES)
    padded, panels = np.zeros((height, count * LANES)), aligned_zeros(count, height * LANES)
    padded[:, :width] = matrix
    cells = panels.reshape(count, height, LANES)
    cells[:] = padded.reshape(height, count, LANES).swapaxes(0, 1)
    used = np.asarray(cells.any(axis=2))
    return panels, np.array([used.argmax(axis=1), height - used[:, ::-1].argmax(axis=1)])


@lean_kernel
def _multiply(rows: tuple, panels: Floats, spans: Ints, out: Floats, lengths: Floats) -> None:
    """Fill in whichever of `out` and `lengths` is not empty."""
    (first, size, step, gap), zero, i = rows, repeated(0.0), 0
    while i < size:
        # The last few rows go one at a time, each as six copies of itself.
        count, own_step = (_ROWS, step) if i + _ROWS <= size else (1, 0)
        squares = (zero, zero, zero, zero, zero, zero)
        for j in range(len(panels)):
            sums, panel = (zero, zero, zero, zero, zero, zero), panels[j]
            for k in range(spans[0, j], spans[1, j]):
                cells = _six_cells(first + i * step + k * gap, own_step)
                line = lanes_at(panel, k * LANES)
                sums = _plus_products(sums, cells, (line, line, line, line, line, line))
            squares = _plus_products(squares, sums, sums)
            for at in range(_ROWS if len(out) else 0):
                target = np.int64(out.ctypes.data) + (i + min(at, count - 1)) * out.strides[0]
                write(target + 8 * LANES * j, out, out.shape[1] - LANES * j, sums[at])
        for at in range(_ROWS if len(lengths) else 0):
            lengths[i + min(at, count - 1)] = total(squares[at])
        i += count


@inlined
def _six_cells(at: int, step: int) -> tuple:
    return (
        repeated(pointer(at, 0.0)[0]),
        repeated(pointer(at + step, 0.0)[0]),
        repeated(pointer(at + 2 * step, 0.0)[0]),
        repeated(pointer(at + 3 * step, 0.0)[0]),
        repeated(pointer(at + 4 * step, 0.0)[0]),
        repeated(pointer(at + 5 * step, 0.0)[0]),
    )


@inlined
def _plus_products(sums: tuple, a: tuple, b: tuple) -> tuple:
    return (
        sums[0] + a[0] * b[0],
        sums[1] + a[1] * b[1],
        sums[2] + a[2] * b[2],
        sums[3] + a[3] * b[3],
        sums[4] + a[4] * b[4],
        sums[5] + a[5] * b[5],
    )
