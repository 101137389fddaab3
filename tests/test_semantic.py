import itertools
import random
import runpy
import shutil

import duckdb
import numpy as np
import polars as pl
import pytest
from conftest import ENCODER, ROOT
from corpus import VOCABULARY, article, bag, shuffled
from test_clean import PROSE

from curation_platform.dedup import index, semantic
from curation_platform.dedup.translations import find_translations
from curation_platform.dedup.vectors import cut
from curation_platform.dedup.wording import relation, wording


@pytest.fixture
def removed(deduplicate):
    return lambda *snapshots, **options: deduplicate(*snapshots, table="dedup_clusters", **options)


def chain():
    """a~b and b~c at a cosine near 0.9, and a against c near 0.8. They get shorter, so a ranks first."""
    words = bag("chain", 64).split()
    return [shuffled(" ".join(part), at) for at, part in enumerate((words[:54], words[5:58], words[10:62]))]


def test_semantic_copies_go_and_lookalikes_stay(removed):
    reworded = PROSE["en"].replace("rose through", "rose during").replace("before moved", "before took")
    reworded = reworded.replace("though few", "although few").replace("leaving a thin", "leaving behind a thin")
    tables = ["\n".join(f"Week {n}: sales of {seed * 131 + n * 17} units" for n in range(12)) for seed in (1, 2)]
    opening = article("opening", lines=3)
    bodies = [f"{opening}\n{PROSE['en']}", f"{opening}\n{PROSE['de']}"]
    # This English model sees Thai as one unknown token after another.
    words = PROSE["th"].split()
    unspelled = [" ".join(word + mark * 3 for word in words for _ in range(4)) for mark in "กข"]
    unspelled[1] = unspelled[1][::-1]
    found = removed([PROSE["en"], reworded, *tables, *bodies, *unspelled], model=ENCODER, embeddings__window_tokens=64)
    assert {index: row[:2] for index, row in found.items()} == {0: (1, "semantic")}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda text: text.replace("rose through", "rose during"), "may_repeat"),
        (lambda text: text.replace("By Friday", "By Monday"), "adds"),
        (lambda text: text.replace("few people", "40 people"), "adds"),
        (lambda text: f"{text} {article(0, lines=1).lower()}", "adds"),
    ],
)
def test_a_name_a_figure_or_a_passage_of_its_own_keeps_a_document(change, expected):
    assert relation(wording(change(PROSE["en"])), wording(PROSE["en"])) == expected


def test_short_texts_are_never_semantic_duplicates(removed):
    assert not removed([shuffled(bag(0, 30), n) for n in range(3)])


@pytest.mark.parametrize("model", ["static", ENCODER])
def test_text_that_the_model_cannot_spell_is_like_no_other(removed, curate, static_model, model):
    rng = random.Random(0)
    scripts = [(0x0F40, 0x0F69), (0x2D30, 0x2D67), (0x13A0, 0x13F4)] * 4
    texts = [" ".join("".join(chr(rng.randint(*span)) for _ in range(4)) + "," for _ in range(120)) for span in scripts]
    assert not removed(texts, model=static_model if model == "static" else model, until="semantic_diversity")
    assert curate.rows("select distinct legible, rarity from embeddings join diversity_scores using (doc_id)") == [
        (False, 1)
    ]
    assert curate.rows("select distinct k_eff_high from semantic_diversity") == [(None,)]
    assert not curate.rows("from translation_pairs")


def test_the_index_takes_vectors_that_are_all_the_same():
    vectors = cut(np.ones((21_000, 32), np.float32), 32)
    built = index.build_index(lambda: [vectors], len(vectors), 32, 0.75, 0.95)
    assert (index.search_index(built.data, vectors[:5])[0] > 0.99).all()


def test_pages_that_share_a_header_pass_both_stages(removed):
    header = bag("header", 600)
    assert not removed([f"{header}\n{bag(n, 25)}" for n in range(12)], until="dedup_clusters")


def test_one_different_window_decides():
    windows = np.eye(8, dtype=np.float32)
    assert semantic.weakest_window(windows[:6], windows[:6]) == 1
    assert semantic.weakest_window(windows[[0, 1, 2, 7, 4, 5]], windows[:6]) == 0
    assert semantic.weakest_window(windows[:6], windows[:6][::-1]) == 0


def test_a_chain_keeps_both_ends_and_a_new_threshold_embeds_nothing(removed, curate):
    assert {at: row[0] for at, row in removed(chain(), dedup__cosine=0.88).items()} == {1: 0}
    measures = curate.measures()
    assert not removed(chain(), dedup__cosine=0.99)
    assert set(removed(chain(), dedup__cosine=0.72, embeddings__dimensions=192)) == {1, 2}
    assert curate.measures() == measures
    lengths = curate.rows("select len(embedding), list_dot_product(embedding, embedding) from embeddings")
    assert lengths == [(192, pytest.approx(1, abs=2e-3))] * 3


def test_semdedup_removes_along_a_chain():
    angles = np.arccos(0.96) * np.arange(3)
    rows = [{"doc_id": name, "embedding": [np.cos(at), np.sin(at)]} for name, at in zip("abc", angles, strict=True)]
    assert [pair[:2] for pair in semantic.semdedup(rows, 0.95)] == [("b", "a"), ("c", "a")]


def test_semdedup_as_a_setting_equals_its_definition(removed, curate):
    rng = random.Random(0)
    families = [bag(n, 60).split() for n in range(30)]
    texts = [" ".join(rng.sample(rng.choice(families), 52)) for _ in range(150)]
    found = removed(texts, [shuffled(texts[0], 1), bag("new")], dedup__rule="semdedup", dedup__cosine=0.88)
    rows = curate.rows("select embedding from embeddings join documents using (doc_id) order by source_id::int")
    vectors = np.array(rows)[:150, 0]
    order = np.argsort(vectors @ vectors.mean(axis=0))
    closest = np.tril(vectors[order] @ vectors[order].T, -1).max(axis=1)
    assert 30 < (closest >= 0.88).sum() < 120
    assert set(found) - {150} == set(order[closest >= 0.88])
    assert 151 not in found and (0 in found or found[150][0] == 0)


def test_the_allowance_restores_its_share_and_no_exact_copy(removed, curate):
    texts = [bag(n) for n in range(200)]
    corpus = texts + [shuffled(text, 1) for text in texts] + texts[:50]
    assert len(removed(corpus)) == 200
    assert len(removed(corpus, dedup__allowance=0.05)) == 190
    assert curate.value("select count(*) from dedup_clusters where cluster_id != doc_id and method is null") == 10
    assert curate.value("select count(method) from text_duplicates") == 50


def test_more_copies_than_the_search_returns_leave_one(removed):
    assert len(removed([shuffled(bag(0), n) for n in range(300)])) == 299


def test_every_duplicate_names_a_document_that_is_left(removed, curate):
    longest, shorter = f"{bag(0, 60)} {VOCABULARY[0]}", shuffled(bag(0, 60), 1)
    skip = '["loss", "diversity"]'
    found = removed([longest, shorter, shorter], [shorter, shuffled(shorter, 2)], until="final_mix", skip=skip)
    assert found[4][:2] == (0, "semantic")
    query = "select k.source_id, count(*) from decisions join documents k on k.doc_id = duplicate_of group by all"
    assert curate.rows(query) == [("0", 4)]


@pytest.mark.parametrize("count", [3000, 25_000])
def test_the_index_finds_planted_pairs_and_knows_its_recall(count):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(200, 64))
    vectors = cut((centres[rng.integers(200, size=count)] + 0.7 * rng.normal(size=(count, 64))).astype(np.float32), 64)
    built = index.build_index(lambda: np.split(vectors, 5), count, 64, 0.75, 0.95)
    queries = cut(vectors[:2000] + 0.06 * rng.normal(size=(2000, 64)).astype(np.float32), 64)
    cosines, found = index.search_index(built.data, queries)
    assert (found[:, 0] == np.arange(2000)).mean() >= 0.95
    assert np.abs(cosines[:, 0] - (queries * vectors[found[:, 0]]).sum(axis=1)).mean() < 0.002
    assert built.recall is None if count <= index.EXACT_LIMIT else built.recall >= 0.95


@pytest.mark.parametrize("ages", [(0, 0, 0, 0), (1, 0, 0, 0)])
def test_only_mutual_best_matches_are_translations_in_any_rank_order(ages):
    """Two articles on one event, each in two languages that have equal counts."""
    names = ("a-en", "a-de", "b-en", "b-de")
    cosines = {(0, 1): 0.95, (2, 3): 0.95, (0, 3): 0.85, (1, 2): 0.85}
    with duckdb.connect() as db:
        for ranks in itertools.permutations(range(4)):
            candidates = {"doc_id": names, "age": ages, "language": [name[2:] for name in names], "rank": ranks}
            edges = [(ranks[first], ranks[second], cosine) for (first, second), cosine in cosines.items()]
            db.register("candidates", pl.DataFrame(candidates))
            db.register("edges", pl.DataFrame(edges, ["one", "other", "cosine"], orient="row"))
            db.register("documents", pl.DataFrame({"doc_id": names, "text": "Some text"}))
            db.register("removed", pl.DataFrame(schema={"doc_id": pl.String, "method": pl.String}))
            find_translations(db, 0.75)
            pairs = db.sql("select list_sort([doc_id, translation_of]) from translations order by 1").fetchall()
            assert pairs == [(["a-de", "a-en"],), (["b-de", "b-en"],)]
            db.execute("drop table translations")


@pytest.mark.slow
def test_translations_and_rewrites_by_people(curate, shared, tmp_path):
    for name, snapshot in (("translations", 1), ("rewrites", 2)):
        (tmp_path / f"in/{snapshot}").mkdir(parents=True)
        shutil.copy(shared / f"truth/{name}.jsonl.zst", tmp_path / f"in/{snapshot}")
    script = runpy.run_path(ROOT / "benchmarks/duplicate_quality.py")

    def figure(name):
        with duckdb.connect(curate.home / "catalogue.duckdb", read_only=True) as db:
            return db.execute(script["LABELS"]).sql(script["FIGURES"][name]).fetchall()[0]

    curate("run", tmp_path / "in", "--until", "dedup_clusters", "--preset", "cpu")
    linked, translations = figure("translations linked to their original")
    assert linked >= 0.95 * translations
    right, links = figure("links within a group")
    assert right >= 0.98 * links
    right, removals = figure("semantic removals within a group")
    assert removals > 10 and right >= removals - 3  # Three articles are in the set twice, under two names.
    assert curate.value("select count(method) from dedup_clusters where snapshot = '1'") == 0

    curate("run", "--until", "dedup_clusters", "--set", "dedup.translations=remove")
    assert (
        123 <= curate.value("select count(*) from dedup_clusters where snapshot = '1' and method is null") <= 0.3 * 492
    )
    assert (
        curate.value(
            "select count(method) from dedup_clusters where doc_id in (select duplicate_of from dedup_clusters)"
        )
        == 0
    )
