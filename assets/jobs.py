"""The job of all the assets, and the order in which a backfill takes them."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

import dagster as dg

from curation_platform.errors import CurationError

LAB = "lab"  # The group of the experiments, which each have a job of their own.
curate = dg.define_asset_job(
    "curate",
    dg.AssetSelection.all() - dg.AssetSelection.groups(LAB),
    description="From crawl snapshots to a training mix.",
)


class Wave(NamedTuple):
    """Assets that one Dagster run can build: one run a snapshot if they are partitioned."""

    assets: list[str]
    partitioned: bool


def waves(specs: list[dg.AssetSpec], until: str) -> list[Wave]:
    """What `until` needs. A wave ends wherever an asset has to wait for every snapshot."""
    by_name = {spec.key.to_user_string(): spec for spec in specs}
    if until not in by_name:
        raise CurationError(f"unknown asset {until}; the assets are {', '.join(by_name)}")
    found: dict[tuple[int, bool], list[str]] = defaultdict(list)

    @cache
    def place(name: str) -> tuple[int, bool]:
        partitioned = by_name[name].partitions_def is not None
        depth = 0
        for dependency in by_name[name].deps:
            its_depth, its_partitioned = place(dependency.asset_key.to_user_string())
            waits = its_partitioned != partitioned or dependency.partition_mapping is not None
            depth = max(depth, its_depth + waits)
        found[depth, partitioned].append(name)
        return depth, partitioned

    place(until)
    # At one depth, snapshots go first: the workers still hold the model of the wave before.
    order = sorted(found, key=lambda key: (key[0], not key[1]))
    return [Wave(found[depth, partitioned], partitioned) for depth, partitioned in order]
