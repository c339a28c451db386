"""The default heritability on cohorts with real LD, ancestry and families. Needs Debian's bolt-lmm-example.

    python benchmarks/h2_real_cohorts.py architectures|ancestry|siblings|disease [--replicates 50] [--people 4000]

architectures: h2 = 0.5, with causal effects that depend on frequency and LD in six ways. The marks are a bias under
    0.04 in each, 90% coverage over all, and under `uniform` an RMSE at most 1.4 times that of one plain GRM.
ancestry, siblings: half Finns, whose trait differs; or pairs who share an environment. From genotypes and from a GRM,
    the mean must be within 0.03 of a fit that is told the groups.
disease: half cases, at a prevalence of 1%, with new genotypes each time. The bias must be under 0.04.

`mle` and `mle_fails` are REML's mean, and the share of its verdicts that fail, in the first ten replicates. In all but
`disease`, the replicates share their genotypes.
"""

import argparse
import sys
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from mosaics import ARCHITECTURES, Panel
from scipy.stats import norm

import bayesmr as bmr


def fits(source, traits, **options):
    """A row a trait, with the headline's estimate and limits; ``traits`` is a list of them by scenario."""
    index = pd.MultiIndex.from_tuples([(name, x) for name, each in traits.items() for x in range(len(each))])
    frame = pd.DataFrame(np.vstack(list(traits.values())).T, source.people.index).add_prefix("trait")
    prevalence = {column: 0.01 for column, (name, _) in zip(frame, index, strict=True) if "disease" in name}
    table = bmr.screen_traits(source, frame, prevalence=prevalence or None, workers=1, **options).set_axis(index)
    assert (table.error == "").all(), table.error.max()
    for ending, name in {"": "estimate", "_lower": "lower", "_upper": "upper", "_se": "se"}.items():
        table[name] = table.get(f"h2_liability{ending}", table[f"h2{ending}"]).fillna(table[f"h2{ending}"])
    return table


def summary(source, traits, truths):
    table, reml = fits(source, traits), fits(source, {name: each[:10] for name, each in traits.items()}, mle=True)
    truth = table.index.get_level_values(0).map(truths).to_numpy()
    columns = {
        "truth": pd.Series(truth, table.index),
        "default": table.estimate,
        "se": table.se,
        "rmse": (table.estimate - truth) ** 2,
        "covers": (1.0 * ((table.lower <= truth) & (truth <= table.upper))).where(truth > 0),
        "sampled": table.computation == "passed",
        "h2_lee": table.h2_lee,
        "lee_rmse": (table.h2_lee - truth) ** 2,
        "mle": reml.estimate,
        "mle_fails": 1.0 * (reml.evidence == "failed"),
    }
    means = pd.DataFrame(columns).join(table.filter(regex="_slope$|^c2$")).groupby(level=0, sort=False).mean()
    return means.assign(rmse=means.rmse**0.5, lee_rmse=means.lee_rmse**0.5)


def architectures(panel, rng, people, replicates):
    dosages = panel.mosaics(panel.donors(rng, people))
    traits = {
        name: [panel.genetic_values(rng, dosages, name) + rng.normal(size=people) for _ in range(replicates)]
        for name in ARCHITECTURES
    }
    table = summary(panel.genotypes(dosages), traits, dict.fromkeys(traits, 0.5))
    bias, ratio = abs(table.default - 0.5).max(), table.rmse.uniform / table.lee_rmse.uniform
    print(
        f"Largest bias {bias:.3f}; coverage {table.covers.mean():.1%}; RMSE under uniform {ratio:.2f} times one GRM's"
    )
    return table, bias < 0.04 and table.covers.mean() >= 0.9 and ratio <= 1.4


def against_told(genotypes, grm, traits, truths, told):
    routes = {"genotypes": summary(genotypes, traits, truths), "grm": summary(grm, traits, truths)}
    table = pd.concat({name: part.assign(told=told).drop(columns="lee_rmse") for name, part in routes.items()})
    gap = abs(table.default - table.told).max()
    print(f"Largest gap from a fit that is told the groups: {gap:.3f}")
    return table, gap < 0.03


def ancestry(panel, rng, people, replicates):
    finn = np.arange(people) < people // 2
    donors = [panel.donors(rng, finn.sum(), panel.finnish), panel.donors(rng, (~finn).sum(), ~panel.finnish)]
    dosages, noise = panel.mosaics(np.hstack(donors)), rng.normal(size=(2, replicates, people))
    genetic = np.array([panel.genetic_values(rng, dosages) for _ in range(replicates)])
    traits = {"shifted": 0.5 * finn + noise[0], "heritable": 0.5 * finn + 0.3**0.5 * genetic + 0.7**0.5 * noise[1]}
    for percent in 55, 60:
        risk = np.where(finn, percent, 100 - percent) / 100
        traits[f"disease_{percent}"] = 1.0 * (rng.random((replicates, people)) < risk)
    genotypes = panel.genotypes(dosages)
    grm = bmr.compute_grm(genotypes)
    told = fits(grm, traits, factors=1 * finn, pcs=0).estimate.groupby(level=0).mean()
    return against_told(genotypes, grm, traits, dict.fromkeys(traits, 0) | {"heritable": 0.3}, told)


def told_families(grm, traits):
    """Posterior means of h2 beside a variance for each pair of siblings, on a grid, under a flat prior on both."""
    from scipy.linalg import helmert

    def contrasts(rows):
        """Differences within pairs, and then the pairs' sums with their mean taken out."""
        sums = helmert(len(rows) // 2).astype(np.float32) @ (rows[::2] + rows[1::2])
        return np.vstack([rows[::2] - rows[1::2], sums]) * np.float32(0.5**0.5)

    matrix, values = contrasts(contrasts(grm.matrix / grm.matrix.diagonal().mean()).T), contrasts(np.transpose(traits))
    h2, sign, layers = np.linspace(0.005, 0.8, 160), np.where(np.arange(len(matrix)) < len(grm) // 2, -1, 1), []
    for shared in np.arange(0.14, 0.45, 0.06):  # As a share of the variance that is not genetic.
        sd = np.sqrt(1 + shared * sign).astype(np.float32)
        nodes, vectors = np.linalg.eigh(matrix / np.outer(sd, sd))
        relative, squares = 1 + np.outer(h2, nodes - 1), (vectors.T @ (values / sd[:, None])) ** 2
        determinant = np.log(relative).sum(axis=1) + 2 * np.log(sd, dtype=float).sum() - 2 * np.log(1 - h2)
        layers.append(-0.5 * (determinant[:, None] + len(nodes) * np.log((1 / relative) @ squares)))
    mass = np.exp(layers - np.max(layers, axis=(0, 1))).sum(axis=0)
    return h2 @ mass / mass.sum(axis=0)


def siblings(panel, rng, people, replicates):
    dosages = panel.siblings(rng, people // 2)
    genetic = np.array([panel.genetic_values(rng, dosages) for _ in range(replicates)])
    shared, own = rng.normal(size=(replicates, people // 2)).repeat(2, axis=1), rng.normal(size=genetic.shape)
    traits = {"siblings": 0.3**0.5 * genetic + 0.2**0.5 * shared + 0.5**0.5 * own}
    genotypes = panel.genotypes(dosages)
    grm = bmr.compute_grm(genotypes)
    return against_told(genotypes, grm, traits, {"siblings": 0.3}, told_families(grm, traits["siblings"]).mean())


def disease(panel, rng, people, replicates):
    rows = []
    for name in np.tile(["uniform", "low_ld", "high_ld"], replicates):
        dosages, status = panel.cases_and_controls(rng, people, name, 0.5, norm.isf(0.01))
        model = bmr.AnimalModel(panel.genotypes(dosages), status, prevalence=0.01, spectrum="lanczos")
        fit, plain = model.sample(), model.mle()
        row, lee = fit.estimates.loc["h2_liability"], fit.estimates.estimate["h2_liability_lee"]
        found = {"name": name, "default": row.estimate, "se": row.se, "covers": row.lower < 0.5 < row.upper}
        slopes = fit.estimates.estimate.filter(like="_slope").to_dict()
        rows.append(
            found | {"mle": plain.details["pcgc"], "mle_fails": plain.verdict.level == "failed", "eq_23": lee} | slopes
        )
    grouped = pd.DataFrame(rows).groupby("name")
    table = grouped.mean().assign(spread=grouped.default.std())
    return table, abs(table.default - 0.5).max() < 0.04


def main():
    studies = {study.__name__: study for study in (architectures, ancestry, siblings, disease)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=studies)
    for name, default in {"replicates": 50, "people": 4000, "seed": 2027}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        panel = Panel(folder)
    table, passed = studies[args.study](panel, np.random.default_rng(args.seed), args.people, args.replicates)
    print(table.astype(float).round(3).to_string())
    sys.exit(int(not passed))


if __name__ == "__main__":
    main()
