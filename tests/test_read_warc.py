"""WARC, WET, WAT and ARC files."""

import gzip
import io
import json
import zlib
from compression import zstd
from urllib.parse import urlsplit

import brotli
import pytest
from corpus import article, html_page, warc_record
from hypothesis import given
from hypothesis import strategies as st
from reading import JSON_LINES, get_column, get_reject_reasons, name_by_first_value, read_file, read_texts
from warcio.archiveiterator import ArchiveIterator
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from curation_platform.errors import CurationError

PAGE = html_page(article(1)).encode()
WORDS = article(1).split()
RECORDS = [warc_record(f"https://a.example/{number}", html_page(article(number)).encode()) for number in range(50)]
WARC = b"".join(RECORDS)


def encode_chunked(body):
    return b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (body[:70], body[70:], b""))


def write_with_warcio(body, headers):
    writer = WARCWriter(buffer := io.BytesIO(), gzip=True)
    http_headers = StatusAndHeaders("200 OK", [("Content-Type", "text/html"), *headers.items()], protocol="HTTP/1.1")
    payload = io.BytesIO(body)
    writer.write_record(
        writer.create_warc_record("https://a.example/", "response", payload, len(body), http_headers=http_headers)
    )
    return buffer.getvalue()


@pytest.mark.parametrize("is_stale", [False, True])
@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("X-Gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", lambda body: zlib.compress(body, wbits=-15)),
        ("br", brotli.compress),
        ("zstd", zstd.compress),
        ("gzip, br", lambda body: brotli.compress(gzip.compress(body))),
        ("none", bytes),
        ("UTF-8", bytes),
    ],
)
def test_a_body_is_decoded_only_if_it_is_encoded(tmp_path, encoding, compress, is_stale):
    body, headers = PAGE if is_stale else compress(PAGE), {"Content-Encoding": encoding, "Transfer-Encoding": "chunked"}
    data = write_with_warcio(body, headers) + write_with_warcio(encode_chunked(body), headers)
    assert [text.split() for text in read_texts(tmp_path / "a.warc.gz", data)] == [WORDS] * 2


def test_records_without_a_page_are_rejects_with_reasons(tmp_path):
    records = [
        warc_record("https://a.example/1", PAGE, status="404 Not Found"),
        warc_record("https://a.example/2", b"%PDF", "application/pdf"),
        warc_record("https://a.example/3", b"<html></html>"),
        warc_record("https://a.example/4", b"\x1f\x8b\x08" + b"\xff" * 99, headers="Content-Encoding: gzip\r\n"),
    ]
    parsed = read_file(tmp_path / "a.warc", b"".join(records))
    assert get_column(parsed.rejects, "reason") == ["http_status", "not_text", "empty_text", "bad_http"]


def test_a_page_gives_its_links_to_other_hosts(tmp_path):
    page = html_page(article(1), ["https://www.b.example/x", "//c.example", "/local", "https://a.example/"]).encode()
    parsed = read_file(tmp_path / "a.warc", warc_record("https://a.example/1", page))
    assert parsed.links == {("a.example", "b.example"), ("a.example", "c.example")}


@given(st.binary(max_size=300), st.sampled_from(["gzip", "br", "zstd", "deflate", "none"]))
def test_any_body_is_a_document_or_a_reject(tmp_path_factory, body, encoding):
    record = warc_record("https://a.example/", body, "text/html", headers=f"Content-Encoding: {encoding}\r\n")
    parsed = read_file(tmp_path_factory.mktemp("body") / "a.warc", record)
    assert len(parsed.documents) + len(parsed.rejects) == 1


def change_length(record, difference):
    header, _, rest = record.partition(b"Content-Length: ")
    length, _, rest = rest.partition(b"\r\n")
    return b"%bContent-Length: %d\r\n%b" % (header, int(length) + difference, rest)


@pytest.mark.parametrize(
    ("difference", "page_numbers", "reasons"),
    [(-3, "0123", {}), (2, "0123", {}), (-300, "023", {2: "invalid_warc"}), (60, "023", {2: "invalid_warc"})],
)
def test_a_wrong_content_length_loses_no_record_silently(tmp_path, difference, page_numbers, reasons):
    parsed = read_file(
        tmp_path / "a.warc", b"".join([RECORDS[0], change_length(RECORDS[1], difference), *RECORDS[2:4]])
    )
    assert "".join(url[-1] for url in get_column(parsed.documents, "url")) == page_numbers
    assert get_reject_reasons(parsed) == reasons


@pytest.mark.parametrize("record_count", [4, 50])
def test_any_excess_length_affects_only_its_record(tmp_path, record_count):
    expected = read_texts(tmp_path / "a.warc", b"".join(RECORDS[:record_count]))
    two_records = len(RECORDS[2]) + len(RECORDS[3])
    for excess in {*range(5, two_records, 37), len(RECORDS[2]), len(RECORDS[2]) + 5, two_records}:
        records = [RECORDS[0], change_length(RECORDS[1], excess), *RECORDS[2:record_count]]
        parsed = read_file(tmp_path / "a.warc", b"".join(records))
        assert get_column(parsed.documents, "text") == [expected[0], *expected[2:]], excess
        assert get_reject_reasons(parsed) == {2: "invalid_warc"}


@pytest.mark.parametrize("body", [RECORDS[0] + RECORDS[1], b"An example:\n\n" + RECORDS[0] + b"It has one page. " * 9])
def test_a_page_that_contains_warc_records_is_one_document(tmp_path, body):
    data = warc_record("https://a.example/", body, "text/plain") + RECORDS[2]
    assert len(read_texts(tmp_path / "a.warc", data)) == 2


@pytest.mark.parametrize("status", ["203 Non-Authoritative Information", "100 Continue\r\n\r\nHTTP/1.1 200 OK"])
def test_a_proxied_page_or_one_after_an_interim_response_is_read(tmp_path, status):
    (text,) = read_texts(tmp_path / "a.warc", warc_record("https://a.example/", PAGE, status=status))
    assert text.split() == WORDS


def test_clueweb09_has_bare_line_feeds_and_broken_headers(tmp_path):
    def create_record(url):
        block = b"HTTP/1.1 200 OK\nContent-Type: text/html\nContent-Encoding: gzip\n\n" + PAGE
        return (
            b"WARC/0.18\nWARC-Type: response\nWARC-Target-URI: %b\nWARC-TREC-ID: clueweb09-en0000-00-00000\n"
            b"Content-Type: application/http;msgtype=response\nContent-Length: %d\n\n%b\n\n" % (url, len(block), block)
        )

    urls = [b"http://a.example/", b"http://b.example/\xe9\x01", b"http://c.example/\n\nrest", b"http://d.example/"]
    parsed = read_file(tmp_path / "a.warc.gz", gzip.compress(b"".join(map(create_record, urls))))
    assert get_column(parsed.documents, "host") == ["a.example", "b.example", "d.example"]
    assert get_reject_reasons(parsed) == {3: "invalid_warc"}


@pytest.mark.parametrize("encode_dictionary", [bytes, zstd.compress])
def test_the_dictionary_in_the_first_zstd_frame_is_used(tmp_path, encode_dictionary):
    dictionary = zstd.train_dict(RECORDS, 4000)
    content = encode_dictionary(dictionary.dict_content)
    frames = [b"\x5d\x2a\x4d\x18", len(content).to_bytes(4, "little"), content]
    frames += [zstd.compress(record, zstd_dict=dictionary) for record in RECORDS]
    assert read_texts(tmp_path / "a.warc.zst", b"".join(frames)) == read_texts(tmp_path / "a.warc", WARC)


def create_arc(further_fields=b""):
    version = b"1 0 Example\nURL IP-address Archive-date Content-type Archive-length\n"
    responses = [
        (b"http://a.example/%d" % number, b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + PAGE)
        for number in range(3)
    ]
    return b"".join(
        b"%b 192.0.2.1 20080430204825 text/plain %b%d\n%b\n" % (url, further_fields, len(block), block)
        for url, block in [(b"filedesc://a.arc", version), *responses]
    )


@pytest.mark.parametrize("further_fields", [b"", b"200 - - 77 a.arc "], ids=["version 1", "version 2"])
def test_arc_gives_the_pages_that_warcio_finds(tmp_path, further_fields):
    records = ArchiveIterator(io.BytesIO(create_arc()))
    expected_urls = [record.rec_headers["uri"] for record in records if record.rec_type == "response"]
    parsed = read_file(tmp_path / "a.arc.gz", gzip.compress(create_arc(further_fields)))
    assert get_column(parsed.documents, "url") == expected_urls and len(expected_urls) == 3
    assert [text.split() for text in get_column(parsed.documents, "text")] == [WORDS] * 3


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("cut.warc.gz", gzip.compress(WARC)[:-500]),
        ("checksum.warc.gz", gzip.compress(WARC)[:-8] + bytes(8)),
        ("cut.warc", WARC[:-20]),
        ("header.warc", WARC + WARC[:25]),
        ("lines.warc", JSON_LINES),
        ("cut.arc", create_arc()[:-20]),
        ("lines.arc", JSON_LINES),
    ],
    ids=name_by_first_value,
)
def test_a_damaged_file_fails_by_name(tmp_path, name, data):
    with pytest.raises(CurationError, match=name):
        read_file(tmp_path / name, data)


@pytest.mark.parametrize("declared", ["header", "quoted", "meta", "meta under a bad header"])
@pytest.mark.parametrize(
    ("charset", "text"),
    [("gbk", "今天的天气很好。"), ("shift_jis", "今日は晴れです。"), ("windows-1252", "Café – “à côté”")],
)
def test_pages_are_decoded_as_they_declare(tmp_path, charset, text, declared):
    meta = f'<meta charset="{charset}">' if "meta" in declared else ""
    labels = {"header": charset, "quoted": f'"{charset}"', "meta under a bad header": "none"}
    content_type = f"text/html; charset={labels[declared]}" if declared in labels else "text/html"
    record = warc_record("https://a.example", f"<html><head>{meta}</head><p>{text}</p>".encode(charset), content_type)
    assert get_column(read_file(tmp_path / "a.warc", record).documents, "text") == [text]


@pytest.mark.parametrize("tag", ["div", "section", "span"])
def test_a_page_nested_too_deeply_is_rejected(tmp_path, tag):
    record = warc_record("https://a.example", f"<{tag}>x ".encode() * 20_000)
    assert get_column(read_file(tmp_path / "a.warc", record).rejects, "reason") == ["too_deep"]


def test_a_real_wat_gives_links_and_no_documents(shared):
    expected = set()
    for line in (shared / "formats/cc-2015.wat").read_bytes().splitlines():
        if b'"Links"' in line:
            envelope = json.loads(line)["Envelope"]
            links = envelope["Payload-Metadata"]["HTTP-Response-Metadata"]["HTML-Metadata"]["Links"]
            urls = [envelope["WARC-Header-Metadata"]["WARC-Target-URI"]]
            urls += [
                link["url"] for link in links if link["path"] == "A@/href" and link["url"].startswith(("http", "//"))
            ]
            source_host, *others = (urlsplit(url).hostname.removeprefix("www.") for url in urls)
            expected |= {(source_host, other) for other in others if other != source_host}
    wat = read_file(shared / "formats/cc-2015.wat")
    assert not wat.documents and not wat.rejects
    assert wat.links == expected and len(expected) > 10


@pytest.mark.parametrize(
    ("name", "document_count"), [("stale-headers.warc", 4), ("length-off.warc", 3), ("dictionary.warc.zst", 3)]
)
def test_shared_warc_containers(shared, name, document_count):
    assert len(read_texts(shared / "faults/containers" / name)) == document_count


@pytest.mark.parametrize("name", ["pages.warc", "rows.jsonl"])
def test_shared_binary_records_are_accounted_for(shared, name):
    parsed = read_file(shared / "faults/binary" / name)
    assert len(parsed.documents) + len(parsed.rejects) == 1
