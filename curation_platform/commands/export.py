"""`curate export`. It builds `training_corpus` and nothing else, and changes no setting of the home."""

import sys
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from curation_platform.commands.building import run_alone
from curation_platform.commands.flags import given
from curation_platform.commands.turn import turn
from curation_platform.config import Choices, flatten, parse_value
from curation_platform.engine.materialise import materialise, plan_of
from curation_platform.engine.request import apply_settings
from curation_platform.errors import CurationError, NotReady
from curation_platform.export.delivery import File, deliver, own_files
from curation_platform.export.places import Folder, Place, Prefix
from curation_platform.home import Home, Project
from curation_platform.operations.publish import publish
from curation_platform.report.card import dataset_card
from curation_platform.report.progress import ConsoleProgress
from curation_platform.report.tables import printable
from curation_platform.resources.compute import ComputeResource
from curation_platform.resources.locate import open_runtime, open_store
from curation_platform.s3 import is_remote
from curation_platform.stages.export_tokens import export_tokenizer
from curation_platform.stages.training_corpus import exported_mix, training_corpus
from curation_platform.store.catalogue import open_results
from curation_platform.store.manifest import Manifest
from curation_platform.store.mixes import (
    Export,
    Lock,
    export_defaults,
    find_lock,
    record_export,
    record_export_defaults,
)
from curation_platform.store.store import Store

_TOKENS_A_SECOND = 1e6  # A first guess, for one worker.


def main(arguments: Namespace) -> None:
    home = Home.locate(arguments.home)
    folder = _destination(arguments.folder, home, home.started_project())
    with turn(home):
        project = home.project()
        store = open_store(home, project.settings.store)
        publish(home, store)
        lock, defaults = find_lock(store, arguments.mix) if arguments.mix else None, project.settings.model_dump()
        if lock:
            defaults = export_defaults(store, lock)
            apply_settings(project, [flatten(defaults) | {"export.mix": lock.id}])
        apply_settings(project, [_flags(arguments)])
        corpus = _build(home, project, store, lock)
        if not lock:
            record_export_defaults(store, corpus.facts["mix"], defaults)
        results = find_lock(store, corpus.facts["mix"]).manifests(store)
        with open_results(store, results) as db:
            card = dataset_card(db, corpus, results)
        listing = store.read(corpus.shards()[0], "file", "xxh3_128", "bytes", "key")
        files = {name: File(xxh3, size, partial(store.file, key)) for name, xxh3, size, key in listing.rows()}
        changes = deliver(folder, files | {"README.md": File.of(card.encode())}, corpus.facts)
        record_export(store, Export(folder=str(folder), mix=corpus.facts["mix"], token_map=corpus.shards("token_map")))
    print(f"Mix     {corpus.facts['mix']}")
    print(printable(f"Corpus  {corpus.summary}"))
    print(printable("Folder  {}: {:,} files written, {:,} unchanged, {:,} removed".format(folder, *changes)))
    if note := _other_count(corpus, next(one for one in results if one.asset == "token_counts")):
        print(printable(note), file=sys.stderr)
    if not arguments.mix and (lacking := project.snapshots.keys() - {one.snapshot for one in results}):
        print(printable(f"warning: the mix lacks {', '.join(sorted(lacking))}; see `curate status`"), file=sys.stderr)


def _flags(arguments: Namespace) -> Choices:
    flags = {
        "export.format": arguments.format,
        "export.tokenizer": arguments.tokenizer,
        "export.eos_token": arguments.eos_token,
        "export.bos": arguments.bos,
        "export.seed": arguments.seed,
        "export.shard_tokens": arguments.shard_tokens and parse_value(arguments.shard_tokens),
    }
    return given(flags)


def _destination(location: str, home: Home, project: Project) -> Place:
    store = project.settings.store
    inputs = {path for sources in project.snapshots.values() for source in sources.values() for path in source.paths}
    if is_remote(location):
        folder, stored = PurePosixPath(location), PurePosixPath(store.url or home.store)
        # The store's bucket is on the store's server.
        place: Place = Prefix(location, store.endpoint if folder.parts[:2] == stored.parts[:2] else None)
        roots = {path: PurePosixPath(path) for path in inputs}
    elif "://" in location:
        raise CurationError(f"cannot export to {location}; name a local folder, or s3://")
    else:
        if (path := Path(location).expanduser().resolve()).exists() and not path.is_dir():
            raise CurationError(f"{path} is not a folder")
        folder, stored, place = PurePosixPath(path), PurePosixPath(home.store), Folder(path)
        roots = {} if path.is_relative_to(home.root) else {one: PurePosixPath(Path(one).resolve()) for one in inputs}
    if folder.is_relative_to(stored):
        raise CurationError(f"{place} is inside the home's store; export to another folder")
    for name, root in sorted(roots.items()):
        if folder.is_relative_to(root) or any(up.match(name) for up in (folder, *folder.parents)):
            raise CurationError(f"{place} is inside the input {name}, so the next run would read it; choose another")
    own_files(place)  # A manifest that cannot be read is refused before any work.
    return place


def _build(home: Home, project: Project, store: Store, lock: Lock | None) -> Manifest:
    pool, budget = ComputeResource().pool(project.settings), store.head("budget")
    seconds = budget.facts["tokens"] / _TOKENS_A_SECOND / pool.workers if budget else 0
    progress = ConsoleProgress([(training_corpus.name, None)], lambda asset, documents: seconds)
    runtime = replace(open_runtime(home, project, pool), store=store, report=progress.advance)
    try:
        exported_mix(plan := plan_of(runtime, training_corpus))
    except NotReady as error:
        raise CurationError(f"{home.root} has no finished mix; `curate run` makes it") from error
    with progress.live():
        name, found = project.settings.export.tokenizer or project.settings.tokenizer, export_tokenizer(plan)
        if lock and found and lock.models.get(name, found.revision) != found.revision:
            raise CurationError(f"the tokenizer {name} has changed since the mix {lock.id} was made")
        run_alone(runtime, training_corpus.name, progress)
    return materialise(runtime, training_corpus).manifest


def _other_count(corpus: Manifest, counted: Manifest) -> str | None:
    facts, budgets = corpus.facts, counted.arguments["tokenizer"]
    if (own := facts["tokenizer"]) is None or own["revision"] == budgets["revision"]:
        return None
    tokens = facts["tokens"] - facts["documents"] * (1 + len(own["bos_ids"]))
    if tokens == facts["budget_tokens"]:
        return None
    return (
        f"warning: the text has {tokens:,} tokens of {own['name']}, and the budget counted {facts['budget_tokens']:,} "
        f"of {budgets['name']}; `curate run --tokenizer` cuts the mix in other tokens"
    )
