"""Status, backfills with no daemon, inputs on S3, and the launchpad."""

import json
import os
import shutil

import boto3
import dagster as dg
import pytest
from conftest import QUICK
from corpus import article, pages, write_lines

from curation_platform.assets.sensors import home_snapshots
from curation_platform.commands.instance import dagster_instance
from curation_platform.definitions import defs
from curation_platform.errors import TransientError
from curation_platform.home import Home
from curation_platform.repository import definitions
from curation_platform.resources.locate import open_runtime
from curation_platform.resources.store import StoreResource
from curation_platform.stages import token_counts
from curation_platform.stages.lab.experiments import EXPERIMENTS
from curation_platform.stages.pipeline import ON_REQUEST, TO_THE_MIX


def behind(curate):
    cells = json.loads(curate("status", "--format", "json").out)
    return {(one["asset"], one["snapshot"]): (one["state"], one["why"]) for one in cells if one["state"] != "current"}


def change(curate, **choices):
    project = Home(curate.home).project()
    project.choices |= {name.replace("__", "."): value for name, value in choices.items()}
    Home(curate.home).save(project)


@pytest.fixture
def small(curate, tmp_path):
    write_lines(tmp_path / "crawl/s1/a.jsonl", pages(0, 30))
    curate("run", tmp_path / "crawl", *QUICK)
    return curate


def test_the_pipeline_lists_dagsters_assets_in_an_order_that_fits_its_graph():
    order = [stage.name for stage in (*TO_THE_MIX, *ON_REQUEST, *EXPERIMENTS.values())]
    specs = {spec.key.to_user_string(): spec for spec in defs.resolve_all_asset_specs()}
    assert sorted(order) == sorted(specs) and all(spec.description and spec.group_name for spec in specs.values())
    for at, name in enumerate(order):
        assert {dep.asset_key.to_user_string() for dep in specs[name].deps} <= set(order[:at])


def test_status_says_why_and_a_backfill_builds_just_that(rerun):
    assert behind(rerun) == {} and "Nothing is due" in rerun("status").out
    change(rerun, budget__keep=0.5)
    stale = behind(rerun)
    assert stale.pop(("budget", None)) == ("stale", "limit.keep: 0.3 → 0.5")
    assert stale == {("final_mix", name): ("stale", "waits for budget") for name in ("snap-1", "snap-2", "snap-10")}
    before = rerun.value("select count(*) from stage_runs")
    rerun("backfill")
    assert behind(rerun) == {} and rerun.value("select count(*) from stage_runs") == before + 4
    change(rerun, clean__limits__too_short=70)
    assert behind(rerun)["quality_signals", "snap-2"] == ("stale", "rules.limits.too_short: none → 70.0")
    assert ("calibration", None) not in behind(rerun)


def test_a_bad_snapshot_holds_up_no_other_and_joins_once_it_is_mended(small, tmp_path):
    (tmp_path / "crawl/s2").mkdir()
    (tmp_path / "crawl/s2/a.jsonl.gz").write_bytes(b"not gzip")
    write_lines(tmp_path / "crawl/s3/a.jsonl", pages(30, 30))
    assert "s3 is new" in small("status").out
    outcome = small.attempt("backfill")
    assert outcome.code == 1 and "raw_documents of s2 failed: cannot read" in outcome.err
    assert small.rows("select distinct snapshot from final_mix order by 1") == [("s1",), ("s3",)]
    assert {(name, state) for (_, name), (state, _) in behind(small).items()} == {("s2", "failed"), ("s2", "held")}
    assert "the mix lacks s2" in small("export", tmp_path / "out").err
    (tmp_path / "crawl/s2/a.jsonl.gz").unlink()
    write_lines(tmp_path / "crawl/s2/a.jsonl", pages(50, 30))
    assert behind(small)["raw_documents", "s2"] == ("missing", "")
    small("backfill")
    assert small.rows("select snapshot, count(*) from decisions where reason = 'exact_duplicate' group by 1") == [
        ("s3", 10)
    ]


def sense(curate):
    home = Home(curate.home)
    resources = {"store": StoreResource(home=str(home.root))}
    with dagster_instance(home) as instance, dg.build_sensor_context(instance, resources=resources) as context:
        return home_snapshots(context).skip_message, instance.get_dynamic_partitions("snapshots")


def test_the_sensor_waits_until_files_have_stopped_changing(small, tmp_path):
    change(small, watch__quiet_seconds=3600)
    os.utime(write_lines(tmp_path / "crawl/s2/a.jsonl", pages(30, 5)), (0, 0))  # As `cp -p` leaves it.
    write_lines(tmp_path / "crawl/s3/a.jsonl.part", pages(35, 5))
    write_lines(tmp_path / "crawl/s1/b.jsonl", pages(40, 5))
    said, partitions = sense(small)
    assert "s2 waits: its files are still changing" in said and partitions == ["s1"]
    assert behind(small) == {("raw_documents", "s1"): ("held", "its files are still changing")}
    change(small, watch__quiet_seconds=0)
    (tmp_path / "crawl/s4").mkdir()
    (tmp_path / "crawl/s4/a.jsonl").symlink_to("gone")
    said, partitions = sense(small)
    assert (
        "s4 waits: cannot read" in said
        and "s3/a.jsonl.part is in no known format" in said
        and partitions == ["s1", "s2"]
    )


def test_snapshots_on_s3_give_the_folders_documents_and_are_watched(small, tmp_path, bucket, on_s3):
    def put(key, data):
        boto3.client("s3").put_object(Bucket=bucket.removeprefix("s3://"), Key=key, Body=data)

    for key in ("crawl/s1/a.jsonl", "crawl/_temporary/a.jsonl", "crawled/s9/a.jsonl"):
        put(key, (tmp_path / "crawl/s1/a.jsonl").read_bytes())
    remote = type(small)(tmp_path / "remote")
    remote("run", f"{bucket}/crawl/", *QUICK)
    assert remote.mix() == small.mix() and behind(remote) == {}
    put("crawl/s2/a.jsonl.gz", b"not gzip")
    assert sense(remote)[1] == ["s1", "s2"]
    assert f"cannot read {bucket}/crawl/s2/a.jsonl.gz" in remote.attempt("backfill").err


def test_a_transient_failure_is_tried_again(small, monkeypatch):
    faults, real = [TransientError("a worker died")], token_counts.Edits.from_settings

    def once(settings):
        if faults:
            raise faults.pop()
        return real(settings)

    monkeypatch.setattr(token_counts.Edits, "from_settings", once)
    assert "token_counts" in small("run", "--until", "token_counts").err and not faults


def test_a_step_whose_process_died_has_failed(small):
    change(small, budget__keep=0.5)
    with open_runtime(Home(small.home)).failures.record_if_killed("budget", None):
        assert behind(small)["budget", None][0] == "stale"
        shutil.copytree(small.home / "failures", small.home / "as-a-kill-leaves-it")
    shutil.copytree(small.home / "as-a-kill-leaves-it", small.home / "failures", dirs_exist_ok=True)
    assert behind(small) == {("budget", None): ("failed", "its process was killed, most likely out of memory")}


def launch(curate, assets, partition=None, **settings):
    home = Home(curate.home)
    job = definitions(home).resolve_job_def("curate")
    with dagster_instance(home) as instance:
        config = {"resources": {"settings": {"config": settings}}}
        return job.execute_in_process(config, instance, partition, asset_selection=list(map(dg.AssetKey, assets)))


def test_the_launchpad_checks_types_and_the_home_remembers_its_settings(small):
    for wrong in ({"budget": {"keep": "most"}}, {"clean": {"rules": "strict"}}, {"bugdet": {}}):
        with pytest.raises(dg.DagsterInvalidConfigError):
            launch(small, ["budget"], **wrong)
    with pytest.raises(dg.Failure, match=r"budget\.keep"):
        launch(small, ["budget"], budget={"keep": 3})
    result = launch(small, ["budget", "final_mix"], "s1", budget={"keep": 1}, mix={"weights": {"source": {"web": 2}}})
    assert len(small.mix()) == 30 and behind(small) == {}
    (shown,) = (event.metadata for event in result.asset_materializations_for_node("final_mix"))
    assert {"dagster/column_schema", "rows_a_second", "score", "report", "mlflow"} <= shown.keys()
    assert len(shown["sample"].records) == 5 and "text" not in shown["sample"].records[0].data


def test_a_snapshot_unlike_the_one_before_is_noticed(small, tmp_path):
    write_lines(tmp_path / "crawl/s2/a.jsonl", pages(30, 30))
    assert "warning" not in small("backfill").err
    write_lines(tmp_path / "crawl/s3/a.jsonl", [{"text": article(n, lines=9)} for n in range(100, 130)])
    assert "tokens has moved most from s2 to s3" in small("backfill").err


def test_a_sample_is_a_subset_in_a_home_of_its_own(curate, tmp_path):
    write_lines(tmp_path / "crawl/s1/a.jsonl", pages(0, 400))
    curate("run", tmp_path / "crawl", *QUICK, "--sample", "0.25", "--until", "raw_documents")
    assert "nothing has run" in curate.attempt("status").err
    sampled = type(curate)(curate.home / "samples/0.25").rows("select doc_id from documents")
    curate("run", tmp_path / "crawl", *QUICK, "--until", "raw_documents")
    assert 70 < len(sampled) < 130 and set(sampled) < set(curate.rows("select doc_id from documents"))


def test_an_estimate_counts_the_documents_and_leaves_no_home(curate, tmp_path, monkeypatch):
    monkeypatch.setattr("curation_platform.ingest.heads._HEAD_FILE_BYTES", 300_000)
    write_lines(tmp_path / "crawl/s1/a.jsonl", pages(0, 3000))
    outcome = curate("run", tmp_path / "crawl", *QUICK, "--estimate")
    assert int(outcome.err.split()[1].replace(",", "")) == pytest.approx(3000, rel=0.05) and not curate.home.exists()
    predicted = next(float(line.split()[3]) for line in outcome.out.splitlines() if line.startswith("raw_documents"))
    curate("run", tmp_path / "crawl", *QUICK, "--until", "raw_documents")
    stored = sum(path.stat().st_size for path in curate.home.glob("store/data/documents/*")) / 1e6
    assert stored / 2 < predicted < 2 * stored
