"""Draws the subsamples, and counts the lassos' votes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from keyrows import progress
from keyrows.arrays import Ints, Mask
from keyrows.hashing import draw_rows, stream
from keyrows.reductions.rows import Rows
from keyrows.scratch import Scratch
from keyrows.screening.lasso import Vote, lasso_vote
from keyrows.table.table import Table

_ENOUGH_USABLE = 0.9  # of a subsample's rows; with fewer, larger subsamples are drawn


@dataclass(frozen=True)
class Ballot:
    votes: Ints  # for each term
    subsamples: int
    unconverged: int
    met_unusable_rows: bool


def hold_vote(
    table: Table, count: int, size: int, forced: Mask, rule: str, seed: int, all_usable: bool
) -> Ballot:
    """`count` lassos, each on about `size` usable rows drawn with replacement.

    If the rows are known to be `all_usable`, the subsamples are not searched for others.
    """

    def usable(rows: Rows) -> Rows:
        return rows if all_usable else rows.usable()

    def draws(number: int, length: int) -> Ints:
        return np.sort(draw_rows(stream(seed, f"subsample {number}"), length, table.size))

    def gathered(length: int) -> tuple[list[Ints], Callable[[Ints], Rows]]:
        subsamples = [draws(number, length) for number in range(count)]
        return subsamples, table.taker(np.concatenate(subsamples))

    # A table in memory is read whole only if a subsample shows that some rows are unusable.
    subsamples, take = gathered(min(size, table.size))
    if len(usable(take(subsamples[0]))) < _ENOUGH_USABLE * len(subsamples[0]):
        present = table.counts.usable
        subsamples, take = gathered(math.ceil(min(size, present) * table.size / present))

    terms, scratch = table.design.term_of_column, Scratch()
    with progress.task("Voting", count) as advance:

        def vote(subsample: Ints) -> tuple[Vote, bool]:
            rows = usable(take(subsample))
            result = Vote(forced, converged=True)
            if len(rows) > 1:
                data = rows.x, rows.response, rows.weights
                result = lasso_vote(*data, terms, forced, rule, table.intercept, scratch)
            advance(1)
            return result, len(rows) == len(subsample)

        results = table.engine.in_process.map(vote, subsamples)
    if incomplete := not all(complete for _, complete in results):
        table.validate()  # what was left out may be a fault, and not just missing
    votes = np.sum([vote.terms for vote, _ in results], axis=0)
    return Ballot(votes, count, sum(not vote.converged for vote, _ in results), incomplete)
