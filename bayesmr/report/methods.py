"""A methods paragraph with its citations, and how to repeat the run."""

import pandas as pd

from bayesmr.errors import counted, listing
from bayesmr.inference.results import Posterior
from bayesmr.report.base import Report
from bayesmr.report.blocks import Section, text_table

_REFERENCES = {
    "Abril-Pla et al. 2023": "Abril-Pla O et al. (2023). PyMC: a modern, and comprehensive probabilistic programming "
    "framework in Python. PeerJ Comput Sci 9:e1516.",
    "Hoffman and Gelman 2014": "Hoffman MD, Gelman A (2014). The No-U-Turn sampler. J Mach Learn Res 15:1593-1623.",
    "Vehtari et al. 2021": "Vehtari A et al. (2021). Rank-normalization, folding, and localization: an improved R-hat "
    "for assessing convergence of MCMC. Bayesian Anal 16:667-718.",
    "Vehtari et al. 2024": "Vehtari A et al. (2024). Pareto smoothed importance sampling. J Mach Learn Res "
    "25(72):1-58.",
}


def methods_section(report: Report) -> Section:
    text = " ".join([*report.methods(), _inference(report)])
    cited = [full for citation, full in (report.references | _REFERENCES).items() if citation in text]
    return Section("Methods", [text], references=cited)


def repeating_section(report: Report) -> Section:
    fit, tables, call = report.fit, [], "mle()"
    if isinstance(fit, Posterior):
        priors = [(name, str(prior)) for name, prior in fit.priors.items()]
        tables.append(text_table(pd.DataFrame(priors, columns=["parameter", "prior"]), "Priors"))
        call = f"sample(random_seed={fit.seed})"
    if fit.input_hashes:
        tables.append(text_table(pd.DataFrame(fit.input_hashes.items(), columns=["file", "SHA-256"]), "Input files"))
    code = "\n\n".join(filter(None, [fit.details.get("command"), report.code()]))
    code = code or f"# Build the model from the inputs below, then:\nmodel.{call}"
    versions = listing((f"{name} {version}" for name, version in fit.versions.items()), 20)
    promise = f"The same inputs, settings and versions give the same numbers. Versions: {versions}."
    return Section("Repeating this analysis", [promise], tables=tables, code=code)


def _inference(report: Report) -> str:
    fit = report.fit
    software = f"The model was fitted with bayesmr {fit.versions['bayesmr']}, on PyMC (Abril-Pla et al. 2023),"
    if not isinstance(fit, Posterior):
        return f"{software} by {report.estimator}."
    settings, summary = fit.draws.settings, "We report posterior medians and equal-tailed 95% credible intervals."
    if fit.diagnostics.pareto_k is not None:
        return f"{software} by Pareto-smoothed importance sampling (Vehtari et al. 2024). {summary}"
    return (
        f"{software} by the No-U-Turn sampler (Hoffman and Gelman 2014), in {counted(settings['chains'], 'chain')} of "
        f"{settings['draws']:,} draws, checked by R-hat and effective sample size (Vehtari et al. 2021). {summary}"
    )
