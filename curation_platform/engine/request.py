"""Merge new settings and inputs into what the home remembers. Nothing is saved here."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from curation_platform.config import LISTS, Choices, named_target
from curation_platform.errors import CurationError
from curation_platform.home import Project
from curation_platform.ingest.benchmarks import BENCHMARKS
from curation_platform.ingest.datasets import download_dataset
from curation_platform.ingest.discovery import find_snapshots, has_files, to_absolute_path
from curation_platform.ingest.sources import Kind, Source, parse_source
from curation_platform.models.hardware import devices
from curation_platform.models.recipe import ARCHITECTURES
from curation_platform.selection import presets

_MODELS = ("tokenizer", "export.tokenizer", "embeddings.model", "classifier.model", "lab.generator")


def apply_settings(project: Project, layers: list[Choices]) -> None:
    store = project.settings.store.url
    for layer in layers:
        if layer.get("budget.keep") is not None:
            if layer.get("budget.tokens") is not None:
                raise CurationError("give --keep or --tokens, not both")
            project.choices.pop("budget.tokens", None)
        project.choices |= {name: _normalised(name, value) for name, value in layer.items()}
    project.choices = {name: value for name, value in project.choices.items() if value is not None}
    if (project.settings.store.url or "").rstrip("/") != (store or "").rstrip("/") and project.latest:
        raise CurationError("a home keeps the store that it started with; give the new store a new --home")
    if "preset" not in project.choices:
        project.choices["preset"] = "gpu" if "cuda" in devices() else "cpu"
    is_new = any(layer.get("preset") == "webgraphmix" for layer in layers)
    if (
        is_new
        and project.choices["preset"] == "webgraphmix"
        and "device" not in project.choices
        and "cuda" in devices()
    ):
        project.choices["device"] = "cuda"
    for location in (
        *(one.location for one in project.settings.evaluation_locations()),
        *project.settings.classifier.curated,
    ):
        _local(project, location)


def _normalised(name: str, value: object) -> object:
    """Lists are split at commas, and paths made absolute: the UI and later runs start in other folders."""
    if name in LISTS and isinstance(value, str | list):
        items = map(str, [value] if isinstance(value, str) else value)
        parts = dict.fromkeys(
            part.strip() for item in items for part in ([item] if Path(item).exists() else item.split(","))
        )
        if name in ("scoring.models", "lab.models"):  # Their order matters.
            return [_model_name(part) for part in parts if part]
        if name == "evaluation.arms":
            return [policy_name(part) for part in parts if part not in ("none", "")]
        if name == "signals":
            named = (part.rpartition(":") for part in parts if part not in ("none", ""))
            return sorted(f"{to_absolute_path(path)}:{function}" if path else function for path, _, function in named)
        if name in ("skip", "clean.languages", "lab.options"):
            return sorted(parts.keys() - {"none", ""})
        return sorted({_location(part, name == "targets") for part in parts if part})
    if isinstance(value, str) and name in _MODELS:
        return _model_name(value)
    if isinstance(value, str) and name == "policy":
        return policy_name(value)
    return to_absolute_path(value) if isinstance(value, str) and name in ("graph.path", "lab.parallel") else value


def policy_name(given: str) -> str:
    return (
        to_absolute_path(given)
        if given not in ("search", *presets.NAMES) and Path(given).expanduser().exists()
        else given
    )


def _location(given: str, may_be_named: bool) -> str:
    name, location = named_target(given) if may_be_named and not has_files(given) else (None, given)
    location = location if location in BENCHMARKS and not Path(location).exists() else to_absolute_path(location)
    return f"{name}={location}" if name else location


def _model_name(given: str) -> str:
    return to_absolute_path(given) if given not in ARCHITECTURES and Path(given).expanduser().is_dir() else given


def _local(project: Project, location: str) -> str:
    """A data set on the hub is downloaded, and stays at the commit of its first use."""
    if location.startswith("hf://"):
        pinned = project.downloads.get(location)
        if not (pinned and has_files(pinned.pattern)):
            project.downloads[location] = download_dataset(location, pinned)
    return project.local(location)


def apply_inputs(
    project: Project, paths: Sequence[str] = (), options: Sequence[str] = (), snapshot: str | None = None
) -> None:
    """A source's paths decide what it has in the snapshots that they hold. All else in the home stays."""
    named: dict[tuple[str, Kind], set[str]] = defaultdict(set)
    for name, kind, path in (*(parse_source(f"web={path}:web") for path in paths), *map(parse_source, options)):
        named[name, kind].add(_local(project, to_absolute_path(path)))
    if len(named) > len({name for name, _ in named}):
        raise CurationError("one source is given two kinds")
    if named:
        project.forgotten = set()
        project.latest = [
            Source(name=name, kind=kind, paths=tuple(sorted(found)), snapshot=snapshot)
            for (name, kind), found in sorted(named.items())
        ]
    elif not project.latest or snapshot:
        raise CurationError("name the files or folders to read, as in `curate run crawl/`")
    for source in project.latest:
        if named or source.exists():
            _add_source(project, source)


def _add_source(project: Project, source: Source) -> None:
    found = find_snapshots(source.paths, source.snapshot).keys() - project.forgotten
    for sources in project.snapshots.values():
        for old in [old for old in sources.values() if source.covers(old)]:
            if old.snapshot and source.snapshot and old.snapshot != source.snapshot:
                # One folder has held two snapshots in turn. The first is now only in the store.
                sources[old.name] = old.model_copy(update={"paths": ()})
            else:
                del sources[old.name]  # A path that is read again replaces what it gave before.
    for name in sorted(found):
        project.snapshots.setdefault(name, {})[source.name] = source
    project.snapshots = {name: sources for name, sources in project.snapshots.items() if sources}
