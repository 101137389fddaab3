"""What one whole run leaves behind."""

import dagster as dg
import duckdb
import polars as pl
import pytest
from mlflow import MlflowClient
from tokenizers import Tokenizer

from curation_platform.engine.tracking import EXPERIMENT, Tracker

CONTRACT = {
    "documents": "doc_id source source_id url host text source_file position metadata snapshot",
    "rejects": "source_file position reason snapshot",
    "quality_signals": "doc_id language passed reason snapshot",
    "text_duplicates": "doc_id cluster_id duplicate_of method similarity snapshot",
    "dedup_clusters": "doc_id cluster_id duplicate_of method similarity snapshot",
    "embeddings": "doc_id embedding snapshot",
    "loss_scores": "doc_id model bits_per_byte percentile snapshot",
    "influence_scores": "doc_id target influence color snapshot",
    "classifier_scores": "doc_id quality dsir snapshot",
    "host_centrality": "host betweenness katz pagerank snapshot",
    "ensemble_scores": "doc_id vote loss influence color centrality snapshot",
    "final_mix": "doc_id score tokens stratum repeats snapshot",
    "decisions": "doc_id selected stage reason snapshot",
    "evaluation": "arm seed tokens target_bpb off_target_bpb",
    "stage_runs": "asset fingerprint rows_in rows_out seconds peak_rss_bytes run_id",
}


@pytest.mark.parametrize("table", CONTRACT)
def test_the_catalogue_has_the_contracts_columns(finished, table):
    assert {row[0] for row in finished.rows(f"describe {table}")} >= set(CONTRACT[table].split())


def test_every_record_is_accounted_for(finished):
    assert finished.rows("select snapshot, count(*) from documents group by 1 order by 2 desc") == [
        ("snap-1", 123),
        ("snap-2", 95),
        ("snap-10", 20),
    ]
    assert finished.rows("select source_file, position, reason from rejects") == [
        ("snap-1/a.jsonl", 62, "invalid_json"),
        ("snap-1/a.jsonl", 63, "null_text"),
        ("snap-10/a.warc.gz", 21, "not_text"),
    ]
    assert finished.rows("select doc_id from decisions") == finished.rows("select doc_id from documents")
    assert finished.rows("select doc_id from decisions where selected") == finished.rows("select doc_id from final_mix")
    assert finished.value("select count(*) from decisions where reason is null or stage is null") == 0


def test_planted_faults_get_their_reasons(finished):
    decided = finished.rows("""
        select own.source_id, reason, survivor.source_id, survivor.snapshot
        from decisions join documents own using (doc_id)
        left join documents survivor on survivor.doc_id = duplicate_of
        where stage = 'text_duplicates' or own.source_id = 'short'""")
    assert ("short", "too_short", None, None) in decided
    assert ("near", "minhash_duplicate", "other-2", "snap-1") in decided
    assert sum({row[0], row[2]} == {"copy", "other-1"} and row[1] == "exact_duplicate" for row in decided) == 1
    assert [(row[1], row[3]) for row in decided if row[0] == "again"] == [("exact_duplicate", "snap-1")] * 5
    assert len(decided) == 8


@pytest.mark.parametrize("signal", ["influence", "color", "quality", "dsir_per_gram", "coverage"])
def test_targeted_signals_find_the_planted_topic(finished, signal):
    wanted_first = finished.value(f"""
        with scored as (select source_id, {signal} as value
                        from influence_scores join classifier_scores using (doc_id) join documents using (doc_id))
        select avg((one.value > two.value)::int) from scored one, scored two
        where one.source_id like 'wanted%' and two.source_id like 'other%'""")
    assert wanted_first > 0.95


def test_the_mix_is_on_target_and_beats_random(finished):
    share = "select avg((source_id like 'wanted%')::int) from final_mix join documents using (doc_id)"
    assert finished.value(f"{share} where source_id not like '<urn%'") > 0.8
    random = finished.value("select dev_bpb from policies where role = 'random'")
    assert finished.value("select dev_bpb from policies where chosen") < random


def test_the_budget_is_met_within_one_document_in_each_snapshot(finished):
    for pool, kept, longest in finished.rows("""
        select sum(tokens), sum(tokens) filter (selected), max(tokens)
        from ensemble_scores join decisions using (doc_id, snapshot) group by snapshot"""):
        assert 0 <= kept - 0.3 * pool < longest


def test_the_mix_is_plain_parquet_with_text_and_true_token_counts(finished):
    mix = pl.read_parquet(finished.home / "mix/*.parquet")
    assert sorted(mix.select("doc_id", "text").rows()) == sorted(
        finished.rows("select doc_id, text from documents semi join final_mix using (doc_id)")
    )
    tokenizer = Tokenizer.from_pretrained("openai-community/gpt2")
    assert mix["tokens"].to_list() == [len(tokenizer.encode(text).ids) for text in mix["text"]]


def test_hosts_join_the_graph_and_unknown_hosts_have_no_score(finished):
    scores = dict(finished.rows("select host, betweenness from host_centrality where snapshot = 'snap-1'"))
    # On a path of 30, node n lies between n × (29 − n) of the 29 × 28 / 2 pairs.
    assert scores == pytest.approx({f"site{n}.example": n * (29 - n) / 406 for n in range(30)})
    unknown = (
        "select count(centrality) from ensemble_scores join documents using (doc_id) where host = 'site35.example'"
    )
    assert finished.value(unknown) == 0


def test_the_run_shows_its_snapshots_progress_funnel_and_mix(finished):
    out, err = finished.first_run.out, finished.first_run.err
    assert [line.split()[0] for line in err.splitlines()[2:5]] == ["snap-1", "snap-2", "snap-10"]
    assert " left]" in err
    funnel = {line.split()[0]: line.split()[1:3] for line in out.splitlines()[2:7]}
    for stage, table in (("raw_documents", "token_counts"), ("final_mix", "final_mix")):
        assert funnel[stage] == [f"{n:,}" for n in finished.rows(f"select count(*), sum(tokens) from {table}")[0]]
    assert f"{finished.home}/mix/*.parquet" in out


def test_dagster_recorded_each_fingerprint_as_the_data_version(finished):
    with dg.DagsterInstance.from_config(str(finished.home / "dagster")) as instance:
        assert instance.get_dynamic_partitions("snapshots") == ["snap-1", "snap-2", "snap-10"]
        assert {run.status for run in instance.get_runs()} == {dg.DagsterRunStatus.SUCCESS}
        assert not instance.telemetry_enabled
        for asset, snapshot, fingerprint, run_id in finished.rows(
            "select asset, snapshot, fingerprint, run_id from stage_runs"
        ):
            wanted = dg.AssetRecordsFilter(dg.AssetKey(asset), [snapshot] if snapshot else None)
            (record,) = instance.fetch_materializations(wanted, limit=5).records
            assert record.asset_materialization.tags["dagster/data_version"] == fingerprint
            assert record.run_id == run_id


def test_proxies_really_trained_and_are_in_mlflow(finished):
    tracker = Tracker(finished.home / "mlflow")
    client = MlflowClient(tracker.uri)
    runs = client.search_runs([tracker.experiment_id(EXPERIMENT)], "tags.role != ''")
    assert 6 <= len(runs) == finished.value("select sum(runs) from policies") <= 11
    (parent,) = client.search_runs([tracker.experiment_id(EXPERIMENT)], "tags.parent_of != ''")
    with dg.DagsterInstance.from_config(str(finished.home / "dagster")) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey("proxy_runs"))
    assert event.asset_materialization.metadata["mlflow"].value.endswith(parent.info.run_id)
    for run in runs:
        assert (run.data.tags["mlflow.parentRunId"], run.data.tags["dagster_run_id"]) == (
            parent.info.run_id,
            event.run_id,
        )
        assert run.data.metrics["dev_bpb/target"] == run.data.metrics["dev_bpb"]
        assert run.inputs.dataset_inputs[0].dataset.digest == run.data.tags["evidence"]
        curve = sorted(client.get_metric_history(run.info.run_id, "train_loss"), key=lambda point: point.step)
        assert curve[-1].value < curve[0].value
    assert len({run.data.metrics["dev_bpb"] for run in runs if run.data.tags["role"] in ("random", "prior")}) == 4


def test_an_open_notebook_blocks_nothing_and_keeps_its_tables(rerun):
    rerun("sql", "select 1")
    theirs = (rerun.home / "catalogue.duckdb").resolve()
    with duckdb.connect(rerun.home / "catalogue.duckdb") as notebook:
        notebook.execute("create table mine as select count(*) as n from final_mix")
        rerun("run", "--keep", "0.6")
        (before,) = notebook.sql("from mine").fetchall()[0]
    assert rerun.value("select count(*) from final_mix") > before
    assert theirs.exists()
