"""Time and memory of the regional model, from files to the answer, beside R's coloc.susie on the same region.

    python benchmarks/coloc_speed.py [--seed 1] [--rscript Rscript]

It needs msprime. bayesmr's time is the whole command's, on one core and once compiled; coloc.susie's is for
fine-mapping and colocalising alone, with the data and the LD matrix in memory.
Exits with status 1 if a pass mark is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile

from regions import SCENARIOS, coalescent, coloc_in_r

import bayesmr as bmr

MOST_MEGABYTES = 4096


def run_command(folder, region):
    """CPU seconds and peak megabytes."""
    files = ["--exposure", "exposure.tsv", "--outcome", "outcome.tsv", "--reference", "panel", "--region", region]
    command, one_core = [sys.executable, "-m", "bayesmr", "mr", *files], os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, cwd=folder, env=one_core, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rscript", default="Rscript")
    args = parser.parse_args()
    print("| Variants | bayesmr, CPU s | MB | coloc.susie, CPU s |\n" + "|---" * 4 + "|")
    passed = True
    for variants, compared in [(2000, True), (10_000, False)]:
        genotypes = coalescent(args.seed, 2000, variants, spacing=700)
        files = bmr.simulate.gene_region(**SCENARIOS["both"][0], genotypes=genotypes, random_seed=args.seed)
        with tempfile.TemporaryDirectory() as folder:
            files.write(folder)
            seconds, megabytes = min(run_command(folder, files.region) for _ in range(2))
        theirs = float("nan")
        if compared:
            data = bmr.read_region(files.exposure, files.outcome, files.region, reference=files.reference)
            theirs = coloc_in_r([data], args.rscript).seconds[0]
        print(f"| {len(files.exposure):,} | {seconds:.1f} | {megabytes:.0f} | {theirs:.1f} |", flush=True)
        passed &= megabytes < MOST_MEGABYTES and not seconds > theirs / 2
    sys.exit(not passed)


if __name__ == "__main__":
    main()
