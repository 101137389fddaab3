from typing import Literal

from pydantic import Field

from curation_platform.section import Section

Format = Literal["parquet", "jsonl", "megatron", "nanogpt", "olmo", "datatrove"]


class ExportSettings(Section):
    mix: str | None = None
    format: Format = "parquet"
    tokenizer: str | None = None
    eos_token: str | None = None
    bos: bool = True
    seed: int | None = Field(default=None, ge=0, lt=2**32)
    shard_tokens: int = Field(default=50_000_000, ge=1)
