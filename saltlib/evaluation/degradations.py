"""Known degradations of a waveform, for checking that a metric responds to them."""

import numpy as np
import soxr

from saltlib.audio import SAMPLE_RATE


def add_noise(samples: np.ndarray) -> np.ndarray:
    """Return `samples` with white noise at 10 dB SNR."""
    noise = np.random.default_rng(0).normal(0, samples.std() * 10 ** (-10 / 20), len(samples))
    return np.clip(samples + noise, -1, 1)


def apply_low_pass(samples: np.ndarray) -> np.ndarray:
    """Return `samples` without frequencies above 1.5 kHz."""
    return soxr.resample(soxr.resample(samples, SAMPLE_RATE, 3000), 3000, SAMPLE_RATE)


def lower_pitch(samples: np.ndarray) -> np.ndarray:
    """Return `samples` slowed down, which lowers F0 and the formants by 25%."""
    return soxr.resample(samples, SAMPLE_RATE, SAMPLE_RATE / 0.75)


DEGRADATIONS = {  # label: (file name prefix, function)
    "noise at 10 dB SNR": ("noisy", add_noise),
    "nothing above 1.5 kHz": ("muffled", apply_low_pass),
    "voice 25% deeper": ("deepened", lower_pitch),
}
