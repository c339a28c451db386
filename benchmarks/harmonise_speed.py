"""Time and peak memory of ``bayesmr harmonise`` on two gzipped GWAS files, beside R's data.table.

    python benchmarks/harmonise_speed.py FOLDER [--rows 10000000] [--repeats 3] [--without-r] [--only-write]

The files are written to FOLDER unless they are there already. R runs if Rscript and data.table are installed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

R_PROGRAM = """
library(data.table); setDTthreads(0); files <- commandArgs(TRUE)
columns <- c("rsid", "chromosome", "base_pair_location", "effect_allele", "other_allele", "beta", "standard_error",
             "effect_allele_frequency")
read <- function(file) fread(cmd = paste("gzip -dc", shQuote(file)), select = columns, showProgress = FALSE)
exposure <- read(files[1])[abs(beta / standard_error) > 5.4513]
fwrite(merge(exposure, read(files[2]), by = "rsid"), files[3])
"""
BLOCK = 250_000


def write_files(paths, rows):
    """GWAS-SSF files with 400 signals of 50 variants each, rho = 0.2, and half the outcome's alleles swapped."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv
    from scipy.special import ndtr
    from xopen import xopen

    rng, bases = np.random.default_rng(1), pa.array(list("ACGT"))
    with xopen(paths[0], "wb", threads=0) as exposure, xopen(paths[1], "wb", threads=0) as outcome:
        for start in range(0, rows, BLOCK):
            row = np.arange(start, min(start + BLOCK, rows))
            size, per_chromosome = len(row), -(-rows // 22)
            first, frequency = rng.integers(4, size=size), rng.uniform(0.02, 0.98, size)
            second = (first + rng.integers(1, 4, size)) % 4
            signal = np.where(row % (rows // 400) < 50, rng.normal(0, 8, size), 0)
            noise, se = rng.standard_normal((2, size)), 0.002 / np.sqrt(frequency * (1 - frequency))
            position = 1 + (row % per_chromosome) * (130_000_000 // per_chromosome)
            for stream, z, swap in (
                (exposure, signal + noise[0], np.zeros(size, dtype=bool)),
                (outcome, 0.3 * signal + 0.2 * noise[0] + 0.96**0.5 * noise[1], rng.random(size) < 0.5),
            ):
                table = {
                    "chromosome": 1 + row // per_chromosome,
                    "base_pair_location": position,
                    "effect_allele": bases.take(np.where(swap, second, first)),
                    "other_allele": bases.take(np.where(swap, first, second)),
                    "beta": np.round(np.where(swap, -z, z) * se, 6),
                    "standard_error": np.round(se, 6),
                    "effect_allele_frequency": np.round(np.where(swap, 1 - frequency, frequency), 4),
                    "p_value": (2 * ndtr(-np.abs(z))).astype(np.float32),
                    "rsid": pc.binary_join_element_wise("rs", pa.array(row * 7919 % 999_999_937).cast("string"), ""),
                    "n": np.full(size, 125_000),
                }
                stream.write(b"" if start else "\t".join(table).encode() + b"\n")
                options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
                csv.write_csv(pa.table(table), buffer := pa.BufferOutputStream(), options)
                stream.write(buffer.getvalue())


def measure(command):
    """Wall seconds, CPU seconds and peak MB of a whole process."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed.")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--without-r", action="store_true")
    parser.add_argument("--only-write", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    paths = [str(arguments.folder / f"{side}_{arguments.rows}.tsv.gz") for side in ("exposure", "outcome")]
    if arguments.only_write:
        return write_files(paths, arguments.rows)
    if not all(Path(path).exists() for path in paths):
        # In another process, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, *sys.argv, "--only-write"], check=True)
    out = str(arguments.folder / "harmonised.tsv")
    ours = ["harmonise", "--exposure", paths[0], "--outcome", paths[1], "--out", out]
    commands = {"bayesmr harmonise": [sys.executable, "-m", "bayesmr", *ours]}
    if shutil.which("Rscript") and not arguments.without_r:
        program = " ; ".join(R_PROGRAM.replace(",\n", ",").strip().splitlines())
        commands["fread and merge"] = ["Rscript", "-e", program, *paths, f"{out}.r"]
    for name, command in commands.items():
        wall, cpu, peak = sorted(measure(command) for _ in range(arguments.repeats))[arguments.repeats // 2]
        print(f"{name}, {arguments.rows:,} rows: {wall:.1f} s, {cpu:.1f} CPU s, {peak:,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
