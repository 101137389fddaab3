from collections import Counter
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from curation_platform.clean.lists import match_list, parse_list
from curation_platform.clean.rules import CleanSettings, apply_rules
from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.engine.worker import Measure, Worker
from curation_platform.errors import CurationError
from curation_platform.ingest.decoding import open_text
from curation_platform.ingest.formats import open_input
from curation_platform.stages.files import HashedFile, hash_files
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.store import Store
from curation_platform.store.tables import DOCUMENTS, QUALITY_SIGNALS, Table

URL_LIST = Table("_url_list", {"entry": pl.String})


class ShardResult(NamedTuple):
    shard: Shard
    reason_counts: dict[str, int]
    missing_url_count: int


def _resolve_settings(plan: Plan) -> dict[str, Shard]:
    """Validate `clean.languages`, and return the stored entries of the `block` and `allow` lists that are set."""
    settings = plan.settings.clean
    if settings.languages:
        from curation_platform.clean.language import get_language_codes

        if invalid_codes := sorted(set(settings.languages) - get_language_codes()):
            raise CurationError(
                f"setting clean.languages: {invalid_codes[0]} is not a language code, such as en, de, zh or unknown"
            )
    lists = {}
    for name, paths in (("block", settings.block), ("allow", settings.allow)):
        if files := hash_files(plan, [("", Path(plan.runtime.local(path))) for path in paths]):
            lists[name] = plan.run(f"reading clean.{name}", partial(_read_list, files=files), here=True)
    return lists


@stage(version=2, preflight=_resolve_settings, readable_from=2)
def quality_signals(plan: Plan) -> Planned:
    """Each document's language and text signals, and the first list or cleaning rule that it fails."""
    raw, lists = plan.input(raw_documents), _resolve_settings(plan)
    if lists and raw.rows_out and not _has_urls(plan, raw):
        raise CurationError(
            f"clean.{next(iter(lists))} is set, but no document in any snapshot has a URL to check against it; "
            "name the field that holds the URL with input.url_field, or remove the list"
        )
    return partial(
        _build,
        raw=raw,
        measure=Measure("signals", 2, partial(_measure)),
        # The cache key has the lists' content instead of their paths, and masking changes no verdict.
        rules=plan.settings.clean.model_copy(update={"block": (), "allow": (), "mask": True}),
        lists=lists,
    )


def _has_urls(plan: Plan, raw: Manifest) -> bool:
    """Return whether a document of `raw` or of another snapshot has a URL.

    A home may hold books in one snapshot and web pages in another, so the others are read first if necessary.
    """
    failures = plan.runtime.failures.get_active_messages()
    failed_snapshots = {snapshot for stage_name, snapshot in failures if stage_name == raw_documents.name}
    other_snapshots = sorted(plan.runtime.project.snapshots.keys() - failed_snapshots - {plan.snapshot})
    manifests = chain([raw], (plan.materialise(raw_documents, snapshot) for snapshot in other_snapshots))
    shards = (shard for manifest in manifests for shard in manifest.shards(DOCUMENTS.name))
    return any(plan.store.read(shard, "host")["host"].count() for shard in shards)


def _build(step: Step, *, raw: Manifest, measure: Measure, rules: CleanSettings, lists: dict[str, Shard]) -> Output:
    clean_shard = partial(_clean_shard, measure=measure, rules=rules, lists=lists)
    results = step.map("cleaning", [partial(clean_shard, documents=shard) for shard in raw.shards(DOCUMENTS.name)])
    reason_counts = sum((Counter(result.reason_counts) for result in results), Counter[str]())
    passed_count = raw.rows_out - reason_counts.total()
    summary = f"{passed_count:,} of {raw.rows_out:,} pass"
    if lists and (missing_url_count := sum(result.missing_url_count for result in results)):
        summary += f"; {missing_url_count:,} have no URL to check"
    return Output(
        tables={QUALITY_SIGNALS.name: [result.shard for result in results]},
        rows_in=raw.rows_out,
        rows_out=passed_count,
        summary=summary,
        facts={"reasons": dict(reason_counts.most_common())},
    )


def _clean_shard(
    worker: Worker, *, documents: Shard, measure: Measure, rules: CleanSettings, lists: dict[str, Shard]
) -> ShardResult:
    origins = worker.store.read(documents, "snapshot", "kind", "url", "host")
    matches = {name: match_list(origins, worker.store.read(shard)["entry"]) for name, shard in lists.items()}
    signals = worker.measure(measure, documents).hstack(origins)
    signals = signals.with_columns(
        blocked=matches.get("block", False),
        # An allow list selects among sites, so it does not apply to text without a URL, such as a book.
        allowed=matches["allow"] | origins["url"].is_null() if "allow" in matches else True,
        language=pl.when(kind="code").then(pl.lit("code")).otherwise("language"),
    )
    verdicts = apply_rules(signals, rules)
    shard = worker.store.write(QUALITY_SIGNALS, documents.id, verdicts)
    return ShardResult(shard, Counter(verdicts["reason"].drop_nulls()), origins["host"].null_count())


def _measure(store: Store, documents: pl.DataFrame) -> pl.DataFrame:
    from curation_platform.clean.signals import compute_signals

    return compute_signals(documents["text"])


def _read_list(worker: Worker, *, files: list[HashedFile]) -> Shard:
    parts = []
    for file in files:
        with open_input(file.path) as stream:
            parts.append(parse_list(open_text(stream, None)))
        file.require_unchanged()
    return worker.store.write(URL_LIST, "", pl.concat(parts).to_frame())
