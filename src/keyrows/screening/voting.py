"""Draws the subsamples, and counts the lassos' votes."""

import math
from dataclasses import dataclass

import numpy as np

from keyrows import progress
from keyrows.arrays import Ints, Mask
from keyrows.design.table import Table
from keyrows.hashing import draw_rows, stream
from keyrows.screening.lasso import Vote, lasso_vote

_ENOUGH_USABLE = 0.9
_LARGE_BLOCK = 30 << 20


@dataclass(frozen=True)
class Ballot:
    votes: Ints
    subsamples: int
    unconverged: int


def hold_vote(table: Table, count: int, size: int, forced: Mask, rule: str, seed: int) -> Ballot:
    """`count` lassos, each on about `size` usable rows drawn with replacement."""

    def draws(number: int, length: int) -> Ints:
        return np.sort(draw_rows(stream(seed, f"subsample {number}"), length, table.size))

    def gathered(length: int) -> list[Ints]:
        subsamples = [draws(number, length) for number in range(count)]
        table.request(np.concatenate(subsamples))
        table.fetch_requested()
        return subsamples

    # A table in memory is read whole only if a subsample shows that some rows are unusable.
    subsamples = gathered(min(size, table.size))
    if len(table.take(subsamples[0]).usable()) < _ENOUGH_USABLE * len(subsamples[0]):
        usable = table.counts.usable
        subsamples = gathered(math.ceil(min(size, usable) * table.size / usable))

    # Once it has freed a large block, glibc keeps smaller ones for reuse. Otherwise each lasso's
    # arrays are fresh pages, and faulting them in is a quarter of its time.
    np.empty(_LARGE_BLOCK, np.uint8)
    with progress.task("Voting", count) as advance:

        def vote(subsample: Ints) -> tuple[Vote, bool]:
            rows = table.take(subsample).usable()
            assert rows.y is not None
            terms, result = table.design.term_of_column, Vote(forced, True)
            if len(rows) > 1:
                result = lasso_vote(
                    rows.x, rows.y, rows.weights, terms, forced, rule, table.intercept
                )
            advance(1)
            return result, len(rows) == len(subsample)

        results = table.engine.nearby.map(vote, subsamples)
    if not all(complete for _, complete in results):
        table.validate()  # what was left out may be a fault, and not just missing
    votes = np.sum([vote.terms for vote, _ in results], axis=0)
    return Ballot(votes, count, sum(not vote.converged for vote, _ in results))
