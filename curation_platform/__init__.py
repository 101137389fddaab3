"""Choose the data that language models pretrain on."""

import os

# These libraries read their switch on import, so it is set before any of them loads.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
