import importlib
import sys

import pytest

from bayesmr.source import code_hash, file_hash

FILES = {
    "top": '''
"""A model."""
import middle
from middle import helper, Shape

def likelihood(x, power=2):
    """Its density."""
    from late import OFFSET
    # A comment.
    return helper(x) ** power + middle.bottom.WIDTH + Shape(1).area() + OFFSET

def unrelated():
    return 11
''',
    "middle": """
import functools
from typing import NamedTuple
import bottom
from bottom import TABLE
UNUSED = 12

class Shape(NamedTuple):
    side: float
    def area(self):
        return self.side * 13

@functools.cache
def helper(x):
    return sum(TABLE["weights"] * term for term in (x, bottom.deepest(x)))
""",
    "bottom": """
import numpy as np
WIDTH = 14
TABLE = {"weights": np.array([15.0, 1.0]), "kinds": {"a", "b"}}
def deepest(x):
    return deepest(x - 1) if x > 0 else np.exp(16)
""",
    "late": "OFFSET = 17",
}


@pytest.fixture
def hashed(tmp_path_factory, monkeypatch):
    def after(old="", new=""):
        folder = tmp_path_factory.mktemp("code")
        for name, text in FILES.items():
            (folder / f"{name}.py").write_text(text.replace(old, new))
        monkeypatch.syspath_prepend(folder)
        try:
            return code_hash(importlib.import_module("top").likelihood)
        finally:
            for name in FILES:
                del sys.modules[name]

    return after


@pytest.mark.parametrize(
    "edit", [("power=2", "power=3"), ("13", "3"), ("14", "4"), ("15", "5"), ("16", "6"), ("17", "7"), ("exp", "log")]
)
def test_whatever_a_function_reaches_counts(hashed, edit):
    assert hashed(*edit) != hashed()


@pytest.mark.parametrize(
    "edit", [("Its density", "Other\n\n    words"), ("# A comment.", "# Two\n    # lines."), ("11", "1"), ("12", "2")]
)
def test_nothing_else_counts(hashed, edit):
    assert hashed(*edit) == hashed()


def test_a_constant_that_changes_in_memory_counts():
    scope = {"__name__": "__main__", "SCALE": 1}
    exec("def likelihood(x): return SCALE * x", scope)
    before = code_hash(scope["likelihood"])
    scope["SCALE"] = 2
    assert code_hash(scope["likelihood"]) != before


def test_a_file_is_hashed_without_its_prose(tmp_path):
    hashes = []
    for edit in [("", ""), ("Its density", "Other words"), ("A comment", "Another"), ("11", "1")]:
        (tmp_path / "top.py").write_text(FILES["top"].replace(*edit))
        hashes.append(file_hash(tmp_path / "top.py"))
    assert hashes[0] == hashes[1] == hashes[2] != hashes[3]
