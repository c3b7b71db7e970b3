"""The keywords that say how to read and weigh the data, which every entry point takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from keyrows.arguments import whole_number
from keyrows.engines.base import Engine
from keyrows.engines.threads import Threads
from keyrows.errors import OptionError
from keyrows.sources.base import is_dask
from keyrows.sources.text_format import TextFormat


@dataclass(frozen=True, kw_only=True, eq=False)
class DataOptions:
    """As the user gave them. `fit` says what each means."""

    where: Any = None
    weights: Any = None
    sampling_weights: Any = None
    frequency_weights: Any = None
    clusters: Any = None
    text: TextFormat | None = None
    threads: int | None = None
    client: Any = None

    @property
    def cluster_columns(self) -> list[Any]:
        """A name or values for each of the ways in which the rows are clustered."""
        given = self.clusters
        if isinstance(given, pd.DataFrame):
            ways = [column for _, column in given.items()]
        elif isinstance(given, np.ndarray) and given.ndim == 2:
            ways = list(given.T)
        elif isinstance(given, list | tuple) and _are_columns(given):
            ways = list(given)
        else:
            ways = [] if given is None else [given]
        if len(ways) > 2:
            raise OptionError(f"Errors can be clustered in one way or two, not {len(ways)}.")
        return ways

    def engine_for(self, data: Any) -> Engine:
        threads = Threads(None if self.threads is None else whole_number("threads", self.threads))
        if self.client is None and not is_dask(data):
            return threads
        from keyrows.engines.cluster import Cluster

        return Cluster(self.client, threads)


def _are_columns(given: Sequence[Any]) -> bool:
    """Whether a list holds a few names or vectors, rather than a label for each row."""
    names = [own for own in given if isinstance(own, str)]
    if not 0 < len(given) <= 3 or not all(
        isinstance(own, str) or np.iterable(own) for own in given
    ):
        return False
    if len(set(names)) < len(names) == len(given) == 2:
        raise OptionError(f"The clusters name the column {names[0]!r} twice.")
    return len(set(names)) == len(names)
