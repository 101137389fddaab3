"""FineWeb's recipe as a datatrove user writes it: read, filter, MinHash, write."""

from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import filters, readers
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.writers import JsonlWriter
from datatrove.utils.lid import FT176LID
from harness import CORES


def rule_chain() -> list:
    return [
        filters.GopherRepetitionFilter(),
        filters.GopherQualityFilter(),
        filters.C4QualityFilter(filter_no_terminal_punct=False),
        filters.FineWebQualityFilter(),
    ]


def deduplicate(first_steps: list, reader, folder: Path, last_steps: list) -> None:
    """datatrove's four steps. `reader` gives again what `first_steps` gave."""
    config = minhash.MinhashConfig()
    signatures, buckets, remove = (str(folder / name) for name in ("signatures", "buckets", "remove"))
    pipelines = [
        ([*first_steps, minhash.MinhashDedupSignature(signatures, config)], CORES),
        ([minhash.MinhashDedupBuckets(signatures, buckets, config=config)], config.num_buckets),
        ([minhash.MinhashDedupCluster(buckets, remove, config)], 1),
        ([reader, minhash.MinhashDedupFilter(remove), *last_steps], CORES),
    ]
    for at, (pipeline, tasks) in enumerate(pipelines):
        logs = str(folder / f"logs{at}")
        LocalPipelineExecutor(pipeline, tasks, min(tasks, CORES), logs, start_method="fork").run()


def run(crawl: str, folder: str, language_model: str) -> None:
    """It writes plain JSON lines, which is its fastest format."""
    FT176LID.MODEL_URL = language_model
    reading = {
        "**/*.warc*": [readers.WarcReader(crawl, glob_pattern="**/*.warc*"), Trafilatura(favour_precision=True)],
        "**/*.jsonl*": [readers.JsonlReader(crawl, glob_pattern="**/*.jsonl*")],
        "**/*.parquet": [readers.ParquetReader(crawl, glob_pattern="**/*.parquet")],
    }
    steps = [step for pattern, own in reading.items() if any(Path(crawl).glob(pattern)) for step in own]
    clean, kept = (JsonlWriter(f"{folder}/{name}", compression=None) for name in ("clean", "kept"))
    steps += [filters.LanguageFilter("en"), *rule_chain(), clean]
    deduplicate(steps, readers.JsonlReader(f"{folder}/clean"), Path(folder), [kept])
