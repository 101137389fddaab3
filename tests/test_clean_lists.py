import polars as pl
import pytest
from corpus import article, write_lines

from curation_platform.clean.lists import match_list, parse_list


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://shop.example/ads/1", True),
        ("shop.example/ads/1", True),
        ("//shop.example/ads?page=2", True),
        ("shop.example/ads/go?to=https://other.example/", True),
        ("shop.example/adsorption", False),
        ("shop.example/go?to=https://shop.example/ads", False),
    ],
)
def test_url_entry_covers_the_pages_below_it_with_or_without_a_scheme(url, expected):
    documents = pl.DataFrame({"url": [url], "host": ["shop.example"]})
    assert match_list(documents, parse_list(["shop.example/ads/"])).item() == expected


@pytest.mark.parametrize("list_name", ["block", "allow"])
def test_list_without_any_url_to_check_is_an_error(curate, tmp_path, list_name):
    for snapshot in (1, 2):
        write_lines(
            tmp_path / f"in/s{snapshot}/a.jsonl", [{"address": "https://gone.example/", "text": article(snapshot)}]
        )
    list_path = write_lines(tmp_path / "list.txt", ["gone.example"])
    outcome = curate.attempt(
        "run", tmp_path / "in", "--set", f"clean.{list_name}={list_path}", "--until", "quality_signals"
    )
    assert outcome.code != 0
    assert f"clean.{list_name}" in outcome.err + outcome.out
    assert curate.value("select count(*) from quality_signals") == 0


@pytest.mark.parametrize("web_snapshot", [1, 2])
def test_list_applies_when_only_another_snapshot_has_urls(curate, tmp_path, web_snapshot):
    write_lines(tmp_path / f"in/s{web_snapshot}/a.jsonl", [{"url": "https://gone.example/", "text": article(1)}])
    write_lines(tmp_path / f"in/s{3 - web_snapshot}/a.jsonl", [{"text": article(2)}])
    list_path = write_lines(tmp_path / "list.txt", ["gone.example"])
    curate("run", tmp_path / "in", "--set", f"clean.block={list_path}", "--until", "quality_signals")
    assert curate.rows("select reason from quality_signals order by reason") == [("blocked_url",), (None,)]


def test_shared_block_list_covers_every_form_of_url(curate, shared, tmp_path):
    list_path = write_lines(tmp_path / "list.txt", ["gone.example"])
    curate(
        "run", shared / "faults/fields/urls.jsonl", "--set", f"clean.block={list_path}", "--until", "quality_signals"
    )
    assert curate.value("select count(*) from quality_signals where reason = 'blocked_url'") == 5
