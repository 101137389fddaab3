from curation_platform.assets.stage_asset import stage_asset
from curation_platform.stages import host_graph as stage

host_graph = stage_asset(stage.host_graph, "ingest", {"parquet"})
