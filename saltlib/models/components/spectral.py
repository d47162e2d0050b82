"""F0 tracking and harmonic templates in the log mel domain. NumPy only.

A small model that regresses mels averages over F0, which blurs the harmonics and sounds hoarse. So the
models predict a smooth envelope, the F0, and how deeply that F0's harmonic comb modulates each band.
"""

import math
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter
from threadpoolctl import threadpool_limits

from saltlib.audio import FFT_SIZE, SAMPLE_RATE, get_mel_filters

MEL_FLOOR = math.log(0.01)  # lower log magnitudes are treated as silence
PITCH_GRID = np.geomspace(70, 560, 289)  # Hz, 96 steps per octave
_RESOLVED_BANDS = 50  # up to about 2.3 kHz; higher bands are too wide to resolve harmonics
_VOICING_THRESHOLD = 0.5  # minimum correlation with a comb


@cache
def get_harmonic_combs() -> np.ndarray:
    """Return the (pitches, bands) ripple that each F0 of PITCH_GRID adds to a log mel."""
    bins = np.arange(FFT_SIZE // 2 + 1)
    spacing = PITCH_GRID[:, None] * FFT_SIZE / SAMPLE_RATE
    distance = bins - spacing * np.maximum(np.round(bins / spacing), 1)
    peaks = np.exp(-0.5 * (distance / 0.9) ** 2) + 0.04  # the Hann window's main lobe, over a noise floor
    filters = get_mel_filters()
    with threadpool_limits(1):  # the result is cached, so it must not depend on the first caller's threads
        bands = peaks @ filters
    return np.log(bands / filters.sum(axis=0) / peaks.mean(axis=1, keepdims=True)).astype(np.float32)


def track_pitch(mel: np.ndarray) -> np.ndarray:
    """Return each frame's F0 as a fractional index into PITCH_GRID, interpolated over unvoiced frames."""
    correlation = gaussian_filter1d(_extract_ripple(mel) @ _get_comb_ripples().T, 0.7, axis=0)
    voiced_frames = np.flatnonzero(correlation.max(axis=1) > _VOICING_THRESHOLD)
    if not len(voiced_frames):
        return np.full(len(mel), len(PITCH_GRID) / 2, np.float32)
    voiced_pitch = median_filter(correlation.argmax(axis=1)[voiced_frames], 5, mode="nearest")
    return np.interp(np.arange(len(mel)), voiced_frames, voiced_pitch).astype(np.float32)


def compute_harmonicity(mel: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """Return each frame's correlation with the harmonic comb of its `pitch`."""
    return (_extract_ripple(mel) * _get_comb_ripples()[pitch.round().astype(int)]).sum(axis=1)


@cache
def _get_comb_ripples() -> np.ndarray:
    return _extract_ripple(get_harmonic_combs())


def _extract_ripple(mel: np.ndarray) -> np.ndarray:
    """Return each frame's fine structure (the mel minus its envelope), scaled to unit norm."""
    ripple = (mel - gaussian_filter1d(mel, 4, axis=1))[:, :_RESOLVED_BANDS]
    return ripple / (np.linalg.norm(ripple, axis=1, keepdims=True) + 1e-6)
