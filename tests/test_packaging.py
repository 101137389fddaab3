"""The lock file, and the wheel when it is used away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import requires

import pytest
from conftest import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from curation_platform.home import Home, Project


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(
        ROOT,
        folder / "source",
        symlinks=True,
        ignore=shutil.ignore_patterns(".*", "curation-*", "build", "*.egg-info"),
    )
    # Through an sdist, which is the route that loses files.
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", folder, folder / "source"], check=True)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


def test_the_wheel_has_every_module_under_one_import_name(wheel):
    names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    sources = {
        f"curation_platform/{path.relative_to(ROOT)}"
        for top in ("assets", "resources")
        for path in (ROOT / top).glob("*.py")
    }
    sources |= {str(path.relative_to(ROOT)) for path in (ROOT / "curation_platform").rglob("*.py")}
    assert names == sources | {f"curation_platform/{name}" for name in ("dagster.yaml", "py.typed", "report/page.html")}
    assert wheel.read("curation_platform/dagster.yaml") == (ROOT / "dagster.yaml").read_bytes()


def list_dependencies(requirement, visited):
    """Add the installed distributions that `requirement` needs, at any depth, to `visited`."""
    name = canonicalize_name(requirement.name)
    for extra in ("", *requirement.extras):
        if (name, extra) not in visited:
            visited.add((name, extra))
            for dependency in map(Requirement, requires(name) or ()):
                if not dependency.marker or dependency.marker.evaluate({"extra": extra}):
                    list_dependencies(dependency, visited)
    return {name for name, _ in visited}


def test_the_lock_file_pins_every_dependency_and_names_no_address():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    pins = list(map(Requirement, lines))
    assert {(pin.url, *(clause.operator for clause in pin.specifier)) for pin in pins} == {(None, "==")}
    dependencies = list_dependencies(Requirement("curation-platform[dev]"), set())
    assert dependencies - {canonicalize_name(pin.name) for pin in pins} == {"curation-platform"}


def test_a_model_lookup_accepts_a_very_large_timeout(tmp_path):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            for name, value in (("X-Repo-Commit", "a" * 40), ("ETag", '"b"'), ("Content-Length", "2")):
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"{}")

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_ETAG_TIMEOUT": "1500000000",
        }
        program = "from curation_platform.models.hub import latest_revision; print(latest_revision('owner/model'))"
        output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
        server.shutdown()
    assert output.strip() == "a" * 40


def test_the_demo_runs_every_asset_from_the_wheel_in_a_home_of_its_own(wheel, tmp_path, monkeypatch):
    wheel.extractall(tmp_path / "site")
    for source in (ROOT / "curation_platform").rglob("*.py"):  # Spares compiling numba's kernels again.
        shutil.copystat(source, copy := tmp_path / "site" / source.relative_to(ROOT))
        (cache := copy.with_name("__pycache__")).mkdir(exist_ok=True)
        for compiled in source.with_name("__pycache__").glob(f"{source.stem}.*.nb[ic]"):
            shutil.copy(compiled, cache)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("CURATE_HOME", str(tmp_path / "real-home"))

    def python(*arguments):
        return subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def sql(query):
        return json.loads(
            python("-m", "curation_platform", "sql", "--home", "curation-demo", "--format", "json", query)
        )

    assert python("-c", "import curation_platform.assets as a; print(a.__file__)").startswith(str(tmp_path))
    # The demo keeps what its home has been told, and short training spares minutes.
    short = {"calibration.tokens": 30_000, "proxy.tokens": 10_000, "proxy.runs": 8, "proxy.dev_tokens": 5000}
    short |= {"proxy.seeds": 2, "calibration.documents": 300, "scoring.curvature_tokens": 8000}
    short |= {"embeddings.window_tokens": 16, "scoring.windows": 1, "scoring.target_tokens": 15_000}
    Home(tmp_path / "curation-demo").save(Project(choices=short))
    assert "curation-demo/mix/*.parquet" in python("-m", "curation_platform", "demo")
    assert not (tmp_path / "real-home").exists()
    worked = {row["asset"] for row in sql("select asset from stage_runs where rows_out > 0")}
    assert len(worked) == 21
    assert {"exact_duplicate", "minhash_duplicate", "selected"} <= {
        row["reason"] for row in sql("select distinct reason from decisions")
    }
