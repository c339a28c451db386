"""Twelve simulation designs from papers on other MR methods, restated at the level of summary data.

Nine follow the parameters in their authors' code. The two after Slob and Burgess, and the one after Xue, follow their
papers loosely. A design is a function of a random generator and the true effect, and returns a table for `read_mr`.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import truncnorm

from bayesmr.sumstats.estimates import GENOME_WIDE_Z


def observe(rng, x, sx, y, sy, threshold=0.0):
    sx, sy = np.broadcast_to(sx, len(x)), np.broadcast_to(sy, len(x))
    columns = {"beta_exposure": rng.normal(x, sx), "se_exposure": sx, "beta_outcome": rng.normal(y, sy)}
    table = pd.DataFrame(columns | {"se_outcome": sy})
    return table[np.abs(table.beta_exposure / sx) > threshold].reset_index(drop=True)


def cohort(rng, effect, gamma, direct, via_u, maf, nx, ny, noise_x=1.0):
    """U = G via_u + e; X = G gamma + U + noise_x e; Y = effect X + G direct + U + e."""
    spread = 2 * maf * (1 - maf) * np.ones(len(gamma))
    x = gamma + via_u
    y = effect * x + direct + via_u
    var_x = spread @ x**2 + 1 + noise_x**2
    var_y = spread @ y**2 + (1 + effect) ** 2 + (effect * noise_x) ** 2 + 1
    sx, sy = np.sqrt((var_x - spread * x**2) / (nx * spread)), np.sqrt((var_y - spread * y**2) / (ny * spread))
    return observe(rng, x, sx, y, sy)


def first(count, share):
    return np.arange(count) < round(count * share)


def horse(rng, effect, count, low, high, nx=50_000, noise_x=1.0):
    """Grant and Burgess 2024, AJHG 111:165. 40% have direct effects and act on a confounder."""
    invalid = first(count, 0.4)
    gamma = rng.uniform(0.05, 0.15, count) * rng.choice([-1, 1], count)
    direct, via_u = invalid * rng.uniform(low, high, count), invalid * rng.uniform(-0.1, 0.1, count)
    return cohort(rng, effect, gamma, direct, via_u, rng.uniform(0.1, 0.3, count), nx, 50_000, noise_x)


def qi(rng, effect, n, share, load):
    """Qi and Chatterjee 2021, IJE 50:1335. Balanced direct effects, which a confounder may add to."""
    count, variance = 4000, 5e-5
    invalid = first(count, share)
    via_u, rest = invalid * load * rng.normal(0, 1e-2, count), variance - load**2 * 1e-4
    x = rng.normal(0, np.sqrt(np.where(invalid, rest, variance))) + via_u
    y = effect * x + via_u + invalid * rng.normal(0, rest**0.5, count)
    return observe(rng, x, n**-0.5, y, (n / 2) ** -0.5, GENOME_WIDE_Z)


def mrmix(rng, effect):
    """Qi and Chatterjee 2019, Nat Commun 10:1941, scenario A. In half, the two effects are correlated 0.5."""
    count, sd, n = 4000, 5e-5**0.5, 1e5
    x = rng.normal(0, sd, count)
    y = effect * x + first(count, 0.5) * (0.5 * x + rng.normal(0, sd * 0.75**0.5, count))
    return observe(rng, x, n**-0.5, y, (n / 2) ** -0.5, GENOME_WIDE_Z)


def cause(rng, effect):
    """Morrison et al. 2020, Nat Genet 52:740. 30% act through one shared factor, and so share a slope."""
    count, h2, eta, share, n = 1000, 0.25, 0.05**0.5, 0.3, 40_000
    x, invalid = rng.normal(0, (h2 / count) ** 0.5, count), rng.random(count) < share
    own_sd = (h2 * (1 - effect**2 - share * eta**2) / 1000) ** 0.5
    own = (rng.random(count) < 1000 / 585_000) * rng.normal(0, own_sd, count)
    return observe(rng, x, n**-0.5, (effect + eta * invalid) * x + own, n**-0.5, GENOME_WIDE_Z)


def bwmr(rng, effect):
    """Zhao et al. 2020, Bioinformatics 36:1501, case 2. Mean F is 5, and 20% have a slope of 3."""
    x = rng.normal(0, 0.8, 50)
    y = np.where(first(50, 0.2), 3.0, effect) * x + rng.normal(0, 0.2, 50)
    return observe(rng, x, rng.uniform(0.3, 0.5, 50), y, rng.uniform(0.3, 0.5, 50))


def lin(rng, effect):
    """Lin, Pan and Pan 2022, PLoS Genet 18:e1010166, simulation (b). 70% have directional direct effects."""
    gamma = np.where(rng.random(30) < 0.07 / 0.17, rng.uniform(-0.1, -0.03, 30), rng.uniform(0.1, 0.2, 30))
    return cohort(rng, effect, gamma, first(30, 0.7) * rng.normal(0.1, 0.1, 30), np.zeros(30), 0.3, 50_000, 50_000)


def slob(rng, effect, count, weakest, share, mean, sd, confounding):
    """After Slob and Burgess 2020, Genet Epidemiol 44:313."""
    invalid = first(count, share)
    gamma = 0.1 * truncnorm.rvs(weakest, np.inf, size=count, random_state=rng)
    direct, via_u = invalid * rng.normal(mean, sd, count), invalid * confounding * rng.random(count)
    return cohort(rng, effect, gamma, direct, via_u, rng.uniform(0.1, 0.5, count), 10_000, 10_000)


def xue(rng, effect):
    """After Xue, Shen and Pan 2021, AJHG 108:1251. 60% are invalid, many of them only slightly."""
    count, n, invalid = 50, 20_000, first(50, 0.6)
    via_u = invalid * rng.normal(0, (0.1 / count) ** 0.5, count)
    x = rng.normal(0, (0.5 / count) ** 0.5, count) + via_u
    y = effect * x + via_u + invalid * rng.normal(0, (0.2 / count) ** 0.5, count)
    return observe(rng, x, n**-0.5, y, n**-0.5)


# Each design's function, its effect where there is one, and the sample size that cML is told.
DESIGNS = {
    "horse_bal40": (partial(horse, count=100, low=-0.2, high=0.2), 0.1, 50_000),
    "horse_J20_dir40": (partial(horse, count=20, low=-0.1, high=0.3), 0.1, 50_000),
    "horse_weak40": (partial(horse, count=100, low=-0.2, high=0.2, nx=5000, noise_x=2.0), 0.1, 5000),
    "qi_bal50_inside": (partial(qi, n=1e5, share=0.5, load=0.0), 0.2, 50_000),
    "qi_bal70_conf": (partial(qi, n=2e5, share=0.7, load=0.3), 0.2, 100_000),
    "mrmix_A50": (mrmix, 0.2, 50_000),
    "cause_q30": (cause, 0.1, 40_000),
    "lin_dir70": (lin, 0.2, 50_000),
    "slob_10_bal30": (partial(slob, count=10, weakest=1.5, share=0.3, mean=0, sd=0.15, confounding=0), 0.2, 10_000),
    "slob_30_conf50": (partial(slob, count=30, weakest=1, share=0.5, mean=0.1, sd=0.075, confounding=0.1), 0.2, 10_000),
    "xue_weak_invalid60": (xue, 0.1, 20_000),
    "bwmr_case2": (bwmr, 0.5, 10_000),
}


def replicates(name, count, seed):
    """One long table, with the columns ``replicate`` and ``truth``. Even replicates have no effect."""
    make, effect, _ = DESIGNS[name]
    rng = np.random.default_rng([seed, *name.encode()])
    return pd.concat(make(rng, effect * (r % 2)).assign(replicate=r, truth=effect * (r % 2)) for r in range(count))
