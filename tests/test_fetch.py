"""`curate fetch`, against Common Crawl's layout on loopback."""

import gzip
from types import SimpleNamespace

import boto3
import pytest
from corpus import article, html_page, warc_record
from servers import http_server

from curation_platform.ingest import common_crawl

CRAWL, RELEASE = "CC-MAIN-2024-10", "cc-main-2025-oct-nov-dec"
KEYS = [f"crawl-data/{CRAWL}/segments/1707947473347.0/warc/CC-MAIN-20240220211055-0000{n}.warc.gz" for n in range(3)]
GRAPH = f"projects/hyperlinkgraph/{RELEASE}/host"
PLAIN = {
    f"crawl-data/{CRAWL}/warc.paths.gz": "\n".join(KEYS).encode(),
    **{key: warc_record(f"https://{'abc'[n]}.example/", html_page(article(n)).encode()) for n, key in enumerate(KEYS)},
    f"{GRAPH}/{RELEASE}-host-vertices.paths.gz": f"{GRAPH}/vertices/part-00000.txt.gz\n".encode(),
    f"{GRAPH}/{RELEASE}-host-edges.paths.gz": f"{GRAPH}/edges/part-00000.txt.gz\n".encode(),
    f"{GRAPH}/vertices/part-00000.txt.gz": b"0\texample.a\n1\texample.b.www\n",
    f"{GRAPH}/edges/part-00000.txt.gz": b"0\t1\n",
}
FILES = {key: gzip.compress(data) for key, data in PLAIN.items()}


@pytest.fixture
def site(monkeypatch, tmp_path):
    """`faults` are what the first file's next requests get. Waits are recorded instead of slept."""
    state = SimpleNamespace(faults=[], starts=[], waits=[])
    monkeypatch.setattr(common_crawl, "time", SimpleNamespace(sleep=state.waits.append))
    monkeypatch.chdir(tmp_path)

    def answer(request):
        if (data := FILES.get(request.path[1:])) is None:
            return 404, {}, b""
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        fault = None
        if request.path[1:] == KEYS[0]:
            state.starts.append(start)
            fault = state.faults.pop(0) if state.faults else None
        match fault:
            case "busy":
                return 503, {}, b"Slow Down"
            case "cut":
                return 206 if start else 200, {"Content-Length": len(data) - start}, data[start : start + 100]
            case "no ranges":
                return 200, {}, data
            case "damaged":
                return 200, {}, data[:-8] + bytes(8)
        return 206 if start else 200, {}, data[start:]

    with http_server(answer) as state.url:
        state.first = tmp_path / "crawl" / CRAWL / KEYS[0].rpartition("/")[2]
        state.arguments = ["fetch", CRAWL, "--kind", "warc", "--from", state.url]
        yield state


def test_a_fetched_crawl_and_graph_run_with_no_options(curate, site):
    crawl = curate(*site.arguments, "--files", 2).out.split()
    graph = curate("fetch", "--graph", RELEASE, "--from", site.url).out.split()
    curate("run", *crawl, *graph, "--until", "host_centrality")
    assert curate.rows("select snapshot, host from host_centrality") == [(CRAWL, "a.example"), (CRAWL, "b.example")]
    assert curate(*site.arguments, "--files", 3).err.count("already have") == 2
    assert site.starts == [0]


def test_it_backs_off_and_resumes(curate, site):
    site.faults += ["busy", "busy", "busy", "cut", "cut"]
    curate(*site.arguments)
    assert (site.waits, site.starts) == ([1, 2, 4, 1, 1], [0, 0, 0, 0, 100, 200])
    assert site.first.read_bytes() == FILES[KEYS[0]]


def test_giving_up_leaves_no_visible_file_and_the_next_fetch_resumes(curate, site):
    site.faults += ["cut", *["busy"] * 11]
    outcome = curate.attempt(*site.arguments)
    assert outcome.code == 1 and "HTTP status 503" in outcome.err and not site.first.exists()
    curate(*site.arguments)
    assert site.starts[-1] == 100 and site.first.read_bytes() == FILES[KEYS[0]]


@pytest.mark.parametrize("faults", [["cut", "no ranges"], ["damaged"]])
def test_a_wrong_answer_is_mended(curate, site, faults):
    site.faults += faults
    curate(*site.arguments)
    assert site.first.read_bytes() == FILES[KEYS[0]]


def test_a_file_that_stays_damaged_or_does_not_exist_is_an_error(curate, site):
    site.faults += ["damaged"] * 2
    assert "arrived damaged twice" in curate.attempt(*site.arguments).err and not site.first.exists()
    assert "HTTP status 404" in curate.attempt("fetch", "CC-MAIN-2099-01", "--from", site.url).err
    assert "is not a crawl" in curate.attempt("fetch", "../x", "--from", site.url).err
    assert site.waits == []


def test_over_s3_it_resumes_too(curate, site, bucket, s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    for key, data in FILES.items():
        boto3.client("s3").put_object(Bucket=bucket.removeprefix("s3://"), Key=key, Body=data)
    site.first.parent.mkdir(parents=True)
    site.first.with_name(f".part-{site.first.name}").write_bytes(FILES[KEYS[0]][:50])
    curate("fetch", CRAWL, "--kind", "warc", "--from", bucket)
    assert site.first.read_bytes() == FILES[KEYS[0]]
