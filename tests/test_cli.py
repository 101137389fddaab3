"""Bad input, odd corpora and the output of `sql`."""

import csv
import gzip
import io
import json
import subprocess
import sys

import pytest
from conftest import Curate
from corpus import article, pages, write_graph, write_lines

from curation_platform.config import build_settings, parse_choice, read_choices
from curation_platform.errors import is_full_disk


@pytest.fixture
def corpus(tmp_path):
    return write_lines(tmp_path / "crawl/a.jsonl", pages(0, 5)).parent


def one_line_error(outcome):
    assert outcome.code != 0 and not outcome.out and "Traceback" not in outcome.err
    (line,) = [line for line in outcome.err.splitlines() if line.startswith("error: ")]
    assert outcome.err.endswith(line + "\n")
    return line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing/folder", "missing/folder does not exist"),
        ("--target missing.jsonl", "missing.jsonl does not exist"),
        ("--graph missing", "missing does not exist"),
        ("--graph CORPUS", "not a host graph"),
        ("--target CORPUS", "target text is too small"),
        ("--set dedup.jacard=0.8", "unknown setting dedup.jacard; did you mean dedup.jaccard?"),
        ("--set dedup=1", "unknown setting dedup"),
        ("--set clean.limits.nope=1", "nope is not a rule"),
        ("--set workers", "key=value"),
        ("--set scoring.windows=0", "scoring.windows: Input should be greater than or equal to 1, or 'all'"),
        ("--config missing.toml", "missing.toml"),
        ("--keep 30", "budget.keep"),
        ("--keep nan", "budget.keep"),
        ("--keep 0.3 --tokens 10", "not both"),
        ("--skip everything", "skip"),
        ("--until nowhere", "unknown asset nowhere"),
        ("--nope", "--nope"),
        (
            "--set embeddings.model=sentence-transformers/no-such-model",
            "cannot load sentence-transformers/no-such-model",
        ),
        ("--set embeddings.model=CORPUS", "cannot load"),
        ("--tokenizer ./no/such/folder", "cannot load ./no/such/folder"),
    ],
)
def test_a_mistake_is_one_line_before_any_stage_and_is_not_remembered(curate, corpus, tiny, arguments, cause):
    outcome = curate.attempt("run", "--config", tiny, corpus, *arguments.replace("CORPUS", str(corpus)).split())
    assert cause in one_line_error(outcome)
    assert not (curate.home / "home.json").exists() and not (curate.home / "store/manifests").exists()


def test_a_file_of_no_known_format_is_refused_before_a_home_is_made(curate, corpus):
    (corpus / "slides.pptx").touch()
    assert "slides.pptx is in no known format" in one_line_error(curate.attempt("run", corpus))
    assert not curate.home.exists()


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("b.jsonl.gz", gzip.compress(json.dumps(pages(0, 50)).encode())[:-99], "cannot read"),
        ("b.json", json.dumps(pages(0, 50), indent=2).encode()[:-99], "invalid JSON at line"),
        ("b.jsonl", b'{"body": "x"}', "expected the field text, found body; name it with input.text_field"),
    ],
    ids=["truncated", "array", "fields"],
)
def test_an_unreadable_file_publishes_nothing_and_blocks_no_later_run(curate, corpus, tmp_path, name, data, cause):
    (corpus / name).write_bytes(data)
    line = one_line_error(curate.attempt("run", corpus, "--until", "raw_documents"))
    assert name in line and cause in line
    assert curate.value("select count(*) from documents") == 0
    curate("run", write_lines(tmp_path / "good.jsonl", pages(0, 3)), "--until", "raw_documents")
    assert curate.value("select count(*) from documents") == 3


def test_an_edge_to_an_unknown_host_is_refused(curate, corpus, tmp_path):
    graph = write_graph(tmp_path / "hosts", ["a.example"], [(0, 7)])
    assert "part-0.txt, line 1: no vertex has the id 7" in one_line_error(
        curate.attempt("run", corpus, "--graph", graph, "--until", "host_graph")
    )


@pytest.mark.parametrize(
    ("rows", "selected"),
    [
        ([], 0),
        (pages(0, 1), 1),
        ([{"text": article(0)}] * 60, 1),
        ([{"text": f"Short {n}."} for n in range(60)], 0),
    ],
    ids=["no rows", "one row", "all equal", "all filtered"],
)
def test_every_stage_succeeds_on_next_to_nothing_and_says_so(curate, tmp_path, tiny, data, rows, selected):
    path = write_lines(tmp_path / "a.jsonl", rows)
    outcome = curate("run", path, "--config", tiny, "--target", data / "target.jsonl", "--graph", data / "hosts")
    assert curate.rows("select count(*), count(*) filter (selected) from decisions") == [(len(rows), selected)]
    assert "reference models need 50" in outcome.err
    assert ("The mix is empty" in outcome.out) == (selected == 0)
    assert curate.value(f"select count(*) from '{curate.home}/mix/*.parquet'") == selected


def test_with_no_target_the_mix_is_central_and_peripheral_hosts(curate, data, tiny):
    outcome = curate(
        "run", data / "crawl/snap-1", "--graph", data / "hosts", "--config", tiny, "--skip", "loss,embeddings"
    )
    assert "50% from central hosts" in outcome.out and "no --target" in outcome.out
    assert {row[0] for row in curate.rows("select stratum from final_mix")} == {
        "central",
        "peripheral",
        "unknown_host",
    }
    assert {kind for kind, _ in curate.measures().values()} == {"signals", "signatures", "tokens"}


def test_one_large_file_is_cut_the_same_way_by_any_number_of_workers(tmp_path):
    text = article(0, lines=40)
    path = write_lines(tmp_path / "big.jsonl", ({"text": f"{n} {text}"} for n in range(6000)))
    shards = []
    for workers in (1, 2):
        curate = Curate(tmp_path / str(workers))
        curate("run", path, "--until", "raw_documents", "--set", f"workers={workers}")
        assert curate.rows("select position from documents") == [(n + 1,) for n in range(6000)]
        shards.append(sorted(file.name for file in (curate.home / "store/data/documents").iterdir()))
    assert shards[0] == shards[1] and len(shards[0]) == 3


def test_documents_stay_text_in_every_format_of_sql(curate, tmp_path):
    text = '=HYPERLINK("x") \x1b[31m[bold]\x9b 好'
    curate("run", write_lines(tmp_path / "a.jsonl", [{"text": text}]), "--until", "raw_documents")
    query = "select text, -1.5 as n, 2 as n from documents"
    printed = {name: curate("sql", query, "--format", name).out for name in ("table", "csv", "json")}
    assert not any(control in out for out in printed.values() for control in "\x1b\x9b")
    assert json.loads(printed["json"]) == [{"text": text, "n": -1.5, "n_1": 2}]
    assert list(csv.reader(io.StringIO(printed["csv"])))[1] == [
        '\'=HYPERLINK("x") \\x1b[31m[bold]\\x9b 好',
        "-1.5",
        "2",
    ]
    assert "[bold]" in printed["table"]
    assert json.loads(curate("sql", "from final_mix", "--format", "json").out) == []


@pytest.mark.parametrize("query", ["select nope from documents", "selec", "create table t as select 1", ""])
def test_a_bad_query_is_one_line(finished, query):
    one_line_error(finished.attempt("sql", query))


def test_commands_on_an_unused_home_say_how_to_start(curate):
    for command in (["sql", "select 1"], ["run"], ["recalibrate"], ["forget", "s"]):
        assert "curate run" in one_line_error(curate.attempt(*command))


def test_the_demo_keeps_out_of_a_real_home(finished):
    assert "holds other data" in one_line_error(finished.attempt("demo"))


def test_settings_files_as_windows_saves_them(tmp_path):
    (tmp_path / "a.toml").write_bytes(b'\xef\xbb\xbfpreset = "demo"\r\n[proxy]\r\nseeds = 5\r\n')
    settings = build_settings(read_choices(tmp_path / "a.toml") | parse_choice("proxy.tokens=1e4"))
    assert (settings.proxy.seeds, settings.proxy.tokens, settings.proxy.candidates) == (5, 10_000, 4)


def test_a_full_disk_is_found_among_causes_that_go_round():
    wrapper, cause = RuntimeError("a step failed"), ValueError("a bug")
    wrapper.__cause__, cause.__context__ = cause, wrapper
    assert not is_full_disk(wrapper)
    cause.args = ("database or disk is full",)
    assert is_full_disk(wrapper)


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "curation_platform", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in loaded and "demo" in result.stdout
    assert not loaded & {"dagster", "polars", "numpy", "pydantic", "rich", "duckdb"}
