"""What a sequence of runs leaves in the home."""

import os
import shutil

import polars as pl
import pytest
from conftest import Curate
from corpus import pages, write_lines


def count_by_snapshot(curate, *arguments):
    curate.last_outcome = curate("run", *arguments, "--until", "raw_documents", "--preset", "cpu")
    return dict(curate.rows("select snapshot, count(*) from documents group by 1"))


def test_one_directory_can_hold_two_snapshots_in_sequence(curate, tmp_path):
    directory = write_lines(tmp_path / "incoming/a.jsonl", pages(0, 10)).parent
    count_by_snapshot(curate, directory, "--snapshot", "1-jan")
    write_lines(directory / "a.jsonl", pages(10, 7))
    assert (
        count_by_snapshot(curate, directory, "--snapshot", "2-feb")
        == count_by_snapshot(curate)
        == {"1-jan": 10, "2-feb": 7}
    )


@pytest.mark.parametrize("delete", [shutil.rmtree, lambda directory: (directory / "a.jsonl").unlink()])
def test_deleted_inputs_keep_their_documents(curate, tmp_path, delete):
    x, y, z = (write_lines(tmp_path / name / "a.jsonl", pages(0, 2)).parent for name in "xyz")
    count_by_snapshot(curate, x, y)
    delete(x)
    assert count_by_snapshot(curate) == {"x": 2, "y": 2}
    assert count_by_snapshot(curate, "--source", f"code={z}", "--snapshot", "x", "--set", "workers=1") == {
        "x": 4,
        "y": 2,
    }


def test_another_segment_of_a_crawl_warns_of_what_it_replaces_and_renames_nothing(curate, tmp_path):
    first, second = (write_lines(tmp_path / f"CC-MAIN-2024-10/{n}/a.jsonl", pages(n, 3)).parent for n in (1, 20))
    count_by_snapshot(curate, first)
    ids = set(curate.rows("select doc_id from documents"))
    count_by_snapshot(curate, second)
    assert f"loses the files of {first}" in curate.last_outcome.err
    assert (
        count_by_snapshot(curate, first, second) == {"CC-MAIN-2024-10": 6} and "warning" not in curate.last_outcome.err
    )
    assert ids < set(curate.rows("select doc_id from documents"))


def test_a_directory_replaces_a_file_inside_it_that_was_named_alone(curate, tmp_path):
    count_by_snapshot(curate, write_lines(tmp_path / "crawl/s1/b.jsonl", pages(0, 2)))
    assert count_by_snapshot(curate, tmp_path / "crawl") == {"s1": 2}


@pytest.mark.parametrize("pattern", [".", "**/*.parquet"])
def test_a_home_inside_the_corpus_is_not_input(tmp_path, pattern):
    pl.DataFrame(pages(0, 2)).write_parquet(tmp_path / "s/a.parquet", mkdir=True)
    curate = Curate(tmp_path / "home")
    assert count_by_snapshot(curate, tmp_path / pattern) == count_by_snapshot(curate) == {"s": 2}


def test_long_and_non_utf8_names_are_read(curate, tmp_path):
    name = "快照" * 30
    write_lines(tmp_path / "crawl" / name / os.fsdecode(b"caf\xe9.jsonl"), pages(0, 2))
    assert count_by_snapshot(curate, tmp_path / "crawl") == {name: 2}


def test_a_document_whose_host_changes_is_measured_again(curate, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [{"text": page["text"], "link": page["url"]} for page in pages(0, 2)])
    count_by_snapshot(curate, path)
    before = set(curate.rows("select doc_id from documents"))
    count_by_snapshot(curate, "--set", "input.url_field=link")
    assert before.isdisjoint(curate.rows("select doc_id from documents"))


def test_deleted_mix_files_are_restored(rerun):
    for file in (rerun.home / "mix").iterdir():
        file.unlink()
    rerun("run")
    assert len(pl.read_parquet(rerun.home / "mix/*.parquet")) == len(rerun.mix())
