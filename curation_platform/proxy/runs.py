"""The records of training runs."""

from typing import NamedTuple

from curation_platform.models.recipe import Recipe
from curation_platform.selection.policy import Policy

Curve = list[tuple[int, float]]  # Tokens seen, and the mean training loss in nats.

RANDOM_CLEAN, SELECTED = "random_clean", "selected"
BUILT_IN_ARMS = ("random", RANDOM_CLEAN, "dsir", SELECTED, "reversed")


class ProxyRun(NamedTuple):
    role: str
    policy: Policy
    seed: int
    dev_bpb: float | None  # None if training diverged, or had too little text.
    tasks: dict[str, float]
    curve: Curve
    started: float  # Seconds since the epoch.
    finished: float

    @property
    def key(self) -> str:
        """Within one search."""
        return f"{self.policy.id}/{self.seed}"


class ReferenceRun(NamedTuple):
    recipe: Recipe
    fold: int
    weights: str  # Their key in the store.
    parameters: int
    curve: Curve
    started: float
    finished: float


class TaskResult(NamedTuple):
    bits: float
    bytes: int
    questions: int | None = None
    accuracy: float | None = None
    chance: float | None = None


class ArmRun(NamedTuple):
    arm: str
    seed: int
    tokens: int
    parameters: int
    target_bpb: float | None  # None if training diverged.
    off_target_bpb: float | None
    tasks: dict[str, TaskResult]
    curve: Curve
    started: float
    finished: float
