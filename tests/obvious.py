"""Slow and obvious versions of the methods, to test the fast ones against."""

import numpy as np

from keyrows.hashing import stream, uniforms


def tie_hashes(n, seed):
    return uniforms(stream(seed, "ties"), np.arange(n))


def complete(X):
    return np.flatnonzero(~np.isnan(X).any(axis=1))


def ssda(X, k, seed=0):
    rows = complete(X)
    Z = X[rows][:, np.ptp(X[rows], axis=0) > 0].astype(np.longdouble)
    distance = (((Z - Z.mean(axis=0)) / Z.std(axis=0, ddof=1)) ** 2).sum(axis=1)
    tied = np.array([float(f"{value:.10g}") for value in distance])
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
