"""Slow and obvious versions of the methods, to test the fast ones against."""

import math

import numpy as np

from keyrows.hashing import round_bits, stream, uniforms


def tie_hashes(n, seed):
    return uniforms(stream(seed, "ties"), np.arange(n))


def complete(X):
    return np.flatnonzero(~np.isnan(X).any(axis=1))


def ssda(X, k, seed=0):
    rows = complete(X)
    Z = X[rows][:, np.ptp(X[rows], axis=0) > 0].astype(np.longdouble)
    distance = (((Z - Z.mean(axis=0)) / Z.std(axis=0, ddof=1)) ** 2).sum(axis=1)
    tied = significant(distance)
    return np.sort(rows[np.lexsort((tie_hashes(len(X), seed)[rows], -tied))[:k]])


def iboss(X, k, seed=0):
    p, hashes, free, taken = X.shape[1], tie_hashes(len(X), seed), list(complete(X)), []
    r, remainder = divmod(k, 2 * p)
    for j in range(p):
        for sign, quota in ((1, r + (p + j < remainder)), (-1, r + (j < remainder))):
            free.sort(key=lambda i, j=j, sign=sign: (sign * X[i, j], hashes[i]))
            taken, free = taken + free[:quota], free[quota:]
    return np.sort(taken)


def independent_tails(X, k, seed=0):
    r, hashes, taken = -(-k // (2 * X.shape[1])), tie_hashes(len(X), seed), set()
    for column in X.T:
        rows = np.flatnonzero(~np.isnan(column))
        for sign in (1, -1):
            taken.update(rows[np.lexsort((hashes[rows], sign * column[rows]))[:r]])
    return np.array(sorted(taken))


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def leverage(X):
    return (np.linalg.qr(with_ones(X))[0] ** 2).sum(axis=1)


def significant(values):
    """Rounded, so that values which differ only by their arithmetic tie."""
    return np.array([float(f"{value:.10g}") for value in values])


def levss(X, k, seed=0, weights=None):
    rows = complete(X)
    Z = with_ones(X[rows]) * (1 if weights is None else np.sqrt(weights[rows, None]))
    u, singular, _ = np.linalg.svd(Z / np.abs(Z).max(axis=0).clip(1e-300), full_matrices=False)
    h = significant((u[:, singular > 1e-10 * singular[0]] ** 2).sum(axis=1))
    return np.sort(rows[np.lexsort((tie_hashes(len(X), seed)[rows], -h))[:k]])


def oss(X, k, seed=0, pool=None):
    rows, hashes = complete(X), tie_hashes(len(X), seed)
    varying = X[:, np.ptp(X[rows], axis=0) > 0]
    low, high = varying[rows].min(axis=0), varying[rows].max(axis=0)
    Z = 2 * (varying - low) / (high - low) - 1
    p, signs, norms = Z.shape[1], np.sign(Z.round(9)), round_bits((Z**2).sum(axis=1), 32)
    rows = rows[np.lexsort((hashes[rows], -norms[rows]))][:pool]
    n, chosen, rows, loss = len(rows), [rows[0]], rows[1:], np.zeros(len(X))
    for i in range(2, min(k, n) + 1):
        matching = (signs[rows] == signs[chosen[-1]]).sum(axis=1)
        loss[rows] += (p - norms[rows] / 2 - norms[chosen[-1]] / 2 + matching) ** 2
        rows = rows[np.lexsort((hashes[rows], loss[rows]))]
        chosen.append(rows[0])
        kept = n / i if n >= k**2 else n / i ** (math.log(n) / math.log(k) - 1)
        rows = rows[1:][: int(kept)]
    return np.sort(chosen)


def bell_mccaffrey(X, y, groups):
    """CR2 and its degrees of freedom as the paper defines them, with matrices of side n."""
    bread = np.linalg.inv(X.T @ X)
    annihilator = np.eye(len(X)) - X @ bread @ X.T
    scores, terms = [], []
    for group in np.unique(groups):
        own = groups == group
        values, vectors = np.linalg.eigh(annihilator[np.ix_(own, own)])
        seen = values > 1e-9
        adjusted = vectors[:, seen] / np.sqrt(values[seen]) @ vectors[:, seen].T @ X[own] @ bread
        scores.append((annihilator @ y)[own] @ adjusted)
        terms.append(annihilator[:, own] @ adjusted)
    scores, terms = np.array(scores), np.array(terms)
    omegas = np.einsum("gnj,hnj->jgh", terms, terms, optimize=True)
    return scores.T @ scores, np.einsum("jgg->j", omegas) ** 2 / (omegas**2).sum(axis=(1, 2))
