"""A mix is one result of `final_mix` for each snapshot of a budget. Its lock says what it was made from."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from curation_platform.errors import CurationError
from curation_platform.hashing import digest
from curation_platform.store.manifest import FORMAT_VERSION, Manifest, Shard, shards_in
from curation_platform.store.store import Store, require_format

_EXPORTING = ("seed", "tokenizer", "export")


class Lock(BaseModel):
    format_version: int = FORMAT_VERSION
    id: str
    made: datetime
    documents: int
    tokens: int
    policy: dict[str, Any]
    settings: dict[str, Any]
    models: dict[str, str]  # Revisions, by name.
    inputs: dict[str, dict[str, str]]  # By snapshot, or by asset: each file's hash, or its ETag.
    removals: list[str]
    results: list[tuple[str, str | None, str]]  # asset, snapshot, fingerprint

    def manifests(self, store: Store, asset: str | None = None) -> list[Manifest]:
        return [store.required(name, fingerprint) for name, _, fingerprint in self.results if asset in (None, name)]


class Export(BaseModel):
    folder: str
    mix: str
    token_map: list[Shard]


def whole_mix(store: Store) -> list[Manifest]:
    """The current mix, or nothing until every snapshot of the budget is written."""
    if (budget := store.head("budget")) is None:
        return []
    heads = [store.head("final_mix", snapshot) for snapshot in budget.facts["snapshots"]]
    parts = [part for part in heads if part and ("budget", None, budget.fingerprint) in part.inputs]
    return parts if len(parts) == len(heads) else []


def mix_id(parts: list[Manifest]) -> str:
    return digest([part.fingerprint for part in parts])[:12]


def policy_of(store: Store, budget: Manifest) -> dict[str, Any]:
    """The policy that a budget was cut by. One from before `mix.*` has it only in its input."""
    chosen = next(fingerprint for asset, _, fingerprint in budget.inputs if asset == "selection_policy")
    return dict(budget.facts.get("policy") or store.required("selection_policy", chosen).facts["policy"])


def mix_files(store: Store) -> dict[str, str]:
    """Names for the current mix's shards that one glob reads, each with its shard's key."""
    shards = shards_in(whole_mix(store), "final_mix")
    keys = [shard.key for shard in shards if shard.rows] or [shard.key for shard in shards[:1]]
    folder = f"mixes/{digest(keys)[:16]}"
    return {f"{folder}/part-{number:05}.parquet": key for number, key in enumerate(keys)}


def gather_mix(store: Store) -> str | None:
    """Put back any of those names that is missing, and return their folder."""
    if not (files := mix_files(store)):
        return None
    folder = min(files).rpartition("/")[0]
    missing = files.keys() - set(store.objects.list(folder))
    list(store.each(lambda name: store.objects.copy(files[name], name), missing))
    return folder


def lock_key(mix: str) -> str:
    return f"locks/{mix}.json"


def lock_mix(store: Store, settings: BaseModel) -> Lock | None:
    """The current mix's lock, which is written the first time that it is asked for."""
    if not (parts := whole_mix(store)):
        return None
    if (stored := store.objects.get(lock_key(mix_id(parts)))) is not None:
        return _parse(stored)
    results = store.lineage(parts)
    budget = next(one for one in results if one.asset == "budget")
    named = {one.snapshot or one.asset: _files(one) for one in results if one.asset in ("raw_documents", "host_graph")}
    # Evaluation text is named by the hashes of its splits.
    splits = {one.asset: one.arguments for one in results}.get("evaluation_text", {}).get("splits", {})
    named["evaluation_text"] = {
        split: key.rpartition("/")[2].partition(".")[0] for split, (_, key, _) in splits.items()
    }
    lock = Lock(
        id=mix_id(parts),
        made=max(part.work.finished for part in parts),
        documents=budget.rows_out,
        tokens=budget.facts["tokens"],
        policy=policy_of(store, budget),
        settings=settings.model_dump(mode="json"),
        models={one["name"]: one["revision"] for one in _having([one.arguments for one in results], "revision")},
        inputs={name: files for name, files in named.items() if files},
        removals=[one["entry"] for one in budget.arguments.get("removals", ())],
        results=[(one.asset, one.snapshot, one.fingerprint) for one in results],
    )
    store.objects.put_if_absent(lock_key(lock.id), lock.model_dump_json(indent=1).encode())
    return lock


def locks(store: Store) -> list[Lock]:
    """Oldest first."""
    return sorted((_parse(store.file(key)) for key in store.objects.list("locks")), key=lambda lock: lock.made)


def find_lock(store: Store, mix: str) -> Lock:
    """By its id, or the start of it."""
    keys = [key for key in store.objects.list("locks") if mix and key.startswith(f"locks/{mix}")]
    if len(keys) != 1:
        raise CurationError(f"{len(keys) or 'no'} mixes have an id that starts with {mix}; `curate mixes` lists them")
    return _parse(store.file(keys[0]))


def record_export(store: Store, export: Export) -> None:
    store.objects.put(f"exports/{digest(export.folder)}.json", export.model_dump_json().encode())


def record_export_defaults(store: Store, mix: str, settings: dict[str, Any]) -> None:
    """These can change while one mix is current, and so differ from its lock's."""
    store.objects.put(f"export-defaults/{mix}.json", json.dumps({name: settings[name] for name in _EXPORTING}).encode())


def export_defaults(store: Store, lock: Lock) -> dict[str, Any]:
    """What the home's settings gave the last export of this mix while it was current."""
    settings = json.loads(store.objects.get(f"export-defaults/{lock.id}.json") or "null") or lock.settings
    return {name: settings[name] for name in _EXPORTING}


def exports(store: Store) -> dict[str, Export]:
    """By key: the last export to each folder."""
    return {key: Export.model_validate_json(store.file(key)) for key in store.objects.list("exports")}


def _parse(data: bytes) -> Lock:
    require_format((fields := json.loads(data)).get("format_version"), f"the lock of mix {fields.get('id')}")
    return Lock.model_validate(fields)


def _files(result: Manifest) -> dict[str, str]:
    groups = [(source[0], source[-1]) for source in result.arguments.get("sources", ())]
    groups += result.arguments.get("files", {}).items()
    return {f"{group}/{file['name']}": file["content"] for group, files in groups for file in files}


def _having(value: Any, key: str) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and key in value:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _having(item, key)
