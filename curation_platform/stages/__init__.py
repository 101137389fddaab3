"""One module a stage: what it depends on, and how it turns shards into shards."""
