import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from keyrows.design import design
from keyrows.engines import base
from keyrows.methods import farthest
from keyrows.reductions import block
from keyrows.table import reader

settings.register_profile(
    "keyrows",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("keyrows")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def tables(shared):
    formulas = json.loads((shared / "formulas.json").read_text())
    return {name: (shared / f"{name}.parquet", formula) for name, formula in formulas.items()}


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes small tables take the paths of large ones: many blocks, threads, and no caching."""

    def use(rows):
        monkeypatch.setattr(block, "BLOCK_ROWS", rows)
        monkeypatch.setattr(design, "BLOCK_ROWS", rows)
        monkeypatch.setattr("keyrows.sources.base._PIECE_ROWS", rows)
        monkeypatch.setattr(reader, "RESIDENT_CELLS", 0)
        monkeypatch.setattr(reader, "RESIDENT_SHARE", 0)
        monkeypatch.setattr(base, "CELLS_PER_WORKER", 1)
        monkeypatch.setattr(farthest, "PILOT_CELLS", 0)

    return use
