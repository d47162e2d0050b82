"""Objective evaluation of audio: ASR, error rates, predicted MOS and speaker similarity."""
