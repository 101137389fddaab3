"""A Hugging Face causal model, behind the interface of the models that are trained here."""

import torch
from torch import Tensor, nn

from curation_platform.errors import CurationError
from curation_platform.models.causal import CausalModel
from curation_platform.models.hub import Pretrained
from curation_platform.models.loading import load_config, load_tokenizer, load_weights
from curation_platform.models.vocabulary import BOUNDARY, PublishedVocabulary

_TUNING_RATE = 1e-4


class PublishedModel(CausalModel):
    """Its ids are the tokenizer's plus one, so that 0 is the boundary here too."""

    first_id = 1

    def __init__(self, model: Pretrained, device: str = "cpu") -> None:
        from transformers import AutoModelForCausalLM

        super().__init__()
        config, tokenizer = load_config(model), load_tokenizer(model)
        whole = load_weights(model, AutoModelForCausalLM, dtype=torch.float32).requires_grad_(False)
        head, self.body = whole.get_output_embeddings(), whole.base_model
        self.body.config.use_cache = False
        starts = (tokenizer.bos_token_id, tokenizer.eos_token_id, getattr(config, "bos_token_id", None))
        if (
            (start := next((one for one in starts if one is not None), None)) is None
            or head is None
            or whole is self.body
        ):
            raise CurationError(f"{model.name} is not a causal language model with a token that starts a text")
        self._start = start
        self.head_weight, self.head_bias = head.weight, head.bias
        self.soft_cap = getattr(config.get_text_config(), "final_logit_softcapping", None)
        self._scale = getattr(config, "logit_scale", None) or 1 / getattr(config, "logits_scaling", 1)
        self._require_plain_head(model, whole)
        for value in self.linear_parameters().values():
            value.requires_grad_(True)
        self.to(device)

    def forward(self, ids: Tensor) -> Tensor:
        states: Tensor = self.body(input_ids=self._own(ids))[0]
        return states if self._scale == 1 else states * self._scale

    def head(self) -> tuple[Tensor, Tensor | None]:
        return self.head_weight, self.head_bias

    def repeated_blocks(self) -> list[nn.Module]:
        return [block for block in self.modules() if type(block).__name__ in self.body._no_split_modules]

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.AdamW(self.linear_parameters().values(), _TUNING_RATE, weight_decay=0, fused=True)]

    def _own(self, ids: Tensor) -> Tensor:
        return torch.where(ids == BOUNDARY, self._start, ids - 1)

    @torch.no_grad()
    def _require_plain_head(self, model: Pretrained, whole: nn.Module) -> None:
        ids = torch.tensor([[BOUNDARY, 11, 12, 13, 14, 15], [BOUNDARY, 11, 12, 13, 24, 25]])
        theirs = whole(input_ids=self._own(ids)).logits.log_softmax(dim=-1)
        if not torch.allclose(theirs[0, :4], theirs[1, :4], atol=1e-3):
            raise CurationError(f"{model.name} is not a causal language model: it reads the tokens that follow")
        states = self(ids)
        if states.shape[-1] != self.head_weight.shape[1] or not torch.allclose(
            self.logits(states).log_softmax(dim=-1), theirs, atol=1e-2
        ):
            raise CurationError(f"{model.name} is not supported: its logits are not a linear map of its last states")


def published_vocabulary(model: Pretrained) -> PublishedVocabulary:
    if (backend := getattr(load_tokenizer(model), "backend_tokenizer", None)) is None:
        raise CurationError(f"{model.name} is not supported: it has no fast tokenizer")
    return PublishedVocabulary(backend)
