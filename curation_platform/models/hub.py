"""Pretrained models by name or folder, held to one revision. Only safetensors weights are loaded."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from curation_platform.errors import CurationError, first_line


@dataclass(frozen=True)
class Pretrained:
    name: str
    revision: str  # A commit on the hub, or the hash of a folder's files.

    def file(self, name: str) -> Path | None:
        """The local path of one of the model's files, or None if it has no such file."""
        if Path(self.name).is_dir():
            path = Path(self.name, name)
            return path if path.exists() else None
        return _download(self.name, self.revision, name)


def latest_revision(name: str, branch: str = "main") -> str:
    """The commit that the model's branch names. Without a network, the cached one."""
    config = _download(name, branch, "config.json") or _download(name, branch, "tokenizer.json")
    if config is None:
        raise CurationError(f"cannot load {name}: it has no config.json" + f" at {branch}" * (branch != "main"))
    return config.parent.name


@cache
def _download(name: str, revision: str, file: str) -> Path | None:
    import huggingface_hub
    from huggingface_hub.errors import RemoteEntryNotFoundError

    huggingface_hub.logging.set_verbosity_error()
    try:
        # What a commit holds, or lacks, never changes, so the cache can answer for the hub.
        if revision != "main" and (known := huggingface_hub.try_to_load_from_cache(name, file, revision=revision)):
            return Path(known) if isinstance(known, str) else None
        return Path(huggingface_hub.hf_hub_download(name, file, revision=revision))
    except RemoteEntryNotFoundError:
        return None
    except (OSError, ValueError) as error:
        # A mirror says only 404 of a file that a known commit lacks.
        if revision != "main" and getattr(getattr(error.__cause__, "response", None), "status_code", None) == 404:
            return None
        raise CurationError(
            f"cannot load {name}: it is not a folder, and the hub did not give it ({first_line(error)})"
        ) from error
