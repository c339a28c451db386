"""The choices of Lee et al. (2011), and in words where a run departs from them."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from bayesmr.errors import counted, listing
from bayesmr.genotypes.grm.partitions import LADDER_MISSING
from bayesmr.genotypes.qc.filters import Thresholds
from bayesmr.genotypes.qc.relatives import PAPER_CUTOFF

PAPER_THRESHOLDS = Thresholds(relatedness=PAPER_CUTOFF, relatives="drop-both")
PAPER_COMPONENTS = 20
_STATED = {
    "maf": "the least minor allele frequency",
    "snp_missingness": "a SNP's largest missing rate",
    "person_missingness": "a person's largest missing rate",
    "hardy_weinberg": "the least p for Hardy-Weinberg equilibrium",
    "differential_missingness": "the least p for differential missingness",
}
"""The thresholds that the paper gives. It has none for the two-locus test, nor says whom Hardy-Weinberg's is in."""


def quality_departures(limits: Thresholds, rungs: Sequence[int]) -> list[str]:
    """Each is a clause."""
    found = [
        f"{_STATED[field.name]} was {ours:g}, not {theirs:g}"
        for field in fields(limits)
        if field.name in _STATED
        and (ours := getattr(limits, field.name)) != (theirs := getattr(PAPER_THRESHOLDS, field.name))
    ]
    if not limits.two_locus:
        found.append("the two-locus test was not applied")
    if limits.relatives == "keep-all":
        found.append("relatives were not removed")
    else:
        if limits.relatedness is None:
            found.append(
                f"the limit of {PAPER_CUTOFF} on relatedness was net of ancestry, and raised if unrelated pairs would "
                "pass it by chance"
            )
        elif limits.relatedness != PAPER_CUTOFF:
            found.append(f"the limit on relatedness was {limits.relatedness:g}, not {PAPER_CUTOFF}")
        if limits.relatives == "keep-most":
            found.append("one of each related pair was kept, where the paper removes both")
    if tuple(rungs) != LADDER_MISSING:
        found.append(f"the stricter filters allowed {listing(rungs)} missing calls, in step with the larger sample")
    return found


def model_departures(details: Mapping[str, Any], *, posterior: bool) -> list[str]:
    """From a result's details."""
    found, components = [], details["principal_components"]
    if components != PAPER_COMPONENTS:
        found.append(f"we fitted {counted(components, 'principal component')}, not {PAPER_COMPONENTS}")
    if details["components_within_groups"]:
        found.append("components were taken within cases and within controls, so as not to absorb the disease's signal")
    if not details["paper"]:
        found.append("the matrix's diagonal was the mean squared standardised genotype, as in GCTA")
    if not details["reported"].endswith("_adjusted"):
        why = "overstates heritability where causal variants are typed or imputed"
        why = "these SNPs have too little LD to support" if details["paper"] else why
        found.append(f"the estimate has no adjustment for the number of SNPs, which {why}")
    if details["weights"] == "learned":
        found.append("SNPs were weighted by their frequency and LD, where the paper weights them alike")
    if "relative_pairs" in details:
        found.append("close relatives had a component of their own")
    if details["reported"] == "h2_liability":
        found.append("the liability scale came from PCGC regression, as eq. 23 runs low when cases are oversampled")
    if posterior:
        found.append("we report a posterior in place of REML")
    return found
