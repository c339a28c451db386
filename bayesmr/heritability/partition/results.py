"""The estimates, tables and words that go with a fit of several GRMs."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Z_95, Floats
from bayesmr.heritability import held_out, results
from bayesmr.heritability.components.anchoring import ComponentREML, approximation_findings
from bayesmr.heritability.components.expansion import Expansion
from bayesmr.heritability.observations import Observations
from bayesmr.heritability.partition.arrays import UNIDENTIFIED, PartitionArrays
from bayesmr.heritability.partition.mle import EstimateRows
from bayesmr.heritability.spectrum.departures import SHARED
from bayesmr.heritability.trait_model import EFFECTS_LEFT_OUT, TraitModel
from bayesmr.inference.results import estimate_table, summarise
from bayesmr.inference.sampling import Draws
from bayesmr.inference.verdict import Finding


def posterior(model: TraitModel, arrays: PartitionArrays, draws: Draws, error: float) -> results.HeritabilityPosterior:
    """From draws, and the ``error`` of the expansion behind them."""
    rows = {name: summarise(draws[name]) for name in ("h2", "vg", "ve")}
    parts = {name: summarise(draws[f"{name}_part"]).T for name in ("h2", "vg")}
    central = None
    if model.disease:
        central, liability = summarise(draws["h2_liability"]), model.disease.draws(draws)
        moved = draws["h2_liability_part"] * (liability["h2_liability"] / draws["h2_liability"])[..., None]
        draws = draws.including(**liability, h2_liability_part=moved)
        rows |= {name: summarise(values) for name, values in liability.items()}
        parts["h2_liability"] = summarise(moved).T
    if (snp_shares := arrays.snp_shares) is not None:
        each = draws["h2_liability_part" if model.disease else "h2_part"]
        parts["enrichment"] = summarise(each / np.maximum(each.sum(axis=-1, keepdims=True), 1e-300) / snp_shares).T
    if arrays.relatives:
        rows[SHARED] = summarise(draws[SHARED])
    details = {"components": arrays.names, "expansion_error": error}
    notes = [EFFECTS_LEFT_OUT] if draws.extension else []
    fields = model.result_fields(rows | _by_grm(arrays, parts), central, "credible", details, notes)
    anchored = arrays.anchors.behind(draws)
    if not draws.extension:
        fields["tables"] |= _effect_tables(arrays, anchored.expansion)
        fields["held_out"] = held_out.of_components(Observations.of(arrays.trait), arrays.spreads, anchored, draws)
    fields["tables"]["partition"] = _partition_table(arrays, parts)
    doubts = [*approximation_findings(error), _identification(anchored.expansion.is_identified())]
    return results.HeritabilityPosterior(draws=draws, findings=(*doubts, *model.findings), **fields)


def maximum_likelihood(
    model: TraitModel, arrays: PartitionArrays, found: ComponentREML, rows: EstimateRows, parts: EstimateRows
) -> results.HeritabilityMaximumLikelihood:
    """From what `fit_reml` returns."""
    central, disease, pcgc = None, model.disease, arrays.pcgc
    if disease and pcgc:
        central = disease.confidence(*pcgc.total, constrained=True)
        rows |= disease.rows(rows["h2"], central)
        slopes = zip(pcgc.estimates, np.sqrt(pcgc.covariance.diagonal()), strict=True)
        parts["h2_liability"] = np.array([disease.confidence(*slope, constrained=True) for slope in slopes])
    if arrays.snp_shares is not None:
        genetic = found.variances[:-1], np.linalg.inv(found.expansion.information)[:-1, :-1]
        values, errors = (np.maximum(pcgc.estimates, 0), pcgc.covariance) if pcgc else genetic
        if values.any():
            parts["enrichment"] = _wald_enrichment(values, errors, arrays.snp_shares)
    details = {"components": arrays.names} | _test(arrays, found.log_likelihood)
    notes = [results.ratio_note(details)]
    fields = model.result_fields(rows | _by_grm(arrays, parts), central, "confidence", details, notes)
    covariance = np.linalg.inv(found.expansion.information) * np.outer(arrays.units, arrays.units)
    gcta = results.gcta_table(found.variances * arrays.units, covariance, disease.factor if disease else None)
    fields["tables"] |= _effect_tables(arrays, found.expansion)
    fields["tables"] |= {"partition": _partition_table(arrays, parts), "gcta": gcta}
    return results.HeritabilityMaximumLikelihood(findings=(_identification(True), *model.findings), **fields)


def _identification(identified: bool) -> Finding:
    if identified:
        return Finding("Identification", "passed", "The GRMs can be told apart, and from the residual.")
    return Finding("Identification", "failed", UNIDENTIFIED)


def _by_grm(arrays: PartitionArrays, parts: EstimateRows) -> EstimateRows:
    shown = [quantity for quantity in ("h2_liability" if arrays.pcgc else "h2", "enrichment") if quantity in parts]
    return {f"{x}[{name}]": row for x in shown for name, row in zip(arrays.names, parts[x], strict=True)}


def _wald_enrichment(variances: Floats, covariance: Floats, snp_shares: Floats) -> Floats:
    """By the delta method, with intervals cut off at none and all of the heritability."""
    shares = variances / variances.sum()
    gradient = (np.eye(len(shares)) - shares[:, None]) / variances.sum()
    se = np.sqrt(np.vecdot(gradient @ covariance, gradient))
    limits = np.clip([shares - Z_95 * se, shares + Z_95 * se], 0, 1)
    return np.array([shares, se, *limits]).T / snp_shares[:, None]


def _test(arrays: PartitionArrays, log_likelihood: float) -> dict[str, Any]:
    design = arrays.trait.sample.design
    rank = len(arrays.trait) - len(design.names)
    as_gcta = log_likelihood - rank * np.log(arrays.spread) - design.log_determinant
    # The trait was scaled to variance 1, so the null model's log likelihood is -rank / 2.
    return {"log_likelihood": as_gcta} | results.likelihood_ratio_test(2 * log_likelihood + rank, len(arrays.names))


def _effect_tables(arrays: PartitionArrays, expansion: Expansion) -> dict[str, pd.DataFrame]:
    """Fixed effects and BLUPs at the anchor: the REML estimate, or near the posterior mode."""
    sample, values, spread = arrays.trait.sample, arrays.trait.values, arrays.spread
    to_effects = sample.design.to_effects
    estimate = to_effects @ (sample.design.basis.T @ values + spread * expansion.effects)
    se = spread * np.sqrt(np.vecdot(to_effects @ expansion.effects_covariance, to_effects))
    weighted = spread * expansion.weighted_trait
    each = {
        f"genetic_value[{name}]": variance * (grm @ weighted)
        for (name, grm), variance in zip(sample.grms.items(), expansion.anchor, strict=False)
    }
    others = list(zip(arrays.mixed_model.components, expansion.anchor, strict=True))[len(each) :]
    residual = sum(variance * part.multiply(weighted[None])[0] for part, variance in others)
    people = {"phenotype": values, "genetic_value": sum(each.values()), "residual": residual}
    return {
        "fixed_effects": sample.design.table(estimate, se),
        "people": pd.DataFrame(people | each, sample.people.index),
    }


def _partition_table(arrays: PartitionArrays, parts: EstimateRows) -> pd.DataFrame:
    split = {name: estimate_table(dict(zip(arrays.names, part, strict=True))) for name, part in parts.items()}
    snps = arrays.trait.sample.related.snps
    snps = snps if np.isnan(snps).any() else snps.astype(int)
    return pd.concat(split, names=["quantity", "component"]).assign(snps=np.tile(snps, len(parts)))
