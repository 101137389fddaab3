from typing import Annotated, Literal

from pydantic import Field

from curation_platform.section import Section

LARGE_CORPUS = 200_000  # Documents. The default Transformer takes about an hour of one core for this many.
NEAREST = 16  # The neighbours that are sought of each vector, in each index.
# Neighbours down to this cosine are stored, so that a new threshold above it needs no new search.
STORED_COSINE = 0.7
# None takes the calibrated value, made stricter for a model that puts unrelated texts close together.
Cosine = Annotated[float | None, Field(gt=0, le=1)]


class DedupSettings(Section):
    scope: Literal["earlier", "snapshot"] = "earlier"
    jaccard: float = Field(default=0.7, gt=0, le=1)
    rule: Literal["windows", "semdedup"] = "windows"
    cosine: Cosine = None
    rewrite_cosine: Cosine = None
    allowance: float = Field(default=0.0, ge=0, le=1)
    translations: Literal["link", "remove", "ignore"] = "link"
    translation_cosine: Cosine = None
    recall: float = Field(default=0.95, gt=0, le=1)


class EmbeddingSettings(Section):
    model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    window_tokens: int = Field(default=128, ge=16)
    prompt: str | None = None
    dimensions: int | None = Field(default=None, ge=8)
    static: Literal["auto"] | bool = "auto"


class DiversitySettings(Section):
    cosine: float | None = Field(default=None, ge=STORED_COSINE, le=1)
    documents: int = Field(default=100_000, ge=100)
    topics: int | None = Field(default=None, ge=1, le=4096)
