"""The data model: utterances, corpora and their validation issues."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from saltlib.audio import audio_seconds, compute_sample_digest, open_audio
from saltlib.errors import SaltError
from saltlib.files import compute_file_digest
from saltlib.text import normalize

MIN_AUDIO_SECONDS = 0.1
MAX_AUDIO_SECONDS = 60
MAX_SENTENCE_CHARACTERS = 1000
Result = TypeVar("Result")


class IssueAction(Enum):
    """How a row with a validation issue is handled. The values appear in output tables."""

    EXCLUDED = "left out"
    TEXT_ONLY = "only its text is used"
    KEPT = "kept"


class ValidationIssue(NamedTuple):
    """A problem with one row or file of a corpus."""

    source: str
    id: str
    kind: str
    detail: str  # never the sentence, since issue tables may be published
    action: IssueAction

    def describe(self) -> str:
        """Return the source, kind and detail as one line."""
        return f"{self.source}: {self.kind}" + (f" ({self.detail})" if self.detail else "")

    def __str__(self) -> str:
        return f"{self.describe()}; {self.action.value}"


@dataclass(frozen=True)
class Utterance:
    """A sentence, with or without a recording."""

    id: str
    text: str
    source: str  # file and row, for error messages
    audio: Path | None = None
    listed_seconds: float | None = None  # the duration in the transcript
    speaker: str = ""  # empty if the corpus has no speaker labels
    # The user's lexicon, if any of its entries occurs in the text.
    lexicon: Mapping[str, str] | None = field(default=None, compare=False, repr=False)
    name: str = field(default="", compare=False, repr=False)  # the recording's name in the manifest

    @property
    def recording(self) -> Path:
        """The audio path. Raises `SaltError` if there is none."""
        if self.audio is None:
            raise SaltError(f"{self.source}: the recording of {self.id} is missing")
        return self.audio

    @cached_property
    def normalized_text(self) -> str:
        return self.map_text(partial(normalize, lexicon=self.lexicon))

    @property
    def reference(self) -> str:
        """The ASR reference: the raw text, or the normalized text if the lexicon applies to it."""
        return self.normalized_text if self.lexicon else self.text

    @cached_property
    def seconds(self) -> float:
        return audio_seconds(self.recording)

    @cached_property
    def audio_digest(self) -> str:
        return compute_file_digest(self.recording)

    @cached_property
    def sample_digest(self) -> str:
        """A hash of the decoded samples, equal for a WAV file and its FLAC copy."""
        with open_audio(self.recording) as file:
            return compute_sample_digest(file.read(dtype="float32", always_2d=True), file.samplerate)

    @cached_property
    def sample_rate(self) -> int:
        with open_audio(self.recording) as file:
            return file.samplerate

    def validate_duration(self) -> None:
        """Raise `SaltError` if the recording is too short or too long."""
        problem = describe_invalid_duration(self.seconds)
        if problem:
            raise SaltError(f"{self.recording} {problem}")

    def report_issue(self, kind: str, detail: str, action: IssueAction = IssueAction.KEPT) -> ValidationIssue:
        """Return a validation issue for this utterance's row."""
        return ValidationIssue(self.source, self.id, kind, detail, action)

    def map_text(self, function: Callable[[str], Result]) -> Result:
        """Return `function(text)`, prefixing any `SaltError` with the source row and id."""
        try:
            return function(self.text)
        except SaltError as error:
            raise SaltError(f"{self.source} ({self.id}): {error}") from error


class Credit(NamedTuple):
    """The attribution that a corpus's publisher requires in results."""

    caption: str
    acknowledgment: str


@dataclass(frozen=True)
class Corpus:
    """Named utterances, with the issues found while loading and validating them."""

    name: str
    utterances: list[Utterance]
    notes: tuple[str, ...] = ()  # decisions made while parsing the files
    issues: tuple[ValidationIssue, ...] = ()
    credits: tuple[Credit, ...] = ()

    @property
    def recorded(self) -> list[Utterance]:
        """The utterances that have audio."""
        return [utterance for utterance in self.utterances if utterance.audio]

    def describe(self, measure: bool = True) -> str:
        """Return a one-line summary of sizes, notes and issues. `measure` opens the audio for durations."""
        recorded = self.recorded
        summary = f"{self.name}: {len(self.utterances):,} sentences, {len(recorded):,} with a recording"
        if measure:
            summary += f" ({format_duration(sum_seconds(recorded))})"
        speaker_count = len(list_speakers(self.utterances))
        if speaker_count > 1:
            summary += f", {speaker_count:,} speakers"
        issue_counts = Counter((issue.kind, issue.action.value) for issue in self.issues)
        issues = [f"{kind}: {count:,} ({action})" for (kind, action), count in issue_counts.items()]
        return "; ".join([summary, *self.notes, *issues])


def describe_invalid_duration(seconds: float) -> str | None:
    """Return a message if `seconds` is outside the supported range, and otherwise None."""
    if MIN_AUDIO_SECONDS <= seconds <= MAX_AUDIO_SECONDS:
        return None
    return f"lasts {seconds:.2f} s; a clip may last {MIN_AUDIO_SECONDS} to {MAX_AUDIO_SECONDS} s"


def list_speakers(utterances: Iterable[Utterance]) -> list[str]:
    """Return the distinct speakers in order of first occurrence."""
    return list(dict.fromkeys(utterance.speaker for utterance in utterances))


def sum_seconds(utterances: Iterable[Utterance]) -> float:
    """Return the total duration of the recordings in seconds."""
    return sum(utterance.seconds for utterance in utterances)


def format_duration(seconds: float) -> str:
    """Return `seconds` as text, in minutes or hours."""
    return f"{seconds / 3600:.2f} h" if seconds >= 3600 else f"{seconds / 60:.1f} min"
