import ast
import graphlib
from pathlib import Path

import bayesmr

PACKAGE = Path(bayesmr.__file__).parent
# A module imports from its own part of the package and from lower rows.
LAYERS = [
    ["__main__"],
    ["cli"],
    ["simulate"],
    ["mr", "heritability"],
    ["report"],
    ["screening", "registry"],
    ["inference"],
    ["sumstats"],
    ["genotypes"],
    ["people", "ledger"],
    ["tables", "parallel", "memory"],
    ["files", "progress", "normal"],
    ["errors", "arrays", "formatting"],
]


def imports():
    """Each module's imports, including those inside functions."""
    names = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    found = {}
    for name, path in names.items():
        found[name] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                members = {f"{node.module}.{alias.name}" for alias in node.names}
                found[name] |= members & names.keys() or {node.module}
    return found


def test_imports_run_down_the_layers():
    level = {part: row for row, parts in enumerate(LAYERS) for part in parts}
    upward = [
        (name, target)
        for name, targets in imports().items()
        for target in targets
        if target.startswith("bayesmr.")
        and (own := name.split(".")[1]) != (other := target.split(".")[1])
        and level[other] <= level[own]
    ]
    assert upward == []


def test_no_module_imports_in_a_circle():
    assert "bayesmr.errors" in graphlib.TopologicalSorter(imports()).static_order()


def test_only_inference_touches_pymc_and_the_samplers():
    heavy = {"pymc", "pytensor", "nutpie"}
    users = {name for name, targets in imports().items() if any(target.split(".")[0] in heavy for target in targets)}
    assert users and all(name.startswith("bayesmr.inference.") for name in users)
