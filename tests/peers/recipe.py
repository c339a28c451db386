"""Run the peers on the files in inputs/, and write what they say to answers.json.

    python tests/peers/recipe.py [--simulate]

--simulate first rewrites inputs/ from bayesmr.simulate. Nothing else here uses bayesmr.
"""

import argparse
import contextlib
import hashlib
import json
import math
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).resolve().parent
INPUTS = HERE / "inputs"
# The answers for each SNP, and the GRM's rows, are kept for only so many.
SNPS_KEPT, ROWS_KEPT = 120, 2
CLUMPINGS = [{"p": 0.01, "r2": 0.05, "kb": 10_000}, {"p": 0.3, "r2": 0.3, "kb": 20}]


def write(name, table, **options):
    table.to_csv(INPUTS / name, sep="\t", float_format="%.6g", na_rep="NA", lineterminator="\n", **options)


def simulate():
    from bayesmr import simulate

    for scenario in ("clean", "directional", "weak", "few"):
        write(f"{scenario}.tsv", simulate.summary_data(scenario, random_seed=1), index=False)
    ld = (-0.6) ** np.abs(np.subtract.outer(np.arange(8), np.arange(8)))
    correlated = simulate.summary_data("few_balanced", ld=ld, random_seed=1)
    write("correlated.tsv", correlated, index=False)
    write("correlated_ld.tsv", pd.DataFrame(ld, correlated.variant, correlated.variant))
    several = simulate.multivariable_data(effects=(0.3, -0.2, 0), variants=30, own=4, tau_direct=1, random_seed=1)
    write("several.tsv", several, index=False)
    write("studies.tsv", simulate.study_data(variants=5, studies=6, tau_effect=0.2, random_seed=1), index=False)

    cohort = simulate.simulate_cohort(
        300, 880, h2=0.6, missing=0.004, dropout_snps=20, dropout_rate=0.3, miscalled_snps=20, random_seed=1
    )
    cohort.write(INPUTS / "cohort")
    (INPUTS / "cohort.phen").unlink()
    rng, people = np.random.default_rng(1), cohort.phenotype.index
    covariates = pd.DataFrame({"age": rng.normal(50, 8, 300), "smoker": rng.integers(2, size=300)}, people)
    height = cohort.phenotype + 0.05 * covariates.age - 0.5 * covariates.smoker
    own = (cohort.effects != 0) * rng.normal(0, cohort.effects[cohort.effects != 0].std(), 880)
    dosages = pd.DataFrame(cohort.genotypes.dosages(slice(None)))
    weight = 0.5 * cohort.genetic_value + dosages.fillna(dosages.mean()).to_numpy() @ own + rng.normal(0, 0.8, 300)
    disease = 1 + (cohort.phenotype > cohort.phenotype.median())
    write("traits.tsv", pd.DataFrame({"height": height, "weight": weight, "disease": disease}))
    write("covariates.tsv", covariates)


def run(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


def read(name, **options):
    return pd.read_csv(name, sep=r"\s+", **options)


def plink(arguments):
    run(f"plink1.9 --bfile cohort --keep-allele-order --threads 1 --memory 500 {arguments}")


def relationships():
    """Also leaves the matrices on which gaston and GEMMA work, so that those owe nothing to bayesmr's."""
    options = {"standard": "", "yang": "ibc3", "first": "--chr 1-11", "second": "--chr 12-22"}
    for name, option in options.items():
        plink(f"--make-rel square {option} --maf 0.01 --out {name}")
    plink("--pca 3 --maf 0.01")
    standard, yang = (np.loadtxt(f"{name}.rel") for name in ("standard", "yang"))
    return {
        "rows": standard[:ROWS_KEPT].tolist(),
        "diagonal": {"standard": standard.diagonal().tolist(), "yang": yang.diagonal().tolist()},
        "eigenvalues": np.loadtxt("plink.eigenval").tolist(),
        "components": read("plink.eigenvec", header=None).iloc[:, 2:].T.to_numpy().tolist(),
    }


def quality():
    plink("--pheno traits.tsv --pheno-name disease --freq --missing --hardy --test-missing")
    statistics = pd.DataFrame(
        {
            "maf": read("plink.frq", index_col="SNP").MAF.map(lambda p: round(min(p, 1 - p), 6)),
            "missing_rate": read("plink.lmiss", index_col="SNP").F_MISS,
            "hardy_weinberg_p": read("plink.hwe", index_col="SNP").query("TEST == 'UNAFF'").P,
            "differential_missingness_p": read("plink.missing", index_col="SNP").P,
        },
        index=read("plink.frq").SNP,
    ).fillna({"differential_missingness_p": 1})  # PLINK doesn't test a SNP without a missing call.
    failing = {
        "maf": statistics.maf < 0.1,
        "snp_missingness": statistics.missing_rate > 0.05,
        "person_missingness": read("plink.imiss").F_MISS > 0.01,
        "hardy_weinberg": statistics.hardy_weinberg_p < 0.05,
        "differential_missingness": statistics.differential_missingness_p < 0.05,
    }
    return {
        "statistics": statistics[:SNPS_KEPT].to_dict("list"),
        "failing": {name: int(fails.sum()) for name, fails in failing.items()},
    }


def scan(trait):
    run(
        f"plink2 --bfile cohort --pheno traits.tsv --pheno-name {trait} --covar covariates.tsv --threads 1 "
        "--memory 700 --glm hide-covar omit-ref cols=+beta,+a1freq"
    )
    names = {"ID": "variant", "A1_FREQ": "eaf", "OBS_CT": "n", "BETA": "beta", "SE": "se", "P": "p"}
    return read(next(Path().glob(f"plink2.{trait}.glm.*")))[list(names)].rename(columns=names)


def clumps(associations, p, r2, kb):
    """Each lead variant, with the variants that it stands for."""
    normal_p = (associations.beta / associations.se).map(lambda z: math.erfc(abs(z) / 2**0.5))
    pd.DataFrame({"SNP": associations.variant, "P": normal_p}).to_csv("p.tsv", sep="\t", index=False)
    plink(f"--clump p.tsv --clump-p1 {p} --clump-p2 {p} --clump-r2 {r2} --clump-kb {kb}")
    return {row.SNP: re.findall(r"rs\d+", row.SP2) for row in read("plink.clumped").itertuples()}


def gemma():
    read("traits.tsv")[["height", "weight"]].to_csv("y.txt", sep=" ", header=False, index=False)
    design = read("covariates.tsv").assign(intercept=1)[["intercept", "age", "smoker"]]
    design.to_csv("x.txt", sep=" ", header=False, index=False)
    Path("halves.txt").write_text("first.rel\nsecond.rel\n")
    # GEMMA fits two traits only on the way to testing a SNP, so it is given one.
    Path("snp.txt").write_text("rs0, A, G, " + ", ".join(str(i % 3) for i in range(len(design))) + "\n")
    logs = {}
    options = {"one": "-k standard.rel -vc 2", "two": "-mk halves.txt -vc 2"}
    options["bivariate"] = "-k standard.rel -g snp.txt -lmm -n 1 2"
    for name, option in options.items():
        run(f"gemma -p y.txt -c x.txt {option} -outdir . -o {name}")
        logs[name] = Path(f"{name}.log.txt").read_text()

    def numbers(name, label):
        return [float(word) for word in re.search(rf"## {re.escape(label)}([-+.\de\s]+)", logs[name])[1].split()]

    answers = {
        name: {"variances": numbers(name, "sigma2 estimates ="), "se": numbers(name, "se(sigma2) =")}
        for name in ("one", "two")
    }
    answers["bivariate"] = {
        part: numbers("bivariate", f"REMLE estimate for {part} in the null model:") for part in ("Vg", "Ve")
    }
    return answers


def input_hashes():
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(INPUTS.iterdir())}


def ask_peers():
    answers = {"grm": relationships(), "quality": quality(), "gemma": gemma()}
    scans = {trait: scan(trait) for trait in ("height", "disease")}
    answers["scan"] = {trait: table[:SNPS_KEPT].to_dict("list") for trait, table in scans.items()}
    answers["clumps"] = [rule | {"leads": clumps(scans["height"], **rule)} for rule in CLUMPINGS]
    plink(f"--recode A --snps rs1-rs{SNPS_KEPT}")
    run("Rscript peers.R")
    answers |= json.loads(Path("r.json").read_text())
    versions = {name: run(f"{name} --version").strip() for name in ("plink1.9", "plink2")}
    versions["gemma"] = re.search(r"GEMMA \S+", run("gemma -h"))[0]
    return {"versions": versions | answers.pop("versions"), "inputs": input_hashes()} | answers


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--simulate", action="store_true")
    if parser.parse_args().simulate:
        simulate()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(INPUTS, ".", dirs_exist_ok=True)
        shutil.copy(HERE / "peers.R", ".")
        text = json.dumps(ask_peers(), indent=1, allow_nan=False)
    # A list of plain values takes one line.
    text = re.sub(r"\[[^][{}]*\]", lambda found: json.dumps(json.loads(found[0])), text)
    (HERE / "answers.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
