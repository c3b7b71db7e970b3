"""The keywords that say how to read and weigh the data, which every entry point takes."""

from dataclasses import dataclass
from typing import Any

from keyrows.arguments import whole_number
from keyrows.engines.base import Engine
from keyrows.engines.threads import Threads
from keyrows.sources.base import is_dask
from keyrows.sources.text_format import TextFormat


@dataclass(frozen=True, kw_only=True, eq=False)
class DataOptions:
    """As the user gave them. `fit` says what each means."""

    weights: Any = None
    sampling_weights: Any = None
    clusters: Any = None
    text: TextFormat | None = None
    threads: int | None = None
    client: Any = None

    def engine_for(self, data: Any) -> Engine:
        threads = Threads(None if self.threads is None else whole_number("threads", self.threads))
        if self.client is None and not is_dask(data):
            return threads
        from keyrows.engines.cluster import Cluster

        return Cluster(self.client, threads)
