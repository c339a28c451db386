"""A methods paragraph with its citations, and how to repeat the run."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmr.errors import counted, listing
from bayesmr.inference.results import Posterior, Result
from bayesmr.report.blocks import Section, grid

_REFERENCES = {
    "Burgess et al. 2013": (
        "Burgess S, Butterworth A, Thompson SG (2013). Mendelian randomization analysis with multiple genetic "
        "variants using summarized data. Genet Epidemiol 37:658-665."
    ),
    "Lee et al. 2011": (
        "Lee SH, Wray NR, Goddard ME, Visscher PM (2011). Estimating missing heritability for disease from "
        "genome-wide association studies. Am J Hum Genet 88:294-305."
    ),
    "Golan et al. 2014": (
        "Golan D, Lander ES, Rosset S (2014). Measuring missing heritability: inferring the contribution of "
        "common variants. Proc Natl Acad Sci USA 111:E5272-E5281."
    ),
    "Abril-Pla et al. 2023": (
        "Abril-Pla O et al. (2023). PyMC: a modern, and comprehensive probabilistic programming framework in "
        "Python. PeerJ Comput Sci 9:e1516."
    ),
    "Hoffman and Gelman 2014": "Hoffman MD, Gelman A (2014). The No-U-Turn sampler. J Mach Learn Res 15:1593-1623.",
    "Vehtari et al. 2021": (
        "Vehtari A et al. (2021). Rank-normalization, folding, and localization: an improved R-hat for assessing "
        "convergence of MCMC. Bayesian Anal 16:667-718."
    ),
    "Vehtari et al. 2024": (
        "Vehtari A et al. (2024). Pareto smoothed importance sampling. J Mach Learn Res 25(72):1-58."
    ),
}
_PLEIOTROPY = {
    "none": "Variants were assumed to have no direct effect on the outcome.",
    "balanced": "Variants were allowed direct effects on the outcome that average zero.",
    "robust": "Every variant was allowed a small direct effect on the outcome, and a minority to be invalid, with a "
    "slope and scatter of their own.",
}
_MODELS = {"mr": "MRModel", "meta": "MultiStudyModel", "multivariable": "MultivariableModel"}


def methods_section(fit: Result) -> Section:
    text = " ".join([*(_mr(fit) if fit.kind in _MODELS else _heritability(fit)), _inference(fit)])
    return Section("Methods", [text], references=[full for short, full in _REFERENCES.items() if short in text])


def repeating_section(fit: Result) -> Section:
    tables = []
    if isinstance(fit, Posterior):
        tables.append(
            grid(
                "Priors",
                "",
                pd.DataFrame(
                    [(name, str(prior)) for name, prior in fit.priors.items()], columns=["parameter", "prior"]
                ),
            )
        )
    if fit.input_hashes:
        tables.append(
            grid("Input files", "", pd.DataFrame(list(fit.input_hashes.items()), columns=["file", "SHA-256"]))
        )
    code = [fit.details["command"]] if "command" in fit.details else []
    if fit.kind in _MODELS:
        settings = "".join(
            f", {name}={fit.details[name]!r}"
            for name in ("pleiotropy", "fixed_effect", "fixed_exposure")
            if name in fit.details
        )
        call = f"{settings}).mle()"
        if isinstance(fit, Posterior):
            asked = {"random_seed": fit.seed} | fit.draws.settings["asked"]
            call = f"{settings}, priors=fit.priors).sample({', '.join(f'{k}={v!r}' for k, v in asked.items())})"
        code.append(
            'import bayesmr as bmr\nfit = bmr.load("fit.nc")  # written by --save or fit.save\n'
            f"again = bmr.{_MODELS[fit.kind]}(fit.data{call}"
        )
    elif not code:
        code.append(
            "# Build the model from the inputs below, "
            f"then:\nmodel.{f'sample(random_seed={fit.seed})' if isinstance(fit, Posterior) else 'mle()'}"
        )
    versions = listing((f"{name} {version}" for name, version in fit.versions.items()), 20)
    return Section(
        "Repeating this analysis",
        [f"The same inputs, settings and versions give the same numbers. Versions: {versions}."],
        [],
        tables,
        "\n\n".join(code),
    )


def _mr(fit: Any) -> list[str]:
    variants = counted(fit.n, "genetic variant")
    if fit.kind == "meta":
        effects = (
            "one causal effect" if fit.details["fixed_effect"] else "a normally distributed causal effect in each study"
        )
        exposure = (
            "were the same in all studies"
            if fit.details["fixed_exposure"] or len(fit.data.studies) == 1
            else "varied between studies"
        )
        return [
            f"We combined summary data on {variants} from {counted(len(fit.data.studies), 'study', 'studies')} in the "
            f"hierarchical model of Burgess et al. 2013 (eq. 6), with {effects}. Associations with the exposure "
            f"{exposure}.",
            _PLEIOTROPY[fit.details["pleiotropy"]],
        ]
    sentences = [
        "We estimated the causal effect of "
        f"{listing(fit.data.exposures, 12) if fit.kind != 'mr' else fit.scale.exposure} on "
        f"{fit.data.scale.outcome} from summary data on {variants}, by the likelihood of Burgess et al. 2013 "
        "(eq. 3), which allows for error in the associations with both traits.",
        _PLEIOTROPY[fit.details["pleiotropy"]],
    ]
    if fit.kind == "mr":
        sentences.append(f"The correlation between the two estimates' errors was set to {fit.data.rho.mean():.3g}.")
        sentences += ["Linkage disequilibrium was allowed for with a signed correlation matrix."] * (
            fit.data.ld is not None
        )
    elif (pairs := np.array(fit.details["error_correlation"])[np.tril_indices(len(fit.data.exposures) + 1, -1)]).any():
        sentences.append(f"Correlations between the traits' errors ranged from {pairs.min():.3g} to {pairs.max():.3g}.")
    if threshold := fit.details.get("threshold"):
        sentences.append(
            f"Against winner's curse, the likelihood was conditioned on |z| > {threshold:.2f} for the exposure."
        )
    return sentences


def _heritability(fit: Result) -> list[str]:
    details, people = fit.details, counted(fit.n, "person", "people")
    if fit.kind == "genetic_correlation":
        return [
            f"We estimated the genetic correlation of {' and '.join(details['traits'])} in {people}, with a "
            "bivariate form of the linear mixed model of Lee et al. 2011 (eq. 9)."
        ]
    matrices = counted(
        len(details.get("components", [1])), "genomic relationship matrix", "genomic relationship matrices"
    )
    covariates = f" Covariates were {listing(details['covariates'], 8)}." if details.get("covariates") else ""
    sentences = [
        f"We estimated SNP heritability in {people} with the linear mixed model of Lee et al. 2011 (eq. 9) and "
        f"{matrices}.{covariates}"
    ]
    if details.get("adjusted"):
        sentences.append("Relationships were adjusted for the finite number of SNPs, as in that paper.")
    if details.get("recipe"):
        sentences.append(f"Quality control followed the same paper and left {details['snps']:,} SNPs.")
    if details.get("scale") == "liability":
        sentences.append(
            f"For {details['cases']:,} cases, {details['controls']:,} controls and a prevalence of "
            f"{details['prevalence']:.3g}, heritability of liability came from phenotype-correlation "
            "genotype-correlation regression (Golan et al. 2014), which stays unbiased when cases are oversampled; "
            "the transformation of Lee et al. 2011 (eq. 23) is given beside it."
        )
    if prior := details.get("prevalence_prior"):
        sentences.append(f"The interval allows for uncertainty in the prevalence, through the prior {prior}.")
    return sentences


def _inference(fit: Result) -> str:
    software = f"The model was fitted with bayesmr {fit.versions['bayesmr']}, on PyMC (Abril-Pla et al. 2023),"
    if not isinstance(fit, Posterior):
        return f"{software} by {'' if fit.kind in _MODELS else 'restricted '}maximum likelihood."
    settings, summary = fit.draws.settings, "We report posterior medians and equal-tailed 95% credible intervals."
    if fit.diagnostics.pareto_k is not None:
        return f"{software} by Pareto-smoothed importance sampling (Vehtari et al. 2024). {summary}"
    return (
        f"{software} by the No-U-Turn sampler (Hoffman and Gelman 2014), in {counted(settings['chains'], 'chain')} of "
        f"{settings['draws']:,} draws, checked by R-hat and effective sample size (Vehtari et al. 2021). {summary}"
    )
