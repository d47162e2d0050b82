"""Energy-based voice activity detection (VAD), and the trimming and level normalization that use it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from saltlib.audio import SAMPLE_RATE

BLOCKS_PER_SECOND = 50
BLOCK_SECONDS = 1 / BLOCKS_PER_SECOND
PAUSE_DECIBELS = 30  # a block further below the peak is a pause
CLICK_BLOCKS = 9  # the median filter's width
CLICK_DECIBELS = 12  # a click exceeds the median-filtered peak by this much
NOISE_BLOCKS = 15  # the window in which noise is estimated
NOISE_DECIBELS = 6  # speech exceeds the noise by this much
SPEECH_DECIBELS = 15  # a block this near the peak is speech at any noise level
NEGLIGIBLE_NOISE_DECIBELS = 40  # noise further below the peak is ignored
PADDING_DECIBELS = 70  # a block further below the peak is digital padding, not room noise
MAX_NOISE_VARIATION = 0.3  # the coefficient of variation of stationary noise

PREPARATION_VERSION = 1  # part of every cache key of prepared audio; increment it when the output changes
SPEECH_RMS = 0.1
TRIM_DECIBELS = 40  # stricter than PAUSE_DECIBELS, so that soft consonants survive
TRIM_MARGIN_SECONDS = 0.2
MIN_TRIMMED_NOISE_SECONDS = 1.0  # shorter leading or trailing noise may contain a soft consonant


@dataclass(frozen=True)
class EnergyProfile:
    """A waveform's RMS level per block, with its peak and its noise level."""

    block_rms: np.ndarray
    peak: float
    noise: float

    @classmethod
    def from_waveform(cls, waveform: np.ndarray, sample_rate: int) -> "EnergyProfile":
        """Return the profile of a mono waveform, ignoring clicks and DC offset."""
        block_rms = compute_block_rms(waveform, max(1, round(BLOCK_SECONDS * sample_rate)))
        if len(block_rms) < NOISE_BLOCKS:
            return cls(block_rms, float(block_rms.max(initial=0)), 0)
        windows = sliding_window_view(np.pad(block_rms, CLICK_BLOCKS // 2, "reflect"), CLICK_BLOCKS)
        medians = np.median(windows, axis=1)
        block_rms = np.where(block_rms > medians.max() * from_decibels(CLICK_DECIBELS), medians, block_rms)
        return cls(block_rms, float(block_rms.max()), _estimate_noise(block_rms))

    def detect_activity(self, decibels: float = PAUSE_DECIBELS) -> np.ndarray:
        """Return a mask of the blocks that are within `decibels` of the peak and above the noise."""
        threshold = max(self.peak * from_decibels(-decibels), 1e-10)
        if self.noise > self.peak * from_decibels(-NEGLIGIBLE_NOISE_DECIBELS):
            noise_threshold = self.noise * from_decibels(NOISE_DECIBELS)
            threshold = max(threshold, min(noise_threshold, self.peak * from_decibels(-SPEECH_DECIBELS)))
        return self.block_rms >= threshold


def compute_block_rms(waveform: np.ndarray, block_size: int) -> np.ndarray:
    """Return the RMS, without DC offset, of each complete block of `block_size` samples."""
    return np.reshape(waveform[: len(waveform) // block_size * block_size], (-1, block_size)).std(axis=1)


def _estimate_noise(block_rms: np.ndarray) -> float:
    """Return the level of the quietest stationary windows, or 0 if there are none."""
    levels = block_rms[block_rms > block_rms.max() * from_decibels(-PADDING_DECIBELS)]
    if len(levels) < NOISE_BLOCKS:
        return 0
    windows = sliding_window_view(levels, NOISE_BLOCKS)
    means = windows.mean(axis=1)
    is_noise = (windows.std(axis=1) < MAX_NOISE_VARIATION * means) & (means < 2 * means.min())
    return float(np.median(means[is_noise])) if is_noise.any() else 0


def find_active_blocks(waveform: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return the indices of the active blocks, without click removal or noise estimation."""
    block_rms = compute_block_rms(waveform, sample_rate // BLOCKS_PER_SECOND)
    return np.flatnonzero(block_rms > block_rms.max(initial=0) * from_decibels(-PAUSE_DECIBELS))


def trim_silence(waveform: np.ndarray, sample_rate: int, margin_seconds: float = 0.25) -> np.ndarray:
    """Return `waveform` from `margin_seconds` before its first active block to as long after its last."""
    times = find_active_blocks(waveform, sample_rate) / BLOCKS_PER_SECOND
    if not len(times):
        return waveform
    start = max(0, int((times[0] - margin_seconds) * sample_rate))
    return waveform[start : int((times[-1] + margin_seconds) * sample_rate)]


def prepare_waveform(waveform: np.ndarray) -> np.ndarray:
    """Return a 24 kHz waveform with its ends trimmed and its active speech scaled to `SPEECH_RMS`."""
    profile = EnergyProfile.from_waveform(waveform, SAMPLE_RATE)
    active = np.flatnonzero(profile.detect_activity(TRIM_DECIBELS))
    if not len(active):
        return waveform
    if max(active[0], len(profile.block_rms) - active[-1]) * BLOCK_SECONDS < MIN_TRIMMED_NOISE_SECONDS:
        profile = replace(profile, noise=0)
        active = np.flatnonzero(profile.detect_activity(TRIM_DECIBELS))
    start = max(0, round((active[0] * BLOCK_SECONDS - TRIM_MARGIN_SECONDS) * SAMPLE_RATE))
    end = round(((active[-1] + 1) * BLOCK_SECONDS + TRIM_MARGIN_SECONDS) * SAMPLE_RATE)
    speech_rms = profile.block_rms[profile.detect_activity()]
    return waveform[start:end] * np.float32(SPEECH_RMS / np.sqrt(np.mean(speech_rms**2)))


def from_decibels(decibels: float) -> float:
    """Return the amplitude ratio for `decibels`."""
    return 10 ** (decibels / 20)


def to_decibels(amplitude: float) -> float:
    """Return `amplitude` in dBFS, at least -200."""
    return float(20 * np.log10(max(amplitude, 1e-10)))
