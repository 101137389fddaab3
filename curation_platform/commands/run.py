"""`curate run`."""

import math
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial

from curation_platform.commands.flags import setting_layers
from curation_platform.commands.turn import turn
from curation_platform.config import Choices
from curation_platform.engine.request import apply_inputs, apply_settings
from curation_platform.engine.runtime import Runtime
from curation_platform.errors import CurationError
from curation_platform.home import ENGINE_VARIABLE, HOME_FILE, Home, Project, Sampling, read_project
from curation_platform.ingest.discovery import SnapshotFiles, count_skipped_files, scan_files, sort_naturally
from curation_platform.ingest.formats import require_known_format
from curation_platform.ingest.skipping import SkippedFiles
from curation_platform.ingest.sources import Source
from curation_platform.report.tables import format_table, printable
from curation_platform.resources.locate import open_runtime, open_store
from curation_platform.stages.raw_documents import count_source_skipped_files
from curation_platform.store.store import Store

_MIN_SAMPLED_FILES = 50


def main(arguments: Namespace) -> None:
    add_inputs = partial(apply_inputs, paths=arguments.inputs, options=arguments.source, snapshot=arguments.snapshot)
    redo = ["proxy_runs"] if arguments.search_again else []
    home, layers = Home.locate(arguments.home), setting_layers(arguments)
    if arguments.estimate:
        from curation_platform.commands.estimate import print_estimate

        print_estimate(_create_project(home, layers, add_inputs), arguments.until)
    elif arguments.sample is not None:
        sample_home = _create_sample_home(home, _create_project(home, layers, add_inputs), arguments.sample)
        run(sample_home, [], lambda project: None, arguments.until, redo)
        print(printable(f"Sample  `--home {shlex.quote(str(sample_home.root))}` opens it; {home.root} is as it was"))
    else:
        run(home, layers, add_inputs, arguments.until, redo)


def _create_project(home: Home, settings: list[Choices], add_inputs: Callable[[Project], None]) -> Project:
    project = home.project()
    apply_settings(project, settings)
    store = project.settings.store
    # A new home inherits the snapshots, settings and removals of the home that last used this store.
    if store.url and not project.latest and (saved := open_store(home, store).objects.get(HOME_FILE)):
        project = read_project(saved, store.url)
        apply_settings(project, settings)
    add_inputs(project)
    return project


def _create_sample_home(home: Home, project: Project, share: float) -> Home:
    """Create a separate home for `share`, so that `home` is not calibrated on a sample. Later samples reuse it."""
    if not 0 < share < 1:
        raise CurationError(f"--sample takes a share between 0 and 1, not {share:g}")
    listings = _list_inputs(project)
    sample_home = Home(home.root / "samples" / f"{share:g}")
    min_file_count = min((len(files) for listing in listings.values() for files in listing.values()), default=0)
    # Omitting whole files avoids reading them, but a few files are not a representative sample.
    file_share = min(1, max(share, _MIN_SAMPLED_FILES / max(min_file_count, 1)))
    project.sampling = sample_home.project().sampling or Sampling(file_share, share / file_share)
    # The sample's store is a local directory, which a cluster that uses S3 cannot access.
    if project.settings.store.url:
        dropped = ("store.", "engine", "workers")
        project.choices = {name: value for name, value in project.choices.items() if not name.startswith(dropped)}
        os.environ.pop(ENGINE_VARIABLE, None)
    if tokens := project.settings.budget.tokens:
        project.choices["budget.tokens"] = math.ceil(tokens * share)
    for removal in project.removals:
        removed_ids = open_store(home, home.project().settings.store).file(removal.found.key)
        open_store(sample_home, project.settings.store).objects.put_if_absent(removal.found.key, removed_ids)
    home.create()
    sample_home.save(project)
    return sample_home


def run(
    home: Home,
    settings: list[Choices],
    add_inputs: Callable[[Project], None],
    until: str = "final_mix",
    redo: Sequence[str] = (),
) -> None:
    create_project = partial(_create_project, home, settings, add_inputs)
    if not home.root.exists():
        _list_inputs(create_project())  # A mistyped command creates no directory.
    with turn(home):
        runtime = open_runtime(home, project := create_project())
        _drop_unread_sources(project, runtime.store)
        _warn_of_replaced_paths(home.project(), project)
        print(_format_inputs(runtime), end="\n\n", file=sys.stderr)

        from curation_platform.commands.building import build

        build(runtime, until, redo)


def _drop_unread_sources(project: Project, store: Store) -> None:
    """An earlier input that could never be read must not fail every later run."""
    for snapshot, sources in list(project.snapshots.items()):
        head = store.head("raw_documents", snapshot)
        read_names = {name for name, *_ in head.arguments["sources"]} if head else set()
        for name, source in list(sources.items()):
            if name not in read_names and not (source in project.latest and source.exists()):
                del sources[name]
        if not sources:
            del project.snapshots[snapshot]
    if not project.snapshots:
        raise CurationError("the home has no snapshots; name the files or folders to read")


def _warn_of_replaced_paths(before: Project, after: Project) -> None:
    for snapshot, sources in before.snapshots.items():
        for name, old in sources.items():
            new = after.snapshots.get(snapshot, {}).get(name)
            if new and new.paths and not new.covers(old) and not old.covers(new) and old.exists():
                message = f"warning: {snapshot} loses the files of {', '.join(old.paths)}; name them too to keep them"
                print(printable(message), file=sys.stderr)


def _list_inputs(
    project: Project, list_snapshots: Callable[[Source], SnapshotFiles] = Source.list_snapshots
) -> dict[Source, SnapshotFiles]:
    """List the files of each source of `project`, and raise for a file of no known format."""
    distinct_sources = dict.fromkeys(source for sources in project.snapshots.values() for source in sources.values())
    listings = {source: list_snapshots(source) for source in distinct_sources}
    for snapshot, sources in project.snapshots.items():
        for source in sources.values():
            for file in listings[source].get(snapshot, []):
                require_known_format(file.path)
    return listings


def _format_inputs(runtime: Runtime) -> str:
    """Return a table of the snapshots, and a line for the files that the inputs skip."""
    project = runtime.project
    listings, skipped = _list_inputs(project, runtime.find), SkippedFiles()
    rows: list[tuple[object, ...]] = []
    for snapshot in sort_naturally(project.snapshots):
        for name, source in sorted(project.snapshots[snapshot].items()):
            if files := listings[source].get(snapshot):
                megabytes = round(sum(file.stat()[0] for file in files) / 1e6, 1)
                rows.append((snapshot, name, source.kind, len(files), megabytes, ", ".join(source.paths[:3])))
                skipped.add_all(count_source_skipped_files(runtime, source, snapshot))
            else:
                rows.append((snapshot, name, source.kind, None, None, "the store (its files are gone)"))
    for location in {entry.location for entry in project.settings.evaluation_locations()}:
        download = project.downloads.get(location)
        skipped.add_all(
            (download and download.skipped) or count_skipped_files(scan_files(project.local(location)) or ())
        )
    table = format_table(("snapshot", "source", "kind", "files", "MB", "from"), rows, thousands=True)
    return f"{table}\n{printable(f'Skipped files: {skipped}')}" if skipped.total else table
