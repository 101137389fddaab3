"""`curate select`."""

from argparse import Namespace

from curation_platform.api import open_home
from curation_platform.commands.diff import print_difference
from curation_platform.commands.flags import given, setting_layers
from curation_platform.commands.run import run
from curation_platform.config import Choices
from curation_platform.errors import CurationError
from curation_platform.home import Home
from curation_platform.selection.policy_file import to_toml
from curation_platform.store.objects import FolderObjects

_BUDGETS = {"budget.keep", "budget.tokens"}


def main(arguments: Namespace) -> None:
    home, layers = Home.locate(arguments.home), setting_layers(arguments)
    band = arguments.loss_band and arguments.loss_band.split(",")
    limits, choices = given({"loss_band": band, "min_vote": arguments.min_vote}), _merged(layers)
    if arguments.dry_run:
        print_difference(open_home(home.root).dry_run(choices, **limits), arguments.format)
        return
    if arguments.format != "table":
        raise CurationError("--format is for --dry-run")
    if limits:
        policy = open_home(home.root).policy(choices, **limits)
        FolderObjects(home.root).put(name := f"policies/{policy.id}.toml", to_toml(policy).encode())
        layers.append({"policy": str(home.root / name)})
    home.started_project()
    run(home, layers, lambda project: None)


def _merged(layers: list[Choices]) -> Choices:
    """A later layer's share replaces an earlier one's number of tokens, and the other way round."""
    choices: Choices = {}
    for layer in layers:
        if given(layer).keys() & _BUDGETS:
            choices = {name: value for name, value in choices.items() if name not in _BUDGETS}
        choices |= layer
    return choices
