"""The edits that turn a stored document's text into the text of the mix. Stored documents are never changed."""

from dataclasses import dataclass

import polars as pl

from curation_platform.clean.masking import mask_column
from curation_platform.clean.rules import CleanSettings


@dataclass(frozen=True)
class Edits:
    """The fields are part of cache keys and stored manifests. Raise `version` when the edited text changes."""

    c4_lines: bool
    masks: bool
    version: int = 2

    @classmethod
    def from_settings(cls, settings: CleanSettings) -> Edits:
        return cls(c4_lines=settings.rules == "fineweb", masks=settings.mask)

    def edit_texts(self, documents: pl.DataFrame) -> pl.Series:
        """Return the edited text of `documents`, which has the columns `text` and `kind`."""
        texts = documents["text"]
        if self.c4_lines:
            from curation_platform.clean.c4 import remove_dropped_lines

            rows = zip(texts, documents["kind"], strict=True)
            kept = [remove_dropped_lines(text) if kind == "web" else text for text, kind in rows]
            texts = pl.Series("text", kept, pl.String)
        return self.mask_values(texts)

    def mask_values(self, column: pl.Series) -> pl.Series:
        return mask_column(column) if self.masks else column
