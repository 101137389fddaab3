"""The assets, jobs, schedule, sensor and resources of one home."""

import os

import dagster as dg

from curation_platform import assets
from curation_platform.assets.jobs import curate
from curation_platform.assets.lab import LAB_JOBS
from curation_platform.assets.schedules import backfill_schedule
from curation_platform.assets.sensors import home_snapshots
from curation_platform.home import Home
from curation_platform.resources.caller import Caller
from curation_platform.resources.compute import ComputeResource
from curation_platform.resources.launchpad import launchpad
from curation_platform.resources.mlflow import MlflowResource
from curation_platform.resources.store import StoreResource

ASSETS = [one for one in dg.load_assets_from_package_module(assets) if isinstance(one, dg.AssetsDefinition)]
SPECS = [spec for one in ASSETS for spec in one.specs]


def definitions(home: Home, caller: Caller | None = None) -> dg.Definitions:
    return dg.Definitions(
        assets=ASSETS,
        jobs=[curate, *LAB_JOBS.values()],
        schedules=[backfill_schedule(home, running=os.environ.get("CURATE_BACKFILLS") == "1")],
        sensors=[home_snapshots],
        resources={
            "store": StoreResource(home=str(home.root)),
            "mlflow": MlflowResource(folder=str(home.mlflow)),
            "compute": ComputeResource(),
            "settings": launchpad,
            "caller": caller or Caller(),
        },
        # A step costs 0.1 s in this process, and 5 s or more in one of its own.
        executor=dg.in_process_executor,
    )
