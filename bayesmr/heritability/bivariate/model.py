"""The bivariate animal model, for the genetic correlation of two traits (Lee et al. 2012, Bioinformatics 28:2540)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.special import chdtrc

from bayesmr.arrays import Floats, project_out
from bayesmr.errors import InputError
from bayesmr.heritability import remarks
from bayesmr.heritability.bivariate import likelihood
from bayesmr.heritability.bivariate.results import CorrelationMaximumLikelihood, CorrelationPosterior
from bayesmr.heritability.cohort.cohort import AnalysedTrait, MatchedCohort, check_variation, open_cohort
from bayesmr.heritability.components.anchoring import (
    STARTING_H2,
    Anchored,
    ComponentREML,
    approximation_warnings,
    find_maximum,
    is_identified,
    jacobian,
)
from bayesmr.heritability.components.expansion import MixedModel
from bayesmr.heritability.components.matrices import Component, GRMBlock, ResidualPairs
from bayesmr.heritability.trait_model import Priors
from bayesmr.inference.model import Model
from bayesmr.inference.optimise import maximise, profile_interval
from bayesmr.inference.priors import Prior
from bayesmr.inference.program import Parameter, Program, with_priors
from bayesmr.inference.results import estimate_table, summarise
from bayesmr.normal import Z_95
from bayesmr.people.covariates import Design, ValueSource, read_values
from bayesmr.people.tables import Coding, PersonTable, TraitType
from bayesmr.people.traits import Trait, read_traits
from bayesmr.tables.numbers import Missing

_PARAMETERS = (
    Parameter("h2", Prior("Uniform", 0, 1), "each trait's heritability", "trait"),
    Parameter("log_variance", Prior("Flat"), "the log of its variance, relative to least squares", "trait"),
    Parameter("rg", Prior("Uniform", -1, 1), "the genetic correlation"),
    Parameter("re", Prior("Uniform", -1, 1), "the residual correlation, in people who have both traits"),
)
# REML's coordinates are h2 and log variance for each trait, rg and re.
_INSIDE = 1 - 1e-6
_BOUNDS = np.array([(1 - _INSIDE, _INSIDE)] * 2 + [(-20, 20)] * 2 + [(-1, 1), (-_INSIDE, _INSIDE)])
_RG = 4
_MOST_CORRELATION = 0.997
_UNIDENTIFIED = (
    "rg is not identified: this GRM holds no relationships within a trait's people, or between the two sets."
)


@dataclass(frozen=True, eq=False)
class _Side:
    """One trait, among the people who have either."""

    name: str
    members: NDArray[np.intp]
    values: Floats
    design: Design


class BivariateModel(Model):
    """Two traits with genetic covariance rg sqrt(vg_1 vg_2) A, on the same, overlapping or separate people.

    ``traits`` names or numbers two columns of ``phenotypes``; someone who has only one of them still counts. Other
    arguments are `AnimalModel`'s. Each trait gets its own effects of the covariates.
    """

    observed: AnalysedTrait
    sides: tuple[_Side, ...]

    def __init__(
        self,
        grm: Any,
        phenotypes: ValueSource,
        *,
        traits: Sequence[str | int] = (1, 2),
        case: str | float | None = None,
        missing: Missing = None,
        trait_type: TraitType = None,
        priors: Priors = None,
        **cohort: Any,
    ) -> None:
        opened = open_cohort({"GRM": grm}, needs_matrix=True, missing=missing, **cohort)
        self._set(opened, read_values(phenotypes, opened.people, Coding(case, missing, trait_type)), traits, priors)

    @classmethod
    def of(cls, cohort: MatchedCohort, table: PersonTable, traits: Sequence[str | int], priors: Priors) -> Self:
        """The model of a table that is already matched to its `MatchedCohort`."""
        model = cls.__new__(cls)
        model._set(cohort, table, traits, priors)
        return model

    def _set(self, cohort: MatchedCohort, table: PersonTable, traits: Sequence[str | int], priors: Priors) -> None:
        if isinstance(traits, str) or len(traits) != 2 or table.column(traits[0]) == table.column(traits[1]):
            raise InputError(f"A genetic correlation needs two different traits, not {traits!r}.")
        first, second = read_traits(table, traits)
        masks = [cohort.require(trait)[0] for trait in (first, second)]
        either = np.where(np.isnan(first.values), second.values, first.values)
        observed = cohort.observe(
            Trait(f"{first.name} or {second.name}", either, False, first.notes + second.notes), table
        )
        sample, sides = observed.sample, []
        for trait, kept in zip((first, second), masks, strict=True):
            members = np.flatnonzero(kept[sample.kept])
            components = None if sample.components is None else sample.components.iloc[members]
            sides.append(_Side(trait.name, members, trait.values[kept], cohort.covariates.design(kept, components)))
            check_variation(trait.name, sides[-1].values, sides[-1].design)
        vars(self).update(observed=observed, sides=tuple(sides), parameters=with_priors(_PARAMETERS, priors))
        if abs(correlation := self._phenotypic_correlation) > _MOST_CORRELATION:
            raise InputError(
                f"{first.name} and {second.name} are all but the same trait (correlation {correlation:.4f}). To see "
                "whether genes tell them apart, fit the heritability of what one leaves of the other."
            )

    @cached_property
    def program(self) -> Program:
        """With the likelihood expanded about the posterior mode."""
        return self._anchored.program

    def sample(self, *, random_seed: int | None = None, **settings: Any) -> CorrelationPosterior:
        """The posterior. Settings are ``draws``, ``tune``, ``chains``, ``target_accept``, ``retries`` and ``cores``."""
        draws, error = self._anchored.sample(random_seed, settings)
        rows = {name: summarise(values) for name, values in self._reported(draws.values).items()}
        fields = self._describe(rows, "credible")
        doubts = approximation_warnings(error)
        doubts += [] if is_identified(self._anchored.expansion, self._separate) else [_UNIDENTIFIED]
        fields["warnings"] = (*draws.diagnostics.problems, *doubts, *fields["warnings"])
        fields["details"] |= {"expansion_error": error, "probability_positive": float((draws["rg"] > 0).mean())}
        return CorrelationPosterior(draws=draws, **fields)

    def mle(self) -> CorrelationMaximumLikelihood:
        """REML, with profile intervals for the correlations and heritabilities, and a test of rg = 0."""
        bounds = _BOUNDS * np.append(np.ones(5), not self._separate)[:, None]
        start = np.array([STARTING_H2, STARTING_H2, 0, 0, *[0.9 * self._phenotypic_correlation] * 2])
        found = find_maximum(self._model, _to_variances, start, bounds.tolist())
        if not is_identified(found.expansion, self._separate):
            raise InputError(f"{_UNIDENTIFIED} Check that it is the right GRM.")

        def reported(point: Floats) -> dict[str, Any]:
            values = _named(point) | {"units": self._units}
            return self._reported(values | likelihood.bivariate_derived(np, values))

        through = jacobian(_to_variances, found.point)
        covariance = np.linalg.pinv(through.T @ found.expansion.information @ through, rcond=1e-15, hermitian=True)
        gradients = jacobian(lambda point: np.stack(list(reported(point).values()), axis=-1), found.point)
        errors, rows = np.sqrt(np.abs(np.vecdot(gradients @ covariance, gradients))), {}
        profiled = {"h2_1": 0, "h2_2": 1, "rg": _RG, "re": 5}
        for (name, value), se in zip(reported(found.point).items(), errors, strict=True):
            lowest = 0 if name.startswith("v") else -np.inf
            limits = max(value - Z_95 * se, lowest), value + Z_95 * se
            rows[name] = [value, se, *(_profile(found, profiled[name], se, bounds) if name in profiled else limits)]

        bounds[_RG] = 0
        null = find_maximum(
            self._model, _to_variances, np.clip(found.point * [0.5, 0.5, 1, 1, 0, 1], *bounds.T), bounds.tolist()
        )
        ratio = max(2 * (found.log_likelihood - null.log_likelihood), 0.0)
        fields = self._describe(rows, "confidence")
        fields["details"] |= {"likelihood_ratio": ratio, "p_value": float(chdtrc(1, ratio))}
        test = f"Likelihood ratio against rg = 0: {ratio:.2f} (two-sided {remarks.p_text(float(chdtrc(1, ratio)))})."
        fields["notes"] = (test, *fields["notes"])
        return CorrelationMaximumLikelihood(**fields)

    @cached_property
    def _in_both(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Where those who have both traits stand in each."""
        return np.intersect1d(self.sides[0].members, self.sides[1].members, return_indices=True)[1:]

    @property
    def _separate(self) -> bool:
        return not len(self._in_both[0])

    @cached_property
    def _standardised(self) -> list[Floats]:
        return [project_out(x.design.basis, x.values) / x.design.residual_sd(x.values) for x in self.sides]

    @property
    def _phenotypic_correlation(self) -> float:
        one, other = (values[places] for values, places in zip(self._standardised, self._in_both, strict=True))
        return float(np.corrcoef(one, other)[0, 1]) if len(one) > 30 and np.ptp(one) and np.ptp(other) else 0.0

    @cached_property
    def _scales(self) -> Floats:
        """The GRM's mean diagonal for each trait, and then their geometric mean."""
        own = [self.observed.sample.grm.unscaled_diagonal[side.members].mean() for side in self.sides]
        return np.append(own, np.sqrt(np.prod(own)))

    @property
    def _units(self) -> Floats:
        one, other = (side.design.residual_sd(side.values) for side in self.sides)
        residual = np.array([one**2, other**2, one * other])
        return np.append(residual / self._scales, residual)

    @cached_property
    def _model(self) -> MixedModel:
        first, second = (side.members for side in self.sides)
        matrix, offset = np.asarray(self.observed.sample.grm.matrix), len(first)

        def block(rows: NDArray[np.intp], columns: NDArray[np.intp]) -> NDArray[np.float32]:
            return matrix if len(rows) == len(columns) == len(matrix) else matrix[np.ix_(rows, columns)]

        MixedModel.check_size(offset + len(second), 6)
        own = np.arange(offset), offset + np.arange(len(second))
        components: list[Component] = [
            GRMBlock(block(first, first), float(self._scales[0])),
            GRMBlock(block(second, second), float(self._scales[1]), offset, offset),
            GRMBlock(block(second, first), float(self._scales[2]), offset, 0),
            *(ResidualPairs(places, places) for places in own),
            ResidualPairs(offset + self._in_both[1], self._in_both[0]),
        ]
        basis = block_diag(*(side.design.basis for side in self.sides))
        return MixedModel(components, basis, np.concatenate(self._standardised))

    @cached_property
    def _anchored(self) -> Anchored:
        def build(expansion: Mapping[str, Any]) -> Program:
            return Program(
                self.parameters,
                likelihood.bivariate_log_likelihood,
                {**expansion, "units": self._units},
                coords={"trait": [side.name for side in self.sides]},
                derived=likelihood.bivariate_derived,
                dims={"vg": "trait", "ve": "trait"},
            )

        correlation = 0.9 * self._phenotypic_correlation
        start = {"h2": STARTING_H2, "log_variance": 0, "rg": correlation, "re": correlation}
        return Anchored.at_mode(self._model, likelihood.bivariate_variances, build, start)

    def _reported(self, values: Mapping[str, Any]) -> dict[str, Any]:
        by_trait = {f"{name}_{side + 1}": values[name][..., side] for name in ("h2", "vg", "ve") for side in (0, 1)}
        covariances = ["genetic_covariance", "re", "residual_covariance"][: 1 if self._separate else 3]
        return {"rg": values["rg"]} | by_trait | {name: values[name] for name in covariances}

    @property
    def title(self) -> str:
        first, second = (f"{side.name} ({len(side.members):,} people)" for side in self.sides)
        return f"Genetic correlation of {first} and {second}, with {len(self._in_both[0]):,} in both"

    def _describe(self, rows: Mapping[str, Any], interval: str) -> dict[str, Any]:
        estimates, names = estimate_table(rows), [side.name for side in self.sides]
        rg, notes = estimates.loc["rg"], [f"Names that end in _1 are for {names[0]}, and those in _2 for {names[1]}."]
        warnings = [warning for side in self.sides for warning in side.design.warnings]
        warnings += [*self.observed.reading_warnings, *remarks.relative_warnings(self.observed.sample)]
        for number, side in enumerate(self.sides, 1):
            warnings += remarks.outlier_warnings(side.name, side.values)
            if len(np.unique(side.values)) == 2:
                notes.append(
                    f"{side.name} has two values, so h2_{number} is on the observed 0/1 scale; rg is about the same "
                    "on the liability scale."
                )
            if (h2 := estimates.loc[f"h2_{number}"]).estimate < 2 * h2.se:
                warnings.append(f"The heritability of {side.name} is not clearly above zero, so rg means little.")
        people = [len(side.members) for side in self.sides]
        missing = [
            pd.DataFrame({"trait": side.name, "id": np.delete(self.observed.sample.people.labels, side.members)})
            for side in self.sides
        ]
        return self.observed.provenance | {
            "title": self.title,
            "headline": f"The genetic correlation of {names[0]} and {names[1]} is {rg.estimate:.3f} (95% {interval} "
            f"interval {rg.lower:.3f} to {rg.upper:.3f}).",
            "estimates": estimates,
            "notes": (*notes, *self.observed.notes),
            "warnings": tuple(dict.fromkeys(warnings)),
            "tables": self.observed.ledger_tables | {"missing_one_trait": pd.concat(missing, ignore_index=True)},
            "details": {"traits": names, "people": people, "in_both": len(self._in_both[0])},
        }


def _named(point: Floats) -> dict[str, Floats]:
    return {"h2": point[..., 0:2], "log_variance": point[..., 2:4], "rg": point[..., _RG], "re": point[..., 5]}


def _to_variances(point: Floats) -> Floats:
    return likelihood.bivariate_variances(np, _named(point))


def _profile(found: ComponentREML, coordinate: int, se: float, bounds: Floats) -> tuple[float, float]:
    def profile(value: float) -> float:
        fixed = bounds.copy()
        fixed[coordinate] = value
        if not np.isfinite(found.objective(np.clip(found.point, *fixed.T))[0]):
            return -np.inf
        return maximise(found.objective, found.point, np.full(len(bounds), 0.1), fixed.tolist())[1]

    return profile_interval(profile, found.point[coordinate], float(np.clip(se, 1e-3, 0.2)), tuple(bounds[coordinate]))
