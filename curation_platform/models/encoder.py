"""Sentence embeddings from a Hugging Face Transformer, with its own pooling, dense layers and prompt."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from curation_platform.errors import CurationError
from curation_platform.models.batching import BATCH_TOKENS, in_batches
from curation_platform.models.hardware import Hardware, float_type
from curation_platform.models.hub import Pretrained
from curation_platform.models.inference import freeze
from curation_platform.models.loading import context_limit, load_config, load_tokenizer, load_weights
from curation_platform.models.sentence_recipe import UNKNOWN_SHARE, Module, read_recipe

_SHORT_WINDOW = 512

# Each takes the states of a batch, and the first position to pool.
_POOLING: dict[str, Callable[[Tensor, int], Tensor]] = {
    "cls": lambda states, first: states[:, first],
    "lasttoken": lambda states, first: states[:, -1],
    "max": lambda states, first: states[:, first:].amax(dim=1),
    "mean": lambda states, first: states[:, first:].mean(dim=1),
    "mean_sqrt_len_tokens": lambda states, first: states[:, first:].sum(dim=1) / (states.shape[1] - first) ** 0.5,
    "weightedmean": lambda states, first: (
        functional.normalize(torch.arange(first + 1.0, states.shape[1] + 1).to(states), p=1, dim=0) @ states[:, first:]
    ),
}


class Encoder:
    def __init__(self, model: Pretrained, hardware: Hardware, window_tokens: int, prompt: str | None = None) -> None:
        self._recipe = recipe = read_recipe(model, prompt)
        self._device, self._window_tokens = hardware.device, window_tokens
        self._lower_case = recipe.body.config("sentence_bert_config.json").get("do_lower_case", False)
        if unknown := set(recipe.pooling) - set(_POOLING):
            raise CurationError(f"{model.name} pools by {unknown.pop()}, which is not supported")
        folder = recipe.body.folder
        self.tokenizer = load_tokenizer(model, folder)
        is_t5 = "t5" in load_config(model, folder).model_type
        self._model = load_weights(
            model,
            transformers.AutoModelForTextEncoding if is_t5 else transformers.AutoModel,
            folder,
            dtype=float_type(hardware.precision),
            # On a CPU, PyTorch's fused bf16 attention takes twice as long as two plain products.
            attn_implementation="eager"
            if hardware == Hardware("cpu", "bf16") and window_tokens <= _SHORT_WINDOW
            else None,
        ).to(self._device)
        if hardware.precision != "bf16":
            freeze(self._model, hardware.precision)
        self._model.config.use_cache = False
        self._head = [_head_layer(module, self._device) for module in recipe.head]
        if window_tokens > (limit := context_limit(model, folder)):
            raise CurationError(f"embeddings.window_tokens is {window_tokens}; {model.name} reads {limit}")
        (prompt_ids,) = self._tokenize([""])
        if len(prompt_ids) > window_tokens // 2:
            raise CurationError(f"the prompt takes {len(prompt_ids)} tokens, over half of embeddings.window_tokens")
        closed = bool(prompt_ids) and prompt_ids[-1] in self.tokenizer.all_special_ids
        self._first_pooled = len(prompt_ids) - closed if recipe.prompt and not recipe.pools_prompt else 0
        self.width = self._forward([[0] * (self._first_pooled + 1)]).shape[1]

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Unit vectors; zeros for a text of no tokens."""
        return self._embed_tokens(self._tokenize(texts))

    def is_legible(self, texts: Sequence[str]) -> list[bool]:
        """Texts that the tokenizer cannot spell all look alike."""
        unknown = self.tokenizer.unk_token_id
        return [row.count(unknown) <= UNKNOWN_SHARE * len(row) for row in self._tokenize(texts)]

    def embed_alone(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        """Each token as if it were a whole text."""
        frame = self.tokenizer("a", return_special_tokens_mask=True)
        ids, added = frame["input_ids"], frame["special_tokens_mask"]
        before, after = ids[: added.index(0)], ids[len(added) - added[::-1].index(0) :]
        return self._embed_tokens([[*before, token, *after] for token in tokens])

    def _embed_tokens(self, ids: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """A batch holds texts of one token count, so there is no padding to compute."""
        vectors = np.zeros((len(ids), self.width), np.float32)
        lengths = np.array([len(row) for row in ids], int)
        lengths[lengths <= self._first_pooled] = 0
        batches = in_batches(
            lengths, BATCH_TOKENS[self._device], lambda rows: self._forward([ids[at] for at in rows]), False
        )
        for rows, pooled in batches:
            vectors[rows] = functional.normalize(pooled).cpu().numpy()
        return vectors

    def _tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        if not texts:
            return []
        prompted = [self._recipe.prompt + text for text in texts]
        prompted = [text.lower() for text in prompted] if self._lower_case else prompted
        ids: list[list[int]] = self.tokenizer(prompted, truncation=True, max_length=self._window_tokens)["input_ids"]
        return ids

    @torch.inference_mode()
    def _forward(self, ids: Sequence[Sequence[int]]) -> Tensor:
        states = self._model(input_ids=torch.tensor(ids, device=self._device)).last_hidden_state.float()
        vectors = torch.cat([_POOLING[mode](states, self._first_pooled) for mode in self._recipe.pooling], dim=1)
        for layer in self._head:
            vectors = layer(vectors)
        return vectors


def _head_layer(module: Module, device: str) -> Callable[[Tensor], Tensor]:
    if module.kind == "Normalize":
        return functional.normalize
    weights = {name: value.float() for name, value in load_file(module.file("model.safetensors"), device).items()}
    if module.kind == "LayerNorm":
        return lambda x: functional.layer_norm(x, x.shape[1:], weights["norm.weight"], weights["norm.bias"])
    config = module.config()
    # Only looked up among PyTorch's own activations: a model's files never choose what is imported.
    name = config.get("activation_function", "Tanh").rpartition(".")[2]
    if name not in ("Identity", *nn.modules.activation.__all__):
        raise CurationError(f"{module.model.name} has the activation {name}, which is not supported")
    activation = getattr(nn, name)()

    def dense(x: Tensor) -> Tensor:
        y: Tensor = activation(functional.linear(x, weights["linear.weight"], weights.get("linear.bias")))
        if not config.get("use_residual"):
            return y
        return y + (functional.linear(x, weights["residual.weight"]) if "residual.weight" in weights else x)

    return dense
