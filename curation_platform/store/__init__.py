"""Immutable shards, the manifests that name them, and the DuckDB catalogue over both."""
