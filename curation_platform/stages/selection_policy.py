import json
import math
from functools import partial
from pathlib import Path

import polars as pl

from curation_platform.config import OWN_BEST, read_policy
from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.errors import CurationError
from curation_platform.ingest.formats import LINK_SUFFIXES, get_format_suffix
from curation_platform.proxy.candidates import TARGETED
from curation_platform.proxy.effects import fit_effects
from curation_platform.proxy.evidence import Standing, Trial, best_of_own, diverged, standings, winner
from curation_platform.selection.policy import RANDOM, Policy, prior
from curation_platform.stages.bundles import LINKS
from curation_platform.stages.ensemble_scores import ensemble_scores, score_digests, signal_names
from curation_platform.stages.proxy_runs import proxy_runs
from curation_platform.store.manifest import Manifest, Output
from curation_platform.store.tables import POLICIES, SIGNAL_EFFECTS

_NEED_A_TARGET = set(TARGETED) - {"quality"}


def _check_pinned(plan: Plan) -> None:
    plan.runtime.tracker.require_server()
    if (name := plan.settings.policy).startswith(OWN_BEST):
        if not plan.runtime.tracker.own_runs(study := name.removeprefix(OWN_BEST)):
            raise CurationError(f"no run is logged as {study}; add some with `curate log`")
    elif name != "search":
        signals = read_policy(name, []).signals
        if (targeted := signals & _NEED_A_TARGET) and not plan.settings.targets:
            raise CurationError(f"the policy {name} ranks by {min(targeted)}, which needs --target")
        if "centrality" in signals and not plan.settings.graph.path and not _may_have_links(plan):
            raise CurationError(f"the policy {name} ranks by centrality, which needs --graph, or WARC or WAT input")


def _may_have_links(plan: Plan) -> bool:
    if any(head.shards(LINKS.name) for head in plan.store.heads("raw_documents")):
        return True
    files = (
        file for source in plan.runtime.project.latest for own in plan.runtime.find(source).values() for file in own
    )
    return any(get_format_suffix(file.path.name) in LINK_SUFFIXES for file in files)


def applicable_policy(name: str, signals: list[str], remedy: str = "") -> Policy:
    policy = read_policy(name, signals)
    if missing := policy.signals - set(signals):
        there = ", ".join(signals) or "none"
        raise CurationError(f"the policy {name} needs the signal {min(missing)}, and this home has {there}{remedy}")
    return policy


@stage(version=2, partitioned=False, preflight=_check_pinned, readable_from=2)
def selection_policy(plan: Plan) -> Planned:
    """A pinned policy, or the one that MLflow's runs support: the prior, unless beaten by more than seed noise."""
    search, tracker, name = plan.input(proxy_runs), plan.runtime.tracker, plan.settings.policy
    scores = [plan.input(ensemble_scores, snapshot) for snapshot in plan.completed(ensemble_scores)]
    signals, pinned = signal_names(scores), None
    logged = list(tracker.trials(search.facts["evidence"]).values()) if search.facts else []
    if name.startswith(OWN_BEST):
        current = score_digests(scores).items()
        own = [run for run in tracker.own_runs(name.removeprefix(OWN_BEST)) if json.loads(run.data).items() <= current]
        logged = [run.trial for run in own if (run.measured_by, run.data) == (own[-1].measured_by, own[-1].data)]
    elif name != "search":
        name, pinned = Path(name).name, applicable_policy(name, signals, "; or go back with --policy search")
    # Only the latest run of a policy and seed counts. Run ids are left out, since they change no choice.
    latest = {(trial.policy.id, trial.seed): trial for trial in logged if trial.policy.signals <= set(signals)}
    trials = [latest[key] for key in sorted(latest)]
    return partial(_build, search=search, signals=signals, trials=trials, name=name, pinned=pinned)


def _build(
    step: Step, *, search: Manifest, signals: list[str], trials: list[Trial], name: str, pinned: Policy | None
) -> Output:
    default, is_own = prior(signals), name.startswith(OWN_BEST)
    default = RANDOM if default.id in diverged(trials) else default
    rows = standings(trials, default)
    chosen, why = (pinned, f"pinned: {name}") if pinned else _choose(rows, trials, default, search, name)
    profiles = {} if is_own else search.facts.get("profiles", {})
    fitted = [
        trial
        for trial in trials
        if trial.policy.id in profiles and trial.seed == search.facts["first_seed"] and math.isfinite(trial.dev_bpb)
    ]
    effects, predicted, spearman, error = fit_effects(
        [profiles[one.policy.id] for one in fitted], [one.dev_bpb for one in fitted]
    )
    predictions = {trial.policy.id: value for trial, value in zip(fitted, predicted, strict=False)}
    roles = {RANDOM.id: "random", prior(signals).id: "prior"}
    listed = [
        {
            **row._asdict(),
            "policy_id": row.policy.id,
            "role": "own" if is_own else roles.get(row.policy.id, "finalist" if row.runs > 1 else "candidate"),
            "description": row.policy.describe(),
            "chosen": row.policy == chosen,
            "predicted_bpb": predictions.get(row.policy.id),
            "policy": row.policy.model_dump_json(exclude_defaults=True),
        }
        for row in rows
    ]
    frames = [
        (POLICIES, pl.DataFrame(listed, POLICIES.columns)),
        (SIGNAL_EFFECTS, pl.DataFrame(list(effects.items()), SIGNAL_EFFECTS.columns, orient="row")),
    ]
    return Output(
        tables={table.name: [step.store.write(table, "", frame)] for table, frame in frames},
        rows_in=len(trials),
        rows_out=1,
        summary=f"{chosen.describe()} ({why})",
        facts={
            "policy": chosen.model_dump(mode="json"),
            "pinned": pinned is not None,
            "held_out_spearman": spearman,
            "held_out_error": error,
            "fitted_runs": len(fitted),
        },
    )


def _choose(
    rows: list[Standing], trials: list[Trial], default: Policy, search: Manifest, name: str
) -> tuple[Policy, str]:
    if name.startswith(OWN_BEST):
        study = name.removeprefix(OWN_BEST)
        if not rows:
            raise CurationError(
                f"no run of {study} can choose: each failed, or the data has changed since; "
                "log new runs, or pin a policy with --policy"
            )
        policy, lead = best_of_own(rows, trials)
        return policy, f"the best of {len(rows)} in your runs {study}; {lead}"
    baseline = "random" if default == RANDOM else "the prior"
    if (chosen := winner(rows, default)) != default:
        return chosen, f"it beat {baseline} by more than seed noise"
    if trials:
        return chosen, f"{baseline}; no candidate beat it by more than seed noise"
    return chosen, f"the prior; {'MLflow has no usable run' if search.facts else 'the search was ' + search.summary}"
