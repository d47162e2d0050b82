"""Listening tests: the rating page, its responses and their analysis. Imports no torch."""
