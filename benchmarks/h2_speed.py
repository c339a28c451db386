"""Whole-process time and peak memory of ``bayesmr h2`` beside other programs, where they are on the PATH.

    python benchmarks/h2_speed.py FOLDER grm|two|genotypes|traits [--people N] [--snps M] [--no-peers]

grm: one GRM, beside PLINK 2's time to compute it, GEMMA, gaston, BGLR and GCTA. two: two GRMs, beside gaston.
genotypes: no GRM, beside the GRM route and BOLT-REML. traits: 200 traits on one GRM, beside gaston.
The single trait is a disease, so bayesmr's times include the liability scale.
The cohort is written to FOLDER once.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from grm_speed import BAYESMR, THREADS, cohort_arguments, timed, written_cohort

PEERS_IN_R = Path(__file__).with_name("h2_peers.R")
WARM = """
import sys, time
import bayesmr as bmr
grm = bmr.read_grm(sys.argv[1])
for _ in range(2):
    start = time.perf_counter()
    bmr.AnimalModel(grm, sys.argv[2], prevalence=0.01).sample()
print(f"{'  a second fit in one process':36} {time.perf_counter() - start:7.1f} s")
"""


def h2(prefix, *options):
    return [*BAYESMR, "h2", "--pheno", f"{prefix}.phen", "--prevalence", "0.01", *options]


def fit(name, prefix, *options):
    """Time a fit, and print its estimates."""
    table = prefix.with_name("estimates.csv")
    timed(name, h2(prefix, *options, "--csv", table))
    for line in table.read_text().splitlines():
        quantity, *numbers = line.split(",")
        if quantity.startswith("h2") and "lee" not in quantity:
            print(f"  {quantity} {float(numbers[0]):.4f} (SE {float(numbers[1]):.4f})")


def grm_of(prefix, chromosomes="1-22"):
    out = prefix.with_name(f"{prefix.name}-chr{chromosomes}")
    if not Path(f"{out}.grm.bin").exists():
        timed("bayesmr grm", [*BAYESMR, "grm", "--bfile", prefix, "--chr", chromosomes, "--out", out])
    return out


def compile_models(prefix, *options):
    """Only the first run on a machine compiles, so that is left out of the times."""
    few = prefix.with_name("few.txt")
    few.write_text("".join(Path(f"{prefix}.phen").read_text().splitlines(keepends=True)[:300]))
    subprocess.check_output(list(map(str, h2(prefix, *options, "--keep", few))))


def in_r(package, phenotypes, *grms):
    available = (
        shutil.which("Rscript")
        and not subprocess.run(["Rscript", "-e", f"library({package})"], capture_output=True).returncode
    )
    if available:
        timed(package, ["Rscript", PEERS_IN_R, package, phenotypes, *grms])


def one_grm(prefix, peers):
    grm, out = grm_of(prefix), prefix.with_name("peer")
    for method in ([], ["--mle"]):
        compile_models(prefix, "--grm", grm, *method)
        fit(" ".join(["bayesmr h2 --grm", *method]), prefix, "--grm", grm, *method)
    subprocess.run([sys.executable, "-c", WARM, grm, f"{prefix}.phen"], check=True)
    if not peers:
        return
    if shutil.which("gcta64"):
        timed(
            "gcta64 --reml",
            ["gcta64", "--reml", "--grm", grm, "--pheno", f"{prefix}.phen", "--thread-num", THREADS, "--out", out],
        )
    if shutil.which("plink2"):
        timed(
            "plink2 (the GRM alone)",
            ["plink2", "--bfile", prefix, "--make-rel", "square", "--threads", THREADS, "--out", out],
        )
        if shutil.which("gemma"):
            gemma = ["gemma", "-k", f"{out}.rel", "-p", f"{prefix}.phen", "-n", 3, "-vc", 2, "-outdir", out.parent]
            timed("gemma -vc 2", gemma)
    for package in ("gaston", "BGLR"):
        in_r(package, f"{prefix}.phen", grm)


def two_grms(prefix, peers):
    grms = [grm_of(prefix, half) for half in ("1-11", "12-22")]
    options = ["--grm", grms[0], "--grm", grms[1]]
    compile_models(prefix, *options)
    fit("bayesmr h2, two GRMs", prefix, *options)
    if peers:
        in_r("gaston", f"{prefix}.phen", *grms)


def genotypes(prefix, peers):
    compile_models(prefix, "--bfile", prefix, "--chr", "1", "--route", "genotypes")
    fit("bayesmr h2 --route genotypes", prefix, "--bfile", prefix, "--route", "genotypes")
    if len(Path(f"{prefix}.fam").read_text().splitlines()) <= 25_000:
        fit("bayesmr h2 --bfile", prefix, "--bfile", prefix)
    if peers and shutil.which("bolt"):
        timed("BOLT-REML", ["bolt", f"--bfile={prefix}", "--phenoUseFam", "--reml", f"--numThreads={THREADS}"])


def many_traits(prefix, peers):
    grm, table = grm_of(prefix), prefix.with_name("traits.phen")
    people = pd.read_csv(f"{prefix}.phen", sep=r"\s+", header=None, index_col=[0, 1])
    noise = np.random.default_rng(1).standard_normal((len(people), 200))
    pd.DataFrame(people.to_numpy() + noise, people.index).to_csv(table, sep=" ", header=False)
    command = [*BAYESMR, "h2", "--grm", grm, "--pheno", table]
    for method in ([], ["--mle"]):
        subprocess.check_output([*command, "--trait", "1", *method])
        timed(" ".join(["bayesmr h2 --all-traits", *method]), [*command, "--all-traits", *method])
    if peers:
        in_r("gaston", table, grm)


def main():
    studies = {
        "grm": (one_grm, 10_000),
        "two": (two_grms, 4000),
        "genotypes": (genotypes, 10_000),
        "traits": (many_traits, 4000),
    }
    parser = cohort_arguments(__doc__, None, None)
    parser.add_argument("study", choices=studies)
    args = parser.parse_args()
    study, people = studies[args.study]
    args.people = args.people or people
    args.snps = args.snps or min(5 * args.people, 50_000)
    study(written_cohort(args), not args.no_peers)


if __name__ == "__main__":
    main()
