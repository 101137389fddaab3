"""Servers on loopback: plain HTTP ones, and commands that serve Dagster."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=180, every=0.2):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(every)
    raise TimeoutError(f"waited {seconds} s")


def request(port, path, body=None):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(
            "POST" if body else "GET", path, body and json.dumps(body), {"Content-Type": "application/json"}
        )
        return json.loads(connection.getresponse().read())
    finally:
        connection.close()


def graphql(port, query, **variables):
    answer = request(port, "/graphql", {"query": query, "variables": variables})
    assert "errors" not in answer, answer
    return answer["data"]


def partitions_served(port):
    nodes = graphql(port, "{ assetNodes { assetKey { path } partitionKeys } }")["assetNodes"]
    return {node["assetKey"]["path"][0]: node["partitionKeys"] for node in nodes}


@contextmanager
def started(command, environment=None, **options):
    """Yields the process, and a function that lists all that it has started, wherever that has gone."""
    mark = uuid.uuid4().hex
    environment = {**os.environ, **(environment or {}), "TEST_MARK": mark}
    process = subprocess.Popen(list(map(str, command)), env=environment, start_new_session=True, **options)

    def family():
        return [
            one
            for one in psutil.process_iter(["environ", "cmdline"], ad_value=())
            if (one.info["environ"] or {}).get("TEST_MARK") == mark
        ]

    try:
        yield process, family
    finally:
        for one in family():
            with suppress(psutil.Error):
                one.kill()
        process.wait()


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)
    return process.wait(60)


@contextmanager
def http_server(answer):
    """Serves `answer(request) -> (status, headers, body)` on loopback, and yields its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
