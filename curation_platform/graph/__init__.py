"""Centrality of hosts in a link graph."""
