"""Lanczos recurrences, and the Gauss quadrature rules that they give (Golub and Meurant 2010)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesmr.arrays import Floats

type ArrayMap = Callable[[Floats], Floats]

# Products are in single precision: a remainder under this is rounding, and the Krylov space is complete.
_EXHAUSTED = 1e-5


class Recurrence:
    """Independent Lanczos recurrences, one for each column of ``start``, which can be taken further at any time.

    Vectors are not reorthogonalised: Gauss rules and f(A)v converge without it.
    """

    def __init__(self, start: Floats, *, keep_vectors: bool = True) -> None:
        self.norms = np.linalg.norm(start, axis=0)
        self.current = start / np.where(self.norms > 0, self.norms, 1)
        self.steps = 0
        self._previous = np.zeros_like(start)
        self._diagonal: list[Floats] = []
        self._beside: list[Floats] = [np.zeros_like(self.norms)]
        self._vectors: list[Any] | None = [] if keep_vectors else None
        self._solved: dict[int, Any] = {}

    def step(self, product: Floats) -> None:
        """Take one step, given the matrix times `current`."""
        remainder = product - self._beside[-1] * self._previous
        diagonal = np.einsum("ij,ij->j", remainder, self.current)
        remainder -= diagonal * self.current
        beside = np.linalg.norm(remainder, axis=0)
        beside[beside < _EXHAUSTED] = 0
        if self._vectors is not None:
            self._vectors.append(self.current.astype(np.float32))
        self._previous, self.current = self.current, remainder / np.where(beside > 0, beside, np.inf)
        # A finished column repeats its first node with no weight, rather than adding a false eigenvalue of zero.
        self._diagonal.append(np.where(self._previous.any(axis=0), diagonal, self._diagonal[0] if self.steps else 1))
        self._beside.append(beside)
        self.steps += 1

    def rule(self, steps: int) -> tuple[Floats, Floats]:
        """Nodes and weights after ``steps``, one row a column v, with v'f(A)v = sum weights f(nodes)."""
        nodes, vectors = self._eigen(steps)
        return nodes, (self.norms[:, None] * vectors[:, 0]) ** 2

    def apply(self, function: ArrayMap, steps: int) -> Floats:
        """f(A) times the starting columns."""
        assert self._vectors is not None
        coefficients = self._coefficients(function, steps)
        result = np.zeros_like(self.current)
        for vector, coefficient in zip(self._vectors[:steps], coefficients, strict=True):
            result += vector * coefficient
        return result

    def last_term(self, function: ArrayMap) -> float:
        """The latest step's share of f(A) times the columns, which is more than all later steps would add."""
        coefficients = self._coefficients(function, self.steps)
        return float(np.linalg.norm(coefficients[-1]) / max(np.linalg.norm(coefficients), 1e-300))

    def _coefficients(self, function: ArrayMap, steps: int) -> Floats:
        nodes, vectors = self._eigen(steps)
        return np.einsum("cij,cj->ic", vectors, function(nodes) * vectors[:, 0]) * self.norms

    def _eigen(self, steps: int) -> tuple[Floats, Floats]:
        if steps not in self._solved:
            tridiagonal, along = np.zeros((len(self.norms), steps, steps)), np.arange(steps)
            tridiagonal[:, along, along] = np.transpose(self._diagonal[:steps])
            tridiagonal[:, along[1:], along[:-1]] = np.transpose(self._beside[:steps])[:, 1:]
            self._solved[steps] = np.linalg.eigh(tridiagonal, UPLO="L")
        return self._solved[steps]


def advance(multiply: ArrayMap, recurrences: Sequence[Recurrence], steps: int) -> None:
    """Take every recurrence to ``steps``, with one pass over the matrix for each step of them all."""
    while behind := [recurrence for recurrence in recurrences if recurrence.steps < steps]:
        product = multiply(np.hstack([recurrence.current for recurrence in behind]))
        edges = np.cumsum([len(recurrence.norms) for recurrence in behind])[:-1]
        for recurrence, part in zip(behind, np.hsplit(product, edges), strict=True):
            recurrence.step(part)


def compress(nodes: Floats, weights: Floats, size: int) -> tuple[Floats, Floats]:
    """The Gauss rule of ``size`` nodes that stands for a longer rule."""
    recurrence = Recurrence(np.sqrt(weights).reshape(-1, 1), keep_vectors=False)
    advance(lambda column: nodes.reshape(-1, 1) * column, [recurrence], size)
    nodes, weights = recurrence.rule(size)
    return nodes[0], weights[0]


def match_moments(nodes: Floats, weights: Floats, moments: Floats) -> Floats:
    """The nearest weights with sum weights (nodes - 1)^k = moments[k]: known traces as control variates."""
    powers = np.vander(nodes - 1, len(moments), increasing=True)
    gram = powers.T @ (weights[:, None] * powers)
    return weights * (1 + powers @ np.linalg.lstsq(gram, moments - weights @ powers, rcond=1e-12)[0])
