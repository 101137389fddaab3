"""Dagster resources: the store, in a folder or on S3, with its DuckDB catalogue; MLflow; and compute."""
