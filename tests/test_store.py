"""The store and the engine, on a folder and on S3."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import polars as pl
import pytest

from curation_platform.engine.calls import Unnamed, describe
from curation_platform.engine.materialise import materialise
from curation_platform.engine.pool import default_workers, shared_pool
from curation_platform.engine.runtime import Runtime
from curation_platform.engine.stage import stage
from curation_platform.engine.tracking import Tracker
from curation_platform.engine.worker import Measure, Worker
from curation_platform.errors import CurationError
from curation_platform.home import Home, Project
from curation_platform.store.catalogue import open_catalogue
from curation_platform.store.manifest import Output, Shard
from curation_platform.store.objects import FolderObjects
from curation_platform.store.s3_objects import S3Objects
from curation_platform.store.sql import scratch, write_by_shard
from curation_platform.store.store import Store
from curation_platform.store.tables import Table

NUMBERS = Table("numbers", {"n": pl.Int64})


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    if request.param == "folder":
        return Store(FolderObjects(tmp_path / "it's [a] n=1 store")).open()
    return Store(
        S3Objects(f"{request.getfixturevalue('bucket')}/prefix", request.getfixturevalue("s3_endpoint"))
    ).open()


@pytest.fixture
def runtime(store, tmp_path):
    project = Project(snapshots={"s": {}})
    return Runtime(Home(tmp_path), project, store, shared_pool(2), Tracker(tmp_path))


def write_number(worker, *, n: int, trace: Unnamed) -> Shard:
    with (trace.value / "calls").open("a") as calls:
        calls.write(f"{n}\n")
    if (trace.value / f"die-at-{n}").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    return worker.store.write(NUMBERS, str(n), pl.DataFrame({"n": [n]}))


def numbers_stage(values, trace, version=1):
    def build(step, *, values):
        shards = [step.run("", partial(write_number, n=n, trace=Unnamed(trace))) for n in values]
        return Output(tables={"numbers": shards})

    def numbers(plan):
        return partial(build, values=values)

    return stage(version)(numbers)


def served(runtime):
    with open_catalogue(runtime.store, runtime.home.catalogue) as db:
        return [n for (n,) in db.sql("from numbers").fetchall()]


def calls(trace):
    return [int(n) for n in Path(trace, "calls").read_text().split()]


def test_the_five_operations(store):
    objects = store.objects
    assert objects.get("a/b") is None and objects.list("a") == []
    assert objects.put_if_absent("a/b", b"1") and not objects.put_if_absent("a/b", b"2")
    objects.put("a/c/d", b"old")
    objects.put("a/c/d", b"")
    objects.put("ab/e", b"3")
    objects.copy("a/b", "a/a")
    assert [(key, objects.get(key)) for key in objects.list("a")] == [
        ("a/a", b"1"),
        ("a/b", b"1"),
        ("a/c/d", b""),
    ]
    objects.delete("a/b")
    objects.delete("a/b")
    assert objects.list("a") == ["a/a", "a/c/d"]


def test_of_many_writers_to_a_folder_one_wins(tmp_path):
    store = Store(FolderObjects(tmp_path))
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(lambda n: store.remember("key", b"%d" % n), range(32)))) == 1


def test_a_newer_format_is_refused(store):
    store.objects.put("format.json", json.dumps({"format_version": 99}).encode())
    with pytest.raises(CurationError, match="format version 99"):
        store.open()


def test_a_damaged_file_is_refused_however_it_is_read(store):
    key = store.put_file("index", "i64", b"12345678")
    store.objects.put(key, b"12345679")
    for read in (store.file, store.view):
        with pytest.raises(CurationError, match="is damaged"):
            read(key)


def test_a_containers_limits_bound_the_workers(tmp_path, monkeypatch):
    monkeypatch.setattr("curation_platform.engine.machine._CGROUP", tmp_path)
    unbounded = default_workers()
    for cpu, memory, workers in (("max", "max", unbounded), (50_000, "max", 1), ("max", 3 << 30, 1)):
        (tmp_path / "cpu.max").write_text(f"{cpu} 100000\n")
        (tmp_path / "memory.max").write_text(f"{memory}\n")
        assert default_workers() == workers


def test_a_fingerprint_follows_arguments_and_code_version_alone(runtime, tmp_path):
    first = materialise(runtime, numbers_stage([1, 2], tmp_path), "s")
    runtime.run_id, runtime.pool = "another", shared_pool(1)
    again = materialise(runtime, numbers_stage([1, 2], tmp_path), "s")
    assert (first.reused, again.reused, again.manifest) == (False, True, first.manifest)
    assert first.manifest.format_version == 1
    runtime.pool = shared_pool(2)
    materialise(runtime, numbers_stage([1, 2, 3], tmp_path), "s")
    materialise(runtime, numbers_stage([1], tmp_path, version=2), "s")
    assert calls(tmp_path) == [1, 2, 3, 1]
    with pytest.raises(TypeError):
        describe(partial(write_number, n=object()))


def test_after_a_kill_readers_see_the_old_result_and_the_run_resumes_by_shard(runtime, tmp_path):
    materialise(runtime, numbers_stage([1], tmp_path), "s")
    (tmp_path / "die-at-4").touch()
    with pytest.raises(CurationError, match="worker died"):
        materialise(runtime, numbers_stage([2, 3, 4], tmp_path), "s")
    assert served(runtime) == [1]
    (tmp_path / "die-at-4").unlink()
    materialise(runtime, numbers_stage([2, 3, 4], tmp_path), "s")
    assert served(runtime) == [2, 3, 4]
    assert calls(tmp_path) == [1, 2, 3, 4, 4]


def test_a_stage_refuses_an_input_that_is_behind_its_own(runtime, tmp_path):
    def build(step, *, upstream):
        return Output()

    @stage(1)
    def middle(plan):
        return partial(build, upstream=plan.input(numbers_stage([], tmp_path)))

    @stage(1)
    def last(plan):
        return partial(build, upstream=plan.input(middle))

    for one in (numbers_stage([1], tmp_path), middle, last, numbers_stage([2], tmp_path)):
        materialise(runtime, one, "s")
    with pytest.raises(CurationError, match="middle for s is missing or out of date"):
        materialise(runtime, last, "s")


def test_a_document_is_measured_once_for_each_model(store):
    seen = []

    def length(store, documents, *, scale):
        seen.extend(documents["doc_id"])
        return documents.select(length=pl.col("text").str.len_chars() * scale)

    table = Table("documents", dict.fromkeys(("doc_id", "kind", "host", "text"), pl.String))
    shard = store.write(
        table,
        "one",
        pl.DataFrame({"doc_id": list("abc"), "kind": "web", "host": None, "text": ["x", "xx", "xxx"]}),
    )

    def measure(ids, scale=1):
        wanted = pl.Series(list(ids), dtype=pl.String)
        return Worker(store, "any").measure(Measure("length", 1, partial(length, scale=scale)), shard, wanted).rows()

    assert measure("") == []
    assert measure("ba") == [("b", 2), ("a", 1)]
    assert measure("abc") == [("a", 1), ("b", 2), ("c", 3)]
    assert measure("c", scale=2) == [("c", 6)]
    assert seen == list("abcc")


def test_a_global_query_is_written_back_in_the_same_shards_and_order(store, tmp_path):
    parts = [range(120_000, 0, -1), [], [1], [], [8, 2]]
    shards = [
        store.write(NUMBERS, str(at), pl.DataFrame({"n": part}, NUMBERS.columns)) for at, part in enumerate(parts)
    ]
    with scratch(store, tmp_path, 2, {"numbers": shards}) as db:
        written = write_by_shard(store, db, "from numbers where n % 2 = 0 order by hash(n)", NUMBERS, shards)
    assert [shard.id for shard in written] == list("01234")
    assert [store.read(shard)["n"].to_list() for shard in written] == [
        [n for n in part if n % 2 == 0] for part in parts
    ]
