"""No fault loses data, publishes part of a result, holds a lock or leaves a process. `make faults` kills 50 times."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from conftest import QUICK, Curate, light_job
from corpus import article, pages, write_lines
from dagster import DagsterRunStatus
from dagster._core.test_utils import create_run_for_test
from isolation import isolated
from servers import free_port, press_ctrl_c, started, wait_for

from curation_platform.assets.sensors import close_abandoned_runs
from curation_platform.commands.instance import dagster_instance
from curation_platform.home import Home
from curation_platform.store.manifest import Shard
from curation_platform.store.objects import FolderObjects
from curation_platform.store.store import Store

RUN = [sys.executable, "-m", "curation_platform", "run", "--home"]
DECISIONS = "select doc_id, selected, reason from decisions"


def count_files(folder):
    return sum(len(names) for _, _, names in os.walk(folder))


def rows_measured(curate):
    return Counter(kind for path, (kind, _) in curate.measures().items() for _ in pl.read_parquet(path)["doc_id"])


def published(curate):
    link = curate.home / "mix"
    return pl.read_parquet(link / "*.parquet").select("doc_id", "text").rows() if link.is_symlink() else None


def require_released(curate, family):
    wait_for(lambda: not family(), 30)
    with Home(curate.home).lock.acquire(blocking=False):
        pass


def require_recovery(curate, clean, *job):
    """Before the rerun there is no mix or the whole one. After it, nothing has been measured twice."""
    assert published(curate) in (None, published(clean))
    kept = curate.measures()
    curate("run", *job)
    assert kept.items() <= curate.measures().items() and rows_measured(curate) == rows_measured(clean)
    assert published(curate) == published(clean)
    assert (curate.mix(), curate.rows(DECISIONS)) == (clean.mix(), clean.rows(DECISIONS))
    assert "sound" in curate("verify").out


@pytest.fixture
def crawl(tmp_path):
    return write_lines(tmp_path / "crawl/s1/a.jsonl", pages(0, 30) + pages(0, 2)).parents[1]


@pytest.fixture
def clean(crawl, tmp_path):
    (curate := Curate(tmp_path / "clean"))("run", crawl, *QUICK)
    return curate


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("kills")))


def test_a_run_that_is_killed_at_a_random_moment_resumes_to_the_clean_mix(curate, light, data, tiny, seed):
    """Moments are drawn by the files written, so they spread over the stages on a machine of any speed."""
    rng = random.Random(seed)
    files = rng.randrange(count_files(light.home.with_name("untouched")) - 30)
    with started([*RUN, curate.home, *light_job(data, tiny)]) as (run, family):
        wait_for(lambda: count_files(curate.home) >= files or run.poll() is not None, 600, every=0.05)
        time.sleep(rng.random() / 5)
        # The driver alone, as for want of memory, or all at once.
        (os.kill if seed % 2 else os.killpg)(run.pid, signal.SIGKILL)
        assert run.wait() == -signal.SIGKILL
        require_released(curate, family)
    require_recovery(curate, light, *light_job(data, tiny), "--set", "workers=2")


def test_ctrl_c(curate, clean, crawl):
    with started([*RUN, curate.home, crawl, *QUICK], stderr=subprocess.PIPE, text=True) as (run, family):
        wait_for(curate.measures, every=0.02)
        assert press_ctrl_c(run) == 130
        assert "Traceback" not in run.stderr.read()
        require_released(curate, family)
    require_recovery(curate, clean)


def test_a_run_outlives_a_killed_worker_while_a_second_waits_its_turn(curate, clean, crawl):
    with started([*RUN, curate.home, crawl, *QUICK]) as (first, family):
        wait_for(curate.measures, every=0.02)
        next(one for one in family() if "--multiprocessing-fork" in one.info["cmdline"]).kill()
        second = curate("run", crawl, *QUICK)
        assert first.wait() == 0
        require_released(curate, family)
    assert "Waiting for another run" in second.err and "Built 0 of" in second.err
    require_recovery(curate, clean)


@pytest.mark.slow
@isolated
def test_a_full_disk(tmp_path, crawl, clean):
    def mount(options):
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", disk], check=True)

    (disk := tmp_path / "disk").mkdir()
    curate, failures = Curate(disk / "home"), 0
    mount("size=4k")
    # Each attempt has a little more room, and so fails at a later write.
    for kilobytes in range(4, 40_000, 300):
        mount(f"remount,size={kilobytes}k")
        if (outcome := curate.attempt("run", crawl, *QUICK)).code == 0:
            break
        failures += 1
        assert "error: a disk is full" in outcome.err and "Traceback" not in outcome.err
        assert published(curate) in (None, published(clean)) and not Home(curate.home).lock.is_locked
    assert failures > 5
    mount("remount,size=100m")
    require_recovery(curate, clean)


def test_damaged_and_missing_files_are_found_and_rebuilt(rerun, finished):
    rng, store = random.Random(0), rerun.home / "store"
    kinds = "data/documents", "data/embeddings", "data/final_mix", "measures/signals-*/*", "manifests/budget"
    damaged = [rng.choice(sorted(store.glob(f"{kind}/*"))) for kind in kinds]
    missing = [rng.choice(sorted(store.glob(f"data/{kind}/*"))) for kind in ("loss_scores", "text_duplicates")]
    before = {path: path.read_bytes() for path in damaged + missing if path.suffix == ".parquet"}
    for path in damaged:
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 0x80
        path.write_bytes(data)
    for path in missing:
        path.unlink()

    found = rerun.attempt("verify")
    assert found.code == 1 and all(path.stem in found.out for path in damaged + missing)
    assert "sound" in rerun("verify", "--repair").out
    assert published(rerun) == published(finished) and rerun.rows(DECISIONS) == finished.rows(DECISIONS)
    assert all(path.read_bytes() == data for path, data in before.items() if "measures" not in path.parts)


def test_nothing_is_built_on_a_damaged_shard(clean):
    before = published(clean)
    (shard,) = clean.home.glob("store/data/documents/*")
    pl.read_parquet(shard).with_columns(text=pl.lit("[removed]")).write_parquet(shard)
    outcome = clean.attempt("run", "--keep", "0.9")
    assert outcome.code == 1 and "is damaged; `curate verify --repair`" in outcome.err
    assert published(clean) == before


def test_a_result_that_no_run_makes_again_holds_up_no_mix(clean):
    store = Store(FolderObjects(clean.home / "store"))
    lost = {"evaluation": [Shard("", f"data/evaluation/{'0' * 32}.parquet", 1)]}
    store.commit(store.head("budget").model_copy(update={"asset": "evaluation", "tables": lost}))
    assert "sound" in clean("verify", "--repair").out
    clean("run", "--keep", "1")
    assert len(published(clean)) == 30


def test_a_killed_run_of_the_uis_is_closed_and_a_live_one_is_not(tmp_path):
    home = Home(tmp_path)
    with dagster_instance(home) as instance:
        killed, live = (create_run_for_test(instance, status=DagsterRunStatus.STARTED).run_id for _ in range(2))
        with home.run_lock(live):
            Path(home.run_lock(killed).lock_file).touch()
            close_abandoned_runs(instance, home)
        assert [instance.get_run_by_id(one).status.value for one in (killed, live)] == ["FAILURE", "STARTED"]


@pytest.mark.parametrize("change", ["grows", "shrinks"])
def test_an_input_that_changes_while_it_is_read(curate, tmp_path, change):
    text = article(0, lines=40)
    path = write_lines(tmp_path / "a.jsonl", ({"text": f"{n} {text}"} for n in range(9000)))
    job = path, "--until", "raw_documents", "--set", "workers=1"
    with started([*RUN, curate.home, *job], stderr=subprocess.PIPE, text=True) as (run, family):
        wait_for(lambda: any(curate.home.glob("store/data/documents/*.parquet")), every=0.005)
        with path.open("r+") as file:
            if change == "grows":
                file.seek(0, os.SEEK_END)
                file.write('{"text": "late"}\n')
            else:
                file.truncate(sum(len(file.readline()) for _ in range(10)))
        assert "changed while it was being read" in run.stderr.read() and run.wait() == 1
        require_released(curate, family)
    assert curate.value("select count(*) from documents") == 0
    curate("run", *job)
    assert curate.value("select count(*) from documents") == {"grows": 9001, "shrinks": 10}[change]


def test_mlflow_out_of_reach_costs_no_training(rerun, finished, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setattr("curation_platform.assets.stage_asset._INITIAL_BACKOFF_SECONDS", 0)
    url, home = f"http://127.0.0.1:{free_port()}", Home(rerun.home)
    refused = rerun.attempt("run", "--set", f"mlflow.url={url}")
    assert refused.code == 1 and f"MLflow at {url} failed" in refused.err and not home.project().settings.mlflow.url

    # It goes once the checks are past, as the search is about to log its runs.
    monkeypatch.setattr("curation_platform.engine.tracking.Tracker.require_server", lambda tracker: None)
    lost = rerun.attempt("run", "--set", f"mlflow.url={url}", "--keep", "0.5")
    assert lost.code == 1 and f"MLflow at {url} failed" in lost.err and "Traceback" not in lost.err
    assert published(rerun) == published(finished)
    rerun("run", "--set", "mlflow.url=", "--keep", "0.3")
    assert rerun.rows("select count(*) from stage_runs") == finished.rows("select count(*) from stage_runs")
