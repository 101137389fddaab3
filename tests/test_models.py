import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from corpus import article
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from curation_platform.models import mixers
from curation_platform.models.batching import in_batches
from curation_platform.models.head_loss import TILE_LOGITS
from curation_platform.models.int8 import Int8Linear
from curation_platform.models.loss import Scorer, batch_losses
from curation_platform.models.muon import Muon
from curation_platform.models.recipe import ARCHITECTURES, Recipe
from curation_platform.models.small_model import Experts, LanguageModel
from curation_platform.models.training import mean_loss, train
from curation_platform.models.vocabulary import BOUNDARY, Vocabulary, pack
from curation_platform.scoring.percentiles import fit_quantiles, percentiles
from curation_platform.stages.proxy_model import token_ids
from curation_platform.stages.reference import Reference, loss_measure
from curation_platform.store.objects import FolderObjects
from curation_platform.store.store import Store

RECIPE = Recipe(width=32, layers=2, context=32, tokens=0)
TEXTS = [article(n, topic) for n in range(60) for topic in ("wanted", "other")]


@pytest.fixture(scope="module")
def vocabulary():
    return Vocabulary.train(TEXTS, 512)


def scrambled(module):
    """New layers start at zero, which would hide any fault in them."""
    torch.manual_seed(0)
    for value in module.parameters():
        if value.ndim == 2:
            torch.nn.init.normal_(value, std=0.2)
    return module


@given(st.text())
def test_tokens_account_for_every_byte(vocabulary, text):
    (ids,) = vocabulary.encode([text])
    assert BOUNDARY not in ids
    assert vocabulary.token_bytes[ids].sum() == len(text.encode())


@given(st.lists(st.lists(st.integers(1, 99), max_size=20)), st.integers(1, 9))
def test_packing_predicts_each_token_once(documents, context):
    predicted = pack([np.array(ids, np.int32) for ids in documents], context)[:, 1:].ravel()
    assert predicted[predicted != BOUNDARY].tolist() == [token for ids in documents for token in ids]


@given(st.text(min_size=1), st.integers(1, 9))
def test_reading_all_of_a_text_reads_each_byte_once(vocabulary, text, context):
    rows, _, sizes = vocabulary.read([text], context, "all")
    assert vocabulary.token_bytes[rows].sum() == sizes[0] == len(text.encode())


def test_a_model_that_knows_nothing_pays_log_v_a_token(vocabulary):
    blank = LanguageModel(RECIPE, vocabulary.size)
    torch.nn.init.zeros_(blank.embedding.weight)
    (ids,) = vocabulary.encode(["héllo"])
    found = Scorer(blank).row_nats(vocabulary.read(["héllo"], 32, 1).rows)
    assert found == pytest.approx([len(ids) * math.log(vocabulary.size)])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_training_learns_a_source_that_needs_two_tokens_of_context(architecture):
    # Each token is the one two before it, plus one or two: ln 2 at best, and ln 16 with no context.
    steps = np.random.default_rng(0).integers(1, 3, (2500, 16, 2))
    steps[:, 0] = np.random.default_rng(1).integers(16, size=(2500, 2))
    rows = np.pad(steps.cumsum(axis=1).reshape(2500, 32) % 16 + 1, ((0, 0), (1, 0))).astype(np.int32)
    model = LanguageModel(replace(RECIPE, architecture=architecture), 17)
    train(model, rows[:2400], 8, "fp32")
    loss = float(batch_losses(model, torch.from_numpy(rows[2400:]).long())[:, 2:].mean().detach())
    assert math.log(2) - 0.02 < loss < (1.6 if architecture == "linear_attention" else 0.9)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_no_model_sees_the_future_or_its_batch(architecture):
    recipe = replace(RECIPE, context=80, architecture=architecture)
    model = scrambled(LanguageModel(recipe, 50))
    ids = torch.randint(1, 50, (6, 81))
    changed = ids.clone()
    changed[:, 45:] = 5
    before, after = model(ids[:, :-1]), model(changed[:, :-1])
    assert torch.allclose(before[:, :45], after[:, :45], atol=1e-5)
    changed = ids.clone()
    changed[:, 30] = ids[:, 30] % 49 + 1
    assert not torch.allclose(before[:, 36], model(changed[:, :-1])[:, 36], atol=1e-4)
    ids[2, 20:] = BOUNDARY
    plain = batch_losses(model, ids).sum(dim=1).tolist()
    scorer = Scorer(LanguageModel.from_bytes(model.to_bytes(), recipe, "cpu"))
    rows = ids.int().numpy()
    assert scorer.row_nats(rows) == pytest.approx(plain, rel=1e-5)
    assert [scorer.row_nats(row[None])[0] for row in rows] == pytest.approx(plain, rel=1e-5)


def by_head(layer, states, parts):
    return layer.inputs(states).view(len(states), parts, -1, 32).permute(1, 2, 0, 3)


def retention_step_by_step(layer, states):
    queries, keys, values, gates = by_head(layer, states, 4)
    queries, keys = layer.rotated(queries), layer.rotated(keys) / 32**0.5
    decay, state, outputs = torch.tensor([1 - 2**-5, 1 - 2**-6])[:, None, None], 0, []
    for at in range(len(states)):
        state = decay * state + keys[:, at, :, None] * values[:, at, None]
        outputs.append(
            (F.rms_norm((queries[:, at, None] @ state)[:, 0], [32], eps=1e-6) * F.silu(gates[:, at])).flatten()
        )
    return layer.output(torch.stack(outputs))


def linear_attention_step_by_step(layer, states):
    queries, keys, values = by_head(layer, states, 3)
    queries, keys = F.elu(queries) + 1, F.elu(keys) + 1
    turned_queries, turned_keys, state, normaliser, outputs = layer.rotated(queries), layer.rotated(keys), 0, 0, []
    for at in range(len(states)):
        state, normaliser = state + turned_keys[:, at, :, None] * values[:, at, None], normaliser + keys[:, at]
        outputs.append(
            ((turned_queries[:, at, None] @ state)[:, 0] / (queries[:, at] * normaliser).sum(1, True)).flatten()
        )
    return layer.output(torch.stack(outputs))


def mamba_step_by_step(layer, states):
    gates, raw, steps = layer.inputs(states).split([128, 160, 2], dim=-1)
    convolved = F.conv1d(F.pad(raw.T, (3, 0)), layer.taps.permute(2, 1, 0), groups=160).T
    state, outputs = 0, []
    for gate, mixed, step in zip(gates, F.silu(convolved), F.softplus(steps + layer.step_bias), strict=True):
        x, b, c = mixed[:128].view(2, 64), mixed[128:144], mixed[144:]
        state = (-step * layer.log_rate.exp()).exp()[:, None, None] * state + (step[:, None] * x)[..., None] * b
        outputs.append(F.rms_norm((state @ c + layer.skip[:, None] * x).flatten() * F.silu(gate), [128], eps=1e-6))
    return layer.output(torch.stack(outputs))


@pytest.mark.parametrize("length", [1, 32, 100])
@pytest.mark.parametrize(
    ("mixer", "recurrence"),
    [
        (mixers.Retention, retention_step_by_step),
        (mixers.LinearAttention, linear_attention_step_by_step),
        (mixers.Mamba, mamba_step_by_step),
    ],
)
def test_each_chunked_form_equals_its_recurrence(mixer, recurrence, length):
    layer, states = scrambled(mixer(64, 100)), torch.randn(length, 64)
    assert torch.allclose(layer(states[None])[0], recurrence(layer, states), atol=2e-4)


def test_experts_equal_a_loop_over_tokens():
    layer, states = scrambled(Experts(32)), torch.randn(40, 32)
    for state, found in zip(states, layer(states[None])[0], strict=True):
        logits, chosen = layer.router(state).topk(2)
        parts = (layer.downs[at](F.gelu(layer.ups[at](state))) for at in chosen)
        assert torch.allclose(found, sum(map(torch.mul, logits.softmax(0), parts, strict=True)), atol=1e-5)


@given(st.integers(1, 40), st.integers(1, 200), st.integers(1, 70))
def test_int8_products_are_exact_on_whole_levels_and_ignore_their_batch(rows, inputs, outputs):
    torch.manual_seed(0)
    # With the extremes side by side, which would overflow AVX2's 16-bit sums if anything did.
    levels, weight = torch.randint(-127, 128, (rows, inputs)), torch.randint(-63, 64, (outputs, inputs))
    levels[:, :2], weight[:, :2] = 127, 63
    states, weight = levels * torch.logspace(-6, 6, rows)[:, None], weight * torch.rand(outputs, 1)
    layer, expected = Int8Linear(weight, None), states.double() @ weight.double().T
    assert ((layer(states) - expected).abs() <= 1e-6 * states.abs() @ weight.abs().T).all()
    assert torch.equal(layer(states)[:1], layer(states[:1]))
    assert torch.equal(Int8Linear(weight, bias := torch.randn(outputs))(0 * states)[0], bias)


def test_a_batch_that_does_not_fit_is_halved_and_no_row_is_lost():
    lengths, sizes = np.array([10, 0, 30] * 20), []

    def work(members):
        sizes.append(len(members))
        # A real failure of the allocator: no machine has an exabyte.
        torch.empty(2**60 if lengths[members].max() * len(members) > 100 else 1, dtype=torch.uint8)
        return members

    done = np.concatenate([members for members, _ in in_batches(lengths, 600, work)])
    assert sorted(done) == np.flatnonzero(lengths).tolist() and sizes[:4] == [20, 10, 5, 2]
    with pytest.raises(RuntimeError, match="allocate"):
        list(in_batches(lengths, 600, lambda _: torch.empty(2**60, dtype=torch.uint8)))


def test_no_document_is_scored_by_the_model_that_trained_on_its_host(finished):
    store = Store(FolderObjects(finished.home / "store"))
    reference = Reference.of(store.head("calibration"))
    measure = loss_measure("loss", reference, windows=1, device="cpu")
    documents = pl.DataFrame({"host": [f"site{n}.example" for n in range(12)], "text": article(0)})
    measured = measure.compute(store, documents)["nats"]
    window = reference.tokenizer(store).read([article(0)], reference.context, 1).rows
    by_model = [reference.scorer(store, fold, "cpu").row_nats(window)[0] for fold in (0, 1)]
    trained_in = reference.folds.of(documents)
    assert reference.folds.by == "host" and set(trained_in) == {0, 1} and abs(by_model[0] - by_model[1]) > 0.01
    assert measured.to_list() == pytest.approx([by_model[1 - fold] for fold in trained_in])


def test_percentiles_are_within_a_language_and_never_tie_at_the_ends():
    values = np.arange(1.0, 101)
    sample = pl.DataFrame({"source": "web", "language": ["en"] * 100 + ["zh"] * 100, "x": [*values, *values + 1000]})
    quantiles = fit_quantiles(sample, "x")
    ranks = percentiles(sample, "x", quantiles).to_numpy().reshape(2, 100)
    assert [values[(row > 30) & (row <= 95)].tolist() for row in ranks] == [list(range(31, 96))] * 2
    later = pl.DataFrame({"source": "web", "language": ["en", "en", "en", "fr"], "x": [200, 300, None, 500]})
    high, higher, missing, pooled = percentiles(later, "x", quantiles)
    assert 99.5 < high < higher < 100 and missing is None and pooled == pytest.approx(50, abs=1)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_fused_head_gives_autograds_loss_and_gradients(architecture, monkeypatch):
    monkeypatch.setitem(TILE_LOGITS, "cpu", 1)
    model = LanguageModel(Recipe(32, 1, 40, 1000, architecture), 50)
    batch = torch.from_numpy(np.random.default_rng(0).integers(0, 50, (5, 41)))
    train(model, batch.numpy(), 1, "fp32")  # Away from the zeros that it starts at.
    fused, plain = mean_loss(model, batch, "fp32"), batch_losses(model, batch).sum() / (batch[:, 1:] != 0).sum()
    torch.testing.assert_close(fused, plain)
    weights = list(model.parameters())
    torch.testing.assert_close(torch.autograd.grad(fused, weights), torch.autograd.grad(plain, weights))


def test_muon_equals_pytorchs():
    torch.manual_seed(0)
    shapes = [(32, 32), (96, 32), (32, 128), (4, 32)]
    ours, theirs = ([torch.zeros(shape, requires_grad=True) for shape in shapes] for _ in range(2))
    optimizers = Muon(ours, lr=0.1), torch.optim.Muon(theirs, lr=0.1, weight_decay=0)
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn_like(one)
        for optimizer in optimizers:
            optimizer.step()
    for one, other in zip(ours, theirs, strict=True):
        assert (one - other).norm() < 0.03 * other.norm()


@pytest.mark.parametrize("texts", [[], ["one text"], ["same", "same"], ["short", "a longer text"]])
def test_token_ids_are_lists_whatever_their_lengths(texts, tmp_path):
    store, vocabulary = Store(FolderObjects(tmp_path)), Vocabulary.train(["a longer text"], 300)
    ids = token_ids(store, store.put_file("vocabulary", "json", vocabulary.definition.encode()), pl.Series(texts))
    assert ids.list.len().to_list() == [len(one) for one in vocabulary.encode(texts)]
