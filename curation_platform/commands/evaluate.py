"""`curate evaluate`."""

from argparse import Namespace

from curation_platform.commands.flags import given, setting_layers
from curation_platform.commands.run import run
from curation_platform.engine.request import apply_inputs
from curation_platform.home import Home


def main(arguments: Namespace) -> None:
    home = Home.locate(arguments.home)
    home.started_project()
    flags = {"evaluation.arms": arguments.arm, "evaluation.seeds": arguments.seeds}
    run(home, [*setting_layers(arguments), given(flags)], apply_inputs, until="evaluation")
