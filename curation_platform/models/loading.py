"""Load a model's parts with transformers: at one revision, from safetensors, and running none of its code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transformers
from safetensors import SafetensorError

from curation_platform.errors import CurationError, first_line
from curation_platform.models.hub import Pretrained


@contextmanager
def _loading(model: Pretrained, folder: str) -> Iterator[dict[str, Any]]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield {"revision": model.revision, "subfolder": folder, "trust_remote_code": False}
    except (OSError, ValueError, SafetensorError) as error:
        raise CurationError(f"cannot load {model.name}: {first_line(error)}") from error


def load_config(model: Pretrained, folder: str = "") -> Any:
    with _loading(model, folder) as options:
        return transformers.AutoConfig.from_pretrained(model.name, **options)


def load_tokenizer(model: Pretrained, folder: str = "") -> Any:
    with _loading(model, folder) as options:
        return transformers.AutoTokenizer.from_pretrained(model.name, **options)


def load_weights(model: Pretrained, kind: Any, folder: str = "", **chosen: Any) -> Any:
    """transformers fills a missing layer with random numbers, which would score without a sign of trouble."""
    with _loading(model, folder) as options:
        loaded, report = kind.from_pretrained(
            model.name, use_safetensors=True, output_loading_info=True, **options, **chosen
        )
    if missing := sorted(name for name in report["missing_keys"] if "pooler" not in name):
        raise CurationError(
            f"{model.name} cannot serve as a {type(loaded).__name__}: it has no weights for {missing[0]}"
        )
    return loaded


def context_limit(model: Pretrained, folder: str = "") -> int:
    """The most tokens that the model reads at once."""
    limit: int = load_tokenizer(model, folder).model_max_length
    return min(limit, getattr(load_config(model, folder).get_text_config(), "max_position_embeddings", limit))
