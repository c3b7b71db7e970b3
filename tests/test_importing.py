import gc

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
