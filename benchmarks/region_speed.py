"""CPU time and peak memory of taking every variant of a 1 Mb region from two GWAS files, with and without indexes.

    python benchmarks/region_speed.py FOLDER [--rows 4000000]

The files are those of harmonise_speed.py. Exits with status 1 unless every index gives the table of a whole read, and
with rho given does so in under a third of its time.
"""

import argparse
import multiprocessing
import resource
import shutil
import sys
import time
from pathlib import Path

from harmonise_speed import write_files

REGION = "7:55000000-56000000"
ENDINGS = {"No index": "whole.gz", "Tabix": "tsv.gz", "Parquet": "parquet"}
MOST_SHARE_OF_TIME = 1 / 3


def write(stems, rows):
    import pysam
    from pyarrow import csv, parquet

    write_files([f"{stem}.tsv" for stem in stems], rows)
    for stem in stems:
        table = csv.read_csv(f"{stem}.tsv", parse_options=csv.ParseOptions(delimiter="\t"))
        parquet.write_table(table, f"{stem}.parquet", row_group_size=100_000)
        pysam.tabix_index(f"{stem}.tsv", seq_col=0, start_col=1, end_col=1, line_skip=1, force=True)
        shutil.copy(f"{stem}.tsv.gz", f"{stem}.whole.gz")


def measure(paths, estimate_rho):
    from bayesmr import harmonise_table

    start = time.process_time()
    found = harmonise_table(*paths, region=REGION, p_threshold=1, clump=False, estimate_rho=estimate_rho)
    return found.table, time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def apart(function, *arguments):
    """In a process of its own, for its peak memory."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=4_000_000)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    stems = [arguments.folder / f"region_{side}_{arguments.rows}" for side in ("exposure", "outcome")]
    if not Path(f"{stems[1]}.whole.gz").exists():
        apart(write, stems, arguments.rows)
    passed = True
    for estimate_rho in True, False:
        runs = {name: apart(measure, [f"{x}.{end}" for x in stems], estimate_rho) for name, end in ENDINGS.items()}
        whole, whole_time, _ = runs["No index"]
        for name, (table, seconds, peak) in runs.items():
            same = table.equals(whole)
            passed &= same and (estimate_rho or table is whole or seconds < MOST_SHARE_OF_TIME * whole_time)
            rho = f"rho estimated as {table.rho[0]}" if estimate_rho else "rho given"
            print(f"{name}, {rho}: {len(table):,} variants, {seconds:.1f} CPU s, {peak:,.0f} MB, same table: {same}")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
