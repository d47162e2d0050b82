"""Distill-MOS with less arithmetic. Its scores equal upstream's up to float32 rounding."""

import contextlib
import io
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

MIN_WINOGRAD_CHANNELS = 128  # with fewer, the transforms cost as much as they save
# Winograd's F(4, 3) (Lavin and Gray, 2016): four outputs of a three-tap filter from six products.
_INPUT_TRANSFORM = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_FILTER_TRANSFORM = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]  # times 24
_OUTPUT_TRANSFORM = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


class DistillMos:
    """The pretrained model on `device`."""

    def __init__(self, device: torch.device) -> None:
        from distillmos import ConvTransformerSQAModel

        with contextlib.redirect_stdout(io.StringIO()):  # the constructor prints its weights' path
            self.model = ConvTransformerSQAModel().eval().to(device)
        self.model.cnn = _UnpaddedFeatures(self.model.cnn, use_winograd=device.type == "cpu")
        self.device = device

    @torch.inference_mode()
    def predict_mos(self, waveform: np.ndarray) -> float:
        """Return the predicted MOS of a 16 kHz `waveform`."""
        was_enabled = torch.backends.mha.get_fastpath_enabled()
        torch.backends.mha.set_fastpath_enabled(False)  # on a CPU, that path lacks the fused attention kernel
        try:
            return self.model(torch.from_numpy(waveform)[None].to(self.device)).item()
        finally:
            torch.backends.mha.set_fastpath_enabled(was_enabled)


class _UnpaddedFeatures(nn.Module):
    """Distill-MOS's CNN, without the computation for the zeros that pad a waveform to 7.68 s."""

    HOP = 320  # samples per output frame
    MARGIN_FRAMES = 6  # more than half of the receptive field

    def __init__(self, cnn: Any, use_winograd: bool) -> None:
        super().__init__()
        self.cnn = cnn.to(memory_format=torch.channels_last)
        for index, layer in enumerate(cnn.cnn):
            if isinstance(layer, nn.LeakyReLU):
                layer.inplace = True
            elif use_winograd and layer.in_channels >= MIN_WINOGRAD_CHANNELS and layer.stride[1] == 1:
                cnn.cnn[index] = _WinogradConvolution(layer)

    def forward(self, windows: Tensor) -> Tensor:
        """Return (windows, channels, frames) features. One window at a time bounds the memory."""
        return torch.cat([self._compute_features(window) for window in windows])

    def _compute_features(self, window: Tensor) -> Tensor:
        audio_samples = len(np.trim_zeros(window.numpy(force=True), "b"))
        features = self.cnn(window[None, : (audio_samples // self.HOP + 2 * self.MARGIN_FRAMES) * self.HOP])
        # The output is constant over the padding, except near its two ends.
        repeats = torch.ones(features.shape[-1], dtype=torch.long, device=features.device)
        repeats[-self.MARGIN_FRAMES] += len(window) // self.HOP - len(repeats)
        return features.repeat_interleave(repeats, dim=-1)


class _WinogradConvolution(nn.Module):
    """A convolution of (batch, channels, bands, frames) with three taps, stride 1 and padding 1 in time."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer
        weight = layer.weight.detach()
        transformed = torch.einsum("pt,oibt->poib", weight.new_tensor(_FILTER_TRANSFORM) / 24, weight)
        self.weight = transformed.flatten(0, 1)[..., None].contiguous(memory_format=torch.channels_last)

    def forward(self, hidden: Tensor) -> Tensor:
        frame_count = hidden.shape[-1]
        padded = functional.pad(hidden.permute(0, 2, 3, 1), (0, 0, 1, 1 + -frame_count % 4))
        tiles = hidden.new_tensor(_INPUT_TRANSFORM) @ padded.unfold(2, 6, 4).mT
        # Each of the six products is a convolution over the bands, and so one group.
        products = functional.conv2d(
            tiles.flatten(3).permute(0, 3, 1, 2), self.weight, stride=self.layer.stride, groups=6
        )
        output = hidden.new_tensor(_OUTPUT_TRANSFORM) @ products.permute(0, 2, 3, 1).unflatten(3, (6, -1))
        return output.flatten(2, 3).add_(self.layer.bias)[:, :, :frame_count].permute(0, 3, 1, 2)
