"""Manifest entries, audio lookup and utterance id assignment, which all parsers share."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import soundfile

from saltlib.audio import AUDIO_SUFFIXES, open_audio
from saltlib.corpus.utterance import MAX_AUDIO_SECONDS, Corpus, IssueAction, Utterance, ValidationIssue
from saltlib.errors import SaltError
from saltlib.files import compute_digest
from saltlib.paths import DirectoryIndex, fold_name, is_hidden
from saltlib.pipeline.cache import is_intact, write_artifact

MAX_ID_LENGTH = 60
MAX_OVERSHOOT_SECONDS = 0.5  # of a segment beyond its recording, as in Kaldi
MISSING_AUDIO = "missing audio"
AUDIO_WITHOUT_TEXT = "audio without text"
PREFERRED_AUDIO_DIRECTORIES = ("wavs", "kss")  # those of LJSpeech and KSS
AUDIO_SUFFIX = re.compile(f"(?:{'|'.join(map(re.escape, AUDIO_SUFFIXES))})$", re.IGNORECASE)
# Includes `..`, which denotes a range in a split, and Windows' reserved device names.
_UNSAFE = re.compile(r"[^\w.-]|^[.-]|\.(?=\.|$)|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))", re.IGNORECASE)
_ABSOLUTE_PATH = re.compile("/|[A-Za-z]:/")


class ManifestEntry(NamedTuple):
    """One row of a corpus, before ids are assigned."""

    source: str  # file and row
    name: str  # the recording's name in the manifest; empty in a text-only corpus
    text: str
    audio: Path | None = None
    seconds: float | None = None
    audio_error: str = ""  # why `audio` is None, if a recording is expected
    speaker: str = ""
    interval: tuple[float, float] | None = None  # start and end in seconds, if `audio` may be longer


class ReadOptions(NamedTuple):
    """The arguments of `read_corpus` that the parsers need."""

    cache: Path | None = None
    as_written: bool = False
    text_column: str = ""


def build_corpus(
    name: str,
    entries: Sequence[ManifestEntry],
    notes: Iterable[str] = (),
    issues: Iterable[ValidationIssue] = (),
) -> Corpus:
    """Return the corpus of `entries`, deduplicated and with ids that are safe, unique file names."""
    entries, entry_issues = _remove_duplicates(entries)
    speakers = {fold_name(entry.speaker): entry.speaker for entry in reversed(entries) if entry.speaker}
    utterances = []
    for entry, utterance_id in zip(entries, _assign_ids(entries), strict=True):
        text = " ".join(filter(None, entry.text.strip().splitlines()))
        audio = entry.audio
        speaker = speakers.get(fold_name(entry.speaker), "")
        problems = [(MISSING_AUDIO, entry.audio_error)] if entry.audio_error else []
        if len(speakers) == 1:
            [speaker] = speakers.values()
        elif speakers and audio and not speaker:
            problems.append(("no speaker", "other rows name theirs"))
            audio = None
        utterances.append(
            Utterance(utterance_id, text, entry.source, audio, entry.seconds, speaker, name=entry.name)
        )
        entry_issues += [utterances[-1].report_issue(*problem, IssueAction.TEXT_ONLY) for problem in problems]
    return Corpus(name, utterances, tuple(notes), (*entry_issues, *issues))


def report_exclusion(source: str, kind: str, detail: str = "", name: str = "") -> ValidationIssue:
    """Return the issue for an excluded row or file. `name` is its recording's, if it has one."""
    return ValidationIssue(source, _sanitize_stem(name), kind, detail, IssueAction.EXCLUDED)


def report_unlisted_audio(entries: Iterable[ManifestEntry]) -> list[ValidationIssue]:
    """Return an issue for each audio file that shares a directory with `entries` and is not among them."""
    paths = list_sibling_audio({entry.audio for entry in entries if entry.audio})
    return [
        report_exclusion(f"{path.parent.name}/{path.name}", AUDIO_WITHOUT_TEXT, name=path.name)
        for path in paths
    ]


def list_sibling_audio(paths: Collection[Path]) -> Iterator[Path]:
    """Yield the other audio files in the directories of `paths`."""
    for directory in sorted({path.parent for path in paths}):
        for name, siblings in sorted(DirectoryIndex().list_entries(directory).items()):
            if AUDIO_SUFFIX.search(name) and not is_hidden(name):
                yield from (sibling for sibling in siblings if sibling not in paths)


def _remove_duplicates(entries: Sequence[ManifestEntry]) -> tuple[list[ManifestEntry], list[ValidationIssue]]:
    """Keep the first of the entries for one recording if their texts agree, and otherwise none."""
    groups: dict[object, list[ManifestEntry]] = defaultdict(list)
    for index, entry in enumerate(entries):
        groups[entry.audio or entry.name or index].append(entry)
    unique_entries = []
    issues = []
    for group in groups.values():
        detail = "with different texts"
        if len({entry.text for entry in group}) == 1:
            unique_entries.append(group.pop(0))
            detail = f"as in {unique_entries[-1].source}"
        issues += [report_exclusion(entry.source, "listed twice", detail, entry.name) for entry in group]
    return unique_entries, issues


def _assign_ids(entries: Sequence[ManifestEntry]) -> Iterator[str]:
    """Yield each name's stem, followed by a hash of the full name if stems collide ignoring case."""
    stems = [_sanitize_stem(entry.name) or f"text_{number:06d}" for number, entry in enumerate(entries, 1)]
    counts = Counter(map(str.casefold, stems))
    for entry, stem in zip(entries, stems, strict=True):
        yield stem if counts[stem.casefold()] == 1 else f"{stem}-{compute_digest(entry.name or entry.source)}"


def _sanitize_stem(name: str, max_length: int | None = MAX_ID_LENGTH) -> str:
    return _UNSAFE.sub("_", AUDIO_SUFFIX.sub("", name.rpartition("/")[2])[:max_length])


def match_audio_names(utterances: Iterable[Utterance], names: Iterable[str]) -> dict[str, str]:
    """Return the element of `names`, which are relative POSIX paths, that belongs to each utterance id.

    A file's stem must be the utterance's id or the stem of its name in the manifest. Among equal stems,
    shared directory names decide. A file or utterance with several equally good matches is omitted.
    """
    names_by_stem = defaultdict(list)
    for name in names:
        names_by_stem[_sanitize_stem(fold_name(name), None)].append(name)
    scores = {}
    for utterance in utterances:
        manifest_name = fold_name(utterance.name).replace("\\", "/")
        directories = set(manifest_name.split("/")[:-1])
        for is_id, stem in enumerate([_sanitize_stem(manifest_name, None), fold_name(utterance.id)]):
            for name in names_by_stem.get(stem, ()):
                shared_directories = directories.intersection(fold_name(name).split("/"))
                scores[utterance.id, name] = (is_id, len(shared_directories))
    scores_by_id = defaultdict(list)
    scores_by_name = defaultdict(list)
    for (utterance_id, name), score in scores.items():
        scores_by_id[utterance_id].append(score)
        scores_by_name[name].append(score)
    return {
        utterance_id: name
        for (utterance_id, name), score in scores.items()
        if score == max(scores_by_id[utterance_id]) == max(scores_by_name[name])
        and scores_by_id[utterance_id].count(score) == scores_by_name[name].count(score) == 1
    }


def cache_segment(recording: Path, start: float, end: float, cache: Path) -> Path:
    """Return the path of a WAV file in `cache` that holds `recording` from `start` to `end` seconds.

    As in Kaldi, an `end` of -1 is the end of the recording.
    """
    stat = recording.stat()
    key = compute_digest(str(recording.resolve()), stat.st_size, stat.st_mtime_ns)
    path = cache / f"segments-{key}" / f"{start}-{end}.wav"
    if is_intact(path):
        return path
    with open_audio(recording) as file:
        sample_rate = file.samplerate
        duration = file.frames / sample_rate
        end = duration if end < 0 else end
        if not start < min(end, duration) or end > duration + MAX_OVERSHOOT_SECONDS:
            raise SaltError("its segment is not inside its recording")
        if end - start > MAX_AUDIO_SECONDS:
            raise SaltError(f"its segment is longer than {MAX_AUDIO_SECONDS} s")
        file.seek(round(start * sample_rate))
        samples = file.read(round((end - start) * sample_rate), dtype="float32")
        subtype = "PCM_16" if file.subtype == "PCM_16" else "FLOAT"
    with write_artifact(path) as temporary_path:
        soundfile.write(temporary_path, samples, sample_rate, subtype, format="WAV")
    return path


class AudioLocator:
    """Resolves a manifest's audio names, relative to its directory or a subdirectory."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._index = DirectoryIndex()

    def find_audio(self, name: str) -> list[Path]:
        """Return the files that match `name`, which may lack its suffix or be a stale absolute path."""
        name = name.replace("\\", "/")
        if not name:
            return []
        file_names = [name] if AUDIO_SUFFIX.search(name) else [name + suffix for suffix in AUDIO_SUFFIXES]
        for file_name in file_names:
            parts = [part for part in file_name.split("/") if part not in ("", ".")]
            is_absolute = _ABSOLUTE_PATH.match(file_name)
            matches = (
                self._find_absolute(Path(file_name), parts) if is_absolute else self._find_relative(parts)
            )
            if matches:
                return matches
        return []

    def _find_absolute(self, path: Path, parts: list[str]) -> list[Path]:
        if os.path.isfile(path):  # noqa: PTH113, since Path.is_file raises on an overlong name
            return [path]
        matches = self._index.find_paths(Path(path.anchor), parts) if path.is_absolute() else []
        for start in range(len(parts) - 1):
            matches = matches or self._find_relative(parts[start:])
        # The bare file name in a subdirectory could belong to another speaker.
        return matches or self._index.find_paths(self.directory, parts[-1:])

    def _find_relative(self, parts: list[str]) -> list[Path]:
        matches = self._index.find_paths(self.directory, parts)
        if matches:
            return matches
        parents = self._subdirectories_by_entry.get(fold_name(parts[0]), [])
        preferred = [parent for parent in parents if fold_name(parent.name) in PREFERRED_AUDIO_DIRECTORIES]
        return [path for parent in preferred or parents for path in self._index.find_paths(parent, parts)]

    @cached_property
    def _subdirectories_by_entry(self) -> dict[str, list[Path]]:
        subdirectories = defaultdict(list)
        for name, paths in self._index.list_entries(self.directory).items():
            if not is_hidden(name) and not AUDIO_SUFFIX.search(name):
                for path in paths:
                    for entry_name in self._index.list_entries(path):
                        subdirectories[entry_name].append(path)
        return subdirectories
