import random
import unicodedata
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import polars as pl
import pytest
import xxhash
from corpus import article, edit
from hypothesis import given
from hypothesis import strategies as st
from test_clean import PROSE

from curation_platform.dedup.minhash import signatures
from curation_platform.dedup.near_copies import similarity
from curation_platform.dedup.overlap import shingles, tokens_of
from curation_platform.store import key_index
from curation_platform.store.objects import FolderObjects
from curation_platform.store.store import Store

NO_TEMPLATE = np.array([], np.uint64)


def similar(one, other):
    return similarity(shingles(tokens_of(one)), shingles(tokens_of(other)), NO_TEMPLATE, body_words=1000)


def jaccard(one, other):
    """From plain Python sets, for text with no punctuation inside words."""
    grams = []
    for text in (one, other):
        words = text.lower().replace(".", " ").split()
        grams.append({tuple(words[at : at + 5]) for at in range(len(words) - 4)})
    return len(grams[0] & grams[1]) / len(grams[0] | grams[1])


@pytest.mark.parametrize(("target", "rate"), [(0.5, 0.053), (0.7, 0.564), (0.8, 0.924)])
def test_pairs_become_candidates_as_often_as_theory_says(target, rate):
    shared = round(2 * 200 * target / (1 + target)) + 4
    hits = []
    for seed in range(600):
        rng = random.Random(seed)
        common, *tails = ([f"w{rng.getrandbits(40)}" for _ in range(n)] for n in (shared, 204 - shared, 204 - shared))
        one, other = signatures([" ".join(common + tail) for tail in tails])["bands"].to_numpy()
        hits.append((one == other).any())
    assert np.mean(hits) == pytest.approx(rate, abs=0.06)


@pytest.mark.parametrize("words", [0, 1, 5, 30])
def test_similarity_is_jaccard(words):
    one = article(words)
    other = edit(one, 1, words)
    assert similar(one, other) == pytest.approx(jaccard(one, other))


@given(st.lists(st.text(" \t\r\n\x1c\x85\xa0\u3000e\u0301é", max_size=8), min_size=1, max_size=5))
def test_the_exact_hash_is_of_the_text_in_nfc_with_its_white_space_folded(texts):
    folded = (" ".join(unicodedata.normalize("NFC", text).split()).encode() for text in texts)
    assert signatures(texts)["exact"].to_list() == list(map(xxhash.xxh3_128_hexdigest, folded))


@pytest.mark.parametrize(
    ("one", "other", "is_copy"),
    [
        ("return a + b", "return a - b", False),
        ("it was -5 degrees", "it was 5 degrees", False),
        ("close these: ( [ {", "close these: [ ( (", False),
        ("wifi ✓\nparking ✗\nthat is all", "wifi ✗\nparking ✓\nthat is all", False),
        ("iron 12mg\nzinc 3mg\nsalt 9mg", "iron 14mg\nzinc 5mg\nsalt 2mg", False),
        (
            f"{article(1, lines=1)} Take 12 trays. {article(2)}",
            f"{article(1, lines=1)} Take 15 trays. {article(2)}",
            False,
        ),
        ('- a well-known "case"; it is - so!', "* a well known “case”, it is — so.", True),
        ("posted 2024-01-02 at 10:15\n31 views", "posted 2025-03-04 at 11:16\n99 views", True),
        ("one (small) word of many here goes", "one large word of many here goes", True),
    ],
)
@pytest.mark.parametrize("tail", ["", "\n" + article("tail")])
def test_signs_and_data_tell_texts_apart_and_punctuation_and_stamps_do_not(one, other, is_copy, tail):
    one, other = (f"{article(0, lines=8)}\n{part}{tail}" for part in (one, other))
    assert (similar(one, other) >= 0.7) == (similar(other, one) >= 0.7) == is_copy


def test_in_a_short_text_any_word_counts():
    text = article(0, lines=1)
    assert similar(f"{text} Yes", f"{text} No") == 0 < similar(text, f"{text} No")


def test_a_body_keeps_a_page_though_only_two_share_its_header(deduplicate):
    header = article("header", lines=30)
    assert not deduplicate([f"{header}\n{article(n, lines=2)}" for n in "ab"])
    assert not deduplicate(*([f"{header}\n{article(n, lines=1)}"] for n in "abc"), host="one.example")
    short = [f"{header}\n{' '.join(article(n).split()[:12])}" for n in range(9)]
    assert not deduplicate(short, [], [], host="one.example")


def test_exact_copies_leave_one_and_symbols_alone_are_not_copies(deduplicate):
    found = deduplicate(["three word text", "three  word\r\ntext", "other word text", "?!", "***"])
    assert list(found.values()) in ([(0, "exact", 1.0)], [(1, "exact", 1.0)])


def test_near_copies_cluster_in_every_script(deduplicate):
    texts = [PROSE[language] for language in ("zh", "ja", "th", "ko")]
    found = deduplicate(texts + [text[:-6] for text in texts])
    assert {index: row[:2] for index, row in found.items()} == {n + 4: (n, "minhash") for n in range(4)}


def test_in_a_chain_of_edits_every_removal_is_close_to_its_own_survivor(deduplicate):
    chain = [article(0, lines=10)]
    for step in range(120):
        chain.append(edit(chain[-1], step))
    found = deduplicate(chain)
    assert 60 < len(found) < 118
    for index, (survivor, _, value) in found.items():
        assert value >= 0.7
        assert jaccard(chain[index], chain[survivor]) >= 0.7


def test_a_hosts_template_makes_no_duplicates_but_its_near_copies_still_are(deduplicate):
    header = article("header", lines=30)
    pages = [f"{header}\n{article(n, lines=2)}" for n in range(30)]
    assert jaccard(pages[0], pages[1]) > 0.85
    stamped = [f"{article('story', lines=8)}\nVisit {n}" for n in range(10)]
    assert set(deduplicate(pages + stamped, host="one.example")) < set(range(30, 40))
    assert len(deduplicate(pages + stamped, host="one.example")) == 9


def test_a_template_is_known_from_an_earlier_snapshot_whose_pages_are_no_candidates(deduplicate):
    header = article("header", lines=30)
    long_pages = [f"{header}\n{article(n, lines=90)}" for n in range(3)]
    short_pages = [f"{header}\n{article(n, lines=1)}" for n in ("one", "other")]
    assert jaccard(*short_pages) > 0.9
    assert not deduplicate(long_pages, short_pages, host="one.example")


@pytest.mark.parametrize("separator", ["\n", " "])
def test_a_header_shared_across_hosts_makes_no_duplicates(deduplicate, separator):
    header = article("header", lines=30).replace("\n", separator)
    pages = [f"{header}{separator}{article(n, lines=1)}" for n in range(20)]
    # Two copies of a story that differ in their last line are no crowd.
    story = [f"{article('story', lines=30)}\n{article(end, lines=1)}" for end in "ab"]
    assert set(deduplicate(pages + story)) in ({20}, {21})


def test_tables_that_differ_in_figures_stay_and_a_new_timestamp_does_not(deduplicate):
    notes = article("notes", lines=30)
    tables = [
        notes + "".join(f"\nweek {'abcdefghijkl'[n]} had {(seed + n) % 10}" for n in range(12)) for seed in (1, 2)
    ]
    assert jaccard(*tables) > 0.85
    stamped = [f"{article('story', lines=30)}\nSeen {at} at {at}:{at}:{at} by {at}00 readers" for at in (11, 12)]
    assert set(deduplicate(tables + stamped)) in ({2}, {3})


def test_many_copies_of_one_page_leave_one(deduplicate, curate):
    page = article(0, lines=2)
    found = deduplicate([page] * 100_000 + [f"{page} Visit {n}" for n in range(5000)])
    assert len(found) == 104_999
    assert not list((curate.home / "store/data/_scratch").iterdir())


def test_a_join_in_many_partitions_finds_every_planted_copy(deduplicate, curate, monkeypatch):
    first = [article(n, lines=8) for n in range(40)]
    copies = [edit(text, at) if at % 2 else text for at, text in enumerate(first[:20])]
    monkeypatch.setattr("curation_platform.stages.band_join.KEYS_A_PART", 64)
    removed = deduplicate(first, copies, first[20:] + [article(99)] * 2)
    assert len(list(curate.home.glob("store/data/_band_index/*"))) > 8
    assert {removed.pop(40 + at)[0] for at in range(40)} == set(range(40))
    assert [{copy, kept} for copy, (kept, *_) in removed.items()] == [{80, 81}]


def test_a_later_snapshot_names_the_earlier_document_and_reads_only_shards_with_candidates(deduplicate, curate):
    first, second = [article(n) for n in range(5)], [article(n) for n in range(5, 10)]
    deduplicate(first, second)
    # Without the second snapshot's text and signatures, only its index can answer for it.
    for asset, table in (("raw_documents", "documents"), ("text_duplicates", "_signatures")):
        store = Store(FolderObjects(curate.home / "store"))
        (shard,) = store.head(asset, "s1").shards(table)
        spoiled = store.read(shard).select(pl.all().exclude("text", "bands"))
        spoiled.write_parquet(curate.home / "store" / shard.key)
    longer = f"{first[3]} One more."
    found = deduplicate(first, second, [first[1], longer, article(20)])
    assert {index: row[:2] for index, row in found.items()} == {10: (1, "exact"), 11: (3, "minhash")}


@given(st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 9), max_size=40), st.sets(st.integers(0, 12)))
def test_the_key_index_is_a_multimap(keys, asked):
    with TemporaryDirectory() as folder, duckdb.connect() as db, pytest.MonkeyPatch.context() as patch:
        patch.setattr(key_index, "KEYS_A_PART", 7)
        store, asked = Store(FolderObjects(Path(folder))), asked | set(keys[::3])
        db.register("stored", pl.Series("key", keys, pl.UInt64).to_frame().with_row_index("value"))
        db.register("asked", pl.Series("key", list(asked), pl.UInt64).to_frame())
        parts = key_index.write_key_index(store, db, "_index", "select key, value from stored")
        found = key_index.look_up_query(store, db, "from asked", [[], parts], 100)
    assert sorted(found.rows()) == sorted((1, key, value) for value, key in enumerate(keys) if key in asked)
