"""Run a test again in namespaces of its own: loopback is its only network, and its processes end with it.

Ray probes cloud metadata addresses whatever its settings, and fixed ports and mounts must not be the machine's.
"""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

_UNSHARE = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
# The shell is process 1, and reaps the orphans.
_WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]
_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])


@cache
def _is_possible():
    trial = [*_UNSHARE, *_WITH_LOOPBACK, "true"]
    return shutil.which("unshare") and not subprocess.run(trial, env={"PATH": _PATH}, capture_output=True).returncode


def isolated(test):
    """Outside, the test only prepares the `light` home, and so the models: inside there is no hub."""
    if "TEST_COMMON" in os.environ:
        return test

    def outside(request, common, tmp_path):
        if not _is_possible():
            pytest.skip("needs Linux namespaces, with unshare and ip")
        request.getfixturevalue("light")
        from huggingface_hub.constants import HF_HOME

        (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
        own = {
            "HF_HOME": HF_HOME,
            "HF_HUB_OFFLINE": "1",
            "HOME": str(tmp_path),
            "PATH": _PATH,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_worker_niceness": "0",  # Beside other tests, its workers would starve.
            "TEST_COMMON": str(common),
        }
        kept = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        again = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inside"]
        command = [*_UNSHARE, *_WITH_LOOPBACK, *again, f"{request.path}::{test.__name__}"]
        assert subprocess.run(command, env=kept | own, timeout=900).returncode == 0

    return outside
