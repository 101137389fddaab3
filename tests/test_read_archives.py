"""tar and zip archives."""

import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile
from compression import zstd

import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from conftest import upload
from corpus import warc_record
from reading import JSON_LINES, TEXTS, get_column, ingest, name_by_first_value, read_file, read_texts

from curation_platform.engine.request import apply_inputs
from curation_platform.errors import CurationError
from curation_platform.home import Project
from curation_platform.ingest import heads
from curation_platform.ingest.skipping import DOCUMENTATION, NOT_A_REGULAR_FILE, NOT_TEXT, TOOL_FILE, UNKNOWN_FORMAT
from curation_platform.operations.survey import survey_inputs


def create_tar(members, compress=bytes):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size, info.type = (len(data), tarfile.REGTYPE) if data is not None else (0, tarfile.SYMTYPE)
            archive.addfile(info, io.BytesIO(data or b""))
    return compress(buffer.getvalue())


def create_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return buffer.getvalue()


def create_table(write, text):
    write(pa.table({"text": [text]}), buffer := io.BytesIO())
    return buffer.getvalue()


MEMBERS = {
    "data/a.jsonl.gz": gzip.compress(b'{"text": "lines"}\n'),
    "data/b.parquet": create_table(pq.write_table, "parquet"),
    "data/c.arrow": create_table(feather.write_feather, "arrow"),
    "data/d.csv": b"text\ncsv\n",
    "data/e.warc": warc_record("https://a.example/", b"warc", "text/plain"),
    "../f.txt": b"plain",
    "inner.zip": create_zip([("g.md", b"nested")]),
}
TEXT_MEMBERS = [(f"{number}.txt", text.encode()) for number, text in enumerate(TEXTS)]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.tar", create_tar(MEMBERS.items())),
        ("a.tgz", create_tar(MEMBERS.items(), gzip.compress)),
        ("a.tar.xz", create_tar(MEMBERS.items(), lzma.compress)),
        ("a.tar.zst", create_tar(MEMBERS.items(), zstd.compress)),
        ("joined.tar", create_tar(list(MEMBERS.items())[:2]) + create_tar(list(MEMBERS.items())[2:])),
        ("a.zip", create_zip(MEMBERS.items())),
    ],
    ids=name_by_first_value,
)
def test_members_are_read_by_their_format_and_named_in_source_file(tmp_path, name, data):
    (tmp_path / "in").mkdir()
    documents = read_file(tmp_path / "in" / name, data).documents
    assert get_column(documents, "text") == ["lines", "parquet", "arrow", "csv", "warc", "plain", "nested"]
    assert get_column(documents, "source_file") == [
        f"{name}/{member}" for member in (*list(MEMBERS)[:-1], "inner.zip/g.md")
    ]
    assert [path.name for path in tmp_path.rglob("*")] == ["in", name]


def test_a_webdataset_sample_is_one_document(tmp_path):
    members = [
        ("0.jpg", b"\xff\xd8"),
        ("0.json", b'{\n "url": "https://a.example/", "id": 1.10\n}'),
        ("0.txt", b"first"),
    ]
    members += [("1.txt", b"second"), ("1.json", b"{}"), ("2.json", b'{"text": "third"}'), ("2.txt", b"fourth")]
    parsed = read_file(tmp_path / "a.tar", create_tar(members))
    assert get_column(parsed.documents, "text") == ["first", "second", "fourth", "third"] and not parsed.rejects
    assert (parsed.documents[0]["host"], parsed.documents[0]["source_id"]) == ("a.example", "1.10")


def test_skipped_members_are_counted_by_reason(tmp_path):
    members = [("README.md", b"About"), ("__MACOSX/._a.jsonl", b"\0"), ("state.json", b'{"_data_files": []}')]
    members += [("logo.png", b""), ("notes.docx", b""), ("latest.jsonl", None), ("a.jsonl", b'{"text": "data"}')]
    parsed = read_file(tmp_path / "a.tar", create_tar(members))
    assert get_column(parsed.documents, "text") == ["data"]
    assert parsed.skipped.counts == {
        DOCUMENTATION: 1,
        TOOL_FILE: 2,
        NOT_TEXT: 1,
        UNKNOWN_FORMAT: 1,
        NOT_A_REGULAR_FILE: 1,
    }


def test_a_readme_among_text_members_is_a_document(tmp_path):
    assert sorted(read_texts(tmp_path / "a.zip", create_zip([("README.md", b"a"), ("guide.md", b"b")]))) == ["a", "b"]


def test_a_member_that_is_stored_twice_gets_two_doc_ids(tmp_path):
    documents = read_file(tmp_path / "a.tar", create_tar([("a.txt", b"same"), ("./a.txt", b"same")])).documents
    assert len(set(get_column(documents, "doc_id"))) == 2


def nest_archives(depth):
    return create_zip([("inner.zip", nest_archives(depth - 1))] if depth else TEXT_MEMBERS[:1])


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("cut-in-member.tar", create_tar(TEXT_MEMBERS)[:600]),
        ("cut-between-members.tar", create_tar([("a.txt", b"a"), ("b.txt", b"b")])[:1024]),
        ("cut-in-header.tar", create_tar([("a.txt", b"a"), ("b.txt", b"b")])[:1100]),
        ("damaged-header.tar", create_tar(TEXT_MEMBERS).replace(b"7.txt", b"8.txt")),
        ("checksum.tar.gz", create_tar(TEXT_MEMBERS, gzip.compress)[:-8] + bytes(8)),
        ("cut.zip", create_zip(TEXT_MEMBERS)[:-500]),
        ("cut-member.zip", create_zip([("a.jsonl.gz", gzip.compress(JSON_LINES)[:-500])])),
        ("no-data.zip", create_zip([("a.docx", b"")])),
        ("nested.zip", nest_archives(4)),
    ],
    ids=name_by_first_value,
)
def test_a_damaged_archive_fails_by_name(tmp_path, name, data):
    with pytest.raises(CurationError, match=name):
        read_file(tmp_path / name, data)


def test_a_run_warns_of_members_in_an_unknown_format(curate, tmp_path):
    (path := tmp_path / "a.zip").write_bytes(create_zip([*TEXT_MEMBERS, ("notes.docx", b"")]))
    assert "warning: a: skipped 1 unknown format (a.zip/notes.docx)" in ingest(curate, path).err
    assert curate.value("select count(*) from documents") == len(TEXTS)


def test_an_unreadable_member_fails_the_run_by_name(curate, tmp_path):
    (path := tmp_path / "a.zip").write_bytes(create_zip([*TEXT_MEMBERS, ("b.jsonl", b"not JSON")]))
    assert f"{path}/b.jsonl: 1 of 1" in curate.attempt("run", path, "--until", "raw_documents").err


def test_archives_are_read_from_s3(curate, tmp_path, bucket, on_s3):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.tar.gz").write_bytes(create_tar(MEMBERS.items(), gzip.compress))
    (tmp_path / "in/b.zip").write_bytes(create_zip(MEMBERS.items()))
    curate("run", upload(tmp_path / "in", bucket), "--until", "raw_documents", "--set", "workers=2")
    assert curate.value("select count(*) from documents") == 2 * len(MEMBERS)


def test_a_sample_takes_a_share_of_the_members(curate, tmp_path):
    (path := tmp_path / "a.tar").write_bytes(create_tar(TEXT_MEMBERS))
    ingest(curate, path, "--sample", 0.25)
    curate.home /= "samples/0.25"
    assert curate.value("select count(*) from documents") == pytest.approx(len(TEXTS) / 4, abs=20)


@pytest.mark.parametrize("name", ["a.tar", "a.zip", "a.json", "a.feather"])
def test_a_survey_extrapolates_from_the_head_of_a_file(tmp_path, monkeypatch, name):
    monkeypatch.setattr(heads, "_HEAD_DECODED_BYTES", 2 << 20)
    rng = random.Random(0)
    texts = [rng.randbytes(2000).hex() for _ in range(1500)]
    members = [(f"{number}.txt", text.encode()) for number, text in enumerate(texts)]
    writers = {
        "a.tar": lambda path: path.write_bytes(create_tar(members)),
        "a.zip": lambda path: path.write_bytes(create_zip(members)),
        "a.json": lambda path: path.write_text(json.dumps([{"text": text} for text in texts])),
        "a.feather": lambda path: feather.write_feather(pa.table({"text": texts}), path),
    }
    writers[name](tmp_path / name)
    apply_inputs(project := Project(), [str(tmp_path / name)])
    survey = survey_inputs(project, 50)
    assert survey.documents == pytest.approx(len(texts), rel=0.1) and len(survey.sample) == 50


def test_a_survey_downloads_only_the_head_of_an_archive_on_s3(tmp_path, monkeypatch, bucket, on_s3):
    monkeypatch.setattr(heads, "_HEAD_FILE_BYTES", 2 << 20)
    rng = random.Random(0)
    members = [(f"{number}.txt", rng.randbytes(4000).hex().encode()) for number in range(1000)]
    # The damaged end would fail a full read.
    (path := tmp_path / "a.tar.gz").write_bytes(create_tar(members, gzip.compress)[:-99])
    apply_inputs(project := Project(), [upload(path, bucket)])
    assert survey_inputs(project, 50).documents == pytest.approx(len(members), rel=0.15)


@pytest.mark.parametrize("member_count", [1, 2, 4])
def test_a_tar_with_zeroed_members_fails_by_name(tmp_path, member_count):
    data = bytearray(create_tar([(f"{number}.txt", b"text") for number in range(7)]))
    data[1024 : 1024 * (member_count + 1)] = bytes(1024 * member_count)
    with pytest.raises(CurationError, match=r"zeroed\.tar"):
        read_file(tmp_path / "zeroed.tar", data)


def test_padded_and_unpadded_tar_archives_can_be_concatenated(tmp_path):
    first, second, third = (create_tar([(f"{text}.txt", text.encode())]) for text in "abc")
    assert read_texts(tmp_path / "a.tar", first[:2048] + second + third[:2048]) == ["a", "b", "c"]
