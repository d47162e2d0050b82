"""The synthetic practice corpus: the project's own sentences, synthesized by a bundled voice."""

from dataclasses import dataclass, replace
from pathlib import Path

from saltlib.audio import write_audio
from saltlib.corpus.practice import build_practice_corpus
from saltlib.corpus.utterance import Corpus, Utterance
from saltlib.files import compute_digest, compute_file_digest
from saltlib.models.small.settings import SmallVoiceSettings
from saltlib.pipeline.cache import is_intact, write_artifact
from saltlib.pipeline.executor import run_jobs
from saltlib.pipeline.job import Job, ProgressCallback
from saltlib.settings import WorkerCount
from saltlib.synthesis.model_spec import PRACTICE_VOICE

UTTERANCES_PER_JOB = 50


def synthesize_practice_corpus(
    name: str, cache_directory: Path, threads: int, workers: WorkerCount
) -> Corpus:
    """Return the corpus `name`, such as `practice:30`, with its audio cached in `cache_directory`."""
    corpus = build_practice_corpus(name)
    texts = [utterance.text for utterance in corpus.utterances]
    directory = cache_directory / f"practice-{compute_digest(texts, compute_file_digest(PRACTICE_VOICE))}"
    utterances = [replace(item, audio=directory / f"{item.id}.wav") for item in corpus.utterances]
    starts = range(0, len(utterances), UTTERANCES_PER_JOB)
    jobs = [_PracticeJob(utterances[start : start + UTTERANCES_PER_JOB]) for start in starts]
    run_jobs(jobs, "Synthesizing the practice corpus", "sentence", threads, workers)
    return replace(corpus, utterances=utterances)


@dataclass(frozen=True)
class _PracticeJob(Job):
    utterances: list[Utterance]

    @property
    def output(self) -> Path:
        return self.utterances[-1].recording

    @property
    def is_done(self) -> bool:
        return all(is_intact(utterance.recording) for utterance in self.utterances)

    @property
    def size(self) -> int:
        return len(self.utterances)

    def estimate_memory_bytes(self) -> int:
        return SmallVoiceSettings.memory_bytes

    def run(self, on_progress: ProgressCallback) -> None:
        from saltlib.synthesis.synthesizer import Synthesizer

        waveforms = Synthesizer(PRACTICE_VOICE).synthesize([utterance.text for utterance in self.utterances])
        for utterance, waveform in zip(self.utterances, waveforms, strict=True):
            with write_artifact(utterance.recording) as path:
                write_audio(path, waveform)
        on_progress(self.size)
