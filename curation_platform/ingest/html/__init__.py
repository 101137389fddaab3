"""Conversion of an HTML document to plain text: rendering into blocks, then selection of the main content."""
