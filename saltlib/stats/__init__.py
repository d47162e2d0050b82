"""Confidence intervals and hypothesis tests over sentences, seeds and listeners. Imports no torch."""
