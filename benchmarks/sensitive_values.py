"""Invented values of every kind that masking covers. They are generated, so the repository holds no secret."""

import base64
import json
import random
import string
import textwrap
from typing import NamedTuple

import phonenumbers

ALPHANUMERIC = string.ascii_letters + string.digits
HEXADECIMAL = "0123456789abcdef"
URL_SAFE = ALPHANUMERIC + "-_"
# Each format is a prefix, then runs of random characters and literal text.
TOKEN_FORMATS = {
    "github": ("ghp_", (ALPHANUMERIC, 36)),
    "github_fine_grained": ("github_pat_", (ALPHANUMERIC, 22), "_", (ALPHANUMERIC, 59)),
    "gitlab": ("glpat-", (ALPHANUMERIC, 20)),
    "aws": ("AKIA", (string.ascii_uppercase + "234567", 16)),
    "google": ("AIza", (URL_SAFE, 34), (ALPHANUMERIC, 1)),
    "openai": ("sk-proj-", (ALPHANUMERIC, 48)),
    "anthropic": ("sk-ant-api03-", (URL_SAFE, 93), "AA"),
    "hugging_face": ("hf_", (string.ascii_letters, 34)),
    "slack": ("xoxb-", (string.digits, 12), "-", (string.digits, 12), "-", (ALPHANUMERIC, 24)),
    "stripe": ("sk_live_", (ALPHANUMERIC, 24)),
    "npm": ("npm_", (ALPHANUMERIC, 36)),
    "sendgrid": ("SG.", (ALPHANUMERIC, 22), ".", (ALPHANUMERIC, 43)),
    "digitalocean": ("dop_v1_", (HEXADECIMAL, 64)),
    "shopify": ("shpat_", (HEXADECIMAL, 32)),
    "databricks": ("dapi", (HEXADECIMAL, 32)),
    "linear": ("lin_api_", (ALPHANUMERIC, 40)),
    "pulumi": ("pul-", (HEXADECIMAL, 40)),
    "groq": ("gsk_", (ALPHANUMERIC, 52)),
}
_DOMAINS = ("gmail.com", "uni-halden.de", "mail.harbor.co.uk", "lantern.io", "orchard.studio", "почта.рф", "müller.ch")
_AT_SIGNS = ("@", "@", "&#64;", "&#x40;", "%40", "\\u0040", "＠", " [at] ", "(at)")
_REGIONS = ("US", "GB", "DE", "FR", "IN", "CN", "JP", "BR", "AU", "ES", "NG", "PL")


class PlantedValue(NamedTuple):
    text: str  # The value, with the label that its kind needs.
    sensitive_part: str  # Must not be in the masked text.


def generate_string(rng: random.Random, length: int, alphabet: str = ALPHANUMERIC) -> str:
    return "".join(rng.choices(alphabet, k=length))


def generate_token(rng: random.Random, provider: str) -> str:
    parts = TOKEN_FORMATS[provider]
    return "".join(part if isinstance(part, str) else generate_string(rng, part[1], part[0]) for part in parts)


def generate_jwt(rng: random.Random) -> str:
    parts = json.dumps({"alg": "HS256"}).encode(), json.dumps({"sub": generate_string(rng, 12)}).encode()
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in (*parts, rng.randbytes(32)))


def generate_private_key(rng: random.Random, label: str = "RSA PRIVATE KEY") -> list[str]:
    body = textwrap.wrap(base64.b64encode(rng.randbytes(rng.randrange(120, 1200))).decode(), 64)
    return [f"-----BEGIN {label}-----", *body, f"-----END {label}-----"]


def generate_card_number(rng: random.Random, prefix: str = "4", length: int = 16) -> str:
    digits = prefix + generate_string(rng, length - len(prefix) - 1, string.digits)
    doubled = (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)
    checksum = sum(doubled[int(digit)] for digit in digits[::-2]) + sum(map(int, digits[-2::-2]))
    return digits + str(-checksum % 10)


def generate_phone_number(rng: random.Random, number_format: int) -> str:
    example = phonenumbers.example_number(rng.choice(_REGIONS))
    example.national_number += rng.randrange(10_000) - example.national_number % 10_000
    return phonenumbers.format_number(example, number_format)


def generate_values(rng: random.Random) -> dict[str, PlantedValue]:
    """Return one value of each kind."""
    name = generate_string(rng, 7, string.ascii_lowercase)
    password, secret = generate_string(rng, 12), generate_string(rng, 32)
    card = generate_card_number(rng, rng.choice(("4", "51", "55", "6011", "62")))
    grouped_card = rng.choice(" -").join(textwrap.wrap(card, 4))
    ipv4 = f"{rng.choice((5, 23, 46, 81, 104, 151, 185, 213))}." + ".".join(str(rng.randrange(256)) for _ in range(3))
    ipv6 = "2a02:" + ":".join(f"{rng.randrange(1 << 16):x}" for _ in range(7))
    formats = phonenumbers.PhoneNumberFormat
    international, national = (generate_phone_number(rng, code) for code in (formats.INTERNATIONAL, formats.NATIONAL))
    token, jwt, key = generate_token(rng, rng.choice(list(TOKEN_FORMATS))), generate_jwt(rng), generate_private_key(rng)
    return {
        "email": PlantedValue(f"{name}{rng.choice(_AT_SIGNS)}{rng.choice(_DOMAINS)}", name),
        "IPv4": PlantedValue(ipv4, ipv4),
        "labeled IPv4": PlantedValue(f"IP address {ipv4}", ipv4),
        "IPv6": PlantedValue(ipv6, ipv6[5:]),
        "international phone": PlantedValue(international, international[-8:]),
        "labeled national phone": PlantedValue(f"Phone: {national}", national[-8:]),
        "grouped card": PlantedValue(grouped_card, grouped_card[5:]),
        "labeled card": PlantedValue(f"card number {card}", card[4:]),
        "provider token": PlantedValue(token, token[-12:]),
        "labeled token": PlantedValue(f'api_key = "{secret}"', secret[-12:]),
        "JWT": PlantedValue(jwt, jwt[-12:]),
        "private key": PlantedValue(rng.choice(("\n", "\\n", " ")).join(key), key[-3]),
        "URL password": PlantedValue(f"postgres://app:{password}@db.internal/main", password),
    }
