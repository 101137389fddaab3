telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    # A run already spreads its shards over every core.
    max_concurrent_runs: 1
  pools:
    # By run, since a step that is killed would keep its slot.
    granularity: run
    default_limit: 1
# Stages log through Dagster's events. Capturing their output would start extra processes for each run.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
