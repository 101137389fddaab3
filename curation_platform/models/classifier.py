"""Scores from a Hugging Face sequence classifier."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForSequenceClassification

from curation_platform.errors import CurationError
from curation_platform.models.batching import BATCH_TOKENS, Members, in_batches
from curation_platform.models.hub import Pretrained
from curation_platform.models.inference import freeze
from curation_platform.models.loading import context_limit, load_tokenizer, load_weights

_MOST_TOKENS = 512
_CHARACTERS_A_TOKEN = 10


class Classifier:
    def __init__(self, model: Pretrained, label: str | None, device: str) -> None:
        self._tokenizer, self._device = load_tokenizer(model), device
        self._model = load_weights(model, AutoModelForSequenceClassification, dtype=torch.float32).to(device)
        # A decoder finds a text's end by its padding. These batches have none, so any unused id will do.
        if self._model.config.pad_token_id is None:
            self._model.config.pad_token_id = -1
        self._tokens = min(_MOST_TOKENS, context_limit(model))
        labels = [name for _, name in sorted(self._model.config.id2label.items())]
        if label not in labels and (label is not None or len(labels) > 2):
            raise CurationError(f"set classifier.label to the label of good text; {model.name} has {', '.join(labels)}")
        self._label = labels.index(label) if label else len(labels) - 1
        freeze(self._model)

    @torch.inference_mode()
    def score(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """For each text's opening, a regression's value, or else the log-odds of the label."""
        openings = [text[: _CHARACTERS_A_TOKEN * self._tokens] for text in texts]
        ids = self._tokenizer(openings, truncation=True, max_length=self._tokens)["input_ids"] if texts else []

        def on_batch(members: Members) -> torch.Tensor:
            logits: torch.Tensor = self._model(
                input_ids=torch.tensor([ids[at] for at in members], device=self._device)
            ).logits
            rest = torch.cat([logits[:, : self._label], logits[:, self._label + 1 :]], dim=1)
            return logits[:, self._label] - (rest.logsumexp(dim=1) if rest.numel() else 0)

        scores, lengths = np.full(len(ids), np.nan), np.array([len(row) for row in ids], int)
        for members, found in in_batches(lengths, BATCH_TOKENS[self._device], on_batch, padded=False):
            scores[members] = found.cpu().numpy()
        return scores
