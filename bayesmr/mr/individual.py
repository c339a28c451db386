"""MR in one cohort: two-stage least squares, LIML, and the cohort as summary data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri

from bayesmr.arrays import Floats, project_out
from bayesmr.errors import InputError, counted
from bayesmr.genotypes.association.scan import IndividualData, read_individual_data, scan_trait
from bayesmr.genotypes.io.sources import GenotypeSource
from bayesmr.genotypes.io.subsets import ChromosomeList, SnpList, SubsetOptions
from bayesmr.ledger import Ledger
from bayesmr.mr.classical import Estimate
from bayesmr.mr.data.binary import Binary
from bayesmr.mr.data.ld import with_ld
from bayesmr.mr.data.scale import Scale
from bayesmr.mr.data.types import COLUMNS, MRData, Provenance, read_selection
from bayesmr.people.covariates import CovariateSource, ValueSource
from bayesmr.people.tables import Coding, PersonList, TraitType
from bayesmr.sumstats.ld.matrix import MOST_CORRELATED_VARIANTS
from bayesmr.sumstats.ld.panel import Panel
from bayesmr.tables.numbers import Missing

# The relative size below which a variance counts as zero.
_SINGULAR = 1e-10
_LARGEST_RHO = 0.999
# The chance that independent variants are taken to be in LD.
_LD_LEVEL = 0.01


class KClass(NamedTuple):
    estimate: Floats
    se: Floats
    kappa: Floats
    f_statistic: Floats


def k_class(products: Floats, instruments: int, freedom: int, *, liml: bool) -> KClass:
    """2SLS or LIML, for one data set or a stack, from the sums of products of (variants..., exposure, outcome).

    The columns must be free of the intercept and covariates, which leave ``freedom`` degrees of freedom, and the
    variants must have the rank ``instruments``. With T the sums for (x, y) and W those of their residuals on the
    variants, the estimate is (T - kappa W)_xy / (T - kappa W)_xx. For 2SLS kappa is 1; for LIML, it is the smallest
    eigenvalue of W^-1 T. Errors are taken to have one variance.
    """
    total, cross = products[..., -2:, -2:], products[..., :-2, -2:]
    within = total - cross.mT @ np.linalg.pinv(products[..., :-2, :-2], rtol=_SINGULAR, hermitian=True) @ cross
    kappa = np.ones(total.shape[:-2])
    if liml:
        kappa = 1 / np.linalg.eigvals(np.linalg.solve(total, within)).real.max(axis=-1)
    information, signal = np.moveaxis((total - kappa[..., None, None] * within)[..., 0, :], -1, 0)
    estimate = signal / information
    residual = total[..., 1, 1] - 2 * estimate * total[..., 0, 1] + estimate**2 * total[..., 0, 0]
    f_statistic = (total[..., 0, 0] / within[..., 0, 0] - 1) * (freedom - instruments) / instruments
    return KClass(estimate, np.sqrt(residual / (freedom - 1) / information), kappa, f_statistic)


@dataclass(frozen=True, eq=False)
class CohortData:
    """People's instruments, exposure, outcome and covariates. Make one with `read_cohort`."""

    sample: IndividualData

    def two_stage_least_squares(self) -> Estimate:
        """2SLS. Weak instruments bias it towards the observational association."""
        return self._instrumental("Two-stage least squares", liml=False)

    def liml(self) -> Estimate:
        """Limited-information maximum likelihood, whose median stays near the truth with weak instruments."""
        return self._instrumental("LIML", liml=True)

    def _instrumental(self, method: str, *, liml: bool) -> Estimate:
        """In those with both traits. Missing calls count as the mean; a binary outcome gives a risk difference."""
        sample = self.sample
        kept = sample.complete(*sample.traits)
        dosages = pd.DataFrame(sample.genotypes.dosages(people=kept), dtype=float)
        columns = np.column_stack([dosages.fillna(dosages.mean()).fillna(0), *(t.values[kept] for t in sample.traits)])
        basis = sample.covariates.design(kept).basis
        columns = project_out(basis, columns)
        products, freedom = columns.T @ columns, len(basis) - basis.shape[1]
        sizes = np.linalg.eigvalsh(products[:-2, :-2])
        instruments = int((sizes > _SINGULAR * max(sizes[-1], 1)).sum())
        if not 0 < instruments < freedom - 1:
            raise InputError(
                f"{method} needs between 1 and {freedom - 2:,} variants that vary apart from the covariates, among the "
                f"{len(basis):,} people with both traits; there are {instruments:,}."
            )
        if 1 - products[-1, -2] ** 2 / (products[-1, -1] * products[-2, -2] + 1e-300) < _SINGULAR:
            raise InputError("The outcome is a linear function of the exposure and covariates. Check the columns.")
        found = k_class(products, instruments, freedom, liml=liml)
        details = {"f_statistic": float(found.f_statistic), "kappa": float(found.kappa), "people": len(basis)}
        return Estimate(method, float(found.estimate), float(found.se), details)

    def summarise(
        self,
        *,
        selection: float | str | None = None,
        per: float | str = 1.0,
        exposure_name: str | None = None,
        outcome_name: str | None = None,
    ) -> MRData:
        """Each variant's two associations, with their error correlation rho and, if there is any, LD.

        Parameters
        ----------
        selection, per, exposure_name, outcome_name
            As for `read_mr`.

        Returns
        -------
        MRData
            Each trait is scanned in everyone who has it.
        """
        sample = self.sample
        exposure, outcome = sample.traits
        x, y = (scan_trait(sample, trait) for trait in sample.traits)
        table = x.table[["variant", "effect_allele", "other_allele", "eaf"]].join(
            [
                s.table[["beta", "se", "n"]].astype(float).add_suffix(f"_{side}")
                for side, s in (("exposure", x), ("outcome", y))
            ]
        )
        fitted = (table.se_exposure > 0) & (table.se_outcome > 0)
        why = x.table.fit.where(x.table.beta.isna(), y.table.fit)
        if not fitted.any():
            raise InputError(f"None of the variants could be fitted: {why.iloc[0]}. Choose variants that vary.")
        ledger = Ledger().add_rows(table.variant[~fitted], why[~fitted])
        outcome_scale = "log-odds" if outcome.binary else "continuous"
        data = MRData(
            table=table[fitted].reset_index(drop=True).assign(rho=self._rho())[COLUMNS],
            provenance=Provenance(ledger, (*sample.notes, *x.notes, *y.notes), input_paths=sample.sources),
            scale=Scale.of(exposure_name or exposure.name, outcome_name or outcome.name, outcome_scale, per),
            selection=read_selection(selection),
            binary={"exposure": Binary(log_odds=exposure.binary)},
        )
        ld = self._ld(np.flatnonzero(fitted))
        return data if ld is None else with_ld(data, ld)

    def _rho(self) -> float:
        """The traits' correlation given the covariates, times the share of people that their scans have in common."""
        exposure, outcome = map(self.sample.residuals, self.sample.traits)
        return float(np.clip(exposure @ outcome, -_LARGEST_RHO, _LARGEST_RHO))

    def _ld(self, rows: np.ndarray) -> Floats | None:
        """The cohort's own LD matrix, unless no pair is more correlated than independent variants would be."""
        matrix, people = Panel(self.sample.genotypes).correlations(rows), len(self.sample.genotypes.people)
        pairs = matrix[np.triu_indices(len(rows), 1)]
        if not len(pairs) or people * (pairs**2).max() < chdtri(1, _LD_LEVEL / len(pairs)):
            return None
        return matrix


def read_cohort(
    genotypes: GenotypeSource,
    phenotypes: ValueSource,
    exposure: str | int,
    outcome: str | int,
    *,
    covariates: CovariateSource = None,
    factors: CovariateSource = None,
    case: str | float | None = None,
    missing: Missing = None,
    trait_type: TraitType = None,
    keep: PersonList | None = None,
    remove: PersonList | None = None,
    extract: SnpList | None = None,
    exclude: SnpList | None = None,
    chromosomes: ChromosomeList | None = None,
    autosomes: int | None = None,
    structure: str = "refuse",
) -> CohortData:
    """Read one cohort's genotypes, exposure and outcome for MR.

    Parameters
    ----------
    genotypes : path, array, DataFrame or Genotypes
        Anything that `open_genotypes` takes.
    phenotypes : path, DataFrame or array
        A table with IDs, or an array with a row for each genotyped person, in their order.
    exposure, outcome : str or int
        Its columns, by name or by number from 1 after the IDs.
    covariates, factors : like ``phenotypes``, or a list of those, optional
        Numeric and categorical covariates.
    case : str or number, optional
        The value that marks a case, in each binary trait that has it.
    missing : number, list of numbers or "none", optional
        The codes for a missing value. By default -9 is one, and other likely codes are refused.
    trait_type : {"quantitative", "binary"} or dict, optional
        What both traits are, or each by its name, where the values leave that open.
    extract : path, iterable or mask, optional
        The instruments, which should have been chosen in another sample. By default, all the variants.
    keep, remove, exclude, chromosomes, autosomes : optional
        Which people and SNPs to use, as for `compute_grm`.
    structure : {"refuse", "adjust", "ignore"}
        What to do about relatives and ancestry, as for `scan`. They are sought among all the file's SNPs.

    Returns
    -------
    CohortData
        With ``two_stage_least_squares()``, ``liml()``, and ``summarise()``, which gives `MRData` for `MRModel`.

    Examples
    --------
    >>> rng = np.random.default_rng(1)
    >>> dosages, confounder = rng.binomial(2, 0.3, (5000, 4)), rng.normal(size=5000)
    >>> x = dosages.sum(axis=1) + confounder
    >>> traits = pd.DataFrame({"x": x, "y": 0.5 * x - confounder + rng.normal(size=5000)})
    >>> round(bmr.read_cohort(dosages, traits, "x", "y").liml().estimate, 1)
    0.5
    """
    options = SubsetOptions(keep, remove, extract, exclude, chromosomes, autosomes)
    coding = Coding(case, missing, trait_type)
    traits: list[str | int | None] = [exposure, outcome]
    sample = read_individual_data(genotypes, phenotypes, traits, covariates, factors, coding, options, structure)
    if sample.traits[0].name == sample.traits[1].name:
        raise InputError(f"The exposure and the outcome are both {sample.traits[0].name}. Name two columns.")
    if len(sample.genotypes.variants) > MOST_CORRELATED_VARIANTS:
        raise InputError(
            f"{sample.genotypes.name} has {counted(len(sample.genotypes.variants), 'variant')}, over the limit of "
            f"{MOST_CORRELATED_VARIANTS:,} instruments. List the instruments with --extract."
        )
    return CohortData(sample)
