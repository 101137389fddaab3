"""Measures of a document's text, and the rules that judge them."""
