"""Whole-process time of every command on small and larger inputs, beside importing PyMC, from the second run on.

    python benchmarks/start_up.py [--repeats 5] [--rscript Rscript]

With --rscript, R's MendelianRandomization analyses the same files.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import bayesmr as bmr
from bayesmr import simulate

COMMANDS = [
    "--help",
    "mr absent.tsv",
    "mr mr5.csv",
    "mr mr5.csv --mle",
    "mr mr100.csv",
    "mr mr1000.csv",
    "mr mr1000.csv --mle",
    "meta meta.csv",
    "meta meta.csv --mle",
    "mvmr mvmr.csv",
    "h2 --grm small --pheno small.csv",
    "h2 --grm small --pheno small.csv --mle",
    "report fit.nc --out fit.html",
]
R = (
    "suppressMessages(library(MendelianRandomization)); d <- read.csv('{}');"
    "m <- mr_input(d$beta_exposure, d$se_exposure, d$beta_outcome, d$se_outcome); {}"
)
IN_R = [(f"mr{size}.csv", "mr_allmethods(m, 'main')") for size in (5, 100, 1000)]
IN_R += [(f"mr{size}.csv", "mr_maxlik(m)") for size in (5, 100)]


def write_inputs(folder):
    simulate.ldl_and_coronary_disease().to_csv(folder / "mr5.csv", index=False)
    for size in (100, 1000):
        scenario = simulate.Scenario(
            size, lambda rng, count: 5 + rng.exponential(3, count), simulate.SCENARIOS["everything"].direct
        )
        simulate.summary_data(scenario, random_seed=size).to_csv(folder / f"mr{size}.csv", index=False)
    simulate.study_data(variants=10, studies=8, random_seed=1).to_csv(folder / "meta.csv", index=False)
    simulate.multivariable_data(random_seed=1).to_csv(folder / "mvmr.csv", index=False)
    cohort = simulate.simulate_cohort(500, 2000, random_seed=1)
    bmr.write_grm(bmr.compute_grm(cohort.genotypes), folder / "small")
    cohort.phenotype.to_csv(folder / "small.csv")
    bmr.MRModel(folder / "mr5.csv").sample().save(folder / "fit.nc")


def seconds(command, folder, repeats):
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, capture_output=True, check="absent.tsv" not in command)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--rscript")
    args = parser.parse_args()
    commands = {'python -c "import pymc"': [sys.executable, "-c", "import pymc"]}
    commands |= {f"bayesmr {text}": [sys.executable, "-m", "bayesmr", *text.split()] for text in COMMANDS}
    commands["Python: MRModel('mr5.csv').sample()"] = [
        sys.executable,
        "-c",
        "import bayesmr; bayesmr.MRModel('mr5.csv').sample()",
    ]
    if args.rscript:
        commands |= {f"R, {name}: {call}": [args.rscript, "-e", R.format(name, call)] for name, call in IN_R}
    print("| Command | Seconds | Times importing PyMC |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        times = []
        for name, command in commands.items():
            times.append(seconds(command, folder, args.repeats))
            print(f"| `{name}` | {times[-1]:.2f} | {times[-1] / times[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
