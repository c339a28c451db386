"""The one vocabulary of column names, for GWAS files and harmonised tables alike.

A column's *role* is what it holds. The names here mean the same wherever they are found. ``A1``, ``Allele1`` and
``ALT`` don't, so only a known layout (`bayesmr.sumstats.files.formats`) or the user gives them a role. Names are
spelled as `column_key` gives them.
"""

from collections.abc import Iterable
from functools import lru_cache

from bayesmr.tables.table import column_key

# Best first.
NAMES = {
    "variant": "rsid rs_id rsids rs_number snp snps variant variant_id markername marker_name markerid marker snpid "
    "snp_id",
    "chromosome": "chromosome chr chrom chr_name",
    "position": "base_pair_location position pos bp chr_position",
    "effect_allele": "effect_allele effectallele ea tested_allele coded_allele",
    "other_allele": "other_allele otherallele non_effect_allele noneffect_allele nea oa non_coded_allele "
    "noncoded_allele",
    "eaf": "eaf effect_allele_frequency effect_allele_freq freq_effect_allele freq_tested_allele "
    "coded_allele_frequency coded_allele_freq",
    "minor_allele": "minor_allele",
    "maf": "maf minor_af minor_allele_frequency",
    "beta": "beta b effect effect_size estimate log_or logor log_odds",
    "odds_ratio": "odds_ratio or",
    "hazard_ratio": "hazard_ratio hr",
    "se": "se standard_error stderr std_err std_error sebeta se_beta log_or_se",
    "lower": "ci_lower l95",
    "upper": "ci_upper u95",
    "z": "z z_score zscore z_stat",
    "minus_log10_p": "neg_log_10_p_value neglog10_pval neg_log10_p mlogp log10_p log10p",
    "p": "p_value p pval pvalue p_val",
    "n": "n samplesize sample_size n_total total_n n_samples",
    "cases": "n_cases n_case ncases ncase n_cas nca",
    "controls": "n_controls n_control ncontrols ncontrol n_con nco n_ctrl",
    "trait": "id_exposure id_outcome trait phenotype phenotype_id molecular_trait_id",
}
ESTIMATES = ("beta", "odds_ratio", "hazard_ratio")
# Pairs of allele columns whose names don't say which is the effect allele.
AMBIGUOUS_PAIRS = (("a1", "a2"), ("allele1", "allele2"), ("allele1", "allele0"), ("a1", "a0"), ("alt", "ref"))
# The R package MendelianRandomization's.
_SHORT_NAMES = {"beta_exposure": "bx", "se_exposure": "bxse", "beta_outcome": "by", "se_outcome": "byse"}


def of_trait(names: Iterable[str], trait: str) -> list[str]:
    """Each name as one trait's own: ``beta_ldl`` and ``ldl_beta``."""
    own = [spelling for name in names for spelling in (f"{name}_{trait}", f"{trait}_{name}")]
    return own + [_SHORT_NAMES[name] for name in own if name in _SHORT_NAMES]


@lru_cache(maxsize=1024)
def column_names(role: str, trait: str | None = None) -> tuple[str, ...]:
    """The names of a role's column, or of a trait's own column for it."""
    names = NAMES[role].split()
    return tuple(of_trait(names, trait) if trait else names)


def traits_with(header: Iterable[str], names: Iterable[str]) -> list[str]:
    """The traits that have a column of their own under any of ``names``."""
    affixes, traits = sorted(names, key=len, reverse=True), []
    spelled_out = {short: name for name, short in _SHORT_NAMES.items()}
    for key in (spelled_out.get(key, key) for key in map(column_key, header)):
        found = [key.removeprefix(f"{name}_") for name in affixes] + [key.removesuffix(f"_{name}") for name in affixes]
        traits += [trait for trait in found if trait != key and key not in affixes][:1]
    return list(dict.fromkeys(traits))
