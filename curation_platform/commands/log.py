"""`curate log`."""

import json
import math
from argparse import Namespace

from curation_platform.config import OWN_BEST
from curation_platform.engine.request import policy_name
from curation_platform.engine.tracking import OwnRun
from curation_platform.errors import CurationError
from curation_platform.home import Home
from curation_platform.ingest.discovery import to_absolute_path
from curation_platform.ingest.lm_eval import Results, read_results
from curation_platform.proxy.evidence import Trial
from curation_platform.report.tables import format_table, printable
from curation_platform.resources.locate import open_runtime
from curation_platform.selection.policy import Policy
from curation_platform.selection.settings import Budget, Mix
from curation_platform.stages.ensemble_scores import score_digests, signal_names
from curation_platform.stages.selection_policy import applicable_policy


def main(arguments: Namespace) -> None:
    home, study = Home.locate(arguments.home), arguments.study
    runtime = open_runtime(home)
    store, tracker = runtime.store, runtime.tracker
    if (chosen := store.head("selection_policy")) is None or (cut := store.head("budget")) is None:
        raise CurationError("the home has no mix yet; finish `curate run` first")
    scores = [found for name in cut.facts["snapshots"] if (found := store.head("ensemble_scores", name))]
    policy = Policy(**chosen.facts["policy"])
    if arguments.policy:
        policy = applicable_policy(policy_name(arguments.policy), signal_names(scores))
    results = (
        read_results(to_absolute_path(arguments.lm_eval)) if arguments.lm_eval else Results(arguments.loss, {}, [])
    )
    limit, mix = Budget(**cut.arguments["limit"]), Mix(**cut.arguments["mix"]).model_dump(exclude_defaults=True)
    size = f"--tokens {limit.tokens}" if limit.tokens else f"--keep {limit.keep}"
    measured_by = f"{', '.join(results.metrics) or '--loss'} at {size}" + f" with {mix}" * bool(mix)
    run = OwnRun(Trial(policy, arguments.seed, results.loss), measured_by, json.dumps(score_digests(scores)))
    earlier = [other for other in tracker.own_runs(study) if other.data == run.data]
    if earlier and earlier[-1].measured_by != measured_by:
        raise CurationError(
            f"the runs of {study} were measured by {earlier[-1].measured_by[-200:]}, and this one by "
            f"{measured_by[-200:]}; log it under another name"
        )
    tracker.log_own(study, run, results.metrics)
    latest = {(trial.policy.id, trial.seed): trial for trial, _, _ in (*earlier, run)}
    rows = [
        (*key, one.dev_bpb if math.isfinite(one.dev_bpb) else "failed", one.policy.describe())
        for key, one in latest.items()
    ]
    print(format_table(("policy", "seed", "loss", ""), rows))
    if results.metrics:
        print(printable(f"Counted: {', '.join(results.metrics)}. Left out: {', '.join(results.ignored) or 'none'}."))
    print(printable(f"`curate run --policy {OWN_BEST}{study}` selects by the best of these."))
