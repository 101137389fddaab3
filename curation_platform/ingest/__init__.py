"""Readers that turn files into documents, or into the reason that a record is none."""
