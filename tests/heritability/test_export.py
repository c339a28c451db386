"""The heritability models in PyMC and ArviZ. tests/test_models.py holds their densities to the plain statements."""

import functools
import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import linalg, stats

import bayesmr as bmr
from bayesmr.heritability import results
from bayesmr.heritability.animal import model as animal
from bayesmr.simulate import simulate_cohort

pytestmark = [
    pytest.mark.filterwarnings("ignore:The effect of Potentials", "ignore:Estimated shape"),
    pytest.mark.usefixtures("one_thread"),
]

PEOPLE, KINDS = 60, ["animal", "partition", "bivariate"]
UNCOMPILED = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
RNG = np.random.default_rng(1)
COHORT = simulate_cohort(PEOPLE, 220, h2=0.6, random_seed=2)
IDS = [f"secret{number}" for number in range(PEOPLE)]
GRM, *PARTS = (
    pd.DataFrame(bmr.compute_grm(COHORT.genotypes, chromosomes=some).matrix.astype(float), IDS, IDS)
    for some in ("1-22", "1-8", "9-22")
)
DOSE, AGE = RNG.standard_normal((2, PEOPLE))
TRAITS = pd.DataFrame({"first": 50 + 3 * COHORT.phenotype.to_numpy() + 3 * DOSE + AGE}, IDS)
TRAITS["second"] = np.where(np.arange(PEOPLE) < 5, np.nan, 0.1 * TRAITS["first"] + RNG.standard_normal(PEOPLE))
FIXED = {"h2": 0.6, "log_variance": 0.5, "weight": [1.0, 3.0], "rg": 0.7, "re": -0.5}


@functools.cache
def model_of(kind):
    options = {"covariates": pd.DataFrame({"age": AGE}, IDS)}
    if kind == "bivariate":
        return bmr.BivariateModel(GRM, TRAITS, **options)
    model_class, grm = (bmr.AnimalModel, GRM) if kind == "animal" else (bmr.PartitionModel, PARTS)
    return model_class(grm, TRAITS, **options)


@functools.cache
def fit_of(kind):
    return model_of(kind).sample(draws=250, retries=0)


def dense(kind, values):
    """The observations, their design and their covariance, from the variances that a fit reports."""
    design, y, unit = np.column_stack([np.ones(PEOPLE), AGE]), TRAITS["first"].to_numpy(), np.eye(PEOPLE)
    if kind == "animal":
        return y, design, values["vg"] * GRM.to_numpy() + values["ve"] * unit
    if kind == "partition":
        return y, design, np.tensordot(values["vg_part"], PARTS, 1) + values["ve"] * unit
    genetic = np.diag(values["vg"]) + values["genetic_covariance"] * (1 - np.eye(2))
    residual = np.diag(values["ve"]) + values["residual_covariance"] * (1 - np.eye(2))
    y, covariance = TRAITS.to_numpy().T.ravel(), np.kron(genetic, GRM) + np.kron(residual, unit)
    seen = ~np.isnan(y)
    return y[seen], np.kron(np.eye(2), design)[seen], covariance[np.ix_(seen, seen)]


def left_out(y, design, covariance, row):
    """The log density of one value given the rest: the ratio of the restricted likelihoods with and without it."""

    def restricted(kept):
        contrasts, x = linalg.null_space(design[kept].T), design[kept]
        within = contrasts.T @ covariance[np.ix_(kept, kept)] @ contrasts
        return stats.multivariate_normal.logpdf(y[kept] @ contrasts, cov=within) - np.linalg.slogdet(x.T @ x)[1] / 2

    return restricted(np.arange(len(y))) - restricted(np.delete(np.arange(len(y)), row))


def exact_terms(model, fit, step):
    """PyMC's log likelihood at some of a default fit's draws."""
    some = fit.idata.isel(draw=slice(0, None, step))
    options = {"extend_inferencedata": False, "progressbar": False, "var_names": ["phenotype"]}
    return some, pm.compute_log_likelihood(some, model=model.to_pymc(), **options, **UNCOMPILED)["phenotype"]


def few_draws(exported):
    """Enough to bring back, though not to trust."""
    step = pm.NUTS(model=exported, step_scale=0.05, max_treedepth=1, **UNCOMPILED)
    settings = {"chains": 1, "random_seed": 1, "quiet": True, "progressbar": False}
    return pm.sample(20, tune=0, model=exported, step=step, **settings, **UNCOMPILED)


def report_text(fit, folder):
    fit.save(folder / "fit.nc")
    bmr.write_report(bmr.load(folder / "fit.nc"), folder / "fit.html")
    return (folder / "fit.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", KINDS)
def test_each_term_is_a_persons_density_given_the_others(kind):
    some, exact = exact_terms(model_of(kind), fit_of(kind), 25)
    parts = dense(kind, {name: draws[0, 0] for name, draws in fit_of(kind).draws.values.items()})
    assert exact[0, 0, [0, 30, -1]].to_numpy() == pytest.approx([left_out(*parts, x) for x in (0, 30, -1)], abs=1e-5)
    # So few people give the widest of posteriors, and the fit's polynomials their hardest task.
    ours = some["log_likelihood"]["phenotype"]
    assert ours.coords[ours.dims[2]].equals(exact.coords[exact.dims[2]])
    assert float((ours - exact).std()) < 0.15 * float(exact.std(("chain", "draw")).mean())
    assert abs(float((ours - exact).sum(ours.dims[2]).mean())) < 0.2


@pytest.mark.parametrize("latent", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_forward_draws_have_the_models_covariance(kind, latent):
    model = model_of(kind)
    fixed = {p.name: functools.partial(np.full, 2 if p.dim else (), FIXED[p.name]) for p in model.parameters}
    shift = np.linspace(0, 40, len(model.observations))
    exported = model.to_pymc(latent=latent, mean=lambda: shift, **fixed)
    drawn = pm.sample_prior_predictive(300, model=exported, random_seed=1, **UNCOMPILED)
    _, design, covariance = dense(kind, {name: x.to_numpy()[0, 0] for name, x in drawn["prior"].items()})
    contrasts = linalg.null_space(design.T)
    root = np.linalg.cholesky(contrasts.T @ covariance @ contrasts)
    white = np.linalg.solve(root, ((drawn["prior_predictive"]["phenotype"].to_numpy()[0] - shift) @ contrasts).T)
    # Over 17,000 standard normals, so both margins are five SEs.
    assert white.var() == pytest.approx(1, abs=0.055) and abs(white.mean()) < 0.04


@pytest.mark.parametrize("kind", KINDS)
def test_arviz_works_on_a_default_fit(kind, tmp_path):
    fit = fit_of(kind)
    assert len(az.summary(fit.idata)) > 3 and 1 < az.loo(fit.idata).p < 10
    assert stats.kstest(az.loo_pit(fit.posterior_predictive())["phenotype"], "uniform").pvalue > 0.01
    assert pickle.loads(pickle.dumps(fit)).posterior_predictive().equals(fit.posterior_predictive())

    fit.save(tmp_path / "fit.nc")
    assert (tmp_path / "fit.nc").stat().st_size < fit.idata["log_likelihood"].nbytes
    loaded = bmr.load(tmp_path / "fit.nc")
    if kind == "animal":
        assert loaded.idata["log_likelihood"].equals(fit.idata["log_likelihood"])
    else:
        with pytest.raises(bmr.InputError, match="only a fit in memory"):
            loaded.posterior_predictive()


def test_the_terms_of_a_lanczos_fit_are_exact_too():
    model = bmr.AnimalModel(GRM, TRAITS, spectrum="lanczos")
    some, exact = exact_terms(model, model.sample(draws=250, retries=0), 50)
    np.testing.assert_allclose(some["log_likelihood"]["phenotype"], exact, atol=0.02)


def test_a_costly_log_likelihood_waits_to_be_asked_for(monkeypatch):
    monkeypatch.setattr(results, "_MOST_TERMS_UNASKED", 100)
    fit = model_of("animal").sample(draws=250, retries=0)
    assert "log_likelihood" not in fit.idata.children
    assert fit.posterior_predictive()["log_likelihood"].equals(fit_of("animal").idata["log_likelihood"])


def test_a_term_in_the_mean_is_fitted_compared_and_reported(tmp_path):
    model = model_of("animal")
    with model.to_pymc(mean=lambda: pm.Normal("slope", 0, 100) * DOSE) as exported:
        idata = pm.sample(1000, tune=300, chains=2, cores=1, random_seed=1, quiet=True, progressbar=False)
        pm.compute_log_likelihood(idata, progressbar=False, **UNCOMPILED)
        pm.sample_posterior_predictive(idata, extend_inferencedata=True, progressbar=False, **UNCOMPILED)
    assert "slope -> phenotype" in pm.model_to_graphviz(exported).source
    fit = model.result_from(idata)

    # Under so wide a prior, the term is one more covariate.
    same = bmr.AnimalModel(GRM, TRAITS, covariates=pd.DataFrame({"age": AGE, "dose": DOSE}, IDS)).sample()
    expected = pd.concat([same.summary(), same.fixed_effects.rename({"dose": "slope"})])
    for name in ("h2", "vg", "ve", "slope"):
        assert fit.summary().estimate[name] == pytest.approx(expected.estimate[name], abs=0.3 * expected.se[name])
    ranked = az.compare({"plain": fit_of("animal").idata, "extended": fit.idata})
    assert ranked.index[0] == "extended" and az.loo(fit.idata).elpd == pytest.approx(az.loo(same.idata).elpd, abs=0.7)

    assert not {"people", "likelihood", "prior_sensitivity"} & fit.tables.keys() and "p_value" not in fit.details
    with pytest.raises(bmr.InputError, match="latent=True"):
        _ = fit.genetic_values
    page = report_text(fit, tmp_path)
    assert "Leave-one-out" in page and "Posterior predictive check" in page and "secret" not in page
    assert "Uniform priors" in page


def test_an_added_value_for_each_person_shows_no_id(tmp_path):
    model = bmr.AnimalModel(GRM, TRAITS, keep=IDS[:40])

    def term():
        pm.modelcontext(None).add_coords({"subject": IDS[:40], "site": ["north", "south"]})
        return pm.Normal("own", dims="person") + pm.Normal("mine", dims="subject") + pm.Normal("by", dims="site").sum()

    fit = model.result_from(few_draws(model.to_pymc(mean=term)))
    assert fit.draws["own"].shape[-1] == 40 and "by[north]" in fit.summary().index and "own, mine" in str(fit)
    assert "secret" not in str(fit) + str(fit.to_dict()) + report_text(fit, tmp_path)


def test_draws_of_the_latent_form_give_the_whole_result():
    model = model_of("animal")
    fit = model.result_from(few_draws(model.to_pymc(latent=True)))
    assert not fit.extension and fit.tables.keys() == fit_of("animal").tables.keys()
    assert list(fit.summary().index) == ["h2", "vg", "ve", "h2_lee"]


@pytest.mark.parametrize(("kind", "name"), [("partition", "h2"), ("bivariate", "rg")])
def test_a_null_model_comes_back_as_extended(kind, name, tmp_path):
    model = model_of(kind)
    null = model.result_from(few_draws(model.to_pymc(**{name: lambda: 0.0})))
    assert null.summary().upper[name] == 0 and "people" not in null.tables and null.held_out is None
    assert f"{name} was replaced" in report_text(null, tmp_path)


@pytest.mark.parametrize(("model_class", "grm"), [(bmr.AnimalModel, GRM), (bmr.PartitionModel, PARTS)])
def test_a_disease_observes_its_pcgc_estimate_too(model_class, grm):
    model = model_class(grm, (TRAITS["first"] > 50).astype(int), prevalence=0.3)
    assert [variable.name for variable in model.to_pymc().observed_RVs] == ["phenotype", "pcgc"]
    with pytest.raises(bmr.InputError, match="PCGC"):
        model.to_pymc(mean=lambda: DOSE)


def test_someone_alone_in_a_level_has_a_finite_term():
    model = bmr.AnimalModel(GRM, TRAITS, factors=pd.DataFrame({"site": ["z", *"ab" * 29, "a"]}, IDS))
    some, exact = exact_terms(model, model.sample(draws=250, retries=0), 50)
    np.testing.assert_allclose(some["log_likelihood"]["phenotype"][..., 0], exact[..., 0], atol=0.03)


def test_what_cannot_be_exported_is_refused(monkeypatch):
    with pytest.raises(bmr.InputError, match="60 values"):
        model_of("animal").to_pymc(mean=lambda: DOSE[1:])
    with pytest.raises(bmr.InputError, match="Leave out latent=True"):
        bmr.AnimalModel(GRM - 0.1 * np.eye(PEOPLE), TRAITS).to_pymc(latent=True)
    with pytest.raises(bmr.InputError, match="GRM in memory"):
        bmr.AnimalModel(bmr.implicit_grm(COHORT.genotypes), COHORT.phenotype).to_pymc()
    monkeypatch.setattr(animal, "MOST_TO_DECOMPOSE", 50)
    with pytest.raises(bmr.InputError, match="up to 50 observations"):
        model_of("animal").to_pymc()
