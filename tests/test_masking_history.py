"""No address or secret reaches Dagster's or MLflow's storage, or the files that leave with a mix."""

import json
import random
import sqlite3
import string
from contextlib import closing

import dagster as dg
import pytest
from conftest import QUICK, Curate

from curation_platform.assets.history import mask_errors
from curation_platform.clean.editing import Edits
from curation_platform.engine.materialise import materialise
from curation_platform.engine.tracking import OwnRun, Tracker
from curation_platform.errors import CurationError, NotReady, TransientError
from curation_platform.home import Home
from curation_platform.proxy.evidence import Trial
from curation_platform.resources.locate import open_runtime
from curation_platform.selection.policy import Policy
from curation_platform.stages import token_counts
from curation_platform.stages.final_mix import final_mix

TOKEN = "ghp_" + "".join(random.Random(0).choices(string.ascii_letters + string.digits, k=36))
# Each planted address has this local part, so that a truncated or escaped one is found too.
LOCAL_PART, IP_ADDRESS = "zelda.quist", "5.9.10.11"
EMAIL = f"{LOCAL_PART}@harbor.com"
OPTIONS = *QUICK, "--rules", "none", "--keep", "1", "--set", "workers=1"


def find_leaks(*directories):
    paths = [path for directory in directories for path in directory.rglob("*") if path.is_file()]
    contents = {path.name: path.read_bytes() for path in paths}
    assert contents
    for path in paths:
        if path.suffix == ".db":  # A long value can be split across the pages of the file.
            with closing(sqlite3.connect(path)) as database:
                contents[f"rows of {path.name}"] = "".join(database.iterdump()).encode()
    values = LOCAL_PART, IP_ADDRESS, TOKEN[4:]
    return [(name, value) for name, content in contents.items() for value in values if value.encode() in content]


@pytest.fixture(scope="module")
def planted_input(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("planted") / "snapshot", random.Random(0)
    directory.mkdir()
    urls = [
        f"http://{IP_ADDRESS}/?to={LOCAL_PART}%40harbor.com",
        f"https://harbor.com/{'a/' * 84}{EMAIL}",  # Truncation at 200 characters falls inside the address.
        f"https://harbor.com/?access_token={TOKEN}",
    ]
    records = [
        {
            "id": f"{EMAIL}/{index}",
            "url": url,
            "text": f"Write to {EMAIL} from IP {IP_ADDRESS} with {TOKEN}. "
            + " ".join("".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(80)),
            "metadata": {"author": EMAIL},
        }
        for index, url in enumerate(urls)
    ]
    lines = [*map(json.dumps, records), f'{{"text": "{EMAIL} {IP_ADDRESS}', json.dumps({EMAIL: IP_ADDRESS})]
    (directory / f"{EMAIL}.jsonl").write_text("\n".join(lines) + "\n")
    return directory


@pytest.fixture(scope="module")
def finished_home(planted_input):
    curate = Curate(planted_input.with_name("home"))
    curate("run", planted_input, *OPTIONS)
    return curate


def test_dagster_history_is_masked_also_when_the_mix_is_not(curate, planted_input):
    curate("run", planted_input, *OPTIONS, "--set", "clean.mask=false")
    assert curate.value(f"select count(*) from final_mix where contains(text, '{EMAIL}')") == 3
    assert curate.value("select count(*) from rejects") == 2
    assert find_leaks(curate.home / "dagster", curate.home / "mlflow") == []


def test_an_export_and_its_card_are_masked(finished_home, tmp_path):
    finished_home("export", tmp_path / "export", "--format", "jsonl")
    assert sum(path.read_text().count("REDACTED_TOKEN") for path in tmp_path.glob("export/*.jsonl")) == 4
    assert find_leaks(tmp_path / "export", finished_home.home / "dagster") == []


def test_the_report_is_masked(finished_home, tmp_path):
    finished_home("report", "--output", tmp_path / "report.html")
    assert "email@example.com" in (tmp_path / "report.html").read_text()
    assert find_leaks(tmp_path) == []


@pytest.mark.parametrize("error_type", [CurationError, TransientError, OSError])
def test_an_error_is_masked_in_the_history_and_whole_in_the_terminal(curate, planted_input, monkeypatch, error_type):
    def raise_error(*arguments, **keywords):
        raise error_type(f"cannot count {EMAIL}") from ValueError(f"bad row from {IP_ADDRESS}: {TOKEN}")

    monkeypatch.setattr("curation_platform.assets.stage_asset._INITIAL_BACKOFF_SECONDS", 0)
    monkeypatch.setattr(token_counts, "Measure", raise_error)
    outcome = curate.attempt("run", planted_input, *OPTIONS, "--until", "token_counts")
    assert (outcome.code, EMAIL in outcome.err) == (1, True)
    assert "cannot count email@example.com" in curate("status").out
    assert find_leaks(curate.home / "dagster", curate.home / "failures") == []


def test_a_mix_is_not_written_with_other_edits_than_its_tokens_were_counted_with(finished_home, monkeypatch):
    monkeypatch.setattr(Edits, "version", Edits.version + 1)
    with pytest.raises(NotReady):
        materialise(open_runtime(Home(finished_home.home)), final_mix, "snapshot")


def test_a_suppressed_context_is_masked():
    with pytest.raises(dg.Failure) as raised, mask_errors():
        try:
            raise KeyError(EMAIL)
        except KeyError:
            raise ValueError("no such key") from None
    assert raised.value.__context__ is None
    assert LOCAL_PART not in str(raised.value.__cause__)


def test_an_error_with_nothing_to_mask_keeps_its_type():
    with pytest.raises(KeyError), mask_errors():
        raise KeyError("text")


def test_mlflow_history_is_masked_and_its_runs_read_back(tmp_path):
    tracker, run = Tracker(tmp_path / "mlflow"), OwnRun(Trial(Policy(weights={"loss": 1}), 3, 1.5), "loss", "{}")
    tracker.log_own("study", run, {f"accuracy/{EMAIL}": 0.5, IP_ADDRESS: 0.25})
    assert tracker.own_runs("study") == [run]
    assert find_leaks(tmp_path / "mlflow") == []
