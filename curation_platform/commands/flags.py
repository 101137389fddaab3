"""The settings that a command line gives."""

from argparse import Namespace
from pathlib import Path

from curation_platform.config import Choices, parse_choice, parse_value, read_choices


def setting_layers(arguments: Namespace) -> list[Choices]:
    """Flags win over `--set`, which wins over `--config`."""
    from_file = [read_choices(Path(arguments.config))] if arguments.config else []
    flags: Choices = {
        "graph.path": arguments.graph,
        "targets": arguments.target,
        "tests": arguments.test,
        "tokenizer": arguments.tokenizer,
        "preset": arguments.preset,
        "engine": arguments.engine or (arguments.ray_address and "ray"),
        "ray.address": arguments.ray_address,
        "policy": arguments.policy,
        "proxy.runs": arguments.runs,
        "signals": arguments.signal,
        "skip": arguments.skip,
        "clean.rules": arguments.rules,
        "clean.languages": arguments.languages,
        "budget.keep": arguments.keep,
        "budget.tokens": arguments.tokens and parse_value(arguments.tokens),
    }
    return [*from_file, *map(parse_choice, arguments.set or ()), given(flags)]


def given(flags: Choices) -> Choices:
    """A flag that is left out changes nothing, whereas a setting of None goes back to its default."""
    return {name: value for name, value in flags.items() if value is not None}
