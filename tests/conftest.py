import io
import itertools
import json
import logging
import os
import shutil
import uuid
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest
from corpus import write_crawl, write_lines, write_static_model
from filelock import FileLock
from hypothesis import settings

from curation_platform.cli import main
from curation_platform.engine.pool import shared_pool

os.environ["OMP_NUM_THREADS"] = "1"  # The test processes share the cores. PyTorch is not loaded yet.
ROOT = Path(__file__).parents[1]
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TINY = f"""
preset = "cpu"
workers = 2
embeddings = {{ model = "{ENCODER}", window_tokens = 64 }}
calibration = {{ width = 32, layers = 1, context = 32, tokens = 30000, vocabulary = 512 }}
scoring = {{ models = ["transformer"], windows = 2, curvature_tokens = 4000, target_tokens = 8000 }}
proxy = {{ width=32, layers=1, context=32, tokens=8000, runs=11, candidates=3, seeds=2, dev_tokens=2000 }}
evaluation = {{ seeds = 3, ladder = 4, test_tokens = 3000 }}
"""
QUICK = "--skip", "embeddings,loss", "--preset", "cpu", "--set", "workers=2", "--set", "watch.quiet_seconds=0"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=1, help="how many runs are killed, each at a moment of its own")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


class Curate:
    """The command line, on one home."""

    def __init__(self, home):
        self.home = home

    def attempt(self, command, *arguments):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            code = main([command, "--home", str(self.home), *map(str, arguments)])
        return Outcome(code, out.getvalue(), err.getvalue())

    def __call__(self, command, *arguments):
        outcome = self.attempt(command, *arguments)
        assert outcome.code == 0, outcome.err
        return outcome

    def rows(self, query):
        return [tuple(row.values()) for row in json.loads(self("sql", query, "--format", "json").out)]

    def value(self, query):
        ((value,),) = self.rows(query)
        return value

    def mix(self):
        return self.rows("select doc_id, score, stratum from final_mix")

    def measures(self):
        """Every stored measurement: its kind, and when it was written."""
        files = (self.home / "store/measures").glob("*/*/*.parquet")
        return {path: (path.parts[-3].rpartition("-")[0], path.stat().st_mtime_ns) for path in files}


@pytest.fixture
def curate(tmp_path):
    return Curate(tmp_path / "home")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("settings") / "tiny.toml"
    path.write_text(TINY)
    return path


@pytest.fixture(scope="session")
def common(tmp_path_factory):
    """A folder that the test processes share."""
    own = tmp_path_factory.getbasetemp()
    if "TEST_COMMON" in os.environ:  # An isolated test, which another process has started.
        return Path(os.environ["TEST_COMMON"])
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def data(common):
    with FileLock(common / "data.lock"):
        return common / "data" if (common / "data").exists() else write_crawl(common / "data")


@pytest.fixture(scope="session")
def static_model(tmp_path_factory):
    return write_static_model(tmp_path_factory.mktemp("models") / "static")


@pytest.fixture
def deduplicate(curate, tmp_path, tiny, static_model):
    """Run snapshots of texts through the real stages. A text's id is its index, counted across the snapshots.

    Returns {removed id: (survivor's id, method, similarity)} from the table.
    """
    written = {}

    def run(*snapshots, host=None, table="text_duplicates", until=None, model=static_model, **settings):
        ids = itertools.count()
        for at, texts in enumerate(snapshots):
            rows = [
                {"id": n, "text": text, "url": f"https://{host or f'h{n}.example'}/{n}"}
                for text, n in zip(texts, ids, strict=False)
            ]
            if written.get(at) != rows:
                written[at] = rows
                write_lines(tmp_path / f"in/s{at}/a.jsonl", rows)
        chosen = {"clean.rules": "none", "embeddings.model": model, "embeddings.window_tokens": 256} | {
            name.replace("__", "."): value for name, value in settings.items()
        }
        options = [part for name, value in chosen.items() for part in ("--set", f"{name}={value}")]
        curate.last_run = curate("run", tmp_path / "in", "--until", until or table, "--config", tiny, *options)
        found = curate.rows(f"""
            select own.source_id::int, kept.source_id::int, method, similarity
            from {table} join documents own using (doc_id) join documents kept on kept.doc_id = duplicate_of""")
        assert not {row[0] for row in found} & {row[1] for row in found}
        return {row[0]: row[1:] for row in found}

    return run


def main_job(data, tiny):
    return [data / "crawl", "--graph", data / "hosts", "--target", data / "target.jsonl", "--config", tiny]


def light_job(data, tiny):
    """Every stage too, but on two snapshots and with a static model, for tests that must run it all again."""
    lighter = f"embeddings.model={data / 'model'}", "proxy.runs=6", "workers=1"
    settings = [part for one in lighter for part in ("--set", one)]
    return [data / "crawl/snap-1", data / "crawl/snap-10", *main_job(data, tiny)[1:], *settings]


def run_once(folder, job):
    curate, said = Curate(folder / "home"), folder / "said.json"
    with FileLock(folder.with_suffix(".lock")):
        if not said.exists():
            outcome = curate("run", *job)
            # Even a reader makes files come and go, so copies are taken from one that nobody opens.
            shutil.copytree(curate.home, folder / "untouched", symlinks=True)
            said.write_text(json.dumps(outcome))
    curate.first_run = Outcome(*json.loads(said.read_text()))
    return curate


@pytest.fixture(scope="session")
def finished(common, data, tiny):
    """A home after the whole job. Tests only read it."""
    return run_once(common / "finished", main_job(data, tiny))


@pytest.fixture(scope="session")
def light(common, data, tiny):
    return run_once(common / "light", [*light_job(data, tiny), "--set", "workers=2"])


@pytest.fixture
def rerun(finished, curate):
    """A copy of the finished home, to change. That it works also shows that a home can be moved."""
    shutil.copytree(finished.home.with_name("untouched"), curate.home, symlinks=True)
    return curate


@pytest.fixture(scope="session")
def shared():
    if not (path := ROOT.parent / "shared/data").is_dir():
        pytest.skip("needs ../shared/data")
    return path


@pytest.fixture(scope="session", autouse=True)
def loopback_aws():
    """No test can find real keys, or ask a metadata address for them. Workers inherit this."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3", "CURATE_HOME"):
            patch.delenv(name, raising=False)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing-secret")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
        yield


@pytest.fixture(scope="session")
def s3_endpoint():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(s3_endpoint):
    import boto3

    name = uuid.uuid4().hex
    boto3.client("s3", endpoint_url=s3_endpoint).create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def on_s3(s3_endpoint, monkeypatch):
    """Makes the test server the one that `s3://` means, also to the workers."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    shared_pool(2, 0).stop()
    yield s3_endpoint
    shared_pool(2, 0).stop()


def upload(path, url):
    """Copies a file or folder under the URL, and returns its own."""
    import boto3

    bucket, _, prefix = f"{url}/".removeprefix("s3://").partition("/")
    for file in filter(Path.is_file, (path, *path.rglob("*"))):
        boto3.client("s3").upload_file(str(file), bucket, f"{prefix}{file.relative_to(path.parent)}")
    return f"{url}/{path.name}"
