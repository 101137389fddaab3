"""Where a row's text, id, URL and crawl are found."""

import json
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpus import article, pages, write_lines
from reading import get_column, ingest, read_file

URL, CRAWL = "https://a.example/x", "CC-MAIN-2023-50"
CORPORA = {
    "fineweb": ({"text": "T", "id": "i", "url": URL, "dump": CRAWL}, "i", CRAWL),
    "dclm": (
        {
            "text": "T",
            "metadata": {"WARC-Record-ID": "i", "WARC-Target-URI": URL},
            "warcinfo": f"isPartOf: {CRAWL}\r\n",
        },
        "i",
        CRAWL,
    ),
    "dolma": ({"text": "T", "id": URL, "source": "common-crawl", "metadata": {}}, URL, None),
    "datatrove": ({"text": "T", "id": "i", "metadata": {"url": URL, "dump": CRAWL}}, "i", CRAWL),
    "c4": ({"text": "T", "url": URL}, None, None),
    "ccnet": ({"raw_content": "T", "url": URL, "cc_segment": f"crawl-data/{CRAWL}/segments/1/wet/a"}, None, CRAWL),
    "oscar": ({"content": "T", "warc_headers": {"warc-record-id": "i", "warc-target-uri": URL}}, "i", None),
    "oscar-hub": ({"text": "T", "id": 7, "meta": {"warc_headers": {"warc-target-uri": URL}}}, "7", None),
    "redpajama": ({"text": "T", "meta": repr({"url": URL, "title": None})}, None, None),
    "redpajama-v2-hub": (
        {"raw_content": "T", "doc_id": "i", "meta": json.dumps({"url": URL, "cc_segment": CRAWL})},
        "i",
        CRAWL,
    ),
    "nemotron": ({"text": "T", "warc_record_id": "i", "url": URL}, "i", None),
    "hplt": ({"text": "T", "id": "i", "u": URL}, "i", None),
    "mongodb": ({"Text": "T", "_id": {"$oid": "i"}, "URL": URL}, "i", None),
    "flattened": ({"text": "T", "metadata.url": URL}, None, None),
}


@pytest.mark.parametrize("corpus", CORPORA)
def test_each_corpus_has_its_text_id_url_and_crawl_found(tmp_path, corpus):
    row, source_id, crawl = CORPORA[corpus]
    (document,) = read_file(write_lines(tmp_path / "a.jsonl", [row])).documents
    assert (document["text"], document["url"], document["source_id"], document["crawl"]) == ("T", URL, source_id, crawl)


def test_settings_name_the_fields_of_any_other_corpus(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [{"doc": {"body": "T"}, "text": "title", "key": 5, "link": URL}])
    (document,) = read_file(path, text_field="doc.body", id_field="key", url_field="link").documents
    assert (document["text"], document["source_id"], document["url"]) == ("T", "5", URL)
    assert json.loads(document["metadata"]) == {"doc": {}, "text": "title", "key": 5, "link": URL}
    assert get_column(read_file(path, text_field="bdy").rejects, "reason") == ["no_text_field"]


def test_ids_survive_as_typed_and_other_fields_are_metadata(tmp_path):
    ids = ["007", 7, 9223372036854775809, 7]
    rows = [{"id": source_id, "text": "same"} for source_id in ids] + [
        {"text": "x", "late": {"a": [1]}, "source": "c4"}
    ]
    documents = read_file(write_lines(tmp_path / "a.jsonl", rows)).documents
    assert get_column(documents, "source_id") == ["007", "7", "9223372036854775809", "7", None]
    assert len(set(get_column(documents, "doc_id"))) == 5
    assert json.loads(documents[-1]["metadata"]) == {"late": {"a": [1]}, "source": "c4"}


@pytest.mark.parametrize("template", ["%s\n", "[%s]"])
@pytest.mark.parametrize("literal", ["1.10", "1e3", "12345678901234567890.5"])
def test_a_float_id_stays_as_written(tmp_path, template, literal):
    data = template % f'{{"id": {literal}, "text": "T", "score": 0.50}}'
    (document,) = read_file(tmp_path / "a.json", data.encode()).documents
    assert (document["source_id"], document["metadata"]) == (literal, '{"score":0.5}')


def test_a_parquet_uuid_is_an_id(tmp_path):
    source_id = uuid.UUID(int=12345)
    pq.write_table(pa.table({"text": ["T"], "id": pa.array([source_id.bytes], pa.uuid())}), tmp_path / "a.parquet")
    assert get_column(read_file(tmp_path / "a.parquet").documents, "source_id") == [str(source_id)]


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("HTTP://WWW.Bücher.de.:8080/x", "xn--bcher-kva.de"),
        ("https://user@news.example/a@b", "news.example"),
        ("www.News.example:8080/a?next=https://b.example", "news.example"),
        ("//news.example/a", "news.example"),
        (" <https://news.example/a>", "news.example"),
        ("not a url", None),
        ("/relative/page.html", None),
        ("mailto:a@b.example", None),
    ],
)
def test_a_url_stays_as_written_and_its_host_is_normalized(tmp_path, url, host):
    (document,) = read_file(write_lines(tmp_path / "a.jsonl", [{"text": "T", "url": url}])).documents
    assert (document["url"], document["host"]) == (url, host)


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [{"role": "user", "content": "Why?"}, {"role": "bot", "content": "So."}]},
        {"conversations": [{"from": "user", "value": "Why?"}, {"from": "bot", "value": "So."}]},
        {
            "messages": [
                {"role": "user", "content": [{"type": "image_url"}, {"type": "text", "text": "Why?"}]},
                {"role": "bot", "content": None, "tool_calls": []},
                {"role": "bot", "content": "So."},
            ]
        },
    ],
)
def test_chat_messages_become_paragraphs(tmp_path, row):
    (document,) = read_file(write_lines(tmp_path / "a.jsonl", [row])).documents
    assert (document["text"], document["metadata"]) == ("user: Why?\n\nbot: So.", "{}")


@pytest.mark.parametrize(
    "answer",
    [{"parts": [{"text": "0"}]}, {"content": 0}, {"content": {"parts": ["0"]}}, {"content": None, "parts": ["0"]}],
)
def test_no_message_with_text_is_omitted(tmp_path, answer):
    messages = [{"role": "user", "content": "1 - 1?"}, {"role": "model", "tool_calls": []}, {"role": "model", **answer}]
    (document,) = read_file(write_lines(tmp_path / "a.jsonl", [{"messages": messages}])).documents
    assert document["text"] == "user: 1 - 1?\n\nmodel: 0"


@pytest.mark.parametrize(
    "elements",
    [
        [{"role": "user", "content": "Why?"}, {"role": "bot", "reply": "So."}],
        [{"id": 0, "text": "First page"}, {"id": 1, "text": "Second page"}],
    ],
    ids=["unknown content key", "records"],
)
def test_a_list_that_is_not_a_known_conversation_is_a_reject(tmp_path, elements):
    parsed = read_file(write_lines(tmp_path / "a.jsonl", [{"content": elements}]))
    assert get_column(parsed.rejects, "reason") == ["text_not_string"]


@pytest.mark.parametrize("setting", ["text_field", "id_field", "url_field"])
def test_a_field_setting_that_matches_nothing_is_an_error(curate, tmp_path, setting):
    path = write_lines(tmp_path / "a.jsonl", pages(0, 3))
    outcome = curate.attempt("run", path, "--until", "raw_documents", "--set", f"input.{setting}=typo")
    assert outcome.code and f"input.{setting}" in outcome.err and "typo" in outcome.err


def test_a_field_setting_may_match_in_only_one_snapshot(curate, tmp_path):
    write_lines(tmp_path / "in/a/part.jsonl", [{"text": "code"}])
    write_lines(tmp_path / "in/b/part.jsonl", [{"text": "early"}, {"text": "page", "link": URL}])
    ingest(curate, tmp_path / "in", "--set", "input.url_field=link")
    assert curate.rows("select text from documents where url is not null") == [("page",)]


def test_purge_finds_a_url_in_every_layout(curate, tmp_path):
    url = "https://gone.example/a"
    layouts = [
        {"url": url[8:]},
        {"URL": url},
        {"meta": {"url": url}},
        {"metadata": json.dumps({"url": url})},
        {"url": url},
    ]
    rows = [{"text": article(number), **layout} for number, layout in enumerate([*layouts, {"url": URL}])]
    ingest(curate, write_lines(tmp_path / "a.jsonl", rows))
    curate("remove", "gone.example", "--purge")
    assert curate.rows("select url from documents where text != '[removed]'") == [(URL,)]


def test_purge_finds_the_five_shared_urls(curate, shared):
    ingest(curate, shared / "faults/fields/urls.jsonl")
    curate("remove", "gone.example", "--purge")
    assert curate.rows("select source_id from documents where text != '[removed]'") == [("other",)]


@pytest.mark.parametrize(
    ("name", "source_ids"),
    [
        ("float-id.jsonl", ["1.10", "1.1", "1e3"]),
        ("uuid.parquet", [str(uuid.UUID(int=7))]),
        ("time-zone.parquet", [None]),
        ("chat.jsonl", [None]),
    ],
)
def test_shared_field_faults(shared, name, source_ids):
    assert get_column(read_file(shared / "faults/fields" / name).documents, "source_id") == source_ids


def test_every_real_file_is_read_with_no_options(shared, curate):
    curate("run", shared / "formats", "--until", "raw_documents")
    rows = curate.rows("select source_file, count(*), count(host), min(crawl) from documents group by 1")
    crawls = {name: crawl for name, _, _, crawl in rows}
    assert set(crawls) == {path.name for path in (shared / "formats").iterdir() if ".wat" not in path.name}
    assert all(documents == hosts for _, documents, hosts, _ in rows)
    assert crawls["cc.warc.gz"] == crawls["cc.warc.wet.gz"] == "CC-MAIN-2024-22"
    assert crawls["cc_net.jsonl"] == "CC-MAIN-2022-21" and crawls["c4.json.gz"] is None
