import json
import subprocess
import sys
from pathlib import Path

from datatrove.data import Document
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.readers import ParquetReader, WarcReader
from harness import timed

from peers.fineweb_job import deduplicate, rule_chain


def job(crawl: str, folder: str, language_model: str) -> dict:
    command = [sys.executable, "-c", "import sys, peers.fineweb_job as job; job.run(*sys.argv[1:])"]
    _, seconds = timed(lambda: subprocess.run([*command, crawl, folder, language_model], check=True))
    lines = (line for path in Path(folder, "kept").iterdir() for line in path.open())
    return {"seconds": seconds, "urls": [json.loads(line)["metadata"]["url"] for line in lines]}


def rules(path: str) -> dict:
    chain = rule_chain()

    def reason(text: str) -> str | None:
        document = Document(text, "")
        return next((verdict[1] for rule in chain if (verdict := rule.filter(document)) is not True), None)

    texts = json.loads(Path(path).read_text())
    reason(texts[0])  # Loads the word tokenizer.
    reasons, seconds = timed(lambda: [reason(text) for text in texts])
    return {"reasons": reasons, "seconds": seconds}


def warc(path: str) -> dict:
    extractor = Trafilatura(favour_precision=True)
    extractor.extract("<p>Loads the library.</p>")
    pages = WarcReader(str(Path(path).parent), glob_pattern=Path(path).name).run()
    texts, seconds = timed(lambda: {page.metadata["url"]: extractor.extract(page.text) or "" for page in pages})
    return {"texts": texts, "seconds": seconds}


def minhash(documents: str, folder: str) -> dict:
    reader = ParquetReader(documents)
    _, seconds = timed(lambda: deduplicate([reader], reader, Path(folder), []))
    return {"seconds": seconds, "removed": sum(path.stat().st_size // 4 for path in Path(folder).glob("*/*.remove"))}
