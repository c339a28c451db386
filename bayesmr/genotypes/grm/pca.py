"""Principal components of a GRM."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmr.arrays import Floats, project_out
from bayesmr.errors import InputError
from bayesmr.genotypes.grm.matrix import GRM

if TYPE_CHECKING:
    from bayesmr.genotypes.grm.implicit import ImplicitGRM

_DENSE_PEOPLE, _DENSE_PEOPLE_A_COMPONENT = 500, 20
"""Under either, decomposing the whole matrix is quicker than iterating."""
_LANCZOS_VECTORS, _LANCZOS_TOLERANCE = 40, 1e-6
"""The fewest vectors that ARPACK keeps, and about the precision of a GRM's entries."""
_PASSES, _SPARE_COLUMNS, _PASS_TOLERANCE = 12, 8, 1e-3
"""With no matrix: the most passes over the genotypes, the columns that speed them, and the residual that ends them."""


@dataclass(frozen=True, eq=False)
class PrincipalComponents:
    """A GRM's leading eigenvectors, as GCTA's ``--pca`` gives them."""

    scores: pd.DataFrame
    """PC1, PC2, ... of unit length, indexed by FID and IID: ready to be covariates."""
    eigenvalues: Floats

    def write(self, vectors: Path, values: Path) -> None:
        """Write an .eigenvec file, with a header, and an .eigenval file."""
        self.scores.to_csv(vectors, sep="\t", float_format="%.7g", lineterminator="\n")
        np.savetxt(values, self.eigenvalues, fmt="%.7g")


def principal_components(
    grm: "GRM | ImplicitGRM", count: int = 20, *, apart_from: ArrayLike | None = None
) -> PrincipalComponents:
    """A GRM's leading eigenvectors, each signed so that its largest score is positive.

    Parameters
    ----------
    grm : GRM or ImplicitGRM
        For an `implicit_grm`, components that stand out from the noise are accurate, and the others are mixtures of
        ones with about the same eigenvalue.
    count : int
        How many; fewer than there are people.
    apart_from : array, optional
        A unit vector to project out first.

    Returns
    -------
    PrincipalComponents
        ``scores``, a DataFrame indexed by FID and IID that can serve as covariates, and ``eigenvalues``.

    Examples
    --------
    >>> grm = bmr.compute_grm(bmr.simulate.simulate_cohort(100, 300, random_seed=1).genotypes)
    >>> list(bmr.principal_components(grm, 3).scores.columns)
    ['PC1', 'PC2', 'PC3']
    """
    from scipy.linalg import eigh
    from scipy.sparse.linalg import LinearOperator, eigsh, lobpcg

    size = len(grm)
    if not 0 < count < size:
        raise InputError(f"Can't take {count} principal components of {size:,} people. Ask for 1 to {size - 1:,}.")
    basis = np.asarray([] if apart_from is None else apart_from, dtype=np.float32).reshape(-1, size).T
    rng = np.random.default_rng(0)

    def multiply(columns: np.ndarray) -> np.ndarray:
        return project_out(basis, (grm.matrix if isinstance(grm, GRM) else grm) @ project_out(basis, columns))

    if size < max(_DENSE_PEOPLE, _DENSE_PEOPLE_A_COMPONENT * count):
        values, vectors = eigh(multiply(np.eye(size)), subset_by_index=(size - count, size - 1))
    elif isinstance(grm, GRM):
        operator = LinearOperator((size, size), multiply, dtype=np.float32)
        start = rng.standard_normal(size, np.float32)
        kept = max(3 * count, _LANCZOS_VECTORS)
        values, vectors = eigsh(operator, count, which="LA", v0=start, ncv=kept, tol=_LANCZOS_TOLERANCE)
    else:  # Each product reads the genotypes, so a few of many columns are far cheaper than many of one.
        columns = rng.standard_normal((size, count + _SPARE_COLUMNS))
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            values, vectors = lobpcg(multiply, columns, tol=_PASS_TOLERANCE, maxiter=_PASSES)
    order = np.argsort(-values)[:count]
    vectors = vectors[:, order].astype(float)
    vectors *= np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(count)])
    scores = pd.DataFrame(vectors, grm.people.index, [f"PC{number + 1}" for number in range(count)])
    return PrincipalComponents(scores, values[order].astype(float))
