"""Refusing a job that won't fit in memory, before it starts."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from bayesmr.errors import InputError

OVERRIDE = "BAYESMR_MEMORY_GB"
"""The environment variable that says how much memory is available, in place of what is found."""
_LIBRARY_RESERVE = 150 * 10**6
"""Address space that BLAS and the compiler take when first used. They hang or abort if they can't have it."""
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# For each version of cgroups: the limit, the use, and the part of that use which is file cache.
_VERSION_2 = ("memory.max", "memory.current", ("inactive_file", "active_file"))
_VERSION_1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file"))


def available_memory() -> int:
    """The bytes that this process can still take, given the machine, ``ulimit`` and any container or batch job."""
    if stated := os.environ.get(OVERRIDE):
        return _stated_bytes(stated)
    return max(0, min(psutil.virtual_memory().available, *_room_under_rlimits(), *_room_in_cgroups(), sys.maxsize))


def require_memory(needed: float, job: str, way_out: str) -> None:
    """Refuse ``job`` (a sentence's subject) if it needs more bytes than are available."""
    available = available_memory()
    if needed > available:
        raise InputError(
            f"{job} needs {readable_size(needed)} of memory, and {readable_size(available)} is available. {way_out} "
            f"If more is available, as with swap, say how many GB in the environment variable {OVERRIDE}."
        )


def readable_size(size: float) -> str:
    """``400 MB``, ``1.9 TB``."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size / 1e6:.0f} MB"


def _stated_bytes(gigabytes: str) -> int:
    try:
        size = float(gigabytes) * 1e9
    except ValueError:
        size = math.nan
    if not size > 0:
        raise InputError(f"{OVERRIDE} is {gigabytes!r}. Give a number of GB, such as 64, or inf for no check.")
    return int(min(size, sys.maxsize))


def _room_under_rlimits() -> Iterator[int]:
    if sys.platform == "linux":
        process = psutil.Process()
        use = process.memory_info()
        for resource, used in ((psutil.RLIMIT_AS, use.vms), (psutil.RLIMIT_DATA, use.data)):
            limit = process.rlimit(resource)[0]
            if limit != psutil.RLIM_INFINITY:
                yield limit - used - _LIBRARY_RESERVE


def _room_in_cgroups() -> Iterator[int]:
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        limit, use, cache = _VERSION_1 if controllers else _VERSION_2
        own = Path(group.lstrip("/"))
        for ancestor in (own, *own.parents):
            folder = _CGROUPS / controllers / ancestor
            try:
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                reclaimable = sum(int(statistics.get(name, 0)) for name in cache)
                yield int((folder / limit).read_text()) - int((folder / use).read_text()) + reclaimable
            except OSError, ValueError:  # No such group here, or its limit is "max".
                continue
