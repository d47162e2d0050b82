import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from saltlib.audio import SAMPLE_RATE, compute_log_mel
from saltlib.models.components.layers import Dropout
from saltlib.models.components.segmentation import MAX_CHUNK_TOKENS, split_chunks, split_sentences
from saltlib.models.components.spectral import MEL_FLOOR, PITCH_GRID, track_pitch
from saltlib.text.hangul import PUNCTUATION


def list_jamo(*sequences):
    return [token for tokens in sequences for token in tokens if token not in PUNCTUATION]


@pytest.mark.parametrize("f0", [95, 140, 230, 400])
def test_track_pitch_finds_low_and_high_f0(f0):
    time = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    tone = sum(np.sin(2 * np.pi * f0 * harmonic * time) / harmonic for harmonic in range(1, 25)) / 5
    pitch = track_pitch(compute_log_mel(tone).clip(min=MEL_FLOOR))
    assert PITCH_GRID[int(np.median(pitch))] == pytest.approx(f0, rel=0.02)


@given(st.lists(st.sampled_from([*" ,.", *"ㄱㅏ" * 5]), max_size=12), st.integers(1, 150))
def test_split_chunks_bounds_length_and_keeps_jamo(tokens, repeat_count):
    chunks = list(split_chunks(tokens * repeat_count))
    assert list_jamo(*chunks) == list_jamo(tokens) * repeat_count
    assert all(len(chunk) <= MAX_CHUNK_TOKENS + 1 for chunk in chunks)


@given(st.lists(st.sampled_from([*PUNCTUATION, "ㄱ", "ㅏ", "ㄴᶜ"]), max_size=30))
def test_split_sentences_keeps_jamo(tokens):
    sentences = split_sentences(tokens)
    assert list_jamo(*sentences) == list_jamo(tokens)
    assert all(sentence[-1] in ".?!" and sentence[0] not in PUNCTUATION for sentence in sentences)


def test_dropout_is_seeded_and_unbiased():
    def apply_dropout(seed):
        torch.manual_seed(seed)
        return Dropout(0.25)(torch.ones(301, 333))

    output = apply_dropout(0)
    assert torch.equal(output, apply_dropout(0))
    assert not torch.equal(output, apply_dropout(1))
    assert float(output.mean()) == pytest.approx(1, abs=0.01)
    assert float(output.eq(0).float().mean()) == pytest.approx(0.25, abs=0.01)
