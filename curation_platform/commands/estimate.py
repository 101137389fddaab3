"""`curate run --estimate`."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from curation_platform.assets.jobs import waves
from curation_platform.engine.request import apply_settings
from curation_platform.errors import CurationError
from curation_platform.home import ENGINE_VARIABLE, Home, Project
from curation_platform.ingest.discovery import list_files
from curation_platform.operations.estimate import DOCUMENTS, Rehearsal, rehearsal_choices
from curation_platform.operations.survey import survey_inputs
from curation_platform.report.progress import duration
from curation_platform.report.tables import format_table
from curation_platform.repository import SPECS
from curation_platform.resources.compute import ComputeResource
from curation_platform.resources.locate import open_runtime
from curation_platform.stages.pipeline import ON_REQUEST, TO_THE_MIX

_MOST_WORKERS = 4  # A few hundred documents keep no more busy.
_MOST_GRAPH_BYTES = 20e6


def print_estimate(project: Project, until: str) -> None:
    if until in (stage.name for stage in ON_REQUEST):
        raise CurationError("--estimate covers the stages up to final_mix")
    real = project.settings
    needed = {name for wave in waves(SPECS, until) for name in wave.assets}
    workers = ComputeResource().pool(real).workers
    with TemporaryDirectory() as folder:
        found = survey_inputs(project, DOCUMENTS)
        print(f"About {found.documents:,} documents. Rehearsing on {DOCUMENTS}.", file=sys.stderr)
        graph = sum(file.stat()[0] for file in list_files(real.graph.path)) if real.graph.path else 0
        choices = rehearsal_choices(real, found.documents) | {"workers": min(workers, _MOST_WORKERS)}
        choices |= {name: None for name in project.choices if name.startswith("input.")}
        if graph > _MOST_GRAPH_BYTES:
            choices |= {"graph.path": None, "graph.measure": None, "policy": "search"}
        trial = Project(choices=dict(project.choices), downloads=project.downloads)
        apply_settings(trial, [choices])
        os.environ.pop(ENGINE_VARIABLE, None)  # A cluster's nodes would not see this folder.
        runtime = open_runtime(Home(Path(folder, "home")), trial, ComputeResource().pool(trial.settings))
        with Console(file=sys.stderr).status("") as line:
            rehearsal = Rehearsal(runtime, real, found, workers, line.update)
            costs = list(rehearsal.costs([stage for stage in TO_THE_MIX if stage.name in needed]))
    _, seconds, disk, memory = zip(*costs, strict=True)
    rows = [
        (name, duration(time), round(size / 1e6, 1), round(peak / 1e9, 1))
        for name, time, size, peak in (*costs, ("total", sum(seconds), sum(disk), max(memory)))
    ]
    print(format_table(("stage", "time", "disk, MB", "memory, GB"), rows))
    print(f"For a new home, with {workers} workers and the models downloaded.")
    if graph > _MOST_GRAPH_BYTES:
        print(f"The graph's {graph / 1e9:.2f} GB are left out, since no sample shows its cost.")
