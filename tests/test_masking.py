import ast
import json
import random
import runpy
import time
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from curation_platform.clean.editing import Edits
from curation_platform.clean.masking import mask_column, mask_metadata, mask_text
from curation_platform.clean.rules import CleanSettings

GENERATORS = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/sensitive_values.py"))
generate_card_number, generate_private_key, generate_string, generate_token, generate_values = (
    GENERATORS[f"generate_{name}"] for name in ("card_number", "private_key", "string", "token", "values")
)
EMAIL, IPV4, PHONE, TOKEN = "email@example.com", "192.0.2.1", "202-555-0100", "REDACTED_TOKEN"


@pytest.fixture
def rng():
    return random.Random(0)


def assert_masked(template, value, placeholder):
    assert mask_text(template.replace("VALUE", value)) == template.replace("VALUE", placeholder)


@pytest.mark.parametrize(
    "address",
    [
        "Jo.Doe+x@mail.example.co.uk",
        "sean.o'brien@corp.com",
        "müller@firma.de",
        "hans@müller.de",
        "ольга@почта.рф",
        "olga@xn--80a1acny.xn--p1ai",
        "अजय@डाटामेल.भारत",
        "用户@例子.中国",
        "mara@self.com",
        "me@x.de",
        "bo@uq.net.au",
        "mara.lind@family.name",
        "{mara, ivo}@cs.harbor.edu",
        "mara@atelier.design",
        "mara&#64;harbor.org",
        "mara&#x40;harbor&#46;org",
        "mara&amp;#064;harbor.org",
        "mara&commat;harbor.org",
        "".join(f"&#{ord(character)};" for character in "mara@harbor.org"),
        "mara%40harbor.org",
        "mara%2Bnews%2540harbor.org",
        "mara\\u0040harbor.org",
        "mara\\_lind\\@harbor.org",
        "mara＠harbor．org",
        "mara [at] harbor [dot] org",
        "mara(at)harbor.de",
        "mara dot lind at harbor dot com",
    ],
)
def test_each_form_of_email_address_is_masked(address):
    assert_masked("Ask VALUE, or wait.", address, EMAIL)


@pytest.mark.parametrize(
    "template",
    [
        "请联系VALUE谢谢",
        "VALUE으로 보내세요",
        "'VALUE'",
        "Mara Lind <VALUE>",
        "It is VALUE.Then we left.",
        "It is VALUEThen we left.",
        "https://x.example/u?to=VALUE&page=2",
        "https://x.example/?q=write%20VALUE%20today",
        "smtp://VALUE:${PASSWORD}@relay/",
        'print("sent\\nVALUE\\n")',
        '"\\u003cVALUE\\u003e"',
        '"\\x1b[94mVALUE\\x1b[0m"',
        "x = 1  # ask VALUE",
        "user = VALUE",
        "Website: http://VALUE",
        "The details are in VALUE, as ever.",
        "VALUE(Mara)",
    ],
)
def test_masking_an_email_address_keeps_the_text_around_it(template):
    assert_masked(template, "mara@harbor.com", EMAIL)


@pytest.mark.parametrize(
    ("template", "address"),
    [
        ("Mara Lind <VALUE>", "mara at harbor dot org"),
        ("Email me at VALUE today.", "mara at harbor dot org"),
        ("Ask VALUE today.", "mara at cs dot harbor dot edu"),
        ("Ask VALUE today.", "mara at gmail dot com"),
        ("Ask VALUE today.", "mara AT harbor DOT org"),
        ("Ask VALUE today.", "mara84 at hotmail.com"),
        ("Email: VALUE", "mara at yahoo.co.uk"),
        ("Ask VALUE today.", "mara@harbor .org"),
    ],
)
def test_an_email_address_with_spaces_is_masked(template, address):
    assert_masked(template, address, EMAIL)


def test_an_ambiguous_country_domain_is_masked_in_a_sentence():
    assert_masked("Dial 526, or VALUE for tickets.", "office@harbor.rs", EMAIL)


@pytest.mark.parametrize("template", ["Email: VALUE", 'owner = "VALUE"'])
@pytest.mark.parametrize("address", ["mara@lind.name", "mara@harbor.id", "mara@harbor.local"])
def test_an_ambiguous_domain_is_masked_after_a_cue_or_in_quotes(template, address):
    assert_masked(template, address, EMAIL)


@pytest.mark.parametrize(
    ("template", "address"),
    [
        ("Posted from VALUE, port 80", "81.2.69.142"),
        ("来自VALUE的访问", "81.2.69.142"),
        ("Set the DNS to VALUE.", "8.8.8.8"),
        ("http://VALUE:80/a", "5.9.10.11"),
        ("VALUE:8080 answered", "23.1.45.102"),
        ('VALUE - - [01/Mar/2020] "GET /"', "5.9.10.11"),
        ("https://x.example/Lookup/VALUE", "81.2.69.142"),
        ("ping -v VALUE; ip==VALUE", "81.2.69.142"),
        ("VALUE.443 > ip_VALUE", "81.2.69.142"),
        ("allow VALUE/32", "81.2.69.142"),
        ("HTTP_X_FORWARDED_FOR=VALUE", "23.1.45.102"),
        ("Last edited by VALUE", "23.1.45.102"),
        ("I agree. VALUE (talk) 09:12", "23.1.45.102"),
    ],
)
def test_public_ipv4_addresses_are_masked(template, address):
    assert_masked(template, address, IPV4)


@pytest.mark.parametrize("address", ["2a00:1450:4001:81b::200e", "2a02:6b8::feed:ff"])
def test_public_ipv6_addresses_are_masked(address):
    assert_masked("IPv6:VALUE, http://[VALUE]:80/", address, "2001:db8::1")


@pytest.mark.parametrize(
    ("template", "number", "placeholder"),
    [
        ("The office (VALUE) is closed.", "+44 20 7946 0958", f"+1-{PHONE}"),
        ("Use VALUE. 15 people did.", "+48 12 345 23 17", f"+1-{PHONE}"),
        ("Oder VALUE.", "+49 (0)30 901820", f"+1-{PHONE}"),
        ('<a href="tel:VALUE">', "+14158675309", "+12025550100"),
        ("Oakland, CA 94607 VALUE", "415-867-5309", PHONE),
        ("VALUE 9 am to 5 pm", "(415) 867-5309", PHONE),
        ("Mara Lind VALUE x12", "415.867.5309", PHONE),
        ("Call Mara on VALUE or write.", "415 867 5309", PHONE),
        ("Harbor Books, VALUE", "020 7946 0958", PHONE),
        ("Tél. : VALUE", "01 42 68 53 00", PHONE),
        ("Telefon: VALUE / VALUE", "030 901820", PHONE),
        ("手机：VALUE，VALUE", "13812345678", "2025550100"),
        ("電話：VALUE（代表）", "０６－６２０８－８１８１", PHONE),
        ("Harbor Books, VALUE", "0033 1 42 68 53 00", PHONE),
        ("Mara Lind, VALUE", "510 642 6000", PHONE),
        ("Harbor Books VALUE", "(510)6426000", PHONE),
        ("https://wa.me/VALUE?text=hi", "447400123456", "2025550100"),
        ("Appelez-nous au VALUE", "01 42 68 53 00", PHONE),
        ("Llámanos al VALUE", "913 12 34 56", PHONE),
        ("Ольга VALUE", "8 (495) 697-03-49", PHONE),
        ("Ana VALUE", "(21) 98765-4321", PHONE),
        ("李女士 VALUE", "159-8765-4321", PHONE),
        ('{"phone": VALUE}', "4158675309", "2025550100"),
    ],
)
def test_phone_numbers_are_masked(template, number, placeholder):
    assert_masked(template, number, placeholder)


@pytest.mark.parametrize(
    ("prefix", "layout"),
    [
        ("62", "#### #### #### #### ###"),
        ("4", "#### #### #### ####"),
        ("52", "####-####-####-####"),
        ("37", "#### ###### #####"),
        ("6011", "#" * 16),
    ],
)
def test_a_card_number_keeps_only_its_layout_and_first_digit(rng, prefix, layout):
    number = layout.replace("#", "{}").format(*generate_card_number(rng, prefix, layout.count("#")))
    assert_masked("My card is VALUE 12/29.", number, prefix[0] + layout.replace("#", "0")[1:])


def test_a_card_number_with_a_wrong_checksum_stays(rng):
    number = generate_card_number(rng)
    text = f"card {number[:-1]}{(int(number[-1]) + 1) % 10}"
    assert mask_text(text) == text


def test_a_row_of_a_hexadecimal_table_with_a_valid_checksum_stays(rng):
    text = "6BDB 77D1 {}{}{}{} {}{}{}{} {}{}{}{} {}{}{}{} 65C4".format(*generate_card_number(rng))
    assert mask_text(text) == text


def test_an_unlabeled_integer_with_a_valid_checksum_stays(rng):
    text = f"SEED = {generate_card_number(rng)}"
    assert mask_text(text) == text


@pytest.mark.parametrize("provider", GENERATORS["TOKEN_FORMATS"])
def test_each_provider_token_is_masked_in_code_and_prose(rng, provider):
    for template in ('connect("VALUE")', "I pasted VALUE. Then (VALUE), and `VALUE`", "密钥VALUE。", "export X=VALUE"):
        assert_masked(template, generate_token(rng, provider), TOKEN)


@pytest.mark.parametrize(
    "template",
    [
        'API_KEY = "VALUE"',
        '{"client_secret": "VALUE"}',
        "aws_secret_access_key=VALUE",
        "DISCORD_TOKEN=VALUE",
        "curl -H 'Authorization: Bearer VALUE' https://x.example",
        "https://x.example/v1?access_token=VALUE&page=2",
        'val authToken: String = "VALUE"',
        'var apiKey string = "VALUE"',
        "app_secret      = 'VALUE'",
        'headers.put("X-Api-Key", "VALUE");',
        "<ClientSecret>VALUE</ClientSecret>",
        '<string name="maps_api_key">VALUE</string>',
        '<property name="accessKey" value="VALUE"/>',
        'builder.withToken("VALUE")',
        "harbor login --api-key VALUE --token=VALUE",
        "{&#34;secret&#34;:&#34;VALUE&#34;}",
    ],
)
def test_a_random_value_after_a_credential_name_is_masked(rng, template):
    assert_masked(template, generate_string(rng, 40), TOKEN)


def test_a_quoted_secret_with_symbols_is_masked(rng):
    secret = "".join(generate_string(rng, 7) + symbol for symbol in "#%(^$!)")
    assert_masked("app.config['SECRET_KEY'] = 'VALUE'", secret, TOKEN)


@pytest.mark.parametrize(
    ("template", "prefix", "length"),
    [
        ("https://x.example/bot5012345678:VALUE/getMe", "AAE", 32),
        ("https://x.example/forecast?id=7&APPID=VALUE", "", 32),
        ("git clone https://VALUE@code.harbor.com/a.git", "", 40),
        ("git clone https://VALUE:x-oauth-basic@code.harbor.com/a.git", "", 40),
        ("https://x.example/a.csv?sp=r&sig=VALUE&sv=2022-11-02", "a%2B", 42),
    ],
)
def test_a_token_in_a_url_is_masked(rng, template, prefix, length):
    assert_masked(template, prefix + rng.randbytes(length // 2).hex(), TOKEN)


@pytest.mark.parametrize(
    "template",
    [
        "amqp://app:VALUE@broker/main",
        'sql.Open("mysql", "app:VALUE@tcp(db)/main")',
        "jdbc:oracle:thin:app/VALUE@//db/main",
    ],
)
@pytest.mark.parametrize("suffix", ["", "/Q7"])
def test_a_password_in_a_connection_string_is_masked(rng, template, suffix):
    assert_masked(template, generate_string(rng, 9) + suffix, "REDACTED_PASSWORD")


@pytest.mark.parametrize(
    "template",
    [
        "commit VALUE",
        'getSecret("VALUE")',
        "</token>VALUE",
        "https://x.example/books?id=7&sig=VALUE",
        'sha1 = "VALUE"',
        'cache_key = "VALUE"',
        "Next page token: VALUE",
    ],
)
def test_a_random_value_without_a_credential_name_stays(rng, template):
    text = template.replace("VALUE", rng.randbytes(20).hex())
    assert mask_text(text) == text


@pytest.mark.parametrize("separator", ["\n", "\r\n", "\\n", " ", "\n    ", "\n# ", "<br>"])
@pytest.mark.parametrize("label", ["PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"])
def test_the_body_of_a_private_key_is_masked(rng, label, separator):
    header, *body, footer = generate_private_key(rng, label)
    assert_masked(separator.join([header, "VALUE", footer]), separator.join(body), "REDACTED_PRIVATE_KEY")


def test_a_private_key_without_its_footer_is_masked(rng):
    header, *body = generate_private_key(rng)[:3]
    template = f"{header}\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0F\n\nVALUE\nThat is all I have."
    assert_masked(template, "\n".join(body), "REDACTED_PRIVATE_KEY")


@pytest.mark.parametrize("operator", ["", " +"])
def test_a_private_key_in_concatenated_literals_leaves_valid_code(rng, operator):
    lines = generate_private_key(rng)
    source = "(" + f"{operator}\n    ".join(f'"{line}\\n"' for line in lines) + ")"
    strings = [node.value for node in ast.walk(ast.parse(mask_text(source))) if isinstance(node, ast.Constant)]
    assert set("".join(strings).splitlines()) == {lines[0], "REDACTED_PRIVATE_KEY", lines[-1]}


def test_a_certificate_stays(rng):
    text = "\n".join(generate_private_key(rng, "CERTIFICATE"))
    assert mask_text(text) == text


@pytest.mark.parametrize(
    "template",
    [
        "postgres://app:VALUE@db.harbor.com:5432/main",
        '"redis://:VALUE@localhost"',
        '"https:\\/\\/app:VALUE@harbor.com\\/"',
        "https://harbor.com/login?user=app&password=VALUE&next=1",
    ],
)
@pytest.mark.parametrize("suffix", ["", "%21", "@1"])
def test_a_password_in_a_url_is_masked(rng, template, suffix):
    assert_masked(template, generate_string(rng, 9) + suffix, "REDACTED_PASSWORD")


CODE = [
    "scores = q@k.transpose(-2, -1); y = hidden@layer.weight; z = h@self.net(x)",
    "out = x@w.to(device); gram = a@b.mT; torque = r@self.com",
    "email_logits = hidden@head.weight",
    "contact_force = jacobian@forces.data",
    "counts <- pbmc@assays.data\nhead(pbmc@meta.data)\npbmc@meta.data$cluster",
    "fun size() = this@Basket.name; return@launch.run",
    "@app.route('/')\n@pytest.mark.skip\ndef f(): ...",
    "npm i left-pad@1.3.0 react@18.x.latest @types/node@20.1.0.beta; uses: actions/cache@v4.0.2",
    "git clone git@github.com:a/b.git; scp a deploy@files.harbor.com:/srv/a; ssh -p 22 root@node.harbor.com",
    "hg clone https://mara@code.harbor.com/a ssh://mara@code.harbor.com",
    '"%s@harbor.com" % user; "%(name)s@harbor.com"; f"{project}-bot@harbor.com"',
    "rsync backup@files.harbor.com:data/today .",
    r"\makeatletter\let\a\@title.\@author.name \def\my@long.name{}",
    "logo@2x.png, icon@3x.zip, getty@tty1.service, aes256-gcm@openssh.com",
    'send("alice@example.com", "bob@mail.example.org")',
    "postgres://user:${PASSWORD}@db.harbor.com/a mysql://root:<password>@host redis://:%s@host",
    'f"https://{user}:{password}@harbor.com" "amqp://user:password@host" "http://harbor.com:8080?a=b@c"',
    'if line.startswith("-----BEGIN RSA PRIVATE KEY-----"):\n    read_until("-----END RSA PRIVATE KEY-----")',
    'api_key = os.environ["HARBOR_API_KEY_PRODUCTION"]; token = tokenizer.convert_ids_to_tokens(ids)',
    'api_key = "your-api-key-goes-right-here"; private_key: MLDSA44Ed25519PrivateKey',
    "from sklearn import x  # sk-learn-compatible-estimator-base, hf_hub_download_with_retries_v2",
    'offset = 640-480-1000; address = f"{user}@harbor.com"',
    r"DESCRIPTOR = b'\x01Z@go.harbor.org/proto'; left-pad@1.3.dev; Reached on 3.10.0-3.10.12, up to 3.46.0.12",
    "MAX = 9223372036854775807; x = y +2147483647; EPSILON = 1 / 4503599627370496",
    'Version="7.2.81.4" AssemblyVersion("1.2.44.42") opencv-python==4.8.0.76 Chrome/120.0.0.0',
    'IP_ADDRESS_NAME = "2.5.29.17"; POSTAL_ADDRESS = ObjectIdentifier("2.5.4.16"); 1.3.6.1.4.1.311 2.23.140.1',
    '<path d="M12 2c.33.66.78 1.21 1.35 1.65.57.44 1.25.77z"/>',
    'http://localhost:5173/node_modules/@vite http://host:$PORT/a@2 ws://host:port/v1/a@b "%s:%s@tcp(%s)/%s"',
    'password = "^(?=.*[0-9])(?=.*[a-z1-9]).{8,20}$"; secret = "%(HARBOR_PRODUCTION_SECRET)s"',
    "Sizes: 256 512 1024; bytes 0044 2079 4609 58; draw 06 12 34 41 48; ２０１９－２０２１",
    "http://localhost:xxxx/Api/a@b oci://nginx:1.25-alpine/A@sha256 scale(510)6426000",
    "let secret = deriveAes256Sha512KeyV3; password: this.utf8ToBase64Sha1Digest,",
    "a[2000::10]; route 81.2.69.0/24; 2a02:6b8::/32",
]
PROSE = [
    "They laughed at a dot com founder. She worked at pets dot com. Look at Amazon dot com.",
    "Contact us at harbor dot org, or contact our team at harbor dot org. It is sold at www dot harbor dot com.",
    "It is available at maps dot harbor dot com, or shop at harbor dot co dot uk. Sign up at gmail dot com.",
    "Sign in at gmail.com, or open an account at outlook.com.",
    "The telephone (1849–1877) and the fax, 1843-1865, cost R$ 81.200.169.142,50.",
    "Version 1.2.3.4 of the server is out, after v2.0.0.120 and version 81.2.69.142.",
    "Firefox 115.3.1.2 and Table 41.2.3.1; the host runs 19.3.0.0 on a graphics card: 4080 4090 3080 3090.",
    "We upgraded the firmware from 31.0.101.45 to 52.3.104.12; see section 3.4.1.2.",
    "Server version is 1.2.3.4. The enzyme 2.7.11.22 binds it.",
    "At home 192.168.1.1, 10.0.0.7, 127.0.0.1 and fe80::1; never 999.1.1.1, at 2019:10:05 or 12:30:45.",
    "Follow @mara@fosstodon.org, @harbor.com or medium.com/@mara.lind. We met at harbor.com @ 5.",
    "ISBN 978-0-306-40615-7, ISBN 0-306-40615-2, ISSN 2049-3630, doi:10.1016/j.cell.2009.01.042",
    "Call on 2021-03-04 or 04.03.2021; phone 2019-2021; contact 09.00-17.00; at 1614816000 or 20210304120000.",
    "It cost $1,234,567.89, or 1 234 567 890 yen, a change of +1.2345678 or +12 345 678.",
    "42 U.S.C. 1983, Case No. 415-867-5309, 2:19-cv-01234, 18-1234567, Pub. L. 111-148, part 212-555-0187-A",
    "At +40.712776, -74.005974 and 48.8566140 2.3522219.",
    "2010 2011 2012 2013\n415 867 5309 4012\n4010 4020 4030 4040\n0.415 0.867 0.5309",
    "123e4567-e89b-12d3-a456-426614174000 and d41d8cd98f00b204e9800998ecf8427e",
]


@pytest.mark.parametrize("text", CODE + PROSE, ids=lambda text: text[:24])
def test_code_and_other_numbers_stay(text):
    assert mask_text(text) == text


def test_the_shared_fault_cases_have_their_right_results(shared):
    records = [json.loads(line) for path in (shared / "faults/masking").iterdir() for line in path.open()]
    assert len(records) == 10
    for record in records:
        text = record["text"]
        expected = f"Write to {EMAIL}{text[text.index(' today') :]}" if record["id"].startswith("mask-") else text
        assert mask_text(text) == expected


def test_strict_masking_ignores_context_and_finds_truncated_addresses():
    text = "version 8.8.4.4 in mara@harbor.com.jsonl: mara.lind@harb"
    assert mask_text(text, strict=True) == f"version {IPV4} in {EMAIL}: {EMAIL}"


def test_metadata_is_masked_in_keys_and_nested_values():
    value = {"mara@harbor.com": [1.5, None, {"host": "8.8.4.4", "file": "a\udcff"}]}
    assert mask_metadata(value) == {EMAIL: [1.5, None, {"host": IPV4, "file": "a\\udcff"}]}


@pytest.mark.parametrize("rows", [[], [None], ["", None, "mara@harbor.com"]])
def test_a_column_keeps_its_name_and_nulls_and_is_not_modified(rows):
    column = pl.Series("url", rows, pl.String)
    masked = mask_column(column)
    assert (masked.name, masked.to_list(), column.to_list()) == ("url", [row and EMAIL for row in rows], rows)


def test_edits_mask_nothing_when_masking_is_off():
    documents = pl.DataFrame({"text": ["mara@harbor.com"], "kind": ["web"]})
    assert Edits.from_settings(CleanSettings(mask=False)).edit_texts(documents).to_list() == ["mara@harbor.com"]


FRAGMENTS = [value.text for value in generate_values(random.Random(1)).values()]
FRAGMENTS += [*"@.:/-+( \n\"'=\\é中", "%40", "&#64;", "harbor.com", "415", "phone ", "card ", "version ", "token="]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=12).map("".join)


@settings(max_examples=200)
@given(TEXTS, st.booleans())
def test_masking_is_idempotent(text, strict):
    masked = mask_text(text, strict)
    assert mask_text(masked, strict) == masked


@given(st.lists(TEXTS, max_size=6))
def test_a_row_is_masked_independently_of_the_other_rows(texts):
    assert mask_column(pl.Series(texts, dtype=pl.String)).to_list() == [mask_text(text) for text in texts]


def test_planted_values_are_masked_between_ordinary_words(rng):
    values = [value for _ in range(40) for kind, value in generate_values(rng).items() if kind != "IPv4"]
    masked = mask_column(pl.Series([f"Über 中文 notes: {value.text}, as agreed." for value in values]))
    assert [value for value, text in zip(values, masked, strict=True) if value.sensitive_part in text] == []


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a@",
        "a@b.com",
        "a dot ",
        "&#64;",
        "1.",
        "1 ",
        "+1 415 867 5309 ",
        "4000 ",
        "2a02:",
        "a1b2c3d4=",
        "a1b2c3d4e5f6a7b8c9d0.",
        "token=sk-a1B2c3D4e5F6g7H8i9J0k ",
        "://a:b",
        "?pwd=a",
        "a:b@tcp(",
        "://a:b/c",
        "?sv=2020&sig=",
        "BEGIN PRIVATE KEY ",
        f"BEGIN PRIVATE KEY {'A' * 40} ",
        f"xBEGIN PRIVATE KEY {'A' * 40} ",
    ],
)
def test_time_is_linear_in_the_length_of_repetitive_text(unit):
    def measure_seconds(length):
        text, started = unit * (length // len(unit)), time.process_time()
        mask_text(text, strict=True)
        return time.process_time() - started

    measure_seconds(100)  # Loads the libraries.
    assert measure_seconds(40_000) < 25 * measure_seconds(4_000) + 0.1
