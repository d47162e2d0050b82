"""Corpora: loading, validation, splits and cached features."""
