"""A policy is plain data: how signals become a ranking, and how the budget is shared out."""

from typing import Literal

from pydantic import Field, model_validator

from curation_platform.hashing import digest
from curation_platform.section import Section
from curation_platform.selection.settings import Mix, Share


class Policy(Section):
    """With no weights and no central share, the ranking is a seeded random order."""

    weights: dict[str, float] = Field(default_factory=dict)
    reserved: dict[str, Share] = Field(default_factory=dict)
    loss_band: tuple[float, float] = (0.0, 100.0)
    min_vote: float = Field(default=0.0, ge=0, le=1)
    central_share: float | None = Field(default=None, ge=0, le=1)
    combine: Literal["multiply", "add"] = "multiply"
    normalise: Literal["rank", "exp"] = "rank"
    unknown_hosts: Literal["keep", "drop"] = "keep"
    temperature: float = Field(default=0.0, ge=0)
    reverse: bool = False
    mix: Mix = Mix()

    @model_validator(mode="after")
    def _check(self) -> Policy:
        if not 0 <= self.loss_band[0] < self.loss_band[1] <= 100:
            raise ValueError("loss_band is two rising percentiles from 0 to 100")
        if sum(self.reserved.values()) > 1 + 1e-9:
            raise ValueError("the reserved shares add up to more than 1")
        return self

    @property
    def id(self) -> str:
        return digest(self.model_dump(exclude_defaults=True))[:12]

    @property
    def signals(self) -> set[str]:
        """Those that it reads."""
        by_loss = self.loss_band != (0, 100) or self.min_vote > 0
        return {*self.weights, *self.reserved, *["centrality"] * (self.central_share is not None), *["loss"] * by_loss}

    def under(self, mix: Mix) -> Policy:
        return self.model_copy(update={"mix": self.mix.under(mix)})

    def reversed(self) -> Policy:
        """Takes what this one would take last."""
        weights = {
            group: {name: 1 / weight if weight else 0.0 for name, weight in own.items()}
            for group, own in self.mix.weights.items()
        }
        return self.model_copy(
            update={"reverse": not self.reverse, "mix": self.mix.model_copy(update={"weights": weights})}
        )

    def describe(self) -> str:
        ranking = " ".join(f"{weight:+.2f} {name}" for name, weight in self.weights.items())
        parts = [f"rank by {ranking}"] if ranking else []
        if self.central_share is not None:
            parts.append(f"{self.central_share:.0%} from central hosts and the rest from peripheral ones")
            parts += ["unknown hosts left out"] * (self.unknown_hosts == "drop")
        if self.loss_band != (0, 100):
            parts.append(f"loss band {self.loss_band[0]:g}–{self.loss_band[1]:g}")
        if self.min_vote:
            parts.append(f"vote of {self.min_vote:g} or more")
        if self.temperature:
            parts.append(f"temperature {self.temperature:g}")
        parts = parts or ["a seeded random sample"]
        if self.reserved:
            parts.append("reserve " + " ".join(f"{share:.0%} {name}" for name, share in self.reserved.items()))
        for name in ("weights", "quotas", "balance"):
            parts += (f"{name} by {dimension}" for dimension in getattr(self.mix, name))
        if self.mix.host_cap:
            parts.append(f"at most {100 * self.mix.host_cap:g}% from a host")
        return ", ".join(parts + ["reversed"] * self.reverse)


RANDOM = Policy()


def prior(signals: list[str]) -> Policy:
    """What applies until proxy runs show something better."""
    if "color" in signals:
        return Policy(weights={"color": 1.0})
    weights = {"quality": 1.0} if "quality" in signals else {}
    return Policy(weights=weights, central_share=0.5 if "centrality" in signals else None)
