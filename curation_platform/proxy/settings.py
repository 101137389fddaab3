from dataclasses import replace

from pydantic import Field, model_validator

from curation_platform.models.recipe import Recipe
from curation_platform.scoring.settings import ModelSettings
from curation_platform.section import Section


class ProxySettings(ModelSettings):
    width: int = Field(default=64, ge=32, multiple_of=32)
    layers: int = Field(default=2, ge=1)
    tokens: int = Field(default=600_000, ge=1000)
    keep: float | None = Field(default=None, gt=0, lt=1)
    runs: int = 46
    candidates: int = Field(default=8, ge=1)
    seeds: int = Field(default=4, ge=2)
    dev_tokens: int = Field(default=100_000, ge=1000)

    @model_validator(mode="after")
    def _check_runs(self) -> ProxySettings:
        if self.runs < 3 * self.seeds:
            raise ValueError(
                f"with {self.seeds} seeds, runs must be {3 * self.seeds} or more: "
                "random, the prior and a finalist each take every seed"
            )
        return self

    @property
    def finalists(self) -> int:
        return 2 if self.runs >= 8 * self.seeds else 1

    @property
    def explored(self) -> int:
        return self.runs - 2 * self.seeds - self.finalists * (self.seeds - 1)


class EvaluationSettings(Section):
    """The model is the proxy's, but for the sizes that are given here."""

    arms: tuple[str, ...] = ()
    seeds: int = Field(default=5, ge=2)
    width: int | None = Field(default=None, ge=32, multiple_of=32)
    layers: int | None = Field(default=None, ge=1)
    tokens: int | None = Field(default=None, ge=1000)
    ladder: int = Field(default=8, ge=0, le=64)
    test_tokens: int = Field(default=300_000, ge=1000)
    accuracy_from: int = Field(default=20_000_000, ge=0)
    capabilities: dict[str, str] = Field(default_factory=dict)

    def recipe(self, proxy: Recipe) -> Recipe:
        return replace(proxy, **self.model_dump(include={"width", "layers", "tokens"}, exclude_none=True))
