"""Training settings and schedules. The defaults suit the small voice."""

import math
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from saltlib.settings import Settings, Steps


class LinearDecay(Settings):
    zero_at: PositiveInt  # the step at which the learning rate would reach zero, which may be after the last


class TrainingSettings(Settings):
    _OMIT_FROM_KEY_IF_DEFAULT: ClassVar[set[str]] = {
        "early_checkpoints",
        "main_speaker_share",
        "main_speaker_final_share",
    }

    steps: Steps = 1500  # optimizer updates
    checkpoint_every: PositiveInt = 300  # steps between checkpoints
    early_checkpoints: list[PositiveInt] = Field(default_factory=list)  # additional steps to save
    batch_frames: PositiveInt = 2400  # the maximum number of mel frames in a batch; a second has 94
    batch_utterances: PositiveInt = 64  # the maximum number of utterances in a batch
    micro_batches: PositiveInt = 1  # parts of a batch, accumulated in turn or distributed over processes
    learning_rate: PositiveFloat = 6e-3  # the peak rate, after the warm-up
    warmup_steps: NonNegativeInt = 100  # steps over which the rate rises from zero
    # The schedule after the warm-up; {zero_at: STEP} is linear.
    decay: Literal["cosine", "none"] | LinearDecay = "cosine"
    weight_decay: NonNegativeFloat = 1.0  # AdamW's weight decay
    max_gradient_norm: PositiveFloat = 1.0  # gradients are clipped to this norm
    # The decay of the weights' moving average, which checkpoints store.
    ema_decay: Annotated[float, Field(ge=0, lt=1)] = 0.995
    # With several speakers, the fraction of batches that hold only the main speaker.
    main_speaker_share: Annotated[float, Field(ge=0, le=1)] = 0.15
    main_speaker_final_share: Annotated[float, Field(ge=0, le=1)] = 0.7  # that fraction in the last quarter

    @model_validator(mode="after")
    def _validate_decay(self) -> Self:
        if isinstance(self.decay, LinearDecay) and self.decay.zero_at < self.steps:
            raise ValueError(f"decay.zero_at={self.decay.zero_at} must be at least steps={self.steps}")
        return self

    @property
    def checkpoint_steps(self) -> list[int]:
        """The steps at which a checkpoint is saved, in ascending order."""
        early_steps = [step for step in self.early_checkpoints if step < self.steps]
        regular_steps = range(self.checkpoint_every, self.steps, self.checkpoint_every)
        return sorted({*early_steps, *regular_steps, self.steps})

    def get_main_speaker_fraction(self, step: int) -> float:
        """Return the probability that the batch of `step` holds only the main speaker."""
        return self.main_speaker_final_share if step > 0.75 * self.steps else self.main_speaker_share

    def get_learning_rate(self, step: int) -> float:
        """Return the learning rate of `step`, counted from 1. Resuming therefore needs no scheduler state."""
        if step <= self.warmup_steps:
            return self.learning_rate * step / self.warmup_steps
        decay_step = step - 1 - self.warmup_steps
        if isinstance(self.decay, LinearDecay):
            return self.learning_rate * (1 - decay_step / (self.decay.zero_at - self.warmup_steps))
        if self.decay == "cosine":
            progress = decay_step / (self.steps - self.warmup_steps)
            return self.learning_rate * (0.5 + 0.5 * math.cos(math.pi * progress))
        return self.learning_rate

    def get_ema_decay(self, step: int) -> float:
        """Return the EMA decay of `step`. It starts low, so that the initial weights are soon forgotten."""
        return min(self.ema_decay, step / (step + 9))
