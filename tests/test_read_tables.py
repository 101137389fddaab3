"""CSV, TSV, Parquet and Arrow files."""

import csv
import io
import json

import polars as pl
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from corpus import write_lines
from hypothesis import given
from hypothesis import strategies as st
from reading import TEXTS, get_column, get_reject_reasons, read_file, read_texts

from curation_platform.errors import CurationError

SHEET = 'id,text,note\n007,"Café, ""au"" lait\nline two",a\n8,plain,\n'


@pytest.mark.parametrize(
    "data",
    [
        SHEET.encode(),
        'id, text, note\n007, "Café, ""au"" lait\nline two", a\n8, plain, \n'.encode(),
        SHEET.replace("\n", "\r\n").encode("utf-8-sig"),
        SHEET.replace("\n", "\r").encode(),
        'ID\t Text \tnote\n007\t"Café, ""au"" lait\nline two"\ta\n8\tplain\t\n'.encode("utf-16"),
        'sep=;\nMy corpus;;\n;;\nid;text;note\n007;"Café, ""au"" lait\nline two";a\n;;\n8;plain;\n'.encode(),
    ],
    ids=["plain", "typed", "windows", "old mac", "unicode text", "european with a title"],
)
def test_tables_as_spreadsheets_save_them(tmp_path, data):
    parsed = read_file(tmp_path / "a.csv", data)
    assert [(row["source_id"], row["text"], row["metadata"]) for row in parsed.documents] == [
        ("007", 'Café, "au" lait\nline two', '{"note":"a"}'),
        ("8", "plain", '{"note":""}'),
    ]
    assert not parsed.rejects


def test_a_broken_csv_row_affects_only_itself(tmp_path):
    parsed = read_file(tmp_path / "a.csv", b'id,text\n1,"never closed\n2,fine\n3,bare, comma\n4,caf\xe9\n5,"last"\n')
    assert get_column(parsed.documents, "text") == ["fine", "last"]
    assert get_reject_reasons(parsed) == {2: "invalid_csv", 4: "extra_cells", 5: "bad_encoding"}


def test_the_encoding_setting_applies_to_csv(tmp_path):
    assert read_texts(tmp_path / "a.csv", b"id,text\n4,caf\xe9\n", encoding="cp1252") == ["café"]


def test_a_csv_without_a_text_column_is_refused(tmp_path):
    with pytest.raises(CurationError, match="names a column text"):
        read_file(tmp_path / "a.csv", b"body,type\na,video\nb,text\nc,image\n")


@pytest.mark.parametrize("row_template", ["{id},{text}", "{text},{id}", "{url};{text};{id}", "{title},{text}"])
@pytest.mark.parametrize("between", [[], ["fine", "also fine"]])
def test_two_stray_quotes_do_not_merge_rows(tmp_path, row_template, between):
    texts = ["first", '"opens, and goes on', *between, 'a screen of 27"', "last"]
    lines = [row_template.format(id="id", text="text", url="url", title="title")]
    lines += [
        row_template.format(id=number, text=text, url=f"https://a.example/{number}", title=f"Page {number}")
        for number, text in enumerate(texts)
    ]
    parsed = read_file(write_lines(tmp_path / "a.csv", lines))
    assert get_column(parsed.documents, "text") == [texts[0], *texts[2:]]
    assert get_reject_reasons(parsed) == {3: "invalid_csv"}


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@given(st.lists(st.text('ab ,;"\n\t', max_size=12), min_size=1, max_size=5))
def test_a_table_from_the_csv_module_round_trips(tmp_path_factory, delimiter, texts):
    texts = [f"x{text}x" for text in texts]
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    assert read_texts(tmp_path_factory.mktemp("table") / "a.csv", buffer.getvalue().encode()) == texts


def write_csv(rows, delimiter=","):
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows(rows)
    return buffer.getvalue().encode()


@pytest.mark.parametrize("text", ["Budget\n3,500 euros remain.", "Rainfall:\n1990,71\n1991,64", "Steps\n2,mix\n3,bake"])
def test_a_cell_whose_lines_resemble_rows_is_read_whole(tmp_path, text):
    assert read_texts(tmp_path / "a.csv", write_csv([("id", "text"), (1, text), (2, "last")])) == [text, "last"]


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("column_step", [1, -1], ids=["id first", "id last"])
@given(st.lists(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=3), max_size=4))
def test_embedded_tables_never_give_fragments(tmp_path_factory, delimiter, column_step, tables):
    texts = ["\n".join(f"{left}{delimiter}{right}" for left, right in table) for table in tables]
    rows = [row[::column_step] for row in [("id", "text"), *enumerate(texts)]]
    parsed = read_file(tmp_path_factory.mktemp("table") / "a.csv", write_csv(rows, delimiter))
    assert all(row["text"] == texts[int(row["source_id"])] for row in parsed.documents)
    assert len(parsed.documents) + len(parsed.rejects) == len(texts)


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_an_ambiguous_span_is_one_reject(tmp_path, delimiter):
    data = 'id,text\n17,"opens\n40,middle\n23,closes"\n8,last\n'.replace(",", delimiter)
    parsed = read_file(tmp_path / "a.csv", data.encode())
    assert get_column(parsed.documents, "text") == ["last"]
    assert get_reject_reasons(parsed) == {2: "invalid_csv"} and "lines 2 to 4" in parsed.rejects[0]["detail"]


def test_labels_that_are_consecutive_by_chance_give_no_fragments(tmp_path):
    data = write_csv([("label", "text"), (1, "first"), (2, "Steps\n3,bake"), (4, "last")])
    assert get_column(read_file(tmp_path / "a.csv", data).documents, "text") == ["first", "last"]


def test_an_earlier_unescaped_quote_shows_that_a_span_is_rows(tmp_path):
    data = b'id\ttext\n5\tsay "when"\n17\t"opens\n40\tcloses"\n'
    assert read_texts(tmp_path / "a.tsv", data) == ['say "when"', '"opens', 'closes"']


def test_an_unquoted_tsv_keeps_its_rows_and_quotes(tmp_path):
    texts = ['"Hello," she said.', '"All of it."', '"Never closed', "middle", 'ends with a quote"', "fine"]
    data = "id\ttext\n" + "".join(f"{number}\t{text}\n" for number, text in enumerate(texts))
    assert read_texts(tmp_path / "a.tsv", data.encode()) == texts


def test_a_tsv_with_a_quoted_header_loses_its_quotes(tmp_path):
    assert read_texts(tmp_path / "a.tsv", b'"id"\t"text"\n1\t"plain"\n') == ["plain"]


def write_arrow_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=77)


WRITERS = {
    "a.parquet": lambda table, path: pq.write_table(table, path, row_group_size=77),
    "polars.parquet": lambda table, path: pl.DataFrame(table).write_parquet(path),
    "stream.arrow": write_arrow_stream,
    "lz4.feather": feather.write_feather,
    "polars.arrow": lambda table, path: pl.DataFrame(table).write_ipc(path, compression="zstd"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_columnar_files_give_every_row(tmp_path, name):
    messages = [[{"role": "user", "content": "Hi"}]] * len(TEXTS)
    columns = {"text": TEXTS, "id": range(len(TEXTS)), "meta": [{"url": "https://a.example/"}] * len(TEXTS)}
    table = pa.table(columns | {"turns": messages, "language": pa.array(["en"] * len(TEXTS)).dictionary_encode()})
    WRITERS[name](table, tmp_path / name)
    documents = read_file(tmp_path / name).documents
    assert [(row["text"], row["source_id"], row["position"]) for row in documents] == [
        (text, str(index), index + 1) for index, text in enumerate(TEXTS)
    ]
    assert json.loads(documents[-1]["metadata"]) == {"meta": columns["meta"][0], "turns": messages[0], "language": "en"}


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_columnar_file_fails_by_name(tmp_path, name):
    WRITERS[name](pa.table({"text": TEXTS}), path := tmp_path / name)
    with pytest.raises(CurationError, match=name):
        read_file(path, path.read_bytes()[:-500])


def test_parquet_values_become_json_metadata(tmp_path):
    frame = pl.DataFrame({"content": ["a", None], "url": ["http://A.example:8/", None], "blob": [b"\xff", None]})
    frame.with_columns(seen=pl.datetime(2024, 1, 2, time_unit="ns")).write_parquet(tmp_path / "a.parquet")
    parsed = read_file(tmp_path / "a.parquet")
    (document,) = parsed.documents
    assert (document["text"], document["host"]) == ("a", "a.example")
    assert json.loads(document["metadata"])["seen"].startswith("2024-01-02")
    assert [(row["position"], row["reason"]) for row in parsed.rejects] == [(2, "null_text")]


def test_an_unknown_time_zone_is_read_as_utc(tmp_path):
    seen = pa.array([0], pa.timestamp("ms", "No/Such_Zone"))
    pq.write_table(pa.table({"text": ["a"], "seen": seen}), tmp_path / "a.parquet")
    assert get_column(read_file(tmp_path / "a.parquet").documents, "metadata") == ['{"seen":"1970-01-01T00:00:00Z"}']


def test_an_invalid_parquet_value_affects_only_its_row(tmp_path):
    table = pa.table({"text": [b"a", b"\xff", b"c"], "seen": pa.array([0, 0, 1 << 62], pa.timestamp("ms"))})
    pq.write_table(table, tmp_path / "a.parquet")
    parsed = read_file(tmp_path / "a.parquet")
    assert get_column(parsed.documents, "text") == ["a"]
    assert get_reject_reasons(parsed) == {2: "bad_encoding", 3: "bad_value"}
