"""Each CUDA path against the CPU's answer. It needs no hub and no fixture: `pytest --noconftest tests/test_cuda.py`."""

import copy
import inspect
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from scipy.stats import spearmanr

from curation_platform.graph.adjacency import from_edges
from curation_platform.graph.betweenness import sample_sources
from curation_platform.graph.centrality import Kernels
from curation_platform.lab.generation import sample
from curation_platform.lab.gradient_cosines import Gradients
from curation_platform.lab.widening import Writer
from curation_platform.models import probe
from curation_platform.models.classifier import Classifier
from curation_platform.models.encoder import Encoder
from curation_platform.models.hardware import Hardware, devices
from curation_platform.models.hub import Pretrained
from curation_platform.models.loss import Scorer
from curation_platform.models.loss_probe import keeps_ranking, probed_precision
from curation_platform.models.muon import Muon
from curation_platform.models.published import PublishedModel
from curation_platform.models.recipe import ARCHITECTURES, Recipe
from curation_platform.models.small_model import LanguageModel
from curation_platform.models.training import draw_rows, mean_loss, train
from curation_platform.models.vocabulary import Vocabulary, pack
from curation_platform.scoring import ekfac, influence, lissa
from curation_platform.scoring.gradients import mean_gradient

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = "cuda"
RECIPE = Recipe(width=64, layers=2, context=80, tokens=0)
SMALL = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 2}
FAMILIES = {
    "llama": transformers.LlamaConfig(**SMALL, num_key_value_heads=1),
    "gpt2": transformers.GPT2Config(n_embd=64, n_layer=2, n_head=2, n_inner=96),
    "neox": transformers.GPTNeoXConfig(**SMALL),
    "gemma2": transformers.Gemma2Config(**SMALL, head_dim=32, num_key_value_heads=1, final_logit_softcapping=5.0),
    "phi": transformers.PhiConfig(**SMALL),
}


@pytest.fixture(scope="module")
def texts():
    parts = (part for module in (inspect, np.ma.core) for part in inspect.getsource(module).split("\n\n"))
    return [part for part in parts if len(part) > 20]


@pytest.fixture(scope="module")
def vocabulary(texts):
    return Vocabulary.train(texts, 512)


@pytest.fixture(scope="module")
def rows(vocabulary, texts):
    return draw_rows(pack(vocabulary.encode(texts), RECIPE.context), 80_000, 0)


@pytest.fixture(scope="module")
def ragged(vocabulary, texts):
    return vocabulary.read(["a", *texts[:200]], RECIPE.context, 1).rows


@pytest.fixture
def saved(vocabulary, rows, tmp_path):
    """Saves a model of a config. A causal one is trained first, so that texts differ in their loss."""

    def save(config, kind=transformers.AutoModelForCausalLM):
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=copy.deepcopy(vocabulary._tokenizer), bos_token="<s>", eos_token="<s>"
        )
        config.vocab_size = len(tokenizer)
        torch.manual_seed(0)
        model = kind.from_config(config).to(GPU)
        optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
        for batch in (torch.from_numpy(rows).long().to(GPU) - 1).clamp(min=0).split(16) * model.can_generate():
            model(batch, labels=batch).loss.backward()
            optimizer.step(), optimizer.zero_grad()
        model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
        return Pretrained(str(tmp_path), "")

    return save


def relative_error(found, expected):
    found, expected = (torch.cat([one[name].flatten().cpu() for name in expected]) for one in (found, expected))
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_small_models_train_and_score_alike(architecture, vocabulary, rows, ragged):
    assert GPU in devices()
    recipe, last = replace(RECIPE, architecture=architecture), {}
    for device, precision in (("cpu", "fp32"), (GPU, "bf16"), (GPU, "fp32")):
        model = LanguageModel(recipe, vocabulary.size).to(device)
        last[device, precision] = train(model, rows, 8, precision)[-1][1]
    assert list(last.values()) == pytest.approx([last["cpu", "fp32"]] * 3, rel=0.02)
    assert max(last.values()) < np.log(vocabulary.size) - 1
    models, gradients = [LanguageModel.from_bytes(model.to_bytes(), recipe, one) for one in (GPU, "cpu")], []
    for one in models:
        mean_loss(one, torch.from_numpy(ragged[:16]).long().to(one.device), "fp32").backward()
        gradients.append({name: value.grad for name, value in one.named_parameters()})
    assert relative_error(*gradients) < 1e-4
    np.testing.assert_allclose(*(Scorer(one).row_nats(ragged) for one in models), rtol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.03)])
def test_muon_takes_the_same_steps(dtype, tolerance):
    found = []
    for device in (GPU, "cpu"):
        torch.manual_seed(0)
        matrices = {shape: torch.zeros(shape, device=device) for shape in [(32, 32), (96, 32), (32, 128), (4, 32)]}
        optimizer = Muon(matrices.values(), lr=0.1)
        optimizer.param_groups[0]["dtype"] = dtype
        for _ in range(3):
            for shape, matrix in matrices.items():
                matrix.grad = torch.randn(shape).to(device)
            optimizer.step()
        found.append(matrices)
    assert relative_error(*found) < tolerance


@pytest.mark.parametrize("family", FAMILIES)
def test_published_losses_in_each_precision(family, saved, ragged):
    source, sizes = saved(FAMILIES[family]), np.count_nonzero(ragged, axis=1)
    exact = Scorer(PublishedModel(source)).row_nats(ragged) / sizes
    for precision, tolerance in (("fp32", 1e-5), ("bf16 head", 3e-3), ("bf16", 1e-2)):
        found = Scorer(PublishedModel(source, GPU), precision).row_nats(ragged) / sizes
        np.testing.assert_allclose(found, exact, rtol=tolerance)
        assert keeps_ranking(found, exact)
    tuned = [PublishedModel(source, device) for device in (GPU, "cpu")]
    assert train(tuned[0], ragged, 32, "fp32")[-1] == pytest.approx(train(tuned[1], ragged, 32, "fp32")[-1], rel=1e-4)


def test_the_probe_takes_bf16_only_as_far_as_it_keeps_the_ranking(saved, ragged):
    source, sizes = saved(FAMILIES["llama"]), np.count_nonzero(ragged, axis=1)

    def scorer_in(offset, precision):
        model = PublishedModel(source, GPU)
        embedding = model.body.get_input_embeddings()
        # In bf16 the sum loses all that tells one token from another, and in fp32 next to nothing.
        embedding.weight += offset
        embedding.register_forward_hook(lambda layer, given, made: made - offset)
        return Scorer(model, precision)

    chosen = [probed_precision(partial(scorer_in, offset), ragged, sizes) for offset in (0, 64)]
    assert chosen == ["bf16", "bf16 head"]


def test_a_batch_that_overflows_the_gpu_is_halved(rows):
    scorer = Scorer(LanguageModel(replace(RECIPE, width=1024), 512).to(GPU))
    expected = scorer.row_nats(rows)
    torch.cuda.empty_cache()
    failures, total = torch.cuda.memory_stats()["num_ooms"], torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 3e8) / total)
    try:
        np.testing.assert_allclose(scorer.row_nats(rows), expected, rtol=1e-5)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures


@pytest.mark.parametrize("family", [*ARCHITECTURES, "llama", "gpt2", "neox"])
def test_influence_is_the_same(family, saved, vocabulary, rows, monkeypatch):
    monkeypatch.setattr(lissa, "_STEPS", 6)
    if family in FAMILIES:
        load = partial(PublishedModel, saved(FAMILIES[family]))
    else:
        recipe = replace(RECIPE, architecture=family)
        train(trained := LanguageModel(recipe, vocabulary.size).to(GPU), rows, 16, "fp32")
        load = partial(LanguageModel.from_bytes, trained.to_bytes(), recipe)
    model, stepped, on_cpu, found = load(GPU), load(GPU), load("cpu"), []
    for one in (model, on_cpu):
        gradient = mean_gradient(one, rows[:20])
        stored = {name: value.cpu() for name, value in ekfac.fit_curvature(one, rows[20:220], None).items()}
        found.append((gradient, lissa.solve(one, rows[20:220], gradient), ekfac.precondition(one, stored, gradient)))
    for ours, theirs, tolerance in zip(*found, (1e-4, 1e-3, 0.05), strict=True):
        assert relative_error(ours, theirs) < tolerance
    direction = ekfac.precondition(model, ekfac.fit_curvature(model, rows[20:220], seed=0), found[0][0])
    scored = rows[300:364]
    exact = influence.exact_slopes(on_cpu, {name: value.cpu() for name, value in direction.items()}, scored)
    influence.step_along(stepped, direction, 1e-4)
    assert spearmanr(Scorer(stepped).row_nats(scored) - Scorer(model).row_nats(scored), exact).statistic > 0.99


def test_the_encoder_gives_the_same_vectors(saved, texts):
    source = saved(transformers.BertConfig(**SMALL, initializer_range=0.1), transformers.AutoModel)
    exact = Encoder(source, Hardware(), 64)
    for precision, floor in (("fp32", 0.99999), ("bf16", 0.999)):
        encoder = Encoder(source, Hardware(GPU, precision), 64)
        assert (encoder.embed(texts[:100]) * exact.embed(texts[:100])).sum(axis=1).min() > floor
        assert probe.agree(exact.embed, encoder.embed)


def test_the_classifier_gives_the_same_scores(saved, texts):
    config = transformers.BertConfig(**SMALL, initializer_range=0.1)
    source = saved(config, transformers.AutoModelForSequenceClassification)
    found, expected = (Classifier(source, None, device).score(texts[:100]) for device in (GPU, "cpu"))
    assert np.abs(found - expected).max() < 1e-3 * expected.std()


def test_the_labs_models_write_and_compare_alike(saved, vocabulary, rows, texts):
    train(model := LanguageModel(RECIPE, vocabulary.size).to(GPU), rows, 16, "bf16")
    models = model, copy.deepcopy(model).cpu()
    found, expected = (sample(one, 50, 20, seed=0) for one in models)
    assert (found == expected).all(axis=1).mean() > 0.9
    np.testing.assert_allclose(
        *(Gradients(one, vocabulary, 80).cosines(texts[:4], texts[2:6]) for one in models), atol=1e-4
    )
    writer = Writer(saved(FAMILIES["llama"]), GPU)
    assert all(written := writer.write(texts[:3], 0, 16)) and written == writer.write(texts[:3], 0, 16)


@pytest.mark.parametrize("directed", [False, True])
def test_centralities_are_the_same(directed):
    ends = (100_000 * np.random.default_rng(0).random((2, 800_000)) ** [[2], [4]]).astype(int)
    graph, sources = from_edges(*ends, 100_000, directed), sample_sources(100_000, 32, 0)
    gpu, cpu = Kernels(graph, GPU), Kernels(graph)
    np.testing.assert_allclose(gpu.dependencies(sources), cpu.dependencies(sources), rtol=1e-5)
    np.testing.assert_allclose(gpu.katz(), cpu.katz(), rtol=1e-7)
    np.testing.assert_allclose(gpu.pagerank(), cpu.pagerank(), rtol=1e-7)
    assert np.array_equal(gpu.dependencies(sources), gpu.dependencies(sources))
    held = torch.cuda.memory_allocated()
    gpu.release()
    assert torch.cuda.memory_allocated() < held
