"""Binary data and mojibake. Python's codecs plant each fault."""

import base64
import random
import zlib

import pytest
from corpus import article
from hypothesis import given
from hypothesis import strategies as st
from test_clean import PROSE, compute_verdicts, get_reason

from curation_platform.clean.signals import compute_signals

TEXTS = PROSE | {
    "fr": "« Le café est fermé », a-t-il déclaré. L’été dernier, la rivière a débordé près du château de l’aïeul.",
    "pt": "“AMANHÃ”, disse a IRMÃ… “É MAÇÃ”. A população não viu a inundação, mas os órgãos já estão à espera.",
    "la": "Genus:\xa0Salmo\xa0• Species:\xa0trutta\xa0• Forma:\xa0fario\xa0• Familia:\xa0Salmonidae\xa0•",
    "vi": "Nước sông dâng cao suốt đêm, và đến sáng thì những cánh đồng thấp đã chìm trong biển nước.",
    "sv": "”PÅ”, sa hon. ”SÅ” är det på ön: älven svämmade över ängarna, och bönderna fick gå.",
    "is": "Áin óx um nóttina og þýðingarmikið þótti að bændurnir færðu féð upp á hæðina áður.",
    "cs": "Úžasná řeka přes noc stoupla. VÝŠKA vody děsí těžší stáda, ale Tomáš příště přijde.",
    "uk": "Ці річки вночі вийшли з берегів. Ні, Він її не бачив, бо ці лінії Дії вже під водою.",
    "ru": "Ночью Волга вышла из берегов, и утром Самара, Казань и Саратов стояли в воде. Мэр Иванов открыл школу.",
    "el": "Το ποτάμι φούσκωσε τη νύχτα και το πρωί τα χαμηλά χωράφια ήταν κάτω από το νερό.",
}
BINARY_FORMS = {
    "latin-1": (lambda data: data.decode("latin-1"), "binary_data"),
    "utf-8 with replacement": (lambda data: data.decode(errors="replace"), "binary_data"),
    "utf-8 without errors": (lambda data: data.decode(errors="ignore"), "binary_data"),
    "base64": (lambda data: base64.encodebytes(data).decode(), "encoded_data"),
    "base85": (lambda data: base64.b85encode(data).decode(), "encoded_data"),
    "hex": (lambda data: data.hex(" "), "encoded_data"),
    "c array": (lambda data: ", ".join(f"0x{byte:02X}" for byte in data), "encoded_data"),
    "escaped": (repr, "encoded_data"),
}


@pytest.mark.parametrize("kind", ["web", "code", "books", "synthetic"])
@pytest.mark.parametrize("form", BINARY_FORMS)
def test_compressed_bytes_are_rejected_in_every_kind_of_source(form, kind):
    convert, expected_reason = BINARY_FORMS[form]
    assert get_reason(convert(zlib.compress(article(1, lines=30).encode())), kind) == expected_reason


@given(st.integers(0, 10_000), st.sampled_from(list(BINARY_FORMS)))
def test_random_bytes_never_pass(seed, form):
    assert get_reason(BINARY_FORMS[form][0](random.Random(seed).randbytes(2000)), "code") is not None


def test_utf16_read_as_utf8_is_binary():
    assert get_reason(PROSE["en"].encode("utf-16-le").decode()) == "binary_data"


def test_prose_with_a_checksum_and_a_key_passes():
    data = random.Random(0).randbytes(32)
    assert get_reason(f"{PROSE['en']} Its hash is {data.hex()}, or {base64.b64encode(data).decode()}.") is None


def test_terminal_colors_are_not_binary():
    assert get_reason("\n".join(f"\x1b[32m{line}\x1b[0m" for line in article(1).split(". ")), "code") is None


@pytest.mark.parametrize("language", ["de", "fr", "pt", "vi", "ru", "el", "zh", "ja", "ko"])
@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "cp1251", "mac_roman", "cp437"])
def test_utf8_read_as_a_single_byte_encoding_is_mojibake(encoding, language):
    assert get_reason(TEXTS[language].encode().decode(encoding, "ignore")) == "mojibake"


@pytest.mark.parametrize(
    ("language", "encoding", "assumed_encoding"),
    [
        ("zh", "utf-8", "gbk"),
        ("ja", "utf-8", "cp932"),
        ("zh", "gbk", "cp1252"),
        ("ru", "cp1251", "cp1252"),
        ("el", "cp1253", "latin-1"),
        ("ru", "koi8_r", "cp1251"),
        ("de", "cp1252", "utf-8"),
    ],
)
def test_other_encoding_pairs_are_mojibake(language, encoding, assumed_encoding):
    errors = "replace" if assumed_encoding == "utf-8" else "ignore"
    assert get_reason(TEXTS[language].encode(encoding).decode(assumed_encoding, errors)) == "mojibake"


@pytest.mark.parametrize("transform", [str, str.upper, str.title])
def test_correct_text_has_no_garbled_characters(transform):
    assert compute_signals(map(transform, TEXTS.values()))["garbled_characters"].max() == 0


def test_garbled_characters_counts_the_original_characters():
    assert compute_signals(["naïve café — it’s".encode().decode("cp1252")])["garbled_characters"].item() == 4


def test_long_article_with_stray_mojibake_passes():
    assert get_reason(f"{article(1, lines=30)} Itâ€™s late, and weâ€™re done. Donâ€™t wait.") is None


def test_fineweb_rules_reject_binary_code():
    assert not compute_verdicts(["\x00\x01\x02 ELF" * 50], "code", rules="fineweb")["passed"].item()


def test_shared_binary_files_yield_no_clean_document(curate, shared):
    curate("run", shared / "faults/binary", "--until", "quality_signals")
    reasons = {reason for (reason,) in curate.rows("select reason from quality_signals")}
    assert reasons and reasons <= {"binary_data", "mojibake"}
