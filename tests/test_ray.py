"""A real Ray cluster of two nodes."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

import psutil
import pytest
from conftest import ROOT, Curate, light_job, upload
from isolation import isolated
from servers import started, wait_for

from curation_platform.engine.pool import Needs
from curation_platform.engine.ray_pool import RayPool
from curation_platform.errors import CurationError

NODE = {"num_cpus": 1, "memory": 4 << 30, "object_store_memory": 100 << 20}
FINGERPRINTS = "select asset, snapshot, fingerprint from stage_runs order by all"


def kill_node(node):
    """As when its machine loses power: nothing gets to say goodbye."""
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    for process in (raylet, *raylet.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def workers():
    return [one for one in psutil.process_iter(["name"]) if str(one.info["name"]).startswith("ray::_Actor")]


def check_the_pool(pool):
    gpus = [found for _, found in pool.run([partial(os.getenv, "CUDA_VISIBLE_DEVICES")] * 2, Needs(gpu=True))]
    assert gpus == ["0", "0"]
    assert len({pid for _ in range(3) for _, pid in pool.run([os.getpid] * 5)}) <= pool.workers == 2
    with pytest.raises(ValueError, match="invalid literal"):
        list(pool.run([partial(int, "x")]))
    with pytest.raises(CurationError, match="no node of the Ray cluster has a CPU and 1024"):
        list(pool.run([os.getpid], Needs(memory=1 << 40)))
    with pytest.raises(CurationError, match="one task has lost 4 workers"):
        list(pool.run([partial(signal.raise_signal, signal.SIGKILL)]))


@pytest.fixture
def cluster(monkeypatch):
    import ray
    from ray.cluster_utils import Cluster

    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    head = {**NODE, "num_gpus": 1, "include_dashboard": False}
    cluster = Cluster(True, head_node_args=head, shutdown_at_exit=False)
    yield cluster
    ray.shutdown()
    cluster.head_node.kill_all_processes(check_alive=False)


@pytest.mark.slow
@isolated
def test_a_job_on_s3_that_loses_a_node_gives_the_local_mix(light, data, tiny, tmp_path, bucket, on_s3, cluster):
    doomed = cluster.add_node(**NODE)
    check_the_pool(RayPool(cluster.address, None))
    wait_for(lambda: not workers())

    curate, log = Curate(tmp_path / "home"), tmp_path / "log"
    job = light_job(data, tiny)
    for at in (3, 5):  # The graph and the target. Documents on S3 have other fingerprints, and their own test.
        job[at] = upload(job[at], f"{bucket}/inputs")
    job += [
        "--set",
        "workers=",
        "--set",
        f"store.url={bucket}/a/b",
        "--engine",
        "ray",
        "--ray-address",
        cluster.address,
    ]
    command = [sys.executable, "-m", "curation_platform", "run", "--home", curate.home, *job]
    with log.open("w") as err, started(command, stdout=subprocess.PIPE, stderr=err, text=True) as (run, _):
        raylet = psutil.Process(doomed.all_processes["raylet"][0].process.pid)

        def is_training():
            busy = (one for one in raylet.children() if one.name() == "ray::_Actor.run")
            return run.poll() is not None or ("dedup_clusters" in log.read_text() and any(busy))

        wait_for(is_training, 600, every=0.05)
        assert len(workers()) == 2, log.read_text()
        kill_node(doomed)
        out = run.communicate(timeout=600)[0]
    assert run.returncode == 0, log.read_text()
    wait_for(lambda: not workers(), 30)

    assert curate.mix() == light.mix()
    assert curate.rows(FINGERPRINTS) == light.rows(FINGERPRINTS)
    where = out.split()[-1]
    assert where.startswith(f"{bucket}/a/b/mixes/")
    assert curate.value(f"select count(text) from '{where}'") == len(light.mix())
    explained = (one("explain", "https://mirror.example/2").out for one in (curate, light))
    assert len({re.sub(r"runs/\w+", "", text) for text in explained}) == 1
    assert not (curate.home / "store").exists()
    assert not any(b"testing-secret" in path.read_bytes() for path in curate.home.rglob("*") if path.is_file())
