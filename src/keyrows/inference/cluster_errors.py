"""The sandwich for errors that are correlated within clusters, one way or two."""

from __future__ import annotations

import numpy as np

from keyrows.arrays import Floats
from keyrows.errors import DataError
from keyrows.inference.cluster_correction import corrected_middle, most_matrices, whitened_squares
from keyrows.inference.cluster_sums import ClusterSums, Grouping
from keyrows.inference.scores import Middle, Scores
from keyrows.models.absorbed import Absorbed
from keyrows.table.table import Table


class OneClusterError(DataError):
    """All of the fitted rows are in one cluster, so clustered errors cannot be estimated."""


def cluster_middle(
    table: Table, scores: Scores, contrasts: Floats | None, absorbed: Absorbed | None = None
) -> tuple[Middle, list[Floats], dict[str, int]]:
    """The middle; for two ways, the meat of each alone; and how many clusters each column has.

    With `contrasts` it is CR2, and otherwise the plain sum times G/(G - 1) · (n - 1)/(n - q).
    Two ways give the sum of the two, less the plain sum over their intersections (Cameron, Gelbach
    and Miller 2011), and the lesser of their degrees of freedom.
    """
    columns, rank, scores = table.design.clusters, scores.rank, scores.for_codes(table)
    groupings = [Grouping((name,), contrasts is not None) for name in columns]
    groupings += [Grouping(columns, False)] * (len(columns) > 1)
    most = most_matrices(rank)
    contrasts = np.zeros((0, rank)) if contrasts is None else contrasts
    sums = ClusterSums(scores, groupings, contrasts, most, table.coded)
    totals = table.scan(sums)
    counts = {name: own.numbering.count for name, own in zip(columns, totals, strict=False)}
    if lone := [name for name, count in counts.items() if count < 2]:
        raise OneClusterError(
            f"Clustered errors need at least two clusters, and {lone[0]} has one."
        )

    rows, middles = table.moments.observations, []
    for grouping, own in zip(groupings, totals, strict=True):
        if grouping.detailed:
            middles.append(corrected_middle(table, sums, grouping, own, absorbed))
            continue
        count, spent = own.numbering.count, rank
        if absorbed and groupings[0].detailed:  # the intersections, which all these effects span
            spent += min(1 + sum(map(absorbed.across, columns)), absorbed.rank)
        elif absorbed:  # as in fixest, which also takes the lesser count in every part
            count, spent = min(counts.values()), rank + 1 + absorbed.not_nested()
        factor = count / (count - 1) * (rows - 1) / (rows - spent)
        middles.append(
            Middle(factor * whitened_squares(own.scores, scores, table.engine), np.zeros((0, rank)))
        )
    first, *others = middles
    if not others:
        return first, [], counts
    second, both = others
    df = None if first.df is None or second.df is None else np.minimum(first.df, second.df)
    unseen = np.vstack([first.unseen, second.unseen])
    middle = Middle(first.meat + second.meat - both.meat, unseen, df)
    return middle, [first.meat, second.meat], counts
