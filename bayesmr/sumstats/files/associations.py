"""A file's cells as associations: one frame, whatever the layout.

Its columns are variant, chromosome, position, effect_allele, other_allele, eaf, beta, se, n, log_p, trait, line and
problem. Unknown text is ``""`` and unknown numbers NaN; ``problem`` says why a row can't be used.
"""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtri

from bayesmr.arrays import Floats, Mask, Texts
from bayesmr.sumstats.columns import ESTIMATES
from bayesmr.sumstats.estimates import z_from_log_p
from bayesmr.sumstats.files.formats import Flag
from bayesmr.sumstats.files.layout import Layout
from bayesmr.sumstats.files.stream import Cells
from bayesmr.sumstats.variants.alleles import allele_text
from bayesmr.sumstats.variants.names import chromosome_names, name_parts
from bayesmr.tables.numbers import missing_codes, without_codes
from bayesmr.tables.table import column_key

_LAST_POSITION = 2**40
NO_ESTIMATE = "no usable estimate or standard error"


def associations(cells: Cells, layout: Layout) -> pd.DataFrame:
    """Convert and check every row."""
    beta, se = estimates(cells, layout)
    effect, other = _alleles(cells, layout)
    problem = np.where(np.isnan(beta), NO_ESTIMATE, "").astype(object)
    for column, flag in layout.flags.items():
        problem[rejected(cells, column, flag)] = flag.reason
    columns = {
        "variant": _text(cells, layout, "variant"),
        "chromosome": chromosomes(cells, layout),
        "position": positions(cells, layout),
        "effect_allele": effect,
        "other_allele": other,
        "eaf": _frequencies(cells, layout, effect),
        "beta": beta,
        "se": se,
        "n": _sample_sizes(cells, layout),
        "log_p": _log_p(cells, layout),
        "trait": _text(cells, layout, "trait"),
        "line": cells.lines,
        "problem": problem,
    }
    return pd.DataFrame({name: pd.array(x, dtype="str") if x.dtype == object else x for name, x in columns.items()})


def rejected(cells: Cells, column: str, flag: Flag) -> Mask:
    """The rows that a flag disowns."""
    coded = cells.strings(column).dictionary_encode()
    listed = [bool(re.fullmatch(flag.values, text.strip().lower())) for text in coded.dictionary.to_pylist()]
    return np.array(listed, dtype=bool)[coded.indices.to_numpy()] != flag.keep


def estimates(cells: Cells, layout: Layout) -> tuple[Floats, Floats]:
    """Effects, with ratios as their logarithms, and standard errors; both NaN where either is unusable."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if layout.gwas.from_z:
            z, frequency = _numbers(cells, layout, "z"), _numbers(cells, layout, layout.first("eaf") or "maf")
            se = 1 / np.sqrt(2 * frequency * (1 - frequency) * (_sample_sizes(cells, layout) + z**2))
            beta = z * se
        else:
            beta, se = _reported_estimates(cells, layout)
        usable = np.isfinite(beta / se) & np.isfinite(se) & (se > 0)
    return np.where(usable, beta, np.nan), np.where(usable, se, np.nan)


def _reported_estimates(cells: Cells, layout: Layout) -> tuple[Floats, Floats]:
    """Some files have columns for several kinds of estimate or precision and fill only one."""
    beta, ratio = _numbers(cells, layout, "beta"), np.zeros(len(cells), dtype=bool)
    for role in ESTIMATES[1:]:
        if role in layout.columns:
            values, empty = _numbers(cells, layout, role), np.isnan(beta)
            _refuse(cells, layout, role, empty & (values < 0), "can't be a ratio. If it is a log, map it as beta.")
            beta, ratio = np.where(empty, np.log(values), beta), ratio | empty
    se = _numbers(cells, layout, "se")
    lacking = np.isnan(se) & ~np.isnan(beta)
    if lacking.any():
        se = se.copy()
        se[lacking] = _implied_errors(cells.rows(lacking), layout, beta[lacking], ratio[lacking])
    return beta, se


def _implied_errors(cells: Cells, layout: Layout, beta: Floats, ratio: Mask) -> Floats:
    """From the 95% interval, or else from z, or else from p."""
    lower, upper = (_numbers(cells, layout, role) for role in ("lower", "upper"))
    ratio = ratio | ((lower > 0) & (lower > beta) & (np.log(lower) <= beta))
    se = np.where(ratio, np.log(upper / lower), upper - lower) / (2 * ndtri(0.975))
    se = np.where(np.isnan(se), np.abs(beta / _numbers(cells, layout, "z")), se)
    return np.where(np.isnan(se), np.abs(beta) / z_from_log_p(_log_p(cells, layout)), se)


def _log_p(cells: Cells, layout: Layout) -> Floats:
    if role := layout.first("minus_log10_p", "log10_p"):
        return -np.abs(_numbers(cells, layout, role)) * np.log(10)
    p = _numbers(cells, layout, "p")
    log_p = np.log(p, out=np.full(len(p), np.nan), where=(p > 0) & (p <= 1))
    if (underflow := p == 0).any():  # Text such as 1e-400 holds more than a double can.
        parts = pd.Series(_text(cells.rows(underflow), layout, "p")).str.extract(r"^([1-9][0-9.]*)[eE](-[0-9]+)$")
        log_p[underflow] = np.log(parts[0].astype(float)) + np.log(10) * parts[1].astype(float)
    return log_p


def names(cells: Cells, layout: Layout) -> pa.Array | None:
    """The variants' names, if the file has any."""
    return cells.strings(layout.columns["variant"]) if "variant" in layout.columns else None


def chromosomes(cells: Cells, layout: Layout) -> Texts:
    """From their column, or else from names like ``1:100:A:G``."""
    if layout.first("chromosome") and layout.first("position"):
        return chromosome_names(cells.strings(layout.columns["chromosome"]))
    return chromosome_names(name_parts(names(cells, layout))["chromosome"])


def positions(cells: Cells, layout: Layout) -> Floats:
    """From their column, or else from names like ``1:100:A:G``."""
    if layout.first("chromosome") and layout.first("position"):
        values = _numbers(cells, layout, "position")
        _refuse(cells, layout, "position", np.abs(values) > _LAST_POSITION, "is not a position in base pairs.")
    else:
        text = name_parts(names(cells, layout))["position"]
        values = pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where((values > 0) & (values <= _LAST_POSITION), np.rint(values), np.nan)


def _alleles(cells: Cells, layout: Layout) -> tuple[Texts, Texts]:
    effect, other, ref, alt = (_allele(cells, layout, role) for role in ("effect_allele", "other_allele", "ref", "alt"))
    if layout.format.alleles_in_name and not layout.first("effect_allele"):
        parts = name_parts(names(cells, layout))
        other, effect = (pc.ascii_upper(parts[key]).to_numpy(zero_copy_only=False) for key in ("first", "second"))
    elif not layout.first("effect_allele"):
        effect = alt
    return effect, np.where(other != "", other, np.where(effect == ref, alt, ref))


def _allele(cells: Cells, layout: Layout, role: str) -> Texts:
    return allele_text(_text(cells, layout, role))


def _frequencies(cells: Cells, layout: Layout, effect: Texts) -> Floats:
    """A minor allele frequency is used only where the file says which allele is the minor one."""
    role = "maf" if not layout.first("eaf") and layout.first("minor_allele") else "eaf"
    values = _numbers(cells, layout, role)
    remedy = f"is not a frequency from 0 to 1. Correct it, or ignore the column by mapping {role} to nothing."
    _refuse(cells, layout, role, (values < 0) | (values > 1), remedy)
    if role == "eaf":
        return values
    minor = _allele(cells, layout, "minor_allele")
    return np.where(minor == effect, values, np.where(minor == "", np.nan, 1 - values))


def _sample_sizes(cells: Cells, layout: Layout) -> Floats:
    n = _numbers(cells, layout, "n")
    n = np.where(n > 2, n, _numbers(cells, layout, "cases") + _numbers(cells, layout, "controls"))
    return np.where(n > 2, n, layout.gwas.sample_size or _stated_sample_size(layout))


def _stated_sample_size(layout: Layout) -> float:
    """daner files count people in their column names, and VCFs above the header."""
    if "case_frequency" in layout.columns:
        counted = re.findall(r"frq_[au]_(\d+)", " ".join(map(column_key, layout.stream.header)))
        return float(sum(map(int, counted)))
    for line in layout.stream.preamble.splitlines():
        if (sample := re.match(r"##SAMPLE=<ID=([^,>]+)", line)) and column_key(sample[1]) == layout.trait:
            return float(sum(map(int, re.findall(r"Total(?:Cases|Controls)=(\d+)", line)))) or np.nan
    return np.nan


def holds_log_odds(cells: Cells, layout: Layout) -> bool:
    """Whether the file shows that its effects are log odds ratios."""
    return layout.logistic or bool((_numbers(cells, layout, "odds_ratio") > 0).any())


def case_fraction(cells: Cells, layout: Layout) -> float | None:
    """The share of cases, where the file shows that it holds a linear model of a 0/1 trait."""
    expected, maf, n = (_numbers(cells, layout, role) for role in ("expected_case_minor_count", "maf", "n"))
    known = (expected > 0) & (maf > 0) & (n > 0)
    return float(np.median(expected[known] / (2 * maf[known] * n[known]))) if known.any() else None


def _numbers(cells: Cells, layout: Layout, role: str) -> Floats:
    if role not in layout.columns:
        return np.full(len(cells), np.nan)
    values = cells.numbers(layout.columns[role], whole=role in ("position", "n", "cases", "controls"))
    return without_codes(values, missing_codes(layout.gwas.missing))


def _text(cells: Cells, layout: Layout, role: str) -> Texts:
    return cells.text(layout.columns[role]) if role in layout.columns else np.full(len(cells), "", dtype=object)


def _refuse(cells: Cells, layout: Layout, role: str, bad: Mask, problem: str) -> None:
    if bad.any():
        cells.refuse(layout.columns[role], bad, problem)
