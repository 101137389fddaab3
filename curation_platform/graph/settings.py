from typing import Literal

from pydantic import Field

from curation_platform.section import Section


class GraphSettings(Section):
    path: str | None = None
    measure: Literal["auto", "betweenness", "katz", "pagerank", "harmonic"] = "auto"
    cut: bool | Literal["auto"] = "auto"
    directed: bool = False
    sources: int = Field(default=20_000, ge=1)
    source_share: float = Field(default=0.0, ge=0, le=1)
    stability: float = Field(default=0.98, gt=0, le=1)
