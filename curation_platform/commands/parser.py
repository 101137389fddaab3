"""The commands and their options."""

import argparse
from typing import NoReturn

from curation_platform.commands.lab_parser import add_lab, add_plan
from curation_platform.errors import CurationError

_FORMATS = ("table", "csv", "json")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CurationError(f"{message} (see `{self.prog} --help`)")


def _add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("settings, which the home remembers").add_argument
    add(
        "--graph",
        metavar="PATH",
        help="Common Crawl's host graph or ranks, or an edge list (default: the input's links)",
    )
    add(
        "--target",
        metavar="PATH",
        action="append",
        help="evaluation text, or benchmarks as in mmlu,arc, to select toward; NAME=PATH scores it apart",
    )
    add("--test", metavar="PATH", action="append", help="evaluation text that is only kept out of the mix")
    add("--rules", choices=("default", "fineweb", "none"), help="cleaning rules")
    add("--languages", metavar="CODES", help="keep only these, as in en,de")
    add("--keep", metavar="SHARE", help="share of each snapshot's clean, distinct tokens (default: 0.3)")
    add("--tokens", metavar="N", help="instead of --keep, one budget for all snapshots, as in 2e9")
    add("--policy", metavar="NAME|FILE", help="a recipe, such as dsir or webgraphmix, or a file (default: search)")
    add("--runs", type=int, metavar="N", help="proxy runs that the search may train (default: 46)")
    add("--tokenizer", metavar="MODEL", help="whose tokens are counted (default: GPT-2's)")
    add(
        "--skip",
        metavar="SIGNAL",
        action="append",
        help="embeddings, diversity, centrality, loss, influence, classifier, search or none",
    )
    add("--signal", metavar="FILE.py:FUNCTION", action="append", help="a signal of your own; or none")
    add("--preset", choices=("demo", "cpu", "gpu", "webgraphmix"), help="a set of settings (default: by the machine)")
    add("--engine", choices=("local", "ray"), help="where tasks run (default: local)")
    add("--ray-address", metavar="HOST:PORT", help="a running cluster's head; implies --engine ray (default: auto)")
    add("--config", metavar="FILE", help="settings in TOML")
    add("--set", metavar="KEY=VALUE", action="append", help="one setting; KEY= restores its default")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="curate", description="Choose the data that language models pretrain on.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, home: str = "$CURATE_HOME, else ./curation-home") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.add_argument("--home", metavar="DIR", help=f"holds results and history (default: {home})")
        return sub

    run = command("run", "turn crawl snapshots into a training mix")
    run.add_argument(
        "inputs", nargs="*", metavar="PATH", help="files, folders, globs, hf:// or s3:// (default: the last run's)"
    )
    run.add_argument(
        "--source",
        metavar="NAME=PATH[:KIND]",
        action="append",
        default=[],
        help="a named source; KIND is web, code, papers, books or synthetic",
    )
    run.add_argument("--snapshot", metavar="NAME", help="put all the files in this snapshot")
    run.add_argument("--until", metavar="ASSET", default="final_mix", help="run only what this asset needs")
    run.add_argument("--search-again", action="store_true", help="repeat the policy search on all snapshots")
    trial = run.add_mutually_exclusive_group()
    trial.add_argument("--estimate", action="store_true", help="only predict each stage's time, disk and memory")
    trial.add_argument("--sample", type=float, metavar="SHARE", help="try it on this share, in a home of its own")
    _add_settings(run)

    status = command("status", "show snapshots against stages, and why any is stale")
    status.add_argument("--format", choices=_FORMATS, default="table")
    command("backfill", "add new snapshots, and build all that is missing or stale; go round any that fails")

    explain = command("explain", "say why a document is in or out")
    explain.add_argument("document", metavar="DOC_ID|URL", help="or the first 8 characters of a doc_id, or a source_id")
    explain.add_argument("--format", choices=("table", "json"), default="table")

    select = command("select", "cut the mix again by another policy, threshold or budget")
    select.add_argument("--dry-run", action="store_true", help="only show what would enter and leave")
    select.add_argument("--loss-band", metavar="LOW,HIGH", help="percentiles, in place of the policy's")
    select.add_argument("--min-vote", type=float, metavar="SHARE", help="in place of the policy's")
    select.add_argument("--format", choices=_FORMATS, default="table", help="csv and json list every document")
    _add_settings(select)

    mixes = command("mixes", "list the mixes that this home has made, or print one's lock file")
    mixes.add_argument("mix", nargs="?", metavar="ID")
    mixes.add_argument("--format", choices=_FORMATS, default="table")

    diff = command("diff", "show what entered and left between two mixes, and why")
    diff.add_argument("old", nargs="?", metavar="OLD", help="a mix's id (default: the last before the new one)")
    diff.add_argument("new", nargs="?", metavar="NEW", help="default: the current mix")
    diff.add_argument("--format", choices=_FORMATS, default="table", help="csv and json list every document")

    report = command("report", "write the report, as one HTML file that works offline")
    report.add_argument("--output", metavar="FILE", default="curation-report.html", help="default: %(default)s")

    remove = command("remove", "keep pages or domains, and their duplicates, out of every later mix and export")
    remove.add_argument("addresses", nargs="*", metavar="URL|DOMAIN", help="with none, lists the removals")
    how = remove.add_mutually_exclusive_group()
    how.add_argument("--purge", action="store_true", help="also erase their stored text, for good")
    how.add_argument("--undo", action="store_true", help="let them in again")

    gc = command("gc", "show what nothing refers to, and free it")
    gc.add_argument("--drop", nargs="+", default=[], metavar="ID", help="mixes that need not be exported again")
    gc.add_argument("--yes", action="store_true", help="do not ask")

    verify = command("verify", "check every stored file; the next run rebuilds what is missing or damaged")
    verify.add_argument("--repair", action="store_true", help="rebuild it now")

    evaluate = command("evaluate", "test the mix against random, DSIR and its reverse, on text that chose nothing")
    evaluate.add_argument("--arm", metavar="NAME|FILE", action="append", help="one more policy to test; or none")
    evaluate.add_argument("--seeds", type=int, metavar="N", help="runs of each arm (default: 5)")
    _add_settings(evaluate)

    add_lab(command("lab", "run an experiment on the corpus: scaling, ablation, duplication and others"))
    add_plan(command("plan", "split a budget across the stages, and say whether data or selection is the better buy"))

    policy = command("policy", "print a policy as a file to edit and pin")
    policy.add_argument("name", nargs="?", metavar="NAME|ID", help="a preset, or a policy_id (default: the mix's)")

    log = command("log", "record a model that you trained on a mix, so that `--policy best:NAME` can choose")
    log.add_argument("study", metavar="NAME", help="shared by runs that differ only in policy and seed")
    result = log.add_mutually_exclusive_group(required=True)
    result.add_argument("--loss", type=float, help="lower is better; nan if it diverged")
    result.add_argument("--lm-eval", metavar="PATH", help="lm-evaluation-harness's results file, or its folder")
    log.add_argument("--policy", metavar="NAME|FILE", help="that chose its data (default: the mix's)")
    log.add_argument("--seed", type=int, default=0, help="a later run of one policy and seed replaces the earlier")

    export = command("export", "write the mix, shuffled, for a trainer; the home does not remember these options")
    add = export.add_argument
    add("folder", metavar="DIR", help="a folder, or s3://; only the shards that changed are rewritten")
    add("--mix", metavar="ID", help="an earlier mix, with the seed and tokenizer that the home had then")
    add("--format", help="parquet (the default), jsonl, megatron, nanogpt, olmo or datatrove")
    add("--tokenizer", metavar="MODEL", help="a hub name or folder (default: the home's); the budget stays as it is")
    add("--eos-token", metavar="TOKEN", help="the special token after each document (default: the tokenizer's)")
    add("--bos", action=argparse.BooleanOptionalAction, help="keep what the tokenizer puts before a text (the default)")
    add("--seed", metavar="N", help="of the shuffle (default: the home's)")
    add("--shard-tokens", metavar="N", help="the mean shard has at most this many (default: 5e7)")

    sql = command("sql", "query the tables")
    sql.add_argument("query", help='DuckDB SQL; "show tables" lists the tables')
    sql.add_argument("--format", choices=_FORMATS, default="table")

    ui = command("ui", "serve Dagster, MLflow and the report on localhost until Ctrl-C")
    ui.add_argument("--port", type=int, default=3000, help="Dagster's port (default: 3000)")
    ui.add_argument("--mlflow-port", type=int, default=5001, metavar="PORT", help="MLflow's (default: 5001)")
    ui.add_argument("--report-port", type=int, metavar="PORT", help="the report's (default: 3001, or a free one)")
    ui.add_argument("--backfills", action="store_true", help="start the schedule that builds whatever is due")

    fetch = command("fetch", "download part of a Common Crawl crawl, or a host graph", home="not used here")
    fetch.add_argument("crawl", nargs="?", metavar="CRAWL", help="as in CC-MAIN-2024-10")
    fetch.add_argument("--files", type=int, default=1, metavar="N", help="the crawl's first N files (default: 1)")
    fetch.add_argument("--kind", choices=("wet", "warc", "wat"), default="wet", help="text, pages or links")
    fetch.add_argument("--graph", metavar="RELEASE", help="as in cc-main-2025-oct-nov-dec")
    fetch.add_argument("--ranks", action="store_true", help="with --graph: only its file of ready-made ranks")
    fetch.add_argument("--output", metavar="DIR", help="default: ./crawl, or ./graphs")
    fetch.add_argument(
        "--from",
        dest="base",
        metavar="URL",
        default="https://data.commoncrawl.org",
        help="or s3://commoncrawl, or a mirror",
    )

    command("demo", "run every stage on the installed packages' documentation", home="./curation-demo")
    _add_settings(command("recalibrate", "fit the reference models again on today's corpus, and rescore"))
    forget = command("forget", "take snapshots out of the tables and of the next mix")
    forget.add_argument("snapshots", nargs="+", metavar="SNAPSHOT")
    return parser
