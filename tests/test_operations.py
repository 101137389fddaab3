"""Real processes: the UI, and `dagster dev`."""

import shutil
import socket
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from conftest import ROOT, Curate
from corpus import pages, write_lines
from servers import free_port, graphql, partitions_served, press_ctrl_c, request, started, wait_for
from test_report import in_chromium

from curation_platform.home import Home, Project
from curation_platform.ingest.sources import Source

CURATE = [sys.executable, "-m", "curation_platform"]
BACKFILLS = "{ partitionBackfillsOrError { ... on PartitionBackfills { results { status } } } }"


def ended_backfills(port):
    found = graphql(port, BACKFILLS)["partitionBackfillsOrError"]["results"]
    return [one["status"] for one in found if one["status"] != "REQUESTED"]


@pytest.mark.parametrize("backfills", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_ui_serves_localhost_turns_a_new_folder_into_a_mix_and_stops_on_ctrl_c(light, tmp_path, backfills):
    rerun = Curate(shutil.copytree(light.home.with_name("untouched"), tmp_path / "home", symlinks=True))
    home, before = Home(rerun.home), len(rerun.mix())
    project = home.project()
    project.choices |= {"watch.cron": "* * * * *", "watch.quiet_seconds": 0}
    project.latest = [Source(paths=(str(tmp_path / "drop"),))]
    home.save(project)
    port, mlflow_port = free_port(), free_port()
    command = [*CURATE, "ui", "--home", rerun.home, "--port", port, "--mlflow-port", mlflow_port]
    command += ["--backfills"] * backfills
    write_lines(tmp_path / "drop/snap-11/a.jsonl", pages(300, 40))
    with started(command, stdout=subprocess.PIPE, text=True) as (ui, family):
        assert f"http://127.0.0.1:{port}" in ui.stdout.readline()
        assert wait_for(lambda: partitions_served(port))["final_mix"][:2] == ["snap-1", "snap-10"]
        runs = graphql(port, "{ runsOrError { ... on Runs { results { status } } } }")["runsOrError"]["results"]
        assert sum(run["status"] == "SUCCESS" for run in runs) >= 10
        search = {"experiment_ids": ["1", "2"], "filter": "tags.role != ''"}
        logged = request(mlflow_port, "/api/2.0/mlflow/runs/search", search)["runs"]
        assert len(logged) == rerun.value("select sum(runs) from policies")
        sockets = [found for one in family() for found in one.net_connections() if found.status == psutil.CONN_LISTEN]
        assert {found.laddr.ip for found in sockets} == {"127.0.0.1"}

        if backfills:
            assert wait_for(lambda: ended_backfills(port), 600, every=3) == ["COMPLETED_SUCCESS"]
            assert rerun.value(f"select count(*) from '{home.mix}/*.parquet'") == len(rerun.mix()) > before
        snapshot = "snap-11" if backfills else "snap-10"
        summary = "40 documents, 0 rejects" if backfills else "20 documents, 1 rejects"
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{home.ports().report}/") as report:
            assert snapshot.encode() in report.read()
        if shutil.which("chromium"):
            page = f"http://127.0.0.1:{port}/assets/raw_documents?view=partitions&partition={snapshot}"
            assert summary in in_chromium(page, tmp_path / "profile")

        wait_for(lambda: not any("--multiprocessing-fork" in one.info["cmdline"] for one in family()), 60)

        taken = rerun.attempt("ui", "--port", port)
        assert taken.code == 1 and f"port {port} is not free" in taken.err
        assert press_ctrl_c(ui) == 0
        assert family() == []


def test_the_ui_needs_no_port_for_an_mlflow_that_runs_elsewhere(curate):
    with socket.create_server(("127.0.0.1", 0)) as server:
        taken = server.getsockname()[1]
        options = "--port", free_port(), "--mlflow-port", taken, "--report-port", taken
        assert "with --mlflow-port" in curate.attempt("ui", *options).err
        Home(curate.home).save(Project(choices={"mlflow.url": f"http://127.0.0.1:{taken}"}))
        assert "with --report-port" in curate.attempt("ui", *options).err


def test_dagster_dev_in_the_checkout_finds_the_homes_snapshots(finished, tmp_path):
    for name in ("workspace.yaml", "dagster.yaml"):
        (tmp_path / name).symlink_to(ROOT / name)
    port = free_port()
    command = [sys.executable, "-m", "dagster", "dev", "--port", port]
    with started(command, {"CURATE_HOME": str(finished.home)}, cwd=tmp_path):
        assert len(wait_for(lambda: partitions_served(port).get("raw_documents"))) == 3
