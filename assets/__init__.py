"""Dagster assets, checks, jobs and sensors. The work itself is in `curation_platform.stages`."""
