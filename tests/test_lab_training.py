"""The samplers and the other ways to train, against closed forms and plain PyTorch."""

from collections import Counter
from random import Random

import numpy as np
import pytest
import torch
from corpus import article
from hypothesis import given
from hypothesis import strategies as st
from manual import examples
from torch.nn import functional as F
from torch.utils.data import DataLoader

from curation_platform.lab.generation import sample, stepwise
from curation_platform.lab.gradient_cosines import Gradients, sketch
from curation_platform.lab.regimes import Regimes, gradient_overlap
from curation_platform.lab.samplers import CurriculumSampler, RaritySampler, SelfChoiceSampler
from curation_platform.lab.transforms import drop_words, replace_characters
from curation_platform.models.recipe import Recipe
from curation_platform.models.small_model import LanguageModel
from curation_platform.models.training import draw_rows, train
from curation_platform.models.vocabulary import Vocabulary
from curation_platform.stages.lab.reselection import reselect

RECIPE = Recipe(32, 1, 16, 640)


def random_model(vocabulary=20):
    model = LanguageModel(RECIPE, vocabulary)
    torch.manual_seed(0)
    with torch.no_grad():
        for value in model.parameters():
            value.normal_(0, 0.2)
    return model


def test_the_curriculum_shuffles_once_and_then_favours_high_losses_in_a_data_loader():
    sampler = CurriculumSampler(2000, boost=2)
    loader, seen = DataLoader(range(2000), 50, sampler=sampler), []
    for step, batch in enumerate(loader):
        sampler.record(batch, batch % 2 + 100 - step)  # Training lowers every loss, and that must not count.
        seen += batch.tolist()
    assert sorted(seen) == list(range(2000)) != seen
    second = torch.cat(list(loader))
    assert len(second) == 2000 and (second % 2).float().mean() == pytest.approx(2 / 3, abs=0.02)


def test_the_model_chooses_its_last_tenth_only_when_it_gets_there():
    seen, asked = [], []

    def losses(items):
        asked.append((len(seen), items))
        return items

    for batch in DataLoader(range(1000), 10, sampler=SelfChoiceSampler(1000, 500, losses)):
        seen += batch.tolist()
    ((when, offered),) = asked
    assert when == 450 and len(set(seen)) == 500 and sorted(seen[450:]) == sorted(offered)[-60:-10]


@given(st.integers(1, 60), st.integers(0, 60), st.integers(0, 9))
def test_self_choice_never_repeats(draws, spare, seed):
    drawn = list(SelfChoiceSampler(draws + spare, draws, lambda items: items, seed=seed))
    assert len(drawn) == len(set(drawn)) == draws


def test_rarity_weighs_copies_as_one_once_its_index_has_grown():
    rng = np.random.default_rng(0)
    family = np.r_[np.arange(20), np.zeros(299, int), np.ones(9, int)]
    vectors = rng.normal(size=(20, 64))[family] * 5 + rng.normal(0, 0.1, (len(family), 64))
    sampler = RaritySampler(vectors, 4000)
    counts = Counter(family[torch.cat(list(DataLoader(range(len(family)), 64, sampler=sampler)))])
    assert sum(counts.values()) == 4000 and list(counts.values()) == pytest.approx([200] * 20, rel=0.2)
    # On the way through, the kth copy has chance 1/k.
    taken = []
    for seed in range(40):
        sampler = RaritySampler(np.ones((300, 2)), 300, seed=seed)
        taken.append(next(count for count, _ in enumerate(sampler) if count + sampler.passed_over >= 300))
    assert np.mean(taken) == pytest.approx((1 / np.arange(1, 301)).sum(), rel=0.15)


def test_the_manuals_samplers_run():
    (example,), made = examples("lab", "python"), {}
    exec(example, made)
    assert [sum(len(indices) for indices, _ in made[name]) for name in ("rare", "chosen")] == [500, 500]


def test_the_gradient_overlap_is_autograds_and_can_be_descended():
    model, ids = random_model(), torch.randint(0, 20, (5, 17))
    head, states = model.head()[0].detach().requires_grad_(), model(ids[:, :-1])
    logits = F.linear(states, head)
    losses = (F.cross_entropy(one, labels, ignore_index=0) for one, labels in zip(logits, ids[:, 1:], strict=True))
    own = F.normalize(torch.stack([torch.autograd.grad(one, head, retain_graph=True)[0].flatten() for one in losses]))
    overlap = gradient_overlap(model, states, logits, ids[:, 1:])
    assert overlap.item() == pytest.approx((own @ own.T)[~torch.eye(5, dtype=bool)].square().mean().item(), rel=1e-4)
    overlap.backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    states = model(ids[:, :-1])
    assert gradient_overlap(model, states, model.logits(states), ids[:, 1:]) < overlap


def test_every_way_to_train_takes_the_plain_trainers_steps_and_watching_changes_nothing():
    rows, ways = np.random.default_rng(0).integers(1, 20, (80, 17), np.int32), Regimes(RECIPE, "fp32", 3)
    plain, looks = train(random_model(), draw_rows(rows, RECIPE.tokens, 3), RECIPE.batch_size, "fp32"), []
    assert ways.watched(random_model(), rows, [0.5, 1], looks.append) == plain and looks == [0.5, 1]
    chosen = ways.self_choice(random_model(), rows)
    assert chosen[:-1] == plain[:-1] and chosen != plain
    for curve in (chosen, ways.in_epochs(random_model(), rows, 2), ways.gradient_diversity(random_model(), rows)):
        assert [tokens for tokens, _ in curve] == [tokens for tokens, _ in plain]


@torch.no_grad()
def test_generation_follows_the_whole_forward_pass():
    model, ids = random_model(), torch.randint(1, 20, (3, 16))
    stepping = stepwise(model)
    assert torch.allclose(torch.cat([stepping(column) for column in ids.split(1, 1)], 1), model(ids), atol=1e-4)
    odds = model.logits(model(torch.zeros(1, 1, dtype=int)))[0, 0, 1:].softmax(0)
    assert np.bincount(sample(model, 4000, 2, 0)[:, 0])[1:] / 4000 == pytest.approx(odds.numpy(), abs=0.025)


def test_gradient_cosines_are_autograds_and_survive_folding():
    texts, vocabulary = [article(n)[:20] for n in range(3)], Vocabulary.train([article(0)], 300)
    model = random_model(vocabulary.size)

    def gradient(text):
        ids = torch.tensor([0, *vocabulary.encode([text])[0][:16]])
        loss = F.cross_entropy(model.logits(model(ids[None, :-1]))[0], ids[1:])
        return torch.cat([one.flatten() for one in torch.autograd.grad(loss, list(model.blocks.parameters()))])

    exact = F.normalize(torch.stack(list(map(gradient, texts))))
    assert Gradients(model, vocabulary, 16).cosines(texts, texts) == pytest.approx((exact @ exact.T).numpy(), abs=1e-5)
    one, noise = torch.randn(2, 10**6) + 1
    assert abs(sketch({"": one}) @ sketch({"": noise}) - F.cosine_similarity(one, noise, 0)) < 0.01


def test_transforms_change_a_twentieth_in_any_script():
    text = " ".join(f"wörd{chr(97 + n % 26)}" for n in range(100))
    assert sum(a != b for a, b in zip(text, replace_characters(text, Random(0)), strict=True)) == 30
    assert len(drop_words(text, Random(0)).split()) == 95
    assert 90 <= len(drop_words("天地玄黄宇宙洪荒日月" * 10, Random(0))) < 100


def test_selecting_again_takes_the_most_helpful_distinct_half():
    assert reselect(np.array([5, 5, -9, 4, np.nan, 1, 0, 2]), "aabcdefg", [10] * 8) == [0, 3, 5, 7]
