"""Synthetic audio for listening tests: each system is a sine tone."""

import numpy as np

from saltlib.audio import SAMPLE_RATE

SYSTEM_FREQUENCIES = {"salt-n": 300, "<script>자소": 1500}  # each system's "speech" is a tone


def create_tone(hertz, level, seconds=1.0):
    return level * np.sin(2 * np.pi * hertz * np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE)
