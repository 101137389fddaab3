"""All settings, from a preset, a TOML file and `key=value` pairs."""

import difflib
import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field, ValidationError

from curation_platform.clean.rules import CleanSettings
from curation_platform.dedup.settings import DedupSettings, DiversitySettings, EmbeddingSettings
from curation_platform.errors import CurationError, first_line
from curation_platform.export.settings import ExportSettings
from curation_platform.graph.settings import GraphSettings
from curation_platform.ingest.benchmarks import BENCHMARKS, benchmark_urls
from curation_platform.ingest.decoding import open_text
from curation_platform.ingest.fields import InputSettings
from curation_platform.lab.settings import LabSettings
from curation_platform.proxy.settings import EvaluationSettings, ProxySettings
from curation_platform.scoring.settings import CalibrationSettings, ClassifierSettings, ScoringSettings
from curation_platform.section import Section
from curation_platform.selection import presets
from curation_platform.selection.policy import Policy
from curation_platform.selection.settings import Budget, Mix

Choices = dict[str, Any]  # Settings by dotted name, as in {"dedup.jaccard": 0.8}.
_SERVER = r"^https?://[^@]+$"  # With no password, since a home's settings are no secret.


class StoreSettings(Section):
    url: str | None = Field(default=None, pattern=r"^s3://[^/]+")
    endpoint: str | None = Field(default=None, pattern=_SERVER)


class RaySettings(Section):
    # Ray reads "local" as a request to start a cluster.
    address: str = Field(default="auto", pattern=r"^(auto|[\w.\[\]:-]+:\d+)$")


class MlflowSettings(Section):
    url: str | None = Field(default=None, pattern=_SERVER)
    browser_url: str | None = Field(default=None, pattern=_SERVER)


class WatchSettings(Section):
    cron: str = Field(default="*/5 * * * *", pattern=r"^(@(hourly|daily|weekly|monthly)|([\d*/,-]+ ){4}[\d*/,-]+)$")
    quiet_seconds: int = Field(default=60, ge=0)


class Settings(Section):
    preset: Literal["demo", "cpu", "gpu", "webgraphmix"] = "cpu"
    seed: int = Field(default=0, ge=0, lt=2**32)
    targets: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    signals: tuple[str, ...] = ()
    tokenizer: str = "openai-community/gpt2"
    skip: tuple[Literal["embeddings", "diversity", "centrality", "loss", "influence", "classifier", "search"], ...] = ()
    device: Literal["cpu", "cuda", "mps"] = "cpu"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    workers: int | None = Field(default=None, ge=1)
    engine: Literal["local", "ray"] = "local"
    ray: RaySettings = RaySettings()
    store: StoreSettings = StoreSettings()
    mlflow: MlflowSettings = MlflowSettings()
    input: InputSettings = InputSettings()
    clean: CleanSettings = CleanSettings()
    dedup: DedupSettings = DedupSettings()
    embeddings: EmbeddingSettings = EmbeddingSettings()
    diversity: DiversitySettings = DiversitySettings()
    graph: GraphSettings = GraphSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    scoring: ScoringSettings = ScoringSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    proxy: ProxySettings = ProxySettings()
    policy: str = "search"  # Or a preset, a file, or `OWN_BEST` and a name.
    budget: Budget = Budget()
    mix: Mix = Mix()
    evaluation: EvaluationSettings = EvaluationSettings()
    lab: LabSettings = LabSettings()
    export: ExportSettings = ExportSettings()
    watch: WatchSettings = WatchSettings()

    @property
    def needs_calibration(self) -> bool:
        users = {"loss", "influence", "classifier", "search"} if self.targets else {"loss"}
        users |= {"classifier"} if self.classifier.sources else set()
        return bool(users - set(self.skip) or self.tests or self.signals)

    def evaluation_locations(self) -> Iterator[EvaluationLocation]:
        targets = [(*named_target(one), False) for one in self.targets]
        for name, given, is_test in (*targets, *((None, one, True) for one in self.tests)):
            if given not in BENCHMARKS:
                yield EvaluationLocation(name, given, given, is_test)
                continue
            for official_test in (False, True):
                for url in benchmark_urls(given, official_test):
                    yield EvaluationLocation(name, given, url, is_test or official_test)


class EvaluationLocation(NamedTuple):
    target: str | None  # The name that the user gave it.
    given: str
    location: str  # A path or URL.
    is_test: bool


def named_target(entry: str) -> tuple[str | None, str]:
    """`NAME=PATH`, or a bare path."""
    match = re.fullmatch(r"([\w-]+)=(.+)", entry)
    return (match[1], match[2]) if match else (None, entry)


LISTS = (
    "targets",
    "tests",
    "signals",
    "skip",
    "clean.languages",
    "clean.block",
    "clean.allow",
    "scoring.models",
    "classifier.curated",
    "evaluation.arms",
    "lab.models",
    "lab.options",
)
OWN_BEST = "best:"  # A policy named so is the best of the runs that a user logged under the name that follows.

PRESETS: dict[str, Choices] = {
    "cpu": {},
    "demo": {
        "embeddings.model": "sentence-transformers/all-MiniLM-L6-v2",
        "calibration.width": 64,
        "calibration.tokens": 400_000,
        "calibration.voter_share": 0.25,
        "calibration.vocabulary": 2048,
        "scoring.windows": 2,
        "scoring.curvature_tokens": 30_000,
        "scoring.target_tokens": 60_000,
        "proxy.tokens": 150_000,
        "proxy.runs": 20,
        "proxy.seeds": 3,
        "proxy.candidates": 4,
        "proxy.dev_tokens": 30_000,
    },
    "gpu": {
        "device": "cuda",
        "scoring.models": ["HuggingFaceTB/SmolLM2-135M", "EleutherAI/pythia-160m", "openai-community/gpt2"],
        "scoring.context": 1024,
        "scoring.distil_above": 20_000_000,
        "calibration.width": 512,
        "calibration.layers": 8,
        "calibration.context": 512,
        "calibration.tokens": 100_000_000,
        "calibration.documents": 200_000,
        "calibration.vocabulary": 16_384,
        "scoring.windows": "all",
        "scoring.curvature_tokens": 2_000_000,
        "scoring.target_tokens": 2_000_000,
        "proxy.width": 256,
        "proxy.layers": 4,
        "proxy.context": 512,
        "proxy.tokens": 20_000_000,
        "proxy.runs": 80,
        "proxy.candidates": 16,
        "lab.width": 256,
        "lab.layers": 4,
        "lab.context": 512,
        "lab.tokens": 20_000_000,
        "lab.documents": 200,
    },
    "webgraphmix": {
        "policy": "webgraphmix",
        "graph.source_share": 0.1,
        "graph.stability": 1,
        "skip": ["embeddings", "influence", "loss"],
    },
}
# Settings whose last part the user names, as in mix.weights.source.code.
_OPEN_ENDED = re.compile(r"(clean\.limits|evaluation\.capabilities|mix\.balance|mix\.(?:weights|quotas)\.[^.]+)\.(.+)")


def build_settings(choices: Choices) -> Settings:
    """The preset's values, under the user's."""
    names = setting_names()
    tree: dict[str, Any] = {}
    implied = {"dedup.rule": "semdedup"} if choices.get("policy") == "semdedup" else {}
    for name, value in (PRESETS.get(str(choices.get("preset")), {}) | implied | choices).items():
        *sections, leaf = name.split(".")
        if open_ended := _OPEN_ENDED.fullmatch(name):
            sections, leaf = open_ended[1].split("."), open_ended[2]
        elif name not in names:
            close = [known for known in names if known.endswith(f".{leaf}")] or difflib.get_close_matches(name, names)
            raise CurationError(f"unknown setting {name}" + (f"; did you mean {close[0]}?" if close else ""))
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[leaf] = value
    return _validated(Settings, tree, "setting ")


def read_policy(name: str, signals: list[str]) -> Policy:
    """A preset by its name, or a TOML file."""
    if name in presets.NAMES:
        return presets.preset(name, signals)
    if not Path(name).is_file():
        raise CurationError(f"the policy {name} is no file, nor one of {', '.join(presets.NAMES)}")
    return _validated(Policy, _read_toml(Path(name)), f"{name}: ")


def changed_policy(policy: Policy, parts: dict[str, Any]) -> Policy:
    return _validated(Policy, policy.model_dump() | parts, "the policy's ")


def _validated[S: Section](kind: type[S], tree: dict[str, Any], where: str) -> S:
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        faults = [(".".join(_path_in(tree, one["loc"])), one["msg"]) for one in error.errors()]
        name = faults[0][0]
        # A setting that takes a number or a word has a fault for each.
        first, *others = dict.fromkeys(said.removeprefix("Value error, ") for at, said in faults if at == name)
        said = ", or ".join([first, *(one.removeprefix("Input should be ") for one in others)])
        raise CurationError(f"{where}{name}{': ' * bool(name)}{said}") from error


def _path_in(tree: Any, location: tuple[str | int, ...]) -> Iterator[str]:
    """The parts of a fault's location that the user wrote. The rest name pydantic's types."""
    for part in location:
        if isinstance(tree, dict) and part in tree:
            yield str(part)
            tree = tree[part]


@cache
def setting_names() -> tuple[str, ...]:
    """Those of single values. An open-ended one is an empty table by default, and so has none."""
    return tuple(flatten(Settings().model_dump()))


def read_choices(path: Path) -> Choices:
    return flatten(_read_toml(path))


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return tomllib.loads(open_text(file, None).read())
    except (OSError, ValueError) as error:
        raise CurationError(f"cannot read the settings in {path}: {first_line(error)}") from error


def parse_choice(pair: str) -> Choices:
    """`key=value`. `key=` goes back to the preset's value."""
    name, equals, text = (part.strip() for part in pair.partition("="))
    if not equals:
        raise CurationError(f"--set takes key=value, not {pair}")
    return flatten({name: parse_value(text)})


def parse_value(text: str) -> Any:
    """TOML, or bare text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text or None


def flatten(tree: dict[str, Any], prefix: str = "") -> Choices:
    flat: Choices = {}
    for name, value in tree.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat
