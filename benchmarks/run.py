"""Time the product beside its peers, check that their answers agree, and print one table.

python benchmarks/run.py [NAME…] --input crawl/ [--target evals/] [--graph hosts/]
"""

import argparse
import hashlib
import json
import os
import pkgutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import HERE, Given, Row, Skipped

# As in the workers, and for the peer too. Libraries read these when a process starts.
ONE_CORE = {
    "OMP_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
BENCHMARKS = {
    "job": ("job:as_given", {}),
    "tenfold": ("job:ten_times", {}),
    "warc": ("reading_and_cleaning:warc", ONE_CORE),
    "jsonl": ("reading_and_cleaning:jsonl", ONE_CORE),
    "rules": ("reading_and_cleaning:rules", ONE_CORE),
    "default-rules": ("default_rules:measure_default_rules", ONE_CORE),
    "contamination": ("contamination:measure_decontamination", ONE_CORE),
    "limits": ("limits:read_oversized_records", {}),
    "masking": ("masking:measure_masking", ONE_CORE),
    "minhash": ("duplicates:minhash", {}),
    "static": ("duplicates:static", {}),
    "embeddings": ("encoders:embeddings", {}),
    "loss": ("scores:loss", ONE_CORE),
    "influence": ("scores:influence", ONE_CORE),
    "dsir": ("scores:dsir", ONE_CORE),
    "trainer": ("trainer:beside_llama", ONE_CORE),
    "centrality": ("centrality:beside_peers", {}),
    "gpu": ("gpu:on_cuda", {}),
    "export": ("export:beside_the_tokenizer", {}),
    "small": ("commands:on_a_hundred", {}),
    "shapes": ("commands:on_awkward_shapes", {}),
    "operating": ("operating:on_a_million", {}),
    "big-file": ("scale:big_file", {}),
    "million": ("duplicates:million", {}),
    "hosts": ("scale:hosts", {}),
    "growth": ("scale:growth", {}),
    "demo": ("whole_job:demo", {}),
    "whole": ("whole_job:with_every_signal", {}),
}
PATHS = {
    "target": "evaluation text",
    "graph": "a host graph",
    "links": "a real graph: Parquet with two columns of node numbers",
    "truth": "JSON lines with the url and the true main text of the input's WARC pages",
}


def parse() -> argparse.Namespace:
    def path(name: str) -> Path:
        return Path(name).absolute()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument("--input", type=path, required=True, help="a crawl, as `curate run` takes it")
    for name, meaning in PATHS.items():
        parser.add_argument(f"--{name}", type=path, help=meaning)
    parser.add_argument("--peers", type=path, default=HERE.parent / ".peers/bin/python", help="the peers' Python")
    parser.add_argument("--work", type=path, default=".bench", help="holds the inputs that are made, and results")
    parser.add_argument("--json", type=path, default="bench.json")
    parser.add_argument("--reuse-peers", action="store_true", help="do not time a peer twice on the same work")
    parser.add_argument("--only-this", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
    if not arguments.input.exists():
        parser.error(f"{arguments.input} does not exist")
    return arguments


def kept_folder(arguments: argparse.Namespace) -> Path:
    """Another input, or a change to this one, gets another folder."""
    files = sorted(path for path in (arguments.input, *arguments.input.rglob("*")) if path.is_file())
    state = repr([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files])
    folder = arguments.work / hashlib.sha256(state.encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def run_one(arguments: argparse.Namespace, name: str, kept: Path) -> None:
    paths = {name: getattr(arguments, name) for name in ("input", "peers", *PATHS)}
    with TemporaryDirectory(dir=arguments.work) as scratch:
        given = Given(**paths, kept=kept, scratch=Path(scratch), reuse_peers=arguments.reuse_peers)
        try:
            result = {"rows": [asdict(row) for row in pkgutil.resolve_name(BENCHMARKS[name][0])(given)]}
        except Skipped as reason:
            result = {"rows": [], "skipped": str(reason)}
    (kept / f"result-{name}.json").write_text(json.dumps(result))


def cells(name: str, row: Row) -> list[str]:
    def shown(value: float | None, unit: str) -> str:
        return "" if value is None else f"{value:,.0f}{unit}" if value >= 100 else f"{value:.3g}{unit}"

    targets = shown(row.times, "×"), shown(row.within_seconds, " s"), shown(row.within_gb, " GB")
    return [
        name,
        row.work,
        ", ".join(filter(None, (shown(row.seconds, " s"), shown(row.peak_gb, " GB")))),
        row.peer and f"{row.peer}: {shown(row.peer_seconds, ' s')}",
        shown(row.ratio, "×"),
        ", ".join(filter(None, targets)) + ("" if row.met else " **missed**"),
        row.agreement + ("" if row.agrees else " **disagrees**"),
    ]


def main() -> int:
    arguments = parse()
    kept = kept_folder(arguments)
    if arguments.only_this:
        run_one(arguments, arguments.only_this, kept)
        return 0
    results = {}
    for name in arguments.names or BENCHMARKS:
        print(f"Running {name}", file=sys.stderr)
        command = [*sys.orig_argv, "--only-this", name]
        failed = subprocess.run(command, env=os.environ | BENCHMARKS[name][1], stdout=sys.stderr).returncode
        results[name] = (
            {"rows": [], "failed": True} if failed else json.loads((kept / f"result-{name}.json").read_text())
        )
    rows = [(name, Row(**row)) for name, result in results.items() for row in result["rows"]]
    header = ["Name", "Work", "Ours", "Peer", "Speed", "Target", "Agreement"]
    for line in (header, ["---"] * len(header), *(cells(name, row) for name, row in rows)):
        print("|", " | ".join(line), "|")
    not_run = {name: result.get("skipped", "failed") for name, result in results.items() if not result["rows"]}
    for name, reason in not_run.items():
        print(f"\n{name}: {reason}")
    table = [{"name": name, **asdict(row), "ratio": row.ratio, "met": row.met} for name, row in rows]
    arguments.json.write_text(json.dumps({"rows": table, "not_run": not_run}, indent=1))
    return int("failed" in not_run.values() or not all(row.agrees for _, row in rows))


if __name__ == "__main__":
    sys.exit(main())
