"""Read a table that a user gives the lab, in any format that the corpus can have."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

from curation_platform.errors import CurationError
from curation_platform.ingest.chunks import read_records
from curation_platform.ingest.fields import InputSettings
from curation_platform.ingest.records import Document, Reject, Row


def read_rows(path: Path, columns: tuple[str, ...], encoding: str | None) -> Iterator[tuple[str, Row]]:
    """Yield the location of each row in `path`, and its cells by lower-case column name."""
    settings = InputSettings(text_field=",".join(columns), encoding=encoding)
    try:
        # A document with an empty text would be rejected, so each row gets a placeholder.
        for location, record in read_records(path, settings, lambda row: Document("row", metadata=row)):
            if isinstance(record, Reject):
                raise CurationError(f"{location}: {record.detail or record.reason}")
            if isinstance(record, Document):
                yield location, {key.strip().lower(): value for key, value in record.metadata.items()}
    except CurationError as error:
        # input.text_field applies to the corpus, not to this file.
        raise CurationError(str(error).replace(", or name the column with input.text_field", "")) from error


def get_required_cells(location: str, row: Row, columns: tuple[str, ...]) -> list[str]:
    cells = ["" if row.get(name) is None else str(row[name]).strip() for name in columns]
    for name, cell in zip(columns, cells, strict=True):
        if not cell:
            raise CurationError(f"{location} has no {name}; each needs {', '.join(columns)}")
    return cells


def normalize_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()
