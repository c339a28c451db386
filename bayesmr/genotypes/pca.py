"""Principal components of a GRM."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.errors import InputError
from bayesmr.genotypes.grm import GRM


@dataclass(frozen=True, eq=False)
class PrincipalComponents:
    """A GRM's leading eigenvectors, as GCTA's ``--pca`` gives them."""

    scores: pd.DataFrame
    """PC1, PC2, ... of unit length, indexed by FID and IID: ready to be covariates."""
    eigenvalues: NDArray[np.float64]

    def write(self, vectors: Path, values: Path) -> None:
        """Write an .eigenvec file, with a header, and an .eigenval file."""
        self.scores.to_csv(vectors, sep="\t", float_format="%.7g", lineterminator="\n")
        np.savetxt(values, self.eigenvalues, fmt="%.7g")


def principal_components(grm: GRM, count: int = 20) -> PrincipalComponents:
    """The ``count`` leading components, each signed so that its largest score is positive."""
    from scipy.linalg import eigh
    from scipy.sparse.linalg import eigsh

    size = len(grm)
    if not 0 < count < size:
        raise InputError(f"Can't take {count} principal components of {size:,} people. Ask for 1 to {size - 1:,}.")
    if size < max(500, 20 * count):
        values, vectors = eigh(grm.matrix.astype(float), subset_by_index=(size - count, size - 1))
    else:
        start = np.random.default_rng(0).standard_normal(size, dtype=np.float32)
        values, vectors = eigsh(grm.matrix, count, which="LA", v0=start, ncv=max(3 * count, 40), tol=1e-6)
    order = np.argsort(-values)
    vectors = vectors[:, order].astype(float)
    vectors *= np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(count)])
    scores = pd.DataFrame(vectors, grm.people.index, [f"PC{number + 1}" for number in range(count)])
    return PrincipalComponents(scores, values[order].astype(float))
