"""An export of Megatron's shards beside the bare tokenizer, which has its text in memory and writes nothing."""

import json
from pathlib import Path

import numpy as np
import polars as pl
from generate import generated
from harness import Given, Row, timed
from measure import QUICK, curate
from tokenizers import Tokenizer

from curation_platform.home import Home

BATCH = 1000
TOKENIZER = "openai-community/gpt2"


def load(name: str) -> Tokenizer:
    tokenizer = Tokenizer.from_pretrained(name)
    tokenizer.encode_special_tokens = True
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def bare(tokenizer: Tokenizer, texts: list[str]) -> None:
    for at in range(0, len(texts), BATCH):
        tokenizer.encode_batch_fast(texts[at : at + BATCH], add_special_tokens=False)


def ids_agree(tokenizer: Tokenizer, mix: pl.DataFrame, out: Path) -> bool:
    """For a sample of the documents."""
    facts = json.loads((out / "export.json").read_text())["tokenizer"]
    ranges = pl.read_parquet(out / "token_map").join(mix, on="doc_id")
    agree = len(ranges) == mix["repeats"].sum()
    for (file,), rows in ranges.sample(min(len(ranges), 5000), seed=0).group_by("file"):
        ids = np.fromfile(out / file, facts["dtype"])
        encoded = tokenizer.encode_batch_fast(rows["text"].to_list(), add_special_tokens=False)
        for start, end, one in zip(rows["token_start"], rows["token_end"], encoded, strict=True):
            agree &= ids[start:end].tolist() == [*facts["bos_ids"], *one.ids, facts["eos_id"]]
    return agree


def beside_the_tokenizer(given: Given):
    for name, corpus, keep in (("small", given.input, 0.3), ("large", generated(given, 100_000), 1)):
        home, out = Home(given.scratch / name), given.scratch / f"{name}-out"
        curate(home.root, "run", corpus, *QUICK, "--keep", keep, "--tokenizer", TOKENIZER)
        cost = curate(home.root, "export", "--format", "megatron", out)
        mix = pl.read_parquet(home.mix / "*.parquet", columns=["doc_id", "text", "repeats", "tokens"])
        tokenizer, texts = load(TOKENIZER), mix["text"].to_list()
        _, seconds = timed(lambda tokenizer=tokenizer, texts=texts: bare(tokenizer, texts))
        work, agrees = f"`curate export`, {mix['tokens'].sum() / 1e6:.0f}M tokens", ids_agree(tokenizer, mix, out)
        yield Row(work, cost.seconds, "the bare tokenizer", seconds, 0.8, agreement="The same ids", agrees=agrees)
