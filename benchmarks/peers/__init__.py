"""The peers' halves of the benchmarks. They run in the environment of `peers.txt`."""
