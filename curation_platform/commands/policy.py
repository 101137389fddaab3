"""`curate policy`."""

from argparse import Namespace

from curation_platform.errors import CurationError
from curation_platform.home import Home
from curation_platform.report.search import search_findings
from curation_platform.report.tables import printable
from curation_platform.resources.locate import open_store
from curation_platform.selection import presets
from curation_platform.selection.policy import Policy
from curation_platform.selection.policy_file import to_toml
from curation_platform.store.tables import POLICIES


def main(arguments: Namespace) -> None:
    home, name = Home.locate(arguments.home), arguments.name
    store = open_store(home, home.started_project().settings.store)
    if name in presets.NAMES:
        signals = [signal.name for head in store.heads("ensemble_scores") for signal in head.signals]
        policy, notes = presets.preset(name, signals), [f"The preset {name}"]
    elif (chosen := store.head("selection_policy")) is None:
        raise CurationError("the home has no policy yet; finish `curate run` first")
    elif name is None:
        policy, notes = Policy(**chosen.facts["policy"]), [chosen.summary, *search_findings(store, chosen)]
    else:
        rows = [row for shard in chosen.shards(POLICIES.name) for row in store.read(shard).to_dicts()]
        if len(found := [row for row in rows if row["policy_id"].startswith(name) and "policy" in row]) != 1:
            raise CurationError(
                f"{name} is not one policy_id of the table policies, nor one of {', '.join(presets.NAMES)}"
            )
        policy, notes = Policy.model_validate_json(found[0]["policy"]), [found[0]["description"]]
    for note in (*notes, "Save this, edit it, and pin it with `curate run --policy FILE`."):
        print(f"# {printable(note)}")
    print(f"\n{to_toml(policy)}", end="")
