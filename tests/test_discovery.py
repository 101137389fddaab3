"""Which files a path gives, their snapshots, and which files are skipped."""

import pytest
from corpus import article, html_page, pages, write_lines
from reading import ingest, read_file

from curation_platform.errors import CurationError
from curation_platform.home import Home
from curation_platform.ingest.discovery import find_snapshots, sort_naturally
from curation_platform.ingest.skipping import DOCUMENTATION, TOOL_FILE
from curation_platform.resources.locate import open_runtime


def list_names(root, *patterns, snapshot=None):
    listing = find_snapshots([str(root / pattern) for pattern in patterns], snapshot)
    return {name: [file.name for file in files] for name, files in listing.items()}


@pytest.fixture
def crawl(tmp_path):
    for name in ("loose.jsonl", "b/deep/x.jsonl", "b/CC-MAIN-2024-10/y.jsonl"):
        write_lines(tmp_path / "crawl" / name, [])
    (tmp_path / "crawl/a-link").symlink_to("b")
    return tmp_path / "crawl"


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["."], {"CC-MAIN-2024-10": ["CC-MAIN-2024-10/y.jsonl"], "b": ["b/deep/x.jsonl"], "crawl": ["loose.jsonl"]}),
        (["*/deep/*.jsonl"], {"b": ["b/deep/x.jsonl"]}),
        (["loose.jsonl", "b/deep/x.jsonl"], {"b": ["b/deep/x.jsonl"], "crawl": ["loose.jsonl"]}),
        (["loose.jsonl"], {"loose": ["loose.jsonl"]}),
    ],
)
def test_a_path_determines_the_snapshot(crawl, patterns, expected):
    assert list_names(crawl, *patterns) == expected


def test_a_file_that_is_named_twice_is_read_once(crawl):
    assert len(list_names(crawl, ".", "loose.jsonl", snapshot="all")["all"]) == 3


def test_snapshots_are_sorted_naturally():
    assert sort_naturally(["s10", "s2", "S1"]) == ["S1", "s2", "s10"]


def test_files_of_one_name_in_two_inputs_get_distinct_names(tmp_path):
    paths = [write_lines(tmp_path / directory / "part.jsonl", []) for directory in "ab"]
    assert list_names(tmp_path, *paths, snapshot="s") == {"s": ["a/part.jsonl", "b/part.jsonl"]}


DIRECTORIES = {
    "unusual names": (
        ["license.jsonl", "readme.parsed.jsonl", "_2024.jsonl", ".a.jsonl", "_new/state.json", "README.csv"],
        [],
    ),
    "save_to_disk": (
        ["train/data-00000-of-00001.arrow"],
        ["dataset_dict.json", "train/state.json", "train/dataset_info.json", "train/cache-78ab31f7315e7027.arrow"],
    ),
    "spark": (
        ["part-0.snappy.parquet"],
        ["_SUCCESS", ".part-0.snappy.parquet.crc", "_delta_log/0.json", "_temporary/0/a.parquet"],
    ),
    "repository": (
        ["data/a.parquet"],
        ["README.md", "README_zh.md", "LICENSE-MIT", ".gitattributes", ".git/a.json", "data/._a.parquet"],
    ),
    "website": (["index.html", "docs/README.md"], ["site.css", "app.min.js", "index_files/logo.PNG", "docs/guide.pdf"]),
    "notes": (["README.md", "a.txt"], [".DS_Store", "~$a.txt", ".ipynb_checkpoints/a-checkpoint.txt"]),
}


@pytest.mark.parametrize("kind", DIRECTORIES)
def test_data_files_are_listed_and_all_others_are_counted(tmp_path, kind):
    data_names, skipped_names = DIRECTORIES[kind]
    for name in (*data_names, *skipped_names):
        write_lines(tmp_path / name, [])
    listing = find_snapshots([str(tmp_path)], "s")
    assert [file.name for file in listing["s"]] == sorted(data_names)
    assert listing.skipped["s"].total == len(skipped_names)


def test_a_hidden_directory_in_a_glob_is_read(tmp_path):
    write_lines(tmp_path / "a/.cache/x.jsonl", [])
    assert list_names(tmp_path, "*/.cache/*.jsonl") == {"a": ["a/.cache/x.jsonl"]}


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(CurationError, match="no known format"):
        read_file(tmp_path / "notes.docx", b"")


def test_skipped_files_are_in_the_output_and_in_the_manifest(curate, tmp_path):
    write_lines(tmp_path / "in/s/a.jsonl", pages(0, 2))
    for name in ("README.md", "s/_SUCCESS"):
        write_lines(tmp_path / "in" / name, ["text"])
    assert "1 documentation (README.md); 1 tool metadata (s/_SUCCESS)" in ingest(curate, tmp_path / "in").err
    manifest = open_runtime(Home(curate.home)).store.head("raw_documents", "s")
    assert manifest.facts["skipped_files"]["counts"] == {DOCUMENTATION: 1, TOOL_FILE: 1}


def test_a_new_skipped_file_rebuilds_nothing(curate, tmp_path):
    ingest(curate, write_lines(tmp_path / "in/a.jsonl", pages(0, 2)).parent)
    write_lines(tmp_path / "in/.DS_Store", [])
    assert "Built 0 of" in ingest(curate).err


def test_a_json_file_without_text_beside_data_is_a_reject(curate, tmp_path):
    write_lines(tmp_path / "in/index.html", [html_page(article(0))])
    write_lines(tmp_path / "in/manifest.json", [{"name": "site"}])
    ingest(curate, tmp_path / "in")
    assert curate.rows("select source_file, reason from rejects") == [("manifest.json", "no_text_field")]


def test_shared_files_with_unusual_names_are_all_read(curate, shared):
    ingest(curate, shared / "faults/inputs/names")
    assert curate.value("select count(*) from documents") == 14
