"""What the evidence of any MR model rests on: its instruments' strength, and whether its variants agree."""

import numpy as np
from scipy.special import chdtr

from bayesmr.arrays import Floats
from bayesmr.errors import figure
from bayesmr.inference.verdict import Finding
from bayesmr.mr.classical import heterogeneity, too_weak

HETEROGENEITY_P = 0.01
STRONG_F = 10
"""Below this the classical estimators are noticeably biased."""
STRENGTH = "Instrument strength"
PLEIOTROPY_MODEL = "Pleiotropy model"
_TOO_ALIKE_P = 1e-4
_MOST_STEPS = 30
_Q_TOLERANCE = 1e-6


def strength_finding(mean_f: float, variants: int) -> Finding:
    if too_weak(mean_f, variants):
        text = (
            f"The instruments are weak (mean F = {mean_f:.1f}) and too few to make up for it, so the data can hardly "
            "bound the effect. A posterior's limits then depend on the prior, and a standard error is no guide."
        )
        return Finding(STRENGTH, "warning", text)
    if mean_f < STRONG_F:
        text = f"The instruments are weak (mean F = {mean_f:.1f}). This fit allows for that, and IVW does not."
        return Finding(STRENGTH, "note", text)
    return Finding(STRENGTH, "passed", f"The mean F statistic is {mean_f:,.1f}.")


def heterogeneity_findings(spread: dict[str, float], *, allowed: bool) -> list[Finding]:
    """From `scatter_about_best_line`. ``allowed`` says whether the model gives variants direct effects."""
    if not spread["df"]:
        return [Finding("Heterogeneity", "note", "No variant is left over to test the others against.")]
    test = f"about the best-fitting line, {q_figures(spread['q'], spread['df'], spread['p'], spread['i2'])}"
    if spread["p"] < HETEROGENEITY_P:
        text = (
            f"The variants disagree ({test}), so some reach the outcome by other paths. The answer rests on how the "
            "model allows for that."
            if allowed
            else f"The variants disagree more than this model allows ({test}), so its interval is too narrow."
        )
        return [Finding("Heterogeneity", "warning", text)]
    if chdtr(spread["df"], spread["q"]) < _TOO_ALIKE_P:
        text = (
            f"The variants agree more closely than their standard errors allow (Q = {figure(spread['q'])} on "
            f"{spread['df']} df). Look for overlap between the samples, correlated variants or overstated errors."
        )
        return [Finding("Heterogeneity", "warning", text)]
    return [Finding("Heterogeneity", "passed", f"The variants show no clear disagreement ({test}).")]


def shared_pleiotropy_findings(
    estimate: float, lower: float, upper: float, subject: str = "the effect", outcome_ses: float | None = None
) -> list[Finding]:
    """A path whose effect is in proportion to the variants' on the exposure adds to the slope, and leaves no trace.

    An effect of 1 moves a typical variant's outcome estimate by ``outcome_ses``.
    """
    if not lower * upper > 0:
        return []
    nearer = min(lower, upper, key=abs)
    size = f"{figure(nearer)} per unit of exposure"
    if outcome_ses:
        size += f", or {figure(abs(nearer) * outcome_ses)} SEs for a typical variant"
    text = (
        f"The interval would reach zero if {min(100 * nearer / estimate, 99):.2g}% of {subject} ({size}) came by a "
        "path that the variants share and that bypasses the exposure. These data can't rule that out."
    )
    return [Finding("Shared pleiotropy", "note", text)]


def q_figures(q: float, df: float, p: float, i2: float) -> str:
    return f"Q = {figure(q)} on {df:.0f} df, {f'p = {p:.2g}' if p > 1e-300 else 'p < 1e-300'}, I2 = {i2:.0%}"


def scatter_about_best_line(beta: Floats, se: Floats, correlation: Floats) -> dict[str, float]:
    """Cochran's Q at the effects that make it least, with error in every trait's estimates.

    Q about IVW takes the exposure's estimates as exact, so weak instruments or overlap pass for pleiotropy. Here
    Q(t) = sum (t'b)^2 / (t'C t) over variants with estimates b and covariance C, and each step solves its stationary
    equation as an eigenproblem. Where all the C are proportional, the first step is exact.

    ``beta`` and ``se`` are (trait, variant), the outcome last. ``correlation`` is that of the errors, shaped
    (trait, trait) or (variant, trait, trait).
    """
    traits, variants = beta.shape
    if variants < traits:
        return heterogeneity(0, 0)
    unit = np.median(se, axis=1, keepdims=True)
    beta, se = (beta / unit).T, (se / unit).T
    covariance = correlation * se[:, :, None] * se[:, None, :]
    weights = pull = se[:, -1] ** -2.0
    found = [np.inf]
    for _ in range(_MOST_STEPS):
        values, vectors = np.linalg.eigh(np.tensordot(pull, covariance, 1))
        whiten = vectors / np.sqrt(np.maximum(values, 1e-12 * values[-1]))
        normal = whiten @ np.linalg.eigh(whiten.T @ (beta.T * weights) @ beta @ whiten)[1][:, 0]
        weights = 1 / (covariance @ normal @ normal)
        terms = (beta @ normal) ** 2 * weights
        pull = terms * weights
        found.append(terms.sum())
        if min(found[-1], abs(found[-1] - found[-2])) < _Q_TOLERANCE:
            break
    return heterogeneity(min(found), variants - traits + 1)


def scatter_of_one_exposure(x: Floats, sx: Floats, y: Floats, sy: Floats, rho: Floats) -> dict[str, float]:
    correlation = np.where(np.eye(2, dtype=bool), 1.0, rho[:, None, None])
    return scatter_about_best_line(np.array([x, y]), np.array([sx, sy]), correlation)
