"""Kernels take addresses, so the copy of a strided array must last until they have read it."""

import weakref

import numpy as np
import obvious
import pytest
from numpy.testing import assert_allclose

import keyrows as kr
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.products import add_scores
from keyrows.reductions.rules import LINEAR, Rule


@pytest.fixture(params=[2, -1])
def strided(request, monkeypatch):
    """An array whose copies turn to NaN when they are freed."""
    take = Matrix.take

    def spoilt_when_freed(matrix, positions, out=None):
        cells = take(matrix, positions, out)
        if out is None and len(positions) == matrix.size:
            weakref.finalize(view := cells[:], cells.fill, np.nan)
            return view
        return cells

    monkeypatch.setattr(Matrix, "take", spoilt_when_freed)
    return np.random.default_rng(0).normal(size=(403, 6))[:, :: request.param]


def test_clustered_errors(strided):
    y, groups = np.random.default_rng(1).normal(size=403), np.arange(403) % 9
    covariance, _ = obvious.bell_mccaffrey(obvious.with_ones(strided), y, groups)
    assert_allclose(kr.fit(strided, y, clusters=groups).bse, np.sqrt(np.diag(covariance)), 1e-8)


def test_scores(strided):
    slopes, scores = np.arange(strided.shape[1], dtype=float), np.zeros(403)
    add_scores(Matrix.of(strided), Rule(LINEAR, 0 * slopes, slopes), scores)
    assert_allclose(scores, strided @ slopes)
