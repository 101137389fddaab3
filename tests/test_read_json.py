"""JSON lines, JSON arrays and text files, under every compression."""

import bz2
import gzip
import json
import lzma
import random
from compression import zstd

import pytest
from corpus import article, html_page, write_lines
from hypothesis import given
from hypothesis import strategies as st
from reading import (
    JSON_LINES,
    TEXTS,
    get_column,
    get_reject_reasons,
    name_by_first_value,
    read_file,
    read_texts,
)

from curation_platform.errors import CurationError

ROWS = [{"text": text, "tags": [{"a": "]}"}]} for text in TEXTS]


def compress_with_long_window(data):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return compressor.compress(data) + compressor.flush()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("bom.jsonl", b"\xef\xbb\xbf" + JSON_LINES.replace(b"\n", b"\r\n\r\n")),
        ("powershell.jsonl", JSON_LINES.decode().replace("\n", "\r\n").encode("utf-16")),
        ("carriage-returns.jsonl", JSON_LINES.replace(b"\n", b"\r")),
        ("a.JSONL", JSON_LINES.rstrip()),
        ("a.json.gz", gzip.compress(JSON_LINES[:999]) + gzip.compress(JSON_LINES[999:])),
        ("a.jsonl.zst", zstd.compress(JSON_LINES[:999]) + zstd.compress(JSON_LINES[999:])),
        ("long.jsonl.zstd", compress_with_long_window(JSON_LINES)),
        ("a.jsonl.xz", lzma.compress(JSON_LINES[:999]) + lzma.compress(JSON_LINES[999:])),
        ("a.jsonl.bz2", bz2.compress(JSON_LINES[:999]) + bz2.compress(JSON_LINES[999:])),
        ("gzip-without-suffix.jsonl", gzip.compress(JSON_LINES)),
        ("array.json", json.dumps(ROWS).encode()),
        ("indented.json", json.dumps(ROWS, indent=2).replace("\n", "\r\n").encode("utf-8-sig")),
        ("powershell-array.json", json.dumps(ROWS, indent=4).encode("utf-16")),
        ("array.jsonl.gz", gzip.compress(json.dumps(ROWS).encode())),
        ("jq.json", "\n".join(json.dumps(row, indent=2) for row in ROWS).encode()),
    ],
    ids=name_by_first_value,
)
def test_every_record_is_read(tmp_path, name, data):
    assert read_texts(tmp_path / name, data) == TEXTS


@pytest.mark.parametrize("indent", [None, 0, 2, "\t"])
def test_a_file_of_one_object_is_one_document(tmp_path, indent):
    assert read_texts(tmp_path / "a.json", json.dumps(ROWS[0], indent=indent).encode()) == TEXTS[:1]


def test_an_invalid_file_of_one_object_is_a_reject(tmp_path):
    assert get_reject_reasons(read_file(tmp_path / "a.json", b'{\n  "text": "a",\n}')) == {1: "invalid_json"}


def test_an_array_is_split_across_buffer_boundaries(tmp_path):
    rng = random.Random(0)
    texts = ['é"\\' + "x" * rng.choice([1, 5000, 1_500_000]) for _ in range(20)]
    assert read_texts(tmp_path / "a.json", json.dumps([{"text": text} for text in texts]).encode()) == texts


def test_a_bad_element_of_an_array_is_a_reject(tmp_path):
    parsed = read_file(tmp_path / "a.json", b'[{"text": "\xff"}, 7, {"text": "fine"}]')
    assert get_reject_reasons(parsed) == {1: "bad_encoding", 2: "not_an_object"}
    assert get_column(parsed.documents, "position") == [3]


@pytest.mark.parametrize("first_line", [b'{"text": "cut', b'{"text":', b'{"text": "a",', b"{"])
def test_a_truncated_first_line_is_a_reject(tmp_path, first_line):
    parsed = read_file(tmp_path / "a.jsonl", first_line + b"\n" + JSON_LINES)
    assert get_reject_reasons(parsed) == {1: "invalid_json"} and len(parsed.documents) == len(TEXTS)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("cut.jsonl.gz", gzip.compress(JSON_LINES)[:-500]),
        ("checksum.jsonl.gz", gzip.compress(JSON_LINES)[:-8] + bytes(8)),
        ("damaged.jsonl.gz", gzip.compress(JSON_LINES)[:20] + bytes(range(256)) * 9),
        ("cut.jsonl.zst", zstd.compress(JSON_LINES)[:-500]),
        ("cut.jsonl.xz", lzma.compress(JSON_LINES)[:-500]),
        ("cut.jsonl.bz2", bz2.compress(JSON_LINES)[:-500]),
        ("plain.jsonl.gz", JSON_LINES),
        ("failed-download.jsonl.gz", b""),
        ("cut-in-element.json", json.dumps(ROWS).encode()[:-500]),
        ("cut-after-element.json", json.dumps(ROWS).encode()[:-1]),
        ("lines-of-arrays.jsonl", b'[{"content": "a"}]\n[{"content": "b"}]\n'),
        ("deep.json", b'[{"a":' + b"[" * 1_000_000),
    ],
    ids=name_by_first_value,
)
def test_a_damaged_file_fails_by_name(tmp_path, name, data):
    with pytest.raises(CurationError, match=name):
        read_file(tmp_path / name, data)


@pytest.mark.parametrize("padding_size", [4, 300_000])
def test_xz_stream_padding_is_skipped(tmp_path, padding_size):
    data = b"".join(lzma.compress(part) + bytes(padding_size) for part in (JSON_LINES[:999], b"", JSON_LINES[999:]))
    assert read_texts(tmp_path / "a.jsonl.xz", data) == TEXTS


@pytest.mark.parametrize("offset", [0, 20, 40])
@pytest.mark.parametrize(("suffix", "compress"), [("xz", lzma.compress), ("bz2", bz2.compress), ("zst", zstd.compress)])
def test_a_damaged_later_stream_fails_by_name(tmp_path, suffix, compress, offset):
    stream = compress(b'{"text": "The tide table lists the high water of each day in March."}\n')
    damaged = stream[:offset] + b"\xff" * 9 + stream[offset + 8 :]
    with pytest.raises(CurationError, match=f"a.jsonl.{suffix}"):
        read_file(tmp_path / f"a.jsonl.{suffix}", stream + damaged + stream)


def test_each_broken_record_is_a_reject_with_its_line(tmp_path):
    lines = [b'{"text": "bad \xff byte"}', b'{"text": ', b"[1]", b'{"text": null}', b'{"text": " \\n"}']
    lines += [
        b'{"text": 7}',
        b'{"body": "x"}',
        b'{"text": "a"} x',
        b"[" * 100_000,
        b'{"text": "fine", "x": NaN}',
    ]
    parsed = read_file(tmp_path / "a.jsonl", b"\n".join(lines))
    assert get_column(parsed.rejects, "position") == list(range(1, 10))
    assert get_column(parsed.rejects, "reason") == [
        *("bad_encoding", "invalid_json", "not_an_object", "null_text", "empty_text"),
        *("text_not_string", "no_text_field", "invalid_json", "too_deep"),
    ]
    assert [(row["text"], row["position"]) for row in parsed.documents] == [("fine", 10)]


@given(st.lists(st.one_of(st.binary(), st.text().map(lambda text: json.dumps({"text": text}).encode()))))
def test_records_read_are_documents_plus_rejects(tmp_path_factory, lines):
    lines = [b'{"text": "first"}', *lines]
    data = b"\n".join(lines)
    parsed = read_file(tmp_path_factory.mktemp("any") / "a.jsonl", data)
    non_blank = [n for n, line in enumerate(data.split(b"\n"), 1) if line.removeprefix(b"\xef\xbb\xbf").strip()]
    assert sorted(get_column(parsed.documents + parsed.rejects, "position")) == non_blank


def test_a_lone_surrogate_becomes_a_replacement_character(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [{"text": "cut \ud83d 😀 \\ud83d"}])
    assert get_column(read_file(path).documents, "text") == ["cut \ufffd 😀 \\ud83d"]


def test_a_key_that_is_null_for_long_or_comes_last_is_kept(tmp_path):
    rows = [{"text": "x", "note": None}] * 1000 + [{"text": "x", "note": "late", "new": 1}]
    assert json.loads(read_file(write_lines(tmp_path / "a.jsonl", rows)).documents[-1]["metadata"]) == {
        "note": "late",
        "new": 1,
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_file_is_one_document(tmp_path, encoding):
    assert get_column(read_file(tmp_path / "a.md", "# Été\r\n\r\nText".encode(encoding)).documents, "text") == [
        "# Été\n\nText"
    ]


def test_an_html_file_is_one_document_of_its_main_text(tmp_path):
    (text,) = read_texts(tmp_path / "a.html", html_page(article(1), ["/menu"]).encode())
    assert text.split() == article(1).split()


@pytest.mark.parametrize(("name", "document_count"), [("long-window.jsonl.zst", 1), ("array.json", 2)])
def test_shared_json_containers(shared, name, document_count):
    assert len(read_texts(shared / "faults/containers" / name)) == document_count
