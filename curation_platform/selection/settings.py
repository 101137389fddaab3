from typing import Annotated, Literal

from pydantic import Field, model_validator

from curation_platform.section import Section

Group = Literal["source", "language", "topic"]
Dimension = Literal["source", "language", "topic", "host", "style", "length"]
Share = Annotated[float, Field(ge=0, le=1)]


class Budget(Section):
    """A share of each snapshot's tokens, unless `tokens` gives one budget for all of them."""

    keep: float = Field(default=0.3, gt=0, le=1)
    tokens: int | None = Field(default=None, gt=0)


class Mix(Section):
    """How the budget is shared out. With none of it set, each source and language keeps its share of the pool."""

    weights: dict[Group, dict[str, Annotated[float, Field(ge=0)]]] = Field(default_factory=dict)
    quotas: dict[Group, dict[str, Share]] = Field(default_factory=dict)
    balance: dict[Dimension, Share] = Field(default_factory=dict)
    host_cap: float | None = Field(default=None, gt=0, le=1)
    max_repeats: int = Field(default=1, ge=1, le=4)

    @model_validator(mode="after")
    def _check_quotas(self) -> Mix:
        for group, quotas in self.quotas.items():
            if sum(quotas.values()) > 1 + 1e-9:
                raise ValueError(f"the quotas by {group} add up to more than 1")
        return self

    def under(self, other: Mix) -> Mix:
        """What the other says about a dimension replaces all that this one says about it."""
        taken = {*other.weights, *other.quotas, *other.balance}
        own = {
            name: {dimension: value for dimension, value in getattr(self, name).items() if dimension not in taken}
            | getattr(other, name)
            for name in ("weights", "quotas", "balance")
        }
        return Mix(**self.model_dump() | other.model_dump(exclude_defaults=True) | own)
