"""Per-speaker statistics of a corpus."""

from collections import defaultdict

import numpy as np
import pandas as pd

from saltlib.audio import compute_log_mel, read_audio
from saltlib.corpus.utterance import Corpus, Utterance, sum_seconds
from saltlib.corpus.vad import prepare_waveform
from saltlib.models.components.spectral import PITCH_GRID, track_pitch
from saltlib.progress import create_progress_bar

PITCH_SAMPLE_SIZE = 5  # utterances per speaker


def speakers(corpus: Corpus) -> pd.DataFrame:
    """Return speaker, recordings, minutes, pitch_hz and the lowest sample_rate, by descending minutes."""
    by_speaker = defaultdict(list)
    for utterance in corpus.recorded:
        by_speaker[utterance.speaker].append(utterance)
    rows = []
    for name, utterances in create_progress_bar(
        by_speaker.items(), "Measuring pitch", unit="speaker", delay=5
    ):
        minutes = sum_seconds(utterances) / 60
        sample_rate = min(utterance.sample_rate for utterance in utterances)
        rows.append((name, len(utterances), minutes, _estimate_median_pitch(utterances), sample_rate))
    table = pd.DataFrame(rows, columns=["speaker", "recordings", "minutes", "pitch_hz", "sample_rate"])
    return table.sort_values("minutes", ascending=False, kind="stable", ignore_index=True)


def _estimate_median_pitch(utterances: list[Utterance]) -> int:
    sample = utterances[:: max(1, len(utterances) // PITCH_SAMPLE_SIZE)][:PITCH_SAMPLE_SIZE]
    waveforms = [prepare_waveform(read_audio(utterance.recording)) for utterance in sample]
    pitch_indices = np.concatenate([track_pitch(compute_log_mel(waveform)) for waveform in waveforms])
    return round(PITCH_GRID[int(np.median(pitch_indices))])
