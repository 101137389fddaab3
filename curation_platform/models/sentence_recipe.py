"""What a sentence model's files say about using it: sentence-transformers' layout, or Model2Vec's."""

import json
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from curation_platform.errors import CurationError
from curation_platform.models.hub import Pretrained

UNKNOWN_SHARE = 0.1  # A text with more than this unknown to the model is not legible to it.
_OLD_POOLING_NAMES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
_DOCUMENT_PROMPTS = ("document", "passage", "corpus")


class Module(NamedTuple):
    model: Pretrained
    kind: str
    folder: str

    def config(self, name: str = "config.json") -> Any:
        path = self.model.file(str(PurePosixPath(self.folder, name)))
        try:
            return json.loads(path.read_bytes()) if path else {}
        except ValueError as error:
            raise CurationError(f"cannot load {self.model.name}: {name} is not JSON") from error

    def file(self, name: str) -> Path:
        if (path := self.model.file(str(PurePosixPath(self.folder, name)))) is None:
            raise CurationError(f"cannot load {self.model.name}: its {self.kind} module has no {name}")
        return path


@dataclass(frozen=True)
class SentenceRecipe:
    body: Module
    pooling: tuple[str, ...]
    pools_prompt: bool
    head: tuple[Module, ...]  # What follows the pooling.
    prompt: str

    @property
    def is_static(self) -> bool:
        return self.body.kind == "StaticEmbedding"


def read_recipe(model: Pretrained, prompt: str | None = None) -> SentenceRecipe:
    """`prompt` names one of the model's prompts, or is the text itself. A plain encoder gets mean pooling."""
    root = Module(model, "Transformer", "")
    modules = [Module(model, one["type"].rpartition(".")[2], one["path"]) for one in root.config("modules.json")]
    if not modules:
        modules = [root._replace(kind="StaticEmbedding") if root.config().get("model_type") == "model2vec" else root]
    body, *head = (module for module in modules if module.kind != "Dropout")
    pooling = head.pop(0).config() if head and head[0].kind == "Pooling" else {}
    known = ("Normalize",) if body.kind == "StaticEmbedding" else ("Normalize", "Dense", "LayerNorm")
    unknown = [body] * (body.kind not in ("Transformer", "StaticEmbedding")) + [m for m in head if m.kind not in known]
    if unknown:
        raise CurationError(f"{model.name} has a {unknown[0].kind} module, which is not supported")
    old_modes = [mode for old, mode in _OLD_POOLING_NAMES.items() if pooling.get(f"pooling_mode_{old}")]
    modes = pooling.get("pooling_mode") or old_modes or "mean"
    return SentenceRecipe(
        body=body,
        pooling=(modes,) if isinstance(modes, str) else tuple(modes),
        pools_prompt=pooling.get("include_prompt", True),
        head=tuple(head),
        prompt=_prompt_text(root.config("config_sentence_transformers.json"), prompt),
    )


def _prompt_text(config: dict[str, Any], asked: str | None) -> str:
    prompts: dict[str, str] = config.get("prompts") or {}
    if asked is not None:
        return "" if asked == "none" else prompts.get(asked, asked)
    return next(
        (prompts[name] for name in (*_DOCUMENT_PROMPTS, config.get("default_prompt_name", "")) if prompts.get(name)), ""
    )
