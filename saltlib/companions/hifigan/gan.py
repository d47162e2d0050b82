"""HiFi-GAN's generator and discriminators as one trainable model, with their losses."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm
from torchaudio.transforms import MelSpectrogram
from vocos.discriminators import DiscriminatorP
from vocos.loss import DiscriminatorLoss, FeatureMatchingLoss, GeneratorLoss

from saltlib.audio import BANDS, FFT_SIZE, HOP, SAMPLE_RATE
from saltlib.companions.hifigan.generator import UpsamplingGenerator
from saltlib.companions.hifigan.settings import HifiGanSettings
from saltlib.errors import SaltError
from saltlib.models.backbone import Example, Trainable
from saltlib.models.components.spectral import MEL_FLOOR
from saltlib.models.vocoders.hifigan import LEAKY_SLOPE, MEL_MEAN, MEL_SCALE, SourceFilterGenerator

# The penalty holds the discriminator's gradient norm at 1, so its scores differ by no more than its inputs.
# Speech has an amplitude of about 0.1, which is too small to reach the hinge loss's margins of ±1.
DISCRIMINATOR_GAIN = 10


class Gan(Trainable):
    """The generator and the discriminators as one model, so that the shared trainer trains both.

    Each side's loss terms treat the other side as constant, so one backward pass gives both their gradients.

    Args:
        predicted_paths: By example id, a backbone's mel that is aligned with the recording.
    """

    def __init__(self, settings: HifiGanSettings, predicted_paths: Mapping[str, Path] | None = None) -> None:
        super().__init__()
        self.settings = settings
        self.predicted_paths = predicted_paths or {}
        self.generator: SourceFilterGenerator | UpsamplingGenerator
        if settings.generator == "source-filter":
            self.generator = SourceFilterGenerator(settings.channels, settings.dilations)
        else:
            self.generator = UpsamplingGenerator(settings)
        self.input_frames = settings.segment_frames + 2 * self.generator.MARGIN_FRAMES
        self.discriminators = nn.ModuleList(
            _build_discriminator(period, settings.discriminator_channels) for period in settings.periods
        )
        channels = settings.spectrogram_channels
        self.spectrogram_discriminator = SpectrogramDiscriminator(channels) if channels else None
        # The standard mel, and one with short windows, which resolves clicks that long windows average out.
        self.spectra = nn.ModuleList(
            MelSpectrogram(SAMPLE_RATE, size, hop_length=size // 4, n_mels=bands, power=1)
            for size, bands in [(FFT_SIZE, BANDS), (FFT_SIZE // 4, BANDS // 4)]
        )

    def prepare(self, examples: Sequence[Example]) -> None:
        for example in examples:
            if example.frames < self.input_frames:
                raise SaltError(
                    f"{example.id} has {example.frames} frames; hifigan.segment_frames="
                    f"{self.settings.segment_frames} needs {self.input_frames}"
                )

    def losses(self, batch: Sequence[Example]) -> dict[str, Tensor]:
        is_predicted = [
            (index + self.step) % 2 == 0 and example.id in self.predicted_paths
            for index, example in enumerate(batch)
        ]
        segments = map(self._sample_segment, batch, is_predicted)
        mel, real = map(self.pad_batch, zip(*segments, strict=True))
        if isinstance(self.generator, SourceFilterGenerator):
            source = self.generator.synthesize_source(mel)
            fake = self.generator(mel, source)
            # Regression from a predicted mel to the recording would undo the backbone's postfilter.
            target = torch.where(torch.tensor(is_predicted, device=self.device)[:, None], source, real)
        else:
            use_bfloat16 = self.settings.resolve_precision(self.device) == "bfloat16"
            with torch.autocast(self.device.type, torch.bfloat16, enabled=use_bfloat16):
                fake = self.generator(mel).float()
            target = real
        start = self.generator.MARGIN_FRAMES * HOP
        real, fake, target = (waveforms[:, start : -start or None] for waveforms in (real, fake, target))
        errors = [
            functional.l1_loss(_to_log(to_mel(fake)), _to_log(to_mel(target))) for to_mel in self.spectra
        ]
        terms = {"mel": self.settings.mel_weight * torch.stack(errors).mean()}
        if self.step < self.settings.adversarial_from:
            return terms
        if self.spectrogram_discriminator:
            terms |= self._compute_spectrogram_losses(self.spectrogram_discriminator, real, fake)
        real, fake = (
            DISCRIMINATOR_GAIN * samples[:, : self.settings.period_samples] for samples in (real, fake)
        )
        return terms | self._compute_period_losses(real, fake)

    def get_checkpoint_state(self) -> dict[str, Tensor]:
        return {name: value.half() for name, value in self.generator.state_dict(prefix="generator.").items()}

    def _compute_spectrogram_losses(self, critic: nn.Module, real: Tensor, fake: Tensor) -> dict[str, Tensor]:
        real_mel, fake_mel = (_to_log(self.spectra[0](waveforms)) for waveforms in (real, fake))
        discriminator_loss = DiscriminatorLoss()([critic(real_mel)], [critic(fake_mel.detach())])[0]
        return {
            "spectrogram_adversarial": GeneratorLoss()([_call_frozen(critic, fake_mel)])[0].sum(),
            "spectrogram_discriminator": discriminator_loss.sum(),
        }

    def _compute_period_losses(self, real: Tensor, fake: Tensor) -> dict[str, Tensor]:
        critics = self.discriminators
        real_scores, real_features = zip(*(critic(real) for critic in critics), strict=True)
        detached_scores = [critic(fake.detach())[0] for critic in critics]
        fake_scores, fake_features = zip(*(_call_frozen(critic, fake) for critic in critics), strict=True)
        targets = [[layer.detach() for layer in layers] for layers in real_features]
        real_fraction = torch.rand(len(real), device=real.device)
        penalty = compute_gradient_penalty(self._compute_score, real, fake, real_fraction)
        return {
            "adversarial": self.settings.period_weight * GeneratorLoss()(fake_scores)[0].sum(),
            "features": self.settings.feature_weight * FeatureMatchingLoss()(targets, fake_features).sum(),
            "discriminator": DiscriminatorLoss()(real_scores, detached_scores)[0].sum(),
            "penalty": self.settings.penalty_weight * penalty,
        }

    def _compute_score(self, waveforms: Tensor) -> Tensor:
        """Return a score for each example, scaled so that its gradient norm is independent of the length."""
        scores = torch.cat([critic(waveforms)[0] for critic in self.discriminators], dim=1)
        return scores.sum(dim=1) / scores.shape[1] ** 0.5

    def _sample_segment(self, example: Example, is_predicted: bool) -> tuple[Tensor, Tensor]:
        frames = self.input_frames
        start = int(torch.randint(example.frames - frames + 1, ()))
        mel_path = self.predicted_paths[example.id] if is_predicted else example.mel_path
        mel = np.load(mel_path, mmap_mode="r")[start : start + frames]
        waveform = np.load(str(example.samples_path), mmap_mode="r")[start * HOP : (start + frames - 1) * HOP]
        return torch.tensor(mel), torch.tensor(waveform)


class SpectrogramDiscriminator(nn.Module):
    """Scores patches of a log mel. It detects oversmoothing far sooner than a waveform discriminator does."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        wide = 2 * channels
        self.layers = nn.Sequential()
        for shape in [(2, channels, 3, 1), (channels, wide, 4, 2), (wide, wide, 4, 2), (wide, wide, 3, 1)]:
            self.layers.append(weight_norm(nn.Conv2d(*shape, padding=1)))
            self.layers.append(nn.LeakyReLU(LEAKY_SLOPE))
        self.layers.append(nn.Conv2d(wide, 1, 3, padding=1))

    def forward(self, mel: Tensor) -> Tensor:
        """Return (batch, patches) scores for (batch, bands, frames)."""
        frequencies = torch.linspace(-1, 1, BANDS, device=mel.device)[:, None].expand_as(mel)
        inputs = torch.stack([(mel - MEL_MEAN) / MEL_SCALE, frequencies], dim=1)
        return self.layers(inputs.contiguous(memory_format=torch.channels_last)).flatten(1)


def compute_gradient_penalty(
    score: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor, real_fraction: Tensor
) -> Tensor:
    """Return the mean of (‖∇ score‖ − 1)² at interpolations of `real` and `fake`.

    `score` returns one number per example, `real_fraction` is (batch,), and the norm is over an example.
    """
    mixture = torch.lerp(fake, real, real_fraction[:, None]).detach().requires_grad_()
    (gradient,) = torch.autograd.grad(score(mixture).sum(), mixture, create_graph=True)
    return (gradient.norm(dim=1) - 1).square().mean()


def _build_discriminator(period: int, channels: list[int]) -> DiscriminatorP:
    """Return Vocos's period discriminator with `channels`, since its fixed widths are too slow on a CPU."""
    with torch.device("meta"):
        discriminator = DiscriminatorP(period)
    strides = [3] * (len(channels) - 1) + [1]
    discriminator.convs = nn.ModuleList(
        weight_norm(nn.Conv2d(in_channels, out_channels, (5, 1), (stride, 1), (2, 0)))
        for (in_channels, out_channels), stride in zip(pairwise([1, *channels]), strides, strict=True)
    )
    discriminator.conv_post = weight_norm(nn.Conv2d(channels[-1], 1, (3, 1), padding=(1, 0)))
    return discriminator


def _call_frozen(module: nn.Module, inputs: Tensor) -> Any:
    weights = {name: weight.detach() for name, weight in module.named_parameters()}
    return functional_call(module, weights, inputs)


def _to_log(magnitudes: Tensor) -> Tensor:
    """Return the logarithm with a soft floor, so that the exact level of silence adds no loss."""
    return (magnitudes + np.exp(MEL_FLOOR)).log()
