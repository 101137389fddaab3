"""Runs a stage: fingerprints it, spreads its shards over workers and commits the result."""
