import shutil

import numpy as np
import pytest
import torch
from toy_corpus import synthesize_chords

import saltlib
from saltlib.audio import SAMPLE_RATE, compute_log_mel
from saltlib.doctor.random_weights import write_vocos
from saltlib.models.components.spectral import PITCH_GRID
from saltlib.models.vocoders.dsp import vocode_griffin_lim, vocode_source_filter
from saltlib.models.vocoders.settings import VocoderSettings


def compute_spectral_convergence(waveform, mel):
    return np.linalg.norm(np.exp(compute_log_mel(waveform)) - np.exp(mel)) / np.linalg.norm(np.exp(mel))


def compute_harmonic_fraction(waveform, f0):
    """Return the harmonics' fraction of the power at 3-4 kHz, where mel bands do not resolve them."""
    power = np.abs(np.fft.rfft(waveform * np.hanning(len(waveform)))) ** 2
    frequencies = np.fft.rfftfreq(len(waveform), 1 / SAMPLE_RATE)
    is_in_range = (frequencies > 3000) & (frequencies < 4000)
    is_harmonic = np.abs((frequencies / f0 + 0.5) % 1 - 0.5) < 0.15
    return power[is_in_range & is_harmonic].sum() / power[is_in_range].sum()


def test_griffin_lim_reconstructs_mel():
    mel = compute_log_mel(synthesize_chords("나무 바다.", SAMPLE_RATE))
    assert compute_spectral_convergence(vocode_griffin_lim(torch.from_numpy(mel)), mel) < 0.2


@pytest.mark.slow
def test_griffin_lim_splits_long_mel_without_losing_samples(monkeypatch):
    speech = saltlib.speak("바다로 가자. 하늘을 보자. 노래를 하자.")
    mel = compute_log_mel(speech[1000:])  # shifted, so that the frames differ from the synthesized ones
    whole = vocode_griffin_lim(torch.from_numpy(mel))
    monkeypatch.setattr("saltlib.models.vocoders.dsp._MAX_CHUNK_FRAMES", 300)
    chunked = vocode_griffin_lim(torch.from_numpy(mel))
    whole_error, chunked_error = (
        np.abs(compute_log_mel(waveform).clip(min=-4) - mel.clip(min=-4)).mean()
        for waveform in (whole, chunked)
    )
    assert len(mel) > 300
    assert len(chunked) == len(whole)
    assert chunked_error < 1.1 * whole_error


@pytest.mark.parametrize("pitch_index", [40, 100])  # 93 Hz and 144 Hz
def test_source_filter_preserves_harmonics_better_than_griffin_lim(pitch_index):
    f0 = PITCH_GRID[pitch_index]
    time = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    mel = compute_log_mel(
        sum(np.sin(2 * np.pi * f0 * harmonic * time) / harmonic for harmonic in range(1, 61)) / 5
    )
    waveform = vocode_source_filter(torch.from_numpy(mel))
    baseline = vocode_griffin_lim(torch.from_numpy(mel))
    assert compute_spectral_convergence(waveform, mel) < 0.2
    assert len(waveform) == len(baseline)
    assert compute_harmonic_fraction(waveform, f0) > 1.3 * compute_harmonic_fraction(baseline, f0)


@pytest.mark.parametrize("frame_count", [2, 3, 50])
def test_source_filter_preserves_silence(frame_count):
    waveform = vocode_source_filter(torch.full((frame_count, 100), np.log(1e-5)))
    assert len(waveform) == (frame_count - 1) * 256
    assert np.abs(waveform).max() < 1e-4


@pytest.mark.slow
def test_vocos_matches_upstream_and_ignores_class_paths(tmp_path):
    from vocos import Vocos

    directory = write_vocos(tmp_path / "vocos")
    mel = torch.from_numpy(compute_log_mel(synthesize_chords("나무", SAMPLE_RATE)))
    upstream = Vocos.from_hparams(directory / "config.yaml").eval()
    upstream.load_state_dict(torch.load(directory / "pytorch_model.bin", weights_only=True))
    config = (directory / "config.yaml").read_text()
    (directory / "config.yaml").write_text(config.replace("vocos.heads.ISTFTHead", "sys.exit"))
    waveform = VocoderSettings(kind="vocos", weights=str(directory)).load_vocoder()(mel)
    np.testing.assert_allclose(waveform, upstream.decode(mel.T[None])[0], atol=1e-3)

    incompatible_directory = shutil.copytree(directory, tmp_path / "incompatible")
    (incompatible_directory / "config.yaml").write_text(config.replace("24000", "44100"))
    with pytest.raises(saltlib.SaltError, match="incompatible mel parameters"):
        VocoderSettings(kind="vocos", weights=str(incompatible_directory)).load_vocoder()


def test_vocos_without_package_names_f5_extra(monkeypatch):
    monkeypatch.setattr("saltlib.shipped_files.find_spec", lambda module: None)
    with pytest.raises(saltlib.SaltError, match=r"vocos is not installed.*f5 or tacotron2.*\[f5\]"):
        VocoderSettings(kind="vocos").load_vocoder()
