import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import keyrows as kr
from keyrows.engines.threads import Threads


def test_an_error_stops_the_other_threads():
    started = []

    def work(item):
        started.append(item)
        if item == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Threads(2).map(work, range(10**6))
    assert len(started) < 10**6


def test_calls_may_overlap_and_leave_blas_as_it_was():
    X, y = kr.simulate(30_000, 8)
    expected = kr.fit(X, y, 200).params
    with threadpool_limits(2, "blas"):
        results = Threads(4).map(lambda _: kr.fit(X, y, 200).params, range(12))
        assert {
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        } == {2}
    assert all(np.allclose(params, expected, rtol=1e-12) for params in results)
