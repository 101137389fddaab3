"""What a change makes the next run do, and what it leaves alone."""

import shutil

import polars as pl
import pytest
from corpus import pages, write_lines, write_target
from mlflow import MlflowClient

from curation_platform.engine.tracking import EXPERIMENT, Tracker

OLD_SCORES = "select * from {} where snapshot in ('snap-1', 'snap-2', 'snap-10')"
SCORE_TABLES = ("text_duplicates", "dedup_clusters", "loss_scores", "influence_scores", "ensemble_scores")


def changes(curate, command, *arguments):
    """Run, and return the (asset, snapshot) that were built and the documents measured, by kind."""
    before, fingerprints = curate.measures(), set(curate.rows("select fingerprint from stage_runs"))
    curate(command, *arguments)
    after = curate.measures()
    assert before.items() <= after.items()
    measured = {}
    for path in after.keys() - before.keys():
        measured.setdefault(after[path][0], set()).update(pl.read_parquet(path)["doc_id"])
    runs = curate.rows("select fingerprint, asset, snapshot from stage_runs")
    return {(asset, snapshot) for fingerprint, asset, snapshot in runs if (fingerprint,) not in fingerprints}, measured


def assets(built):
    return {asset for asset, _ in built}


def mlflow_runs(curate):
    tracker = Tracker(curate.home / "mlflow")
    client = MlflowClient(tracker.uri)
    return client, client.search_runs([tracker.experiment_id(EXPERIMENT)], "tags.role != ''")


def test_a_second_run_does_no_work(rerun):
    def files():
        return {path: path.stat().st_mtime_ns for path in (rerun.home / "store").rglob("*") if path.is_file()}

    before, runs = files(), len(mlflow_runs(rerun)[1])
    assert "Built 0 of 52 steps" in rerun("run").err
    assert files() == before
    assert len(mlflow_runs(rerun)[1]) == runs


def test_a_new_keep_only_cuts_again_and_the_old_one_returns_for_free(rerun):
    small = rerun.mix()
    built, measured = changes(rerun, "run", "--keep", "0.6")
    assert (assets(built), measured) == ({"budget", "final_mix"}, {})
    assert set(small) < set(rerun.mix())
    assert len(pl.read_parquet(rerun.home / "mix/*.parquet")) == len(rerun.mix())
    assert changes(rerun, "run", "--keep", "0.3") == (set(), {})
    assert rerun.mix() == small


def test_a_new_threshold_measures_only_the_documents_that_it_lets_in(rerun):
    scored = set(rerun.rows("select doc_id from loss_scores"))
    _, measured = changes(rerun, "run", "--set", "dedup.jaccard=1", "--until", "ensemble_scores")
    near = rerun.value("select doc_id from documents where source_id = 'near'")
    assert measured["embeddings"] == {near}
    assert measured.get("loss", set()) == {row[0] for row in set(rerun.rows("select doc_id from loss_scores")) - scored}
    assert not {"signals", "signatures", "tokens"} & measured.keys()


def test_stricter_rules_measure_nothing_and_old_proxy_runs_stop_counting(rerun):
    client, old_runs = mlflow_runs(rerun)
    for run in old_runs:
        if run.data.tags["role"] == "random":
            client.log_metric(run.info.run_id, "dev_bpb", 0.01)
    built, measured = changes(rerun, "run", "--set", "clean.limits.too_short=135")
    assert measured == {}
    assert "proxy_runs" in assets(built) and "calibration" not in assets(built)
    assert rerun.value("select count(*) from decisions where reason = 'too_short'") > 20
    assert rerun.value("select dev_bpb from policies where role = 'random'") > 1
    assert rerun.value("select role from policies where chosen") != "random"


def test_a_new_target_recomputes_no_embedding_or_reference_loss(rerun, tmp_path):
    built, measured = changes(rerun, "run", "--target", write_target(tmp_path / "other.jsonl", "other"))
    assert measured.keys() == {"stepped_loss", "tuned_loss", "quality", "dsir", "coverage"}
    assert not assets(built) & {"embeddings", "calibration", "loss_scores"}
    assert "proxy_runs" in assets(built)
    assert len(list((rerun.home / "store/data/curvature").iterdir())) == 2
    wanted = "select avg((source_id like 'wanted%')::int) from final_mix join documents using (doc_id)"
    assert rerun.value(wanted) < 0.15


def test_a_later_snapshot_recomputes_no_old_score(rerun, tmp_path):
    tables = (*SCORE_TABLES, "embeddings", "host_centrality", "final_mix")
    before = {table: rerun.rows(OLD_SCORES.format(table)) for table in tables}
    write_lines(tmp_path / "snap-11/a.jsonl", pages(500, 30) + pages(0, 2))
    built, measured = changes(rerun, "run", tmp_path / "snap-11")
    assert {asset for asset, snapshot in built if snapshot != "snap-11"} == {"budget", "final_mix"}
    new = {row[0] for row in rerun.rows("select doc_id from documents where snapshot = 'snap-11'")}
    assert measured["loss"] and set().union(*measured.values()) <= new
    assert {table: rerun.rows(OLD_SCORES.format(table)) for table in tables} == before
    assert rerun.value("select count(duplicate_of) from text_duplicates where snapshot = 'snap-11'") == 2

    assert "proxy_runs" in assets(changes(rerun, "run", "--search-again", "--until", "proxy_runs")[0])


def test_a_new_file_in_a_moved_crawl_measures_only_its_own_documents(rerun, data, tmp_path):
    shutil.copytree(data / "crawl", tmp_path / "moved")
    assert changes(rerun, "run", tmp_path / "moved") == (set(), {})
    write_lines(tmp_path / "moved/snap-1/0-first.jsonl", pages(700, 5))
    _, measured = changes(rerun, "run", "--until", "loss_scores")
    new = {row[0] for row in rerun.rows("select doc_id from documents where source_file like '%first%'")}
    assert measured["embeddings"] == measured["signals"] == new

    shutil.rmtree(tmp_path / "moved")
    assert changes(rerun, "run", "--until", "loss_scores") == (set(), {})


def test_naming_a_snapshots_own_folder_measures_nothing(rerun, data):
    assert changes(rerun, "run", data / "crawl/snap-2", "--until", "influence_scores")[1] == {}


def test_changing_the_proxy_results_in_mlflow_changes_the_mix(rerun):
    before = rerun.mix()
    client, runs = mlflow_runs(rerun)
    edited = [run.info.run_id for run in runs if run.data.tags["role"] == "random"]
    for run_id in edited:
        client.log_metric(run_id, "dev_bpb", 0.5)
    built, measured = changes(rerun, "run")
    assert (assets(built), measured) == ({"selection_policy", "budget", "final_mix"}, {})
    assert rerun.rows("select role, dev_bpb from policies where chosen") == [("random", 0.5)]
    assert {row[0] for row in rerun.mix()} != {row[0] for row in before}

    for run_id in edited:
        client.delete_run(run_id)
    rerun("run")
    assert rerun.value("select count(*) from policies where role = 'random'") == 0
    assert rerun.mix() == before


def test_a_lost_mlflow_database_is_filled_again_without_training(rerun):
    count = rerun.value("select sum(runs) from policies")
    shutil.rmtree(rerun.home / "mlflow")
    assert changes(rerun, "run") == (set(), {})
    assert len(mlflow_runs(rerun)[1]) == count


def test_calibration_changes_only_on_request(rerun):
    refused = rerun.attempt("run", "--set", "calibration.tokens=10000")
    assert refused.code == 1 and "curate recalibrate" in refused.err
    built, measured = changes(rerun, "recalibrate", "--set", "calibration.tokens=10000", "--skip", "search")
    assert ("calibration", None) in built
    assert measured.keys() == {"loss", "stepped_loss", "tuned_loss"}


def test_one_budget_for_the_home_and_forgetting_a_snapshot(rerun):
    rerun("run", "--tokens", "2e4")
    longest = rerun.value("select max(tokens) from final_mix")
    assert rerun.value("select sum(tokens) from final_mix") == pytest.approx(20_000, abs=longest)
    rerun("forget", "snap-1")
    rerun("run", "--skip", "search")
    assert {row[0] for row in rerun.rows("select distinct snapshot from decisions")} == {"snap-2", "snap-10"}
    assert rerun.value("select sum(tokens) from final_mix") == pytest.approx(20_000, abs=longest)
    assert rerun.value("select count(duplicate_of) from text_duplicates") == 0
    assert "the pool is too small" in rerun("run", "--tokens", "1000000000").out
