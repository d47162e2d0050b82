import pickle

import numpy as np
import pytest
import soundfile
from toy_corpus import synthesize_chords, write_corpus, write_m4a

from saltlib import SaltError
from saltlib.audio import AudioReadError, audio_seconds, compute_log_mel, read_audio, write_audio
from saltlib.corpus.loading import read_corpus

RATE = 8000
SPEECH = synthesize_chords("하늘 구름 바다 노래 친구 마음.", RATE)


@pytest.mark.parametrize(("rate", "channels"), [(44_100, 2), (16_000, 1)])
def test_log_mel_is_independent_of_rate_and_channels(tmp_path, rate, channels):
    [utterance] = read_corpus(write_corpus(tmp_path, ["나무."], rate=rate, channels=channels)).utterances
    mel = compute_log_mel(read_audio(utterance.recording))
    expected = compute_log_mel(synthesize_chords("나무.", 24_000))
    assert mel.shape == expected.shape
    assert np.abs(np.exp(mel) - np.exp(expected)).sum() < 0.1 * np.exp(expected).sum()


def test_read_audio_rejects_corrupt_m4a_and_playlist(tmp_path):
    path = tmp_path / "a.m4a"
    write_m4a(path, SPEECH, RATE)
    for content in (path.read_bytes()[:3000], b"ffconcat version 1.0\nfile b.wav\n", b""):
        soundfile.write(tmp_path / "b.wav", SPEECH, RATE)
        path.write_bytes(content)
        with pytest.raises(SaltError, match="cannot read the audio"):
            read_audio(path)


def test_audio_functions_accept_string_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio("a.wav", np.zeros(12_000))
    assert len(read_audio("a.wav")) == 12_000
    assert audio_seconds("a.wav") == 0.5


def test_audio_read_error_keeps_its_fields_across_processes():
    error = pickle.loads(pickle.dumps(AudioReadError("a.wav", "the file is truncated")))
    assert error.reason == "the file is truncated"
    assert str(error) == "cannot read the audio in a.wav: the file is truncated"
