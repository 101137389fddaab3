"""Python's cycle collector, for processes that are ours."""

import gc


def collect_less() -> None:
    """Dagster and PyTorch make millions of lasting objects as they load, which the default scans again and again."""
    gc.set_threshold(100_000)
