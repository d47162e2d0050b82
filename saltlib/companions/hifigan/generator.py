"""HiFi-GAN's published generator, which upsamples the mel."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig

from saltlib.audio import BANDS, HOP
from saltlib.companions.hifigan.settings import HifiGanSettings
from saltlib.devices import get_device
from saltlib.models.components.spectral import MEL_FLOOR
from saltlib.models.vocoders.hifigan import MEL_MEAN, MEL_SCALE


class UpsamplingGenerator(nn.Module):
    MARGIN_FRAMES = 0

    def __init__(self, settings: HifiGanSettings) -> None:
        super().__init__()
        config = SpeechT5HifiGanConfig(
            model_in_dim=BANDS,
            upsample_initial_channel=settings.channels,
            upsample_rates=settings.upsampling,
            upsample_kernel_sizes=[2 * rate for rate in settings.upsampling],
            resblock_kernel_sizes=settings.kernels,
            resblock_dilation_sizes=[settings.dilations] * len(settings.kernels),
            normalize_before=False,
        )
        self.network = SpeechT5HifiGan(config)
        for layer in self.network.modules():
            if isinstance(layer, nn.Conv1d | nn.ConvTranspose1d):
                layer.reset_parameters()  # transformers' initialization leaves a narrow network silent

    def forward(self, mel: Tensor) -> Tensor:
        """Return (batch, samples) for (batch, frames, bands), between the centers of the end frames."""
        samples = self.network((mel.clamp(min=MEL_FLOOR) - MEL_MEAN) / MEL_SCALE)
        return samples[:, HOP // 2 : -HOP // 2]

    @torch.inference_mode()
    def vocode(self, mel: Tensor) -> np.ndarray:
        """Return the waveform of one (frames, bands) log mel."""
        return self(mel[None].float().to(next(self.parameters()).device))[0].cpu().numpy()


def build_generator(stored_settings: dict[str, Any]) -> UpsamplingGenerator:
    """Return an untrained generator on this machine's device, for the settings in a checkpoint."""
    return UpsamplingGenerator(HifiGanSettings.from_dict(stored_settings)).to(get_device())
