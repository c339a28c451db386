"""CPU time of a screen's posterior beside R's mr_maxlik, and its distance from long NUTS runs.

    python benchmarks/mr_screen_speed.py [--pairs 100] [--checked 20] [--rscript Rscript]

R needs the package MendelianRandomization. Both sides fit the same pairs of the balanced scenario, on one core. Our
time runs from the long table in memory to the tidy table of results.
"""

import argparse
import subprocess
import tempfile
import time

import numpy as np
import pandas as pd

import bayesmr as bmr

R = """
suppressMessages(library(MendelianRandomization))
pairs <- split(read.csv(commandArgs(TRUE)[1]), ~ pair)
fit <- function(d) mr_maxlik(mr_input(d$beta_exposure, d$se_exposure, d$beta_outcome, d$se_outcome))
invisible(fit(pairs[[1]]))
cat(sum(system.time(for (d in pairs) fit(d))[1:2]))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=100)
    parser.add_argument("--checked", type=int, default=20)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    tables = [bmr.simulate.summary_data("balanced", random_seed=rng) for _ in range(args.pairs)]
    long = pd.concat(dict(enumerate(tables)), names=["pair"]).reset_index(level=0)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        long.to_csv(file.name)
        theirs = float(subprocess.run([args.rscript, "-e", R, file.name], capture_output=True, check=True).stdout)
    print("| Program | CPU ms a pair | Times as fast as R |\n|---|---|---|")
    print(f"| R, mr_maxlik | {1000 * theirs / args.pairs:.0f} | 1 |")
    for name, mle in [("MLE", True), ("default posterior", False)]:
        bmr.screen(long[long.pair == 0], "pair", mle=mle)
        start = time.process_time()
        results = bmr.screen(long, "pair", mle=mle, workers=1)
        seconds = time.process_time() - start
        print(f"| bayesmr, {name} | {1000 * seconds / args.pairs:.0f} | {theirs / seconds:.1f} |", flush=True)

    gaps, columns = [], ["estimate", "lower", "upper"]
    for pair, table in enumerate(tables[: args.checked]):
        exact = bmr.MRModel(table).sample(draws=25_000, tune=1000, retries=0).estimates.loc["effect"]
        gaps.append((results[columns].iloc[pair] - exact[columns]).abs() / exact.se)
    if gaps:
        print("\nDistance from 100,000 NUTS draws, in posterior SDs")
        print(
            pd.DataFrame(gaps)
            .agg(["mean", "max", lambda gap: np.mean(gap < 0.1)])
            .set_axis(["mean", "largest", "share under 0.1"])
            .round(3)
        )


if __name__ == "__main__":
    main()
