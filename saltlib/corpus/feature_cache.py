"""Log-mels and waveforms cached on disk by audio content, so that no corpus must fit in memory."""

from pathlib import Path

import numpy as np

from saltlib.audio import compute_log_mel, read_audio
from saltlib.corpus.utterance import Utterance
from saltlib.corpus.vad import PREPARATION_VERSION, prepare_waveform
from saltlib.pipeline.cache import load_or_compute


def get_audio_key(utterance: Utterance, prepare: bool) -> str:
    """Return a recording's cache key: its sample hash and preparation version, or else its file hash."""
    return f"{utterance.sample_digest}-prepared{PREPARATION_VERSION}" if prepare else utterance.audio_digest


def cache_mel(
    utterance: Utterance, directory: str | Path, prepare: bool = False, stage_key: str = ""
) -> Path:
    """Return the path of the utterance's (frames, bands) log-mel .npy file, computing it if necessary."""
    path = Path(directory, f"{get_audio_key(utterance, prepare)}-{stage_key}.npy")
    load_or_compute(path, lambda: compute_log_mel(load_waveform(utterance, prepare)))
    return path


def cache_waveform(utterance: Utterance, directory: str | Path, prepare: bool = False) -> Path:
    """Return the path of the utterance's 24 kHz waveform as a .npy file, computing it if necessary."""
    path = Path(directory, f"{get_audio_key(utterance, prepare)}.npy")
    load_or_compute(path, lambda: load_waveform(utterance, prepare))
    return path


def load_waveform(utterance: Utterance, prepare: bool) -> np.ndarray:
    """Return the utterance's 24 kHz waveform, trimmed and level-normalized if `prepare` is true."""
    waveform = read_audio(utterance.recording)
    return prepare_waveform(waveform) if prepare else waveform
