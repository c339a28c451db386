"""Numbers as people read them."""

import math


def figure(value: float, digits: int = 3) -> str:
    """A number to three significant digits, for people to read."""
    if not math.isfinite(value):
        return "NA" if math.isnan(value) else f"{value:g}"
    if value == 0 or 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".removesuffix(".")
