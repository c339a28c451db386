"""Principal components that adjust for ancestry without taking a disease's own genetic signal with them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.genotypes.grm import GRM
from bayesmr.genotypes.pca import principal_components
from bayesmr.heritability.disease import Disease
from bayesmr.heritability.relatedness import row_blocks
from bayesmr.heritability.study import Observed
from bayesmr.memory import require_memory

_SUSPECT_SHARE = 0.03
_FEWEST_PEOPLE = 100
_FURTHER_COMPONENTS = 10
_ABOVE_THE_NOISE = 1.4
_NOTE = (
    "The principal components of everyone together follow the difference between cases and controls, as "
    "oversampling cases makes them in a large study. Fitting them would remove real heritability, so components were "
    "taken from the variation within cases and within controls, and only those that stand out from noise are fitted."
)


def spare_the_signal(observed: Observed, disease: Disease) -> tuple[Observed, Disease]:
    """Swap the model's principal components for within-group ones, if oversampling has made status one of them.

    Ancestry varies within cases and controls too, so it survives the swap. Nothing changes unless the swap undoes most
    of the components' tie to status, and the difference between the groups is one that heritability could explain.
    """
    sample, status = observed.sample, observed.values
    if sample.components is None or len(status) < _FEWEST_PEOPLE or disease.case_share < 2 * disease.prevalence:
        return observed, disease
    by_chance = 3 * sample.components.shape[1] / len(status)
    if (before := _explained(sample.components, status)) < _SUSPECT_SHARE + by_chance:
        return observed, disease
    components = _within_groups(sample.total, status, sample.components.shape[1])
    if _explained(components, status) > before / 2:
        return observed, disease
    other = replace(sample, chosen_components=components)
    swapped = Disease.of(status, other.design.basis, disease.prior or disease.prevalence)
    estimate, se = swapped.regress(list(sample.grms.values())).total
    if estimate > swapped.ceiling + 2 * se:
        return observed, disease
    return replace(observed, sample=other, reading_notes=(*observed.reading_notes, _NOTE)), swapped


def _explained(components: pd.DataFrame, status: Floats) -> float:
    basis = np.linalg.qr((components - components.mean()).to_numpy(dtype=float))[0]
    return float(((status @ basis) ** 2).sum() / (len(status) * status.var()))


def _within_groups(grm: GRM, status: Floats, count: int) -> pd.DataFrame:
    """Everyone's scores on the axes of the genotypes with each group's mean removed.

    Only axes that stand out from the noise, or go with status, are kept. The others are blind to status by
    construction, so fitting them would take variance out of the GRM and none out of the trait, and inflate h2.
    """
    require_memory(grm.matrix.nbytes, "Finding components within cases and controls", "Use fewer people.")
    contrast = ((status - status.mean()) / (status.std() * np.sqrt(len(status)))).astype(np.float32)
    image = grm.matrix @ contrast
    half, within = image - contrast * (contrast @ image) / 2, grm.matrix.copy()
    for rows in row_blocks(len(status)):
        within[rows] -= np.outer(half[rows], contrast) + np.outer(contrast[rows], half)
    found = principal_components(GRM(within, grm.people), min(count + _FURTHER_COMPONENTS, len(status) - 2))
    scores = (grm.matrix @ found.scores.to_numpy(dtype=np.float32)).astype(float)
    scores /= np.linalg.norm(scores, axis=0)
    real = found.eigenvalues > _ABOVE_THE_NOISE * found.eigenvalues[-1]
    real |= (contrast @ scores) ** 2 > max(_SUSPECT_SHARE / 4, 25 / len(status))
    real[count:] = False
    return pd.DataFrame(scores, found.scores.index, found.scores.columns).loc[:, real]
