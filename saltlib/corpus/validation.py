"""Validating a corpus's text and audio, with an issue for every row that is excluded or doubtful."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from saltlib.audio import (
    AUDIO_SUFFIXES,
    AudioReadError,
    compute_sample_digest,
    is_truncated,
    open_audio,
    to_mono,
)
from saltlib.corpus.formats.columns import HANGUL
from saltlib.corpus.formats.entries import MISSING_AUDIO
from saltlib.corpus.utterance import (
    MAX_AUDIO_SECONDS,
    MAX_SENTENCE_CHARACTERS,
    Corpus,
    IssueAction,
    Utterance,
    ValidationIssue,
    describe_invalid_duration,
)
from saltlib.corpus.vad import BLOCK_SECONDS, SPEECH_DECIBELS, EnergyProfile, to_decibels
from saltlib.errors import SaltError
from saltlib.files import compute_digest, compute_file_digest
from saltlib.pipeline.cache import load_artifact, save_artifact
from saltlib.progress import create_progress_bar
from saltlib.text.g2p.lexicon import parse_lexicon
from saltlib.text.normalization import Span, find_spans, is_plain

STATS_FORMAT = 2
FULL_SCALE = 0.999
MIN_CLIPPED_RUN = 3  # consecutive samples at full scale
SILENT_DBFS = -90
QUIET_DBFS = -60  # below this, speech must exceed its noise by SPEECH_DECIBELS
MIN_SYLLABLE_RATE = 2.5  # per second of voice activity
MAX_SYLLABLE_RATE = 12
TOLERANCE_SECONDS = 0.5
MIN_FULL_BAND_RATE = 22_050
MAX_LISTED_SPANS = 5
MAX_SPAN_CHARACTERS = 30
MAX_LISTED_MISSING_ROWS = 20
_ENGLISH_PHRASE = re.compile(r"\b[A-Za-z]+\W+[A-Za-z]+\W+[A-Za-z]")
_FILE_SYNTAX = re.compile(
    r"""["'][A-Za-z_]+["'] *: *["'\d[{]|\d\d:\d\d[.,]\d+ *-+>"""
    rf"|(^\S+|[/\\]\S+)({'|'.join(map(re.escape, AUDIO_SUFFIXES))})\b",
    re.IGNORECASE,
)
Problem = tuple[str, str]  # an issue's kind and detail


class AudioStats(NamedTuple):
    """The measurements of one audio file. The field names are part of the cache key."""

    seconds: float = 0
    sounding_seconds: float = 0  # of voice activity
    loudest_dbfs: float = 0
    noise_dbfs: float = 0
    clipped_samples: int = 0  # samples that start a run of MIN_CLIPPED_RUN
    digest: str = ""
    sample_digest: str = ""
    sample_rate: int = 0
    error: str = ""  # why the file cannot be read


def measure_audio(path: str | Path) -> AudioStats:
    """Return the measurements of an audio file; only `seconds` if its duration is out of range."""
    try:
        with open_audio(path) as file:
            sample_rate = file.samplerate
            seconds = file.frames / sample_rate
            if describe_invalid_duration(seconds):
                return AudioStats(seconds)
            samples = file.read(dtype="float32", always_2d=True)
            if is_truncated(file, len(samples)):
                return AudioStats(error="the file is truncated")
    except AudioReadError as error:
        return AudioStats(error=error.reason)
    if not np.isfinite(samples).all():
        return AudioStats(error="some samples are NaN or infinite")
    profile = EnergyProfile.from_waveform(to_mono(samples), sample_rate)
    return AudioStats(
        seconds=seconds,
        sounding_seconds=float(profile.detect_activity().sum() * BLOCK_SECONDS),
        loudest_dbfs=to_decibels(profile.peak),
        noise_dbfs=to_decibels(profile.noise),
        clipped_samples=max(map(_count_clipped_samples, samples.T)),
        digest=compute_file_digest(path),
        sample_digest=compute_sample_digest(samples, sample_rate),
        sample_rate=sample_rate,
    )


def measure_audio_files(paths: Sequence[str | Path], cache: str | Path) -> list[AudioStats]:
    """Return the measurements of `paths`, cached in the directory `cache` by path, size and change time."""
    if not paths:
        return []
    cache_key = compute_digest(STATS_FORMAT, AudioStats._fields, str(Path(paths[0]).parent))
    cache_path = Path(cache, f"levels-{cache_key}.json")
    stats = load_artifact(cache_path) or {}
    keys = [_get_file_key(Path(path)) for path in paths]
    pending = [(key, path) for key, path in zip(keys, paths, strict=True) if key not in stats]
    if pending:
        try:
            for key, path in create_progress_bar(pending, "Checking the audio", unit="clip", delay=2):
                stats[key] = measure_audio(path)
        finally:
            save_artifact(cache_path, stats)
    return [AudioStats(*stats[key]) for key in keys]


def _get_file_key(path: Path) -> str:
    stat = path.stat() if path.exists() else path.lstat()  # a symlink may be broken
    return compute_digest(str(path), stat.st_size, stat.st_ctime_ns)


def _count_clipped_samples(channel: np.ndarray) -> int:
    indices = np.flatnonzero(np.abs(channel) >= FULL_SCALE)
    offset = MIN_CLIPPED_RUN - 1
    return int(np.count_nonzero(indices[offset:] - indices[:-offset] == offset))


def validate_corpus(corpus: Corpus, cache: str | Path, lexicon: Mapping[str, str] | None = None) -> Corpus:
    """Return `corpus` without its unusable rows and recordings, which its `issues` list."""
    corpus = validate_text(corpus, lexicon)
    recorded = corpus.recorded
    measurements = measure_audio_files([utterance.recording for utterance in recorded], cache)
    issues = list(corpus.issues)
    text_only = {}
    for utterance, stats in zip(recorded, measurements, strict=True):
        problem = _find_audio_problem(utterance, stats)
        if problem:
            issues.append(utterance.report_issue(*problem, IssueAction.TEXT_ONLY))
            text_only[utterance.id] = replace(utterance, audio=None, listed_seconds=None)
            continue
        # Fill the cached properties, so that the file is not opened again.
        vars(utterance).update(
            seconds=stats.seconds,
            audio_digest=stats.digest,
            sample_digest=stats.sample_digest,
            sample_rate=stats.sample_rate,
        )
        if any(map(_has_verbalized_digits, _find_utterance_spans(utterance))):
            detail = "the speaker may have read them another way; spell them out to be sure"
            issues.append(utterance.report_issue("digits read by rule", detail))
        if stats.clipped_samples:
            detail = f"{stats.clipped_samples:,} runs at full scale"
            issues.append(utterance.report_issue("clipped audio", detail))
    utterances = [text_only.get(utterance.id, utterance) for utterance in corpus.utterances]
    rate_counts = Counter(utterance.sample_rate for utterance in utterances if utterance.audio)
    notes = [
        f"recordings at {rate / 1000:g} kHz: {count:,} (kept; with nothing above {rate / 2000:g} kHz, "
        "they make a duller voice)"
        for rate, count in sorted(rate_counts.items())
        if rate < MIN_FULL_BAND_RATE
    ]
    if any(utterance.recording.suffix.lower() == ".pcm" for utterance in recorded):
        notes.append(".pcm files are read as 16 kHz, 16-bit mono; convert any others to WAV")
    return replace(corpus, utterances=utterances, notes=(*corpus.notes, *notes), issues=tuple(issues))


def validate_text(corpus: Corpus, lexicon: Mapping[str, str] | None = None) -> Corpus:
    """Return `corpus` without rows of unusable text, or raise `SaltError` if those are the majority."""
    verbalizations = parse_lexicon(lexicon).verbalizations
    utterances = []
    exclusions = []
    for utterance in corpus.utterances:
        utterance = _attach_lexicon(utterance, verbalizations)
        problem = _find_text_problem(utterance)
        if problem:
            exclusions.append(utterance.report_issue(*problem, IssueAction.EXCLUDED))
        else:
            utterances.append(utterance)
    if len(exclusions) > len(utterances):
        raise SaltError(
            f"{len(exclusions):,} of the {len(corpus.utterances):,} rows of {corpus.name} have no usable "
            f"text, such as {exclusions[0].describe()}"
        )
    excluded_ids = {issue.id for issue in exclusions}
    issues = [
        issue
        for issue in corpus.issues
        if issue.action is IssueAction.EXCLUDED or issue.id not in excluded_ids
    ]
    warnings = [issue for utterance in utterances for issue in _report_uncertain_spans(utterance)]
    return replace(corpus, utterances=utterances, issues=(*issues, *exclusions, *warnings))


def _attach_lexicon(utterance: Utterance, lexicon: Mapping[str, str]) -> Utterance:
    if not lexicon or len(utterance.text) > MAX_SENTENCE_CHARACTERS:
        return utterance
    has_entry = any(span.kind == "lexicon" for span in find_spans(utterance.text, lexicon))
    return replace(utterance, lexicon=lexicon) if has_entry else utterance


def _find_utterance_spans(utterance: Utterance) -> list[Span]:
    return [] if is_plain(utterance.text) else find_spans(utterance.text, utterance.lexicon)


def _has_verbalized_digits(span: Span) -> bool:
    is_by_rule = not span.guessed and span.kind not in ("lexicon", "unspoken")
    return is_by_rule and bool(re.search(r"\d", span.written))


def _report_uncertain_spans(utterance: Utterance) -> Iterator[ValidationIssue]:
    """Yield issues for guessed and unspoken spans. Their details quote the spans, never the sentence."""
    spans = _find_utterance_spans(utterance)
    details_by_kind = {
        "guessed reading": [_describe_guess(utterance.text, span) for span in spans if span.guessed],
        "unspoken text": [_shorten_text(span.written) for span in spans if span.kind == "unspoken"],
    }
    for kind, details in details_by_kind.items():
        details = list(dict.fromkeys(details))
        if len(details) > MAX_LISTED_SPANS:
            details[MAX_LISTED_SPANS:] = [f"{len(details) - MAX_LISTED_SPANS} more"]
        if details:
            yield utterance.report_issue(kind, ", ".join(details))


def _describe_guess(text: str, span: Span) -> str:
    """Return the span and its verbalization, with a number's counter: 2편 → 이 편."""
    following = text[span.end : span.end + 1]
    counter = following if span.spoken.endswith(" ") and HANGUL.match(following) else ""
    return f"{_shorten_text(span.written + counter)} → {_shorten_text(span.spoken + counter)}"


def _shorten_text(text: str) -> str:
    text = text.strip()
    return text if len(text) <= MAX_SPAN_CHARACTERS else f"{text[:MAX_SPAN_CHARACTERS]}…"


def _find_text_problem(utterance: Utterance) -> Problem | None:
    text = utterance.text
    if len(text) > MAX_SENTENCE_CHARACTERS:
        return "overlong text", f"{len(text):,} characters; the limit is {MAX_SENTENCE_CHARACTERS:,}"
    if _FILE_SYNTAX.search(text):
        return "markup in text", "a JSON key, audio path or subtitle time; check the file's separators"
    if not utterance.lexicon and not HANGUL.search(text) and _ENGLISH_PHRASE.search(text):
        return "not Korean", ""
    try:
        return None if HANGUL.search(utterance.normalized_text) else ("no text", "")
    except SaltError as error:
        return "unreadable text", str(error.__cause__)


def _find_audio_problem(utterance: Utterance, stats: AudioStats) -> Problem | None:
    if stats.error:
        return "corrupt audio", stats.error
    duration_problem = describe_invalid_duration(stats.seconds)
    if duration_problem:
        return "overlong audio" if stats.seconds > MAX_AUDIO_SECONDS else "too little audio", duration_problem
    is_only_noise = stats.loudest_dbfs - stats.noise_dbfs < SPEECH_DECIBELS
    if stats.loudest_dbfs < (QUIET_DBFS if is_only_noise else SILENT_DBFS):
        return "silent audio", f"never above {max(stats.loudest_dbfs, SILENT_DBFS):.0f} dBFS"
    syllable_count = len(HANGUL.findall(utterance.normalized_text))
    detail = f"{syllable_count} syllables in {stats.sounding_seconds:.1f} s of sound"
    if syllable_count > MAX_SYLLABLE_RATE * (stats.sounding_seconds + TOLERANCE_SECONDS):
        return "text too long for its audio", detail
    if syllable_count < MIN_SYLLABLE_RATE * (stats.sounding_seconds - TOLERANCE_SECONDS):
        return "text too short for its audio", detail
    return None


def tabulate_issues(corpus: Corpus) -> pd.DataFrame:
    """Return a table of the corpus's issues. A long run of rows with missing audio is one row."""
    index_by_id = {utterance.id: index for index, utterance in enumerate(corpus.utterances)}

    def get_run_key(item: tuple[int, ValidationIssue]) -> object:
        index, issue = item
        return (issue.detail, index_by_id[issue.id] - index) if issue.kind == MISSING_AUDIO else index

    rows = []
    for _, run in groupby(enumerate(corpus.issues), get_run_key):
        issues = [issue for _, issue in run]
        if len(issues) > MAX_LISTED_MISSING_ROWS:
            source = f"{issues[0].source} to {issues[-1].source}"
            id_range = f"{issues[0].id}..{issues[-1].id}"
            issues = [issues[0]._replace(source=source, id=id_range, detail=f"all {len(issues):,} rows")]
        rows += [(issue.source, issue.id, issue.kind, issue.detail, issue.action.value) for issue in issues]
    return pd.DataFrame(rows, columns=["row", "id", "fault", "detail", "outcome"])
