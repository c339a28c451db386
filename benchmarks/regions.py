"""The regional model on simulated gene regions with coalescent LD, beside the lead variant's ratio and clumped MR.

    python benchmarks/regions.py [--replicates 200] [--seed 2028] [--panel 500] [--bfile P] [--coloc N] [SCENARIO ...]

It needs msprime, or with --bfile takes real LD from stretches of those genotypes. A cell is the coverage (%), RMSE and
power (%). "Clumped" is MRModel on the instruments that `harmonise` chooses; it is fitted only in "both". --coloc
also gives the first N replicates to R's coloc, to compare H0 to H4. Exits with status 1 if a pass mark is missed.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bayesmr as bmr

# Arguments of gene_region, and the hypothesis that is true.
SCENARIOS = {
    "null": ({"signals": (20, 10), "caused": 0}, "h1"),
    "one_signal": ({"signals": (15,), "caused": 6}, "h4"),
    "small_effect": ({"signals": (15,), "caused": 2}, "h4"),
    "three_signals": ({"signals": (20, 14, 10), "caused": 5}, "h4"),
    "strong_signals": ({"signals": (70, 35, 20), "caused": 7}, "h4"),
    "neighbour": ({"signals": (15,), "caused": 0, "direct": 9}, "h3"),
    "neighbour_three_signals": ({"signals": (20, 14, 10), "caused": 0, "direct": 9}, "h3"),
    "neighbour_strong_signals": ({"signals": (70, 35, 20), "caused": 0, "direct": 12}, "h3"),
    "both": ({"signals": (20, 14, 10), "caused": 6, "direct": 9, "direct_r2": (0.05, 0.5)}, "h4"),
}
REGIONS, STUDY_PEOPLE, LEAST_FREQUENCY = 10, 4000, 0.02


def coalescent(seed, people, variants=600, spacing=500):
    import msprime

    length = spacing * variants
    trees = msprime.sim_ancestry(
        people, sequence_length=length, recombination_rate=1e-8, population_size=10_000, random_seed=seed
    )
    copies = msprime.sim_mutations(trees, rate=1.25e-8, model="binary", random_seed=seed).genotype_matrix()
    return common((copies[:, ::2] + copies[:, 1::2]).T.astype(np.float32))[:, :variants]


def real(bfile, rng, variants=400):
    genotypes = bmr.open_genotypes(bfile)
    start = rng.integers(len(genotypes.variants) - variants)
    counts = rng.permutation(genotypes.dosages(np.arange(start, start + variants)))
    return common(np.where(np.isnan(counts), np.nanmedian(counts, axis=0), counts))


def common(counts):
    return counts[:, np.abs(counts.mean(axis=0) / 2 - 0.5) < 0.5 - LEAST_FREQUENCY]


def coloc_in_r(analyses, rscript):
    """For each region's data: coloc.abf's H0 to H4, coloc.susie's for its best pair, and that function's CPU time."""
    with tempfile.TemporaryDirectory() as folder:
        for number, data in enumerate(analyses):
            data.table.to_csv(f"{folder}/{number}.tsv", sep="\t", index=False)
            data.ld.rows(np.arange(len(data))).tofile(f"{folder}/{number}.ld")
        subprocess.run([rscript, Path(__file__).with_name("coloc.R"), folder, str(len(analyses))], check=True)
        return pd.read_csv(f"{folder}/answers.tsv", sep="\t")


def compare_calls(fits, analyses, truth, rscript):
    """How often the likeliest hypothesis is the true one. Where coloc.susie finds no pair, coloc.abf answers."""
    theirs, ours = coloc_in_r(analyses, rscript), pd.DataFrame([fit.colocalisation for fit in fits])
    abf, susie = (theirs.filter(like=name).set_axis(ours.columns, axis=1) for name in ("abf", "susie"))
    single = np.array([len(fit.tables["signals"]) == 2 and len(fit.signal_pairs()) == 1 for fit in fits])
    gap = np.abs(ours.to_numpy() - abf.to_numpy())[single].max(initial=0)
    return [100 * np.mean(x.idxmax(axis=1) == truth) for x in (ours, susie.fillna(abf), abf)], gap


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2028)
    parser.add_argument("--panel", type=int, default=500)
    parser.add_argument("--bfile")
    parser.add_argument("--coloc", type=int, default=0)
    parser.add_argument("--rscript", default="Rscript")
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    regions = [
        real(args.bfile, rng) if args.bfile else coalescent(int(rng.integers(1, 2**31)), STUDY_PEOPLE + args.panel)
        for _ in range(REGIONS)
    ]
    print("| Scenario | bayesmr | Lead variant's ratio | Clumped | Right calls: bayesmr, coloc.susie, coloc.abf |")
    print("|---" * 5 + "|")
    passed = True
    for name in args.scenarios:
        (design, truth), rng = SCENARIOS[name], np.random.default_rng([args.seed, *name.encode()])
        rows, fits, analyses = [], [], []
        for replicate in range(args.replicates):
            files = bmr.simulate.gene_region(
                **design, panel=args.panel, genotypes=regions[replicate % REGIONS], random_seed=rng
            )
            data = bmr.read_region(files.exposure, files.outcome, files.region, reference=files.reference)
            fit = bmr.RegionModel(data).sample(integrator="importance")
            found = list(fit.compare().iloc[:2, :4].to_numpy(dtype=float))
            if name == "both":
                clumped = bmr.harmonise(files.exposure, files.outcome, region=files.region, reference=files.reference)
                found.append(bmr.MRModel(clumped).sample(integrator="importance").estimates.loc["effect"])
            rows.append(found)
            if replicate < args.coloc:
                fits.append(fit)
                analyses.append(data)
        estimate, _, lower, upper = np.array(rows).T
        coverage = 100 * np.mean((lower <= files.effect) & (upper >= files.effect), axis=1)
        rmse, power = np.sqrt(np.mean((estimate - files.effect) ** 2, axis=1)), 100 * np.mean(lower * upper > 0, axis=1)
        cells = [f"{c:.1f} / {e:.4f} / {p:.0f}" for c, e, p in zip(coverage, rmse, power, strict=True)] + ["", ""]
        if args.coloc:
            right, gap = compare_calls(fits, analyses, truth, args.rscript)
            cells[3] = ", ".join(f"{x:.0f}" for x in right) + f"; one signal each: within {gap:.0e} of coloc.abf"
            passed &= gap < 1e-3
        print(f"| {name} | {' | '.join(cells[:4])} |", flush=True)
        passed &= coverage[0] >= (90 if args.panel > 100 else 85)
        passed &= (name != "one_signal" or power[0] >= 0.95 * power[1]) and (name != "both" or rmse[0] <= 0.7 * rmse[2])
    sys.exit(not passed)


if __name__ == "__main__":
    main()
