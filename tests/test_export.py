"""Exports, read back by each format's specification and, where it is installed, by its own reader."""

import json
import os
import random
import shutil
import struct
from collections import Counter
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
import yaml
from corpus import article, pages, write_lines
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy import stats
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from curation_platform.engine.calls import Unnamed
from curation_platform.engine.materialise import materialise, plan_of
from curation_platform.engine.pool import shared_pool
from curation_platform.engine.runtime import Runtime
from curation_platform.engine.stage import stage
from curation_platform.engine.tracking import Tracker
from curation_platform.errors import CurationError
from curation_platform.export.delivery import File, deliver
from curation_platform.export.encoding import encode_in_pieces, encode_texts, encoder_of
from curation_platform.export.places import Folder
from curation_platform.export.shuffle import placed, shard_of
from curation_platform.export.vocabulary import find_markers, for_plain_text, is_common_bpe, read_tokenizer
from curation_platform.home import Home, Project
from curation_platform.models.hub import Pretrained, latest_revision
from curation_platform.resources.locate import open_runtime
from curation_platform.stages.export_tokens import tokenizer_model
from curation_platform.stages.training_corpus import training_corpus
from curation_platform.store.manifest import Output
from curation_platform.store.objects import FolderObjects
from curation_platform.store.s3_objects import S3Objects
from curation_platform.store.store import Store
from curation_platform.store.tables import FINAL_MIX

GPT2, EOS = "openai-community/gpt2", 50256
TOKEN_FORMATS = ("megatron", "nanogpt", "olmo", "datatrove")
NO_MODELS = ("--skip", "embeddings,loss,influence,classifier,search")
TEXTS = {f"d{n}": article(n, lines=1) for n in range(60)} | {
    "literal": "Before <|endoftext|> after.",
    "scripts": '日本語 \u2028 "quoted" \\ \x00 😀\r\n',
    "empty": "",
    "long": article("long", lines=60),  # Larger than a shard.
}


def plant(step, *, texts, named, repeats, edits):
    rows = [
        {"doc_id": id, "snapshot": step.snapshot, "text": text, "tokens": len(text) // 3, "repeats": repeats.get(id, 1)}
        for id, text in texts.value
    ]
    frame = pl.DataFrame(rows, FINAL_MIX.columns)
    halves = [frame.filter(pl.col("doc_id").str.ends_with("1") == half) for half in (True, False)]
    shards = [step.store.write(FINAL_MIX, f"{step.snapshot}{at}", half) for at, half in enumerate(halves)]
    return Output(tables={"final_mix": shards}, rows_out=len(rows))


def cover(step, *, snapshots):
    return Output(facts={"snapshots": snapshots})


class Exporter:
    """The real stage and folder, on a planted mix of two snapshots."""

    def __init__(self, root, store=None, workers=2):
        self.root, self.out, self.pool = root, root / "out", shared_pool(workers)
        self.store = store or Store(FolderObjects(root / "store")).open()

    def __call__(self, texts=TEXTS, repeats=None, report=lambda *_: None, **settings):
        choices = {f"export.{name}": value for name, value in ({"shard_tokens": 1500} | settings).items()}
        project = Project(choices=choices, snapshots={"a": {}, "b": {}})
        runtime = Runtime(Home(self.root), project, self.store, self.pool, Tracker(self.root), report=report)

        def final_mix(plan):
            own = [(id, text) for id, text in texts.items() if (id[-1] < "5") == (plan.snapshot == "a")]
            return partial(plant, texts=Unnamed(own), named=sorted(own), repeats=repeats or {}, edits={})

        def budget(plan):
            return partial(cover, snapshots=list(project.snapshots))

        materialise(runtime, stage(99, partitioned=False)(budget))
        for snapshot in project.snapshots:
            materialise(runtime, stage(1)(final_mix), snapshot)
        self.corpus = materialise(runtime, training_corpus).manifest
        listing = self.store.read(self.corpus.shards()[0], "file", "xxh3_128", "bytes", "key").rows()
        files = {name: File(xxh3, size, partial(self.store.file, key)) for name, xxh3, size, key in listing}
        self.changes = deliver(Folder(self.out), files, self.corpus.facts)
        return self.out


@pytest.fixture
def export(tmp_path):
    return Exporter(tmp_path)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The folder of TEXTS in a format. The formats share one store."""
    exporter = Exporter(tmp_path_factory.mktemp("exports"))

    def in_format(format):
        exporter.out = exporter.root / format
        return exporter(format=format)

    return in_format


@pytest.fixture(scope="module")
def gpt2():
    tokenizer = Tokenizer.from_pretrained(GPT2)
    tokenizer.encode_special_tokens = True
    return tokenizer


def token_map(folder):
    return pl.read_parquet(folder / "token_map")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def by_specification(path, dtype, eos):
    """The documents of one shard, without the token map."""
    ids = np.fromfile(path, dtype)
    if path.with_suffix(".idx").exists():
        index = path.with_suffix(".idx").read_bytes()
        magic, version, code, count, documents = struct.unpack_from("<9sQBQQ", index)
        assert (magic, version, code, documents) == (b"MMIDIDX\0\0", 1, {"uint16": 8, "int32": 4}[dtype], count + 1)
        numbers = struct.unpack(f"<{count}i{count}q{documents}q", index[34:])
        assert numbers[2 * count :] == tuple(range(documents))
        spans = zip(numbers[:count], numbers[count : 2 * count], strict=True)
        return [np.fromfile(path, dtype, length, offset=offset).tolist() for length, offset in spans]
    if path.suffix == ".ds":
        ends = np.fromfile(f"{path}.index", "<u8")
        name, total, _ = Path(f"{path}.metadata").read_text().split("\n")
        assert name.endswith(f"|{ids.itemsize}") and int(total) == len(ids)
    else:
        ends = np.flatnonzero(ids == eos) + 1
    return [ids[start:end].tolist() for start, end in pairwise([0, *map(int, ends)])]


def documents(folder):
    """(doc_id, ids) in order, once the token map and the format's own boundaries are seen to agree."""
    facts, found = json.loads((folder / "export.json").read_text())["tokenizer"], []
    for (file,), rows in token_map(folder).group_by("file", maintain_order=True):
        ids = np.fromfile(folder / file, facts["dtype"])
        mapped = [ids[start:end].tolist() for start, end in rows.select("token_start", "token_end").rows()]
        assert mapped == by_specification(folder / file, facts["dtype"], facts["eos_id"])
        assert rows["token_end"][-1] == len(ids)
        found += zip(rows["doc_id"], mapped, strict=True)
    return found


def expected_ids(folder, gpt2):
    return [[*gpt2.encode(TEXTS[id]).ids, EOS] for id in token_map(folder)["doc_id"]]


@pytest.mark.parametrize("format", TOKEN_FORMATS)
def test_each_token_range_decodes_to_its_document(exported, gpt2, format):
    found = documents(exported(format))
    assert [ids for _, ids in found] == expected_ids(exported(format), gpt2)
    assert sorted((id, gpt2.decode(ids[:-1])) for id, ids in found) == sorted(TEXTS.items())
    assert all(ids.count(EOS) == 1 for _, ids in found) and len(dict(found)["long"]) > 1500
    assert [id for id, _ in found] == token_map(exported("parquet"))["doc_id"].to_list()


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_formats_of_text_keep_it_exactly_and_add_ids_on_request(exported, export, gpt2, format):
    def rows(folder):
        read = {"parquet": lambda p: pq.read_table(p).to_pylist(), "jsonl": lambda p: map(json.loads, p.open("rb"))}
        return [row for path in sorted(folder.glob(f"*.{format}")) for row in read[format](path)]

    folder = exported(format)
    assert [(row["doc_id"], row["text"]) for row in rows(folder)] == [
        (id, TEXTS[id]) for id in token_map(folder)["doc_id"]
    ]
    assert len(rows(folder)) == len(TEXTS) and token_map(folder)["token_end"].null_count() == len(TEXTS)
    assert [row["input_ids"] for row in rows(export(format=format, tokenizer=GPT2))] == expected_ids(folder, gpt2)


def test_megatron_reads_it(exported, gpt2):
    reader = pytest.importorskip("megatron.core.datasets.indexed_dataset").IndexedDataset
    shards = [reader(str(path.with_suffix(""))) for path in sorted(exported("megatron").glob("*.bin"))]
    found = [shard[at].tolist() for shard in shards for at in range(len(shard))]
    assert found == expected_ids(exported("megatron"), gpt2)


def test_olmo_reads_it(exported, gpt2):
    utils = pytest.importorskip("olmo_core.data.utils")
    found = [
        utils.load_array_slice(path, start, end, np.uint16).tolist()
        for path in sorted(exported("olmo").glob("*.npy"))
        for start, end in utils.iter_document_indices(path, eos_token_id=EOS, dtype=np.uint16)
    ]
    assert found == expected_ids(exported("olmo"), gpt2)


def test_datatrove_reads_it(exported, gpt2):
    reader = pytest.importorskip("datatrove.utils.dataset").DatatroveFileDataset
    ids, positions = [], []
    for path in sorted(exported("datatrove").glob("*.ds")):
        window = reader(str(path), path.stat().st_size // 2 - 1, return_positions=True)[0]
        ids, positions = ids + window["input_ids"].tolist(), positions + window["positions"].tolist()
    expected = expected_ids(exported("datatrove"), gpt2)
    assert ids == list(chain(*expected)) and positions == [at for one in expected for at in range(len(one))]


def word_tokenizer(folder, size, eos="<eos>"):
    """Word `wN` has id N. It is saved with a length limit and padding, and starts a text with <bos>."""
    tokenizer = Tokenizer(models.WordLevel({"<unk>": 0, "<bos>": 1, "<eos>": 2} | {f"w{n}": n for n in range(3, size)}))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["<unk>", "<bos>", "<eos>"])
    tokenizer.post_processor = processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", 1)])
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=9)
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": eos and {"content": eos}}))
    return str(folder)


@pytest.mark.parametrize(
    ("highest", "types"), [(128_000, "int32 uint32 uint32 uint32"), (65_535, "int32 uint16 uint16 uint16")]
)
def test_large_ids_round_trip_with_no_truncation_or_padding(export, tmp_path, highest, types):
    tokenizer = word_tokenizer(tmp_path / "words", highest + 1)
    for format, dtype in zip(TOKEN_FORMATS, types.split(), strict=True):
        folder = export({"d": f"w{highest} w7 <eos> w65535"}, format=format, tokenizer=tokenizer)
        assert documents(folder) == [("d", [1, highest, 7, 0, 65_535, 2])]
        assert export.corpus.facts["tokenizer"]["dtype"] == dtype
        assert not any(str(tmp_path).encode() in data for data in contents(folder).values())


def test_a_tokenizer_with_no_end_of_text_is_refused_until_one_is_named(export, tmp_path):
    job = partial(export, {"d": "w5"}, format="nanogpt", tokenizer=word_tokenizer(tmp_path / "words", 9, eos=None))
    with pytest.raises(CurationError, match="no end-of-text token"):
        job()
    with pytest.raises(CurationError, match=r"w5 is not a special token .* it has <bos>, <eos>, <unk>"):
        job(eos_token="w5")
    assert documents(job(eos_token="<eos>", bos=False)) == [("d", [5, 2])]
    (tmp_path / "words/tokenizer.json").write_text("{")
    with pytest.raises(CurationError, match=r"cannot load .*tokenizer\.json"):
        job()


@pytest.mark.parametrize(
    ("name", "bos", "eos"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", (101,), 102),  # WordPiece, which declares no end of text.
        ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", (0,), 2),  # Unigram, with </s> as a piece.
    ],
)
def test_published_tokenizers_keep_their_ids_and_text_never_becomes_a_marker(name, bos, eos):
    model = Pretrained(name, latest_revision(name))
    original = read_tokenizer(model)
    markers = find_markers(model, original, None)
    assert markers == (bos, eos)
    plain = for_plain_text(original.to_str().encode(), {*markers.bos, markers.eos})
    assert [*bos, *chain(*encode_in_pieces(plain, article(0))), eos] == original.encode(article(0)).ids
    marks = " x ".join(map(original.id_to_token, (*bos, eos)))
    assert {*bos, eos}.isdisjoint(chain(*encode_in_pieces(plain, marks)))


@pytest.fixture(scope="module")
def prepending():
    """Like Llama 2's: it marks the start of a text, and a token can span a space."""
    pieces = ["▁", "a", "b", ",", "\n", "▁a", "b▁", "ab", "b▁a"]
    merges = [("b", "▁"), ("▁", "a"), ("a", "b"), ("b▁", "a")]
    tokenizer = Tokenizer(models.BPE({piece: at for at, piece in enumerate(pieces)}, merges))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    return tokenizer


@given(seed=st.integers(0, 1000), piece=st.integers(1, 100))
def test_a_text_cut_into_pieces_has_the_ids_of_the_whole(gpt2, prepending, seed, piece):
    text = "".join(random.Random(seed).choices("aabb  ,\n", k=1500))
    for tokenizer in (gpt2, prepending):
        runs = list(encode_in_pieces(tokenizer, text, piece))
        assert len(runs) > 1 and list(chain(*runs)) == tokenizer.encode(text).ids


def byte_level(pattern=None, regex=True, digits=False, normalizer=None, added=(), around=None):
    """It learns merges from whole texts, so a word that ends in the wrong place changes its ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=900, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(map(awkward, range(100)), trainer)
    steps = [pre_tokenizers.Digits(True)] * digits + [
        pre_tokenizers.Split(Regex(one), "isolated") for one in [pattern] if one
    ]
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=regex and not pattern)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, last])
    tokenizer.normalizer, tokenizer.post_processor = normalizer, around
    tokenizer.add_tokens(list(added))
    return tokenizer


def awkward(seed):
    parts = [*"aab    \n\n\t\r.'s12é日\xa0\u2003\u0301\x1c\x85", "  ", "a b"]
    rng = random.Random(seed)
    return "".join(rng.choices(parts, k=rng.randrange(80)))


def assert_the_librarys_ids(tokenizer, texts):
    encoded = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    expected = [np.array(one.ids, "<u2").tobytes() for one in encoded]
    assert encode_texts(encoder_of(tokenizer), pl.Series(texts), "<u2").to_list() == expected


LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@pytest.mark.parametrize(
    ("options", "is_common"),
    [
        ({}, True),
        ({"digits": True}, True),
        ({"around": processors.RobertaProcessing(("a", 1), ("b", 2))}, True),
        ({"normalizer": normalizers.NFC(), "added": ["  ", "   "]}, True),
        ({"pattern": LLAMA_3}, True),
        ({"pattern": LLAMA_3.replace("{1,3}", ""), "normalizer": normalizers.NFC()}, True),
        ({"regex": False}, False),
        ({"pattern": r"\S+ ?"}, False),
        ({"normalizer": normalizers.Strip()}, False),
        ({"added": ["a b"]}, True),
        ({"added": [AddedToken("b", rstrip=True)]}, False),
    ],
)
def test_either_encoder_gives_the_librarys_ids(options, is_common):
    tokenizer = byte_level(**options)
    assert is_common_bpe(tokenizer) == is_common
    assert_the_librarys_ids(tokenizer, list(map(awkward, range(1000))))


def test_the_fast_encoder_sorts_every_character_as_the_library_does(gpt2):
    """Regex engines differ in their version of Unicode. The contraction shows what a character was taken for."""
    characters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    assert is_common_bpe(gpt2)
    assert_the_librarys_ids(gpt2, ["'s".join(characters[at : at + 256]) for at in range(0, len(characters), 256)])


def test_places_are_uniform_and_those_of_repeats_are_independent():
    mix = pl.DataFrame({"doc_id": [f"{n:032x}" for n in range(4000)], "repeats": 2})
    rows = placed(mix, 0).with_columns(shard=shard_of(3))
    assert rows["shard"].to_list() == [place >> 61 for place in rows["place"]]
    first, second = (rows.filter(repeat=repeat)["shard"].to_numpy() for repeat in (0, 1))
    assert stats.chisquare(np.bincount(8 * first.astype(int) + second.astype(int), minlength=64)).pvalue > 0.01
    assert abs(stats.spearmanr(rows["place"], placed(mix, 1)["place"]).statistic) < 0.05


def test_the_order_follows_the_seed_alone_however_many_passes_shuffle_it(export):
    repeats = {id: 1 + at % 4 for at, id in enumerate(TEXTS)}

    def order(**settings):
        return token_map(export(repeats=repeats, format="jsonl", **settings)).select("doc_id", "repeat", "snapshot")

    whole = order(shard_tokens=10**6)
    assert Counter(whole["doc_id"]) == repeats and whole["snapshot"].rle_id().max() > len(whole) / 3
    assert order(shard_tokens=100).equals(whole) and export.corpus.facts["shards"] > 64
    assert not order(shard_tokens=10**6, seed=1).equals(whole)
    assert export.changes.removed > 128 and len(contents(export.out)) == 3
    assert export.store.objects.list("data/_shuffle") == []


def test_bytes_do_not_depend_on_workers_order_or_the_store(exported, tmp_path, bucket, s3_endpoint):
    on_s3 = Exporter(tmp_path, Store(S3Objects(bucket, s3_endpoint)).open(), workers=1)
    try:
        assert contents(on_s3(dict(reversed(TEXTS.items())), format="megatron")) == contents(exported("megatron"))
    finally:
        on_s3.pool.stop()


def test_one_more_document_tokenises_one_and_rewrites_one_shard(export):
    def stamps():
        return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in export.out.glob("train-*")}

    export(format="nanogpt")
    before, labels = stamps(), []
    export(TEXTS | {"new": "One more."}, format="nanogpt", report=lambda *step: labels.append(step))
    assert len(before) == 8 and len(before.items() - stamps().items()) == 1
    assert export.corpus.work.rows_measured == {"token_ids": 1} and ("writing shards", 7, 8) in labels
    export(format="megatron", seed=1)
    assert export.corpus.work.rows_measured == {}


@pytest.mark.parametrize("another_between", [False, True])
def test_a_stopped_export_resumes(export, exported, another_between):
    def stop(label, done, total):
        if label == "writing shards" and done == 1:
            raise CurationError("stopped")

    with pytest.raises(CurationError, match="stopped"):
        export(format="jsonl", report=stop)
    if another_between:  # It deletes the pieces that the first had made.
        export(format="parquet")
    steps = []
    assert contents(export(format="jsonl", report=lambda *step: steps.append(step))) == contents(exported("jsonl"))
    assert ("writing shards", 0, 8) not in steps and export.store.objects.list("data/_shuffle") == []
    assert another_between or {label for label, *_ in steps} <= {"writing shards"}


@pytest.mark.parametrize("format", ["parquet", "jsonl", *TOKEN_FORMATS])
def test_an_empty_mix_gives_one_empty_shard(export, format):
    folder = export({}, format=format)
    assert export.corpus.facts["documents"] == len(token_map(folder)) == 0
    if format == "parquet":
        assert pq.read_table(folder / "train-00000-of-00001.parquet").column_names[:2] == ["doc_id", "text"]
    else:
        assert min(path.stat().st_size for path in folder.glob("train-00000-of-00001.*")) == 0


def shards(*texts):
    return {f"train-{at}-of-{len(texts)}.bin": File.of(text.encode()) for at, text in enumerate(texts)}


def test_a_folder_keeps_all_that_no_export_wrote(tmp_path):
    theirs = {"notes.txt": b"mine", "train-7-of-9.bin": b"mine too", "README.md": b"and this"}
    for name, data in theirs.items():
        (tmp_path / name).write_bytes(data)
    deliver(Folder(tmp_path), shards("a", "b"), {})
    assert deliver(Folder(tmp_path), shards("a"), {}) == (1, 0, 2)
    before = contents(tmp_path)
    assert before.keys() - theirs.keys() == {"export.json", "train-0-of-1.bin"} and theirs.items() <= before.items()
    with pytest.raises(CurationError, match=r"README\.md is not from an export"):
        deliver(Folder(tmp_path), shards("c") | {"README.md": File.of(b"card")}, {})
    assert contents(tmp_path) == before

    (tmp_path / "train-0-of-1.bin").write_text("edited")
    for files in (shards("a"), shards("a", "b")):
        with pytest.raises(CurationError, match="has been changed"):
            deliver(Folder(tmp_path), files, {})
    for manifest, fault in (("[]", "not from an export"), ('{"format_version": 2}', "format version 2")):
        (tmp_path / "export.json").write_text(manifest)
        with pytest.raises(CurationError, match=fault):
            deliver(Folder(tmp_path), shards("a"), {})


def test_a_delivery_stopped_at_any_move_is_whole_or_has_no_manifest(tmp_path, monkeypatch):
    old, new, last = shards("a", "b"), shards("c", "d", "e"), shards("f")
    for moves in range(6):
        folder, left, replace = tmp_path / str(moves), iter(range(moves)), os.replace
        deliver(Folder(folder), old, {})
        before = contents(folder)
        with monkeypatch.context() as patch, pytest.raises(StopIteration):
            patch.setattr(os, "replace", lambda *paths, left=left, replace=replace: (next(left), replace(*paths)))
            deliver(Folder(folder), new, {})
        assert not (folder / "export.json").exists() or before.items() <= contents(folder).items()
        deliver(Folder(folder), last, {})
        assert contents(folder).keys() == {"export.json", *last}


def test_the_command_exports_the_mix_as_it_is_with_a_card(curate, tmp_path, tiny):
    name, out = "<img src> [a](b) ``` | x", tmp_path / "out"
    write_lines(tmp_path / "in/a.jsonl", pages(0, 40))
    words = word_tokenizer(tmp_path / "words", 9)
    assert "curate run" in curate.attempt("export", out).err
    job = ["--source", f"{name}={tmp_path / 'in'}", "--config", tiny, "--keep", 0.5, "--tokenizer", words]
    curate("run", *job, *NO_MODELS, "--until", "raw_documents")
    assert "`curate run` makes it" in curate.attempt("export", out).err and not out.exists()
    curate("run", "--until", "training_corpus", "--set", "export.format=jsonl")
    assert curate.rows("select file from token_map group by all") == [("train-00000-of-00001.jsonl",)]
    settings, built = (curate.home / "home.json").read_text(), curate.value("select count(*) from stage_runs")

    for folder, fault in ((tmp_path / "in/x", "inside the input"), (curate.home / "mix", "store"), ("gs://a", "local")):
        assert fault in curate.attempt("export", folder).err
    assert "setting export.format" in curate.attempt("export", "--format", "tfrecord", out).err
    outcome = curate("export", "--format", "megatron", "--tokenizer", GPT2, out)
    assert f"budget counted {curate.value('select sum(tokens) from final_mix'):,} of" in outcome.err
    assert (curate.home / "home.json").read_text() == settings
    assert curate.value("select count(*) from stage_runs") == built + 1
    query = "select doc_id, token_end - token_start from token_map join final_mix using (doc_id) order by token_start"
    assert curate.rows(query) == [(id, len(ids)) for id, ids in documents(out)] != []

    first = contents(out)
    (out / "train-00000-of-00001.bin").write_bytes(b"edited in place")
    shutil.rmtree(out)
    curate("export", "--format", "megatron", "--tokenizer", GPT2, out)
    assert contents(out) == first

    assert "warning" not in curate("export", out).err and not list(out.glob("*.bin"))
    _, front, body = (out / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(front)["configs"][0]["data_files"] == [{"split": "train", "path": "train-*-of-*.jsonl"}]
    html = MarkdownIt().render(body)
    assert "&lt;img src&gt; [a](b)" in html and "<img" not in html and "<a" not in html
    assert "budget.limit.keep" in body and "below_budget_cut" in body and str(tmp_path) not in body


def test_the_tokenizer_stays_at_the_revision_that_the_budget_counted(rerun):
    runtime = open_runtime(Home(rerun.home))
    for head in (head for head in runtime.store.heads() if head.asset == "token_counts"):
        earlier = {"tokenizer": head.arguments["tokenizer"] | {"revision": "earlier"}}
        runtime.store.commit(head.model_copy(update={"fingerprint": head.snapshot, "arguments": earlier}))
    assert tokenizer_model(plan_of(runtime, training_corpus)).revision == "earlier"


def test_datasets_loads_the_folder_by_its_card(curate, tmp_path, tiny):
    datasets = pytest.importorskip("datasets")
    with_no_urls = [{"text": page["text"]} for page in pages(0, 40)]
    curate("run", write_lines(tmp_path / "in/a.jsonl", with_no_urls), "--config", tiny, "--keep", 1, *NO_MODELS)
    for at, options in enumerate(
        (["parquet"], ["jsonl"], ["parquet", "--tokenizer", GPT2], ["jsonl", "--tokenizer", GPT2])
    ):
        curate("export", tmp_path / f"out{at}", "--shard-tokens", 5000, "--format", *options)
        loaded = datasets.load_dataset(str(tmp_path / f"out{at}"), cache_dir=str(tmp_path / "cache"))
        assert list(loaded) == ["train"] and ("input_ids" in loaded["train"].features) == (GPT2 in options)
        found = sorted(zip(loaded["train"]["doc_id"], loaded["train"]["text"], strict=True))
        assert found == sorted(curate.rows("select doc_id, text from final_mix, range(repeats)")) != []
