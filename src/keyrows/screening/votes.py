"""From counts of votes to a choice of terms (Zheng 2017, Algorithm 2)."""

import numpy as np

from keyrows.arrays import Ints, Mask


def default_subsample_size(columns: int) -> int:
    """Rows in each subsample: max(1000, 1.1 · columns), rounded up."""
    return max(1000, -(-11 * columns // 10))


def upper_group(votes: Ints) -> tuple[Mask, float]:
    """Split the counts by exact 2-means. Return the upper group, which is `votes > cut`, and cut.

    The split minimises the sum of squared distances to the two groups' means, and the cut lies
    midway between those means. Of equally good splits, the one that keeps most is taken. Equal
    counts cannot be split: all are kept unless they are zero, and the cut is half the count.
    """
    counts, repeats = np.unique(votes, return_counts=True)
    if len(counts) < 2:
        cut = float(counts.sum()) / 2
        return votes > cut, cut
    lower_size = np.cumsum(repeats)[:-1]
    lower_sum = np.cumsum(counts * repeats)[:-1]
    upper_size = len(votes) - lower_size
    lower_mean, upper_mean = lower_sum / lower_size, (votes.sum() - lower_sum) / upper_size
    # The least spread within the groups is the most spread between them.
    between = lower_size * upper_size * (upper_mean - lower_mean) ** 2
    best = np.argmax(between >= between.max() * (1 - 1e-12))
    cut = float(lower_mean[best] + upper_mean[best]) / 2
    return votes > cut, cut
