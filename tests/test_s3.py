"""Inputs, the store and exports on an S3 server, also over a connection that throttles and drops."""

import itertools
import json
import random
import threading
from collections import Counter
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest
from conftest import QUICK, Curate, upload
from corpus import pages, write_lines
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends

from curation_platform.errors import TransientError
from curation_platform.ingest.s3 import list_objects
from curation_platform.store.s3_objects import S3Objects

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


@contextmanager
def unreliable(endpoint, faults):
    """A proxy that takes each request's fate from `faults`. Yields its address, and how often each was met."""
    met = Counter()

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def relay(self):
            sent, fault = self.rfile.read(int(self.headers.get("Content-Length", 0))), next(faults)
            met[fault] += 1
            if fault == "throttle":
                status, headers, body = 503, [("Content-Length", len(SLOW_DOWN))], SLOW_DOWN * (self.command != "HEAD")
            else:
                server = HTTPConnection(endpoint.removeprefix("http://"))
                server.request(self.command, self.path, sent, {k: v for k, v in self.headers.items() if k != "Expect"})
                with server.getresponse() as answer:
                    status, headers, body = answer.status, answer.getheaders(), answer.read()
            self.close_connection = fault in ("no answer", "half an answer")
            if fault != "no answer":  # The server has done what was asked, and the client cannot know.
                self.send_response_only(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body[: len(body) // 2] if fault == "half an answer" else body)

        do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}", met
        finally:
            proxy.shutdown()


def test_listings_go_on_past_a_thousand_keys(bucket, on_s3):
    names = [f"crawl/s{n % 2}/{n:04}.jsonl" for n in range(2100)]
    for name in names:  # Straight into the server, which is far quicker than a request each.
        s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object(bucket.removeprefix("s3://"), name, b"{}")
    assert S3Objects(bucket).sizes("crawl") == dict.fromkeys(names, 2)
    assert [one.key for one in list_objects(f"{bucket}/crawl/s1/*.jsonl")] == names[1::2]


def test_a_download_goes_on_from_where_it_broke_off(bucket, s3_endpoint):
    data = random.Random(0).randbytes(9 << 20)
    S3Objects(bucket, s3_endpoint).put("a", data)
    faults = itertools.chain(["half an answer", "throttle", "half an answer"], itertools.repeat(None))
    with unreliable(s3_endpoint, faults) as (endpoint, met):
        assert S3Objects(bucket, endpoint).get("a") == data
    assert met.total() == 4


def test_a_missing_key_is_known_though_the_answer_broke_off(bucket, s3_endpoint):
    with unreliable(s3_endpoint, itertools.chain(["half an answer"], itertools.repeat(None))) as (endpoint, _):
        assert S3Objects(bucket, endpoint).get("a") is None


def test_a_server_that_never_relents_is_a_fault_to_try_again(bucket, s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    refused = pytest.raises(TransientError, match=f"cannot write {bucket}/a: .*SlowDown")
    with unreliable(s3_endpoint, itertools.repeat("throttle")) as (endpoint, met), refused:
        S3Objects(bucket, endpoint).put("a", b"")
    assert met.total() == 2


def test_a_whole_home_on_an_unreliable_server_equals_a_local_one(curate, tmp_path, bucket, on_s3):
    write_lines(tmp_path / "crawl/s1/a.jsonl", pages(0, 30) + pages(0, 2))
    curate("run", tmp_path / "crawl", *QUICK)
    curate("export", tmp_path / "out", "--format", "jsonl")
    remote, rng = Curate(tmp_path / "remote"), random.Random(0)
    fates = iter(lambda: rng.choices([None, "throttle", "no answer", "half an answer"], [150, 1, 1, 1])[0], "never")
    with unreliable(on_s3, fates) as (endpoint, met):
        store = "--set", f"store.url={bucket}/crawl/store", "--set", f"store.endpoint={endpoint}"
        remote("run", upload(tmp_path / "crawl", bucket), *QUICK, *store)
        remote("export", f"{bucket}/out", "--format", "jsonl")
        assert " 0 files written" in remote("export", f"{bucket}/out", "--format", "jsonl").out

        # The machine is lost, and another takes the store over.
        heir = Curate(tmp_path / "heir")
        heir("run", *store)
        assert "another home has taken over" in remote.attempt("gc", "--yes").err
        assert heir.mix() == curate.mix()
        assert heir.rows("select count(*) from stage_runs") == curate.rows("select count(*) from stage_runs")
        heir("report", "--output", tmp_path / "report.html")
        assert "exact_duplicate" in (tmp_path / "report.html").read_text()
        assert "sound" in heir("verify").out
    assert len(met) == 4
    exported, listed = S3Objects(f"{bucket}/out"), json.loads((tmp_path / "out/export.json").read_text())["files"]
    assert {one.key.removeprefix("out/") for one in list_objects(f"{bucket}/out")} == {"export.json", *listed}
    assert all(exported.get(name) == (tmp_path / "out" / name).read_bytes() for name in listed if "train" in name)

    boto3.client("s3").put_object(Bucket=bucket.removeprefix("s3://"), Key="mine/README.md", Body=b"mine")
    assert "is not from an export" in curate.attempt("export", f"{bucket}/mine").err
    assert S3Objects(bucket).get("mine/README.md") == b"mine"
