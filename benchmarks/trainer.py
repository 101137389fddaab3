"""The proxy trainer beside a transformers Llama of the same shape, on one thread, as a worker runs it.

Both get the same batches and clipping. Llama has as many parameters, and AdamW, which costs less than our optimiser.
"""

from functools import partial

import torch
from harness import Given, Row, best_of
from inputs import documents
from transformers import LlamaConfig, LlamaForCausalLM

from curation_platform.models.hardware import fastest_precision
from curation_platform.models.mixers import HEAD_WIDTH
from curation_platform.models.recipe import Recipe
from curation_platform.models.small_model import LanguageModel
from curation_platform.models.training import draw_rows, train
from curation_platform.models.vocabulary import Vocabulary, pack

RECIPE, VOCABULARY = Recipe(width=64, layers=2, context=128, tokens=120_000), 4096


def ours(rows, precision: str) -> float:
    """The mean loss of the last twentieth of the steps."""
    return train(LanguageModel(RECIPE, VOCABULARY), rows, RECIPE.batch_size, precision)[-1][1]


def llama(rows, precision: str) -> float:
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=RECIPE.width,
        intermediate_size=round(RECIPE.width / 3) * 8,
        num_hidden_layers=RECIPE.layers,
        num_attention_heads=RECIPE.width // HEAD_WIDTH,
        tie_word_embeddings=True,
        use_cache=False,
    )
    torch.manual_seed(0)
    model, losses = LlamaForCausalLM(config), []
    optimizer = torch.optim.AdamW(model.parameters(), 5e-3, fused=True)
    for batch in torch.from_numpy(rows).long().split(RECIPE.batch_size):
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            loss = model(batch[:, :-1], labels=batch[:, :-1], shift_labels=batch[:, 1:].contiguous()).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    return float(torch.stack(losses[-(len(losses) // 20) :]).mean())


def beside_llama(given: Given):
    texts = documents(given)["text"][:1000].str.head(3000).to_list()
    rows = draw_rows(pack(Vocabulary.train(texts, VOCABULARY).encode(texts), RECIPE.context), RECIPE.tokens, 0)
    precision = fastest_precision("cpu")
    loss, seconds = best_of(2, partial(ours, rows, precision))
    tries = (best_of(2, partial(llama, rows, one)) for one in {precision, "fp32"})
    peer_loss, peer_seconds = min(tries, key=lambda found: found[1])
    yield Row(
        f"Training a proxy on {rows[:, 1:].size:,} tokens, {precision}",
        seconds,
        "transformers' Llama",
        peer_seconds,
        times=2,
        agreement=f"Last loss {loss:.2f}, against {peer_loss:.2f}",
        agrees=loss <= 1.01 * peer_loss,
    )
