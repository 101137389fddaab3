"""What a home keeps when a later version of `raw_documents` reads its files again."""

import shutil
from contextlib import contextmanager

import polars as pl
import pytest
from corpus import article, html_page, pages, warc_record, write_lines
from reading import ingest, read_file

from curation_platform.engine.materialise import materialise
from curation_platform.home import Home
from curation_platform.ingest import warc
from curation_platform.resources.locate import open_runtime
from curation_platform.stages.raw_documents import raw_documents


class InProcessPool:
    """Runs tasks in this process, where a test can replace the HTML extractor."""

    workers = 1

    def __init__(self):
        self.here = self

    def run(self, calls, needs):
        return enumerate(call() for call in calls)


@contextmanager
def use_next_version():
    object.__setattr__(raw_documents, "version", raw_documents.version + 1)
    try:
        yield
    finally:
        object.__setattr__(raw_documents, "version", raw_documents.version - 1)


@pytest.fixture
def read_again(curate, monkeypatch):
    """Return a function that reads the snapshot `s` with a next version, which extracts different text from pages."""

    def read():
        extract_page = warc.extract_page
        runtime = open_runtime(Home(curate.home), pool=InProcessPool())
        with use_next_version(), monkeypatch.context() as patch:
            patch.setattr(warc, "extract_page", lambda *page: (f"New: {extract_page(*page)[0]}", frozenset()))
            result = materialise(runtime, raw_documents, "s")
        shards = result.manifest.shards("documents")
        return result, pl.concat(runtime.store.read(shard).with_columns(shard=pl.lit(shard.id)) for shard in shards)

    return read


@pytest.fixture
def two_sources(curate, tmp_path):
    write_lines(tmp_path / "web/a.jsonl", pages(0, 3))
    write_lines(tmp_path / "code/a.jsonl", [*pages(3, 4), "{broken"])
    ingest(curate, tmp_path / "web", "--source", f"code={tmp_path / 'code'}", "--snapshot", "s")
    return open_runtime(Home(curate.home)).store.head("raw_documents", "s")


@pytest.mark.parametrize("deleted", [[], ["code"], ["code", "web"]], ids=["none", "one", "all"])
def test_unchanged_text_keeps_its_shards_whichever_sources_are_deleted(two_sources, read_again, tmp_path, deleted):
    for name in deleted:
        shutil.rmtree(tmp_path / name)
    manifest = read_again()[0].manifest
    assert manifest.tables == two_sources.tables
    assert (manifest.rows_in, manifest.facts["unreadable"]) == (8, 1)
    assert read_again()[0].reused


def test_a_deleted_source_is_read_again_when_its_files_return(two_sources, read_again, tmp_path):
    (tmp_path / "code").rename(tmp_path / "elsewhere")
    read_again()
    (tmp_path / "elsewhere").rename(tmp_path / "code")
    assert not read_again()[0].reused


@pytest.fixture
def mirrored_page(curate, tmp_path):
    """A WARC file with a page, its copy on another host, and an unrelated page."""
    seeds = {"gone": 1, "mirror": 1, "other": 2}
    records = [
        warc_record(f"https://{host}.example/", html_page(article(seed)).encode()) for host, seed in seeds.items()
    ]
    (path := tmp_path / "s.warc").write_bytes(b"".join(records))
    ingest(curate, path)
    return path


def test_purged_text_is_not_stored_again_when_its_extraction_changes(curate, mirrored_page, read_again):
    curate("remove", "gone.example", "--purge")
    mirrored_page.write_bytes(mirrored_page.read_bytes() + warc_record("https://new.example/", b"<p>Appended.</p>"))
    assert [text[:4] for text in read_again()[1]["text"]] == ["[rem", "[rem", "New:", "New:"]
    stored = pl.read_parquet(curate.home / "store/data/documents/*.parquet")
    assert not stored["text"].str.contains(article(1)[:40], literal=True).any()


def test_a_removed_page_keeps_its_doc_id_when_its_extraction_changes(curate, mirrored_page, read_again):
    curate("remove", "gone.example")
    doc_ids = [doc_id for (doc_id,) in curate.rows("select doc_id from documents order by position")]
    assert read_again()[1]["doc_id"].is_in(doc_ids).to_list() == [True, True, False]


def test_a_page_whose_removal_is_undone_is_extracted_again(curate, mirrored_page, read_again):
    curate("remove", "gone.example")
    read_again()
    project = (home := Home(curate.home)).project()
    home.save(project.model_copy(update={"removals": []}))
    assert read_again()[1]["text"].str.starts_with("New:").all()


def test_a_doc_id_is_the_one_that_stored_homes_have(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [{"text": "Text", "url": "https://www.a.example/1"}])
    assert read_file(path).documents[0]["doc_id"] == "24038841ca8af32798f1f3279acc6682"
