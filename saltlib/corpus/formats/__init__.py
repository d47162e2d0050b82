"""Parsers for the file layouts of published corpora."""
