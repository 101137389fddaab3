"""The metadata of a materialization, as Dagster's UI shows it.

Dagster keeps its history permanently, so document text is left out and every other string is masked.
"""

import re
from base64 import b64encode
from collections.abc import Sequence
from typing import Any, NamedTuple

import dagster as dg
import polars as pl

from curation_platform.clean.masking import mask_metadata
from curation_platform.engine.runtime import Runtime
from curation_platform.report.distribution import histogram
from curation_platform.stages.lab.bench import findings_of
from curation_platform.store.manifest import Manifest, Shard
from curation_platform.store.store import Store

_OMITTED_FACTS = ("runs", "profiles")
_OMITTED_COLUMNS = ("text", "metadata", "policy")
_PREVIEW_ROWS, _SAMPLE_ROWS = 100, 5
_MAX_CELL_LENGTH = 200


class MetadataOptions(NamedTuple):
    histograms: Sequence[str]
    previews: Sequence[str]
    experiment: str | None


def build_metadata(runtime: Runtime, manifest: Manifest, reused: bool, options: MetadataOptions) -> dict[str, Any]:
    store, work = runtime.store, manifest.work
    metadata: dict[str, Any] = {
        "summary": mask_metadata(manifest.summary),
        "reused": reused,
        "rows_in": manifest.rows_in,
        "dagster/partition_row_count" if manifest.snapshot else "dagster/row_count": manifest.rows_out,
        "rows_measured": 0 if reused else sum(work.rows_measured.values()),
        "seconds_to_build": round(work.seconds, 2),
        "rows_a_second": round(manifest.rows_in / max(work.seconds, 1e-3)),
        "peak_memory_gb": round(work.peak_rss_bytes / 1e9, 2),
        "report": dg.MetadataValue.url(f"http://127.0.0.1:{runtime.home.ports().report}/"),
        "mlflow": dg.MetadataValue.url(_get_mlflow_url(runtime, manifest, options.experiment)),
    }
    public_tables = (shards for table, shards in manifest.tables.items() if not table.startswith("_"))
    shards = manifest.shards() or next(public_tables, [])
    if shards:
        metadata |= _build_sample(store, max(shards, key=lambda shard: bool(shard.rows)))
    for column in options.histograms:
        # Text is costly to read, and the materialization that built a reused result has its histogram.
        if not (reused and column == "text") and (chart := histogram(store, shards, column)):
            metadata["characters" if column == "text" else column] = dg.MetadataValue.md(chart)
    for table in options.previews:
        previews = (store.read(shard).head(_PREVIEW_ROWS) for shard in manifest.shards(table) if shard.rows)
        metadata |= {table.lstrip("_"): _build_table(preview) for preview in previews}
    if "findings" in manifest.facts:
        from curation_platform.report.lab import plots

        for name, png in plots(findings_of(store, manifest)).items():
            image = f"![{name}](data:image/png;base64,{b64encode(png).decode()})"
            metadata[f"{name}_plot"] = dg.MetadataValue.md(image)
    if manifest.facts:
        facts = {name: value for name, value in manifest.facts.items() if name not in _OMITTED_FACTS}
        metadata["facts"] = mask_metadata(facts)
    return metadata


def _get_mlflow_url(runtime: Runtime, manifest: Manifest, experiment: str | None) -> str:
    """Return the link to the result's runs, without the server's user name and password."""
    evidence = manifest.facts.get("evidence")
    url = runtime.tracker.url(experiment, evidence) if experiment and evidence else None
    return re.sub(r"(?<=://)[^/]*@", "", url or f"{runtime.tracker.pages}/#/experiments")


def _build_sample(store: Store, shard: Shard) -> dict[str, Any]:
    scan = pl.scan_parquet(store.file(shard.key))
    schema = scan.collect_schema()
    columns = [dg.TableColumn(name, str(dtype)) for name, dtype in schema.items()]
    rows = scan.select(name for name, dtype in schema.items() if not dtype.is_nested() and name not in _OMITTED_COLUMNS)
    metadata: dict[str, Any] = {"dagster/column_schema": dg.TableSchema(columns)}
    return metadata | ({"sample": _build_table(rows.head(_SAMPLE_ROWS).collect())} if shard.rows else {})


def _build_table(frame: pl.DataFrame) -> dg.TableMetadataValue:
    """Cells are masked before they are truncated, because a truncated value can go undetected."""
    numbers = pl.col(pl.Float64)
    rounded = pl.when(numbers.is_finite()).then(numbers.round_sig_figs(4))
    rows = mask_metadata(frame.select(pl.exclude(*_OMITTED_COLUMNS)).with_columns(rounded).to_dicts())
    truncated = (
        {name: cell[:_MAX_CELL_LENGTH] if isinstance(cell, str) else cell for name, cell in row.items()} for row in rows
    )
    return dg.MetadataValue.table([dg.TableRecord(row) for row in truncated])
