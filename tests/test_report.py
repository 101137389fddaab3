"""The report and the Python API. What a browser makes of the page is checked in Chromium, where there is one."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import polars as pl
import pytest
from corpus import article, pages, write_lines
from scipy.stats import ks_2samp, spearmanr
from test_backfill import QUICK

from curation_platform.api import open_home
from curation_platform.errors import CurationError
from curation_platform.report.distribution import distance

HOSTILE = '=1+1 <script>document.title="ran"</script> <img src=x onerror=alert(1)> [a](javascript:alert(1)) \x1b[31m'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def in_chromium(address, folder):
    """The page's DOM once it has loaded."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    flags = "headless disable-gpu no-first-run disable-background-networking disable-component-update disable-sync"
    flags += " no-sandbox" * (os.geteuid() == 0)
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    command = [chromium, *(f"--{flag}" for flag in flags.split()), offline, f"--user-data-dir={folder}"]
    return subprocess.run(
        [*command, "--timeout=20000", "--virtual-time-budget=20000", "--dump-dom", address],
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout


def test_the_report_has_each_score_and_reason_and_loads_nothing(finished, tmp_path):
    finished("report", "--output", tmp_path / "r.html")
    page, home = Page(html := (tmp_path / "r.html").read_text()), open_home(finished.home)
    assert all(address.startswith(("#", "data:image/svg+xml")) for address in page.addresses)
    signals = [column.name for column in home.table("ensemble_scores").select("loss", "color", "dsir", "centrality")]
    assert all(html.count(f'alt="The distribution of {name}"') == 2 for name in signals)
    for reason, count in finished.rows("select reason, count(*) from decisions group by all"):
        assert f"{reason} · {count} document" in page.text
    pair = home.sql("select color, influence from ensemble_scores")
    row = re.search(r"<tr><th>influence</th>(.*?)</tr>", html, re.DOTALL)[1]
    assert f">{spearmanr(*pair).statistic:.2f}<" in row
    assert "site14.example" in page.text and "Not up to date" not in page.text


@pytest.fixture
def hostile(curate, tmp_path):
    rows = [{"id": "bad", "url": f"javascript:alert(1)//{HOSTILE}", "text": f"{HOSTILE} me@mail.org {article(1)}"}] * 2
    write_lines(tmp_path / "crawl/<b>$x^$/a.jsonl", rows + pages(2, 2))
    curate("run", tmp_path / "crawl", *QUICK, "--rules", "none", "--keep", "1")
    return curate


def test_hostile_text_stays_text_wherever_it_is_shown(hostile, tmp_path):
    hostile("report", "--output", tmp_path / "r.html")
    page = Page((tmp_path / "r.html").read_text())
    assert "<script>" in page.text and "me@mail.org" not in page.text
    assert not {"script", "b"} & set(page.tags) and not [one for one in page.addresses if one[0] != "#"]
    hostile("select", "--keep", "0.01")
    for command in (("explain", "bad"), ("diff",), ("diff", "--format", "csv"), ("status",)):
        assert "\x1b" not in hostile(*command).out
    assert "\\x1b[31m" in hostile("explain", "bad").out
    loaded = in_chromium((tmp_path / "r.html").as_uri(), tmp_path / "profile")
    assert "<title>Curation report" in loaded and "script" not in Page(loaded).tags


def test_drift_is_scipys_distance_less_chance():
    one, other = pl.Series(range(1000)) ** 2, pl.Series(range(300, 2300)) ** 2
    assert distance(one, other) == pytest.approx(ks_2samp(one, other).statistic - 1.63 * (3 / 2000) ** 0.5)


def letter_k(documents):
    return pl.col("text").str.count_matches("k")


def broken(documents):
    return [1]


def test_a_notebooks_signal_joins_the_tables_the_report_and_the_search_while_it_stays_open(rerun):
    home = open_home(rerun.home)
    with pytest.raises(CurationError, match="gave 1 values for 2 documents"):
        home.add_signal(broken)
    home.add_signal(letter_k)
    with home.connect() as db:
        rerun("run")
        assert "letter_k" not in db.sql("from ensemble_scores").columns
    scored = home.sql("select text, letter_k from custom_scores join documents using (doc_id)")
    assert len(scored) > 200 and all(text.count("k") == value for text, value in scored.rows())
    assert home.table("ensemble_scores")["letter_k"].max() > 95
    assert 'alt="The distribution of letter_k"' in home.report()
    assert "letter_k" in " ".join(home.table("signal_effects")["feature"])
    assert "letter_k" in [score.signal for score in home.explain("wanted-3")[0].scores]
