"""Read one file through the readers, without a home."""

import json

from corpus import article

from curation_platform.ingest.chunks import DOCUMENT_COLUMNS, REJECT_COLUMNS, iter_chunks, parse_chunk
from curation_platform.ingest.fields import InputSettings
from curation_platform.ingest.formats import create_formats

TEXTS = [article(number) for number in range(200)]
JSON_LINES = b"".join(json.dumps({"text": text}).encode() + b"\n" for text in TEXTS)


def read_file(path, data=None, **settings):
    """Parse `path`, after writing `data` to it. Documents and rejects are dicts by column name."""
    if data is not None:
        path.write_bytes(data)
    chunks = iter_chunks([(path.name, path)], create_formats(InputSettings(**settings)))
    parsed = parse_chunk([record for chunk in chunks for record in chunk], "snapshot", "web", "web")
    parsed.documents = [dict(zip(DOCUMENT_COLUMNS, row, strict=True)) for row in parsed.documents]
    parsed.rejects = [dict(zip(REJECT_COLUMNS, row, strict=True)) for row in parsed.rejects]
    return parsed


def read_texts(path, data=None, **settings):
    """Return the texts in `path`, which must have no rejects."""
    parsed = read_file(path, data, **settings)
    assert not parsed.rejects
    return get_column(parsed.documents, "text")


def get_column(rows, name):
    return [row[name] for row in rows]


def get_reject_reasons(parsed):
    return {row["position"]: row["reason"] for row in parsed.rejects}


def name_by_first_value(value):
    return value if isinstance(value, str) else ""


def ingest(curate, *arguments):
    """Run `raw_documents`, and return the command's outcome."""
    return curate("run", *arguments, "--until", "raw_documents", "--preset", "cpu", "--set", "workers=1")
