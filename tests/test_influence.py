"""Losses and influence on our models and on published ones, against transformers and dense linear algebra."""

import copy
import re

import numpy as np
import pytest
import torch
import transformers
from conftest import ROOT
from corpus import article
from scipy.stats import spearmanr

from curation_platform.errors import CurationError
from curation_platform.models.hub import Pretrained, latest_revision
from curation_platform.models.loss import Scorer
from curation_platform.models.loss_probe import keeps_ranking
from curation_platform.models.published import PublishedModel, published_vocabulary
from curation_platform.models.recipe import Recipe
from curation_platform.models.small_model import LanguageModel
from curation_platform.models.training import train
from curation_platform.models.vocabulary import Vocabulary, pack
from curation_platform.scoring import ekfac, influence, lissa
from curation_platform.scoring.gradients import mean_gradient

TEXTS = [article(n, topic) for n in range(60) for topic in ("wanted", "other")]
SMALL = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
FAMILIES = {
    "llama": (transformers.LlamaConfig(**SMALL), "body.layers.1.mlp.down_proj"),
    "gpt2": (transformers.GPT2Config(n_embd=16, n_layer=2, n_head=2, n_inner=24), "body.h.1.mlp.c_proj"),
    "neox": (transformers.GPTNeoXConfig(**SMALL), "body.layers.1.mlp.dense_4h_to_h"),
    "gemma2": (
        transformers.Gemma2Config(**SMALL, head_dim=8, num_key_value_heads=1, final_logit_softcapping=1.0),
        "body.layers.1.mlp.down_proj",
    ),
    "opt": (transformers.OPTConfig(**SMALL, ffn_dim=24), "body.decoder.layers.1.fc2"),
    "phi": (transformers.PhiConfig(**SMALL), "body.layers.1.mlp.fc2"),
    "granite": (transformers.GraniteConfig(**SMALL, logits_scaling=4.0), "body.layers.1.mlp.down_proj"),
}


@pytest.fixture(scope="module")
def vocabulary():
    return Vocabulary.train(TEXTS, 512)


@pytest.fixture(scope="module")
def rows(vocabulary):
    return pack(vocabulary.encode(TEXTS), 32)


@pytest.fixture(scope="module")
def trained(vocabulary, rows):
    model = LanguageModel(Recipe(32, 2, 32, 0), vocabulary.size)
    train(model, rows, 8, "fp32")
    return model


def save_causal_model(folder, config, vocabulary, kind=transformers.AutoModelForCausalLM):
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=copy.deepcopy(vocabulary._tokenizer), bos_token="<s>"
    )
    config.vocab_size, config.initializer_range = len(tokenizer), 0.3
    torch.manual_seed(0)
    model = kind.from_config(config).eval()
    for name, value in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(value, std=0.3)
    model.save_pretrained(folder), tokenizer.save_pretrained(folder)
    return model, tokenizer, Pretrained(str(folder), "")


@torch.no_grad()
def transformers_nats(model, tokenizer, texts, tokens):
    rows = (tokenizer(text, add_special_tokens=False)["input_ids"][:tokens] for text in texts)
    batches = [torch.tensor([[tokenizer.bos_token_id, *row]]) for row in rows]
    return np.array([float(model(ids, labels=ids).loss) * (ids.shape[1] - 1) for ids in batches])


@pytest.mark.parametrize("family", FAMILIES)
def test_losses_equal_those_of_transformers(family, vocabulary, tmp_path):
    theirs, tokenizer, source = save_causal_model(tmp_path, FAMILIES[family][0], vocabulary)
    texts = ["a", *TEXTS[:5], "Short text."]
    reading = published_vocabulary(source).read(texts, 48, 1)
    found = Scorer(PublishedModel(source)).row_nats(reading.rows)
    assert found == pytest.approx(transformers_nats(theirs, tokenizer, texts, 48), rel=1e-5)
    assert reading.sizes.tolist() == vocabulary.token_bytes[reading.rows].sum(axis=1).tolist()


def test_a_model_that_is_not_causal_is_refused_by_name(vocabulary, tmp_path):
    *_, source = save_causal_model(
        tmp_path, transformers.BertConfig(**SMALL), vocabulary, transformers.AutoModelForMaskedLM
    )
    with pytest.raises(CurationError, match=f"{tmp_path.name} is not a causal"):
        PublishedModel(source)


def test_the_probe_tells_which_precisions_keep_pythias_ranking():
    name = "EleutherAI/pythia-70m"
    source, manual = Pretrained(name, latest_revision(name)), (ROOT / "docs/reference/scores.md").read_text()
    texts = [part for part in re.split(r"\n\n", manual) if len(part) > 200][:20]
    rows, _, sizes = published_vocabulary(source).read(texts, 48, 1)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    exact = transformers_nats(theirs, tokenizer, texts, 48) / sizes
    fast = Scorer(PublishedModel(source), "bf16 head").row_nats(rows) / sizes
    assert keeps_ranking(fast, exact) and np.abs(fast / exact - 1).max() < 0.003
    assert not keeps_ranking(transformers_nats(theirs.bfloat16(), tokenizer, texts, 48) / sizes, exact)


@pytest.mark.parametrize("family", ["ours", "llama", "gpt2", "neox", "opt"])
def test_ekfac_equals_the_dense_formula_and_forward_passes_give_its_slopes(family, trained, rows, vocabulary, tmp_path):
    model, name = copy.deepcopy(trained), "blocks.1.mixer.output"
    if family != "ours":
        config, name = FAMILIES[family]
        model = PublishedModel(save_causal_model(tmp_path, config, vocabulary)[2])

    def flat(tensors):
        weight = tensors[f"{name}.weight"].T if family == "gpt2" else tensors[f"{name}.weight"]
        bias = [tensors[f"{name}.bias"][:, None]] if f"{name}.bias" in tensors else []
        return torch.cat([weight, *bias], dim=1).flatten().double()

    factors = ekfac.fit_curvature(model, rows[:40], seed=None)
    basis = torch.kron(factors[f"{name}.outputs"], factors[f"{name}.inputs"]).double()
    # Each row's gradient by plain autograd, and the Fisher's diagonal in the Kronecker basis.
    gradients = torch.stack([flat(mean_gradient(model, row[None])) for row in rows[:40]])
    eigenvalues = torch.diag(basis.T @ (gradients.T @ gradients / 40) @ basis)
    target = mean_gradient(model, rows[100:110])
    expected = torch.linalg.solve(basis @ torch.diag(eigenvalues + 0.1 * eigenvalues.mean()) @ basis.T, flat(target))
    direction = ekfac.precondition(model, factors, target)
    assert (flat(direction) - expected).norm() < 1e-3 * expected.norm()

    scored, stepped = rows[200:240], copy.deepcopy(model)
    exact, epsilon = influence.exact_slopes(model, direction, scored), influence.step_along(stepped, direction)
    slopes = (Scorer(stepped).row_nats(scored) - Scorer(model).row_nats(scored)) / epsilon
    assert spearmanr(slopes, exact).statistic > 0.99
    assert np.abs(slopes - exact).max() < 0.05 * np.abs(exact).max()


def test_lissa_on_a_diagonal_and_when_its_scale_is_too_small():
    def product(vector):
        return {"x": torch.tensor([1.0, 2.0]) * vector["x"]}

    gradient = {"x": torch.ones(2)}
    assert lissa.largest_eigenvalue(product, gradient) == pytest.approx(2, rel=1e-3)
    assert lissa.lissa(product, gradient, 0, 4, 90)["x"].tolist() == pytest.approx([1, 0.5], rel=1e-4)
    with pytest.raises(CurationError, match="diverged"):
        lissa.lissa(product, gradient, 0, 0.9, 90)


def test_lissa_equals_a_direct_solve(vocabulary, tmp_path):
    config = transformers.GPT2Config(n_embd=4, n_layer=1, n_head=1, n_inner=4)
    model = PublishedModel(save_causal_model(tmp_path, config, vocabulary)[2])
    rows = vocabulary.read(TEXTS[:6], 4, 1).rows
    parameters, ids = model.linear_parameters(), torch.from_numpy(rows[:3, :-1]).long()

    def flat(tensors, leading=0):
        return torch.cat([tensors[name].flatten(leading) for name in parameters], dim=-1).detach().double()

    def logits_at(values):
        return model.logits(torch.func.functional_call(model, values, ids)).flatten(0, 1)

    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        jacobian = flat(torch.func.jacfwd(logits_at)({k: v.detach() for k, v in parameters.items()}), leading=2)
    odds = logits_at(parameters).detach().double().softmax(dim=-1)
    curvature = sum(j.T @ (torch.diag(p) - torch.outer(p, p)) @ j for j, p in zip(jacobian, odds, strict=True)) / 3
    scale, gradient = 2 * float(torch.linalg.eigvalsh(curvature)[-1]), mean_gradient(model, rows[3:])
    expected = torch.linalg.solve(curvature + 0.05 * scale * torch.eye(len(curvature)), flat(gradient))
    found = lissa.lissa(lambda v: lissa.gauss_newton_product(model, rows[:3], v), gradient, 0.05 * scale, scale, 200)
    assert (flat(found) - expected).norm() < 2e-3 * expected.norm()


def test_a_row_with_nothing_to_predict_has_no_slope():
    model = LanguageModel(Recipe(width=32, layers=1, context=16, tokens=0), 64)
    rows = pack([np.arange(1, 17, dtype=np.int32)], 16)
    first, last = influence.exact_slopes(model, mean_gradient(model, rows[:1]), rows)
    assert first > 0 and last == 0
