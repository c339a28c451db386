"""From two overlapping cohorts' genotypes, through PLINK 2's GWAS files, to the default estimate.

    python benchmarks/harmonise_cohorts.py [--replicates 100]

The replicates share genotypes; each has its own causal variants and traits. Exits with status 1 if the default's
coverage is more than two Monte Carlo standard errors under 95%.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmr.mr.classical import ivw
from bayesmr.mr.data.from_gwas import harmonise
from bayesmr.mr.single.model import MRModel
from bayesmr.simulate.cohort import simulate_cohort

TRUTH, PANEL_PEOPLE, OVERLAP = 0.2, 2000, 0.8


def write_gwas(folder, people, snps, replicates, rng):
    """Two cohorts of ``people`` each, a separate panel, and each replicate's two GWAS. Returns the true rho."""
    second = round(people * (1 - OVERLAP))
    cohort = simulate_cohort(second + people + PANEL_PEOPLE, snps, random_seed=rng)
    cohort.write(folder / "all")
    genotypes, traits = cohort.genotypes, {"x": {}, "y": {}}
    for replicate in range(replicates):
        causal = pd.DataFrame(genotypes.dosages(np.sort(rng.choice(snps, snps // 50, replace=False))))
        genetic = (causal / causal.std()).to_numpy() @ rng.standard_normal(causal.shape[1])
        confounder, exposure_noise, outcome_noise = rng.standard_normal((3, len(genetic)))
        x = np.sqrt(0.3) * genetic / genetic.std() + np.sqrt(0.5) * confounder + np.sqrt(0.2) * exposure_noise
        traits["x"][f"x{replicate}"], traits["y"][f"y{replicate}"] = x, TRUTH * x + confounder + 0.5 * outcome_noise
    commands = {"panel": (slice(-PANEL_PEOPLE, None), "--make-bed")}
    for side, start in ("x", 0), ("y", second):
        commands[side] = slice(start, start + people), f"--pheno {side}.txt --glm allow-no-covars cols=+a1freq"
    for name, (rows, action) in commands.items():
        pd.DataFrame(traits.get(name), genotypes.people.index)[rows].to_csv(folder / f"{name}.txt", sep="\t")
        command = f"plink2 --bfile all --keep {name}.txt {action} --out {name} --threads 1 --memory 2000"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return OVERLAP * np.corrcoef(traits["x"]["x0"], traits["y"]["y0"])[0, 1]


def harmonised(folder, replicate):
    files = [folder / f"{side}.{side}{replicate}.glm.linear" for side in "xy"]
    return harmonise(*files, reference=folder / "panel")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    replicates = parser.parse_args().replicates
    rows, sizes = {"Default": [], "Default with rho = 0": [], "IVW": []}, []
    with tempfile.TemporaryDirectory() as name:
        rho = write_gwas(Path(name), 20_000, 11_000, replicates, np.random.default_rng(1))
        for replicate in range(replicates):
            data = harmonised(Path(name), replicate)
            sizes.append((len(data), data.rho[0]))
            for label, version in ("Default", data), ("Default with rho = 0", data.with_rho(0)):
                rows[label].append(MRModel(version).sample(random_seed=1).summary().loc["effect"].to_numpy())
            rows["IVW"].append(ivw(data).row)
    (instruments, estimated), spread = np.mean(sizes, axis=0), np.std(sizes, axis=0)[1]
    print(f"{instruments:.0f} instruments; rho is {rho:.2f}, estimated as {estimated:.2f} (SD {spread:.2f}).")
    print("| Method | Mean estimate | SD | Mean SE | Coverage |\n" + "|---" * 5 + "|")
    coverage = {}
    for label, fits in rows.items():
        estimate, se, lower, upper = np.array(fits, dtype=float).T
        coverage[label] = np.mean((lower < TRUTH) & (upper > TRUTH))
        print(f"| {label} | {estimate.mean():.3f} | {estimate.std():.3f} | {se.mean():.3f} | {coverage[label]:.0%} |")
    sys.exit(bool(coverage["Default"] < 0.95 - 2 * np.sqrt(0.95 * 0.05 / replicates)))


if __name__ == "__main__":
    main()
