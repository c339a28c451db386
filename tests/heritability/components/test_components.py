"""Several GRMs, and two traits."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize

from bayesmr.errors import InputError
from bayesmr.genotypes.grm.files import write_grm
from bayesmr.genotypes.grm.partitions import partition_grms
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.bivariate.model import BivariateModel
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
    mass = np.exp(log_density - np.max(log_density))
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
    fit = PartitionModel(partition_grms(cohort.genotypes), status, prevalence=0.5).sample(draws=300, retries=0)
    whole = AnimalModel(cohort.genotypes, status, prevalence=0.5).sample().estimates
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


@pytest.fixture(scope="module")
def two_traits(small):
    rng, (values, vectors) = np.random.default_rng(3), np.linalg.eigh(small.matrix)
    genetic = (vectors * np.sqrt(values.clip(0))) @ rng.multivariate_normal([0, 0], [[0.6, 0.2], [0.2, 0.5]], 300)
    traits = genetic + rng.multivariate_normal([0, 0], [[0.4, -0.1], [-0.1, 0.5]], 300)
    return pd.DataFrame(traits * [1, 20], small.trait.index, ["one", "other"])


def dense_bivariate(small, traits, dense_reml):
    present = traits.notna().to_numpy().T.ravel()
    stacked, design = traits.to_numpy().T.ravel()[present], np.kron(np.eye(2), np.ones((300, 1)))[present]

    def log_likelihood(vg_1, vg_2, genetic, ve_1, ve_2, residual):
        covariance = np.kron([[vg_1, genetic], [genetic, vg_2]], small.matrix)
        covariance += np.kron([[ve_1, residual], [residual, ve_2]], np.eye(300))
        return dense_reml(covariance[present][:, present], design, stacked)

    return log_likelihood


@pytest.mark.parametrize(("last", "first"), [(300, 0), (220, 60), (150, 150)], ids=["same", "overlapping", "separate"])
def test_no_step_improves_on_bivariate_reml(small, two_traits, dense_reml, last, first):
    traits = two_traits.copy()
    traits.iloc[last:, 0], traits.iloc[:first, 1] = np.nan, np.nan
    fit, log_likelihood = BivariateModel(small.grm, traits).mle(), dense_bivariate(small, traits, dense_reml)
    assert fit.details["in_both"] == last - first and ("re" in fit.estimates.index) == (last > first)
    names = ["vg_1", "vg_2", "genetic_covariance", "ve_1", "ve_2", "residual_covariance"]
    point, errors = fit.estimates.reindex(names).fillna(0)[["estimate", "se"]].to_numpy().T
    best = log_likelihood(*point)
    for step in np.vstack([np.diag(errors), -np.diag(errors)]) / 50:
        vg_1, vg_2, genetic, *_ = point + step
        assert genetic**2 > vg_1 * vg_2 or log_likelihood(*(point + step)) <= best + 1e-9
    assert -1 <= fit.estimates.lower.rg <= fit.estimates.estimate.rg <= fit.estimates.upper.rg <= 1


def test_bivariate_posterior_needs_no_reweighting_to_the_dense_likelihood(small, two_traits):
    fit = BivariateModel(small.grm, two_traits).sample(random_seed=1)
    contrasts = linalg.null_space(np.ones((1, 300)))
    values, vectors = np.linalg.eigh(contrasts.T @ small.matrix @ contrasts)
    one, other = (vectors.T @ contrasts.T @ two_traits.to_numpy()).T
    draws = {name: array.reshape(4000, -1) for name, array in fit.draws.values.items()}
    first, second = (draws["vg"][:, [k]] * values + draws["ve"][:, [k]] for k in (0, 1))
    between = draws["genetic_covariance"] * values + draws["residual_covariance"]
    determinant = first * second - between**2
    squares = (second * one**2 - 2 * between * one * other + first * other**2) / determinant
    # The sampler's density is the likelihood times the Jacobians of its interval transforms.
    jacobian = np.log(np.hstack([draws["h2"] * (1 - draws["h2"]), 1 - draws["rg"] ** 2, 1 - draws["re"] ** 2]))
    exact = -0.5 * (np.log(determinant) + squares).sum(axis=1) + jacobian.sum(axis=1)
    weights = np.exp(exact - fit.draws.statistics["lp"].ravel() - np.median(exact - fit.draws.statistics["lp"].ravel()))
    for series in (draws["rg"][:, 0], *draws["h2"].T):
        assert abs(np.average(series, weights=weights) - series.mean()) < 0.05 * series.std()
    assert fit.diagnostics.ok and weights.std() < 0.3


def test_rg_command(small, two_traits, run, save):
    path = save("y", two_traits.assign(flipped=-two_traits.other, again=3 * two_traits.one), header=True)
    common = ["rg", "--grm", small.prefix, "--pheno", path, "--mle", "--json"]
    rg = run(*common).records[0]["estimates"]["rg"]
    flipped = run(*common, "--traits", "flipped", "one").records[0]["estimates"]["rg"]
    assert [flipped["estimate"], flipped["upper"]] == pytest.approx([-rg["estimate"], -rg["lower"]], abs=1e-3)
    for traits, message in ((["one", "again"], "same trait"), (["one", "1"], "two different"), (["one", "x"], "'x'")):
        refused = run(*common, "--traits", *traits)
        assert refused.exit_code == 2 and message in refused.stderr


def test_a_traits_h2_is_the_same_beside_any_mixture_of_it_and_another(small, two_traits):
    mixed = two_traits.assign(other=two_traits.one + two_traits.other / 150)
    assert mixed.corr().one.other > 0.99
    plain, close = (BivariateModel(small.grm, traits).mle().estimates.loc["h2_1"] for traits in (two_traits, mixed))
    np.testing.assert_allclose(close, plain, atol=0.005)
