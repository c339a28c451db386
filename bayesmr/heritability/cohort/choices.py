"""What a model does about the things that one plain GRM mistakes for heritability."""

from dataclasses import dataclass

from bayesmr.errors import check_choice

POPULATIONS, RELATIVES, WEIGHTS = ("auto", "unrelated", "related"), ("component", "ignore"), ("learned", "equal")


@dataclass(frozen=True)
class Choices:
    """As `AnimalModel` describes them."""

    population: str = "auto"
    relatives: str = "component"
    weights: str = "learned"

    def __post_init__(self) -> None:
        check_choice("population", self.population, POPULATIONS)
        check_choice("relatives", self.relatives, RELATIVES)
        check_choice("weights", self.weights, WEIGHTS)


AS_IN_THE_PAPER = Choices(relatives="ignore", weights="equal")
"""One GRM. With no principal components either, ancestry is not looked for."""
