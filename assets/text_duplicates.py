from curation_platform.assets.quality_signals import quality_signals
from curation_platform.assets.stage_asset import stage_asset
from curation_platform.stages import text_duplicates as stage

text_duplicates = stage_asset(
    stage.text_duplicates,
    "clean",
    {"duckdb"},
    needs_every_snapshot_of=[quality_signals],
    histograms=["similarity"],
)
