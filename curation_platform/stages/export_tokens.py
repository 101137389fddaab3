"""The export's tokenizer, and the token ids of the mix as a measure."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from curation_platform.engine.stage import Plan
from curation_platform.engine.worker import Measure, Worker
from curation_platform.export.encoding import Encoder, encode_texts, encoder_of
from curation_platform.export.formats import TEXT_FORMATS, Tokens
from curation_platform.export.vocabulary import Markers, find_markers, for_plain_text, read_tokenizer
from curation_platform.models.hub import Pretrained
from curation_platform.models.resident import resident
from curation_platform.stages.pretrained import pretrained
from curation_platform.stages.token_counts import token_counts
from curation_platform.store.mixes import find_lock
from curation_platform.store.store import Store


class _OfTheMix(Measure):
    reads = ("text",)


@dataclass(frozen=True)
class ExportTokenizer:
    tokens: Tokens
    revision: str
    key: str  # Of its file in the store. Two names for one tokenizer share their measures.
    markers: Markers
    eos_token: str

    def measure(self, edits: dict[str, object]) -> Measure:
        """A `doc_id` and the edits fix the text, so ids outlive a change of budget, seed or format."""
        compute = partial(_ids, key=self.key, markers=self.markers, dtype=self.tokens.dtype, edits=edits)
        return _OfTheMix("token_ids", 1, compute)


def export_tokenizer(plan: Plan) -> ExportTokenizer | None:
    """Formats of text are tokenised only if the export names a tokenizer."""
    export = plan.settings.export
    if export.format in TEXT_FORMATS and export.tokenizer is None:
        return None
    model = tokenizer_model(plan)
    return plan.run(f"loading {model.name}", partial(_prepare, model=model, eos_token=export.eos_token, bos=export.bos))


def tokenizer_model(plan: Plan) -> Pretrained:
    """One from the hub stays at the revision that the mix was counted in, whatever the hub has by now."""
    export, store = plan.settings.export, plan.store
    name = export.tokenizer or plan.settings.tokenizer
    results = find_lock(store, export.mix).manifests(store) if export.mix else store.heads()
    counted = (Pretrained(**one.arguments["tokenizer"]) for one in results if one.asset == token_counts.name)
    same = next((one for one in counted if one.name == name), None)
    return same if same and not Path(name).is_dir() else pretrained(plan, name)


def _prepare(worker: Worker, *, model: Pretrained, eos_token: str | None, bos: bool) -> ExportTokenizer:
    tokenizer = read_tokenizer(model)
    markers = find_markers(model, tokenizer, eos_token)
    # An export is passed on to others, and a folder's path is private.
    name = Path(model.name).name if Path(model.name).is_dir() else model.name
    return ExportTokenizer(
        tokens=Tokens(name, max(tokenizer.get_vocab().values()) + 1),
        revision=model.revision,
        key=worker.store.put_file("tokenizers", "json", tokenizer.to_str().encode()),
        markers=markers if bos else markers._replace(bos=()),
        eos_token=str(tokenizer.id_to_token(markers.eos)),
    )


def _ids(
    store: Store, documents: pl.DataFrame, *, key: str, markers: Markers, dtype: str, edits: object
) -> pl.DataFrame:
    ids = encode_texts(resident(_load, store, key, markers), documents["text"], dtype)
    start, end = (np.array(marks, dtype).tobytes() for marks in (markers.bos, markers.eos))
    return pl.DataFrame({"ids": [start + one + end for one in ids]}, {"ids": pl.Binary})


def _load(store: Store, key: str, markers: Markers) -> Encoder:
    return encoder_of(for_plain_text(store.file(key), {*markers.bos, markers.eos}))
