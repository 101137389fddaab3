"""Experiments on a corpus: the laws that are fitted, and the ways of training that are compared."""
