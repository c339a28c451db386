"""Principal components of a GRM."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.arrays import project_out
from bayesmr.errors import InputError
from bayesmr.genotypes.grm.matrix import GRM

if TYPE_CHECKING:
    from bayesmr.genotypes.grm.implicit import ImplicitGRM

_PASSES, _SPARE = 12, 8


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


def principal_components(grm: "GRM | ImplicitGRM", count: int = 20, *, apart_from: Any = None) -> PrincipalComponents:
    """The ``count`` leading components, each signed so that its largest score is positive.

    ``apart_from`` is a unit vector to project out first. For an `implicit_grm`, components that stand out from the
    noise are accurate, and the others are mixtures of ones with about the same eigenvalue.
    """
    from scipy.linalg import eigh
    from scipy.sparse.linalg import LinearOperator, eigsh, lobpcg

    size, matrix, rng = len(grm), grm.matrix if isinstance(grm, GRM) else grm, np.random.default_rng(0)
    if not 0 < count < size:
        raise InputError(f"Can't take {count} principal components of {size:,} people. Ask for 1 to {size - 1:,}.")
    basis = np.empty((size, 0), dtype=np.float32) if apart_from is None else np.float32(apart_from).reshape(size, 1)

    def multiply(columns: Any) -> Any:
        return project_out(basis, matrix @ project_out(basis, columns))

    if size < max(500, 20 * count):
        values, vectors = eigh(multiply(np.eye(size)), subset_by_index=(size - count, size - 1))
    elif isinstance(grm, GRM):
        operator, start = LinearOperator((size, size), multiply, dtype=np.float32), rng.standard_normal(size, "f")
        values, vectors = eigsh(operator, count, which="LA", v0=start, ncv=max(3 * count, 40), tol=1e-6)
    else:  # Each product reads the genotypes, so a few of many columns are far cheaper than many of one.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            values, vectors = lobpcg(multiply, rng.standard_normal((size, count + _SPARE)), tol=1e-3, maxiter=_PASSES)
    order = np.argsort(-values)[:count]
    vectors = vectors[:, order].astype(float)
    vectors *= np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(count)])
    scores = pd.DataFrame(vectors, grm.people.index, [f"PC{number + 1}" for number in range(count)])
    return PrincipalComponents(scores, values[order].astype(float))
