"""Progress of long work: on standard error in a terminal or a notebook, and nowhere else."""

import sys

from tqdm import tqdm


def progress_bar(description: str, total: float | None = None, *, unit: str = "it", delay: float = 1.0) -> tqdm:
    """A tqdm bar that appears once the work has taken ``delay`` seconds and vanishes when it ends."""
    watched = "ipykernel" in sys.modules or sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        unit_scale=total is None or total >= 100_000,
        delay=delay,
        leave=False,
        file=sys.stderr,
        disable=not watched,
        bar_format="{desc}" if total == 0 else None,
    )
