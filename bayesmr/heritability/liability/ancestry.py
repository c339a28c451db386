"""Principal components that adjust for ancestry without taking a disease's own genetic signal with them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.errors import InputError
from bayesmr.genotypes.grm.pca import principal_components
from bayesmr.heritability.cohort.cohort import AnalysedTrait, Sample
from bayesmr.heritability.liability.disease import Disease

_SUSPECT_SHARE = 0.03
"""Of the variance in status, explained by the components beyond chance."""
_TIMES_CHANCE = 3
_FEWEST_PEOPLE = 100
_FURTHER_COMPONENTS = 10
"""Computed beyond those wanted, so that the last one shows the level of the noise."""
_ABOVE_THE_NOISE = 1.4
_CHI_SQUARE_WITH_STATUS = 25
"""Five standard errors."""
_RARE_DISEASE = 0.001
"""The prevalence that bounds what heritability could do, where none is given."""
_NOTE = (
    "The principal components of everyone together follow the difference between cases and controls, as "
    "oversampling cases makes them in a large study. Fitting them would remove real heritability, so components were "
    "taken from the variation within cases and within controls, and only those that stand out from noise are fitted."
)


def within_group_components(trait: AnalysedTrait, disease: Disease) -> tuple[AnalysedTrait, Disease]:
    """Swap the model's principal components for within-group ones, if oversampling has made status one of them.

    Ancestry varies within cases and controls too, so it survives the swap. Nothing changes unless the swap undoes most
    of the components' tie to status, and the difference between the groups is one that heritability could explain.
    """
    sample, status = trait.sample, trait.values
    if not sample.cohort.pcs or sample.components is None or len(status) < _FEWEST_PEOPLE or not disease.oversampled:
        return trait, disease
    if not (before := suspect_share(sample.components, status)):
        return trait, disease
    components = _within_groups(sample.total, status, sample.components.shape[1])
    if _explained(components, status) > before / 2:
        return trait, disease
    other = replace(sample, chosen_components=components)
    swapped = Disease.of(status, other.design.basis, disease.prior or disease.prevalence)
    if not _could_be_heritability(other, swapped):
        return trait, disease
    return replace(trait, sample=other, reading_notes=(*trait.reading_notes, _NOTE)), swapped


def axes_apart_from_status(trait: AnalysedTrait, disease: Disease | None) -> AnalysedTrait | None:
    """Where an axis that stands out is a binary trait's own genetic signal, the trait on the other axes.

    Such an axis vanishes within cases and within controls, and is no stronger than heritability could make it.
    """
    sample, status = trait.sample, trait.values
    if not trait.binary or sample.components is None or (disease and not disease.oversampled):
        return None
    if not suspect_share(sample.components, status):
        return None
    within = sample.related.structure.axes(sample.cohort.covariates.design(sample.kept).basis, apart_from=status)
    if within.shape[1] >= sample.components.shape[1]:
        return None
    other = replace(sample, chosen_components=within)
    try:
        swapped = Disease.of(status, other.design.basis, disease.prevalence if disease else _RARE_DISEASE)
    except InputError:  # The other axes tell cases from controls.
        return None
    return replace(trait, sample=other) if _could_be_heritability(other, swapped) else None


def suspect_share(components: pd.DataFrame, status: Floats) -> float:
    """Of the variance in status that they explain; zero unless it is well beyond chance."""
    share = _explained(components, status)
    return share if share >= _SUSPECT_SHARE + _TIMES_CHANCE * components.shape[1] / len(status) else 0.0


def _could_be_heritability(sample: Sample, disease: Disease) -> bool:
    estimate, se = disease.regress(list(sample.grms.values())).total
    return estimate <= disease.ceiling + 2 * se


def _explained(components: pd.DataFrame, status: Floats) -> float:
    basis = np.linalg.qr((components - components.mean()).to_numpy(dtype=float))[0]
    return float(((status @ basis) ** 2).sum() / (len(status) * status.var()))


def _within_groups(grm: Any, status: Floats, count: int) -> pd.DataFrame:
    """Everyone's scores on the axes of the genotypes with each group's mean removed.

    Only axes that stand out from the noise, or go with status, are kept. The others are blind to status by
    construction, so fitting them would take variance out of the GRM and none out of the trait, and inflate h2.
    """
    contrast = (status - status.mean()) / (status.std() * np.sqrt(len(status)))
    found = principal_components(grm, min(count + _FURTHER_COMPONENTS, len(status) - 2), apart_from=contrast)
    scores = np.array(getattr(grm, "matrix", grm) @ found.scores.to_numpy(dtype=np.float32), dtype=float)
    scores /= np.linalg.norm(scores, axis=0)
    real = found.eigenvalues > _ABOVE_THE_NOISE * found.eigenvalues[-1]
    real |= (contrast @ scores) ** 2 > max(_SUSPECT_SHARE / 4, _CHI_SQUARE_WITH_STATUS / len(status))
    real[count:] = False
    return pd.DataFrame(scores, found.scores.index, found.scores.columns).loc[:, real]
