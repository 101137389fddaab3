"""Training runs in MLflow. Runs that may be compared share an `evidence` tag, and a parent run."""

import json
import math
import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

from curation_platform.clean.masking import mask_metadata
from curation_platform.engine.mlflow_database import Entry, MlflowDatabase
from curation_platform.hashing import digest
from curation_platform.lab.findings import Findings, LabRun
from curation_platform.proxy.evidence import Trial
from curation_platform.proxy.runs import ArmRun, ProxyRun, ReferenceRun
from curation_platform.selection.policy import Policy
from curation_platform.store.objects import FolderObjects

if TYPE_CHECKING:
    from mlflow.entities import Run

EXPERIMENT, EVALUATIONS, OWN_RUNS, _REFERENCES = "proxy-search", "evaluation", "own-runs", "reference-models"
_TRIAL_CACHE = "trial-cache.json"
# Tags and parameters that are read back to identify a run. They hold digests and names that the user chose.
_IDENTITY_FIELDS = ("evidence", "parent_of", "trial", "policy", "study", "measured_by", "data")
_NOTE, _PARENT = "mlflow.note.content", "mlflow.parentRunId"


class OwnRun(NamedTuple):
    """A model that the user trained on a policy's mix."""

    trial: Trial
    measured_by: str  # Runs compare only if this is the same.
    data: str  # JSON: each snapshot that the mix drew on, with a digest of its scores.


class Tracker(MlflowDatabase):
    def require_server(self) -> None:
        """Connect to the server, if there is one, so that a mistyped URL fails before any training."""
        if self._server:
            self.experiment_id(EXPERIMENT)

    def log(self, evidence: str, runs: list[ProxyRun], trainer: dict[str, object], dagster_run: str) -> None:
        if cached := self._read_trial_cache(self._get_cache_key(evidence)):
            logged = {(Policy(**policy).id, seed) for _, policy, seed, _ in cached["trials"]}
            if all((run.policy.id, run.seed) in logged for run in runs):
                return
        entries = {
            run.key: Entry(
                f"{run.role} {run.policy.id[:6]} seed {run.seed}",
                {"role": run.role},
                _get_policy_params(run.policy, run.seed) | trainer,
                {"dev_bpb": run.dev_bpb} | {f"dev_bpb/{task}": loss for task, loss in run.tasks.items()},
                run.curve,
                run.started,
                run.finished,
            )
            for run in runs
        }
        self._log_family(EXPERIMENT, evidence, entries, dagster_run)

    def log_evaluation(self, name: str, runs: list[ArmRun], trainer: dict[str, object], dagster_run: str) -> None:
        entries = {
            f"{run.arm}/{run.tokens}/{run.seed}/{run.target_bpb}": Entry(
                f"{run.arm} seed {run.seed}",
                {"arm": run.arm},
                trainer | {"seed": run.seed, "tokens": run.tokens},
                {"target_bpb": run.target_bpb, "off_target_bpb": run.off_target_bpb}
                | {f"test_bpb/{task}": result.bits / result.bytes for task, result in run.tasks.items()}
                | {f"accuracy/{task}": result.accuracy for task, result in run.tasks.items() if result.questions},
                run.curve,
                run.started,
                run.finished,
            )
            for run in runs
        }
        self._log_family(EVALUATIONS, name, entries, dagster_run)

    def log_lab(self, experiment: str, name: str, runs: Mapping[str, LabRun], dagster_run: str) -> None:
        entries = {
            trial: Entry(
                f"{run.arm} seed {run.seed}",
                {"arm": run.arm},
                {"seed": run.seed, "parameters": run.parameters, "tokens": run.tokens},
                {"held_out_bpb": None, **run.losses, **run.measures},
                run.curve,
                run.started,
                run.finished,
            )
            for trial, run in runs.items()
        }
        self._log_family(experiment, name, entries, dagster_run)

    def log_findings(self, experiment: str, name: str, findings: Findings, dagster_run: str) -> None:
        summary = " ".join(findings.sentences)
        numbers = {key: number.mean for key, number in findings.numbers.items()}
        entry = Entry("findings", {"findings": mask_metadata(summary)[:5000]}, {}, numbers, [], now := time.time(), now)
        self._log_family(experiment, name, {digest(summary): entry}, dagster_run)

    def log_references(self, runs: list[ReferenceRun], dagster_run: str) -> None:
        for run in runs:
            params = asdict(run.recipe) | {"fold": run.fold, "parameters": run.parameters, "weights": run.weights}
            name, tags = f"{run.recipe.architecture} fold {run.fold}", self._get_dagster_tags(dagster_run)
            self._create(_REFERENCES, Entry(name, tags, params, {}, run.curve, run.started, run.finished))

    def log_own(self, study: str, run: OwnRun, metrics: Mapping[str, float]) -> None:
        (policy, seed, loss), now = run.trial, time.time()
        tags = {"study": study, "measured_by": run.measured_by, "data": run.data}
        name, params = f"{study} {policy.id[:6]} seed {seed}", _get_policy_params(policy, seed)
        self._create(OWN_RUNS, Entry(name, tags, params, {**metrics, "loss": loss}, [], now, now))

    def own_runs(self, study: str) -> list[OwnRun]:
        """Oldest first."""
        return [
            OwnRun(trial, run.data.tags.get("measured_by", ""), run.data.tags.get("data", ""))
            for run in self._search(OWN_RUNS, "")
            if run.data.tags.get("study") == study and (trial := _parse_trial(run, "loss"))
        ]

    def trials(self, evidence: str) -> dict[str, Trial]:
        """By MLflow run id, oldest first: the runs on this data, trainer and dev text. A failed one's loss is NaN."""
        rows = self._load_trials(evidence)["trials"]
        return {run_id: Trial(Policy(**policy), seed, loss) for run_id, policy, seed, loss in rows}

    def trial_url(self, evidence: str, run_id: str) -> str:
        return self._run_url(self._load_trials(evidence)["experiment"], run_id)

    def _load_trials(self, evidence: str) -> dict[str, Any]:
        if (cached := self._read_trial_cache(cache_key := self._get_cache_key(evidence))) is None:
            runs = self._search(EXPERIMENT, f"tags.evidence = '{evidence}'")
            trials = {run.info.run_id: trial for run in runs if (trial := _parse_trial(run, "dev_bpb"))}
            rows = [(key, policy.model_dump(mode="json"), seed, loss) for key, (policy, seed, loss) in trials.items()]
            cached = {"key": cache_key, "experiment": self.experiment_id(EXPERIMENT), "trials": rows}
            FolderObjects(self._folder).put(_TRIAL_CACHE, json.dumps(cached).encode())
        return cached

    def _get_cache_key(self, evidence: str) -> str:
        stats = (path.stat() for path in self._folder.glob("mlflow.db*"))
        return digest(evidence, self._server, sorted((stat.st_size, stat.st_mtime_ns) for stat in stats))

    def _read_trial_cache(self, cache_key: str) -> dict[str, Any] | None:
        """Importing MLflow takes seconds, so the last query's result is reused while its database is unchanged."""
        cached: dict[str, Any] = json.loads(FolderObjects(self._folder).get(_TRIAL_CACHE) or "{}")
        return cached if not self._server and cached.get("key") == cache_key else None

    def best_elsewhere(self, evidence: str) -> Policy | None:
        """The best policy of the latest other search. This one can try it, but not count its runs."""
        others = self._search(EXPERIMENT, f"tags.evidence != '{evidence}' and tags.role != ''")
        trials = self.trials(others[-1].data.tags["evidence"]).values() if others else ()
        finished = [trial for trial in trials if math.isfinite(trial.dev_bpb)]
        return min(finished, key=lambda trial: trial.dev_bpb).policy if finished else None

    def url(self, experiment: str, evidence: str) -> str | None:
        """The parent run's page, as `curate ui` serves it."""
        parent = self._find_parent(experiment, evidence)
        return self._run_url(self.experiment_id(experiment), parent) if parent else None

    def _create(self, experiment: str, entry: Entry) -> str:
        """Every run is created here, with its strings masked: MLflow's history is permanent."""
        params = {key: str(value) for key, value in entry.params.items()}
        name, tags, masked_params, metrics = mask_metadata([entry.name, entry.tags, params, entry.metrics])
        for masked, original in ((tags, entry.tags), (masked_params, params)):
            masked |= {key: original[key] for key in _IDENTITY_FIELDS if key in original}
        return super()._create(experiment, entry._replace(name=name, tags=tags, params=masked_params, metrics=metrics))

    def _get_dagster_tags(self, run_id: str) -> dict[str, str]:
        page = f"http://127.0.0.1:{self._ports.dagster}/runs/{run_id}"
        return {"dagster_run_id": run_id, _NOTE: f"[Dagster run]({page})"}

    def _find_parent(self, experiment: str, evidence: str) -> str | None:
        return next((run.info.run_id for run in self._search(experiment, f"tags.parent_of = '{evidence}'")), None)

    def _log_family(self, experiment: str, evidence: str, entries: dict[str, Entry], dagster_run: str) -> None:
        """Log the `entries` that MLflow lacks. A run that a user deleted or edited is not logged again."""
        from mlflow.entities import Dataset, DatasetInput

        logged = self._search(experiment, f"tags.evidence = '{evidence}'", deleted_too=True)
        known = {run.data.tags.get("trial") for run in logged if run.info.status != "RUNNING"}
        if not (pending := {trial: entry for trial, entry in entries.items() if trial not in known}):
            return
        origin, started = self._get_dagster_tags(dagster_run), min(entry.started for entry in pending.values())
        parent = self._find_parent(experiment, evidence) or self._create(
            experiment,
            Entry(f"{experiment} {evidence[:6]}", origin | {"parent_of": evidence}, {}, {}, [], started, started),
        )
        for trial, entry in pending.items():
            tags = {**entry.tags, **origin, "evidence": evidence, "trial": trial, _PARENT: parent}
            run_id = self._create(experiment, entry._replace(tags=tags))
            with self._reaching():
                self._client.log_inputs(run_id, [DatasetInput(Dataset("pool", evidence, "code", "{}"))])
        with self._reaching():
            self._client.set_terminated(
                parent, "FINISHED", int(1000 * max(entry.finished for entry in pending.values()))
            )


def _get_policy_params(policy: Policy, seed: int) -> dict[str, object]:
    weights = {f"weight.{signal}": weight for signal, weight in policy.weights.items()}
    text = policy.model_dump_json(exclude_defaults=True)
    return {"policy": text, "description": policy.describe(), "seed": seed, **weights}


def _parse_trial(run: Run, metric: str) -> Trial | None:
    """Return None if `run` is unfinished, or lacks a valid policy, a seed or `metric`."""
    if run.info.status not in ("FINISHED", "FAILED"):
        return None
    try:
        policy, seed = Policy.model_validate_json(run.data.params["policy"]), int(run.data.params["seed"])
        return Trial(policy, seed, run.data.metrics[metric] if run.info.status == "FINISHED" else math.nan)
    except KeyError, ValueError:
        return None
