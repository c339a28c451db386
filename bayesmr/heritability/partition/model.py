"""The animal model with several GRMs fitted jointly: by chromosome, by allele frequency, or any other split."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, project_out
from bayesmr.errors import InputError
from bayesmr.heritability import remarks
from bayesmr.heritability.cohort.cohort import check_partition, open_cohort
from bayesmr.heritability.components.anchoring import (
    STARTING_H2,
    Anchored,
    approximation_warnings,
    find_maximum,
    is_identified,
)
from bayesmr.heritability.components.expansion import Expansion, MixedModel
from bayesmr.heritability.components.matrices import Component, GRMBlock, ResidualPairs
from bayesmr.heritability.liability.threshold import Prevalence
from bayesmr.heritability.partition import likelihood
from bayesmr.heritability.results import HeritabilityMaximumLikelihood, HeritabilityPosterior, gcta_table
from bayesmr.heritability.trait_model import Priors, TraitModel, observe_trait
from bayesmr.inference.priors import Prior
from bayesmr.inference.program import Parameter, Program
from bayesmr.inference.results import estimate_table, summarise
from bayesmr.normal import Z_95
from bayesmr.people.covariates import ValueSource
from bayesmr.people.tables import Coding, TraitType
from bayesmr.tables.numbers import Missing

_LEAST_RESIDUAL = 1e-6
_UNIDENTIFIED = "The GRMs can't be told apart, or from the residual: one repeats the others or has no relationships."


class PartitionModel(TraitModel):
    """y = X b + u_1 + ... + u_K + e, with u_k ~ N(0, vg_k A_k): how much of h2 each GRM holds.

    ``grms`` is a dict by name, such as `partition_grms` returns, or a list. The prior is uniform on the total h2 and
    on how it is split (Dirichlet, through normalised Gamma weights). Other arguments are `AnimalModel`'s.
    """

    def __init__(
        self,
        grms: Mapping[str, Any] | Sequence[Any],
        phenotype: ValueSource,
        *,
        trait: str | int | None = None,
        prevalence: Prevalence | None = None,
        case: str | float | None = None,
        missing: Missing = None,
        trait_type: TraitType = None,
        priors: Priors = None,
        **cohort: Any,
    ) -> None:
        if not isinstance(grms, Mapping | list | tuple):
            raise InputError("Give the GRMs as a dict by name, or a list. For one GRM, use AnimalModel.")
        named = grms if isinstance(grms, Mapping) else {f"G{number}": grm for number, grm in enumerate(grms, 1)}
        check_partition(len(named))
        opened = open_cohort(
            {str(name): grm for name, grm in named.items()}, needs_matrix=True, missing=missing, **cohort
        )
        self._set(
            observe_trait(opened, phenotype, trait, prevalence, Coding(case, missing, trait_type)), prevalence, priors
        )

    def _default_parameters(self) -> list[Parameter]:
        return super()._default_parameters() + [
            Parameter(name, Prior("Gamma", 1, 1), f"a GRM's share of {total} is its share of the weights", "component")
            for name, total in [("weight", "h2"), ("liability_weight", "h2_liability")][: 1 + bool(self.disease)]
        ]

    @property
    def names(self) -> list[str]:
        return list(self.observed.sample.cohort.grms)

    @cached_property
    def program(self) -> Program:
        """With the likelihood expanded about the posterior mode."""
        return self._anchored.program

    def sample(self, *, random_seed: int | None = None, **settings: Any) -> HeritabilityPosterior:
        """The posterior. Settings are ``draws``, ``tune``, ``chains``, ``target_accept``, ``retries`` and ``cores``."""
        anchored, disease = self._anchored, self.disease
        draws, error = anchored.sample(random_seed, settings)
        rows = {name: summarise(draws[name]) for name in ("h2", "vg", "ve")}
        parts = {name: summarise(draws[f"{name}_part"]).T for name in ("h2", "vg")}
        central = None
        if disease:
            central, fitted = summarise(draws["h2_liability"]), draws["h2_liability"]
            liability = disease.draws(draws["h2"], fitted, draws.settings["seed"])
            moved = draws["h2_liability_part"] * (liability["h2_liability"] / fitted)[..., None]
            draws = draws.including(**liability, h2_liability_part=moved)
            rows |= {name: summarise(values) for name, values in liability.items()}
            parts["h2_liability"] = summarise(moved).T
        fields = self._describe(anchored.expansion, rows, parts, central, "credible", {})
        doubts = approximation_warnings(error) + ([] if is_identified(anchored.expansion) else [_UNIDENTIFIED])
        fields["warnings"] = (*draws.diagnostics.problems, *doubts, *fields["warnings"])
        fields["details"]["expansion_error"] = error
        return HeritabilityPosterior(draws=draws, **fields)

    def mle(self) -> HeritabilityMaximumLikelihood:
        """REML, with no variance below zero. Intervals are 1.96 standard errors each way, cut off at the limits."""
        disease, count = self.disease, len(self.names)
        if disease:
            disease.require_fixed_prevalence()
        start = np.append(np.full(count, STARTING_H2 / count), 1 - STARTING_H2)
        above_one = disease is not None and disease.observed_ceiling > 1
        bounds = [(0.0, np.inf)] * count + [(-np.inf if above_one else _LEAST_RESIDUAL, np.inf)]
        found = find_maximum(self._model, lambda point: point, start, bounds)
        if not is_identified(found.expansion):
            raise InputError(f"{_UNIDENTIFIED} Leave it out.")
        variances, covariance = found.variances, np.linalg.inv(found.expansion.information)

        def wald(value: Any, gradient: Floats, limits: tuple[float, float] = (0, np.inf)) -> Floats:
            se = np.sqrt(gradient @ covariance @ gradient)
            return np.array([value, se, *np.clip([value - Z_95 * se, value + Z_95 * se], *limits)])

        def amount(weights: Floats, lowest: float = 0) -> Floats:
            return wald(weights @ variances, weights, (lowest, np.inf))

        def share(chosen: Floats) -> Floats:
            value = chosen @ variances / variances.sum()
            return wald(value, (chosen - value) / variances.sum(), (0, np.inf if above_one else 1))

        *each, residual = np.eye(count + 1)
        rows = {"h2": share(1 - residual), "vg": amount((1 - residual) * self._units)}
        rows["ve"] = amount(residual * self._units, -np.inf if above_one else 0)
        parts = {"h2": np.array([share(one) for one in each]), "vg": np.array([amount(x * self._units) for x in each])}
        central = None
        if disease:
            central = disease.confidence(*self._pcgc.total, constrained=True)
            rows |= disease.rows(rows["h2"], central)
            slopes = zip(self._pcgc.estimates, np.sqrt(self._pcgc.covariance.diagonal()), strict=True)
            parts["h2_liability"] = np.array([disease.confidence(*slope, constrained=True) for slope in slopes])
        fields = self._describe(found.expansion, rows, parts, central, "confidence", self._test(found.log_likelihood))
        in_units = covariance * np.outer(self._units, self._units)
        fields["tables"]["gcta"] = gcta_table(variances * self._units, in_units, disease.factor if disease else None)
        return HeritabilityMaximumLikelihood(**fields)

    @cached_property
    def _model(self) -> MixedModel:
        sample, everyone = self.observed.sample, np.arange(len(self.observed))
        components: list[Component] = [GRMBlock(np.asarray(grm.matrix), grm.scale) for grm in sample.grms.values()]
        trait = project_out(sample.design.basis, self.observed.values) / self._spread
        return MixedModel([*components, ResidualPairs(everyone, everyone)], sample.design.basis, trait)

    @cached_property
    def _spread(self) -> float:
        return self.observed.sample.design.residual_sd(self.observed.values)

    @property
    def _units(self) -> Floats:
        """From the variances that are fitted to those of the trait and the GRMs as they were given."""
        return self._spread**2 / np.array([*(grm.scale for grm in self.observed.sample.grms.values()), 1])

    @cached_property
    def _anchored(self) -> Anchored:
        mirror = np.eye(len(self.names))[0] - len(self.names) ** -0.5
        data: dict[str, Any] = {"units": self._units, "mirror": mirror / np.linalg.norm(mirror)}
        if self.disease:
            data |= {"pcgc": self._pcgc.estimates, "pcgc_whitening": self._pcgc.whitening}
        parts = ["h2_part", "vg_part", "h2_liability_part"][: 2 + bool(self.disease)]

        def build(expansion: Mapping[str, Any]) -> Program:
            return Program(
                self.parameters,
                likelihood.partition_log_likelihood,
                {**expansion, **data},
                coords={"component": self.names},
                options={"liability": bool(self.disease)},
                derived=likelihood.partition_derived,
                dims=dict.fromkeys(parts, "component"),
                coordinates=likelihood.partition_coordinates,
            )

        start = {
            "h2": STARTING_H2,
            "h2_liability": STARTING_H2,
            "log_variance": 0,
            "weight": 1,
            "liability_weight": 1,
        }
        return Anchored.at_mode(self._model, likelihood.partition_variances, build, start)

    def _test(self, log_likelihood: float) -> dict[str, Any]:
        design = self.observed.sample.design
        rank = len(self.observed) - len(design.names)
        as_gcta = log_likelihood - rank * np.log(self._spread) - design.log_determinant
        # The trait was scaled to variance 1, so the null model's log likelihood is -rank / 2.
        return {"log_likelihood": as_gcta} | remarks.likelihood_ratio_test(2 * log_likelihood + rank, len(self.names))

    def _describe(
        self,
        expansion: Expansion,
        rows: dict[str, Floats],
        parts: dict[str, Floats],
        central: Any,
        interval: str,
        test: dict[str, Any],
    ) -> dict[str, Any]:
        observed, disease = self.observed, self.disease
        shown = "h2_liability" if disease else "h2"
        estimates = estimate_table(
            rows | {f"{shown}[{x}]": row for x, row in zip(self.names, parts[shown], strict=True)}
        )
        details = remarks.trait_details(observed, disease) | {"components": self.names} | test
        partition = pd.concat(
            {name: estimate_table(dict(zip(self.names, part, strict=True))) for name, part in parts.items()},
            names=["quantity", "component"],
        )
        snps = [grm.snps or np.nan for grm in observed.sample.relationships.values()]
        tables = observed.ledger_tables | self._effects(expansion)
        tables["partition"] = partition.assign(snps=np.tile(snps, len(parts)))
        if disease:
            tables["prevalence_sensitivity"] = disease.sensitivity(rows["h2"], central)
        return observed.provenance | {
            "title": remarks.title("Partitioned SNP heritability", details, len(observed)),
            "headline": remarks.headline(estimates, details, interval),
            "estimates": estimates,
            "notes": (*([remarks.ratio_note(test)] if test else []), *remarks.trait_notes(observed, disease, details)),
            "warnings": tuple(remarks.trait_warnings(observed, disease)),
            "tables": tables,
            "details": details,
        }

    def _effects(self, expansion: Expansion) -> dict[str, pd.DataFrame]:
        """Fixed effects and BLUPs at the anchor: the REML estimate, or near the posterior mode."""
        sample, values, spread = self.observed.sample, self.observed.values, self._spread
        to_effects = sample.design.to_effects
        estimate = to_effects @ (sample.design.basis.T @ values + spread * expansion.effects)
        se = spread * np.sqrt(np.vecdot(to_effects @ expansion.effects_covariance, to_effects))
        weighted = spread * expansion.weighted_trait
        each = {
            f"genetic_value[{name}]": variance * (grm @ weighted)
            for (name, grm), variance in zip(sample.grms.items(), expansion.anchor, strict=False)
        }
        people = {"phenotype": values, "genetic_value": sum(each.values()), "residual": expansion.anchor[-1] * weighted}
        return {
            "fixed_effects": sample.design.table(estimate, se),
            "people": pd.DataFrame(people | each, sample.people.index),
        }
