import pytest

from bayesmr import memory
from bayesmr.errors import InputError


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "use", "cache"),
    [
        ("0::/job/step\n", "job", "memory.max", "memory.current", "inactive_file"),
        (
            "3:cpu:/\n2:memory:/job/step\n",
            "memory/job",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_inactive_file",
        ),
    ],
)
def test_a_parent_cgroups_limit_counts(monkeypatch, tmp_path, membership, folder, limit, use, cache):
    (tmp_path / "membership").write_text(membership)
    for group, most in ((tmp_path / folder, "90000000"), (tmp_path / folder / "step", "max")):
        group.mkdir(parents=True)
        (group / limit).write_text(most)
        (group / use).write_text("50000000")
        (group / "memory.stat").write_text(f"{cache} 20000000\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    with pytest.raises(InputError, match=r"The job needs 1\.9 TB of memory, and 60 MB is available\. Do less\."):
        memory.require_memory(1.9e12, "The job", "Do less.")


def test_the_user_can_say_how_much_there_is(monkeypatch):
    monkeypatch.setenv("BAYESMR_MEMORY_GB", "5000")
    memory.require_memory(4e12, "The job", "")
    with pytest.raises(InputError, match=r"5\.0 TB is available.*BAYESMR_MEMORY_GB"):
        memory.require_memory(6e12, "The job", "")
    monkeypatch.setenv("BAYESMR_MEMORY_GB", "lots")
    with pytest.raises(InputError, match="Give a number of GB"):
        memory.available_memory()
