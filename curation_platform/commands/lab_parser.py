"""The options of `curate lab` and `curate plan`. Where one is a setting, `dest` is its name."""

import argparse


def add_lab(lab: argparse.ArgumentParser) -> None:
    experiments = lab.add_subparsers(dest="experiment", required=True, metavar="EXPERIMENT")

    def experiment(name: str, summary: str) -> argparse.ArgumentParser:
        sub = experiments.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add = sub.add_argument
        add("--home", metavar="DIR", default=argparse.SUPPRESS, help="a home with a finished mix")
        add("--size", choices=("small", "gpu"), help="default: gpu with that preset, else small")
        add("--seeds", dest="lab.seeds", type=int, metavar="N", help="of each paired comparison (default: 5)")
        add("--set", metavar="lab.KEY=VALUE", action="append", default=[], help="the home does not remember it")
        add("--format", choices=("table", "json"), default="table")
        add("--output", metavar="DIR", help="for the plots (default: lab/ in the home)")
        return sub

    add = experiment("scaling", "fit loss to model size, tokens and selection").add_argument
    add("--runs", metavar="FILE", help="fit your own runs instead: a CSV with params, tokens and loss")

    add = experiment("ablate", "measure what another value of a setting does to the mix").add_argument
    add("lab.ablate", nargs="+", metavar="SETTING[=VALUE]", help="each is tried on its own")

    add = experiment("duplication", "train on finite pools, and predict what repetition costs").add_argument
    add("--compute", dest="lab.compute", type=float, metavar="FLOPS", help="to predict at (default: the mix's)")

    add = experiment("alignment", "compare the gradients of texts and their transforms").add_argument
    add("--parallel", dest="lab.parallel", metavar="FILE", help="texts with their translations")
    add("--model", dest="lab.models", action="append", metavar="NAME[@REVISION]", help="a pretrained model, too")

    add = experiment("synthetic", "compare a synthetic source with natural text, and measure collapse").add_argument
    add("--source", dest="lab.source", metavar="NAME", help="default: the home's one synthetic source")
    add("--generations", dest="lab.generations", type=int, metavar="N", help="default: 3")
    add("--widen", dest="lab.generator", metavar="MODEL", help="write more documents with this model")

    add = experiment("trainer", "measure trainer options against plain training").add_argument
    add("lab.options", nargs="*", metavar="OPTION", help="curriculum, self-choice, rarity or gradient-diversity")


def add_plan(plan: argparse.ArgumentParser) -> None:
    add = plan.add_argument
    add("--gpu-hours", required=True, metavar="H", help="for curation and training together")
    add("--params", required=True, metavar="N", help="of the model to train, as in 1.4e9 or 1.4B")
    add("--tflops", default="400", metavar="T", help="that a GPU sustains in training (default: 400)")
    add("--preset", action="store_true", help="split by the preset, even if the home has measurements")
    add("--format", choices=("table", "json"), default="table")
