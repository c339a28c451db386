"""What every model offers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bayesmr.inference.priors import Prior
from bayesmr.inference.program import Parameter, Program


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Model:
    """Validated data and priors. A subclass adds ``sample`` and ``mle``."""

    title: str
    parameters: tuple[Parameter, ...]
    program: Program

    @property
    def priors(self) -> dict[str, Prior]:
        return {parameter.name: parameter.prior for parameter in self.parameters}

    def to_pymc(self, **replacements: Callable[[], Any]) -> Any:
        """A plain ``pm.Model`` to extend, with each variant's or person's latent values integrated out.

        A function given for a parameter is called inside the model, to build that value.
        """
        return self.program.to_pymc(**replacements)

    def __repr__(self) -> str:
        laws = {f"{p.name}{f'[{p.dim}]' if p.dim else ''} ~ {p.prior}": p.about for p in self.parameters}
        width = max(map(len, laws))
        return "\n".join([self.title, "Priors:", *(f"  {law:<{width}}  {about}" for law, about in laws.items())])
