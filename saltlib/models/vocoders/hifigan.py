"""HiFi-GAN's source-filter generator, and the loading of any generator. Attributes are checkpoint keys."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from saltlib.audio import BANDS, FFT_SIZE, HOP, WINDOW
from saltlib.devices import use_single_thread
from saltlib.errors import SaltError
from saltlib.models.checkpoints import load_checkpoint
from saltlib.models.vocoders.dsp import get_band_matrices, split_mel, vocode_source_filter

MEL_MEAN = -1.5  # approximate statistics of speech
MEL_SCALE = 2.0
MIN_INPUT_MEL = -6.0
LEAKY_SLOPE = 0.1


class SourceFilterGenerator(nn.Module):
    """Filters the source-filter vocoder's waveform, which already has the harmonics and coherent phases.

    For each frame and band, 2-D convolutions predict a gain, an exponent that sharpens or flattens the
    harmonics, a phase shift and a level of noise. Untrained, they leave the waveform almost unchanged.
    """

    MARGIN_FRAMES = 3  # at each end of a training segment, which its neighbors in the batch affect
    window: Tensor
    bins_to_bands: Tensor
    bands_to_bins: Tensor

    def __init__(self, channels: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.input_layer = nn.Conv2d(4, channels, 3, padding=1)
        self.band_embedding = nn.Parameter(torch.zeros(channels, 1, BANDS))
        self.blocks = nn.ModuleList(
            nn.Conv2d(channels, channels, 3, padding=(rate, 2 * rate), dilation=(rate, 2 * rate))
            for rate in dilations
        )
        self.output_layer = nn.Conv2d(channels, 4, 1)
        for weight in self.output_layer.parameters():
            nn.init.zeros_(weight)
        bins_to_bands, bands_to_bins = get_band_matrices()
        self.register_buffer("window", torch.tensor(WINDOW), persistent=False)
        self.register_buffer("bins_to_bands", bins_to_bands / bins_to_bands.sum(dim=0), persistent=False)
        self.register_buffer("bands_to_bins", bands_to_bins.clone(), persistent=False)

    @staticmethod
    def synthesize_source(mel: Tensor) -> Tensor:
        """Return the source-filter vocoder's (batch, samples) for (batch, frames, bands)."""
        samples = np.pad(vocode_source_filter(mel.flatten(0, 1)), (0, HOP))
        return torch.from_numpy(samples).view(len(mel), -1)[:, :-HOP].to(mel.device)

    def forward(self, mel: Tensor, source: Tensor, rng: torch.Generator | None = None) -> Tensor:
        """Return (batch, samples) for (batch, frames, bands) and its `synthesize_source`."""
        mel = mel.clamp(min=MIN_INPUT_MEL)
        features = [
            (mel - MEL_MEAN) / MEL_SCALE,
            mel - _smooth_bands(mel, 9),
            functional.pad(mel.diff(dim=1), (0, 0, 1, 0)),
            torch.randn(mel.shape, generator=rng, device=mel.device),
        ]
        hidden = torch.stack(features, dim=1).contiguous(memory_format=torch.channels_last)
        hidden = self.input_layer(hidden) + self.band_embedding
        for block in self.blocks:
            hidden = hidden + block(functional.leaky_relu(hidden, LEAKY_SLOPE))
        controls = self.output_layer(functional.leaky_relu(hidden, LEAKY_SLOPE)) @ self.bands_to_bins
        log_gain, exponent, phase, noise_logit = controls.unbind(dim=1)

        spectrum = self._compute_stft(source)
        magnitudes = spectrum.abs()
        envelope = _smooth_bands(magnitudes @ self.bins_to_bands, 5) @ self.bands_to_bins
        ripple = ((magnitudes + 1e-4) / (envelope + 1e-4)).log().clamp(-2, 2)
        noise = torch.randn(source.shape, generator=rng, device=source.device) / self.window.norm()
        noise_spectrum = self._compute_stft(noise) * (envelope * (3 * noise_logit - 3).sigmoid())
        spectrum = spectrum * torch.polar((exponent * ripple).exp(), phase) + noise_spectrum
        return torch.istft((spectrum * log_gain.exp()).mT, FFT_SIZE, HOP, window=self.window)

    @torch.inference_mode()
    @use_single_thread()
    def vocode(self, mel: Tensor) -> np.ndarray:
        """Return the waveform of one (frames, bands) log mel, with seeded noise."""
        rng = torch.Generator().manual_seed(1)  # the source's noise has seed 0
        chunks = (chunk[None] for chunk in split_mel(mel) if len(chunk) > 1)
        waveforms = [self(chunk, self.synthesize_source(chunk), rng)[0] for chunk in chunks]
        return torch.cat([torch.empty(0), *waveforms]).numpy()

    def _compute_stft(self, waveforms: Tensor) -> Tensor:
        options: dict[str, Any] = {"window": self.window, "pad_mode": "constant", "return_complex": True}
        return torch.stft(waveforms, FFT_SIZE, HOP, **options).mT


def _smooth_bands(values: Tensor, width: int) -> Tensor:
    return functional.avg_pool1d(functional.pad(values, (width // 2, width // 2), "replicate"), width, 1)


@lru_cache(maxsize=1)
@torch.inference_mode(False)
def load_generator(path: Path, cache_key: str) -> Any:
    """Return the generator at `path`. `cache_key` is its content hash, so a replaced file is reloaded."""
    tensors, metadata = load_checkpoint(path)
    if "hifigan" not in metadata:
        raise SaltError(f"{path} is not a HiFi-GAN that `saltlib vocoder` trained")
    settings = metadata["hifigan"]
    if settings.get("generator") == "source-filter":
        generator = SourceFilterGenerator(settings["channels"], settings["dilations"])  # runs on the CPU
    else:
        generator = resolve_name("saltlib.companions.hifigan.generator:build_generator")(settings)
    generator.load_state_dict({name.removeprefix("generator."): value for name, value in tensors.items()})
    return generator.eval()
