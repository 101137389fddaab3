"""The manual's commands, as a reader types them, with tiny models and a Common Crawl on loopback."""

import gzip
import json
import shlex
import shutil
from itertools import product
from pathlib import Path

import pytest
from conftest import ENCODER, ROOT, TINY
from corpus import article, pages, write_lines, write_target
from manual import PAGES, examples
from servers import http_server

from curation_platform.cli import main
from curation_platform.commands.parser import build_parser
from curation_platform.ingest import common_crawl

CRAWL, RELEASE = "CC-MAIN-2024-10", "cc-main-2025-oct-nov-dec"
LAB = "lab = { width = 32, layers = 1, context = 32, tokens = 1280, seeds = 2, grid_seeds = 1, documents = 8 }"
# These need a cluster, or hours. test_s3, test_ray and test_compose run the first page's.
ONLY_PARSED = "clusters", "benchmarks", "results", "sizing"
LEFT_TO_TEST_LAB = [["lab", "scaling"], ["lab", "duplication", "--compute", "1e15"]]  # Grids of 30 runs.
# Each tuple is followed on a copy of the home that the first crawl leaves.
READINGS = (
    ("README", "export", "lineage"),
    ("selection", "evaluation", "operations"),
    ("lab",),
    ("extending", "inputs"),
)


def lines(name):
    blocks = "".join(examples(name, "sh")).replace("\\\n", "")
    return [shlex.split(part, comments=True) for line in blocks.splitlines() for part in line.split(" && ")]


def commands(name):
    """Each `curate` command's arguments, and the file that its output is sent to."""
    for words in lines(name):
        if start := next((at for at, word in enumerate(words, 1) if word in ("curate", "clusters/slurm.sh")), 0):
            yield (words[start:-2], words[-1]) if ">" in words else (words[start:], None)


def wet(rows):
    head = "WARC/1.0\r\nWARC-Type: conversion\r\nContent-Type: text/plain\r\n"
    record = head + "WARC-Target-URI: {url}\r\nContent-Length: {size}\r\n\r\n{text}\r\n\r\n"
    return "".join(record.format(**row, size=len(row["text"])) for row in rows)


@pytest.fixture
def site():
    named = [{"url": f"https://example.{end}/page", "text": article(end, "wanted")} for end in ("org", "net")]
    files = {f"{CRAWL}/0.warc.wet.gz": wet(pages(0, 320) + named), f"{CRAWL}/1.warc.wet.gz": wet(pages(320, 5))}
    files |= {
        common_crawl.crawl_listing(CRAWL, "wet"): "\n".join(files),
        common_crawl.graph_listing(RELEASE, "vertices"): "vertices.txt.gz",
        common_crawl.graph_listing(RELEASE, "edges"): "edges.txt.gz",
        "vertices.txt.gz": "".join(f"{n}\texample.site{n}\n" for n in range(40)),
        "edges.txt.gz": "".join(f"{n}\t{n + 1}\n" for n in range(39)),
        common_crawl.graph_ranks(RELEASE): "#harmonicc_pos\t#harmonicc_val\t#pr_pos\t#pr_val\t#host_rev\n"
        "1\t2.0\t1\t0.5\texample.site0\n",
    }
    with http_server(lambda request: (200, {}, gzip.compress(files[request.path[1:]].encode()))) as url:
        yield url


def write_what_the_reader_has(model):
    fewer = TINY.replace("runs=11", "runs=6").replace("seeds = 3, ladder = 4", "seeds = 2, ladder = 0, tokens = 2000")
    Path("tiny.toml").write_text(fewer.replace(ENCODER, str(model)) + LAB)
    write_target(Path("evals/target.jsonl"))
    for first, name in enumerate(("stack/a.jsonl", "shelf/a.jsonl", "textbook.jsonl"), 4):
        write_lines(Path(name), pages(100 * first, 40))
    write_lines(Path("pairs.csv"), ["text,translation", *(f"{article(n)[:80]},{article(n)[:70]}" for n in range(8))])
    sizes = product((1e7, 1e8, 1e9), (1e9, 1e10, 1e11))
    runs = (f"{size},{tokens},{1.7 + 400 / size**0.34 + 410 / tokens**0.28}" for size, tokens in sizes)
    write_lines(Path("runs.csv"), ["params,tokens,loss", *runs])
    write_lines(Path("results/results.json"), [{"results": {"arc_easy": {"acc,none": 0.4}}}])
    Path("signals.py").write_text(examples("extending", "python")[1])


def test_the_commands_run(tmp_path, monkeypatch, capsys, site, data):
    monkeypatch.chdir(tmp_path)
    write_what_the_reader_has(data / "model")
    added = {"fetch": ["--from", site]}

    def follow(name):
        for words, file in commands(name):
            if words[0] != "ui" and words not in LEFT_TO_TEST_LAB:  # `ui` serves until Ctrl-C, in test_operations.
                words = ["evals/" if word == "mmlu,arc" else word for word in words]
                code, said = main(words + added.get(words[0], [])), capsys.readouterr()
                assert code == 0 and said.out + said.err, f"{name}: curate {shlex.join(words)}\n{said.err}"
                if file:
                    Path(file).write_text(said.out)

    with monkeypatch.context() as patch:
        patch.setitem(added, "run", ["--config", "tiny.toml"])
        follow("first-crawl")
    assert json.loads(Path("out/export.json").read_text())["format"] == "megatron" and Path("report.html").exists()
    (query,) = examples("export", "sql")
    assert main(["sql", query.replace("00004", "00001").replace("123456", "1234")]) == 0
    assert capsys.readouterr().out.count("https://") == 1
    for names in READINGS:
        monkeypatch.setenv("CURATE_HOME", shutil.copytree("curation-home", f"home-{names[0]}", symlinks=True))
        for name in names:
            follow(name)


def test_every_command_is_run_or_at_least_parses():
    followed = {"first-crawl", *ONLY_PARSED, *(name for names in READINGS for name in names)}
    assert {name for name in PAGES if lines(name)} <= followed
    makefile, benchmarks = ((ROOT / name).read_text() for name in ("Makefile", "benchmarks/run.py"))
    for name in PAGES:
        for words, _ in commands(name):
            build_parser().parse_args(words)
        for program, first, *rest in (words for words in lines(name) if words[0] in ("make", "python")):
            assert f"\n{first}:" in makefile if program == "make" else (ROOT / first).exists()
            only = (one for word in rest if word.startswith("ONLY=") for one in word.removeprefix("ONLY=").split())
            assert all(f'"{one}": (' in benchmarks for one in only)
