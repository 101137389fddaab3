"""Resolve a model's revision and the precision once, so that later runs need no network and agree."""

from functools import partial
from pathlib import Path

from curation_platform.engine.stage import Plan
from curation_platform.engine.worker import Worker
from curation_platform.errors import CurationError
from curation_platform.hashing import digest
from curation_platform.models.hardware import Hardware, Precision, devices, fastest_precision
from curation_platform.models.hub import Pretrained, latest_revision
from curation_platform.stages.files import hash_files


def pretrained(plan: Plan, name: str) -> Pretrained:
    if not Path(name).is_dir():
        return Pretrained(name, plan.run(f"finding {name}", partial(_revision, name=name)))
    paths = sorted(path for path in Path(name).rglob("*") if path.suffix in (".json", ".safetensors", ".txt"))
    files = hash_files(plan, [(path.name, path) for path in paths])
    return Pretrained(name, digest([file.content for file in files]))


def device_of(plan: Plan) -> str:
    # A cluster is asked for its GPUs when a task needs one.
    if (device := plan.settings.device) != "cpu" and plan.settings.engine == "local" and device not in devices():
        raise CurationError(f"device is {device}, and PyTorch finds no such GPU; use --preset cpu, or set device")
    return device


def hardware(plan: Plan, with_int8: bool = False) -> Hardware:
    device, precision = device_of(plan), plan.settings.precision
    if precision != "auto":
        return Hardware(device, precision)
    fastest = plan.run("probing the processor", partial(_precision, device=device))
    return Hardware(device, fastest if with_int8 or fastest != "int8" else "fp32")


def _revision(worker: Worker, *, name: str) -> str:
    return latest_revision(name)


def _precision(worker: Worker, *, device: str) -> Precision:
    """Named by the device alone, so that a stage keeps its first answer."""
    return fastest_precision(device, with_int8=True)
