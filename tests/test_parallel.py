import math
import os
import socket
import time

import pytest

from bayesmr import parallel
from bayesmr.errors import FitError, InputError
from bayesmr.parallel import parallel_map


@pytest.mark.parametrize("options", [{"workers": 1}, {"workers": 3}, {"workers": 2, "processes": True}])
def test_each_item_comes_back_with_its_position(options):
    assert dict(parallel_map(math.factorial, iter(range(9)), **options)) == {n: math.factorial(n) for n in range(9)}


def test_results_come_as_they_finish_and_items_are_drawn_lazily():
    items = iter([0.3, *[0] * 99])
    results = parallel_map(time.sleep, items, workers=2)
    next(results)
    results.close()
    assert len(list(items)) > 90


def test_failures_reach_the_caller():
    with pytest.raises(ValueError, match="negative"):
        list(parallel_map(math.factorial, [1, -1], workers=2))
    with pytest.raises(FitError, match="worker process died"):
        list(parallel_map(os._exit, [1], workers=2, processes=True))


def test_an_address_where_no_scheduler_listens(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler"):
            list(parallel_map(abs, [1], scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}"))


def test_the_default_is_the_cores_that_a_quota_leaves(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # loky takes the least of this, the affinity and the quota.
    assert (parallel.local_workers(), parallel.local_workers(3)) == (1, 3)
