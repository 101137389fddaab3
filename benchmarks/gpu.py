"""Loss and betweenness on one GPU. They need no input, no hub and only the numerical libraries."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from generate_graph import power_law_edges
from harness import CORES, Given, Row, Skipped, best_of, timed
from plain_loss import fastest, transformers_nats
from scipy.stats import spearmanr

from curation_platform.graph.adjacency import Graph, from_stream
from curation_platform.graph.betweenness import each_sweep, sample_sources
from curation_platform.graph.centrality import Kernels
from curation_platform.graph.lanes import LANES
from curation_platform.models.hub import Pretrained
from curation_platform.models.loss import Scorer
from curation_platform.models.published import PublishedModel
from curation_platform.models.vocabulary import Vocabulary, pack

SMOLLM2_135M = {
    "vocab_size": 49_152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
}
DEVICE, CONTEXT, DOCUMENTS, REPEATS = "cuda", 1024, 2000, 4
HOSTS, EDGES, SOURCES = 13_900_000, 440_000_000, 256


def on_cuda(given: Given):
    if not torch.cuda.is_available():
        raise Skipped("needs a GPU")
    # Empty caches, so that compiling is timed as a first run meets it.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = str(given.scratch / "compiled")
    yield from loss(*briefly_trained(given.scratch / "model"))
    torch.cuda.empty_cache()
    yield from betweenness(generated_graph())


def documents() -> list[str]:
    """PyTorch's source, in pieces whose lengths are spread as those of web pages are."""
    source = "".join(path.read_text() for path in sorted(Path(torch.__file__).parent.rglob("*.py")))
    sizes = np.random.default_rng(0).lognormal(7.8, 1, DOCUMENTS).astype(int)
    starts = np.arange(DOCUMENTS) * (len(source) // DOCUMENTS)
    return [source[start : start + size] for start, size in zip(starts, sizes, strict=True)]


def briefly_trained(folder: Path) -> tuple[Pretrained, np.ndarray]:
    """The model, and the documents' rows. With random weights, all texts would have the same loss."""
    texts = documents()
    vocabulary = Vocabulary.train(texts[::4], 8192)
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMOLLM2_135M, bos_token_id=8191))
    optimizer = torch.optim.AdamW(model.parameters(), 5e-4, fused=True)
    packed = np.random.default_rng(0).permutation(pack(vocabulary.encode(texts[::2]), CONTEXT))
    for batch in ((torch.from_numpy(packed[:, 1:]).long().to(DEVICE) - 1) % 8192).split(8):
        with torch.autocast(DEVICE, torch.bfloat16):
            model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=vocabulary._tokenizer, bos_token="<s>")
    tokenizer.save_pretrained(folder)
    return Pretrained(str(folder), ""), vocabulary.read(texts, CONTEXT, "all").rows


def loss(source: Pretrained, distinct: np.ndarray):
    rows, sizes = np.tile(distinct, (REPEATS, 1)), np.count_nonzero(distinct, axis=1)
    scorer = Scorer(PublishedModel(source, DEVICE), "bf16")
    _, first_seconds = timed(lambda: scorer.row_nats(rows))
    ours, seconds = best_of(2, lambda: scorer.row_nats(rows))
    load = partial(transformers.AutoModelForCausalLM.from_pretrained, source.name)
    exact = transformers_nats(load(dtype=torch.float32).to(DEVICE), distinct, 16 * CONTEXT) / sizes
    plain = partial(transformers_nats, load(dtype=torch.bfloat16).to(DEVICE))
    full = distinct[sizes == CONTEXT][:256]
    size = fastest(partial(plain, full), (16 * CONTEXT, 32 * CONTEXT, 64 * CONTEXT, 128 * CONTEXT))
    _, peer_first_seconds = timed(lambda: plain(rows, size))
    _, peer_seconds = timed(lambda: plain(rows, size))
    agreement = spearmanr(ours[: len(sizes)] / sizes, exact).statistic
    work = f"Loss of {np.count_nonzero(rows) / 1e6:.1f}M tokens, SmolLM2-135M's shape, {torch.cuda.get_device_name()}"
    checked = {"agreement": f"Spearman {agreement:.5f} with fp32", "agrees": bool(agreement >= 0.999)}
    yield Row(work, seconds, "transformers in bf16", peer_seconds, times=2.5, **checked)
    yield Row("The same at first, with compiling", first_seconds, "transformers in bf16", peer_first_seconds)


def generated_graph() -> Graph:
    parts = list(power_law_edges(HOSTS, EDGES))
    return from_stream(lambda: parts, HOSTS, directed=False, threads=CORES)


def betweenness(graph: Graph):
    sources = sample_sources(graph.nodes, SOURCES, 0)
    on_gpu, on_cpu = Kernels(graph, DEVICE), Kernels(graph, threads=CORES)
    found, expected = (kernels.dependencies(sources[:LANES]) for kernels in (on_gpu, on_cpu))
    _, seconds = timed(lambda: sum(each_sweep(on_gpu.dependencies, sources, 1)))
    error = np.max(np.abs(found - expected) / np.maximum(expected, 1e-300))
    yield Row(
        f"Betweenness from {SOURCES} sources, {graph.nodes / 1e6:.1f}M hosts and {graph.edges / 1e6:.0f}M edges",
        seconds,
        within_seconds=SOURCES / 32,
        agreement=f"{SOURCES / seconds:.0f} sources a second; a sweep is within {error:.0e} of the CPU's",
        agrees=bool(error < 1e-5),
    )
