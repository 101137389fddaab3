from typing import Annotated, Literal

from pydantic import Field, model_validator

from curation_platform.models.recipe import ARCHITECTURES, Recipe
from curation_platform.section import Section

Windows = Annotated[int, Field(ge=1)] | Literal["all"]


class ModelSettings(Section):
    """A small model that is trained here."""

    width: int = Field(ge=32, multiple_of=32)
    layers: int = Field(ge=1)
    context: int = Field(default=128, ge=16)
    tokens: int = Field(ge=1000)

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.width, self.layers, self.context, self.tokens)


class CalibrationSettings(ModelSettings):
    width: int = Field(default=128, ge=32, multiple_of=32)
    layers: int = Field(default=2, ge=1)
    tokens: int = Field(default=1_500_000, ge=1000)
    voter_share: float = Field(default=0.4, gt=0, le=1)
    documents: int = Field(default=4000, ge=100)
    vocabulary: int = Field(default=4096, ge=512, le=65_536)


class ScoringSettings(Section):
    models: tuple[str, ...] = Field(default=ARCHITECTURES, min_length=1)
    windows: Windows = 3
    context: int = Field(default=256, ge=16)
    curvature: Literal["ekfac", "lissa", "none"] = "ekfac"
    curvature_tokens: int = Field(default=100_000, ge=1000)
    target_tokens: int = Field(default=250_000, ge=1000)
    absolute_influence: bool = False
    distil_above: int = Field(default=200_000, ge=0)


class ClassifierSettings(Section):
    curated: tuple[str, ...] = ()
    model: str | None = None
    label: str | None = None
    field: str | None = Field(default=None, pattern=r"^[^.\"\\]+(\.[^.\"\\]+)*$")

    @property
    def sources(self) -> int:
        return sum(map(bool, (self.curated, self.model, self.field)))

    @model_validator(mode="after")
    def _one_source(self) -> ClassifierSettings:
        if self.sources > 1:
            raise ValueError("give one of curated, model and field")
        return self
