"""The layouts of GWAS files, as data. Column names are spelled as `column_key` gives them.

A `Format` whose whole signature is in the header gives roles to names that `bayesmr.sumstats.columns` can't.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

# MungeSumstats starts its output so, keeps the source's other columns, and makes A2 the effect allele.
MUNGED_START = ("snp", "chr", "bp", "a1", "a2")


@dataclass(frozen=True)
class Flag:
    """A column by which the file's maker disowns a row."""

    column: str
    values: str
    """A regular expression for the lower-case values that reject a row or, with ``keep``, those that don't."""
    reason: str
    keep: bool = False


@dataclass(frozen=True)
class Format:
    """One program's or consortium's layout."""

    name: str
    signature: str
    """Regular expressions, each of which must match a column."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """Regular expressions, which replace the common names for these roles."""
    flags: tuple[Flag, ...] = ()
    log_odds_if: str = ""
    """A column that only a logistic model writes."""
    linear: bool = False
    """The model is linear even for a 0/1 trait."""
    alleles_in_name: bool = False
    """Variants are named chromosome:position:other:effect."""


NOT_ADDITIVE = "a covariate's or non-additive term"
_ADDITIVE = Flag("test", "add", NOT_ADDITIVE, keep=True)
_UNHARMONISED = Flag("hm_code", "9|1[4-9]", "the GWAS Catalog could not harmonise it")
_NOT_KEPT = Flag("mr_keep", "f|false|0", "mr_keep is false")
_A1 = {"effect_allele": "a1", "other_allele": "a2"}
_ALT = {"effect_allele": "alt", "other_allele": "ref"}
_ALLELE1 = {"effect_allele": "allele1", "other_allele": "allele0", "eaf": "a1freq"}

# The first whose signature fits is taken.
FORMATS = (
    Format(
        "GWAS Catalog (hm_ columns)",
        "hm_effect_allele hm_other_allele",
        {
            "variant": "hm_rsid hm_variant_id",
            "chromosome": "hm_chrom",
            "position": "hm_pos",
            "effect_allele": "hm_effect_allele",
            "other_allele": "hm_other_allele",
            "eaf": "hm_effect_allele_frequency",
            "beta": "hm_beta",
            "odds_ratio": "hm_odds_ratio",
            "hazard_ratio": "hm_hazard_ratio",
            "lower": "hm_ci_lower",
            "upper": "hm_ci_upper",
        },
        (_UNHARMONISED,),
    ),
    Format("GWAS-SSF", "chromosome base_pair_location effect_allele other_allele", flags=(_UNHARMONISED,)),
    Format(
        "GWAS-VCF",
        "chrom pos id ref alt qual filter info format",
        _ALT | {"variant": "id", "beta": "es", "eaf": "af", "minus_log10_p": "lp", "n": "ss ns", "z": "ez"},
        (Flag("filter", r"pass|\.|", "failed the VCF's FILTER", keep=True),),
    ),
    Format(
        "PLINK 2",
        "id a1 test obs_ct",
        {
            "variant": "id",
            "effect_allele": "a1",
            "other_allele": "omitted ax",
            "ref": "ref",
            "alt": "alt",
            "eaf": "a1_freq",
            "z": "z_stat t_stat",
            "n": "obs_ct",
        },
        (_ADDITIVE, Flag("errcode", r"\.|", "PLINK's fit failed (ERRCODE)", keep=True)),
        log_odds_if="z_stat|firth",
    ),
    Format("PLINK 1.9 regression", "chr snp bp a1 test nmiss stat", _A1 | {"z": "stat", "n": "nmiss"}, (_ADDITIVE,)),
    Format("PLINK 1.9 --assoc", "chr snp bp a1 f_a f_u a2 or", _A1 | {"eaf": "f_u"}),
    Format("PLINK 1.9 .qassoc", "chr snp bp nmiss beta se r2 t", {"n": "nmiss"}),
    Format("PLINK 1.9 .frq", "chr snp a1 a2 maf nchrobs", _A1 | {"eaf": "maf"}),
    Format("PLINK .bim", "chr snp cm bp bim_allele1 bim_allele2", {"ref": "bim_allele2", "alt": "bim_allele1"}),
    Format(
        "REGENIE",
        "chrom genpos id allele0 allele1 test",
        _ALLELE1 | {"variant": "id", "position": "genpos"},
        (
            Flag("test", "add(-(wgr|condtl)[a-z-]*)?", NOT_ADDITIVE, keep=True),
            Flag("extra", ".*test_fail.*", "REGENIE's correction failed (TEST_FAIL)"),
        ),
        log_odds_if="n_cases",
    ),
    Format(
        "BOLT-LMM",
        "snp chr bp allele1 allele0 a1freq p_bolt_lmm(_inf)?",
        _ALLELE1 | {"p": "p_bolt_lmm_inf p_bolt_lmm"},  # BETA and SE come from the infinitesimal model.
        linear=True,
    ),
    Format(
        "SAIGE",
        "allele1 allele2 af_allele2 ac_allele2|tstat",
        {"variant": "rsid markerid snpid", "effect_allele": "allele2", "other_allele": "allele1", "eaf": "af_allele2"},
        log_odds_if="p_value_na|af_cases?",
    ),
    Format(
        "METAL",
        "markername allele1 allele2 stderr|zscore direction|freqse|p_value|log_p",
        {
            "effect_allele": "allele1",
            "other_allele": "allele2",
            "eaf": "freq1",
            "log10_p": "log_p",
            "n": "n totalsamplesize weight",
        },
    ),
    Format(
        "fastGWA",
        "chr snp pos a1 a2 n af1 beta se",
        _A1 | {"eaf": "af1"},
        (Flag("converge", "0", "fastGWA's correction did not converge"),),
        log_odds_if="p_nospa",
    ),
    Format(
        "GCTA mtCOJO",
        "snp a1 a2 freq b se p n bc bc_se",
        _A1 | {"eaf": "freq", "beta": "bc", "se": "bc_se", "p": "bc_pval"},
    ),
    Format("GCTA .ma", "snp a1 a2 freq b se p n", _A1 | {"eaf": "freq"}),
    Format(
        "PGC daner",
        r"chr snp bp a1 a2 frq_a_\d+ frq_u_\d+ or se",
        _A1 | {"eaf": r"frq_u_\d+", "case_frequency": r"frq_a_\d+"},
    ),
    Format("FinnGen", "chrom pos ref alt rsids sebeta", _ALT | {"eaf": "af_alt"}, log_odds_if="(af_alt|maf)_cases"),
    Format(
        "Neale lab UK Biobank",
        "variant minor_allele minor_af n_complete_samples beta se",
        {"n": "n_complete_samples", "expected_case_minor_count": "expected_case_minor_ac"},
        (Flag("low_confidence_variant", "true", "marked low confidence"),),
        linear=True,
        alleles_in_name=True,
    ),
    Format(
        "Pan-UK Biobank",
        r"chr pos ref alt beta_\w+ (neglog10_)?pval_(meta|meta_hq|afr|amr|csa|eas|eur|mid)",
        # Older files' pval columns hold p or its natural logarithm, under the same name.
        _ALT | {"eaf": "af af_controls", "p": ""},
        (Flag("low_confidence", "true", "marked low confidence"),),
        log_odds_if=r"af_cases_\w+",
    ),
    Format("TwoSampleMR", "snp beta_(exposure|outcome)", flags=(_NOT_KEPT,)),
    Format("bayesmr scan", "variant effect_allele eaf beta se n fit", log_odds_if="n_cases"),
    Format("named columns", "", flags=(_NOT_KEPT,), log_odds_if="log_?or|log_odds"),
)
