import os
import subprocess
import sys

import arviz as az
import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from scipy import integrate, optimize, stats

import bayesmr as bmr
from bayesmr.inference.compiled.density import Density
from bayesmr.inference.compiled.vector_math import vector_exp, vector_log
from bayesmr.inference.diagnostics import convergence, diagnose
from bayesmr.inference.optimise import Marginal
from bayesmr.inference.sampling import Sampling, sample
from bayesmr.inference.specification.priors import Prior
from bayesmr.inference.specification.program import Parameter, Program, with_priors
from bayesmr.inference.survey.weights import pareto_smoothed

PRIORS = [
    "Normal(1, 2)", "StudentT(4, 1, 2)", "Cauchy(-1, 2)", "Laplace(1, 2)", "HalfNormal(2)", "HalfStudentT(3, 2)",
    "HalfCauchy(2)", "Exponential(2)", "Gamma(3, 2)", "LogNormal(1, 2)", "Beta(2, 3)", "Uniform(-1, upper=3)",
]  # fmt: skip


@pytest.mark.parametrize("text", PRIORS)
def test_a_prior_is_the_pymc_distribution_of_that_name(text):
    prior = Prior.parse(text)
    with pm.Model() as model:
        variable = getattr(pm, prior.family)("x", **prior.arguments)
    assert prior.log_density(0.4) == pytest.approx(pm.logp(variable, 0.4).eval(mode="FAST_COMPILE"), rel=1e-6)
    mass, _ = integrate.quad(lambda x: np.exp(prior.log_density(x)), prior.support[0], prior.quantile(0.3))
    assert mass == pytest.approx(0.3, rel=1e-6)
    transform, parameter = model.rvs_to_transforms[variable], Parameter("x", prior)
    theirs = transform.backward(np.array(0.7), *variable.owner.inputs).eval(mode="FAST_COMPILE") if transform else 0.7
    assert parameter.constrain(np.array(0.7)) == pytest.approx(theirs)
    assert parameter.unconstrain(np.array(theirs)) == pytest.approx(0.7)
    assert Prior.parse(prior.text()) == prior


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"tau": "Normal(0, 1)"}, "reaches beyond"),
        ({"tau": "HalfNormal(-1)"}, "must be positive"),
        ({"tau": "HalfNormal()"}, r"HalfNormal\(sigma\)"),
        ({"tau": "Wald(1)"}, "choose one of"),
        ({"tau": "open('x')"}, "Can't read"),
        ({"sigma": "HalfNormal(1)"}, "set priors on tau"),
    ],
)
def test_a_bad_prior_is_explained(priors, message):
    with pytest.raises(bmr.InputError, match=message):
        with_priors([Parameter("tau", Prior("HalfNormal", 1))], priors)


@pytest.mark.parametrize(("memory", "gap"), [(0, 0), (0.9, 0), (-0.4, 0), (0.5, 1)])
def test_convergence_checks_equal_arviz(memory, gap):
    chains = np.random.default_rng(1).standard_t(5, (4, 1000))
    for draw in range(1, 1000):
        chains[:, draw] += memory * chains[:, draw - 1]
    chains[0] += gap
    r_hat, bulk, tail = convergence(chains[None])[:, 0]
    assert r_hat == pytest.approx(az.rhat(chains), abs=1e-5)
    assert bulk == pytest.approx(az.ess(chains), rel=0.03)
    assert tail == pytest.approx(az.ess(chains, method="tail", prob=(0.05, 0.95)), rel=0.03)
    assert diagnose({"x": chains}, 0, 1).ok == (r_hat < 1.01 and min(bulk, tail) >= 400)


@pytest.mark.parametrize("spread", [0.5, 2.5])
def test_pareto_smoothing_equals_arviz(spread):
    log_weights = np.random.default_rng(2).normal(0, spread, 3000)
    theirs, their_k = array_stats.psislw(-log_weights)
    ours, k = pareto_smoothed(np.exp(log_weights))
    assert k == pytest.approx(their_k, abs=0.02)
    assert ours / ours.sum() == pytest.approx(np.exp(theirs), rel=0.05)


def test_vectorised_exp_and_log():
    values = np.random.default_rng(0).uniform(-680, 700, 2000)
    assert [vector_exp(x) for x in values] == pytest.approx(np.exp(values), rel=1e-13)
    assert [vector_log(x) for x in np.exp(values / 50)] == pytest.approx(values / 50, abs=1e-14)
    np.testing.assert_equal([vector_exp(x) for x in (-np.inf, -800.0, 800.0, np.nan)], [0, 0, np.inf, np.nan])
    np.testing.assert_equal([vector_log(x) for x in (0.0, -1.0, np.inf, np.nan)], [-np.inf, np.nan, np.inf, np.nan])


def two_modes(xp, v):
    return xp.logaddexp(-0.5 * (v["x"] - v["centres"][0]) ** 2, v["log_ratio"] - 0.5 * (v["x"] - v["centres"][1]) ** 2)


def toy(centres, log_ratio):
    return Program((Parameter("x", Prior("Flat")),), two_modes, {"centres": np.array(centres), "log_ratio": log_ratio})


def apart(rng, chain):
    return {"x": 40.0 * (chain == 3)}


def test_the_compiled_density_serves_new_data():
    for centre in (0.0, 5.0):
        value, gradient = Density(toy([centre, 99], -1e3))(np.array([1.0]))
        assert (value, gradient[0]) == pytest.approx((-0.5 * (1 - centre) ** 2, centre - 1))


def no_data(xp, v):
    return 0 * v["x0"]


def test_every_family_of_prior_compiles():
    parameters = tuple(Parameter(f"x{place}", Prior.parse(text)) for place, text in enumerate(PRIORS))
    point = np.linspace(-1, 1, len(PRIORS))

    def log_density(free):
        return sum(
            p.prior.log_density(p.constrain(x)) + np.log((p.constrain(x + 1e-4) - p.constrain(x - 1e-4)) / 2e-4)
            for p, x in zip(parameters, free, strict=True)
        )

    value, gradient = Density(Program(parameters, no_data, {}))(point)
    assert value == pytest.approx(log_density(point), abs=1e-6)
    assert gradient == pytest.approx(optimize.approx_fprime(point, log_density, 1e-5), abs=1e-4)


def test_a_chain_stuck_in_a_negligible_mode_is_restarted():
    draws = sample(toy([0.0, 40], -20.0), apart, Sampling())
    assert draws.diagnostics.ok and draws.diagnostics.attempts == 2
    assert stats.kstest(draws["x"][:, ::10].ravel(), "norm").pvalue > 0.001


def test_chains_that_stay_apart_fail_their_checks():
    found = sample(toy([0.0, 40], 0.0), apart, Sampling()).diagnostics
    assert found.attempts == 3 and "disagree about x" in found.problems[0]


def test_a_seed_fixes_the_draws_whatever_the_cores():
    runs = [
        sample(toy([0.0, 1], 0.0), apart, Sampling(seed, cores=cores))["x"] for seed, cores in [(5, 1), (5, 4), (6, 4)]
    ]
    assert np.array_equal(runs[0], runs[1]) and not np.array_equal(runs[0], runs[2])


def test_laplace_integrates_normal_random_effects_exactly():
    y = np.array([0.3, -1.2, 2.0])

    def joint(point):
        (mean, tau), offsets = point[:2], point[2:]
        residual = y - mean - tau * offsets
        gradient = np.array([residual.sum(), residual @ offsets, *(tau * residual - offsets)])
        return -0.5 * (residual @ residual + offsets @ offsets), gradient

    def exact(mean, tau):
        return stats.norm.logpdf(y, mean, np.hypot(1, tau)).sum() + 1.5 * np.log(2 * np.pi)

    value, gradient = Marginal(joint, 3, np.ones(2))(np.array([0.1, 0.8]))
    assert value == pytest.approx(exact(0.1, 0.8), abs=1e-7)
    assert gradient[1] == pytest.approx((exact(0.1, 0.8001) - exact(0.1, 0.7999)) / 2e-4, abs=1e-3)


FIT = (
    "import sys, bayesmr as b; fit = b.MRModel(b.simulate.ldl_and_coronary_disease()).mle();"
    "print(fit.estimates.estimate.iloc[0], 'pymc' in sys.modules)"
)


def start(cache):
    environment = os.environ | {"BAYESMR_CACHE": str(cache)}
    return subprocess.Popen([sys.executable, "-c", FIT], env=environment, stdout=subprocess.PIPE, text=True)


def test_the_cache_survives_races_damage_and_being_unwritable(tmp_path):
    racing = [process.communicate()[0].split() for process in [start(tmp_path / "cache"), start(tmp_path / "cache")]]
    answer = racing[0][0]
    assert float(answer) == pytest.approx(3.0757, abs=1e-4) and racing[1][0] == answer
    assert start(tmp_path / "cache").communicate()[0].split() == [answer, "False"]
    for file in tmp_path.glob("cache/*.code"):
        file.write_bytes(file.read_bytes()[:100])
    (tmp_path / "file").touch()
    for process in [start(tmp_path / "cache"), start(tmp_path / "file" / "cache")]:
        assert process.communicate()[0].split() == [answer, "False"]
