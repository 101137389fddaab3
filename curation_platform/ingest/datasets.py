"""Data sets on the Hugging Face hub: `hf://datasets/OWNER/NAME[@REVISION][/PATH]`."""

import glob
import os
import re
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from curation_platform.errors import CurationError, first_line
from curation_platform.ingest.formats import get_format_suffix
from curation_platform.ingest.skipping import (
    DOCUMENTATION,
    UNKNOWN_FORMAT,
    SkippedFiles,
    find_skipped_files,
    is_documentation,
)

_URL = re.compile(r"hf://(?:datasets/)?(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/?(?P<path>.*)")


class Download(NamedTuple):
    revision: str
    pattern: str  # The path or glob of the files in the hub's cache.
    skipped: SkippedFiles | None = None  # The files under the URL that were not downloaded.


def download_dataset(url: str, pinned: Download | None) -> Download:
    """Download the data files of `url`, at the revision of `pinned` or else at the one that `url` names."""
    from huggingface_hub import HfApi, logging

    if not (parts := _URL.fullmatch(url)):
        raise CurationError(f"{url} is not of the form hf://datasets/OWNER/NAME[@REVISION][/PATH]")
    logging.set_verbosity_error()
    repo, pattern = parts["repo"], parts["path"].strip("/")
    hub = HfApi(os.environ.get("HF_ENDPOINT"))
    try:
        info = hub.dataset_info(repo, revision=pinned.revision if pinned else unquote(parts["revision"] or "main"))
        names, skipped = _select_files([file.rfilename for file in info.siblings or ()], pattern)
        if not names or not info.sha:
            raise CurationError(f"{url} holds no files of a known format")
        cache = os.environ.get("HF_HUB_CACHE")
        paths = [
            hub.hf_hub_download(repo, name, repo_type="dataset", revision=info.sha, cache_dir=cache) for name in names
        ]
    except CurationError:
        raise
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        raise CurationError(f"cannot read {url}: {first_line(error)}") from error
    root = str(Path(paths[0]).parents[names[0].count("/")])
    return Download(info.sha, str(Path(glob.escape(root) if glob.has_magic(pattern) else root, pattern)), skipped)


def _select_files(names: list[str], pattern: str) -> tuple[list[str], SkippedFiles]:
    """Split the repository's files under `pattern` into those to download and those to skip."""
    reasons, selected, skipped = find_skipped_files(names, pattern.split("/")), [], SkippedFiles()
    for name in names:
        path = PurePosixPath(name)
        if pattern and not any(fnmatchcase(str(part), pattern.replace("**/", "*")) for part in (path, *path.parents)):
            continue
        if is_documentation(path.name):  # A repository's README is its dataset card.
            skipped.add_file(name, DOCUMENTATION)
        elif name in reasons or get_format_suffix(name) is None:
            skipped.add_file(name, reasons.get(name, UNKNOWN_FORMAT))
        else:
            selected.append(name)
    return selected, skipped
