"""Named sources, the hub's data sets, URL lists, and the text that the mix gives."""

import hashlib
import io
import json
import shutil
from urllib.parse import unquote, urlsplit

import polars as pl
import pytest
from conftest import QUICK
from corpus import article, pages, write_lines
from servers import http_server
from test_clean import CODE
from tokenizers import Tokenizer

from curation_platform.engine.pool import default_workers, shared_pool
from curation_platform.home import Home
from curation_platform.resources.locate import open_runtime, open_store
from curation_platform.stages import raw_documents


def test_sources_share_a_snapshot_and_each_keeps_its_share(curate, tmp_path, tiny):
    web = write_lines(tmp_path / "web/part.jsonl", pages(0, 20))
    programs = [{"content": CODE.replace("rows", f"rows{n}").replace("limit", f"cap{n}")} for n in range(20)]
    code = write_lines(tmp_path / "code/part.jsonl", programs)
    for n in range(40):
        write_lines(tmp_path / f"library/{n}.txt", [article(100 + n)])
    curate("run", web, "--source", f"code={code}", "--snapshot", "s", "--config", tiny, "--skip", "embeddings,loss")
    curate("run", "--source", f"novels={tmp_path / 'library'}:books", "--snapshot", "s", "--keep", 0.5)
    rows = curate.rows("""
        select source, kind, count(*), count(url), sum(tokens * selected::int) / sum(tokens)
        from documents join decisions using (doc_id) join token_counts using (doc_id) group by all order by 1""")
    half = pytest.approx(0.5, abs=0.06)
    assert rows == [("code", "code", 20, 0, half), ("novels", "books", 40, 0, half), ("web", "web", 20, 20, half)]
    assert len(list((curate.home / "store/data/documents").iterdir())) <= 2 + 8

    before = curate.measures()
    write_lines(tmp_path / "library/new.txt", [article(999)])
    curate("run", "--until", "quality_signals")
    assert [len(pl.read_parquet(path)) for path in curate.measures().keys() - before.keys()] == [1]
    assert "not a kind of source" in curate.attempt("run", "--source", f"x={code}:poems").err


def test_lists_of_domains_and_urls(curate, tmp_path):
    urls = [
        "https://www.bad.example/a",
        "http://sub.BAD.example",
        "https://notbad.example/",
        "https://ok.example/ads/1",
    ]
    urls += ["https://ok.example/adsorption", "https://other.test/", None]
    corpus = write_lines(tmp_path / "a.jsonl", [{"url": url, "text": article(n)} for n, url in enumerate(urls)])
    (tmp_path / "block.txt").write_text("# spam\r\nBad.example\r\nhttps://ok.example/ads/\r\n", encoding="utf-16")
    lists = ["--set", f"clean.block={tmp_path / 'block.txt'}"]
    lists += ["--set", f"clean.allow={write_lines(tmp_path / 'allow.txt', ['example'])}"]
    curate("run", corpus, *lists, "--until", "quality_signals")
    reasons = [reason for (reason,) in curate.rows("select reason from quality_signals")]
    assert reasons == ["blocked_url", "blocked_url", None, "blocked_url", None, "url_not_allowed", None]
    assert "eng is not a language code" in curate.attempt("run", "--languages", "eng").err


def test_the_mix_is_masked_and_edited_and_its_tokens_are_of_that_text(curate, tmp_path, tiny):
    body = article(0, lines=8)
    text = f"Menu\n{body}\nWrite to someone@private.example or to 81.2.69.142 for more."
    corpus = write_lines(tmp_path / "a.jsonl", [{"text": text, "url": "http://81.2.69.142/a"}])
    masked = f"{body}\nWrite to email@example.com or to 192.0.2.1 for more."
    tokenizer = Tokenizer.from_pretrained("openai-community/gpt2")
    for options, expected, url in (
        ([], f"Menu\n{masked}", "http://192.0.2.1/a"),
        (["--rules", "fineweb"], masked, "http://192.0.2.1/a"),
        (["--rules", "none", "--set", "clean.mask=false"], text, "http://81.2.69.142/a"),
    ):
        curate("run", corpus, "--config", tiny, "--skip", "embeddings", *options)
        mix = pl.read_parquet(curate.home / "mix/*.parquet")
        assert mix.select("text", "url", "tokens").rows() == [(expected, url, len(tokenizer.encode(expected).ids))]
    assert curate.value("select text from documents") == text


def create_parquet(rows):
    pl.DataFrame(rows).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The hub's API for data sets. Yields {repo: [files of each commit]}; the last commit is `main`."""
    repos = {}

    def handle_request(request):
        path = unquote(urlsplit(request.path).path).removeprefix("/api").removeprefix("/datasets/")
        owner, name, action, revision, *file = path.split("/")
        if not (commits := repos.get(f"{owner}/{name}")):
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        number = len(commits) if revision == "main" else int(revision)
        files, commit = commits[number - 1], f"{number:040}"
        if action == "revision":
            info = {"id": f"{owner}/{name}", "sha": commit, "siblings": [{"rfilename": key} for key in files]}
            return 200, {}, json.dumps(info).encode()
        data = files["/".join(file)]
        return 200, {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(data).hexdigest()}"'}, data

    with http_server(handle_request) as url:
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        yield repos
    shared_pool(default_workers()).stop()  # Workers that started here have this hub in their environment.


def test_a_data_set_stays_at_the_revision_of_its_first_use(curate, hub, tmp_path):
    other_files = {"README.md": b"# About", "load.py": b"raise SystemExit"}
    hub["lab/pile"] = [
        {**other_files, "data/a.parquet": create_parquet(pages(0, 3)), "extra/b.parquet": create_parquet(pages(3, 4))}
    ]

    def run_ingest(url):
        curate("run", url, "--until", "raw_documents")
        return curate.rows("select snapshot, count(*) from documents group by 1")

    assert run_ingest("hf://datasets/lab/pile") == [("pile", 7)]
    hub["lab/pile"].append({"data/a.parquet": create_parquet(pages(0, 5))})
    shutil.rmtree(tmp_path / "cache")
    assert run_ingest("hf://datasets/lab/pile") == [("pile", 7)]
    assert run_ingest(f"hf://datasets/lab/pile@{1:040}/data/*.parquet") == [("pile", 3)]
    assert run_ingest("hf://datasets/lab/pile@main") == [("pile", 5)]
    assert "cannot read hf://datasets/lab/nothing" in curate.attempt("run", "hf://datasets/lab/nothing").err


def test_files_that_are_not_downloaded_are_counted(curate, hub):
    pl.DataFrame(pages(0, 3)).write_ipc_stream(arrow := io.BytesIO())
    metadata = dict.fromkeys(("README.md", "state.json", "dataset_info.json", "notes.docx"), b"{}")
    hub["lab/saved"] = [{**metadata, "data-00000-of-00001.arrow": arrow.getvalue()}]
    outcome = curate("run", "hf://datasets/lab/saved", "--until", "raw_documents")
    assert "3 documents, 0 rejects, 4 skipped files" in outcome.err and "1 unknown format (notes.docx)" in outcome.err


def test_named_benchmarks_keep_their_official_splits(curate, hub, tmp_path):
    def create_mmlu(first):
        return create_parquet(
            [{"question": article(n), "choices": ["a", "b"], "answer": 1} for n in range(first, first + 20)]
        )

    def create_arc(first):
        choices = {"text": ["a", "b"], "label": ["A", "B"]}
        return create_parquet(
            [{"question": article(n), "choices": choices, "answerKey": "B"} for n in range(first, first + 20)]
        )

    part = "-00000-of-00001.parquet"
    splits = {"dev": 0, "validation": 20, "test": 100, "auxiliary_train": 900}
    hub["cais/mmlu"] = [{f"all/{split}{part}": create_mmlu(first) for split, first in splits.items()}]
    splits = {"Easy/train": 40, "Challenge/validation": 60, "Easy/test": 120, "Challenge/test": 140}
    hub["allenai/ai2_arc"] = [{f"ARC-{split}{part}": create_arc(first) for split, first in splits.items()}]
    corpus = write_lines(tmp_path / "a.jsonl", [{"text": article(n)} for n in (105, 145, 900)])
    curate("run", corpus, "--target", "mmlu,arc", "--until", "contamination")
    assert curate.rows("select task, split from contamination") == [("mmlu", "test"), ("arc", "test"), (None, None)]
    home = Home(curate.home)
    store = open_store(home, home.project().settings.store)
    tables = store.head("evaluation_text").tables
    texts = {name: set(store.read(shard)["text"]) for name, (shard,) in tables.items() if name.endswith("_text")}
    assert texts["_test_text"] == {f"{article(n)} b" for n in range(100, 160)}
    assert texts["_target_text"] | texts["_dev_text"] == {f"{article(n)} b" for n in range(80)}


def test_many_small_files_share_shards_and_each_is_validated_separately(curate, tmp_path, monkeypatch):
    def run_ingest():
        return curate.attempt("run", tmp_path / "in", "--until", "raw_documents", *QUICK)

    for n in range(30):
        write_lines(tmp_path / f"in/{n}.jsonl", [{"text": f"{n}a"}, {"text": f"{n}b"}])
    assert run_ingest().code == 0
    ungrouped = set(curate.rows("from documents"))
    with monkeypatch.context() as patch:  # As for a home that was read with another limit.
        patch.setattr(raw_documents, "_MAX_UNGROUPED_SMALL_FILES", 2)
        assert "Built 0 of" in run_ingest().err
    for n in range(30, 100):
        write_lines(tmp_path / f"in/{n}.jsonl", [{"text": f"{n}a"}])
    (tmp_path / "in/other.csv").write_text("text\nin a table\n")
    assert run_ingest().code == 0
    assert ungrouped < set(curate.rows("from documents")) and curate.value("select count(*) from documents") == 131
    assert len(open_runtime(Home(curate.home)).store.head("raw_documents", "in").shards("documents")) == 9
    (tmp_path / "in/50.jsonl").write_text("not JSON\n")
    assert "50.jsonl: 1 of 1 records are unreadable" in run_ingest().err
