"""Loss, influence and DSIR beside their peers, on one core each and without start-up."""

import copy
import json
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import torch
import transformers
from harness import Given, Row, best_of, timed
from inputs import documents, json_lines, kept
from measure import curate
from plain_loss import fastest, transformers_nats
from scipy.stats import spearmanr

from curation_platform.home import Home
from curation_platform.models.hardware import fastest_precision
from curation_platform.models.hub import Pretrained, latest_revision
from curation_platform.models.loss import Scorer
from curation_platform.models.loss_probe import probed_precision
from curation_platform.models.published import PublishedModel, published_vocabulary
from curation_platform.models.recipe import Recipe
from curation_platform.models.small_model import LanguageModel
from curation_platform.models.training import draw_rows, train
from curation_platform.models.vocabulary import Vocabulary, pack
from curation_platform.scoring import ekfac, ngrams
from curation_platform.scoring.gradients import mean_gradient
from curation_platform.scoring.influence import step_along
from curation_platform.stages.evaluation_text import SPLITS
from curation_platform.store.objects import FolderObjects
from curation_platform.store.store import Store

MODELS = "EleutherAI/pythia-70m", "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT, PROBED, SCORED = 128, 24, 40
REFERENCE = {"width": 128, "layers": 2, "context": CONTEXT, "tokens": 200_000}  # The shape of the `cpu` preset's.


def ranks_alike(ours, theirs, floor: float) -> dict:
    found = spearmanr(ours, theirs).statistic
    return {"agreement": f"Spearman {found:.5f}", "agrees": bool(found >= floor)}


def loss(given: Given):
    for name in MODELS:
        yield loss_under(Pretrained(name, latest_revision(name)), documents(given)["text"][: PROBED + SCORED])


def loss_under(source: Pretrained, texts: pl.Series) -> Row:
    """In the precision that the probe chooses on other texts."""
    rows, _, sizes = published_vocabulary(source).read(texts.to_list(), CONTEXT, 1)
    (probed, rows), (probed_sizes, sizes) = np.split(rows, [PROBED]), np.split(sizes, [PROBED])
    precision = fastest_precision("cpu")
    if precision == "bf16":
        precision = probed_precision(lambda one: Scorer(PublishedModel(source), one), probed, probed_sizes)
    ours, seconds = timed(partial(Scorer(PublishedModel(source), precision).row_nats, rows))
    model = transformers.AutoModelForCausalLM.from_pretrained(source.name, dtype=torch.float32)
    size = fastest(partial(transformers_nats, model, rows[:8]), (8 * CONTEXT, 4 * CONTEXT, CONTEXT))
    theirs, peer_seconds = timed(lambda: transformers_nats(model, rows, size))
    work = f"Loss of {np.count_nonzero(rows):,} tokens, {source.name.partition('/')[2]}, {precision}"
    checked = ranks_alike(ours / sizes, theirs / sizes, 0.999)
    return Row(work, seconds, "transformers in fp32", peer_seconds, times=2, **checked)


def influence(given: Given):
    """From a trained model to each row's loss and influence, with fitting the curvature."""
    texts = documents(given)["text"][:2000].str.head(3000).to_list()
    vocabulary, recipe = Vocabulary.train(texts, 4096), Recipe(**REFERENCE)
    rows = draw_rows(pack(vocabulary.encode(texts), CONTEXT), 10**9, 0)
    fitted, target, scored, rest = np.split(rows, [100, 200, 1200])
    model = LanguageModel(recipe, vocabulary.size)
    train(model, draw_rows(rest, recipe.tokens, 0), recipe.batch_size, fastest_precision("cpu"))
    (given.scratch / "model.safetensors").write_bytes(model.to_bytes())
    np.savez(given.scratch / "rows", fitted=fitted, target=target, scored=scored)

    def ours(stepped) -> np.ndarray:
        direction = ekfac.precondition(model, ekfac.fit_curvature(model, fitted, None), mean_gradient(model, target))
        step_along(stepped, direction)
        return Scorer(stepped).row_nats(scored) - Scorer(model).row_nats(scored)

    found, seconds = timed(partial(ours, copy.deepcopy(model)))
    precision = fastest_precision("cpu")
    theirs = given.peer("with_kronfluence:loss_and_influence", given.scratch, REFERENCE, precision)
    yield Row(
        f"Loss and influence of {scored[:, 1:].size:,} tokens, with fitting EK-FAC",
        seconds,
        f"A plain loss and kronfluence in {precision}",
        theirs["seconds"],
        times=2,
        **ranks_alike(found, theirs["scores"], 0.99),
    )


def target_lines(given: Given) -> Path:
    def make(path: Path) -> None:
        home = Home(given.scratch / "targets")
        curate(home.root, "run", given.input, "--target", given.need("target"), "--until", "evaluation_text")
        store = Store(FolderObjects(home.store))
        (shard,) = store.head("evaluation_text").shards(SPLITS["target"].name)
        store.read(shard, "text").write_ndjson(path)

    return kept(given, f"target-{given.need('target').name}.jsonl", make)


def texts_of(path: Path) -> list[str]:
    with path.open() as lines:
        return [json.loads(line)["text"] for line in lines]


def dsir(given: Given):
    """From the files to each document's weight. The peer cuts words otherwise, so it also runs on our n-grams."""
    files = json_lines(given, 2500), target_lines(given)

    def ours() -> np.ndarray:
        pool, target = map(texts_of, files)
        weights = ngrams.dsir_weights(ngrams.count(target), ngrams.count(pool), smoothing=0)
        return ngrams.weigh(pool, weights[:, None])[0][:, 0]

    found, seconds = best_of(2, ours)
    theirs = given.peer("with_data_selection:weights", *files)
    hashed = [given.scratch / path.name for path in files]
    for path, other in zip(files, hashed, strict=True):
        buckets = pl.Series("text", [ngrams.buckets_of(text, ngrams.DSIR_BUCKETS) for text in texts_of(path)])
        buckets.cast(pl.List(pl.String)).list.join(" ").to_frame().write_ndjson(other)
    error = np.abs(given.peer("with_data_selection:weights_of_buckets", *hashed)["weights"] - found).max()
    own = spearmanr(found, theirs["weights"]).statistic
    yield Row(
        f"DSIR, {len(found):,} documents, {files[0].stat().st_size / 1e6:.0f} MB",
        seconds,
        "data-selection",
        theirs["seconds"],
        times=10,
        agreement=f"Within {error:.0e} on the same n-grams; Spearman {own:.2f} on its own",
        agrees=bool(error < 1e-6),
    )
