"""The checks behind a report's verdict, through ArviZ's array functions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc, ndtri

from bayesmr.arrays import Floats
from bayesmr.errors import InputError, counted, listing
from bayesmr.inference.diagnostics import MOST_PARETO_K
from bayesmr.inference.priors import Prior
from bayesmr.inference.results import Posterior, Result

_MAIN = ["effect", "rg", "h2_liability", "h2"]
_LOWEST_BFMI = 0.3
_MOST_SENSITIVITY = 0.05
_LOO_DRAWS = 1000


@dataclass(frozen=True)
class Check:
    status: str
    """passed, caution or failed."""
    name: str
    finding: str


@dataclass(frozen=True)
class Review:
    checks: list[Check]
    tables: dict[str, pd.DataFrame]

    @property
    def status(self) -> str:
        found = {check.status for check in self.checks}
        return next((status for status in ("failed", "caution") if status in found), "passed")


def review(fit: Result) -> Review:
    """Every check that applies to this kind of result, worst first."""
    problems = fit.diagnostics.problems if isinstance(fit, Posterior) else []
    checks = [Check("failed", "Sampler", problem) for problem in problems]
    checks += [Check("caution", "Data and model", warning) for warning in fit.warnings if warning not in problems]
    tables = {}
    if isinstance(fit, Posterior):
        checks += [] if problems else [Check("passed", "Sampler", str(fit.diagnostics).partition(": ")[2])]
        if fit.draws.statistics:
            tables["sampler"] = _sampler_table(fit)
            checks.append(_energy_check(fit))
        # A flat prior is the same at any power, so a model with those refits under others instead.
        if any(prior.family not in ("Uniform", "Flat") for prior in _beliefs(fit).values()):
            tables["sensitivity"] = prior_sensitivity(fit)
            checks.append(_sensitivity_check(tables["sensitivity"], fit.details.get("left_to_priors", [])))
        if "prior_sensitivity" in fit.tables:
            checks.append(_other_priors_check(fit.tables["prior_sensitivity"]))
        if "log_likelihood" in fit.idata.children and fit.n > 2:
            tables["influence"] = influence(fit)
            checks.append(_influence_check(tables["influence"]))
    if hasattr(fit, "posterior_predictive") or (predicts_people(fit) and "cases" not in fit.details):
        checks.append(_predictive_check(predictive_scores(fit)))
    if not checks:
        checks.append(Check("passed", "Fit", "The likelihood has a proper maximum, and the data raised no warning."))
    return Review(sorted(checks, key=lambda check: ["failed", "caution", "passed"].index(check.status)), tables)


def main_draws(fit: Posterior) -> dict[str, Floats]:
    """The draws of what the analysis is about."""
    name = next(name for name in [*_MAIN, *fit.draws.values] if name in fit.draws.values)
    if fit.draws[name].ndim == 2:
        return {name: fit.draws[name]}
    return {
        f"{name}_{label}": fit.draws[name][..., i] for i, label in enumerate(fit.draws.coords[fit.draws.dims[name]])
    }


def _beliefs(fit: Posterior) -> dict[str, Prior]:
    """The priors to question. Those of vectors of offsets are a hierarchy's structure, not a belief."""
    return {name: prior for name, prior in fit.priors.items() if name not in fit.draws.dims or name == "effect"}


def prior_sensitivity(fit: Posterior) -> pd.DataFrame:
    """How far the posterior moves when the priors are raised to a power near 1 (Kallioinen et al. 2024)."""
    from arviz_stats.base import array_stats

    densities = [x.to_numpy() for name, x in fit.idata["log_prior"].items() if name in _beliefs(fit)]
    log_prior = sum((x.reshape(*x.shape[:2], -1).sum(axis=2) for x in densities), np.zeros(1))
    rows = {}
    for name, draws in main_draws(fit).items():
        rows[name] = 0.0
        if np.ptp(log_prior) > 1e-9:
            weights = [
                np.exp(array_stats.power_scale_lw(log_prior, alpha=alpha, axis=(0, 1))) for alpha in (0.99, 1.01)
            ]
            rows[name] = float(
                array_stats.power_scale_sense(
                    draws, *(w / w.sum() for w in weights), 0.99, 1.01, chain_axis=0, draw_axis=1
                )
            )
    return pd.Series(rows, name="sensitivity").rename_axis("quantity").to_frame()


def influence(fit: Posterior) -> pd.DataFrame:
    """Leave-one-variant-out by Pareto-smoothed importance sampling, the most influential first.

    ``shift`` is how far the main posterior mean moves without the variant, in posterior SDs.
    """
    from arviz_stats.base import array_stats

    (terms,) = fit.idata["log_likelihood"].data_vars.values()
    step = max(1, terms[..., 0].size // _LOO_DRAWS)
    log_likelihood = terms.to_numpy().reshape(-1, terms.shape[2])[::step].T
    log_weights, pareto_k = array_stats.psislw(log_likelihood)
    main = np.array([(x.ravel()[::step] - x.ravel()[::step].mean()) / x.std() for x in main_draws(fit).values()])
    shifts = np.exp(log_weights) @ main.T
    columns = {
        "shift": np.take_along_axis(shifts, np.abs(shifts).argmax(axis=1)[:, None], axis=1)[:, 0],
        "pareto_k": pareto_k,
        "elpd_loo": np.logaddexp.reduce(log_weights + log_likelihood, axis=1),
    }
    table = pd.DataFrame(columns, pd.Index(terms["variant"].to_numpy(), name="variant"))
    return table.sort_values("shift", key=np.abs, ascending=False)


def predicts_people(fit: Result) -> bool:
    return "loo_z" in fit.tables.get("people", ())


def predictive_scores(fit: Any) -> Floats:
    """Where each observation falls among the model's predictions of it, as a z score."""
    if predicts_people(fit):
        return fit.tables["people"]["loo_z"].dropna().to_numpy()
    if not hasattr(fit, "posterior_predictive"):
        raise InputError("Predictive checks need an MR posterior, or heritability from one GRM.")
    tree = fit.posterior_predictive()
    replicates, observed = (
        tree[group]["beta_outcome"].to_numpy() for group in ("posterior_predictive", "observed_data")
    )
    return ndtri(((replicates < observed).sum(axis=(0, 1)) + 0.5) / (replicates[..., 0].size + 1))


def _sampler_table(fit: Posterior) -> pd.DataFrame:
    from arviz_stats.base import array_stats

    scalars = main_draws(fit) | {
        name: fit.draws[name] for name in fit.priors if name not in fit.draws.dims and name in fit.draws.values
    }
    draws = np.array(list(scalars.values()))
    columns = {
        "r_hat": array_stats.rhat(draws),
        "ess_bulk": array_stats.ess(draws),
        "ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
    }
    return pd.DataFrame(columns, pd.Index(scalars, name="parameter"))


def _energy_check(fit: Posterior) -> Check:
    from arviz_stats.base import array_stats

    lowest = float(np.min(array_stats.bfmi(fit.draws.statistics["energy"])))
    if lowest >= _LOWEST_BFMI:
        return Check("passed", "Energy", f"The lowest BFMI is {lowest:.2f}; under {_LOWEST_BFMI} would be a concern.")
    return Check("caution", "Energy", f"BFMI is {lowest:.2f}, so the tails were explored slowly. Take more draws.")


def _sensitivity_check(table: pd.DataFrame, left_to_priors: list[str]) -> Check:
    """Power-scaling is a local check, and misses a prior whose scale alone sets the interval's width."""
    name, most = table["sensitivity"].idxmax(), table["sensitivity"].max()
    advice = "State the priors with the result, and refit with others that you find plausible."
    if left_to_priors:
        return Check("caution", "Priors", " ".join([*left_to_priors, advice]))
    if most <= _MOST_SENSITIVITY:
        return Check("passed", "Priors", f"Power-scaling them hardly moves the answer (sensitivity {most:.3f}).")
    return Check(
        "caution", "Priors", f"They affect {name} (sensitivity {most:.2f}, above {_MOST_SENSITIVITY}). {advice}"
    )


def _other_priors_check(table: pd.DataFrame) -> Check:
    most = (table["estimate"] - table["estimate"].iloc[0]).abs().max() / table["se"].iloc[0]
    finding = f"Other priors move the heritability by up to {most:.2f} SD."
    return (
        Check("passed", "Priors", finding)
        if most < 1
        else Check("caution", "Priors", f"{finding} State yours with the result.")
    )


def _influence_check(table: pd.DataFrame) -> Check:
    # Among a handful of variants each one matters, so only a shift that changes the conclusion's size counts.
    strong = table[(table["shift"].abs() > 1) | ((table["pareto_k"] > MOST_PARETO_K) & (table["shift"].abs() > 0.5))]
    if strong.empty:
        finding = f"The most influential, {table.index[0]}, moves the answer by {abs(table['shift'].iloc[0]):.2f} SD."
        return Check("passed", "Single variants", finding)
    return Check(
        "caution", "Single variants", f"The answer leans on {listing(strong.index)}. Refit without, and report both."
    )


def _predictive_check(scores: Floats) -> Check:
    outside = int(np.sum(np.abs(scores) > 1.96))
    finding = f"{outside:,} of {counted(len(scores), 'observation')} fall outside their 95% predictive intervals."
    if outside <= 0.065 * len(scores) or bdtrc(outside - 1, len(scores), 0.05) > 0.01:
        return Check("passed", "Predictions", finding)
    return Check("caution", "Predictions", f"{finding} The model allows too little scatter; look for outliers.")
