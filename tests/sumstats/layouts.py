"""One invented GWAS, and the ways in which programs would write it."""

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr

COMPLEMENT = str.maketrans("ACGT", "TGCA")
CASES, CONTROLS = 20_000, 80_000


def invent(count=24, seed=1, effect=0.5):
    """An exposure and an outcome for the same alleles. The variants are strong, far apart and not palindromic."""
    rng, row = np.random.default_rng(seed), np.arange(count)
    pairs = rng.choice(["AG", "GA", "CT", "TC", "AC", "CA", "GT", "TG"], count)
    exposure = pd.DataFrame(
        {
            "variant": [f"rs{101 + number}" for number in row],
            "chromosome": 1 + row % 22,
            "position": 1_000_000 + 20_000_000 * (row // 22) + row,
            "effect_allele": [pair[0] for pair in pairs],
            "other_allele": [pair[1] for pair in pairs],
            "eaf": np.round(0.5 + rng.choice([-1, 1], count) * rng.uniform(0.15, 0.4, count), 3),
            "beta": rng.choice([-1, 1], count) * rng.uniform(0.04, 0.08, count),
            "se": 0.005,
        }
    )
    return exposure, exposure.assign(beta=effect * exposure.beta + rng.normal(0, 0.008, count), se=0.008)


def recode(gwas, swap=False, flip=False):
    """The same associations, for the other allele or on the other strand."""
    effect, other = (
        np.where(swap, gwas[b], gwas[a])
        for a, b in (("effect_allele", "other_allele"), ("other_allele", "effect_allele"))
    )
    effect, other = (np.where(flip, [allele.translate(COMPLEMENT) for allele in x], x) for x in (effect, other))
    beta, eaf = np.where(swap, -gwas.beta, gwas.beta), np.where(swap, 1 - gwas.eaf, gwas.eaf)
    return gwas.assign(effect_allele=effect, other_allele=other, beta=beta, eaf=eaf)


# Each is a separator and NAME=value pairs, the values being those of `render`. A decoy must never be read.
LAYOUTS = {
    "ssf": "\t chromosome=chr base_pair_location=pos effect_allele=ea other_allele=oa beta=b standard_error=se "
    "effect_allele_frequency=f p_value=p variant_id=placed rsid=rs ref_allele=hash_na",
    "ssf odds ratios, no rsid": "\t chromosome=chr base_pair_location=pos effect_allele=ea other_allele=oa "
    "odds_ratio=or standard_error=se effect_allele_frequency=f neg_log_10_p_value=lp",
    "ssf hazard ratios, no se": "\t chromosome=chr base_pair_location=pos effect_allele=ea other_allele=oa "
    "hazard_ratio=or standard_error=hash_na effect_allele_frequency=hash_na p_value=p ci_lower=l95 ci_upper=u95",
    "catalog old": "\t hm_variant_id=placed hm_rsid=rs hm_chrom=chr hm_pos=pos hm_other_allele=oa hm_effect_allele=ea "
    "hm_beta=na hm_odds_ratio=or hm_ci_lower=l95 hm_ci_upper=u95 hm_effect_allele_frequency=f hm_code=eleven "
    "variant_id=rs p_value=p chromosome=chr base_pair_location=n effect_allele=oa other_allele=ea "
    "effect_allele_frequency=other_f odds_ratio=decoy beta=decoy standard_error=se n_cas=cases n_con=controls",
    "catalog new": "\t chromosome=chr base_pair_location=pos effect_allele=ea other_allele=oa beta=b standard_error=se "
    "effect_allele_frequency=f p_value=p rsid=rs rs_id=rs effects=na hm_code=eleven variant_id=placed",
    "vcf": "\t #CHROM=chr POS=pos ID=rs REF=oa ALT=ea QUAL=dot FILTER=pass INFO=dot FORMAT=format ieu-a-2=sample",
    "plink assoc": "  CHR=chr SNP=rs BP=pos A1=ea F_A=f F_U=f A2=oa CHISQ=decoy P=p OR=or",
    "plink logistic": "  CHR=chr SNP=rs BP=pos A1=ea TEST=add NMISS=n OR=or STAT=z P=p",
    "plink linear": "  CHR=chr SNP=rs BP=pos A1=ea TEST=add NMISS=n BETA=b SE=se L95=decoy U95=decoy STAT=z P=p",
    "plink2 logistic": "\t #CHROM=chr POS=pos ID=rs REF=ref ALT=alt A1=ea FIRTH?=no TEST=add OBS_CT=n OR=or "
    "LOG(OR)_SE=se Z_STAT=z P=p ERRCODE=dot",
    "plink2 linear": "\t #CHROM=chr POS=pos ID=rs REF=ref ALT=alt PROVISIONAL_REF?=no A1=ea OMITTED=oa A1_FREQ=f "
    "TEST=add OBS_CT=n BETA=b SE=se T_STAT=z LOG10_P=lp ERRCODE=dot",
    "regenie": "  CHROM=chr GENPOS=pos ID=rs ALLELE0=oa ALLELE1=ea A1FREQ=f INFO=decoy N=n TEST=add BETA=b SE=se "
    "CHISQ=decoy LOG10P=lp EXTRA=na",
    "regenie no-split": "  CHROM=chr GENPOS=pos ID=rs ALLELE0=oa ALLELE1=ea A1FREQ=f N=n TEST=add BETA.Y1=b SE.Y1=se "
    "LOG10P.Y1=lp",
    "saige": "\t CHR=prefixed POS=pos MarkerID=placed Allele1=oa Allele2=ea AC_Allele2=n AF_Allele2=f BETA=b SE=se "
    "Tstat=decoy var=decoy p.value=p p.value.NA=decoy AF_case=f AF_ctrl=f N_case=cases N_ctrl=controls",
    "bolt": "\t SNP=rs CHR=chr BP=pos GENPOS=decoy ALLELE1=ea ALLELE0=oa A1FREQ=f P_LINREG=decoy BETA=b SE=se "
    "P_BOLT_LMM_INF=p P_BOLT_LMM=p",
    "metal": "\t MarkerName=rs Allele1=lower_ea Allele2=lower_oa Freq1=f FreqSE=decoy Effect=b StdErr=se log(P)=log10p "
    "Direction=plus",
    "gcta ma": "  SNP=rs A1=ea A2=oa freq=f b=b se=se p=p N=n",
    "fastgwa": "\t CHR=chr SNP=rs POS=pos A1=ea A2=oa N=n AF1=f T=decoy SE_T=decoy P_noSPA=decoy BETA=b SE=se P=p "
    "CONVERGE=one",
    "mtcojo": "\t SNP=rs A1=ea A2=oa freq=f b=decoy se=decoy p=decoy N=n bC=b bC_se=se bC_pval=p",
    "finngen": "\t #chrom=chr pos=pos ref=oa alt=ea rsids=listed nearest_genes=empty pval=p mlogp=lp beta=b sebeta=se "
    "af_alt=f af_alt_cases=f af_alt_controls=f",
    "neale": "\t variant=placed minor_allele=minor minor_AF=maf low_confidence_variant=false n_complete_samples=n AC=n "
    "ytx=decoy beta=b se=se tstat=z pval=p",
    "pan-ukb": "\t chr=chr pos=pos ref=oa alt=ea af_EUR=f beta_EUR=b se_EUR=se neglog10_pval_EUR=lp "
    "low_confidence_EUR=false",
    "daner": "\t CHR=chr SNP=rs BP=pos A1=ea A2=oa FRQ_A_20000=f FRQ_U_80000=f INFO=decoy OR=or SE=se P=p ngt=one "
    "Direction=plus Neff=cases",
    "twosamplemr": "\t SNP=rs chr=chr pos=pos beta.outcome=b se.outcome=se samplesize.outcome=n pval.outcome=p "
    "eaf.outcome=f effect_allele.outcome=ea other_allele.outcome=oa outcome=title id.outcome=one mr_keep.outcome=true",
}
LOG_ODDS = {"ssf odds ratios, no rsid", "plink assoc", "plink logistic", "plink2 logistic", "saige", "fastgwa"}
LOG_ODDS |= {"finngen", "daner", "catalog old"}


def render(gwas, layout):
    """The frame that a program would write."""
    g = gwas.reset_index(drop=True)
    z, odd = g.beta / g.se, g.index % 2 == 1
    lp = -(log_ndtr(-z.abs()) + np.log(2)) / np.log(10)
    es, se, af = (column.map(repr) for column in (g.beta, g.se, g.eaf))
    full = es + ":" + se + ":" + lp.map(repr) + ":" + af + ":100000"
    values = {
        "rs": g.variant, "chr": g.chromosome, "pos": g.position, "ea": g.effect_allele, "oa": g.other_allele,
        "f": g.eaf, "other_f": 1 - g.eaf, "b": g.beta, "se": g.se, "z": z, "p": 2 * ndtr(-z.abs()), "lp": lp,
        "log10p": -lp, "or": np.exp(g.beta), "l95": np.exp(g.beta - 1.959964 * g.se),
        "u95": np.exp(g.beta + 1.959964 * g.se), "prefixed": "chr" + g.chromosome.astype(str),
        "placed": g[["chromosome", "position", "other_allele", "effect_allele"]].astype(str).agg(":".join, axis=1),
        "ref": g.effect_allele.where(odd, g.other_allele), "alt": g.other_allele.where(odd, g.effect_allele),
        "lower_ea": g.effect_allele.str.lower(), "lower_oa": g.other_allele.str.lower(),
        "listed": ("rs9" + g.variant.str[2:] + "0000," + g.variant).where(odd, g.variant).mask(g.index == 4, ""),
        "minor": g.effect_allele.where(g.eaf < 0.5, g.other_allele), "maf": np.minimum(g.eaf, 1 - g.eaf),
        "format": np.where(odd, "ES:SE:LP:AF:SS:ID", "AF:SE:ES:LP:NS"),
        "sample": full.where(odd, af + ":" + se + ":" + es + ":."),
        "n": CASES + CONTROLS, "cases": CASES, "controls": CONTROLS, "decoy": 0.77, "one": 1, "eleven": 11, "na": "NA",
        "hash_na": "#NA", "dot": ".", "pass": "PASS", "add": "ADD", "no": "N", "plus": "++-", "empty": "",
        "false": "false", "true": "TRUE", "title": "Heart disease || id:1",
    }  # fmt: skip
    return pd.DataFrame({name: values[key] for name, key in (pair.split("=") for pair in LAYOUTS[layout].split())})


def text(gwas, layout):
    """The file's content. PLINK 1.9 pads with spaces, and a VCF has lines above its header."""
    frame = render(gwas, layout)
    if layout.startswith("plink "):
        return "".join(" " + "   ".join(map(str, row)) + " \n" for row in [frame.columns, *frame.to_numpy(object)])
    preamble = "##fileformat=VCFv4.2\n" + "##contig=<ID=1>\n" * 300 + "##SAMPLE=<ID=ieu-a-2,TotalControls=100000>\n"
    return preamble * (layout == "vcf") + frame.to_csv(sep=LAYOUTS[layout][0], index=False)
