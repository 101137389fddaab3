"""Scores that compare documents: influence and percentiles."""
