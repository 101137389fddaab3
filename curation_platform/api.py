"""A home, for notebooks. Nothing here takes the lock that runs take, so an open notebook blocks none."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from textwrap import dedent
from typing import Any

import duckdb
import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.config import OWN_BEST, Choices, changed_policy
from curation_platform.engine.materialise import preflight
from curation_platform.engine.request import apply_settings
from curation_platform.engine.runtime import Runtime
from curation_platform.errors import CurationError, first_line
from curation_platform.hashing import hash_bytes
from curation_platform.home import Home, Project
from curation_platform.operations import compare
from curation_platform.operations.explain import Explanation, explain
from curation_platform.operations.status import Cell, status
from curation_platform.resources.locate import open_runtime
from curation_platform.selection.policy import Policy
from curation_platform.stages.ensemble_scores import signal_names
from curation_platform.stages.removed import removed_documents
from curation_platform.stages.selection_policy import applicable_policy
from curation_platform.store.catalogue import open_catalogue
from curation_platform.store.mixes import Lock, find_lock, lock_mix, locks
from curation_platform.store.objects import FolderObjects

_IMPORTS = "import math\nimport re\n\nimport numpy as np\nimport polars as pl\n\n\n"


def open_home(path: str | Path | None = None) -> Curation:
    """By default `CURATE_HOME`, or else `./curation-home`."""
    return Curation(Home.locate(path))


class Curation:
    """Each call sees the results that are current then."""

    def __init__(self, home: Home) -> None:
        home.started_project()
        self.home = home

    def connect(self) -> DuckDBPyConnection:
        """Read-only. It keeps the results that it was opened on; temporary tables are yours to make."""
        return open_catalogue(self._runtime().store, self.home.catalogue)

    def sql(self, query: str, parameters: Sequence[object] = ()) -> pl.DataFrame:
        with self.connect() as db:
            try:
                found = db.sql(query, params=list(parameters) or None)
                return pl.DataFrame() if found is None else pl.DataFrame(found.pl())
            except duckdb.Error as error:
                raise CurationError(first_line(error)) from error

    def table(self, name: str) -> pl.DataFrame:
        """A whole table. For a large one, `sql` reads only what is asked for."""
        return self.sql("from query_table(?)", [name])

    def explain(self, document: str) -> list[Explanation]:
        """By `doc_id`, URL or `source_id`: one explanation for each document that has it."""
        return explain(self._runtime(), document)

    def status(self) -> pl.DataFrame:
        return pl.DataFrame(status(self._runtime()), dict.fromkeys(Cell._fields, pl.String), orient="row")

    def mixes(self) -> pl.DataFrame:
        """Oldest first."""
        current = self._current()
        rows = [
            (
                one.id,
                f"{one.made:%Y-%m-%d %H:%M}",
                one.documents,
                one.tokens,
                one == current,
                Policy(**one.policy).describe(),
            )
            for one in locks(self._runtime().store)
        ]
        return pl.DataFrame(rows, ["mix", "made_utc", "documents", "tokens", "current", "policy"], orient="row")

    def lock(self, mix: str | None = None) -> Lock:
        """By default, of the current mix."""
        current = self._current()
        if found := find_lock(self._runtime().store, mix) if mix else current:
            return found
        raise CurationError(f"{self.home.root} has no finished mix; `curate run` makes it")

    def diff(self, old: str | None = None, new: str | None = None) -> compare.Difference:
        """By default, from the latest other mix to the current one."""
        runtime, after = self._runtime(), self.lock(new)
        if not (others := [self.lock(old)] if old else [one for one in locks(runtime.store) if one.id != after.id]):
            raise CurationError(f"{after.id} is this home's only mix")
        return compare.diff(runtime, others[-1], after)

    def policy(self, settings: Choices | None = None, **parts: Any) -> Policy:
        """The mix's policy, or the one that the setting `policy` names, with some parts replaced."""
        runtime = self._runtime()
        signals = signal_names(runtime.store.heads("ensemble_scores"))
        name, chosen = self._asked(settings).settings.policy, runtime.store.head("selection_policy")
        if name != "search" and not name.startswith(OWN_BEST):
            policy = applicable_policy(name, signals)
        elif chosen and name == chosen.arguments.get("name", "search"):
            policy = Policy(**chosen.facts["policy"])
        else:
            raise CurationError(f"the policy {name} has not been chosen yet; `curate run` chooses it")
        policy = changed_policy(policy, parts)
        if missing := policy.signals - set(signals):
            raise CurationError(f"that policy needs the signal {min(missing)}, which this home lacks")
        return policy

    def dry_run(self, settings: Choices | None = None, **parts: Any) -> compare.Difference:
        """What other settings, as in `{"budget.keep": 0.2}`, and other parts of the policy would keep."""
        return compare.dry_run(self._runtime(), self._asked(settings).settings, self.policy(settings, **parts))

    def report(self) -> str:
        """A page of HTML."""
        from curation_platform.report.page import render

        runtime = self._runtime()
        heads = runtime.store.heads()
        removed = removed_documents(runtime.store, self.home.spill, heads, runtime.project.removals)
        behind = [cell.asset for cell in status(runtime) if cell.state != "current"]
        with self.connect() as db:
            return render(runtime.store, db, removed["doc_id"], list(dict.fromkeys(behind)))

    def add_signal(self, function: Callable[[pl.DataFrame], object]) -> None:
        """Store a function's source in the home, for the next run to score. It may use `math`, `re`, `np` and `pl`.

        This one call waits for a run that is under way.
        """
        from curation_platform.stages.custom_scores import custom_scores

        source, name = _IMPORTS + dedent(inspect.getsource(function)), function.__name__
        with self.home.lock:
            FolderObjects(self.home.root).put(key := f"signals/{hash_bytes(source.encode())[:12]}.py", source.encode())
            others = [one for one in self.home.project().settings.signals if one.rpartition(":")[2] != name]
            project = self._asked({"signals": [*others, f"{self.home.root / key}:{name}"]})
            preflight(open_runtime(self.home, project), custom_scores)
            self.home.save(project)

    def _runtime(self) -> Runtime:
        return open_runtime(self.home)

    def _asked(self, settings: Choices | None) -> Project:
        apply_settings(project := self.home.project(), [settings or {}])
        return project

    def _current(self) -> Lock | None:
        runtime = self._runtime()
        return lock_mix(runtime.store, runtime.project.settings)
