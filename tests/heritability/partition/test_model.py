import numpy as np
import pytest
from scipy import linalg, optimize

from bayesmr.errors import InputError
from bayesmr.genotypes.grm.files import write_grm
from bayesmr.genotypes.grm.partitions import partition_grms
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.partition.model import PartitionModel
from bayesmr.registry import load
from bayesmr.simulate.cohort import simulate_cohort


@pytest.fixture(scope="module")
def halves(small):
    return partition_grms(small.genotypes, np.where(np.arange(660) < 220, "first", "rest"))


@pytest.fixture(scope="module")
def status(small):
    return (small.trait > small.trait.median()).astype(int)


def test_partitioned_reml_maximises_the_dense_likelihood(small, halves, dense_reml):
    fit = PartitionModel(halves, small.trait, covariates=small.covariates).mle()
    matrices = np.array([*(grm.matrix for grm in halves.values()), np.eye(300)], dtype=float)

    def covariance(variances):
        return np.tensordot(variances, matrices, 1)

    trait = small.trait.to_numpy()
    best = optimize.minimize(
        lambda v: -dense_reml(covariance(v), small.design, trait), [0.3] * 3, bounds=[(0.01, 2)] * 3
    )
    np.testing.assert_allclose(fit.tables["gcta"].Variance[:3], best.x, atol=2e-4)
    assert fit.details["log_likelihood"] == pytest.approx(-best.fun, abs=1e-4)
    inverse = np.linalg.inv(covariance(best.x))
    effects = np.linalg.solve(small.design.T @ inverse @ small.design, small.design.T @ inverse @ trait)
    np.testing.assert_allclose(fit.fixed_effects.estimate, effects, atol=2e-3)
    blups = best.x[0] * matrices[0] @ inverse @ (trait - small.design @ effects)
    np.testing.assert_allclose(fit.genetic_values["genetic_value[first]"], blups, atol=0.01)
    assert fit.estimates.estimate[["h2[first]", "h2[rest]"]].sum() == pytest.approx(fit.estimates.estimate.h2)
    assert fit.dropped.empty


def test_partitioned_posterior_matches_quadrature_of_the_dense_likelihood(halves, status, tmp_path):
    fit = PartitionModel(halves, status, prevalence=0.5).sample(random_seed=1)
    contrasts = linalg.null_space(np.ones((1, 300)))
    first, rest = (contrasts.T @ grm.matrix @ contrasts / grm.matrix.diagonal().mean() for grm in halves.values())
    grid, log_density = np.linspace(0, 1, 61)[1::2], []
    for share in grid:
        values, vectors = np.linalg.eigh(share * first + (1 - share) * rest)
        relative, squares = 1 + np.outer(grid, values - 1), (vectors.T @ contrasts.T @ status.to_numpy()) ** 2
        log_density.append(-0.5 * (np.log(relative).sum(axis=1) + 299 * np.log((squares / relative).sum(axis=1))))
    snps = [grm.snps for grm in halves.values()]
    mass = np.exp(log_density - np.max(log_density)) / (snps[0] * (1 - grid) + snps[1] * grid)[:, None] ** 2
    for draws, values in ((fit.draws["h2"], grid[None]), (fit.draws["h2_part"][..., 0], np.outer(grid, grid))):
        mean = (mass * values).sum() / mass.sum()
        sd = np.sqrt((mass * (values - mean) ** 2).sum() / mass.sum())
        assert abs(draws.mean() - mean) < 0.12 * sd and draws.std() == pytest.approx(sd, rel=0.08)
    assert fit.diagnostics.ok and fit.details["expansion_error"] < 0.1
    np.testing.assert_allclose(fit.draws["h2_liability_part"].sum(axis=-1), fit.draws["h2_liability"])
    fit.save(tmp_path / "fit.nc")
    assert str(load(tmp_path / "fit.nc")) == str(fit)


def test_22_chromosomes_in_few_people_are_corrected_by_the_exact_likelihood():
    cohort = simulate_cohort(300, 660, random_seed=11)
    status = (cohort.phenotype > 0).astype(int)
    model = PartitionModel(partition_grms(cohort.genotypes), status, prevalence=0.5)
    fit = model.sample(draws=300, tune=200, chains=2, retries=0)
    whole = AnimalModel(cohort.genotypes, status, prevalence=0.5, weights="equal").sample().estimates
    assert len(fit.tables["partition"].loc["h2"]) == 22 and fit.draws.settings["kept_by_exact_likelihood"] > 100
    for name in ("h2", "h2_liability"):
        assert abs(fit.estimates.estimate[name] - whole.estimate[name]) < 0.75 * whole.se[name]


def test_partition_depends_on_no_unit_or_order(small, halves):
    fit = PartitionModel(halves, small.trait).mle()
    shuffled = {name: grm.subset(np.random.default_rng(len(name)).permutation(300)) for name, grm in halves.items()}
    again = PartitionModel(dict(reversed(shuffled.items())), 1e5 * small.trait + 1e9).mle()
    shares = ["h2", "h2[first]", "h2[rest]"]
    np.testing.assert_allclose(again.estimates.loc[shares], fit.estimates.loc[shares], atol=1e-3)


def test_grms_that_repeat_each_other_are_refused(small):
    with pytest.raises(InputError, match="can't be told apart"):
        PartitionModel([small.grm, small.grm], small.trait).mle()
    with pytest.raises(InputError, match="2 to 40"):
        PartitionModel([small.grm] * 41, small.trait)


def test_partition_from_the_command_line(small, halves, run, save, tmp_path):
    for name, grm in halves.items():
        write_grm(grm.subset(np.arange(len(name), 300)), tmp_path / name)
    (tmp_path / "list").write_text("first\nrest\n")
    common = ["h2", "--pheno", save("y", small.trait), "--mle", "--json"]
    (listed,) = run(*common, "--mgrm", tmp_path / "list").records
    assert listed == run(*common, "--grm", tmp_path / "first", "--grm", tmp_path / "rest").records[0]
    assert listed["n"] == 295 and "h2[first]" in listed["estimates"]
    assert "h2[maf0.3-0.4]" in run(*common, "--bfile", small.bfile, "--partition", "maf").records[0]["estimates"]
