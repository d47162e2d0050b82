"""The one evaluation path, from audio files to a per-utterance table, for any source of audio."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from saltlib.corpus.utterance import Utterance
from saltlib.evaluation.asr import Hypothesis
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.asr.transcripts import estimate_asr_memory_bytes, parse_transcripts, transcribe_files
from saltlib.evaluation.error_rates import apply_lexicon_if_closer, count_errors, count_plain_errors
from saltlib.evaluation.metrics import Metric
from saltlib.evaluation.phone_errors import count_jamo_errors
from saltlib.files import compute_digest, compute_file_digest
from saltlib.hub import resolve_revision
from saltlib.pipeline.cache import load_artifact, save_artifact
from saltlib.pipeline.executor import run_jobs
from saltlib.pipeline.job import JsonJob, ProgressCallback
from saltlib.pipeline.stage_versions import get_stage
from saltlib.settings import WorkerCount

if TYPE_CHECKING:
    from saltlib.evaluation.scorer import Scorer

logger = logging.getLogger(__name__)

CHUNK_SIZE = 25  # utterances per job, and so the most that an interrupted worker loses
SCORES_FORMAT = 1


class AudioItem(NamedTuple):
    utterance: Utterance  # gives the id and the reference text
    path: Path
    speaker_reference: Path | None = None  # the recording that speaker similarity compares with
    speaker_reference_key: str | None = None  # its cache key; by default, its file's hash
    is_missing: bool = False  # if so, `path` is silence, the hypothesis is empty and each score is the lowest


@dataclass(frozen=True)
class AudioSet:
    """The audio of one system or checkpoint, whose rows share the columns in `labels`.

    With `transcript_path`, the set is transcribed as a whole into that file, keyed by utterance id.
    Without it, each hypothesis is cached by audio hash and reference text.
    """

    labels: dict[str, Any]
    items: list[AudioItem]
    transcript_path: Path | None = None


@dataclass(frozen=True)
class EvaluationSettings:
    asr: ASRSettings | None  # None skips transcription
    metrics: Sequence[Metric] = ()
    threads: int = 1  # per worker
    workers: WorkerCount = None  # by default, one per GPU or core
    keep_stale: bool = False  # whether to reuse the scores of another stage version


@dataclass(frozen=True)
class TranscriptionJob(JsonJob):
    settings: ASRSettings
    items: dict[str, AudioItem]  # by their key in the file
    path: Path

    @property
    def output(self) -> Path:
        return self.path

    @property
    def size(self) -> int:
        return len(self.items)

    def estimate_memory_bytes(self) -> int:
        return estimate_asr_memory_bytes(self.settings) + 10**9

    def run(self, on_progress: ProgressCallback) -> None:
        inputs = {key: (item.utterance.reference, item.path) for key, item in self.items.items()}
        save_artifact(self.path, transcribe_files(self.settings, inputs, on_progress))


@dataclass(frozen=True)
class ScoringJob(JsonJob):
    metric: Metric
    items: list[AudioItem]
    directory: Path
    keep_stale: bool

    @cached_property
    def output(self) -> Path:
        audio_keys = []
        for item in self.items:
            reference_key = None
            if self.metric.is_speaker_similarity and item.speaker_reference:
                reference_key = item.speaker_reference_key or compute_file_digest(item.speaker_reference)
            audio_keys.append((compute_file_digest(item.path), reference_key))
        name = f"{self.metric.name}-{compute_digest(self.metric.get_cache_key(), audio_keys)}.json"
        return get_stage("scores").locate(self.directory / name, self.keep_stale)

    @property
    def size(self) -> int:
        return len(self.items)

    def estimate_memory_bytes(self) -> int:
        return 3 * 10**9

    def run(self, on_progress: ProgressCallback) -> None:
        scores = []
        for item in self.items:
            scores.append(_load_scorer(self.metric)(item.path, item.speaker_reference))
            on_progress(1)
        save_artifact(self.output, {"format": SCORES_FORMAT, "model": self.metric.name, "scores": scores})


def evaluate_audio(
    audio_sets: Sequence[AudioSet],
    settings: EvaluationSettings,
    cache_directory: Path,
    title: str = "Judging",
) -> pd.DataFrame:
    """Transcribe and score `audio_sets`, reusing cached results.

    Args:
        audio_sets: Sets whose audio files exist, or whose results are all cached.
        settings: The ASR model, the metrics and the parallelism.
        cache_directory: Holds the scores, and the hypotheses of sets without a `transcript_path`.
        title: The label of the transcription's progress bar.

    Returns:
        A row for each item, in order: its set's labels, the columns of `build_utterance_row` (only `id` and
        `clip` if `settings.asr` is None), and a column named after each metric.
    """
    chunks: list[list[AudioItem]] = []
    for audio_set in audio_sets:
        is_whole = audio_set.transcript_path or not settings.asr
        chunks += [audio_set.items] if is_whole else _split_into_chunks(audio_set.items)
    scoring_jobs = {
        metric: [
            ScoringJob(metric, items, cache_directory / "scores", settings.keep_stale) for items in chunks
        ]
        for metric in settings.metrics
    }
    items = [item for audio_set in audio_sets for item in audio_set.items]
    if settings.asr:
        for metric, jobs in scoring_jobs.items():
            if not all(job.is_done for job in jobs):
                check_metric(metric)  # fail before the long transcription
        hypotheses = _transcribe_sets(audio_sets, settings.asr, settings, cache_directory, title)
        rows = [
            build_utterance_row(
                item.utterance, item.path, Hypothesis("", loss=result.loss) if item.is_missing else result
            )
            for item, result in zip(items, hypotheses, strict=True)
        ]
    else:
        rows = [{"id": item.utterance.id, "clip": item.path} for item in items]
    labels = [audio_set.labels for audio_set in audio_sets for _ in audio_set.items]
    table = pd.DataFrame(label | row for label, row in zip(labels, rows, strict=True))

    distinct_jobs = {job.output: job for jobs in scoring_jobs.values() for job in jobs}
    run_jobs(list(distinct_jobs.values()), "Scoring", "clip", settings.threads, settings.workers)
    _load_scorer.cache_clear()
    for metric, jobs in scoring_jobs.items():
        table[metric.name] = [score for job in jobs for score in load_artifact(job.output)["scores"]]
        table.loc[[item.is_missing for item in items], metric.name] = 0 if metric.is_speaker_similarity else 1
    return table


def build_utterance_row(utterance: Utterance, path: Path, hypothesis: Hypothesis) -> dict[str, Any]:
    """Return the reference, audio path, hypothesis and error counts of one utterance, by column."""
    reference = utterance.reference
    text = apply_lexicon_if_closer(reference, hypothesis.text, utterance.lexicon)
    jamo_edits, jamo_count = count_jamo_errors(reference, text)
    first_pass = hypothesis.first_pass if hypothesis.looped else hypothesis.text
    plain = None if first_pass is None else count_plain_errors(reference, first_pass)
    return {
        "id": utterance.id,
        "text": reference,
        "clip": path,
        "heard": text,
        **count_errors(reference, text)._asdict(),
        "jamo_edits": jamo_edits,
        "jamo": jamo_count,
        # Rounded, so that the value survives a round trip through a counts file.
        "nats": float("nan") if hypothesis.loss is None else round(hypothesis.loss, 2),
        "looped": hypothesis.looped,
        "single_pass_character_edits": plain.uncapped_character_edits if plain else float("nan"),
        "single_pass_word_edits": plain.uncapped_word_edits if plain else float("nan"),
    }


def compute_single_pass_rates(errors: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Return `cer` and `wer` for each group of `by` as the paper defines them: no retry, variants or cap.

    A rate is NaN if one of its clips looped under a release that did not store the first pass.
    """
    columns = ["single_pass_character_edits", "characters", "single_pass_word_edits", "words"]
    totals = errors.groupby(list(by), sort=False)[columns].agg(lambda column: column.sum(skipna=False))
    cer = totals.single_pass_character_edits / totals.characters
    return pd.DataFrame({"cer": cer, "wer": totals.single_pass_word_edits / totals.words}).reset_index()


def describe_asr_provenance(asr: ASRSettings) -> dict[str, str]:
    """Return the model's label, its precision on this machine and its weights' revision, by column."""
    from saltlib.evaluation.asr.weights import get_whisper_source, resolve_precision

    revision = resolve_revision(get_whisper_source(asr.model), "model.safetensors")
    return {"judge": asr.label, "judge_precision": resolve_precision(asr), "judge_revision": revision}


@cache
def check_metric(metric: Metric) -> None:
    """Raise a `SaltError` if the model of `metric` cannot be loaded."""
    _load_scorer.__wrapped__(metric)


def _transcribe_sets(
    audio_sets: Sequence[AudioSet],
    asr: ASRSettings,
    settings: EvaluationSettings,
    cache_directory: Path,
    title: str,
) -> list[Hypothesis]:
    """Return the hypothesis of every item of `audio_sets`, in order."""
    jobs: dict[Path, TranscriptionJob] = {}
    locations: list[tuple[Path, str]] = []  # of each hypothesis: a transcript or their directory, and its key
    shared_items: dict[str, AudioItem] = {}
    shared_asr = asr.to_per_clip_settings()
    for audio_set in audio_sets:
        path = audio_set.transcript_path
        if path:
            jobs[path] = TranscriptionJob(asr, {item.utterance.id: item for item in audio_set.items}, path)
            locations += [(path, item.utterance.id) for item in audio_set.items]
            continue
        directory = _get_transcript_directory(shared_asr, cache_directory)
        for item in audio_set.items:
            key = compute_digest(item.utterance.reference, compute_file_digest(item.path))
            shared_items[key] = item
            locations.append((directory, key))
    if shared_items:
        cached = _load_hypotheses(directory)
        pending = [key for key in shared_items if key not in cached]
        if 0 < len(pending) < len(shared_items):
            logger.info(f"Reusing {len(shared_items) - len(pending):,} cached hypotheses.")
        # A batch is decoded until its longest hypothesis ends, so similar lengths go together.
        pending.sort(key=lambda key: -len(shared_items[key].utterance.reference))
        for keys in _split_into_chunks(pending):
            path = directory / f"{compute_digest(keys)}.json"
            jobs[path] = TranscriptionJob(shared_asr, {key: shared_items[key] for key in keys}, path)
    run_jobs(list(jobs.values()), title, "clip", settings.threads, settings.workers)
    hypotheses = {path: _load_hypotheses(path) for path in dict(locations)}
    return [hypotheses[path][key] for path, key in locations]


def _get_transcript_directory(asr: ASRSettings, cache_directory: Path) -> Path:
    from saltlib.evaluation.asr.weights import resolve_precision

    key = compute_digest(asr.get_cache_key(resolve_precision(asr)), get_stage("asr").key)
    return cache_directory / f"heard-{key}"


def _load_hypotheses(path: Path) -> dict[str, Hypothesis]:
    """Return the hypotheses in the transcript `path`, or in every transcript of the directory `path`."""
    hypotheses: dict[str, Hypothesis] = {}
    for stored in filter(None, map(load_artifact, sorted(path.glob("*.json")) or [path])):
        hypotheses |= parse_transcripts(stored)
    return hypotheses


def _split_into_chunks(values: list[Any]) -> list[list[Any]]:
    return [values[start : start + CHUNK_SIZE] for start in range(0, len(values), CHUNK_SIZE)]


@lru_cache(maxsize=1)
def _load_scorer(metric: Metric) -> "Scorer":
    from saltlib.evaluation.scorer import Scorer

    return Scorer(metric)
