"""Check every stored file, and take the damaged ones out of the way of the run that makes them again.

Tasks are deterministic and files are named by their content, so what is rebuilt takes its old place.
"""

from collections.abc import Callable
from typing import NamedTuple

from curation_platform.home import Home, Project
from curation_platform.operations.garbage import memo_references, named_by
from curation_platform.operations.publish import purge_memo
from curation_platform.stages.pipeline import TO_THE_MIX
from curation_platform.store.manifest import Manifest
from curation_platform.store.mixes import locks, mix_files
from curation_platform.store.store import SET_ASIDE, Store, manifest_key
from curation_platform.store.tables import TRAINING_CORPUS


class Checkup(NamedTuple):
    checked: int
    faults: dict[str, str]  # "missing" or "damaged", by key.
    results: list[Manifest]  # The current ones that have lost a file.
    mixes: list[str]  # The ids of those that cannot be exported.


def verify(home: Home, project: Project, store: Store, report: Callable[[int, int], None]) -> Checkup:
    """The caller holds the home's lock. Nothing is deleted that is not made again: damaged bytes are kept."""
    objects = store.objects
    keys = [key for folder in ("data", "measures", "memos", "manifests", "locks") for key in objects.list(folder)]
    faults = {}
    for at, (key, is_sound) in enumerate(zip(keys, store.each(store.is_sound, keys), strict=True)):
        report(at + 1, len(keys))
        if not is_sound:
            faults[key] = "damaged"
    for key in faults:
        objects.copy(key, f"{SET_ASIDE}/{key}")
        objects.delete(key)
    present = set(keys) - faults.keys()

    for head in objects.list("heads"):
        if (key := store.file(head).decode(errors="replace")) not in present:
            faults.setdefault(key if key.startswith("manifests/") else head, "missing")
            objects.delete(head)
    made, kept = store.manifests(), locks(store)
    wanted = {manifest_key(asset, fingerprint) for lock in kept for asset, _, fingerprint in lock.results}
    live = [*store.heads(), *(one for one in made if manifest_key(one.asset, one.fingerprint) in wanted)]
    wanted |= {key for one in live for key in one.files()} | {one.found.key for one in project.removals}
    faults = dict.fromkeys(sorted(wanted - present), "missing") | faults
    faults |= _forget_broken_exports(store, made, present)

    for memo, named in memo_references(store).items():
        if not named <= present:
            objects.delete(memo)
    # A shard that is read again has its purged text again.
    for mix in (None, *(lock.id for lock in kept)) if faults else ():
        store.forget(purge_memo(store, mix))
    store.record_losses({key for one in made for key in one.files()} - present)
    faults |= _check_mix(home, store)
    hurt = [one for one in store.heads() if not store.is_whole(one)]
    for one in hurt:  # No run makes these again, and nothing is published while one is current.
        if one.asset not in (stage.name for stage in TO_THE_MIX):
            store.retire(one.asset, one.snapshot)
    lost = faults.keys() - set(objects.list("manifests")) - present
    broken = {manifest_key(one.asset, one.fingerprint) for one in made if not store.is_whole(one)} | lost
    return Checkup(
        len(keys),
        faults,
        hurt,
        [lock.id for lock in kept if any(manifest_key(asset, name) in broken for asset, _, name in lock.results)],
    )


def _forget_broken_exports(store: Store, made: list[Manifest], present: set[str]) -> dict[str, str]:
    """An export's files are listed in a table and not in its manifest, so the result goes whole."""
    faults, current = {}, store.head(TRAINING_CORPUS.name)
    for corpus in (one for one in made if one.asset == TRAINING_CORPUS.name):
        if lost := (corpus.files() - present) or named_by(store, [corpus]) - present:
            if corpus == current:
                store.retire(corpus.asset)
                faults = dict.fromkeys(sorted(lost), "missing")
            store.objects.delete(manifest_key(corpus.asset, corpus.fingerprint))
    return faults


def _check_mix(home: Home, store: Store) -> dict[str, str]:
    """Its files are copies of shards, and the next run or command that publishes it puts them back."""
    copies, faults = mix_files(store), {}
    for (copy, shard), found in zip(copies.items(), store.each(store.objects.hash, copies), strict=True):
        if found is None or not (found in shard or found == store.objects.hash(shard)):
            faults[copy] = "damaged" if found else "missing"
            store.objects.delete(copy)
    if faults:
        home.mix.unlink(missing_ok=True)  # Half a mix must not pass for a whole one.
    return faults
