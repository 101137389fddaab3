from curation_platform.assets.budget import budget
from curation_platform.assets.stage_asset import Check, stage_asset
from curation_platform.stages import final_mix as stage
from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store


def every_document_has_one_decision(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """Each document has exactly one row in `decisions`, and the selected ones are the mix."""
    rows = distinct = selected = 0
    for shard in manifest.shards("decisions"):
        decisions = store.read(shard, "doc_id", "selected")
        rows += len(decisions)
        distinct += decisions["doc_id"].n_unique()
        selected += int(decisions["selected"].sum())
    seen = f"{rows:,} decisions on {distinct:,} of {manifest.rows_in:,} documents select {selected:,}"
    return rows == distinct == manifest.rows_in and selected == manifest.rows_out, seen


final_mix = stage_asset(
    stage.final_mix,
    "select",
    {"parquet"},
    needs=[budget],
    checks=[Check(every_document_has_one_decision, blocking=True)],
    histograms=["score"],
)
