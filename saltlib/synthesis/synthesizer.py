"""Text-to-waveform synthesis from a checkpoint, for both experiments and `saltlib.speak`."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from saltlib.audio import compute_log_mel, read_audio, write_audio
from saltlib.corpus.speakers import find_speaker
from saltlib.corpus.utterance import Utterance
from saltlib.devices import get_device, use_single_thread
from saltlib.errors import SaltError
from saltlib.migrations import upgrade_model_spec
from saltlib.models.backbone import Backbone, Prompt, Request
from saltlib.models.checkpoints import load_checkpoint
from saltlib.progress import create_progress_bar
from saltlib.settings import apply_overrides
from saltlib.synthesis.model_spec import BUNDLED_VOICE, ModelSpec

MAX_CHARACTERS = 10_000  # about half an hour of speech
PROGRESS_DELAY_SECONDS = 2
UTTERANCES_PER_BATCH = 32  # bounds the memory for waveforms when synthesizing a transcript


def speak(
    texts: str | Iterable[str], checkpoint: str | Path | None = None, speaker: str | None = None
) -> Any:
    """Synthesize a text, or each of a list of texts.

    Args:
        texts: Korean text, which is normalized first.
        checkpoint: The model to use; by default the bundled voice.
        speaker: For a multi-speaker checkpoint; by default its main speaker.

    Returns:
        A float32 waveform at 24 kHz for a string, or a list of waveforms for a list.
    """
    synthesizer = Synthesizer(checkpoint or BUNDLED_VOICE)
    text_list = [texts] if isinstance(texts, str) else list(texts)
    waveforms = synthesizer.synthesize(text_list, speaker=speaker, show_progress=True)
    return waveforms[0] if isinstance(texts, str) else waveforms


class Synthesizer:
    """A checkpoint with its text front end and vocoder.

    Args:
        checkpoint: The checkpoint's path.
        overrides: Replace fields of its model spec, such as `vocoder` or `backbone.weights`.
    """

    def __init__(self, checkpoint: str | Path, overrides: dict[str, Any] | None = None) -> None:
        self.tensors, metadata = load_checkpoint(Path(checkpoint))
        if "recipe" not in metadata:
            raise SaltError(
                f"{checkpoint} is a resume file; use a file in the adjacent checkpoints directory"
            )
        self.step: int = metadata["step"]
        self.model_spec = ModelSpec.from_dict(apply_overrides(upgrade_model_spec(metadata), overrides or {}))
        base_id = self.model_spec.backbone.get_base_weights_id()
        if base_id != self.model_spec.base:
            raise SaltError(
                f"{checkpoint} was trained on the weights {self.model_spec.base}, not on {base_id}"
            )

    @use_single_thread()
    def load_model(self) -> Backbone:
        """Return the backbone with this checkpoint's weights. Checkpoints of one spec share the instance."""
        model = _build_cached_model(self.model_spec.model_dump_json())
        model.load_checkpoint_state(self.tensors)
        return model

    def synthesize(
        self,
        texts: Sequence[str],
        prompts: Sequence[Utterance] = (),
        speaker: str | None = None,
        show_progress: bool = False,
    ) -> list[np.ndarray]:
        """Return a 24 kHz waveform for each text. A backbone that needs `prompts` takes one per text."""
        speaker_name = "" if speaker is None else self._resolve_speaker(speaker)
        prompts_and_gains: Sequence[tuple[Prompt | None, float]] = [(None, 1.0)] * len(texts)
        if prompts:
            prompts_and_gains = [self.load_prompt(prompt) for prompt in prompts]
        requests = [
            Request(*self.tokenize_text(text), prompt, self.model_spec.build_raw_text(text), speaker_name)
            for text, (prompt, _) in zip(texts, prompts_and_gains, strict=True)
        ]
        vocoder = self.model_spec.vocoder.load_vocoder()
        waveforms = []
        with create_progress_bar(
            desc="Synthesizing",
            total=sum(request.syllables for request in requests),
            unit="syllable",
            delay=PROGRESS_DELAY_SECONDS,
            disable=not show_progress,
        ) as progress_bar:
            outputs = self.load_model().synthesize_chunks(requests)
            for chunks, (_, gain) in zip(outputs, prompts_and_gains, strict=True):
                segments = []
                for mel, syllable_count in chunks:
                    segments.append(vocoder(mel))
                    progress_bar.update(syllable_count)
                waveforms.append(_join_segments(segments, gain))
        return waveforms

    def write_utterances(
        self,
        utterances: Sequence[Utterance],
        directory: Path,
        prompt: Utterance | None = None,
        speaker: str | None = None,
    ) -> None:
        """Synthesize each of `utterances` into `directory`/ID.wav, after checking all of their texts."""
        paths = [directory / f"{utterance.id}.wav" for utterance in utterances]
        recordings = {item.audio.resolve() for item in [*utterances, prompt] if item and item.audio}
        for utterance, path in zip(utterances, paths, strict=True):
            if path.resolve() in recordings:
                raise SaltError(f"{path} is an input recording; write to another directory")
            utterance.map_text(self.tokenize_text)
        with create_progress_bar(desc="Synthesizing", total=len(paths), unit="utterance") as progress_bar:
            for start in range(0, len(paths), UTTERANCES_PER_BATCH):
                texts = [utterance.text for utterance in utterances[start : start + UTTERANCES_PER_BATCH]]
                waveforms = self.synthesize(texts, [prompt] * len(texts) if prompt else [], speaker)
                for index, waveform in enumerate(waveforms, start):
                    write_audio(paths[index], waveform)
                progress_bar.update(len(texts))

    def export(self, path: Path) -> None:
        """Write the weights to `path` in the format of the backbone's upstream package."""
        self.load_model().export(path, self.step)

    def tokenize_text(self, text: str) -> tuple[list[str], int]:
        """Return the tokens and the syllable count of `text`, or raise if it cannot be synthesized."""
        if len(text) > MAX_CHARACTERS:
            raise SaltError(
                f"a text has {len(text):,} characters, over the limit of {MAX_CHARACTERS:,}; split it"
            )
        tokens = self.model_spec.tokenize(text)
        syllable_count = self.model_spec.count_syllables(text)
        if not syllable_count:
            raise SaltError(f"there is nothing to say in {text!r}")
        return tokens, syllable_count

    def load_prompt(self, utterance: Utterance) -> tuple[Prompt, float]:
        """Return `utterance` as a prompt, and the gain that preprocessing applied to it."""
        utterance.validate_duration()
        waveform = read_audio(utterance.recording)
        if not waveform.any():
            raise SaltError(f"the prompt {utterance.recording} is silent")
        waveform, gain = self.model_spec.backbone.prepare_prompt(waveform)
        return Prompt(*utterance.map_text(self.tokenize_text), compute_log_mel(waveform)), gain

    def _resolve_speaker(self, name: str) -> str:
        backbone = self.model_spec.backbone
        if backbone.needs_prompt:
            raise SaltError(
                f"speaker={name!r} does not apply: {backbone.label} takes its speaker from a prompt"
            )
        if not self.model_spec.speakers:
            raise SaltError(f"speaker={name!r} does not apply: this checkpoint has only one voice")
        return find_speaker(name, self.model_spec.speakers)


def _join_segments(segments: list[np.ndarray], gain: float) -> np.ndarray:
    """Return the concatenation of `segments`, divided by `gain` and scaled down if it would clip."""
    waveform = np.concatenate(segments)
    waveform /= gain
    peak = float(np.abs([waveform.min(), waveform.max()]).max())
    if not np.isfinite(peak):
        raise SaltError("the model produced NaN or infinite samples; its training may have diverged")
    waveform /= max(1.0, peak)
    return waveform


@lru_cache(maxsize=1)
@torch.inference_mode(False)  # tensors created in a caller's inference mode could not be overwritten
def _build_cached_model(spec_json: str) -> Backbone:
    return ModelSpec.model_validate_json(spec_json).build_model().to(get_device()).eval()
