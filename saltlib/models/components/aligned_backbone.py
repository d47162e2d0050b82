"""The base class of backbones that train on durations from the HMM aligner.

A token of several phones, such as a syllable, is split into one subtoken per phone. Each subtoken has its own
embedding and states, so an utterance has the same number of states in every scheme.
"""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from saltlib.audio import BANDS, FRAME_RATE
from saltlib.errors import SaltError
from saltlib.models.backbone import Backbone, Example
from saltlib.models.components.aligner import FEATURE_SIZE, Aligner, TrainingPairs, compute_alignment_features
from saltlib.models.components.spectral import MEL_FLOOR
from saltlib.text.token_parts import find_fallback_token, get_base_jamo, get_subtoken_names, sounds

ALIGNER_SAMPLE_FRAMES = int(10 * 60 * FRAME_RATE)  # for fitting the aligner and the global statistics
SPEAKER_SAMPLE_FRAMES = int(60 * FRAME_RATE)  # for estimating one speaker's offsets
START = "<start>"
END = "<end>"


class SpeakerTable(nn.Module):
    """Speaker-specific parameters, one row per speaker. Row 0 is the main speaker."""

    mel_offset: Tensor  # the speaker's mean mel minus the model's
    pitch_offset: Tensor  # the speaker's median pitch minus the model's

    def __init__(self, names: Sequence[str], channels: int) -> None:
        super().__init__()
        self.rows = {name: row for row, name in enumerate(names)}
        self.embedding = nn.Parameter(torch.zeros(len(names), channels))
        self.register_buffer("mel_offset", torch.zeros(len(names), BANDS))
        self.register_buffer("pitch_offset", torch.zeros(len(names)))

    def get_index(self, name: str) -> int:
        """Return the row of the speaker `name`, or the main speaker's if `name` is empty."""
        if name and name not in self.rows:
            raise SaltError(f"this model was not trained on the speaker {name!r}")
        return self.rows.get(name, 0)

    def get_indices(self, names: Sequence[str]) -> Tensor:
        """Return the rows of the speakers `names`, on the module's device."""
        return torch.tensor([self.get_index(name) for name in names], device=self.embedding.device)

    def remap_state(self, base: "SpeakerTable | None") -> dict[str, Tensor]:
        """Return the state of `base` in this table's row order. New speakers copy its main speaker."""
        if base is None:
            return self.state_dict()
        base_rows = [base.rows.get(name, 0) for name in self.rows]
        return {name: tensor[base_rows] for name, tensor in base.state_dict().items()}


class AlignedBackbone(Backbone):
    """A backbone with an aligner. The keys of its `token_ids` are subtokens.

    Args:
        vocabulary: The scheme's tokens.
        states: The number of HMM states per subtoken.
        align_tags: If false, a tagged subtoken is aligned and classified as its untagged form.
    """

    alignment_ids: Tensor  # for each subtoken id, the id that the aligner and the frame classifier use
    speakers: SpeakerTable | None

    def __init__(self, vocabulary: list[str], states: int = 6, align_tags: bool = True) -> None:
        super().__init__()
        self.states = states
        self._subtokens = {token: get_subtoken_names(token) for token in vocabulary}
        self._phones = {
            subtoken: phone
            for token in vocabulary
            for subtoken, phone in zip(self._subtokens[token], sounds(token), strict=True)
        }
        self.token_ids = {subtoken: index for index, subtoken in enumerate([START, END, *self._phones])}
        units = [name if align_tags else _strip_tags(name, self._phones) for name in self._phones]
        alignment_ids = torch.tensor(self.encode([START, END, *units]))
        self.register_buffer("alignment_ids", alignment_ids, persistent=False)
        state_count = len(self.token_ids) * states
        aligner = Aligner.from_flat_start(state_count, np.zeros(FEATURE_SIZE), np.ones(FEATURE_SIZE))
        for name, array in vars(aligner).items():
            self.register_buffer(f"aligner_{name}", torch.from_numpy(array).float())
        self._duration_cache: dict[str, Tensor] = {}
        self.speakers = None
        self.is_fine_tuning = False  # if so, `prepare` adapts the aligner and keeps the global statistics

    def load_base_weights(self, base: Backbone) -> None:
        # A subtoken with no base token starts from the Gaussian of all states pooled.
        means = base.get_buffer("aligner_mean")
        variances = base.get_buffer("aligner_variance")
        self.get_buffer("aligner_mean").copy_(means.mean(dim=0))
        self.get_buffer("aligner_variance").copy_(variances.mean(dim=0) + means.var(dim=0))
        super().load_base_weights(base)
        self.is_fine_tuning = True

    def find_base_token(self, token: str, base_tokens: Container[str]) -> str | None:
        if token in base_tokens:
            return token
        return find_fallback_token(self._phones.get(token, token), base_tokens)

    def get_token_tables(self) -> dict[str, int]:
        state = self.get_checkpoint_state()
        names = [name for name in state if name.startswith("aligner_") or "listener.outward" in name]
        return super().get_token_tables() | dict.fromkeys(names, 0)

    def _remap_base_state(self, base_state: dict[str, Tensor], base: Backbone) -> dict[str, Tensor]:
        state = {name: tensor for name, tensor in base_state.items() if not name.startswith("speakers.")}
        speaker_state = self.speakers.remap_state(getattr(base, "speakers", None)) if self.speakers else {}
        return state | {f"speakers.{name}": tensor for name, tensor in speaker_state.items()}

    def fit_speakers(self, examples: Sequence[Example], mel_mean: Tensor) -> None:
        """Estimate each speaker's offset from `mel_mean`, which a new model sets to the main speaker's."""
        if not self.speakers:
            return
        for row, sample in sorted(self.sample_by_speaker(examples).items()):
            frames = np.concatenate([load_floored_mel(example) for example in sample])
            speaker_mean = torch.from_numpy(frames.mean(axis=0))
            if row == 0 and not self.is_fine_tuning:
                mel_mean.copy_(speaker_mean)
            self.speakers.mel_offset[row] = speaker_mean.to(self.device) - mel_mean

    def sample_by_speaker(self, examples: Sequence[Example]) -> dict[int, Sequence[Example]]:
        """Return about SPEAKER_SAMPLE_FRAMES of `examples` for each row of the speaker table."""
        groups = defaultdict(list)
        for example in examples:
            groups[self.speakers.get_index(example.speaker) if self.speakers else 0].append(example)
        return {row: _subsample(group, SPEAKER_SAMPLE_FRAMES) for row, group in groups.items()}

    def load_normalized_mel(self, example: Example) -> np.ndarray:
        """Return the floored mel of `example`, minus its speaker's offset."""
        mel = load_floored_mel(example)
        if not self.speakers:
            return mel
        return mel - self.speakers.mel_offset[self.speakers.get_index(example.speaker)].cpu().numpy()

    def load_normalized_mels(self, batch: Sequence[Example]) -> Tensor:
        """Return the mels of `load_normalized_mel` as a padded batch on the model's device."""
        mels = self.pad_batch([torch.from_numpy(load_floored_mel(example)) for example in batch])
        if not self.speakers:
            return mels
        rows = self.speakers.get_indices([example.speaker for example in batch])
        return mels - self.speakers.mel_offset[rows, None]

    def add_speaker_offset(self, mel: Tensor, speaker: str) -> Tensor:
        """Return a speaker-normalized `mel` plus the offset of `speaker`."""
        return mel + self.speakers.mel_offset[self.speakers.get_index(speaker)] if self.speakers else mel

    def fit_aligner(self, examples: Sequence[Example]) -> tuple[Sequence[Example], Tensor]:
        """Fit the aligner to a sample of `examples`, and return that sample and its mel frames."""
        for example in examples:
            if example.frames < len(self.to_subtokens(example.tokens)):
                raise SaltError(f"{example.id}: the recording is far too short for its text")
        sample = _subsample(examples, ALIGNER_SAMPLE_FRAMES)
        mels = [self.load_normalized_mel(example) for example in sample]
        pairs = [
            (self._get_state_ids(example), compute_alignment_features(mel))
            for example, mel in zip(sample, mels, strict=True)
        ]
        aligner = self._get_aligner().adapt(pairs) if self.is_fine_tuning else self._fit_new_aligner(pairs)
        for name, array in vars(aligner).items():
            self.get_buffer(f"aligner_{name}").copy_(torch.from_numpy(array))
        return sample, torch.from_numpy(np.concatenate(mels)).to(self.device)

    def _fit_new_aligner(self, pairs: TrainingPairs) -> Aligner:
        """Most subtokens are too rare for a flat start, so their states are first tied to their jamo's."""
        names = list(self.token_ids)
        state_count = len(names) * self.states
        tied_names = [
            name if self._phones.get(name, name) == name else _strip_tags(name, self._phones)
            for name in names
        ]
        if tied_names == names:
            return Aligner.fit(pairs, state_count)
        tied_states = _expand_states(np.array(self.encode(tied_names)), self.states)
        tied_pairs = [(tied_states[states], features) for states, features in pairs]
        tied_aligner = Aligner.fit(tied_pairs, state_count)
        return Aligner(*(array[tied_states] for array in vars(tied_aligner).values())).adapt(pairs)

    def align_tokens(self, example: Example) -> list[tuple[str, int]]:
        tokens = [START, *example.tokens, END]
        durations = self.get_durations(example).split([len(self.to_subtokens([token])) for token in tokens])
        return [(token, int(frames.sum())) for token, frames in zip(tokens, durations, strict=True)]

    def get_durations(self, example: Example) -> Tensor:
        """Return the frame count of each subtoken of `example`, which is cached."""
        if example.id not in self._duration_cache:
            self._duration_cache[example.id] = self._align_states(example).view(-1, self.states).sum(dim=1)
        return self._duration_cache[example.id]

    def get_frame_token_ids(self, example: Example) -> Tensor:
        """Return the subtoken id of each frame of `example`."""
        ids = torch.tensor(self._encode_utterance(example.tokens))
        return ids.repeat_interleave(self.get_durations(example))

    def to_subtokens(self, tokens: Sequence[str]) -> list[str]:
        """Return the subtokens of `tokens`. A subtoken maps to itself."""
        return [subtoken for token in tokens for subtoken in self._subtokens.get(token, [token])]

    def _encode_utterance(self, tokens: list[str]) -> list[int]:
        return self.encode([START, *self.to_subtokens(tokens), END])

    def _align_states(self, example: Example) -> Tensor:
        """Return the frame count of each HMM state of `example`."""
        features = compute_alignment_features(self.load_normalized_mel(example))
        return torch.from_numpy(self._get_aligner().compute_durations(self._get_state_ids(example), features))

    def _get_aligner(self) -> Aligner:
        buffers = (self.get_buffer(f"aligner_{field.name}") for field in dataclasses.fields(Aligner))
        return Aligner(*(buffer.cpu().double().numpy() for buffer in buffers))

    def _get_state_ids(self, example: Example) -> np.ndarray:
        ids = self.alignment_ids.cpu().numpy()[self._encode_utterance(example.tokens)]
        return _expand_states(ids, self.states)


def load_floored_mel(example: Example) -> np.ndarray:
    """Return the log mel of `example`, clipped at MEL_FLOOR."""
    return example.mel().clip(min=MEL_FLOOR)


def compute_duration_deviance(log_predicted: Tensor, frames: Tensor) -> Tensor:
    """Return the Poisson deviance, which the mean duration minimizes and which is defined at 0 frames."""
    return log_predicted.exp() - frames * (log_predicted + 1) + torch.xlogy(frames, frames)


def _strip_tags(subtoken: str, phones: Mapping[str, str]) -> str:
    """Return the base jamo of `subtoken`, or that jamo's default phone, if `phones` has either."""
    return find_fallback_token(get_base_jamo(phones[subtoken]), phones) or subtoken


def _expand_states(ids: np.ndarray, states_per_id: int) -> np.ndarray:
    return (ids[:, None] * states_per_id + np.arange(states_per_id)).ravel()


def _subsample(examples: Sequence[Example], target_frames: int) -> Sequence[Example]:
    """Return evenly spaced `examples` that total about `target_frames`."""
    return examples[:: math.ceil(sum(example.frames for example in examples) / target_frames)]
