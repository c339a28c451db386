"""Open a saved fit as the class that saved it."""

from importlib import import_module

from bayesmr.errors import InputError
from bayesmr.files import PathLike
from bayesmr.inference.results import Result
from bayesmr.inference.storage import read_result

# Importing these defines every subclass of Result.
_RESULT_MODULES = [
    "mr.single.results",
    "mr.meta.results",
    "mr.multivariable.results",
    "heritability.results",
    "heritability.bivariate.results",
]


def load(path: PathLike) -> Result:
    """Read a fit written by ``fit.save`` or ``--save``."""
    kind, method, fields = read_result(path)
    for module in _RESULT_MODULES:
        import_module(f"bayesmr.{module}")
    classes: list[type[Result]] = [Result]
    for known in classes:
        if (getattr(known, "kind", None), getattr(known, "method", None)) == (kind, method):
            return known(**fields)
        classes.extend(known.__subclasses__())
    raise InputError(f"{path} holds a kind of fit ({kind}) that this bayesmr doesn't know. Upgrade bayesmr.")
