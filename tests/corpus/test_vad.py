import numpy as np
import pytest
from toy_corpus import synthesize_chords

from saltlib.audio import SAMPLE_RATE
from saltlib.corpus.vad import SPEECH_RMS, find_active_blocks, prepare_waveform, trim_silence


@pytest.mark.parametrize("gain", [0.02, 2])
def test_prepare_waveform_normalizes_level_and_trims_only_ends(gain):
    speech = synthesize_chords("나무 바다", SAMPLE_RATE)[2400:-2400]
    silence = np.zeros(2 * SAMPLE_RATE)
    samples = prepare_waveform(gain * np.concatenate([silence, speech, silence, speech, silence]))
    assert len(samples) / SAMPLE_RATE == pytest.approx(2 * len(speech) / SAMPLE_RATE + 2.4, abs=0.05)
    assert samples[samples != 0].std() == pytest.approx(SPEECH_RMS, rel=0.05)


def test_trim_silence_keeps_margin_around_active_blocks():
    waveform = np.pad(np.sin(np.arange(16_000)), 16_000)
    assert list(find_active_blocks(waveform, 16_000)) == list(range(50, 100))
    assert len(trim_silence(waveform, 16_000, margin_seconds=0.25)) == pytest.approx(24_000, abs=321)
    assert len(trim_silence(np.zeros(16_000), 16_000)) == 16_000
