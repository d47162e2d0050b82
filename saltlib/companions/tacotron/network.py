"""What is added to Tacotron 2: encoder positions, prosody heads, and a duration-guided decoder.

The encoder has one position for each syllable or token, and one for each gap between words. `안녕, 친구!` is
`. 안 녕 , 친 구 !`, where the first period is the leading silence.

Durations guide the decoder in three ways. Each position's cumulative attention starts at minus its planned
steps, so location-sensitive attention sees the time that remains. Each frame's progress through its position
is an input. In synthesis, durations also bound the attention window and the stop step.
"""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from saltlib.audio import BANDS, FRAME_RATE
from saltlib.companions.tacotron.settings import TacotronSettings
from saltlib.models.components.aligned_backbone import compute_duration_deviance
from saltlib.models.components.segmentation import (
    JAMO_ROW_COUNT,
    PAUSE_PUNCTUATION,
    get_jamo_rows,
    group_syllables,
)
from saltlib.text.hangul import PUNCTUATION, join_syllable

GAP_SYMBOLS = "?!., "  # a run of punctuation becomes the first of these that it contains
SYLLABLE_ROWS = JAMO_ROW_COUNT + len(GAP_SYMBOLS)
FRAME_MS = 1000 / FRAME_RATE
PAUSE_UNIT_MS = 100  # the unit of the pause head, which keeps its loss near 1
FULL_BOUNDARY_MS = 200
MAX_POSITION_FRAMES = 100  # just over a second
OVERRUN_STEPS = 4  # decoding stops this long after the planned end, regardless of the stop gate
PHASE_COUNT = 8
_WEIGHTS, _CUMULATIVE_WEIGHTS, _CONTEXT = range(4, 7)  # indices of attention in torchaudio's decoder state


class Position(NamedTuple):
    label: str
    rows: tuple[int, ...]  # of the embedding table; their mean is the position's embedding
    token_count: int  # of the aligner's tokens that it covers, including <start> and <end>

    @property
    def is_gap(self) -> bool:
        return self.label in GAP_SYMBOLS


def build_positions(
    tokens: Sequence[str], encode: Callable[[Sequence[str]], list[int]] | None
) -> list[Position]:
    """Return a position for each token if `encode` is given, and otherwise for each syllable."""
    positions = []
    tokens = [".", *tokens, "."]  # for the aligner's <start> and <end>
    runs = (list(run) for _, run in groupby(tokens, PUNCTUATION.__contains__))
    for group in runs if encode else group_syllables(tokens):
        if group[0] in PUNCTUATION:
            symbols = {"," if token in PAUSE_PUNCTUATION else token for token in group}
            symbol = next((symbol for symbol in GAP_SYMBOLS if symbol in symbols), " ")
            rows = encode([symbol]) if encode else [JAMO_ROW_COUNT + GAP_SYMBOLS.index(symbol)] * 3
            positions.append(Position(symbol, tuple(rows), len(group)))
        elif encode:
            positions += [Position(token, (row,), 1) for token, row in zip(group, encode(group), strict=True)]
        else:
            positions.append(Position(join_syllable(*group), get_jamo_rows(*group), len(group)))
    return positions


class Prosody(NamedTuple):
    """Tensors of shape (batch, positions). A gap's frames are the pause after the previous position."""

    frames: Tensor
    pause_ms: Tensor
    boundary: Tensor  # 0 inside a word, 0.5 between words, and up to 1 as the pause there grows

    @classmethod
    def from_durations(cls, frames: Tensor, gaps: Tensor) -> "Prosody":
        """Return the training targets for aligned durations."""
        pause_ms = _shift_left(frames * gaps) * FRAME_MS
        return cls(frames, pause_ms, _shift_left(gaps) * (1 + (pause_ms / FULL_BOUNDARY_MS).clamp(max=1)) / 2)


class ProsodyHeads(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.self_attention = nn.TransformerEncoderLayer(channels, 2, channels, dropout=0, batch_first=True)
        self.to_boundary_and_pause = nn.Linear(channels, 2)
        self.duration_convolution = nn.Conv1d(channels, channels, 3, padding=1)
        self.to_log_frames = nn.Sequential(nn.ReLU(), nn.LayerNorm(channels), nn.Linear(channels, 1))

    def forward(self, encoded: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the log frame count, the pause in ms and the boundary logit of each position."""
        attended = self.self_attention(encoded, src_key_padding_mask=~mask)
        boundary, pause = self.to_boundary_and_pause(attended).unbind(-1)
        log_frames = self.to_log_frames(self.duration_convolution(encoded.mT).mT)[..., 0]
        return log_frames, pause * PAUSE_UNIT_MS, boundary

    def compute_losses(
        self, encoded: Tensor, mask: Tensor, gaps: Tensor, target: Prosody
    ) -> dict[str, Tensor]:
        """Return the duration, pause and boundary losses."""
        log_frames, pause_ms, boundary = self(encoded, mask)
        is_speech = mask & ~gaps
        deviance = compute_duration_deviance(log_frames, target.frames)[mask & ~_is_pause(gaps)].mean()
        pause_error = functional.mse_loss(pause_ms[is_speech], target.pause_ms[is_speech])
        entropy = functional.binary_cross_entropy_with_logits(boundary[is_speech], target.boundary[is_speech])
        return {
            "duration": 0.1 * deviance,
            "pause": 0.3 * pause_error / PAUSE_UNIT_MS**2,
            "boundary": 0.3 * entropy,
        }

    def predict(self, encoded: Tensor, gaps: Tensor, slowdown: float = 1, pause_scale: float = 1) -> Prosody:
        """Return the prosody, with durations scaled by `slowdown` and pauses by `pause_scale`."""
        log_frames, pause_ms, boundary = self(encoded, torch.ones_like(gaps))
        pause_ms = pause_scale * pause_ms.relu() * _shift_left(gaps)  # no pause inside a word
        pause_frames = pause_ms.roll(1, dims=1) / FRAME_MS
        frames = torch.where(_is_pause(gaps), pause_frames, slowdown * log_frames.exp())
        frames = frames.nan_to_num().clamp(max=MAX_POSITION_FRAMES)  # NaN would bypass the bound
        return Prosody(frames, pause_ms, boundary.sigmoid() * ~gaps)


class DecoderOutput(NamedTuple):
    mel: Tensor  # (batch, frames, bands)
    stop: Tensor  # (batch, steps), logits
    attention: Tensor  # (batch, steps, positions)


class DurationGuidedDecoder(nn.Module):
    """Runs the step function of torchaudio's `decoder`. `frames` is always (batch, positions) durations."""

    def __init__(self, decoder: Any, settings: TacotronSettings) -> None:
        super().__init__()
        self.decoder = decoder
        self.frames_per_step = decoder.n_frames_per_step
        self.settings = settings
        self.clock = nn.Linear((PHASE_COUNT + 3) * self.frames_per_step, decoder.prenet_dim)

    def forward(self, memory: Tensor, mask: Tensor, frames: Tensor, mel: Tensor) -> DecoderOutput:
        """Return the teacher-forced output for the target `mel`.

        A step costs about as much for one example as for fifty, so the steps are split into chunks that run
        as a batch, each initialized with the target attention.
        """
        targets = mel.reshape(len(mel), -1, BANDS * self.frames_per_step)
        steps = targets.shape[1]
        chunk_count = math.ceil(steps / (self.settings.chunk_steps or steps))
        chunk_size = math.ceil(steps / chunk_count)
        padded_steps = chunk_count * chunk_size
        inputs = self.decoder.prenet(functional.pad(targets, (0, 0, 1, padded_steps - steps - 1)))
        if self.training:
            inputs = inputs * (torch.rand_like(inputs[..., :1]) >= self.settings.history_dropout)
        inputs = inputs + self._embed_progress(frames, padded_steps)
        inputs = inputs.view(len(mel) * chunk_count, chunk_size, -1)
        attention = compute_target_attention(frames, padded_steps, self.frames_per_step)
        previous_attention = functional.pad(attention, (0, 0, 1, -1))
        memory, mask, frames = (
            tensor.repeat_interleave(chunk_count, dim=0) for tensor in (memory, mask, frames)
        )
        state = self._initialize_state(memory, frames)
        state[_WEIGHTS] = previous_attention[:, ::chunk_size].flatten(0, 1)
        state[_CUMULATIVE_WEIGHTS] += previous_attention.cumsum(dim=1)[:, ::chunk_size].flatten(0, 1)
        state[_CONTEXT] = (state[_WEIGHTS][:, None] @ memory)[:, 0]
        outputs = [self._decode_step(step_input, state, ~mask) for step_input in inputs.unbind(dim=1)]
        return _stack_outputs(outputs, len(mel), steps)

    def generate(self, memory: Tensor, frames: Tensor, window_frames: int) -> DecoderOutput:
        """Return the autoregressive output for one sentence. A `window_frames` of 0 disables the window."""
        ends = frames.cumsum(dim=1)
        max_steps = int(ends[0, -1] / self.frames_per_step) + 1 + OVERRUN_STEPS
        state = self._initialize_state(memory, frames)
        mel = memory.new_zeros(1, BANDS * self.frames_per_step)
        outputs = []
        for step, progress in enumerate(self._embed_progress(frames, max_steps).unbind(dim=1)):
            time = min((step + 0.5) * self.frames_per_step, float(ends[0, -1]))
            outside_window = (ends < time - window_frames) | (ends - frames > time + window_frames)
            step_input = self.decoder.prenet(mel) + progress
            outputs.append(self._decode_step(step_input, state, outside_window & (window_frames > 0)))
            mel, stop, _ = outputs[-1]
            if stop > 0 and time >= ends[0, -2]:  # never before the planned end of the last syllable
                break
        return _stack_outputs(outputs, 1, len(outputs))

    def _initialize_state(self, memory: Tensor, frames: Tensor) -> list[Tensor]:
        *state, processed_memory = self.decoder._initialize_decoder_states(memory)
        state[_CUMULATIVE_WEIGHTS] = -frames / self.frames_per_step
        return [*state, memory, processed_memory]

    def _decode_step(self, inputs: Tensor, state: list[Tensor], excluded: Tensor) -> tuple[Tensor, ...]:
        mel, stop, *state[:7] = self.decoder.decode(inputs, *state, excluded)
        return mel, stop, state[_WEIGHTS]

    def _embed_progress(self, frames: Tensor, steps: int) -> Tensor:
        ends = frames.cumsum(dim=1)
        time = torch.arange(steps * self.frames_per_step, device=frames.device).repeat(len(ends), 1) + 0.5
        index = torch.searchsorted(ends, time).clamp(max=ends.shape[1] - 1)
        length = frames.gather(1, index).clamp(min=1)
        remaining = (ends.gather(1, index) - time).relu()
        centers = torch.linspace(0, 1, PHASE_COUNT, device=frames.device)
        phase = (-((((remaining / length)[..., None] - centers) * PHASE_COUNT) ** 2) / 2).exp()
        edges = [length.log() - 2, (-remaining / 3).exp(), ((remaining - length) / 3).exp()]
        return self.clock(torch.cat([phase, torch.stack(edges, dim=-1)], dim=-1).view(len(ends), steps, -1))


def compute_target_attention(frames: Tensor, steps: int, frames_per_step: int) -> Tensor:
    """Return the fraction of each decoder step that each position covers, as (batch, steps, positions)."""
    edges = torch.arange(steps + 1, device=frames.device)[:, None] * frames_per_step
    elapsed = torch.minimum((edges - (frames.cumsum(dim=1) - frames)[:, None]).relu(), frames[:, None])
    return elapsed.diff(dim=1) / frames_per_step


def _stack_outputs(outputs: list[tuple[Tensor, ...]], batch_size: int, steps: int) -> DecoderOutput:
    stacked = (torch.stack(part, dim=1) for part in zip(*outputs, strict=True))
    mel, stop, attention = (part.view(batch_size, -1, part.shape[-1])[:, :steps] for part in stacked)
    return DecoderOutput(mel.reshape(batch_size, -1, BANDS), stop[..., 0], attention)


def _shift_left(values: Tensor) -> Tensor:
    return functional.pad(values[:, 1:], (0, 1))


def _is_pause(gaps: Tensor) -> Tensor:
    """Return the mask of every gap but the first, which follows no syllable."""
    return functional.pad(gaps[:, 1:], (1, 0))
