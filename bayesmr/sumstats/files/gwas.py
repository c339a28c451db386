"""A GWAS file, and what only its user can say about it."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path

import pandas as pd

from bayesmr.errors import InputError
from bayesmr.files import PathLike
from bayesmr.tables.table import TableSource, column_key


@dataclass(frozen=True, eq=False)
class GWAS:
    """Summary statistics for one trait. Wherever one is wanted, a bare path or DataFrame will do."""

    source: TableSource
    trait: str | None = None
    """Which of the file's traits or ancestries: ``"EUR"`` for ``beta_EUR``, a VCF's column, a TwoSampleMR id."""
    _: KW_ONLY
    columns: Mapping[str, str] = field(default_factory=dict)
    """Columns by role, where the header doesn't tell: ``{"effect_allele": "A2"}``. ``""`` ignores a role."""
    alleles: PathLike | None = None
    """For PLINK 1.9 output, which lacks one allele or both: the cohort's .frq or .bim file."""
    sample_size: float | None = None
    """Used for rows that have none of their own."""
    odds_ratios: bool | None = None
    """Whether the column named as beta really holds odds ratios. By default, one that seems to is refused."""
    from_z: bool = False
    """Turn z-scores, frequencies and sample sizes into effects in standard deviations of the trait."""
    name: str | None = None
    """The trait's name in results."""

    def __post_init__(self) -> None:
        if self.sample_size is not None and not 2 < self.sample_size < float("inf"):
            raise InputError(f"The sample size is {self.sample_size}. Give the number of people.")


type GWASSource = GWAS | TableSource


def as_gwas(source: GWASSource) -> GWAS:
    """A `GWAS` with default settings, unless it is one already."""
    return source if isinstance(source, GWAS) else GWAS(source)


def as_several(sources: GWASSource | Sequence[GWASSource]) -> list[GWAS]:
    """A list of `GWAS` from one source or many."""
    return [as_gwas(one) for one in sources] if isinstance(sources, list | tuple) else [as_gwas(sources)]


def named_exposures(sources: GWASSource | Sequence[GWASSource] | Mapping[str, GWASSource]) -> dict[str, GWAS]:
    """Exposures by the names that their columns will have: ``exposure`` for a lone one, else their own or files'."""
    if isinstance(sources, Mapping):
        exposures = [replace(as_gwas(source), name=name) for name, source in sources.items()]
    else:
        exposures = as_several(sources)
    if not exposures:
        raise InputError("No exposure was given. Give at least one GWAS file.")
    if len(exposures) == 1:
        return {"exposure": exposures[0]}
    names = [column_key(gwas.name or gwas.trait or _stem(gwas.source)) for gwas in exposures]
    if len(set(names) - {"", "outcome"}) < len(names):
        names = [f"exposure{number + 1}" for number in range(len(exposures))]
    return dict(zip(names, exposures, strict=True))


def _stem(source: TableSource) -> str:
    return "" if isinstance(source, pd.DataFrame) else Path(source).name.partition(".")[0]
