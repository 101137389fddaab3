"""Estimate the number of documents in the input, and draw a sample of them."""

import heapq
import random
import time
from typing import Any, NamedTuple

from curation_platform.home import Project
from curation_platform.ingest.formats import create_formats
from curation_platform.ingest.heads import read_head, require_matching_fields
from curation_platform.ingest.records import Document, SkippedMember
from curation_platform.ingest.sources import Source
from curation_platform.ingest.splitting import RawRecord, parse_record

_MIN_FILE_COUNT = 12


class Survey(NamedTuple):
    documents: int
    snapshots: int
    reading_seconds: float  # On one core.
    sample: list[tuple[Source, dict[str, Any]]]  # Shuffled, as rows of JSON lines.


def survey_inputs(project: Project, sample_size: int) -> Survey:
    """Read the heads of randomly chosen files, and extrapolate to the whole input by file size."""
    rng, formats = random.Random(project.settings.seed), create_formats(project.settings.input)
    distinct_sources = {source for sources in project.snapshots.values() for source in sources.values()}
    listings = {source: source.list_snapshots() for source in distinct_sources}
    groups = [
        (source, listings[source].get(snapshot, []))
        for snapshot, sources in project.snapshots.items()
        for source in sources.values()
    ]
    require_matching_fields(project.settings.input, [group for _, group in groups])
    files = [(source, file) for source, group in groups for file in group]
    rng.shuffle(files)
    sizes = [file.stat()[0] for _, file in files]
    surveyed_bytes, record_count, seconds = 0, 0.0, 0.0
    candidates: list[tuple[float, Source, RawRecord]] = []
    for index, (source, file) in enumerate(files):
        if index >= _MIN_FILE_COUNT and len(candidates) >= 2 * sample_size:
            break
        start_time = time.perf_counter()
        head = read_head(file, formats)
        weight = head.estimated_record_count / max(len(head.records), 1)
        records = [record for record in head.records if not isinstance(record[3], SkippedMember)]
        # Weighted reservoir sampling: each record represents `weight` records of its file.
        candidates += ((rng.expovariate(weight), source, record) for record in records if weight)
        candidates = heapq.nsmallest(2 * sample_size, candidates, key=lambda candidate: candidate[0])
        surveyed_bytes, record_count = surveyed_bytes + sizes[index], record_count + weight * len(records)
        seconds += weight * (time.perf_counter() - start_time)
    start_time = time.perf_counter()
    parsed = [(source, parse_record(record)) for _, source, record in candidates]
    seconds += record_count * (time.perf_counter() - start_time) / max(len(parsed), 1)
    rows = [
        (source, {**record.metadata, "text": record.text, "url": record.url})
        for source, record in parsed
        if isinstance(record, Document)
    ]
    scale = sum(sizes) / max(surveyed_bytes, 1)
    document_count = round(scale * record_count * len(rows) / max(len(parsed), 1))
    return Survey(document_count, len(project.snapshots), scale * seconds, rows[:sample_size])
