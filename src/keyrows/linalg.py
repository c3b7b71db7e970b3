"""Small dense algebra: rank, whitening and least squares, from cross products alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, qr, qr_delete

from keyrows.arrays import Floats, Mask
from keyrows.layout import INTERCEPT, ONE, ONE_AND_X, SLOPES, X, Y
from keyrows.triangular import root_skipping

ALIASED = 1e-10  # the share of a column that must remain after the earlier ones
DOUBTFUL = 1e-6  # with less than this, a column is nearly aliased
ROUNDING = 4 * np.finfo(float).eps
_FACTOR_ERROR = 1e-13  # of a column's length: less than this is lost in the factoring itself
# Normal equations lose as many digits as the largest variance inflation factor has.
_MOST_INFLATION = 1e6
_SUSPECT = 1e-4  # a column with less of its length left is aliased, or else has far more inflation


@dataclass(frozen=True)
class Basis:
    """The column space of Z = √w (1, x - center), and where the response lies in it."""

    kept: Mask  # the columns of Z that are not aliased, the first only if there is an intercept
    whitener: Floats  # Z @ whitener is orthonormal. Upper triangular, with zero rows if not kept
    null: Floats  # Z @ null is zero: a column for each aliased term
    remaining: Floats  # the share of each column that the earlier ones leave
    effects: Floats  # the response's coordinates in Z @ whitener
    rss: float
    inflation: float  # how much the normal equations magnified rounding; 0 if they were not used

    @property
    def rank(self) -> int:
        return self.whitener.shape[1]

    @property
    def log_det(self) -> float:
        """Of ZᵀZ, on the kept columns."""
        return -2 * float(np.log(np.diag(self.whitener[self.kept])).sum())

    @property
    def aliased(self) -> Mask:
        """Which columns of x have no estimate."""
        return ~self.kept[SLOPES]


def decompose(
    gram: Callable[[Floats | None], Floats],
    center: Floats,
    intercept: bool,
    negligible: Floats | float = 0.0,
) -> Basis:
    """Factor (Z, y) given `gram(T)`, the cross products of (Z, y) @ T.

    Well-conditioned columns need one call and a Cholesky factor, and one more call confirms any
    that are aliased. Others get a second call on roughly whitened columns, which is as accurate
    as QR and still all matrix products. A column of x is also aliased if the earlier ones leave no
    more than the `negligible` length of it.
    """
    products = gram(None)
    squares = np.diag(products)[ONE_AND_X]
    kept = squares > 0
    kept[INTERCEPT] = intercept
    spread = squares.copy()
    if intercept:
        spread[SLOPES] -= products[ONE, X] ** 2 / squares[ONE]
    spread = np.sqrt(np.maximum(spread, np.finfo(float).tiny))
    # What is no larger than the rounding of the values themselves is not information.
    noise = ROUNDING * np.sqrt(squares[ONE]) * np.abs(np.concatenate([[0.0], center]))
    least = np.maximum(ALIASED * spread, noise + _FACTOR_ERROR * np.sqrt(squares))
    least[SLOPES] = np.maximum(least[SLOPES], negligible)

    if basis := _by_cholesky(gram, products, kept, spread, least):
        return basis

    square_root = _accurate_root(gram, products, np.append(kept, products[Y, Y] > 0))
    triangle = without_aliased(square_root, kept, least)
    rank = int(kept.sum())
    root = triangle[:rank, :rank]
    inverse = _invert(root)
    aliased = ~kept & (np.arange(len(kept)) > 0)
    null = _units(len(kept), aliased)
    orthonormal = square_root[:, ONE_AND_X][:, kept] @ inverse
    null[kept] -= inverse @ (orthonormal.T @ square_root[:, ONE_AND_X][:, aliased])
    rss = float(triangle[rank:, Y] @ triangle[rank:, Y])
    return _basis(kept, root, inverse, null, spread, triangle[:rank, Y], rss, 0.0)


def _by_cholesky(
    gram: Callable[[Floats | None], Floats],
    products: Floats,
    kept: Mask,
    spread: Floats,
    least: Floats,
) -> Basis | None:
    """None unless the columns are well conditioned, apart from any that prove to be aliased."""
    squares, own = np.diag(products)[ONE_AND_X], products[ONE_AND_X, ONE_AND_X]
    own = own if kept.all() else own[np.ix_(kept, kept)]
    bars = np.maximum(least, _SUSPECT * np.sqrt(squares))[kept]
    root, failed = lapack.dpotrf(own.T) if kept.any() else (own, 0)
    suspects, coordinates = np.zeros(len(kept), bool), np.zeros((len(own), 0))
    if failed or not (np.diag(root) > bars).all():
        root, sound = root_skipping(own, bars)
        suspects[kept] = ~sound
        root, coordinates = root[np.ix_(sound, sound)], root[np.ix_(sound, ~sound)]
        kept = kept & ~suspects
    inverse = _invert(root)
    inflation = (np.einsum("ij,ij->i", inverse, inverse) * squares[kept]).max(initial=1.0)
    if not inflation <= _MOST_INFLATION:
        return None
    aliased = ~kept & (np.arange(len(kept)) > 0)
    null, tested = _units(len(kept), aliased), suspects[aliased]
    if tested.any():
        # Cross products show only half the digits of what remains of a column, so look at the rows.
        null[np.ix_(kept, tested)] -= inverse @ coordinates
        remains = np.diag(gram(np.pad(null[:, tested], ((0, 1), (0, 0)))))
        if not (remains <= least[suspects] ** 2).all():
            return None
    effects = products[ONE_AND_X, Y][kept] @ inverse
    rss = max(products[Y, Y] - effects @ effects, 0.0)
    return _basis(kept, root, inverse, null, spread, effects, rss, inflation)


def cross_products(rows: Floats, transform: Floats | None) -> Floats:
    """What `decompose` asks for, where the rows are in memory."""
    turned = rows if transform is None else rows @ transform
    return turned.T @ turned


def _basis(
    kept: Mask,
    root: Floats,
    inverse: Floats,
    null: Floats,
    spread: Floats,
    effects: Floats,
    rss: float,
    inflation: float,
) -> Basis:
    whitener, remaining = inverse, np.zeros(len(kept))
    if not kept.all():
        whitener = np.zeros((len(kept), len(root)))
        whitener[kept] = inverse
    remaining[kept] = np.diag(root) / spread[kept]
    return Basis(kept, whitener, null, remaining, effects, float(rss), float(inflation))


def _units(size: int, which: Mask) -> Floats:
    return (np.arange(size)[:, None] == np.flatnonzero(which)).astype(np.float64)


def _invert(root: Floats) -> Floats:
    return lapack.dtrtri(root)[0] if len(root) else root


def _accurate_root(gram: Callable[[Floats | None], Floats], products: Floats, used: Mask) -> Floats:
    """S with SᵀS = products on the used columns, with as many digits as QR would give.

    This is Cholesky QR done twice, with eigenvectors in place of the triangular factors so that
    dependent columns do no harm: whiten roughly, take cross products again, and undo the whitening.
    """
    scale, values, vectors = _scaled_eigen(products[np.ix_(used, used)])
    lengths = np.sqrt(np.maximum(values, 1e-12 * values[-1]))
    transform = np.zeros((len(used), len(values)))
    transform[used] = vectors / lengths / scale[:, None]
    again_scale, again_values, again_vectors = _scaled_eigen(gram(transform))
    again = np.sqrt(np.maximum(again_values, 0.0))[:, None] * again_vectors.T * again_scale
    square_root = np.zeros((len(used), len(used)))
    square_root[: len(values), used] = (again * lengths) @ vectors.T * scale
    return square_root


def _scaled_eigen(products: Floats) -> tuple[Floats, Floats, Floats]:
    scale = np.sqrt(np.maximum(np.diag(products), np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(products / scale / scale[:, None])
    return scale, values, vectors


def without_aliased(square_root: Floats, kept: Mask, least: Floats) -> Floats:
    """The triangular factor of the kept columns and y. Clears `kept` where too little remains."""
    triangle = qr(square_root[:, np.append(kept, True)], mode="r")[0]
    triangle = triangle[: triangle.shape[1]]
    position = 0
    for column in np.flatnonzero(kept):
        if abs(triangle[position, position]) > least[column]:
            position += 1
        else:
            kept[column] = False
            _, triangle = qr_delete(np.eye(len(triangle)), triangle, position, which="col")
    triangle[:position] *= np.sign(np.diag(triangle)[:position])[:, None]
    return triangle
