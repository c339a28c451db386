import numpy as np
import psutil
import pytest

from bayesmr.genotypes.grm import compute
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.grm.implicit import implicit_grm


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
    expected, block_sums, marker = compute_grm(bfile), compute.block_sums, tmp_path / "killed"

    def die_once(block):
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return block_sums(block)
        psutil.Process().kill()

    monkeypatch.setattr(compute, "block_sums", die_once)
    np.testing.assert_array_equal(compute_grm(bfile, scheduler=client).matrix, expected.matrix)
    assert marker.exists()
