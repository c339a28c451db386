import numpy as np
import pytest

from bayesmr.errors import InputError
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.grm.implicit import implicit_grm
from bayesmr.genotypes.grm.pca import principal_components
from bayesmr.genotypes.io.sources import open_genotypes
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.cohort import routes
from bayesmr.simulate.cohort import simulate_cohort


def test_genotypes_give_the_grms_answer_without_forming_it(monkeypatch):
    cohort = simulate_cohort(800, 2000, h2=0.4, prevalence=0.02, missing=0.01, random_seed=4)
    options = {"covariates": np.random.default_rng(0).standard_normal((800, 3)), "prevalence": 0.02}
    with_grm = AnimalModel(cohort.genotypes, cohort.phenotype.iloc[30:], **options).mle()
    monkeypatch.setattr(routes, "MOST_PEOPLE_FOR_GRM", 100)
    without = AnimalModel(cohort.genotypes, cohort.phenotype.iloc[30:], **options).mle()
    assert with_grm.details["from_grm"] and not without.details["from_grm"] and without.n == 770
    assert (abs(without.estimates - with_grm.estimates).max(axis=1) / with_grm.estimates.se).max() < 0.1
    with pytest.raises(InputError, match="need a GRM"):
        AnimalModel(routes.DeferredGRM(cohort.genotypes, "genotypes"), cohort.phenotype, adjust=True).mle()


def test_a_few_phenotyped_among_many_genotyped_get_their_own_grm(small, monkeypatch):
    monkeypatch.setattr(routes, "MOST_PEOPLE_FOR_GRM", 250)
    assert AnimalModel(small.bfile, small.trait.iloc[:200]).mle().details["from_grm"]


def test_pcs_are_the_grms_components_as_covariates(small):
    given = AnimalModel(small.grm, small.trait, covariates=principal_components(small.grm, 5).scores).mle()
    np.testing.assert_allclose(AnimalModel(small.bfile, small.trait, pcs=5).mle().estimates, given.estimates, rtol=1e-4)


def test_ancestry_is_found_and_allowed_for_without_a_grm():
    rng = np.random.default_rng(3)
    population = np.arange(900) % 3
    frequencies = np.clip(rng.uniform(0.2, 0.8, 1500) + rng.normal(0, 0.06, (3, 1500)), 0.02, 0.98)
    genotypes = open_genotypes(rng.binomial(2, frequencies[population]).astype(float))
    exact, found = (principal_components(each(genotypes), 2) for each in (compute_grm, implicit_grm))
    np.testing.assert_allclose(found.scores, exact.scores, atol=1e-3)
    trait = population + rng.standard_normal(900)
    with_grm, without = (
        AnimalModel(routes.DeferredGRM(genotypes, route), trait, pcs=2).mle().estimates.loc["h2"]
        for route in ("grm", "genotypes")
    )
    assert abs(without - with_grm).max() < 0.1 * with_grm.se


def test_a_cluster_gives_the_same_answer(small, run):
    distributed = pytest.importorskip("distributed")
    common = ["h2", "--bfile", small.bfile, "--pheno", f"{small.bfile}.phen", "--route", "genotypes", "--mle", "--json"]
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        (remote,) = run(*common, "--scheduler", cluster.scheduler_address).records
    assert remote["estimates"]["h2"] == pytest.approx(run(*common).records[0]["estimates"]["h2"], abs=1e-5)
