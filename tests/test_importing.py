import gc
import subprocess
import sys
from pathlib import Path

import pytest

from keyrows.importing import import_quickly, with_roomy_stack


@pytest.mark.parametrize("collecting", [True, False])
def test_the_garbage_collector_is_left_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        assert import_quickly("json").loads("1") == 1
        with pytest.raises(ModuleNotFoundError):
            import_quickly("keyrows.absent")
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_calls_may_nest_beyond_the_room_that_was_made():
    def depth(left):
        return with_roomy_stack(lambda: depth(left - 1) + 1) if left else 0

    assert depth(50) == 50


def test_a_plain_fit_imports_only_what_it_uses():
    diamonds = Path(__file__).parents[1] / "examples" / "diamonds.parquet"
    words = ["-m", "keyrows", "fit", diamonds, "-f", "log(price) ~ log(carat) + cut", "-k", "1000"]
    for _ in range(2):  # the first run may have to compile
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *words], capture_output=True, text=True, check=True
        )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert {"numba", "keyrows.methods.spread"} <= imported
    libraries = {"matplotlib", "msgspec", "polars", "rich", "scipy.stats"}
    own = {"absorbing.within", "api.plots", "api.prediction", "measuring.study", "screening"}
    unused = {*libraries, "numba.np.arrayobj", *(f"keyrows.{name}" for name in own)}
    assert not unused & imported
