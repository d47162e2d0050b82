"""Layers and losses for the backbones that train from scratch. Module attributes are checkpoint keys."""

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from saltlib.audio import BANDS
from saltlib.models.components.spectral import PITCH_GRID

PITCH_SCALE = 24  # steps of PITCH_GRID (three semitones) per unit of network output
FRAME_OUTPUT_SIZE = 2 * BANDS + 1  # envelope, comb depth and pitch
ENVELOPE_CEPSTRUM_SIZE = 30  # resolves formants, but not harmonics
SHAPE_WEIGHT = 3.0
CLARITY_WEIGHT = 0.3
CLASSIFIER_WEIGHT = 0.2
CLASSIFIER_NOISE_STD = 0.4


class Dropout(nn.Dropout):
    """Dropout that is fast on a CPU: each random number masks four elements, where torch's masks one."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1) or torch.compiler.is_compiling():
            return super().forward(input)
        # Seeded from torch, so that torch.manual_seed and activation checkpointing still apply.
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(input.numel() // 4 + 1)
        mask = bits.view(np.uint16)[: input.numel()] >= round(self.p * 2**16)
        return input * torch.from_numpy(mask * np.float32(1 / (1 - self.p))).view(input.shape).to(input.dtype)


class ConvStack(nn.Module):
    """Masked residual convolutions over (batch, time, channels). Block i's dilation is dilation_rate**i."""

    def __init__(
        self, channels: int, blocks: int, width: int, dropout: float, dilation_rate: int = 1
    ) -> None:
        super().__init__()
        self.dilations = [dilation_rate**index for index in range(blocks)]
        self.width = width
        self.dropout = Dropout(dropout)
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in range(blocks))
        # At this size, a matrix product is faster than Conv1d on a CPU.
        self.convolutions = nn.ModuleList(nn.Linear(width * channels, channels) for _ in range(blocks))
        self.final_norm = nn.LayerNorm(channels)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        length = hidden.shape[1]
        for norm, convolution, dilation in zip(self.norms, self.convolutions, self.dilations, strict=True):
            padding = self.width // 2 * dilation
            padded = functional.pad(norm(hidden) * mask[..., None], (0, 0, padding, padding))
            offsets = range(0, self.width * dilation, dilation)
            windows = torch.cat([padded[:, offset : offset + length] for offset in offsets], dim=-1)
            hidden = hidden + self.dropout(functional.relu(convolution(windows)))
        return self.final_norm(hidden)


def make_frame_mask(durations: Tensor) -> Tensor:
    """Return the (batch, frames) mask of non-padding frames for (batch, units) `durations`."""
    lengths = durations.sum(dim=1, keepdim=True)
    return torch.arange(int(lengths.max()), device=durations.device) < lengths


def render_mel(
    outputs: Tensor, combs: Tensor, mel_mean: Tensor, pitch_mean: Tensor, target_pitch: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the mel and the predicted pitch of (..., FRAME_OUTPUT_SIZE) network `outputs`.

    The mel's harmonics follow `target_pitch` if it is given, and otherwise the predicted pitch.
    """
    envelope, comb_depth, relative_pitch = outputs.split(BANDS, dim=-1)
    pitch = pitch_mean + PITCH_SCALE * relative_pitch[..., 0]
    rendered_pitch = pitch if target_pitch is None else target_pitch
    indices = rendered_pitch.round().long().clamp(0, len(PITCH_GRID) - 1)
    return mel_mean + envelope + comb_depth * combs[indices], pitch


class FrameClassifier(nn.Module):
    """Predicts each frame's token from its cepstrum."""

    def __init__(self, token_count: int, channels: int = 64) -> None:
        super().__init__()
        self.inward = nn.Linear(ENVELOPE_CEPSTRUM_SIZE, channels)
        self.stack = ConvStack(channels, blocks=2, width=3, dropout=0.2)
        self.outward = nn.Linear(channels, token_count)

    def forward(self, cepstra: Tensor, mask: Tensor) -> Tensor:
        return self.outward(self.stack(self.inward(cepstra), mask)[mask])


class EnvelopeLoss(nn.Module):
    """Losses on the spectral envelope. A mel loss alone is dominated by loudness, and blurs the formants."""

    basis: Tensor
    centre: Tensor

    def __init__(self, token_count: int) -> None:
        super().__init__()
        self.listener = FrameClassifier(token_count)
        self.register_buffer("basis", torch.zeros(BANDS, ENVELOPE_CEPSTRUM_SIZE))
        self.register_buffer("centre", torch.zeros(ENVELOPE_CEPSTRUM_SIZE))

    def fit(self, frames: Tensor) -> None:
        """Standardize each cepstral coefficient over the mel `frames`, so that all are weighted equally."""
        cosines = torch.from_numpy(dct(np.eye(BANDS), norm="ortho")[:, :ENVELOPE_CEPSTRUM_SIZE]).to(frames)
        self.basis.copy_(cosines / ((frames @ cosines).std(dim=0) + 1e-3))
        self.centre.copy_(frames.mean(dim=0) @ self.basis)

    def compute_cepstra(self, mel: Tensor) -> Tensor:
        """Return the standardized cepstra of `mel`."""
        return mel @ self.basis - self.centre

    def forward(self, mel: Tensor, target: Tensor, token_ids: Tensor, mask: Tensor) -> dict[str, Tensor]:
        """Return "shape", the L1 loss of cepstra and deltas, and "clarity", the classifier's on `mel`."""
        cepstra = self.compute_cepstra(mel)
        error = (mel - target) @ self.basis
        delta_loss = (error[:, 2:] - error[:, :-2]).abs().mean(dim=-1)[mask[:, 2:]].mean()
        # Detached, so that the classifier does not adapt to synthesized speech.
        frozen_weights = {name: weight.detach() for name, weight in self.listener.named_parameters()}
        logits = functional_call(self.listener, frozen_weights, (cepstra, mask))
        return {
            "shape": SHAPE_WEIGHT * (error.abs().mean(dim=-1)[mask].mean() + delta_loss),
            "clarity": CLARITY_WEIGHT * functional.cross_entropy(logits, token_ids),
        }

    def compute_classifier_loss(self, target: Tensor, token_ids: Tensor, mask: Tensor) -> Tensor:
        """Return the loss that trains the frame classifier on the ground-truth mel `target`."""
        cepstra = self.compute_cepstra(target)
        logits = self.listener(cepstra + CLASSIFIER_NOISE_STD * torch.randn_like(cepstra), mask)
        return CLASSIFIER_WEIGHT * functional.cross_entropy(logits, token_ids)
