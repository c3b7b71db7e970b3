"""The tables that a comparison draws from a simulation, one for each repeat."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from keyrows.studies.simulation import Simulation

IN_MEMORY_CELLS = 1 << 28  # a larger table goes to a temporary file


def table_of(simulation: Simulation, seed: int) -> Simulation:
    """The table that `compare` draws for the runs of this seed."""
    return replace(simulation, seed=seed_of(simulation.seed, seed))


def seed_of(*parts: int | str) -> int:
    """A seed made from the parts. Different parts give unrelated random numbers."""
    return int(np.random.SeedSequence(list(repr(parts).encode())).generate_state(1)[0])


@contextmanager
def drawn(simulation: Simulation) -> Iterator[pd.DataFrame | Path]:
    """The table as data for `fit`, which lasts as long as the `with` block."""
    if simulation.n * simulation.p <= IN_MEMORY_CELLS:
        yield frame_of(simulation)
        return
    with TemporaryDirectory(prefix="keyrows-") as folder:
        simulation.write(path := Path(folder) / "simulated.parquet")
        yield path


def frame_of(simulation: Simulation) -> pd.DataFrame:
    x, y = simulation.arrays()
    frame = pd.DataFrame(x, columns=simulation.columns, copy=False)
    frame["y"] = y
    return frame
