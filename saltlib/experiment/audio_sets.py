"""The synthesis stage: sets of audio from a checkpoint or from recordings, cached in the run directory."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from saltlib.audio import compute_log_mel, read_audio, write_audio
from saltlib.corpus.feature_cache import get_audio_key
from saltlib.corpus.utterance import Utterance
from saltlib.corpus.validation import measure_audio
from saltlib.evaluation.evaluate import AudioItem, AudioSet
from saltlib.experiment.profile import Profile
from saltlib.experiment.run_spec import RunSpec
from saltlib.experiment.training import load_synthesizer
from saltlib.files import compute_digest
from saltlib.pipeline.cache import get_checksum_path, is_intact, write_artifact
from saltlib.pipeline.job import Job, ProgressCallback
from saltlib.pipeline.stage_versions import get_stage


@dataclass(frozen=True)
class AudioJob(Job):
    """Writes one WAV file for each utterance."""

    profile: Profile
    utterances: list[Utterance]
    labels: dict[str, Any]  # the columns that its rows share

    @abstractmethod
    def compute_directory(self) -> Path:
        """Return a directory that is named after every input that affects the audio."""

    @abstractmethod
    def synthesize(self) -> list[np.ndarray]:
        """Return a waveform for each utterance."""

    @property
    def prompts(self) -> list[Utterance]:
        return []

    @cached_property
    def output(self) -> Path:
        return get_stage("synthesis").locate(self.compute_directory(), self.profile.keep_stale)

    @property
    def size(self) -> int:
        return len(self.utterances)

    @property
    def is_done(self) -> bool:
        paths = [self.get_audio_path(utterance.id) for utterance in self.utterances]
        has_checksum = get_checksum_path(paths[0]).exists()
        return all(is_intact(path) and (has_checksum or not measure_audio(path).error) for path in paths)

    def estimate_memory_bytes(self) -> int:
        return self.profile.backbone.memory_bytes

    def estimate_gpu_memory_bytes(self) -> int | None:
        return self.profile.backbone.gpu_memory_bytes

    def run(self, on_progress: ProgressCallback) -> None:
        # All of them, even if one file is missing, since the batch affects the rounding.
        for utterance, waveform in zip(self.utterances, self.synthesize(), strict=True):
            with write_artifact(self.get_audio_path(utterance.id)) as path:
                write_audio(path, waveform)
        on_progress(self.size)

    def get_audio_path(self, utterance_id: str) -> Path:
        """Return the path of an utterance's WAV file."""
        return self.output / f"{utterance_id}.wav"

    def get_transcript_path(self, precision: str | None = None) -> Path:
        """Return the file of its hypotheses at an ASR `precision`, by default that of this machine."""
        from saltlib.evaluation.asr.weights import resolve_precision

        asr = self.profile.judge
        references = [utterance.reference for utterance in self.utterances]
        key = compute_digest(asr.get_cache_key(precision or resolve_precision(asr)), references)
        path = get_stage("asr").locate(self.output / f"heard-{key}.json", self.profile.keep_stale)
        if self.profile.keep_stale and not path.exists() and self.v1_transcript_path.exists():
            return self.v1_transcript_path
        return path

    @property
    def v1_transcript_path(self) -> Path:
        return self.output / f"heard-{compute_digest(self.profile.judge.get_legacy_cache_key())}.json"

    def to_audio_set(self, speaker_references: Sequence[Utterance] = ()) -> AudioSet:
        """Return the set to evaluate.

        Speaker similarity is to each prompt, as in the paper, or else to one of `speaker_references`.
        """
        items = []
        prompts = self.prompts
        for index, utterance in enumerate(self.utterances):
            path = self.get_audio_path(utterance.id)
            candidates = prompts or [other for other in speaker_references if other.id != utterance.id]
            if candidates:
                reference = candidates[index % len(candidates)]
                key = get_audio_key(reference, self.profile.prepare_audio)
                items.append(AudioItem(utterance, path, reference.recording, key))
            else:
                items.append(AudioItem(utterance, path))
        return AudioSet(self.labels, items, self.get_transcript_path())


@dataclass(frozen=True)
class CheckpointAudio(AudioJob):
    """Held-out sentences, synthesized by one checkpoint of a run."""

    spec: RunSpec
    step: int

    @classmethod
    def from_run(
        cls, run: RunSpec, step: int, utterances: list[Utterance], profile: Profile
    ) -> "CheckpointAudio":
        """Return the job for the checkpoint of `run` at `step`, to be transcribed by `profile.judge`."""
        return cls(profile, utterances, {**run.labels, "step": step}, run, step)

    @property
    def prompts(self) -> list[Utterance]:
        """The paper's pairing of utterance i with n − 1 − i. The middle one of an odd n gets the first."""
        if not self.profile.backbone.needs_prompt:
            return []
        pairs = zip(self.utterances, reversed(self.utterances), strict=True)
        return [self.utterances[0] if prompt is utterance else prompt for utterance, prompt in pairs]

    def compute_directory(self) -> Path:
        model_spec = self.spec.model_spec
        texts: list[object] = [(u.id, u.text, u.map_text(model_spec.tokenize)) for u in self.utterances]
        raw_texts = [utterance.map_text(model_spec.build_raw_text) for utterance in self.utterances]
        texts += [raw_text.get_key_fields() for raw_text in raw_texts if raw_text]
        prompt_keys = [get_audio_key(prompt, self.profile.prepare_audio) for prompt in self.prompts]
        settings = model_spec.backbone.get_synthesis_key_fields()
        key = compute_digest(settings, model_spec.vocoder.get_weights_id(), texts, prompt_keys)
        return self.spec.directory.path / "speech" / f"step_{self.step:06d}-{key}"

    def synthesize(self) -> list[np.ndarray]:
        texts = [utterance.text for utterance in self.utterances]
        return load_synthesizer(self.spec, self.step).synthesize(texts, self.prompts)


@dataclass(frozen=True)
class RecordingAudio(AudioJob):
    """Ground-truth recordings, as they are or after copy synthesis by `profile.vocoder`."""

    is_vocoded: bool

    def compute_directory(self) -> Path:
        vocoder = self.profile.vocoder
        name = vocoder.kind if self.is_vocoded else "recordings"
        audio_keys = [(item.id, get_audio_key(item, self.profile.prepare_audio)) for item in self.utterances]
        key = compute_digest(vocoder.get_weights_id() if self.is_vocoded else None, audio_keys)
        return self.profile.run_directory / "floor" / f"{name}-{key}"

    def synthesize(self) -> list[np.ndarray]:
        import torch

        waveforms = [read_audio(utterance.recording) for utterance in self.utterances]
        if not self.is_vocoded:
            return waveforms
        vocode = self.profile.vocoder.load_vocoder()
        return [vocode(torch.from_numpy(compute_log_mel(waveform))) for waveform in waveforms]
