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
    "gtex": "\t gene_id=gene variant_id=gtex tss_distance=one ma_samples=one ma_count=one maf=maf pval_nominal=p "
    "slope=b slope_se=se",
    "eqtl catalogue": "\t molecular_trait_id=gene chromosome=chr position=pos ref=oa alt=ea variant=gtex "
    "ma_samples=one maf=maf pvalue=p beta=b se=se type=pass ac=ac an=an r2=decoy gene_id=gene rsid=rs",
    "ukb-ppp": "  CHROM=chr GENPOS=other_pos ID=ppp ALLELE0=oa ALLELE1=ea A1FREQ=f INFO=decoy N=n TEST=add BETA=b "
    "SE=se CHISQ=decoy LOG10P=lp EXTRA=na",
    "decode": "\t Chrom=prefixed Pos=pos Name=placed rsids=rs effectAllele=ea otherAllele=oa Beta=b Pval=p "
    "minus_log10_pval=lp SE=se N=n ImpMAF=maf",
    "giant 2014": "\t MarkerName=rs Allele1=ea Allele2=oa Freq.Allele1.HapMapCEU=f b=b SE=se p=p N=n",
    "giant 2015": "\t SNP=rs A1=ea A2=oa Freq1.Hapmap=f b=b se=se p=p N=n",
    "giant 2018": "\t CHR=chr POS=pos SNP=rs Tested_Allele=ea Other_Allele=oa Freq_Tested_Allele_in_HRS=f BETA=b SE=se "
    "P=p N=n",
    "glgc 2013": "\t SNP_hg18=na SNP_hg19=site rsid=rs A1=lower_ea A2=lower_oa beta=b se=se N=n P-value=p "
    "Freq.A1.1000G.EUR=f",
    "glgc 2021": "\t rsID=rs CHROM=chr POS_b37=pos REF=oa ALT=ea N=n N_studies=eleven POOLED_ALT_AF=f EFFECT_SIZE=b "
    "SE=se pvalue_neg_log10=lp pvalue=p",
    "cardiogram 2011": "\t SNP=rs chr_pos_(b36)=na reference_allele=ea other_allele=oa ref_allele_frequency=f pvalue=p "
    "het_pvalue=decoy log_odds=b log_odds_se=se N_case=cases N_control=controls model=pass",
    "cardiogram 2015": "\t markername=rs chr=chr bp_hg19=pos effect_allele=ea noneffect_allele=oa effect_allele_freq=f "
    "median_info=decoy model=pass beta=b se_dgc=se p_dgc=p het_pvalue=decoy n_studies=eleven",
    "diagram": "\t Chr:Position=site Allele1=ea Allele2=oa Effect=b StdErr=se P-value=p TotalSampleSize=n",
    "mvp": "\t SNP_ID=rs chrom=chr pos=pos ref=ref alt=alt ea=ea af=f num_samples=n or=or ci=ci pval=p r2=decoy",
    "biobank japan": "\t SNP=rs CHR=chr POS=pos REF=oa ALT=ea Frq=f Rsq=decoy BETA=b SE=se P=p LOG10P=lp N=n",
    "gbmi": "\t #CHR=chr POS=pos REF=oa ALT=ea rsid=rs all_meta_AF=f inv_var_meta_beta=b inv_var_meta_sebeta=se "
    "inv_var_meta_p=p inv_var_het_p=decoy direction=plus N_case=cases N_ctrl=controls n_dataset=eleven",
    "covid hgi": "\t #CHR=chr POS=pos REF=oa ALT=ea SNP=placed all_meta_N=eleven all_inv_var_meta_beta=b "
    "all_inv_var_meta_sebeta=se all_inv_var_meta_p=p all_inv_var_meta_cases=cases all_inv_var_meta_controls=controls "
    "all_meta_AF=f rsid=rs",
    "snptest": "  alternate_ids=dot rsid=rs chromosome=chr position=pos alleleA=oa alleleB=ea all_total=n all_maf=maf "
    "all_OR=decoy frequentist_add_pvalue=p frequentist_add_beta_1=b frequentist_add_se_1=se comment=na",
    "gemma": "\t chr=chr rs=rs ps=pos n_miss=one allele1=ea allele0=oa af=f beta=b se=se logl_H1=decoy p_wald=p",
    "epacts": "\t #CHROM=chr BEGIN=pos END=pos MARKER_ID=epacts NS=n AC=ac CALLRATE=one MAF=maf PVALUE=p BETA=b "
    "SEBETA=se TSTAT=z R2=decoy",
    "mtag": "\t SNP=rs CHR=chr BP=pos A1=ea A2=oa Z=decoy N=n FRQ=f mtag_beta=b mtag_se=se mtag_z=z mtag_pval=p",
    "regenie htp": "\t Name=rs Chr=chr Pos=pos Ref=oa Alt=ea Trait=gene Cohort=pass Model=add Effect=or LCI_Effect=l95 "
    "UCI_Effect=u95 Pval=p AAF=f Num_Cases=cases Num_Controls=controls Info=dot",
    "paper": "\t SNP=rs EA/OA=pair EAF=f OR_(95%_CI)=or_and_ci P=typed_p",
    "unsigned": "\t SNP=rs EA=ea OA=oa beta=size beta_direction=way SE=se",
}
LOG_ODDS = {"ssf odds ratios, no rsid", "plink assoc", "plink logistic", "plink2 logistic", "saige", "fastgwa"}
LOG_ODDS |= {"finngen", "daner", "catalog old"}
LOG_ODDS |= {
    "cardiogram 2011",
    "cardiogram 2015",
    "diagram",
    "mvp",
    "gbmi",
    "covid hgi",
    "snptest",
    "regenie htp",
    "paper",
}


def render(gwas, layout):
    """The frame that a program would write."""
    g = gwas.reset_index(drop=True)
    z, odd = g.beta / g.se, g.index % 2 == 1
    lp = -(log_ndtr(-z.abs()) + np.log(2)) / np.log(10)
    es, se, af = (column.map(repr) for column in (g.beta, g.se, g.eaf))
    full = es + ":" + se + ":" + lp.map(repr) + ":" + af + ":100000"
    site = g.chromosome.astype(str) + ":" + g.position.astype(str)
    low, ratio, high = (np.exp(g.beta + k * g.se).map("{:.15f}".format) for k in (-1.959964, 0, 1.959964))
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
        "gene": "ENSG1", "site": site, "ac": 200_000 * g.eaf, "an": 200_000, "other_pos": g.position + 700,
        "gtex": "chr" + site.str.replace(":", "_") + "_" + g.other_allele + "_" + g.effect_allele + "_b38",
        "ppp": site + ":" + g.other_allele + ":" + g.effect_allele + ":imp:v1", "ci": low + "," + high,
        "epacts": site + "_" + g.other_allele + "/" + g.effect_allele, "pair": g.effect_allele + "/" + g.other_allele,
        "or_and_ci": ratio + " (" + low + "\u2013" + high + ")", "typed_p": "<0.05 (adjusted)", "size": g.beta.abs(),
        "way": np.where(g.beta < 0, "decrease", "increase"),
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
