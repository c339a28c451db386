import numpy as np
import pandas as pd
import pytest

from bayesmr.heritability.animal import screens as screen
from bayesmr.heritability.animal.screens import screen_traits


@pytest.fixture(scope="module")
def traits(small):
    noise = np.random.default_rng(0).standard_normal((300, 10))
    table = pd.DataFrame(noise, small.trait.index).add(small.trait, axis=0).add_prefix("t")
    return table.assign(t3=table.t3.iloc[40:], t6=1.0)


@pytest.fixture(scope="module")
def results(small, traits):
    return screen_traits(small.grm, traits)


def test_results_do_not_depend_on_workers_or_a_cluster(small, traits, results):
    distributed = pytest.importorskip("distributed")
    assert list(results.index[results.error != ""]) == ["t6"] and results.r_hat.max() < 1.01
    pd.testing.assert_frame_equal(screen_traits(small.grm, traits, workers=2), results, check_exact=True)
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster:
        remote = screen_traits(small.grm, traits, scheduler=cluster.scheduler_address)
    pd.testing.assert_frame_equal(remote, results, check_exact=True)


def test_a_stopped_screen_resumes_and_refits_only_what_changed(small, traits, results, tmp_path, monkeypatch):
    fitted, fit_row, log = [], screen._fit_row, tmp_path / "log"

    def counting(sampling, backend, job):
        fitted.append(job)
        if len(fitted) == 5:
            raise KeyboardInterrupt
        return fit_row(sampling, backend, job)

    monkeypatch.setattr(screen, "_fit_row", counting)
    with pytest.raises(KeyboardInterrupt):
        screen_traits(small.grm, traits, checkpoint=log)
    pd.testing.assert_frame_equal(screen_traits(small.grm, traits, checkpoint=log), results, check_exact=True)
    assert len(fitted) == 10
    screen_traits(small.grm, traits.assign(t0=traits.t0**2), checkpoint=log)
    assert len(fitted) == 11
    screen_traits(small.grm, traits, covariates=small.covariates, checkpoint=log)
    assert len(fitted) == 20
