"""Hashes that stay the same across processes, machines and library versions."""

import json
from pathlib import Path
from typing import IO

import xxhash


def hash_bytes(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hash_stream(file)


def hash_stream(file: IO[bytes]) -> str:
    state = xxhash.xxh3_128()
    while block := file.read(1 << 20):
        state.update(block)
    return state.hexdigest()


def digest(*values: object) -> str:
    """A 128-bit name for JSON values."""
    return hash_bytes(json.dumps(values, sort_keys=True, separators=(",", ":")).encode())


def unit_hash(text: str, seed: int) -> float:
    """A number in [0, 1) that is fixed by the text: sampling that no order can change."""
    return (xxhash.xxh3_64_intdigest(text.encode(), seed) >> 11) / 2**53
