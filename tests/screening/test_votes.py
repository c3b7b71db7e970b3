import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keyrows.screening.votes import default_subsample_size, upper_group


def spread_within(votes, mask):
    return sum(group.var() * len(group) for group in (votes[mask], votes[~mask]))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 50), max_size=8).filter(lambda votes: len(set(votes)) > 1))
def test_no_partition_is_better(votes):
    votes = np.array(votes)
    upper, cut = upper_group(votes)
    masks = map(np.array, itertools.product([False, True], repeat=len(votes)))
    least = min(spread_within(votes, mask) for mask in masks if 0 < mask.sum() < len(votes))
    assert spread_within(votes, upper) == pytest.approx(least)
    assert votes[~upper].max() < cut < votes[upper].min()


@pytest.mark.parametrize(
    ("votes", "expected"),
    [
        ([], []),
        ([0, 0], [False, False]),
        ([7, 7], [True, True]),
        ([50], [True]),
        ([0, 25, 50], [False, True, True]),
    ],
)
def test_equal_counts_and_equal_splits(votes, expected):
    votes = np.array(votes, dtype=np.int64)
    upper, cut = upper_group(votes)
    assert upper.tolist() == (votes > cut).tolist() == expected


def test_default_subsample_size():
    assert [default_subsample_size(p) for p in (1, 909, 910, 1050)] == [1000, 1000, 1001, 1155]
