"""How instruments are to be chosen, and the state that the steps of harmonising pass along."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from bayesmr.errors import InputError
from bayesmr.sumstats.files.layout import Layout
from bayesmr.sumstats.ld.neighbours import NEGLIGIBLE_R2
from bayesmr.sumstats.ld.panel import Panel
from bayesmr.sumstats.variants.matching import Strand
from bayesmr.sumstats.variants.names import Region, parse_region

INDEPENDENT_R2 = 0.001
REGION_R2 = 0.3
PROXY_R2 = 0.8
SCREEN_P = 0.01


@dataclass(frozen=True)
class InstrumentSettings:
    """The options of `harmonise` that concern variants."""

    p_threshold: float | None
    clump: bool
    clump_r2: float | None
    clump_kb: float
    region: str | None
    proxy_r2: float | None
    screen_p: float
    same_strand: bool
    independent: bool
    whole_region: bool = False

    def __post_init__(self) -> None:
        for name in "p_threshold", "clump_r2", "proxy_r2", "screen_p":
            value = getattr(self, name)
            if value is not None and not 0 < value <= 1:
                raise InputError(f"{name} is {value}; it must be above 0 and at most 1.")
        if not self.clump_kb > 0:
            raise InputError(f"clump_kb is {self.clump_kb}; it must be above 0.")

    @property
    def span(self) -> Region | None:
        """The region, parsed."""
        return parse_region(self.region) if self.region else None

    @property
    def r2(self) -> float:
        """The r-squared at which a variant joins a clump."""
        return self.clump_r2 or (REGION_R2 if self.region else INDEPENDENT_R2)

    @property
    def correlated(self) -> bool:
        """Whether the instruments may be in LD."""
        return bool(self.region) or not self.clump or self.r2 > NEGLIGIBLE_R2


@dataclass
class Harmonisation:
    """One analysis under way. A variant is lost once it has a problem."""

    settings: InstrumentSettings
    panel: Panel | None
    source: Layout
    """The first exposure, whose effect alleles the table uses."""
    variants: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The candidates, and after them the sample from which rho is estimated. A lost one has a ``problem``, perhaps a
    ``detail``, and a ``cause`` if it could not be matched or aligned and nothing took its place."""
    traits: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Each trait's aligned estimates for those variants."""
    source_rows: int = 0
    steps: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    panel_build_differs: bool = False
    digests: dict[Path, list[str]] = field(default_factory=dict)
    """For each file, the hash of each part that was read through its index; ``""`` for a reading of it all."""

    @property
    def live(self) -> pd.DataFrame:
        """The candidates that are still in."""
        return self.variants[self.variants.candidate.to_numpy() & (self.variants.problem == "").to_numpy()]

    def drop(
        self, which: pd.Index, problem: str | pd.Series, detail: str | pd.Series = "", cause: str | pd.Series = ""
    ) -> None:
        """Record why these variants are lost."""
        for column, text in [("problem", problem), ("detail", detail), ("cause", cause)] if len(which) else []:
            self.variants.loc[which, column] = text if isinstance(text, str) else text.loc[which].to_numpy()

    def strand(self, layout: Layout | None = None) -> Strand:
        """Traits that share the exposure's own column of alleles are on its strand."""
        shared = layout is not None and _alleles_origin(layout) == _alleles_origin(self.source)
        if self.settings.same_strand or shared:
            return "same"
        return "forward" if any(x.format.forward_strand for x in (layout or self.source, self.source)) else "unknown"


def _alleles_origin(layout: Layout) -> tuple[object, ...]:
    return layout.stream.path or id(layout.gwas.source), layout.columns.get("effect_allele"), layout.stacked_trait
