"""Whole-process time of ``bayesmr qc`` beside the PLINK 1.9 commands that it replaces, and of the ladder's GRMs.

    python benchmarks/qc_speed.py FOLDER [--people 4000] [--snps 300000] [--missing 0.002] [--no-peers] [--filters-only]

PLINK has no two-locus test, so that step is ours alone.
"""

import sys

from grm_speed import BAYESMR, THREADS, cohort_arguments, timed, written_cohort

LADDER = """
import sys
from bayesmr.genotypes.grm.partitions import nested_grms
assert len([rung.maf for rung in nested_grms(sys.argv[1], workers=2)]) == 8
"""


def main():
    parser = cohort_arguments(__doc__, 4000, 300_000)
    parser.add_argument("--filters-only", action="store_true")
    args = parser.parse_args()
    prefix, ours, theirs = written_cohort(args), args.folder / "ours", args.folder / "theirs"
    qc = [*BAYESMR, "qc", "--bfile", prefix, "--out", ours, "--workers", THREADS]
    timed("warming Numba's cache", [*qc, "--chr", "1"])
    timed("bayesmr qc --relatives keep-all", [*qc, "--relatives", "keep-all"])
    if not args.filters_only:
        timed("bayesmr qc", qc)
        timed("the ladder's eight GRMs", [sys.executable, "-c", LADDER, prefix])
    if args.no_peers:
        return
    plink = ["plink1.9", "--threads", THREADS, "--memory", 4000, "--allow-no-sex", "--nonfounders", "--bfile"]
    snps, passed = f"{theirs}-snps", f"{theirs}-passed"
    timed(
        "PLINK's filters, in the same order",
        [*plink, prefix, "--autosome", "--geno", 0.05, "--test-missing", "--write-snplist", "--out", snps],
        ["sh", "-c", 'awk \'NR > 1 && $5 < 0.05 {print $2}\' "$0.missing" > "$0.failed"', snps],
        [
            *plink,
            prefix,
            "--extract",
            f"{snps}.snplist",
            "--exclude",
            f"{snps}.failed",
            "--mind",
            0.01,
            "--maf",
            0.01,
            "--hwe",
            0.05,
            "--make-bed",
            "--out",
            passed,
        ],
    )
    if not args.filters_only:
        timed("PLINK's pruning of relatives", [*plink, passed, "--rel-cutoff", 0.05, "--make-bed", "--out", theirs])


if __name__ == "__main__":
    main()
