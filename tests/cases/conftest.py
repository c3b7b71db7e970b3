import pytest
from containers import KINDS, as_kind


@pytest.fixture(params=KINDS)
def held(request, tmp_path):
    """Puts a frame into each container in turn."""
    return lambda frame, name="table": as_kind(frame, request.param, tmp_path, name)


@pytest.fixture(params=[(None, 1), (97, 3)], ids=["one block", "many blocks"])
def threads(request, small_blocks):
    rows, count = request.param
    if rows:
        small_blocks(rows)
    return count
