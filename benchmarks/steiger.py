"""Steiger's test and filter, on summary data from the liability threshold model, given as two GWAS would give them.

    python benchmarks/steiger.py [--replicates 200] [--seed 1]

Each pair of traits is simulated three ways: every variant valid; a fifth of them acting on the outcome first; and
all of them doing so. Prevalences are not given. The marks: with valid variants, reverse causation is reported in
at most 2.5% and the filter moves the estimate by under 3%; and where the outcome's study could show it, reverse
causation is reported in 95%, and the filter removes 90% of the variants that act on the outcome first.
"""

import argparse
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

import bayesmr as bmr

EFFECT, REVERSE_EFFECT = 0.12, 0.25
"""In SDs of each trait or liability. For 1,000 cases in 400,000 the first is a log odds ratio of 0.37."""


class Study(NamedTuple):
    people: int
    prevalence: float | None = None
    case_fraction: float | None = None

    def estimates(self, r: np.ndarray, frequency: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """A disease's log odds ratios come from counting alleles in cases and controls."""
        per_allele = r / np.sqrt(2 * frequency * (1 - frequency))
        if self.prevalence is None:
            se = np.sqrt((1 - r**2) / (2 * frequency * (1 - frequency) * self.people))
            return rng.normal(per_allele, se), se
        alleles = np.arange(3)[:, None]
        share = np.array([(1 - frequency) ** 2, 2 * frequency * (1 - frequency), frequency**2])
        risk = norm.sf((norm.isf(self.prevalence) - per_allele * (alleles - 2 * frequency)) / np.sqrt(1 - r**2))
        fraction, log_odds, variance = self.case_fraction or self.prevalence, [], 0.0
        for weight, size in ((share * risk, fraction), (share * (1 - risk), 1 - fraction)):
            total = round(2 * size * self.people)
            count = rng.binomial(total, (alleles * weight).sum(axis=0) / (2 * weight.sum(axis=0))) + 0.5
            log_odds.append(np.log(count / (total + 1 - count)))
            variance += 1 / count + 1 / (total + 1 - count)
        return log_odds[0] - log_odds[1], np.sqrt(variance)


class Design(NamedTuple):
    exposure: Study
    outcome: Study
    powered: bool = True
    frequencies: bool = True
    variants: int = 300
    weakest: float = 0.011
    """The least correlation of a variant with the exposure."""
    direct: float = 0.0
    """The SD of balanced direct effects, in the outcome's standard errors."""


LARGE = Study(400_000)
DESIGNS = {
    "two quantitative traits": Design(LARGE, LARGE),
    "the same, with balanced pleiotropy": Design(LARGE, LARGE, direct=2),
    "outcome: 1,000 cases in 400,000": Design(LARGE, Study(400_000, 0.0025)),
    "the same, without frequencies": Design(LARGE, Study(400_000, 0.0025), frequencies=False),
    "outcome: 200 cases in 400,000": Design(LARGE, Study(400_000, 0.0005), powered=False),
    "outcome: common disease": Design(LARGE, Study(400_000, 0.25)),
    "outcome: rare, case-control": Design(LARGE, Study(40_000, 0.002, 0.5)),
    "outcome: 1,000 people": Design(LARGE, Study(1000), powered=False),
    "exposure: rare, case-control": Design(Study(150_000, 0.005, 0.4), LARGE),
    "exposure: 8,000 cases in 400,000": Design(Study(400_000, 0.02), Study(20_000), variants=40, weakest=0.028),
    "exposure: common; outcome: rare": Design(Study(400_000, 0.25), Study(400_000, 0.0025)),
}


def simulate(design: Design, backward_share: float, rng: np.random.Generator) -> tuple[bmr.MRData, np.ndarray]:
    """The variants that reach p < 5e-8 for the exposure, and which of them act on the outcome first."""
    count = design.variants if backward_share < 1 else design.variants // 5
    frequency, backward = rng.uniform(0.05, 0.95, count), rng.random(count) < backward_share
    r_exposure = rng.choice([-1, 1], count) * design.weakest * (1 + rng.exponential(0.35, count))
    r_outcome = r_exposure * np.where(backward, 1 / REVERSE_EFFECT, EFFECT)
    r_outcome += rng.normal(0, design.direct / np.sqrt(design.outcome.people), count)
    columns = {"eaf": frequency} if design.frequencies else {}
    for side, study, r in (("exposure", design.exposure, r_exposure), ("outcome", design.outcome, r_outcome)):
        beta, columns[f"se_{side}"] = study.estimates(r, frequency, rng)
        columns |= {f"or_{side}": np.exp(beta)} if study.prevalence else {f"beta_{side}": beta}
        columns[f"n_{side}"] = np.full(count, study.people)
        if side == "exposure":
            chosen = np.abs(beta / columns["se_exposure"]) > norm.isf(2.5e-8)
    return bmr.read_mr(pd.DataFrame(columns)[chosen]), backward[chosen]


def study(design: Design, replicates: int, rng: np.random.Generator) -> pd.Series:
    rows = []
    for _ in range(replicates):
        data, _ = simulate(design, 0, rng)
        found = bmr.steiger(data)
        filtered = data.without(~found.variants["forward"].to_numpy(), "Steiger")
        row = {"false alarms": found.reversed, "all": bmr.ivw(data).estimate, "filtered": bmr.ivw(filtered).estimate}
        data, backward = simulate(design, 0.2, rng)
        dropped = ~bmr.steiger(data).variants["forward"].to_numpy()
        row |= {"backward": backward.sum(), "removed": dropped[backward].sum(), "valid lost": dropped[~backward].mean()}
        rows.append(row | {"reversal found": bmr.steiger(simulate(design, 1, rng)[0]).reversed})
    means = pd.DataFrame(rows).mean()
    means["removed"] /= means.pop("backward")
    return means


def meets_marks(design: Design, found: pd.Series) -> bool:
    harmless = found["false alarms"] <= 0.025 and abs(found["filtered"] / found["all"] - 1) < 0.03
    return harmless and (not design.powered or (found["reversal found"] >= 0.95 and found["removed"] >= 0.9))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    table = pd.DataFrame({name: study(design, args.replicates, rng) for name, design in DESIGNS.items()}).T
    table["passed"] = [meets_marks(design, table.loc[name]) for name, design in DESIGNS.items()]
    print(table.to_string(float_format="{:.3f}".format))
    sys.exit(not table["passed"].all())


if __name__ == "__main__":
    main()
