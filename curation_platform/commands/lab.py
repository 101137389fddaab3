"""`curate lab`. It builds one experiment, and changes no setting of the home."""

import textwrap
from argparse import Namespace
from pathlib import Path

from pydantic_core import to_json

from curation_platform.config import PRESETS, Choices, parse_choice
from curation_platform.errors import CurationError, NotReady
from curation_platform.home import Home
from curation_platform.lab.findings import Findings
from curation_platform.lab.fitting import Unidentified
from curation_platform.lab.own_runs import read_runs
from curation_platform.lab.scaling import law_of_own_runs
from curation_platform.lab.settings import LabSettings
from curation_platform.report.tables import printable
from curation_platform.store.objects import FolderObjects

_GPU = {name: value for name, value in PRESETS["gpu"].items() if name.startswith("lab.")}
_SIZES: dict[str | None, Choices] = {
    None: {},
    "small": {name: getattr(LabSettings(), name.removeprefix("lab.")) for name in _GPU},
    "gpu": _GPU,
}


def main(arguments: Namespace) -> None:
    if path := getattr(arguments, "runs", None):
        try:
            findings, files = law_of_own_runs(read_runs(Path(path).expanduser())), dict[str, bytes]()
        except Unidentified as refusal:
            raise CurationError(f"{path} cannot identify the law: {refusal}") from refusal
        name, folder = "own-runs", arguments.output or ("." if arguments.format == "table" else None)
    else:
        home = Home.locate(arguments.home)
        findings, files = _run(home, arguments)
        name, folder = arguments.experiment, arguments.output or home.root / "lab"
    written = _write(Path(folder).expanduser(), name, findings, files) if folder else []
    if arguments.format == "json":
        values = {key: one.mean for key, one in findings.numbers.items()}
        intervals = {key: [one.low, one.high] for key, one in findings.numbers.items()}
        whole = values | {"intervals": intervals, "sentences": findings.sentences, "files": written}
        print(to_json(whole, indent=1, ensure_ascii=True, inf_nan_mode="null").decode())
    else:
        print(*(textwrap.fill(printable(one), 110, break_on_hyphens=False) for one in findings.sentences), sep="\n\n")
        print("\nBrackets are 95% intervals.", *map(printable, written), sep="\n")


def _write(folder: Path, name: str, findings: Findings, files: dict[str, bytes]) -> list[str]:
    from curation_platform.report.lab import plots

    files = {f"{name}-{plot}.png": png for plot, png in plots(findings).items()} | files
    for file, data in files.items():
        FolderObjects(folder).put(file, data)
    return [str(folder / file) for file in files]


def _choices(arguments: Namespace) -> Choices:
    given = {name: value for pair in arguments.set for name, value in parse_choice(pair).items()}
    if other := [name for name in given if not name.startswith("lab.") and name != "workers"]:
        raise CurationError(f"--set here takes lab.* and workers; change {other[0]} with `curate run`, or ablate it")
    flags = {
        name: value for name, value in vars(arguments).items() if name.startswith("lab.") and value not in (None, [])
    }
    return _SIZES[arguments.size] | given | flags


def _run(home: Home, arguments: Namespace) -> tuple[Findings, dict[str, bytes]]:
    from curation_platform.commands.building import run_alone
    from curation_platform.commands.turn import turn
    from curation_platform.engine.materialise import plan_of, preflight
    from curation_platform.engine.request import apply_settings
    from curation_platform.operations.publish import publish
    from curation_platform.report.progress import ConsoleProgress
    from curation_platform.resources.locate import open_runtime
    from curation_platform.stages.lab.bench import CutPool, findings_of
    from curation_platform.stages.lab.experiments import EXPERIMENTS
    from curation_platform.stages.lab.synthetic import WIDENED

    stage, choices = EXPERIMENTS[arguments.experiment], _choices(arguments)
    home.started_project()
    with turn(home):
        apply_settings(project := home.project(), [choices])
        runtime = open_runtime(home, project)
        try:
            CutPool.of(plan_of(runtime, stage))
        except NotReady as error:
            raise CurationError(f"{home.root} has no finished mix; `curate run` makes it") from error
        preflight(runtime, stage)
        runtime.tracker.require_server()
        progress = ConsoleProgress([(stage.name, None)], None)
        with progress.live():
            run_alone(runtime, stage.name, progress)
        publish(home, store := runtime.store)
        result = store.head(stage.name)
    assert result
    widened = "".join(store.read(one).write_ndjson() for one in result.shards(WIDENED))
    return findings_of(store, result), {"widened.jsonl": widened.encode()} if widened else {}
