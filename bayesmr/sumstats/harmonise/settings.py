"""How instruments are chosen and aligned."""

from dataclasses import dataclass

from bayesmr.errors import InputError

GENOME_WIDE_P = 5e-8
GENOME_WIDE_Z = 5.4513
MOST_CORRELATED_VARIANTS = 2000
INDEPENDENT_R2 = 0.001
REGION_R2 = 0.3
# Instruments that may be more correlated than this get an LD matrix.
_NEGLIGIBLE_R2 = 0.01


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `harmonise` that concern variants."""

    p_threshold: float | None = None
    """Keep variants whose |z| gives a two-sided p below this. Default: 5e-8, or none for a list of instruments."""
    clump: bool = True
    clump_r2: float | None = None
    """Default: 0.001, or 0.3 within a region."""
    clump_kb: float = 10_000
    region: str | None = None
    """``CHROMOSOME:START-END``, for a cis analysis."""
    proxy_r2: float | None = 0.8
    """The least r-squared of a proxy; None for no proxies."""
    screen_p: float = 0.01
    same_strand: bool = False
    """All the files give alleles on one strand, so palindromic variants can be aligned by their letters."""

    def __post_init__(self) -> None:
        for name in "p_threshold", "clump_r2", "proxy_r2", "screen_p":
            value = getattr(self, name)
            if value is not None and not 0 < value <= 1:
                raise InputError(f"{name} is {value}; it must be above 0 and at most 1.")
        if not self.clump_kb > 0:
            raise InputError(f"clump_kb is {self.clump_kb}; it must be above 0.")

    @property
    def r2(self) -> float:
        """The r-squared at which a variant joins a clump."""
        return self.clump_r2 or (REGION_R2 if self.region else INDEPENDENT_R2)

    @property
    def correlated(self) -> bool:
        """Whether the instruments may be in LD."""
        return bool(self.region) or not self.clump or self.r2 > _NEGLIGIBLE_R2
