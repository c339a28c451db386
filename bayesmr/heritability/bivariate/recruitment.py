"""Which of two traits are diseases, how common they are, and whether their cases were recruited apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesmr.errors import InputError, listing
from bayesmr.heritability.bivariate.pair import Pair
from bayesmr.heritability.liability.threshold import Prevalence, read_prevalence
from bayesmr.inference.specification.priors import Prior
from bayesmr.people.tables import PersonTable
from bayesmr.people.traits import Trait, check_case, code_trait, has_two_groups

type Prevalences = Prevalence | Sequence[Prevalence | None] | Mapping[str, Prevalence] | None

ASSUMED_PREVALENCE = 0.01
_FEWEST_EXPECTED, _ALL_BUT_ABSENT = 10, 0.2
"""A kind of person was left out by design if so many were to be expected, and under this share of them are there."""
_OVERSAMPLED_SHARE = 0.1
"""Diseases that are both this common in a sample, and seldom in one person, were recruited for."""
_BY_NAME = "as --prevalence TRAIT=K for each (in Python, a dict or a pair)"


def read_pair(
    table: PersonTable, traits: Sequence[str | int], prevalence: Prevalences
) -> tuple[list[Trait], list[Prevalence | None]]:
    """Both traits, and the prevalence that was given for each."""
    if isinstance(traits, str) or len(traits) != 2 or table.column(traits[0]) == table.column(traits[1]):
        raise InputError(f"A genetic correlation needs two different traits, not {traits!r}.")
    check_case(table, traits)
    given = _by_trait(table, [table.column(trait) for trait in traits], prevalence)
    found = [code_trait(table, trait, disease=share is not None) for trait, share in zip(traits, given, strict=True)]
    lacking = [trait.name for trait, share in zip(found, given, strict=True) if trait.binary and share is None]
    if lacking and given != [None, None]:
        raise InputError(
            f"{lacking[0]} is binary too, and has no prevalence. Give both, {_BY_NAME}. If its cases were not "
            "oversampled, its prevalence is its share of the sample."
        )
    return found, given


def _by_trait(table: PersonTable, columns: list[str], prevalence: Prevalences) -> list[Prevalence | None]:
    if prevalence is None:
        return [None, None]
    if isinstance(prevalence, Mapping):
        named = {table.column(trait): share for trait, share in prevalence.items()}
        if unused := named.keys() - columns:
            raise InputError(f"There is a prevalence for {listing(unused)}, which is not one of the two traits.")
        return [named.get(column) for column in columns]
    if isinstance(prevalence, Sequence | np.ndarray) and not isinstance(prevalence, str):
        if len(prevalence) != 2:
            raise InputError(f"There are {len(prevalence)} prevalences for two traits. Give one for each disease.")
        return list(prevalence)
    diseases = [has_two_groups(table, column) for column in columns]
    if sum(diseases) != 1:
        names = " and ".join(map(table.trait_name, columns))
        remedy = f"both have two groups. Give two, in that order or {_BY_NAME}"
        raise InputError(
            f"There is one prevalence, and {names} {remedy if any(diseases) else 'are not binary. Leave it out'}."
        )
    return [prevalence if disease else None for disease in diseases]


@dataclass(frozen=True)
class Recruitment:
    """A sample that was chosen by disease."""

    prevalences: tuple[float | None, ...]
    """None for a quantitative trait."""
    priors: tuple[Prior | None, ...]
    assumed: bool
    """Whether the prevalences are stand-ins, as none was given."""
    sign: str
    """What shows it in the data, as a clause; empty if nothing does."""

    @classmethod
    def of(cls, pair: Pair, given: Sequence[Prevalence | None]) -> Recruitment | None:
        """None where no prevalence is given, and the people could be a random sample."""
        sign = _sign_of_recruitment(pair)
        if any(share is not None for share in given):
            numbers, priors = zip(*((None, None) if x is None else read_prevalence(x) for x in given), strict=True)
            return cls(numbers, priors, False, sign)
        assumed = tuple(min(ASSUMED_PREVALENCE, float(x.values.mean())) if x.binary else None for x in pair.traits)
        return cls(assumed, (None, None), True, sign) if sign else None


def _sign_of_recruitment(pair: Pair) -> str:
    """Among those who have both traits, a whole kind of person is missing. The bivariate normal can't be like that."""
    traits, in_both = pair.traits, pair.values_in_both
    if not (overlap := pair.overlap):
        return ""
    if all(trait.binary for trait in traits):
        controls, shares = int(np.sum(in_both[0] + in_both[1] == 0)), np.mean(in_both, axis=1)
        shared = f"The two diseases share {controls:,} of their controls"
        if np.array_equal(in_both[0], in_both[1]):
            own_cases = all(trait.values.sum() > in_both[0].sum() for trait in traits)
            return shared if own_cases and controls else ""
        comorbid, expected = int(in_both[0] @ in_both[1]), overlap * shares.prod()
        if _all_but_absent(comorbid, expected) and (not comorbid or shares.min() >= _OVERSAMPLED_SHARE):
            return f"{shared}, and {f'only {comorbid:,}' if comorbid else 'none'} of the cases have both"
    for trait, other, status in zip(traits, traits[::-1], in_both, strict=True):
        for group, value in (("cases", 1), ("controls", 0)) if trait.binary else ():
            if _all_but_absent(np.sum(status == value), overlap * np.mean(trait.values == value)):
                return f"Those who have a value of {other.name} include few or none of the {group} of {trait.name}"
    return ""


def _all_but_absent(found: float, expected: float) -> bool:
    return bool(expected >= _FEWEST_EXPECTED and found < _ALL_BUT_ABSENT * expected)
