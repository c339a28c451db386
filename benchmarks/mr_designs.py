"""The default MR posterior on twelve published designs, beside R's MendelianRandomization on the same replicates.

    python benchmarks/mr_designs.py DIR [--replicates 400] [--seed 2027] [--rscript Rscript] [DESIGN ...]

Answers are kept in DIR and used again: use a new one for other settings, and delete NAME.bayesmr.tsv to refit.
The interval score is the 95% interval's width plus 40 times the distance by which it misses. The best peer is chosen
afterwards, for each design and measure. Exits with status 1 if a pass mark is missed.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from published_designs import DESIGNS, replicates

import bayesmr as bmr

LEAST_COVERAGE, LEAST_MEAN_COVERAGE = 88, 94
MOST_RMSE, MOST_SCORE = 1.10, 1.15  # Geometric means of the ratios to the best peer's.


def answers(name, args):
    """A row for each replicate and method."""
    data, ours, peers = (args.dir / f"{name}{part}.tsv" for part in ("", ".bayesmr", ".peers"))
    long = replicates(name, args.replicates, args.seed)
    if not ours.exists():
        rows = []
        for replicate, table in long.groupby("replicate"):
            fit = bmr.MRModel(table.drop(columns=["replicate", "truth"])).sample(integrator="importance")
            row = {"replicate": replicate, "truth": table.truth.iloc[0], "warned": fit.verdict.level != "passed"}
            rows.append(row | dict(fit.estimates.loc["effect"]))
        pd.DataFrame(rows).assign(method="bayesmr").to_csv(ours, sep="\t", index=False)
    if not peers.exists():
        long.to_csv(data, sep="\t", index=False)
        script = Path(__file__).with_name("mr_peers.R")
        subprocess.run([args.rscript, script, data, peers, str(DESIGNS[name][2])], check=True)
    return pd.concat([pd.read_csv(path, sep="\t") for path in (ours, peers)], ignore_index=True)


def measures(found):
    miss = np.maximum(found.lower - found.truth, 0) + np.maximum(found.truth - found.upper, 0)
    columns = {"coverage": 100 * (miss == 0), "rmse": (found.estimate - found.truth) ** 2}
    columns["score"] = found.upper - found.lower + 40 * miss
    columns["power"] = (100 * (found.lower > 0)).where(found.truth > 0)
    columns["misses"], columns["warned"] = miss > 0, (miss > 0) & found.warned.eq(True)
    table = pd.DataFrame(columns).groupby(found.method).mean()
    return table.assign(rmse=np.sqrt(table.rmse))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--rscript", default="Rscript")
    args = parser.parse_args()
    args.dir.mkdir(parents=True, exist_ok=True)
    print("| Design | Coverage | Power | RMSE | Best peer's | Interval score | Best peer's |\n" + "|---" * 7 + "|")
    tables = {}
    for name in args.designs:
        table = measures(answers(name, args))
        ours, peers = table.loc["bayesmr"], table.drop("bayesmr")
        cells = [f"{ours[x]:.3f} | {peers[x].min():.3f} ({peers[x].idxmin()})" for x in ("rmse", "score")]
        print(f"| {name} | {ours.coverage:.1f} | {ours.power:.0f} | {' | '.join(cells)} |", flush=True)
        tables[name] = table.assign(**{x: np.log(table[x] / peers[x].min()) for x in ("rmse", "score")})
    by_method = pd.concat(tables).groupby("method")
    overall = by_method.mean().assign(worst=by_method.coverage.min()).sort_values("score")
    overall[["rmse", "score"]] = np.exp(overall[["rmse", "score"]])
    print("\n| Method | Mean coverage | Worst | Mean power | RMSE / best | Score / best |\n" + "|---" * 6 + "|")
    for method, x in overall.iterrows():
        print(f"| {method} | {x.coverage:.1f} | {x.worst:.1f} | {x.power:.0f} | {x.rmse:.3f} | {x.score:.3f} |")
    ours = overall.loc["bayesmr"]
    print(f"\nOf the intervals that missed, {ours.warned / ours.misses:.0%} carried a warning.")
    covers = ours.worst >= LEAST_COVERAGE and ours.coverage >= LEAST_MEAN_COVERAGE
    sys.exit(not (covers and ours.rmse <= MOST_RMSE and ours.score <= MOST_SCORE))


if __name__ == "__main__":
    main()
