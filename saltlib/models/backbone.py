"""The interface between a model and the code that trains it and synthesizes with it."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from saltlib.devices import to_device
from saltlib.errors import SaltError
from saltlib.text.token_parts import find_fallback_token

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RawText:
    """Unnormalized text, with an optional reading guide, for a backbone that takes it as input."""

    text: str
    guide: Any = None  # a pydantic model

    def get_key_fields(self) -> list[object]:
        """Return the values that are hashed into cache keys."""
        return [self.text, self.guide and self.guide.model_dump()]


@dataclass(frozen=True)
class Example:
    """One training utterance, whose mel is loaded on demand."""

    id: str
    tokens: list[str]
    frames: int
    mel_path: Path
    raw_text: RawText | None = None
    samples_path: Path | None = None  # the waveform, for training a vocoder
    speaker: str = ""
    is_main_speaker: bool = True  # the target speaker, whom training oversamples

    def mel(self) -> np.ndarray:
        """Return the (frames, bands) log mel."""
        return np.load(self.mel_path)


@dataclass(frozen=True)
class Prompt:
    """An audio prompt and its transcript, for a backbone that clones a voice."""

    tokens: list[str]
    syllables: int
    mel: np.ndarray


@dataclass(frozen=True)
class Request:
    """One text to synthesize. Its mel must not depend on the other requests in its batch."""

    tokens: list[str]
    syllables: int
    prompt: Prompt | None = None
    raw_text: RawText | None = None
    speaker: str = ""  # empty selects the main speaker


class Trainable(nn.Module, ABC):
    """A model that computes losses for a batch."""

    step = 0  # set by the trainer

    def prepare(self, examples: Sequence[Example]) -> None:
        """Fit whatever precedes gradient descent. Must be deterministic: a resumed run calls it again."""

    @abstractmethod
    def losses(self, batch: Sequence[Example]) -> dict[str, Tensor]:
        """Return named loss terms, whose sum is minimized. The trainer seeds the global RNGs."""

    def get_checkpoint_state(self) -> dict[str, Tensor]:
        """Return the tensors that a checkpoint stores."""
        return self.state_dict()

    def load_checkpoint_state(self, tensors: dict[str, Tensor]) -> None:
        """Load `tensors`, whose names and shapes must match those of `get_checkpoint_state`."""
        expected = self.get_checkpoint_state()
        for name in expected.keys() | tensors.keys():
            if name not in expected or name not in tensors or expected[name].shape != tensors[name].shape:
                raise SaltError(f"the checkpoint does not match its backbone: they differ in tensor {name}")
        self.load_state_dict(tensors, strict=False)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def pad_batch(self, sequences: Sequence[Tensor], padding_value: int = 0) -> Tensor:
        """Return `sequences` as one padded, batch-first tensor on the model's device."""
        padded = pad_sequence(list(sequences), batch_first=True, padding_value=padding_value)
        return to_device(padded, self.device)


class Backbone(Trainable):
    """An acoustic model: a trainable model that synthesizes mels from tokens."""

    token_ids: dict[str, int]

    @abstractmethod
    def synthesize(self, requests: Sequence[Request]) -> list[Tensor]:
        """Return a (frames, bands) log mel for each request."""

    def synthesize_chunks(self, requests: Sequence[Request]) -> Iterator[Iterable[tuple[Tensor, int]]]:
        """Yield each request's (mel, approximate syllable count) chunks, which are vocoded one at a time."""
        batch_size = len(requests)
        while requests:
            batch = requests[:batch_size]
            try:
                mels = self.synthesize(batch)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise SaltError(
                        "synthesis of one sentence ran out of GPU memory; free the GPU, or shorten it"
                    ) from None
                batch_size = len(batch) // 2
                logger.warning(f"Synthesis ran out of GPU memory; retrying with batches of {batch_size}.")
                continue
            for request, mel in zip(batch, mels, strict=True):
                yield [(mel, request.syllables)]
            requests = requests[len(batch) :]

    def add_speakers(self, names: Sequence[str]) -> None:
        """Allocate parameters for the speakers `names`, of whom the first is the main speaker."""
        raise SaltError(f"{type(self).__name__} does not support several speakers")

    def load_base_weights(self, base: "Backbone") -> None:
        """Initialize from `base`, whose vocabulary may differ. See `find_base_token` for new tokens."""
        state = self.get_checkpoint_state()
        base_state = base.get_checkpoint_state()
        base_tokens = base.get_trained_tokens()
        id_pairs = []
        for token, token_id in self.token_ids.items():
            base_token = self.find_base_token(token, base_tokens)
            if base_token:
                id_pairs.append((token_id, base.token_ids[base_token]))
        ids, base_ids = torch.tensor(id_pairs, dtype=torch.long).view(-1, 2).T
        for name, first_row in self.get_token_tables().items():
            if name not in base_state:
                continue
            table = state[name].clone()
            rows = table[first_row:].view(len(self.token_ids), -1)
            base_rows = base_state[name][first_row:]
            if base_rows.numel() == len(base.token_ids) * rows.shape[1]:  # else loading reports the mismatch
                table[:first_row] = base_state[name][:first_row]
                rows[ids] = base_rows.reshape(-1, rows.shape[1])[base_ids]
                base_state[name] = table
        self.load_checkpoint_state(self._remap_base_state(base_state, base))

    def find_base_token(self, token: str, base_tokens: Container[str]) -> str | None:
        """Return the one of `base_tokens` that initializes `token`, such as its untagged form, or None."""
        return find_fallback_token(token, base_tokens)

    def get_trained_tokens(self) -> set[str]:
        """Return the tokens whose embeddings are trained."""
        return set(self.token_ids)

    def get_token_tables(self) -> dict[str, int]:
        """Return the name and first token row of each checkpoint tensor that is indexed by token."""
        state = self.get_checkpoint_state()
        token_count = len(self.token_ids)
        return {
            f"{name}.weight": module.num_embeddings - token_count  # F5-TTS's row 0 is padding
            for name, module in self.named_modules()
            if isinstance(module, nn.Embedding)
            and module.num_embeddings - token_count in (0, 1)
            and f"{name}.weight" in state
        }

    def _remap_base_state(self, base_state: dict[str, Tensor], base: "Backbone") -> dict[str, Tensor]:
        """Return `base_state` with the speaker rows and the optional tensors that this model has."""
        return base_state

    def align_tokens(self, example: Example) -> list[tuple[str, int]] | None:
        """Return each token of `example` with its frame count, or None if the backbone has no aligner."""
        return None

    def export(self, path: Path, step: int) -> None:
        """Write the weights to `path` in the format of the backbone's upstream package."""
        raise SaltError(f"{type(self).__name__} has no upstream format to export to")

    def encode(self, tokens: Sequence[str]) -> list[int]:
        """Return the ids of `tokens`."""
        try:
            return [self.token_ids[token] for token in tokens]
        except KeyError as error:
            raise SaltError(f"the token {error.args[0]!r} is not in this model's vocabulary") from None
