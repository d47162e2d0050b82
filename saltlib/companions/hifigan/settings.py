"""The size of a HiFi-GAN and the weights of its losses. The defaults suit a laptop."""

import math
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from saltlib.audio import HOP
from saltlib.models.base_settings import ModelSettings
from saltlib.settings import Width

Sizes = Annotated[list[Width], Field(min_length=1, max_length=64)]


class HifiGanSettings(ModelSettings):
    _OMIT_FROM_KEY_IF_DEFAULT: ClassVar[set[str]] = {
        "bfloat16",
        "generator",
        "period_samples",
        "period_weight",
        "spectrogram_channels",
    }

    # The published generator, or one that filters a harmonic source and needs far less training.
    generator: Literal["upsampling", "source-filter"] = "upsampling"
    channels: Width = 128  # the generator's channel count, halved by each upsampling
    # The upsampling factor of each stage; their product must be 256.
    upsampling: Sizes = Field(default_factory=lambda: [8, 8, 4])
    kernels: Sizes = Field(default_factory=lambda: [3])  # the residual blocks' kernel sizes
    dilations: Sizes = Field(default_factory=lambda: [1, 3])  # the dilations of its residual layers
    periods: Sizes = Field(default_factory=lambda: [2, 3, 5, 7, 11])  # one per discriminator
    # The channel count of each discriminator layer.
    discriminator_channels: Sizes = Field(default_factory=lambda: [8, 16, 32, 32])
    # How many samples of a segment the period discriminators score; by default, all.
    period_samples: Annotated[int, Field(ge=HOP)] | None = None
    spectrogram_channels: Literal[0] | Width = 0  # the width of a mel discriminator; 0 omits it
    segment_frames: Annotated[Width, Field(ge=8)] = 20  # the length of a training segment
    adversarial_from: PositiveInt = 1  # before this step, the generator has only the mel loss
    mel_weight: NonNegativeFloat = 45  # the weight of the mel loss
    period_weight: NonNegativeFloat = 1  # the weight of the period discriminators' adversarial loss
    feature_weight: NonNegativeFloat = 2  # the weight of the feature matching loss
    penalty_weight: NonNegativeFloat = 10  # the weight of the gradient penalty
    bfloat16: bool = False  # train an upsampling generator in bfloat16 if the hardware supports it

    @property
    def nominal_precision(self) -> str:
        return "bfloat16" if self.bfloat16 and self.generator == "upsampling" else "float32"

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        if math.prod(self.upsampling) != HOP or 1 in self.upsampling:
            raise ValueError(f"upsampling={self.upsampling} must be factors above 1 whose product is {HOP}")
        if self.channels < 2 ** len(self.upsampling):
            raise ValueError(f"channels={self.channels} is too few to halve {len(self.upsampling)} times")
        if not all(kernel % 2 for kernel in self.kernels):
            raise ValueError(f"kernels={self.kernels} must all be odd")
        return self
