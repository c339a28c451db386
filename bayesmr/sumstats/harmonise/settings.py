"""How instruments are chosen and aligned."""

from dataclasses import dataclass

from bayesmr.errors import InputError

INDEPENDENT_R2 = 0.001
REGION_R2 = 0.3
CLUMP_KB = 10_000
PROXY_R2 = 0.8
SCREEN_P = 0.01
# Instruments that may be more correlated than this get an LD matrix.
_NEGLIGIBLE_R2 = 0.01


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
