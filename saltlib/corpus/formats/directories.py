"""Corpora that are directory layouts: Kaldi's data directories, LibriSpeech's chapters, and sidecars.

A sidecar is a text file with the stem of its recording, in the same or a parallel directory.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from saltlib.audio import AUDIO_SUFFIXES
from saltlib.corpus.formats.columns import get_cell
from saltlib.corpus.formats.cues import CUE_SUFFIXES
from saltlib.corpus.formats.entries import (
    AUDIO_WITHOUT_TEXT,
    AudioLocator,
    ManifestEntry,
    ReadOptions,
    build_corpus,
    cache_segment,
    report_exclusion,
    report_unlisted_audio,
)
from saltlib.corpus.formats.table import TranscriptParser, extract_segments, parse_id_text_rows
from saltlib.corpus.utterance import Corpus
from saltlib.errors import SaltError
from saltlib.files import TextReadError, read_text
from saltlib.paths import fold_name
from saltlib.progress import create_progress_bar
from saltlib.sheets import read_table_text

KALDI_FILE_NAMES = ("text", "wav.scp", "utt2spk", "segments")
LIBRISPEECH_SUFFIX = ".trans.txt"
# No command in wav.scp is executed. This one only decodes a file, so that file is read directly.
_FLAC_COMMAND = re.compile(r"flac(?: +-[cds]+)+ +([^\s|;&$`]+) *\|")
_SEGMENT = re.compile(r"(\S+)\s+(\d+\.?\d*)\s+(\d+\.?\d*|-1(?:\.0*)?)")

TEXT_SUFFIXES = (".txt", ".lab")
LABEL_SUFFIXES = (".json", *CUE_SUFFIXES)  # sidecars that are parsed as transcripts
# Directories named after a file type, not a speaker: EmotionTTS's wav/, VCTK's txt/ and so on.
FILE_TYPE_DIRECTORY = re.compile(
    r"(wav|flac|mp3|m4a|aiff|audio|clip|recording|txt|text|lab|label|(tran)?script(ion)?)s?(\d\d(_\w+)?)?"
    "|음성|녹음|오디오|대본|전사|텍스트|([0-9]+[._])?(원천|라벨링)[ _]?데이터"
)
RAW_TEXT_DIRECTORIES = ("script", "scripts", "대본")  # a parallel directory has the normalized text
_MICROPHONE_SUFFIX = re.compile(r"_mic\d$")  # VCTK records each sentence with two microphones
FileGroup = tuple[list[Path], list[Path]]  # the audio and text files of one utterance, preferred first


def is_kaldi_directory(directory: Path) -> bool:
    """Return whether `directory` has Kaldi's `text`, and `wav.scp` or `utt2spk`."""
    has_metadata = (directory / "wav.scp").is_file() or (directory / "utt2spk").is_file()
    return has_metadata and (directory / "text").is_file()


def read_kaldi(name: str, directories: Sequence[Path], cache: Path | None) -> Corpus:
    """Return the corpus in Kaldi data directories. Segments are extracted into `cache`, if it is given."""
    entries = []
    issues = []
    for directory in sorted(path.absolute() for path in directories):
        data = _KaldiDirectory(directory, cache)
        directory_entries = list(data.read_entries())
        unlisted_ids = (data.segments or data.recordings).keys() - {entry.name for entry in directory_entries}
        source = f"{directory.name}/wav.scp"
        issues += [report_exclusion(source, AUDIO_WITHOUT_TEXT, name=key) for key in sorted(unlisted_ids)]
        entries += directory_entries
    return build_corpus(name, entries, issues=issues)


class _KaldiDirectory:
    def __init__(self, directory: Path, cache: Path | None) -> None:
        self.directory = directory
        self.cache = cache
        self.recordings = _read_mapping(directory / "wav.scp")
        self.speakers = _read_mapping(directory / "utt2spk")
        self.segments = _read_mapping(directory / "segments")
        # A Kaldi recipe's paths are relative to the directory that contains data/train/.
        self._locators = [AudioLocator(base) for base in (directory, *directory.parents[:2])]

    def read_entries(self) -> Iterator[ManifestEntry]:
        rows = list(parse_id_text_rows(read_table_text(self.directory / "text")))
        progress = create_progress_bar(rows, f"Reading {self.directory.name}", unit="clip", delay=2)
        for row_number, row in progress:
            source = f"{self.directory.name}/text row {row_number}"
            entry = ManifestEntry(source, row[0], get_cell(row, 1), speaker=self.speakers.get(row[0], ""))
            try:
                audio = self._find_segment(entry.name) if self.segments else self._find_recording(entry.name)
                yield entry._replace(audio=audio)
            except SaltError as error:
                yield entry._replace(audio_error=str(error))

    def _find_recording(self, recording_id: str) -> Path:
        location = self.recordings.get(recording_id)
        if not location:
            raise SaltError("it is not in wav.scp")
        flac_command = _FLAC_COMMAND.fullmatch(location)
        if not flac_command and location.endswith("|"):
            raise SaltError("wav.scp gives a command, which is never run")
        for locator in self._locators:
            matches = locator.find_audio(flac_command[1] if flac_command else location)
            if len(matches) == 1:
                return matches[0]
        raise SaltError("no such file")

    def _find_segment(self, utterance_id: str) -> Path | None:
        segment = _SEGMENT.fullmatch(self.segments.get(utterance_id, ""))
        if not segment:
            raise SaltError("segments gives no recording, start and end for it")
        recording = self._find_recording(segment[1])
        return self.cache and cache_segment(recording, float(segment[2]), float(segment[3]), self.cache)


def _read_mapping(path: Path) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for row_number, row in parse_id_text_rows(read_table_text(path) if path.is_file() else ""):
        if mapping.setdefault(row[0], get_cell(row, 1)) != get_cell(row, 1):
            raise SaltError(f"{path} row {row_number}: {row[0]} is listed twice, with different values")
    return mapping


def is_librispeech_transcript(path: Path) -> bool:
    """Return whether `path` is named like SPEAKER-CHAPTER.trans.txt."""
    return fold_name(path.name).endswith(LIBRISPEECH_SUFFIX)


def read_librispeech(name: str, transcripts: Sequence[Path]) -> Corpus:
    """Return the corpus of chapter `transcripts`, each in the directory of its recordings."""
    entries = []
    for path in sorted(path.absolute() for path in transcripts):
        locator = AudioLocator(path.parent)
        speaker = _parse_chapter_speaker(path)
        for row_number, row in parse_id_text_rows(read_table_text(path)):
            audio = next(iter(locator.find_audio(row[0])), None)
            source = f"{path.name} row {row_number}"
            entry = ManifestEntry(source, row[0], get_cell(row, 1), audio, speaker=speaker)
            entries.append(entry if audio else entry._replace(audio_error="no such file"))
    return build_corpus(name, entries, issues=report_unlisted_audio(entries))


def _parse_chapter_speaker(path: Path) -> str:
    """Return the file name's prefix, since Zeroth-Korean nests the speaker's directory in the chapter's."""
    stem = unicodedata.normalize("NFC", path.name)[: -len(LIBRISPEECH_SUFFIX)]
    for directory in (path.parent.parent, path.parent):  # a speaker's name may itself contain a hyphen
        prefix = fold_name(directory.name)
        if fold_name(stem).startswith((prefix + "-", prefix + "_")):
            return stem[: len(prefix)]
    return re.split("[-_]", stem)[0]


def group_sidecars(paths: Iterable[Path], suffixes: tuple[str, ...] = TEXT_SUFFIXES) -> list[FileGroup]:
    """Return files grouped by stem: within a directory, across file-type directories, or else anywhere."""
    paths = [path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES + suffixes]
    groups = _group_files(paths, lambda path: fold_name(str(path).removesuffix(path.suffix)))
    unpaired = [path for group in groups if not all(group) for path in (*group[0], *group[1])]
    groups = [*filter(all, groups), *_group_files(unpaired, _get_pairing_key)]
    if not any(map(all, groups)):
        by_stem = _group_files(unpaired, lambda path: fold_name(path.stem))
        if all(len(audio_paths) < 2 and len(text_paths) < 2 for audio_paths, text_paths in by_stem):
            return by_stem
    return groups


def read_sidecars(directory: Path, groups: Iterable[FileGroup], options: ReadOptions) -> Corpus:
    """Return the corpus of the file `groups` under `directory`."""

    def get_name(path: Path) -> str:
        return unicodedata.normalize("NFC", path.relative_to(directory).as_posix())

    entries = []
    issues = []
    for audio_paths, text_paths in groups:
        if not (audio_paths and text_paths):  # an unpaired text may be a README, so it is excluded too
            audio_names = map(get_name, audio_paths)
            issues += [report_exclusion(name, AUDIO_WITHOUT_TEXT, name=name) for name in audio_names]
            issues += [report_exclusion(get_name(path), "text without audio") for path in text_paths]
            continue
        preferred = [path for path in text_paths if _is_raw_text(get_name(path)) == options.as_written]
        text_paths = preferred or text_paths
        source = get_name(text_paths[0])
        try:
            for number, entry in enumerate(_read_sidecar(text_paths[0], audio_paths[0], options), 1):
                row_source = f"{source} segment {number}" if entry.interval else source
                entries.append(entry._replace(source=row_source, name=get_name(audio_paths[0])))
        except TextReadError as error:
            issues.append(report_exclusion(source, "unreadable text", f"it {error.reason}"))
        except SaltError as error:
            issues.append(report_exclusion(source, "unreadable text", str(error)))
        except OSError as error:
            issues.append(report_exclusion(source, "unreadable text", str(error.strerror)))
        for selected, *duplicates in (audio_paths, text_paths):
            detail = f"{get_name(selected)} is used"
            issues += [report_exclusion(get_name(path), "listed twice", detail) for path in duplicates]
    entries = _assign_speakers(entries, unicodedata.normalize("NFC", directory.resolve().name))
    return build_corpus(directory.absolute().name, extract_segments(entries, options.cache), issues=issues)


def _read_sidecar(path: Path, audio: Path, options: ReadOptions) -> list[ManifestEntry]:
    if path.suffix.lower() in TEXT_SUFFIXES:
        return [ManifestEntry("", "", read_text(path), audio)]
    entries = TranscriptParser(path, options, audio).read_entries() or [ManifestEntry("", "", "", audio)]
    has_one_text = len({entry.text for entry in entries}) == 1
    has_word_timings = len(entries) > 1 and has_one_text and path.suffix == ".json"
    return [entries[0]._replace(interval=None)] if has_word_timings else entries


def _assign_speakers(entries: list[ManifestEntry], corpus_name: str) -> list[ManifestEntry]:
    """Name unlabeled speakers after their directory, or after its whole path if directory names collide."""
    directories = [_find_speaker_directory(entry.name) or (corpus_name,) for entry in entries]
    counts = Counter(fold_name(parts[-1]) for parts in set(directories))
    names = [parts[-1] if counts[fold_name(parts[-1])] == 1 else "-".join(parts) for parts in directories]
    return [entry._replace(speaker=entry.speaker or name) for entry, name in zip(entries, names, strict=True)]


def _find_speaker_directory(audio_name: str) -> tuple[str, ...]:
    """Return the path up to the first directory that prefixes the file name (84/121/84_121_1.wav), or all."""
    *parents, file_name = audio_name.split("/")
    parts = [part for part in parents if not FILE_TYPE_DIRECTORY.fullmatch(fold_name(part))]
    for depth, part in enumerate(parts, 1):
        if fold_name(file_name).startswith((fold_name(part) + "_", fold_name(part) + "-")):
            return tuple(parts[:depth])
    return tuple(parts)


def _is_raw_text(name: str) -> bool:
    return any(part in RAW_TEXT_DIRECTORIES for part in fold_name(name).split("/")[:-1])


def _get_pairing_key(path: Path) -> str:
    parts = [part for part in map(fold_name, path.parent.parts) if not FILE_TYPE_DIRECTORY.fullmatch(part)]
    return "/".join([*parts, _MICROPHONE_SUFFIX.sub("", fold_name(path.stem))])


def _group_files(paths: Iterable[Path], get_key: Callable[[Path], str]) -> list[FileGroup]:
    paths_by_key: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        paths_by_key[get_key(path)].append(path)
    return [
        (_filter_by_suffix(group, AUDIO_SUFFIXES), _filter_by_suffix(group, TEXT_SUFFIXES + LABEL_SUFFIXES))
        for _, group in sorted(paths_by_key.items())
    ]


def _filter_by_suffix(paths: list[Path], suffixes: tuple[str, ...]) -> list[Path]:
    return [path for suffix in suffixes for path in sorted(paths) if path.suffix.lower() == suffix]
