"""Vocoders that need no weights: Griffin-Lim, and a source-filter vocoder."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from threadpoolctl import threadpool_limits
from torch import Tensor

from saltlib.audio import FFT_SIZE, HOP, SAMPLE_RATE, WINDOW, get_mel_filters
from saltlib.devices import use_single_thread
from saltlib.models.components.spectral import MEL_FLOOR, PITCH_GRID, compute_harmonicity, track_pitch

VOICING_RANGE = (0.1, 0.35)  # harmonicity of fully unvoiced and of fully voiced frames
NOISE_CUTOFF_HERTZ = 4000  # above it, noise dominates the excitation
MIN_NOISE_FRACTION = 0.0025  # of the excitation's power
LIFTER_LENGTH = 80  # 3.3 ms, shorter than most pitch periods
_MAX_CHUNK_FRAMES = 6000  # longer than any utterance; bounds the memory that a long text takes
_ANALYSIS_WINDOW = torch.from_numpy(WINDOW)
_SYNTHESIS_WINDOW = _ANALYSIS_WINDOW * HOP / _ANALYSIS_WINDOW.square().sum()


@torch.inference_mode()
@use_single_thread()
def vocode_griffin_lim(mel: Tensor, iterations: int = 16, momentum: float = 0.95) -> np.ndarray:
    """Return the waveform of a log `mel`, with phases estimated by the fast Griffin-Lim algorithm."""
    return np.concatenate([_run_griffin_lim(chunk, iterations, momentum) for chunk in split_mel(mel)])


@torch.inference_mode()
@use_single_thread()
def vocode_source_filter(mel: Tensor, iterations: int = 16, momentum: float = 0.97) -> np.ndarray:
    """Return the waveform of a log `mel`, synthesized from a source-filter model.

    A pulse train at the mel's F0, mixed with noise, is filtered by the mel's envelope. Each iteration then
    scales every band to its target magnitude. Unlike Griffin-Lim, this preserves the harmonics within a band
    and their phase coherence.
    """
    return np.concatenate([_run_source_filter(chunk, iterations, momentum) for chunk in split_mel(mel)])


def split_mel(mel: Tensor) -> Iterator[Tensor]:
    """Yield chunks split at the quietest frames. They overlap by one frame, so no sample is lost."""
    mel = mel.float().cpu()
    min_frames = _MAX_CHUNK_FRAMES // 2
    while len(mel) > _MAX_CHUNK_FRAMES:
        split_index = min_frames + int(mel[min_frames:_MAX_CHUNK_FRAMES].exp().sum(dim=1).argmin())
        yield mel[: split_index + 1]
        mel = mel[split_index:]
    yield mel


def _run_griffin_lim(mel: Tensor, iterations: int, momentum: float) -> np.ndarray:
    magnitudes = (mel.exp() @ _get_inverse_filters()).relu()
    angles = torch.rand(magnitudes.shape, generator=torch.Generator().manual_seed(0)) * 2 * torch.pi
    spectrum = torch.polar(magnitudes, angles)
    previous = torch.zeros_like(spectrum)
    for _ in range(iterations):
        projected = _compute_stft(_compute_istft(spectrum))
        accelerated = projected.sub(previous, alpha=momentum / (1 + momentum))
        real, imaginary = torch.view_as_real(accelerated).unbind(-1)
        scale = (real * real).addcmul_(imaginary, imaginary).add_(1e-16).rsqrt_().mul_(magnitudes)
        spectrum = torch.complex(real * scale, imaginary * scale)
        previous = projected
    return _compute_istft(spectrum)[FFT_SIZE // 2 : -FFT_SIZE // 2].numpy()


def _run_source_filter(mel: Tensor, iterations: int, momentum: float) -> np.ndarray:
    target = mel.exp()
    bins_to_bands, bands_to_bins = get_band_matrices()
    waveform = _compute_istft(_generate_excitation(mel.numpy().clip(min=MEL_FLOOR)) * _compute_filter(target))
    previous = waveform
    for iteration in range(iterations):
        spectrum = _compute_stft(waveform.lerp(previous, -momentum) if iteration > 1 else waveform)
        real, imaginary = torch.view_as_real(spectrum).unbind(-1)
        magnitudes = (real * real).addcmul_(imaginary, imaginary).sqrt_() @ bins_to_bands
        previous = waveform
        waveform = _compute_istft(spectrum.mul_((target / magnitudes.add_(1e-8)) @ bands_to_bins))
    return waveform[FFT_SIZE // 2 : -FFT_SIZE // 2].numpy()


def _generate_excitation(mel: np.ndarray) -> Tensor:
    """Return the STFT of a spectrally flat mix of glottal pulses and noise."""
    pitch = track_pitch(mel)
    voicing = np.interp(gaussian_filter1d(compute_harmonicity(mel, pitch), 0.7), VOICING_RANGE, [0, 1])
    f0 = np.interp(gaussian_filter1d(pitch, 1), np.arange(len(PITCH_GRID)), PITCH_GRID)
    frame_times = (np.arange((len(mel) - 1) * HOP + FFT_SIZE) - FFT_SIZE // 2) / HOP
    cycles_per_sample = torch.from_numpy(np.interp(frame_times, np.arange(len(mel)), f0 / SAMPLE_RATE))
    phase = (cycles_per_sample.cumsum(0).frac() - 0.5).float()
    period = 1 / cycles_per_sample.float()
    pulses = torch.sinc(phase * period) * (torch.pi * phase).cos().square() * period.sqrt()
    noise = torch.randn(len(pulses), generator=torch.Generator().manual_seed(0))
    roll_off = 1 + (torch.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE) / NOISE_CUTOFF_HERTZ) ** 4
    periodicity = torch.from_numpy(voicing).float()[:, None] * (1 - MIN_NOISE_FRACTION) / roll_off
    return _compute_stft(pulses) * periodicity.sqrt() + _compute_stft(noise) * (1 - periodicity).sqrt()


def _compute_filter(band_magnitudes: Tensor) -> Tensor:
    """Return the spectral envelope as a minimum-phase, and therefore causal, frequency response."""
    bins_to_bands, bands_to_bins = get_band_matrices()
    density = gaussian_filter1d((band_magnitudes / bins_to_bands.sum(dim=0)).numpy(), 1.5, axis=1)
    envelope = torch.from_numpy(gaussian_filter1d(np.log(density + 1e-10), 0.5, axis=0)) @ bands_to_bins
    cepstra = torch.fft.irfft(envelope)[:, :LIFTER_LENGTH]
    cepstra[:, 1:] *= 2
    log_response = torch.fft.rfft(cepstra, FFT_SIZE)
    return torch.polar(log_response.real.exp(), log_response.imag)


def _compute_stft(waveform: Tensor) -> Tensor:
    return torch.fft.rfft(waveform.unfold(0, FFT_SIZE, HOP) * _ANALYSIS_WINDOW)


def _compute_istft(spectrum: Tensor) -> Tensor:
    """Return the overlap-added waveform, including half a window of padding at each end."""
    hops = torch.zeros(len(spectrum) + FFT_SIZE // HOP - 1, HOP)
    for offset, segments in enumerate(torch.fft.irfft(spectrum).mul_(_SYNTHESIS_WINDOW).split(HOP, dim=1)):
        hops[offset : offset + len(spectrum)] += segments
    return hops.flatten()


@cache
def _get_inverse_filters() -> Tensor:
    with threadpool_limits(1):  # the result is cached, so it must not depend on the first caller's threads
        return torch.from_numpy(np.linalg.pinv(get_mel_filters()))


@cache
def get_band_matrices() -> tuple[Tensor, Tensor]:
    """Return the mel filter bank, and the matrix that interpolates band values to FFT bins."""
    filters = torch.from_numpy(get_mel_filters())
    weights = filters.clone()
    weights[0, 0] = weights[-1, -1] = 1  # no band covers the DC and Nyquist bins
    return filters, (weights / weights.sum(dim=1, keepdim=True)).T.contiguous()
