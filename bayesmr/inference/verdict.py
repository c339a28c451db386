"""A result's verdict: whether its computation is sound and, apart from that, what its evidence rests on.

Everything here takes well under a millisecond and imports no sampler, as screens judge thousands of fits.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.errors import figure, listing
from bayesmr.inference.sampling import Draws

type Level = Literal["failed", "warning", "note", "passed"]
type Part = Literal["computation", "evidence"]

LOWEST_BFMI = 0.3
_WORST_FIRST = ("failed", "warning", "note", "passed")
_UNNAMED = "Data and model"
_MOST_NAMES = 12
_MODE_BINS = 48
_SMOOTHING = np.array([1, 2, 1]) / 4
_LEAST_MODE_SHARE = 0.05
_FEWEST_IN_A_PEAK = 6
_DEEPEST_DIP = 1 / 3
"""A valley under this share of the lower peak's height parts two modes."""


@dataclass(frozen=True)
class Finding:
    """One thing that was looked at, and what was seen.

    Attributes
    ----------
    name
        A word or two, such as ``"Heterogeneity"``.
    level
        ``"passed"``; ``"note"``, which informs and is no concern; ``"warning"``, which belongs beside the answer
        wherever that is quoted; or ``"failed"``, when the answer should not be used.
    text
        Plain sentences that stand on their own.
    part
        ``"evidence"``, or ``"computation"`` for how well the model's own answer was worked out.
    """

    name: str
    level: Level
    text: str
    part: Part = "evidence"

    @property
    def is_concern(self) -> bool:
        return self.level in ("failed", "warning")

    def __str__(self) -> str:
        return f"{'FAILED' if self.level == 'failed' else self.level.capitalize()}: {self.name}. {self.text}"


MAXIMUM_FOUND = Finding("Maximum", "passed", "The search reached a maximum of the likelihood.", "computation")


@dataclass(frozen=True, repr=False)
class Verdict:
    """Whether the computation is sound, and what the evidence rests on. Every result has one, as ``fit.verdict``.

    Attributes
    ----------
    findings
        Each with its ``name``, ``level``, ``text`` and ``part``, the worst first.
    computation, evidence, level
        ``"passed"``, ``"warning"`` or ``"failed"``: the worst finding of each part, and of both.
    summary
        The verdict in a line or two.

    Examples
    --------
    >>> verdict = bmr.MRModel(bmr.simulate.ldl_and_coronary_disease()).mle().verdict
    >>> verdict.computation, verdict["Heterogeneity"].level
    ('passed', 'passed')
    """

    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, findings: Iterable[Finding], warnings: Iterable[str] = ()) -> Verdict:
        """From findings in any order. A warning that none of them states becomes one, on the data and the model."""
        by_text: dict[str, Finding] = {}
        for finding in (*findings, *unnamed(warnings)):
            by_text.setdefault(finding.text, finding)
        return cls(worst_first(by_text.values()))

    def __getitem__(self, name: str) -> Finding:
        """The worst finding of that name."""
        return {finding.name: finding for finding in reversed(self.findings)}[name]

    def about(self, part: Part) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.part == part)

    @property
    def computation(self) -> Level:
        return level_of(self.about("computation"))

    @property
    def evidence(self) -> Level:
        return level_of(self.about("evidence"))

    @property
    def level(self) -> Level:
        return level_of(self.findings)

    @property
    def warnings(self) -> tuple[str, ...]:
        """The words of each warning and failure."""
        return tuple(finding.text for finding in self.findings if finding.is_concern)

    @property
    def summary(self) -> str:
        """It names what was looked at and claims no more, so that no further check can contradict it."""
        computation = {
            "passed": "The computation is sound.",
            "warning": "The computation is rough ({}).",
            "failed": "The computation failed ({}).",
        }[self.computation].format(self._names("computation", self.computation))
        names = self._names("evidence", self.evidence)
        evidence = {
            "passed": f"The evidence raised no warning on: {names}."
            if names
            else "No warning on the evidence is recorded.",
            "warning": f"The evidence needs care over: {names}.",
            "failed": f"The evidence failed on: {names}.",
        }[self.evidence]
        return " ".join([*(["Do not use this fit."] if self.level == "failed" else []), computation, evidence])

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints as ``verdict``."""
        levels = {"level": self.level, "computation": self.computation, "evidence": self.evidence}
        return levels | {"summary": self.summary, "findings": [asdict(finding) for finding in self.findings]}

    def lines(self) -> list[str]:
        """The summary, the computation's findings and then the evidence's."""
        return [f"Verdict: {self.summary}", *map(str, self.about("computation") + self.about("evidence"))]

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def _names(self, part: Part, level: Level) -> str:
        names = dict.fromkeys(finding.name for finding in self.about(part) if finding.level == level)
        return listing((name.lower() if name[1:].islower() else name for name in names), _MOST_NAMES)


def unnamed(warnings: Iterable[str]) -> list[Finding]:
    """Findings for warnings that are only sentences, as those of the readers are."""
    return [Finding(_UNNAMED, "warning", text) for text in warnings]


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda each: (_WORST_FIRST.index(each.level), each.part != "computation")))


def level_of(findings: Iterable[Finding]) -> Level:
    """The worst level. Notes count as passed."""
    return next((finding.level for finding in worst_first(findings) if finding.is_concern), "passed")


def sampler_findings(draws: Draws) -> list[Finding]:
    """Whether these draws stand for the posterior."""
    checks = draws.diagnostics
    if not checks.ok:
        return [Finding("Sampler", "failed", problem, "computation") for problem in checks.problems]
    name = "Sampler" if checks.pareto_k is None else "Importance sampling"
    findings = [Finding(name, "passed", checks.figures, "computation")]
    if "energy" in draws.statistics and (lowest := lowest_bfmi(draws.statistics["energy"])) < LOWEST_BFMI:
        text = f"BFMI is {lowest:.2f}, under {LOWEST_BFMI}, so the tails were explored slowly. Take more draws."
        findings.append(Finding("Energy", "warning", text, "computation"))
    return findings


def lowest_bfmi(energy: Floats) -> float:
    """The Bayesian fraction of missing information (Betancourt 2016) of the worst chain."""
    return float(np.min(np.mean(np.diff(energy) ** 2, axis=1) / np.var(energy, axis=1, ddof=1)))


def two_modes(draws: Floats, weights: Floats | None = None, subject: str = "") -> list[Finding]:
    """A warning if one quantity's draws fall in two heaps. ``weights`` sum to their effective number."""
    order = np.argsort(draws, axis=None)
    values, weights = draws.ravel()[order], np.ones(draws.size) if weights is None else weights[order]
    cumulative = np.cumsum(weights) / weights.sum()
    ends = values[np.searchsorted(cumulative, [0.005, 0.995])]
    counts, edges = np.histogram(values, _MODE_BINS, range=tuple(ends), weights=weights)
    heights = np.convolve(counts, _SMOOTHING, "same")
    lower_peak = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    below = np.interp((edges[:-1] + edges[1:]) / 2, values, cumulative)
    between = (np.minimum(below, 1 - below) > _LEAST_MODE_SHARE) & (lower_peak > _FEWEST_IN_A_PEAK)
    # The margin keeps a dip that few draws left by chance from counting.
    depths = np.where(between, (heights + np.sqrt(heights)) / np.maximum(lower_peak, 1), 1)
    if depths.min() >= _DEEPEST_DIP:
        return []
    share = below[np.argmin(depths)]
    low, high = np.interp([share / 2, (1 + share) / 2], cumulative, values)
    text = (
        f"The posterior{f' of {subject}' if subject else ''} has two modes, near {figure(low)} (probability "
        f"{share:.0%}) and {figure(high)}: the data support two readings. Report both, not the median alone."
    )
    return [Finding("Two modes", "warning", text)]
