"""Every kind of sentence model, against sentence-transformers."""

import json

import numpy as np
import pytest
import torch
import transformers
from conftest import ENCODER
from corpus import bag, write_lines
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from test_clean import PROSE

from curation_platform.engine.pool import LocalPool
from curation_platform.errors import CurationError
from curation_platform.models import probe
from curation_platform.models.encoder import Encoder
from curation_platform.models.hardware import Hardware
from curation_platform.models.hub import Pretrained, latest_revision
from curation_platform.models.int8 import Int8Linear
from curation_platform.models.static import load_static
from curation_platform.stages import embedder, pretrained

TEXTS = [*PROSE.values(), "Short.", "Brief."]
SMALL = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}


def save_model(folder, config, *head, **options):
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    config.vocab_size = len(tokenizer)
    transformers.AutoModel.from_config(config).save_pretrained(folder / "body")
    tokenizer.save_pretrained(folder / "body")
    model = SentenceTransformer(
        modules=[modules.Transformer(str(folder / "body"), max_seq_length=64), *head], **options
    )
    model.save(str(folder / "model"), create_model_card=False)
    return model, Pretrained(str(folder / "model"), "")


def least_cosine(ours, theirs):
    return (ours * theirs).sum(axis=1).min()


def test_a_published_model_in_each_precision():
    peer = SentenceTransformer(ENCODER, device="cpu")
    peer.max_seq_length = 64
    expected = peer.encode(TEXTS, normalize_embeddings=True)
    for precision, floor in (("fp32", 0.99999), ("int8", 0.98), ("bf16", 0.995)):
        encoder = Encoder(Pretrained(ENCODER, latest_revision(ENCODER)), Hardware("cpu", precision), 64)
        assert least_cosine(encoder.embed(TEXTS), expected) > floor
    assert probe.spread(encoder.embed) == 1


def test_int8_products_are_close_whatever_the_weights_layout():
    torch.manual_seed(0)
    inputs, weight, bias = torch.randn(2, 9, 64), torch.randn(64, 48).T, torch.randn(48)
    exact = inputs @ weight.T + bias
    for one in (weight, weight.contiguous()):
        assert (Int8Linear(one, bias)(inputs) - exact).norm() < 0.03 * exact.norm()


def test_a_model_laid_out_as_embeddinggemma(tmp_path):
    config = transformers.Gemma3TextConfig(
        **SMALL, num_key_value_heads=1, head_dim=16, sliding_window=16, use_bidirectional_attention=True
    )
    dense = [
        modules.Dense(*sizes, bias=False, activation_function=torch.nn.Identity()) for sizes in ((32, 64), (64, 24))
    ]
    prompts = {"query": "task: search result | query: ", "document": "title: none | text: "}
    peer, model = save_model(tmp_path, config, modules.Pooling(32), *dense, modules.Normalize(), prompts=prompts)
    for prompt, expected in (
        (None, peer.encode_document(TEXTS)),
        ("query", peer.encode_query(TEXTS)),
        ("none", peer.encode(TEXTS)),
        ("Say: ", peer.encode(TEXTS, prompt="Say: ")),
    ):
        assert least_cosine(Encoder(model, Hardware(), 64, prompt).embed(TEXTS), expected) > 0.99999
    assert least_cosine(Encoder(model, Hardware("cpu", "bf16"), 64).embed(TEXTS), peer.encode_document(TEXTS)) > 0.995


@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_pooling_and_head(tmp_path, include_prompt):
    modes = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
    head = [
        modules.Pooling(32, modes, include_prompt),
        modules.Dense(192, 16, use_residual=True),
        modules.LayerNorm(16),
    ]
    peer, model = save_model(tmp_path, transformers.BertConfig(**SMALL), *head, prompts={"document": "a page: "})
    expected = peer.encode_document(TEXTS, normalize_embeddings=True)
    assert least_cosine(Encoder(model, Hardware(), 64).embed(TEXTS), expected) > 0.99999


def test_a_models_files_cannot_name_code_to_run(tmp_path):
    _, model = save_model(tmp_path, transformers.BertConfig(**SMALL), modules.Pooling(32), modules.Dense(32, 8))
    path = tmp_path / "model/2_Dense/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"activation_function": "os.getcwd"}))
    with pytest.raises(CurationError, match="activation getcwd"):
        Encoder(model, Hardware(), 64)
    (tmp_path / "model/2_Dense/model.safetensors").rename(tmp_path / "model/2_Dense/pytorch_model.bin")
    with pytest.raises(CurationError, match=r"Dense module has no model\.safetensors"):
        Encoder(model, Hardware(), 64)


def test_static_models_in_both_layouts(static_model, tmp_path):
    texts = [bag(n) for n in range(5)]
    peer = SentenceTransformer(modules=[modules.StaticEmbedding.load(str(static_model))], device="cpu")
    peer.save(str(tmp_path), create_model_card=False)
    for folder in (static_model, tmp_path):
        ours = load_static(Pretrained(str(folder), ""), 128).embed(texts)
        assert least_cosine(ours, peer.encode(texts, normalize_embeddings=True)) > 0.99999


def test_a_home_keeps_the_precision_that_it_first_chose(curate, tmp_path, tiny, monkeypatch):
    _, model = save_model(tmp_path, transformers.BertConfig(**SMALL), modules.Pooling(32))
    path = write_lines(tmp_path / "in.jsonl", [{"text": text} for text in TEXTS])
    job = path, "--until", "embeddings", "--config", tiny, "--rules", "none", "--set", f"embeddings.model={model.name}"
    # The tasks run here, where the processor can be made to seem another.
    monkeypatch.setattr(LocalPool, "run", lambda self, calls, needs=None: enumerate(call() for call in calls))
    monkeypatch.setattr(pretrained, "fastest_precision", lambda device, with_int8: "int8")
    assert "dimensions, int8" in curate("run", *job).err
    monkeypatch.setattr(pretrained, "fastest_precision", lambda device, with_int8: "fp32")
    assert "Built 0 of" in curate("run", "--until", "embeddings").err


def test_a_large_corpus_gets_a_distilled_model_and_keeps_it(curate, tmp_path, tiny, monkeypatch):
    texts = [
        "The doctor gave the patient medicine for the infection at the hospital.",
        "A nurse treated the sick man with drugs in the clinic.",
        "The striker scored two goals as the team won the football match.",
        "Our soccer club lost the league game after a late penalty.",
    ]
    path = write_lines(tmp_path / "in.jsonl", [{"text": text} for text in texts])
    monkeypatch.setattr(embedder, "LARGE_CORPUS", 3)
    assert "static" in curate("run", path, "--until", "embeddings", "--config", tiny, "--rules", "none").err
    vectors = np.array(curate.rows("select embedding from embeddings"))[:, 0]
    assert (vectors @ vectors.T - np.eye(4)).argmax(axis=1).tolist() == [1, 0, 3, 2]
    monkeypatch.undo()
    assert "Built 0 of" in curate("run", "--until", "embeddings").err
    assert "static" not in curate("run", "--until", "embeddings", "--set", "embeddings.static=false").err
    assert "have 384" in curate.attempt("run", "--until", "embeddings", "--set", "embeddings.dimensions=500").err
