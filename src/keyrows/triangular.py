"""Triangular factors, and products with a whitener, which take half the work if it is one."""

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from keyrows.arrays import Floats, Mask

_PANEL = 128  # the side of a square that stays in the cache
_ABOVE = ~np.tri(_PANEL, dtype=bool)
_WIDE = 256  # below this, to look for a triangle costs about what it saves
_SPARSE = 0.1  # the share of cells in use, below which a sparse product is the quicker


def mirrored(square: Floats) -> Floats:
    """The matrix, with its lower triangle copied to the upper one in place."""
    for first in range(0, len(square), _PANEL):
        rows = slice(first, first + _PANEL)
        corner = square[rows, rows]
        np.copyto(corner, corner.T, where=_ABOVE[: len(corner), : len(corner)])
        for later in range(first + _PANEL, len(square), _PANEL):
            square[rows, later : later + _PANEL] = square[later : later + _PANEL, rows].T
    return square


def root_skipping(products: Floats, least: Floats) -> tuple[Floats, Mask]:
    """Cholesky's upper factor, and the columns that have a row in it.

    A column is skipped if no more than the length `least` remains of it after the earlier ones.
    Its column of the factor still holds its coordinates in those.
    """
    size = len(products)
    root, kept = np.zeros((size, size)), np.zeros(size, bool)
    for first in range(0, size, _PANEL):
        done = root[:first, first:]
        rest = products[first : first + _PANEL, first:] - done[:, :_PANEL].T @ done
        own = np.arange(len(rest))
        while len(own):
            corner, failed = lapack.dpotrf(rest[np.ix_(own, own)])
            short = ~(np.diag(corner) > least[first + own])
            short[failed - 1] |= failed > 0
            if not short.any():
                rows = solve_triangular(corner, rest[own], trans="T", check_finite=False)
                root[first + own, first:] = np.where(
                    np.arange(size - first) < own[:, None], 0, rows
                )
                break
            own = np.delete(own, short.argmax())
        kept[first + own] = True
    return root, kept


def outer_square(whitener: Floats) -> Floats:
    """W Wᵀ."""
    if (found := _triangle(whitener)) is None:
        return whitener @ whitener.T
    triangle, kept = found
    return _widened(mirrored(lapack.dlauum(triangle)[0].T), kept)


def whitened(matrix: Floats, whitener: Floats) -> Floats:
    """Wᵀ M W, for a symmetric M."""
    if (found := _triangle(whitener)) is None:
        return whitener.T @ matrix @ whitener
    triangle, kept = found
    matrix = matrix if kept.all() else matrix[np.ix_(kept, kept)]
    half = blas.dtrmm(1.0, triangle, matrix.T, side=1)
    return blas.dtrmm(1.0, triangle, half, trans_a=1, overwrite_b=1).T


def unwhitened(matrix: Floats, whitener: Floats) -> Floats:
    """W M Wᵀ, for a symmetric M."""
    if (found := _triangle(whitener)) is None:
        return whitener @ matrix @ whitener.T
    triangle, kept = found
    half = blas.dtrmm(1.0, triangle, matrix.T)
    return _widened(blas.dtrmm(1.0, triangle, half, side=1, trans_a=1, overwrite_b=1).T, kept)


def is_sparse(square: Floats) -> bool:
    """Whether it is so wide and so nearly all zeros that `sandwiched` is the quicker product."""
    return len(square) >= _WIDE and int(np.count_nonzero(square)) < _SPARSE * square.size


def sandwiched(matrix: Floats, bread: Floats) -> Floats:
    """B M B, for symmetric B and M. It passes over the zeros of M."""
    from scipy.sparse import csr_array

    sparse, whole = csr_array(matrix), np.empty(bread.shape)
    for first in range(0, len(bread), _WIDE):  # a panel of columns stays in the cache
        columns = slice(first, first + _WIDE)
        np.matmul(bread[first:], sparse @ bread[:, columns], out=whole[first:, columns])
    return mirrored(whole)


def times_whitener(whitener: Floats, matrix: Floats) -> Floats:
    """W M, laid out by rows."""
    if (found := _triangle(whitener)) is None:
        return whitener @ matrix
    triangle, kept = found
    product = blas.dtrmm(1.0, triangle, matrix.T, side=1, trans_a=1).T
    if kept.all():
        return product
    whole = np.zeros((len(kept), matrix.shape[1]))
    whole[kept] = product
    return whole


def _triangle(whitener: Floats) -> tuple[Floats, Mask] | None:
    """The rows that are not zero, and which they are, if they are a wide upper triangle."""
    if (rank := whitener.shape[1]) < _WIDE:
        return None
    kept = np.ones(rank, bool) if len(whitener) == rank else np.asarray(whitener.any(axis=1))
    if np.count_nonzero(kept) != rank:
        return None
    triangle = np.asfortranarray(whitener if kept.all() else whitener[kept])
    return None if any(triangle[j + 1 :, j].any() for j in range(rank)) else (triangle, kept)


def _widened(square: Floats, kept: Mask) -> Floats:
    if kept.all():
        return square
    whole = np.zeros((len(kept), len(kept)))
    whole[np.ix_(kept, kept)] = square
    return whole
