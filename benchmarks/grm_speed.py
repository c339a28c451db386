"""Whole-process time and peak memory of ``bayesmr grm`` beside PLINK 2 (and GCTA, if it is on the PATH).

    python benchmarks/grm_speed.py FOLDER [--people 10000] [--snps 50000] [--missing 0.002] [--no-peers] [--product]

The cohort is written to FOLDER unless it is there already. --product times products with no GRM instead.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

THREADS = "2"
BAYESMR = [sys.executable, "-m", "bayesmr"]
SIMULATE = """
import sys
from bayesmr.simulate.cohort import simulate_cohort
prefix, people, snps, missing = sys.argv[1:]
simulate_cohort(int(people), int(snps), prevalence=0.01, missing=float(missing), random_seed=1).write(prefix)
"""
COMPARE = """
import sys, numpy
ours, theirs = (numpy.fromfile(f"{prefix}.grm.bin", "<f4") for prefix in sys.argv[1:])
print(f"  largest difference from ours: {abs(ours - theirs).max():.1e}")
"""
PRODUCT = """
import sys, numpy
from bayesmr.genotypes.grm.implicit import implicit_grm
grm = implicit_grm(sys.argv[1], workers=2)
grm @ numpy.random.default_rng(1).standard_normal((len(grm), 65))
"""


def cohort_arguments(description, people, snps):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=people)
    parser.add_argument("--snps", type=int, default=snps)
    parser.add_argument("--missing", type=float, default=0.002)
    parser.add_argument("--no-peers", action="store_true")
    return parser


def written_cohort(args):
    """In a process of its own, as a child's peak memory starts from its parent's."""
    args.folder.mkdir(parents=True, exist_ok=True)
    prefix = args.folder / f"cohort-{args.people}-{args.snps}-{args.missing}"
    if not Path(f"{prefix}.bed").exists():
        subprocess.run(
            [sys.executable, "-c", SIMULATE, *map(str, (prefix, args.people, args.snps, args.missing))], check=True
        )
    return prefix


def timed(name, *commands):
    """Run the commands one after another, and print their wall time, CPU time and peak memory."""
    start, cpu, peak = time.perf_counter(), 0.0, 0
    for command in commands:
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{name} failed")
        cpu, peak = cpu + usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss)
    print(f"{name:36} {time.perf_counter() - start:7.1f} s {cpu:7.1f} CPU s {peak * 1024 / 1e6:7.0f} MB", flush=True)


def main():
    parser = cohort_arguments(__doc__, 10_000, 50_000)
    parser.add_argument("--product", action="store_true")
    args = parser.parse_args()
    prefix, ours, theirs = written_cohort(args), args.folder / "ours", args.folder / "theirs"
    if args.product:
        timed("frequencies and a product with 65", [sys.executable, "-c", PRODUCT, prefix])
        return
    grm = [*BAYESMR, "grm", "--bfile", prefix, "--out", ours, "--workers", THREADS]
    timed("warming Numba's cache", [*grm, "--chr", "1"])
    timed("bayesmr grm", grm)
    peers = {"plink2": ["--make-grm-bin", "--threads"], "gcta64": ["--make-grm", "--thread-num"]}
    for program, options in peers.items():
        if shutil.which(program) and not args.no_peers:
            timed(program, [program, "--bfile", prefix, "--maf", 0.01, *options, THREADS, "--out", theirs])
            subprocess.run([sys.executable, "-c", COMPARE, ours, theirs], check=True)


if __name__ == "__main__":
    main()
