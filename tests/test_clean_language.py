import pytest
from corpus import write_lines
from test_clean import CODE, PROSE, compute_verdicts, generate_phrases, get_reason

from curation_platform.clean.language import identify_languages

# The model has no label for these languages.
ZULU = (
    "Umfula wagcwala ebusuku, kwathi ekuseni amasimu aphansi ayesengaphansi kwamanzi. Abalimi ababeke bakubona lokhu "
    "bahambisa izinkomo zabo entabeni balinda khona. Umkhandlu wavula isikole ukuze abantu bathole indawo yokulala, "
    "kodwa bambalwa abafika. NgoLwesihlanu amanzi ayesehlile, ashiya udaka oluzosiza ummbila ngonyaka ozayo. "
    "Izingane zabuyela esikoleni, abazali baqala ukulungisa izindlu zabo, futhi wonke umuntu wajabula kakhulu."
)
SHONA = (
    "Rwizi rwakazara usiku hwose, uye mangwanani minda yakanga yava pasi pemvura. Varimi vakanga vamboona izvi "
    "vakaendesa mombe dzavo kugomo vakamirira ikoko. Kanzuru yakavhura chikoro kuti vanhu vawane pekurara, asi "
    "vashoma chete ndivo vakauya. Musi weChishanu mvura yakanga yapera, ichisiya madhaka achabatsira chibage gore "
    "rinouya. Vana vakadzokera kuchikoro, uye vabereki vakatanga kugadzira dzimba dzavo."
)


@pytest.mark.parametrize("text", [ZULU, SHONA], ids=["zu", "sn"])
def test_prose_in_an_unsupported_language_is_unknown_and_passes(text):
    assert compute_verdicts([text]).select("language", "reason").row(0) == ("unknown", None)


@pytest.mark.parametrize("separator", [" ", "\n", ", "])
def test_keyword_list_in_an_unknown_language_is_rejected(separator):
    words = sorted({word.strip(".,") for word in ZULU.lower().split()})
    assert get_reason(separator.join(generate_phrases(50, 3, words))) == "listing"


@pytest.mark.parametrize(
    "text",
    [
        "Why is the sky blue?",
        PROSE["en"].upper(),
        "Run kubectl apply -f nginx.yaml with sudo, and grep -rn ENOENT /var/log/syslog if it fails: errno=2, pid=4411",
    ],
)
def test_short_or_technical_english_is_english(text):
    assert identify_languages([text])["language"].item() == "en"


def test_language_list_keeps_only_its_languages():
    verdicts = compute_verdicts([PROSE["en"], PROSE["de"], ZULU], languages=["de"])
    assert verdicts["reason"].to_list() == ["language", None, "language"]


def test_language_list_does_not_apply_to_code():
    assert get_reason(CODE, "code", languages=["de"]) is None


def test_minimum_score_accepts_a_low_confidence_prediction():
    languages = identify_languages([ZULU])["predicted_language"].to_list()
    assert get_reason(ZULU, languages=languages) == "language"
    assert get_reason(ZULU, languages=languages, min_language_score=0.01) is None


def test_languages_flag_accepts_unknown(curate, tmp_path):
    corpus = write_lines(tmp_path / "a.jsonl", [{"text": ZULU}, {"text": PROSE["en"]}])
    curate("run", corpus, "--languages", "unknown", "--until", "quality_signals")
    assert curate.rows("select language, reason from quality_signals") == [("unknown", None), ("en", "language")]
