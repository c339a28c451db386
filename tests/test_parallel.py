import math
import os
import socket
import time

import numpy as np
import psutil
import pytest

from bayesmr import parallel
from bayesmr.errors import FitError, InputError
from bayesmr.genotypes.grm import compute as relationships
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.grm.implicit import implicit_grm
from bayesmr.parallel import parallel_map


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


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


def test_a_cluster_gives_the_same_grm_and_products(client, bfile, route):
    choices = {"remove": ["I5"], "exclude": ["rs7"]}
    here, there = compute_grm(bfile, **choices), compute_grm(bfile, scheduler=client.scheduler.address, **choices)
    np.testing.assert_array_equal(there.matrix, here.matrix)
    np.testing.assert_array_equal(there.pair_counts, here.pair_counts)
    vectors = np.random.default_rng(0).standard_normal((203, 2))
    np.testing.assert_allclose(
        implicit_grm(bfile, scheduler=client) @ vectors, implicit_grm(bfile) @ vectors, atol=1e-5
    )


def test_a_worker_killed_mid_run_loses_nothing(client, bfile, monkeypatch, tmp_path):
    expected, block_sums, marker = compute_grm(bfile), relationships.block_sums, tmp_path / "killed"

    def die_once(block):
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return block_sums(block)
        psutil.Process().kill()

    monkeypatch.setattr(relationships, "block_sums", die_once)
    np.testing.assert_array_equal(compute_grm(bfile, scheduler=client).matrix, expected.matrix)
    assert marker.exists()
