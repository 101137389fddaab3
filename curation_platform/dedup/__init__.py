"""Exact, MinHash and semantic duplicates."""
