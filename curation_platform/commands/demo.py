"""`curate demo`."""

import shlex
import shutil
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from curation_platform.commands.demo_corpus import write_corpus
from curation_platform.commands.run import run
from curation_platform.engine.request import apply_inputs
from curation_platform.errors import CurationError
from curation_platform.home import Home


def main(arguments: Namespace) -> None:
    # Never CURATE_HOME: the demo's calibration would be pinned for the user's own data.
    home = Home.locate(arguments.home or "curation-demo")
    corpus = home.root / "demo-corpus"
    if not corpus.exists():
        if home.project().latest:
            raise CurationError(f"{home.root} holds other data; give the demo a new --home")
        print("Collecting the documentation of the installed Python packages", file=sys.stderr)
        home.root.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=home.root) as folder:
            write_corpus(Path(folder, corpus.name))
            Path(folder, corpus.name).rename(corpus)
    settings = {"preset": "demo", "graph.path": str(corpus / "hosts"), "targets": str(corpus / "target")}
    run(home, [settings], partial(apply_inputs, paths=[str(corpus / "crawl")]))
    option = f"--home {shlex.quote(arguments.home or home.root.name)}"
    curate = "curate" if shutil.which("curate") else shlex.quote(str(Path(sys.executable).with_name("curate")))
    print(f"\nNext    {curate} ui {option}")
    print(f"        {curate} report {option}")
    print(f'        {curate} sql {option} "select reason, count(*) from decisions group by all"')
