"""Install from a wheel and from a git URL, with no extras and no compiler, and run the demo outside the checkout.

    python benchmarks/installing.py python3.14

Each install has an empty home folder, so the demo's time includes compiling its models. Only commits are installed.

    python benchmarks/installing.py --lowest python3.14

installs the lowest versions that pyproject.toml allows, with every extra, and runs the demo and the tests of whatever
the demo leaves out. It needs uv on the PATH, and plink2 for the genotype formats.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
REPOSITORY = f"git+{ROOT.as_uri()}"
BEYOND_THE_DEMO = [
    "tests/genotypes/io",
    "tests/genotypes/grm/test_cluster.py",
    "tests/genotypes/grm/test_files.py",
    "tests/sumstats/files",
    "tests/tables",
    "tests/test_files.py",
    "tests/test_parallel.py",
]


def demo_seconds(python, source, folder):
    """Git is the only program on the PATH."""
    programs, scripts = folder / "programs", folder / "venv/bin"
    programs.mkdir()
    (programs / "git").symlink_to(shutil.which("git"))
    subprocess.run([python, "-m", "venv", scripts.parent], check=True)
    subprocess.run([scripts / "pip", "install", "-q", source], env=os.environ | {"PATH": str(programs)}, check=True)
    return run_demo(folder)


def run_demo(folder):
    start, bare = time.perf_counter(), {"PATH": str(folder / "programs"), "HOME": str(folder)}
    done = subprocess.run([folder / "venv/bin/bayesmr", "demo"], cwd=folder, env=bare, capture_output=True, text=True)
    if done.returncode or "warning" in done.stderr.lower() or len(list(folder.glob("*/demo-*.html"))) != 3:
        sys.exit(f"The demo failed or complained:\n{done.stderr}")
    return time.perf_counter() - start


def check_lowest(python, folder):
    install = ["uv", "pip", "install", "-q", "--python", folder / "venv"]
    subprocess.run(["uv", "venv", "-q", "--python", python, folder / "venv"], check=True)
    floors = ["--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml"]
    subprocess.run([*install, *floors, *(f"--extra={name}" for name in ("pgen", "vcf", "bgen", "cluster"))], check=True)
    subprocess.run([*install, "--no-deps", ROOT], check=True)
    print(f"{python}, lowest versions: the demo took {run_demo(folder):.0f} s", flush=True)
    subprocess.run([*install, "pytest", "hypothesis", "openpyxl"], check=True)
    tests = [folder / "venv/bin/python", "-m", "pytest", "-q", "-o", "addopts=--import-mode=importlib"]
    subprocess.run([*tests, *BEYOND_THE_DEMO], cwd=ROOT, check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pythons", nargs="+")
    parser.add_argument("--lowest", action="store_true")
    args = parser.parse_args()
    if args.lowest:
        for python in args.pythons:
            with tempfile.TemporaryDirectory() as folder:
                check_lowest(python, Path(folder))
        return
    with tempfile.TemporaryDirectory() as wheels:
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", wheels, REPOSITORY], check=True)
        for python in args.pythons:
            for name, source in [("wheel", *Path(wheels).iterdir()), ("git URL", REPOSITORY)]:
                with tempfile.TemporaryDirectory() as folder:
                    print(
                        f"{python}, {name}: the demo took {demo_seconds(python, source, Path(folder)):.0f} s",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
