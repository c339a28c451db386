"""Install from a wheel and from a git URL, with no extras and no compiler, and run the demo outside the checkout.

    python benchmarks/installing.py python3.12 python3.13

Each install has an empty home folder, so the demo's time includes compiling its models. Only commits are installed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPOSITORY = f"git+{Path(__file__).resolve().parents[1].as_uri()}"


def demo_seconds(python, source, folder):
    """Git is the only program on the PATH."""
    programs, scripts = folder / "programs", folder / "venv/bin"
    programs.mkdir()
    (programs / "git").symlink_to(shutil.which("git"))
    subprocess.run([python, "-m", "venv", scripts.parent], check=True)
    subprocess.run([scripts / "pip", "install", "-q", source], env=os.environ | {"PATH": str(programs)}, check=True)
    start, bare = time.perf_counter(), {"PATH": str(programs), "HOME": str(folder)}
    done = subprocess.run([scripts / "bayesmr", "demo"], cwd=folder, env=bare, capture_output=True, text=True)
    if done.returncode or "warning" in done.stderr.lower() or len(list(folder.glob("*/demo-*.html"))) != 3:
        sys.exit(f"The demo failed or complained with {python} and {source}:\n{done.stderr}")
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pythons", nargs="+")
    args = parser.parse_args()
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
