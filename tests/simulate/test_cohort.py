import numpy as np
import pytest
from scipy.stats import norm

from bayesmr.errors import InputError
from bayesmr.genotypes.io.sources import open_genotypes
from bayesmr.simulate.cohort import simulate_cohort


def test_the_trait_follows_from_the_genotypes(tmp_path):
    cohort = simulate_cohort(4000, 1005, h2=0.3, random_seed=1)
    cohort.write(tmp_path / "c")
    dosages = open_genotypes(tmp_path / "c").dosages()
    assert np.ptp(dosages @ cohort.effects - cohort.genetic_value) < 1e-6
    assert cohort.genetic_value.var() == pytest.approx(0.3, abs=0.03)
    assert cohort.phenotype.var() == pytest.approx(1, abs=0.08)
    neighbours = np.diagonal(np.corrcoef(dosages.T), 1)
    within = np.arange(1004) % 10 != 9
    assert abs(neighbours[within] - 0.8).max() < 0.08
    assert abs(neighbours[~within]).max() < 0.08


@pytest.mark.parametrize("prevalence", [0.9, 0.5, 0.1, 0.001])
def test_ascertainment_matches_the_threshold_model(prevalence):
    cohort = simulate_cohort(6000, 5000, h2=0.5, prevalence=prevalence, random_seed=2)
    threshold = norm.isf(prevalence)
    for status, mean in ((1, norm.pdf(threshold) / prevalence), (0, -norm.pdf(threshold) / (1 - prevalence))):
        values = cohort.genetic_value[cohort.phenotype == status]
        assert len(values) == 3000
        assert values.mean() == pytest.approx(0.5 * mean, abs=0.05)
        assert values.var() == pytest.approx(0.5 * (1 - 0.5 * mean * (mean - threshold)), rel=0.1)


def test_artefacts_change_only_cases_at_the_planted_snps():
    options = {"prevalence": 0.1, "missing": 0.01, "random_seed": 3}
    clean = simulate_cohort(400, 300, **options).genotypes.dosages()
    faulty = simulate_cohort(400, 300, dropout_snps=5, miscalled_snps=5, **options)
    people, snps = np.nonzero(np.nan_to_num(faulty.genotypes.dosages(), nan=9) != np.nan_to_num(clean, nan=9))
    assert set(snps) == {*faulty.dropout_snps, *faulty.miscalled_snps}
    assert (faulty.phenotype.to_numpy()[people] == 1).all()
    assert np.isnan(clean).mean() == pytest.approx(0.01, abs=0.002)


@pytest.mark.parametrize("options", [{"h2": 1.5}, {"prevalence": 0}, {"dropout_snps": 99}, {"people": 10**12}])
def test_bad_settings(options):
    with pytest.raises(InputError):
        simulate_cohort(**{"people": 10, "snps": 10} | options)
