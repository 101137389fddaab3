"""`curate ui`: Dagster with its daemon, MLflow and the report, on localhost until Ctrl-C."""

import os
import signal
import socket
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple

import psutil

from curation_platform.assets.sensors import sync_partitions
from curation_platform.commands.instance import dagster_instance
from curation_platform.commands.report_server import serve_report
from curation_platform.engine.tracking import EXPERIMENT, Tracker
from curation_platform.errors import CurationError
from curation_platform.home import Home, Ports

_HOST = "127.0.0.1"
_GRACE_SECONDS = 15
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Every process below this command inherits the variable, also one that leaves its process group.
_MARK = "CURATE_UI_PID"


class Server(NamedTuple):
    name: str
    port: int
    command: list[str]
    health: str
    page: str


def main(arguments: Namespace) -> None:
    home = Home.locate(arguments.home)
    home.create()
    own_mlflow = (settings := home.project().settings.mlflow).url is None
    ports = {"--port": arguments.port} | ({"--mlflow-port": arguments.mlflow_port} if own_mlflow else {})
    with ExitStack() as held:  # Which keeps the report off them.
        for option, port in ports.items():
            with _naming_port(port, option):
                held.enter_context(socket.create_server((_HOST, port)))
        report = _start_report(home, arguments.report_port)
    home.save_ports(Ports(dagster=arguments.port, mlflow=arguments.mlflow_port, report=report))
    tracker = Tracker(home.mlflow, settings)
    with dagster_instance(home) as instance:
        sync_partitions(instance, home.project())
    dagster = ["dagster", "dev", "--module-name", "curation_platform.definitions"]
    servers = [Server("Dagster", arguments.port, dagster, "/server_info", "/asset-groups")]
    runs = f"/#/experiments/{tracker.experiment_id(EXPERIMENT)}/runs"
    if own_mlflow:
        mlflow = ["mlflow", "server", "--backend-store-uri", tracker.uri, "--workers", "1"]
        mlflow += ["--artifacts-destination", str(tracker.artifacts)]
        servers.append(Server("MLflow", arguments.mlflow_port, mlflow, "/health", runs))
    if not home.project().snapshots:
        print(
            f"{home.root} has no snapshots yet; `curate run PATH --until raw_documents` adds them",
            file=sys.stderr,
        )

    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    processes: list[subprocess.Popen[bytes]] = []
    try:
        processes.extend(_start(home, server, arguments.backfills) for server in servers)
        waiting = list(servers)
        while True:
            for server, process in zip(servers, processes, strict=True):
                if process.poll() is not None:
                    raise CurationError(f"{server.name} stopped; see {home.root / 'logs' / server.name.lower()}.log")
            if waiting and not (waiting := [server for server in waiting if not _answers(server)]):
                for server in servers:
                    print(f"{server.name:8} http://{_HOST}:{server.port}{server.page}", flush=True)
                if not own_mlflow:
                    print(f"MLflow   {tracker.pages}{runs}")
                print(f"Report   http://{_HOST}:{report}/", flush=True)
                print("Ctrl-C stops them.", file=sys.stderr)
            time.sleep(0.3)
    except KeyboardInterrupt:
        pass
    finally:
        _stop(processes)


@contextmanager
def _naming_port(port: int, option: str) -> Iterator[None]:
    try:
        yield
    except (OSError, OverflowError) as error:
        raise CurationError(f"port {port} is not free; choose another with {option}") from error


def _start_report(home: Home, asked: int | None) -> int:
    """On the port asked for; or else on the last one, if that is free, so that links to it still work."""
    if not asked:
        with suppress(OSError):
            return serve_report(home, _HOST, home.ports().report)
    with _naming_port(port := asked or 0, "--report-port"):
        return serve_report(home, _HOST, port)


def _start(home: Home, server: Server, backfills: bool) -> subprocess.Popen[bytes]:
    environment = os.environ | {
        "CURATE_HOME": str(home.root),
        "CURATE_BACKFILLS": str(int(backfills)),
        "DAGSTER_HOME": str(home.dagster),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # Several more processes, for features not used here.
        _MARK: str(os.getpid()),
    }
    (home.root / "logs").mkdir(exist_ok=True)
    with (home.root / "logs" / f"{server.name.lower()}.log").open("wb") as log:
        return subprocess.Popen(
            [sys.executable, "-m", *server.command, "--host", _HOST, "--port", str(server.port)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=home.root / "logs",
            env=environment,
            start_new_session=True,
        )


def _answers(server: Server) -> bool:
    connection = HTTPConnection(_HOST, server.port, timeout=2)
    try:
        connection.request("GET", server.health)
        return connection.getresponse().status == 200
    except OSError, HTTPException:
        return False
    finally:
        connection.close()


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    """Ask first, so that Dagster marks its runs as stopped. Then end whatever is left."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    for process in _descendants():
        with suppress(psutil.Error):
            process.send_signal(signal.SIGINT)
    deadline = time.monotonic() + _GRACE_SECONDS
    while (left := _descendants()) and time.monotonic() < deadline:
        time.sleep(0.2)
    for process in left:
        with suppress(psutil.Error):
            process.kill()
    for child in processes:
        child.wait()


def _descendants() -> list[psutil.Process]:
    found = psutil.process_iter(["environ"])
    return [process for process in found if (process.info["environ"] or {}).get(_MARK) == str(os.getpid())]
