"""Explaining, comparing, replaying and removing."""

import json
import shutil

import polars as pl
import pytest
from corpus import article, edit, pages, write_lines
from test_backfill import QUICK, behind, change

from curation_platform.api import open_home
from curation_platform.errors import CurationError
from curation_platform.hashing import digest
from curation_platform.stages.removed import removal_entry
from curation_platform.store.objects import FolderObjects
from curation_platform.store.store import Store


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def selected(curate):
    return {doc_id for doc_id, *_ in curate.mix()}


def test_every_reason_is_explained_as_the_tables_have_it(finished):
    home = open_home(finished.home)
    cases = home.sql("""select distinct on (reason) doc_id, reason, selected, duplicate_of, source_file, position
                        from decisions join documents using (doc_id) order by doc_id""")
    assert len(cases) >= 5
    for case in cases.to_dicts():
        (found,) = home.explain(case["doc_id"][:12])
        assert all(getattr(found, name) == value for name, value in case.items() if name != "duplicate_of")
        assert not case["duplicate_of"] or found.survivor["doc_id"] == case["duplicate_of"]
    assert home.explain("short")[0].rule == "words is 2, below the limit of 50"
    first, again = home.explain("http://SITE11.example/11/#top")
    assert (first.snapshot, again.reason, again.cluster_size) == ("snap-1", "exact_duplicate", 2)
    stored = home.sql("from loss_scores where doc_id = ?", [first.doc_id]).row(0, named=True)
    assert ("loss", stored["bits_per_byte"], stored["percentile"], "transformer") in first.scores
    assert {"influence", "color", "quality", "dsir", "centrality", "rarity"} <= {one.signal for one in first.scores}
    assert len(first.policy_runs) == finished.value("select runs from policies where chosen")
    assert "/#/experiments/" in finished("explain", first.doc_id).out
    assert "no document has" in finished.attempt("explain", "https://absent.example/").err


def test_explain_and_plan_read_a_home_whose_run_is_half_done(rerun):
    def basis():
        return json.loads(rerun("plan", "--gpu-hours", 100, "--params", "1e9", "--format", "json").out)["basis"]

    (doc_id, *_), store = rerun.mix()[0], Store(FolderObjects(rerun.home / "store"))
    calibrated = store.head("calibration")
    for asset in ("proxy_runs", "calibration"):  # As `--search-again` and `recalibrate` begin.
        store.retire(asset)
    for head in (head for head in store.heads() if head.asset == "embeddings"):
        store.commit(
            head.model_copy(update={"fingerprint": head.snapshot, "arguments": {"why": "skipped"}, "facts": {}})
        )
    assert open_home(rerun.home).explain(doc_id)[0].selected and basis() == "preset"
    store.make_current(calibrated)
    assert basis() == "measured"
    rerun("forget", "snap-1")
    assert basis() == "preset"


def test_a_dry_run_writes_nothing_and_foretells_the_diff(rerun):
    before, files, options = selected(rerun), contents(rerun.home / "store"), ("--keep", "0.4", "--loss-band", "20,90")
    options += "--set", "budget.tokens=10"  # The flag wins.
    foretold = json.loads(rerun("select", "--dry-run", *options, "--format", "json").out)
    assert contents(rerun.home / "store") == files and behind(rerun) == {}
    rerun("select", *options)
    assert json.loads(rerun("diff", "--format", "json").out) == foretold
    for way, expected in (("entered", selected(rerun) - before), ("left", before - selected(rerun))):
        assert {row["doc_id"] for row in foretold if row["change"] == way} == expected != set()
    assert "budget.keep: 0.3 → 0.4" in (told := rerun("diff").out) and "outside_loss_band" in told
    stricter = open_home(rerun.home).dry_run({"clean.limits.too_short": 138})
    short = rerun.rows("select doc_id from final_mix join quality_signals using (doc_id) where words < 138")
    assert short and set(stricter.moved.filter(after="too_short").select("doc_id").rows()) == set(short)
    assert "needs more than stored scores" in rerun.attempt("select", "--dry-run", "--set", "dedup.jaccard=0.9").err


def test_a_mix_is_exported_again_after_gc_and_without_mlflow(rerun, tmp_path):
    lock = json.loads(rerun("mixes", first := open_home(rerun.home).lock().id).out)
    assert "web/snap-1/a.jsonl" in lock["inputs"]["snap-1"] and "openai-community/gpt2" in lock["models"]
    rerun("export", tmp_path / "then", "--format", "megatron")
    (place,) = open_home(rerun.home).explain(doc_id := min(selected(rerun)))[0].exports
    assert [(place["file"], place["token_start"])] == rerun.rows(
        f"select file, token_start from token_map where doc_id = '{doc_id}'"
    )
    rerun("run", "--keep", "0.5")
    second = open_home(rerun.home).lock().id
    rerun("run", "--keep", "0.1", "--set", "export.seed=7")
    rerun("export", tmp_path / "later")
    files = contents(rerun.home / "store")
    assert "Nothing is deleted" in rerun("gc", "--drop", second).out and contents(rerun.home / "store") == files
    assert "is the current mix" in rerun.attempt("gc", "--drop", open_home(rerun.home).lock().id).err
    rerun("gc", "--drop", second, "--yes")
    freed = {path.parts[1] for path in files.keys() - contents(rerun.home / "store").keys() if path.parts[0] == "data"}
    assert {"final_mix", "training_corpus"} <= freed and "Nothing to free" in rerun("gc").out
    measures = rerun.measures()
    assert "Built 4 of" in rerun("run", "--keep", "0.5").err and rerun.measures() == measures
    shutil.rmtree(rerun.home / "mlflow")
    rerun("export", tmp_path / "again", "--format", "megatron", "--mix", first)
    assert contents(tmp_path / "again") == contents(tmp_path / "then")


@pytest.mark.parametrize(
    ("given", "entry"),
    [("WWW.Example.org", "example.org"), ("https://example.org", "example.org/"), ("a.org/b/?c=1#d", "a.org/b?c=1")],
)
def test_a_bare_name_is_a_domain_and_a_url_is_one_page(given, entry):
    assert removal_entry(given) == entry
    for wrong in ("com", "jane@mail.example", "example.org#page"):
        with pytest.raises(CurationError, match="neither"):
            removal_entry(wrong)


SECRET = article(900) + " Zanzibarquux was here."


@pytest.fixture
def exported(curate, tmp_path):
    rows = [
        {"id": "mirror", "url": "https://mirror.example/x", "text": SECRET},
        {"id": "own", "url": "https://blog.bad.example/x", "text": edit(SECRET, 1), "title": "Zanzibarquux"},
        {"id": "alike", "url": "https://notbad.example/x", "text": article(901)},
    ]
    write_lines(tmp_path / "crawl/s1/a.jsonl", rows + pages(0, 20))
    curate("run", tmp_path / "crawl", *QUICK, "--keep", "1")
    curate("export", tmp_path / "out", "--tokenizer", "openai-community/gpt2")
    return curate


def in_mix(curate):
    return {name for (name,) in curate.rows("select source_id from final_mix join documents using (doc_id)")}


def test_a_removal_covers_duplicates_old_mixes_and_later_snapshots(exported, tmp_path):
    first, before, measures = open_home(exported.home).lock().id, in_mix(exported), exported.measures()
    assert str(tmp_path / "out") in (said := exported("remove", "bad.example").out) and "2 documents" in said
    assert len(before - in_mix(exported)) == 1 and not in_mix(exported) & {"own", "mirror"}
    assert exported.measures() == measures and "bad.example is removed" in exported("diff").out
    assert "1 removed since" in exported("export", tmp_path / "out", "--mix", first).out
    assert "No export holds them" in exported("remove", "bad.example").out
    exported("remove", "--undo", "bad.example")
    assert in_mix(exported) == before
    exported("remove", "bad.example")
    later = [{"url": "https://bad.example/new", "text": article(902)}, {"url": "https://c.example/", "text": SECRET}]
    write_lines(tmp_path / "crawl/s2/a.jsonl", later)
    change(exported, dedup__jaccard=0.8)
    assert "there is no mix" in exported("remove", "other.example").err and not (exported.home / "mix").exists()
    exported("forget", "s1")
    exported("run")
    assert exported.rows("select reason from decisions") == [("removed",)] * 2


def holders(home, needle="Zanzibarquux"):
    def text(path):
        data = path.read_bytes()
        return repr(pl.read_parquet(data).rows()).encode() if path.suffix == ".parquet" else data

    return [path for path in home.rglob("*") if path.is_file() and needle.encode() in text(path)]


def test_a_purge_before_cleaning_reaches_the_copies_that_are_found_later(curate, tmp_path):
    rows = [{"url": f"https://{host}/", "text": SECRET} for host in ("bad.example", "mirror.example")]
    rows += [{"url": "https://spaced.example/", "text": SECRET.replace("\n", "\n\n")}]
    write_lines(tmp_path / "crawl/s1/a.jsonl", rows + pages(0, 3))
    curate("run", tmp_path / "crawl", *QUICK, "--keep", "1", "--until", "raw_documents")
    curate("remove", "bad.example", "--purge")
    assert open_home(curate.home).explain("bad.example")[0].reason == "removed"
    curate("run")
    assert len(curate.mix()) == 3 and holders(curate.home) == []


def test_a_file_that_is_read_again_does_not_bring_purged_text_back(curate, tmp_path):
    rows = [{"url": "https://bad.example/", "text": SECRET}, *pages(0, 3)]
    write_lines(tmp_path / "crawl/s1/a.jsonl", rows)
    curate("run", tmp_path / "crawl", *QUICK, "--keep", "1")
    curate("remove", "bad.example", "--purge")
    write_lines(tmp_path / "crawl/s1/a.jsonl", rows + pages(3, 1))
    curate("run", "--until", "raw_documents")
    assert curate.value("select count(*) from documents") == 5 and holders(curate.home) == []
    curate("run")
    assert len(curate.mix()) == 4 and holders(curate.home) == []


def test_a_purge_leaves_no_text_and_the_home_still_works(exported, tmp_path):
    assert len(holders(exported.home)) >= 4
    exported("remove", "https://blog.bad.example/x", "--purge")
    assert holders(exported.home) == [] and not list(exported.home.glob("store/measures/token_ids-*/*/*"))
    assert len(exported.mix()) == 21 and behind(exported) == {}
    assert "text is gone" in exported.attempt("remove", "--undo", "https://blog.bad.example/x").err
    write_lines(tmp_path / "crawl/s2/a.jsonl", [{"url": "https://c.example/", "text": SECRET}, *pages(20, 5)])
    exported("backfill")
    exported("export", tmp_path / "out")
    assert holders(exported.home) == holders(tmp_path / "out") == [] and len(exported.mix()) == 26

    # Release 0.2 recorded neither the shards' new hashes nor that it had done so.
    shutil.rmtree(exported.home / "store/rewritten")
    Store(FolderObjects(exported.home / "store")).forget(digest("purges are recorded"))
    assert "sound" in exported("verify").out
