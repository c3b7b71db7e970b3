"""Refuses a sample that shows separation by chance, where the whole table does not."""

import numpy as np

from keyrows.errors import RankError, listing
from keyrows.methods.separation import unbounded_in_sample_alone
from keyrows.models.base import Solution
from keyrows.table.sample import Sample
from keyrows.table.table import Table


def require_same_separation(table: Table, sample: Sample, solution: Solution) -> None:
    """Raise an error if the sample's solution lacks a finite estimate that the table has."""
    alone = unbounded_in_sample_alone(table, solution)[0]
    if terms := np.array(["Intercept", *table.design.names], dtype=object)[alone].tolist():
        other = "" if sample.method == "influence" else "the method influence, "
        raise RankError(
            f"The {len(sample):,} rows that {sample.method} chose give no finite estimate for "
            f"{listing(terms)}, though the whole table does: by chance, they predict the response "
            f"perfectly in some rows. Use {other}a larger k, or no k for the exact fit."
        )
