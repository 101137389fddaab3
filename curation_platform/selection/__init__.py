"""Policies, and the cut that fits one to a token budget."""
