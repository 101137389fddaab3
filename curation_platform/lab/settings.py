from typing import Literal, get_args

from pydantic import Field

from curation_platform.scoring.settings import ModelSettings

Option = Literal["curriculum", "self-choice", "rarity", "gradient-diversity"]
OPTIONS: tuple[Option, ...] = get_args(Option)


class LabSettings(ModelSettings):
    """The defaults are the small size, which two cores can run."""

    width: int = Field(default=64, ge=32, multiple_of=32)
    layers: int = Field(default=2, ge=1)
    context: int = Field(default=64, ge=16)  # Runs this short learn more from twice the steps.
    tokens: int = Field(default=80_000, ge=1000)
    documents: int = Field(default=32, ge=8)
    seeds: int = Field(default=5, ge=2)
    grid_seeds: int = Field(default=2, ge=1)
    ablate: tuple[str, ...] = ()
    compute: float | None = Field(default=None, gt=0)
    parallel: str | None = None
    models: tuple[str, ...] = ()
    source: str | None = None
    generations: int = Field(default=3, ge=0)
    generator: str | None = None
    language: str = "German"
    options: tuple[Option, ...] = Field(default=OPTIONS, min_length=1)
