"""Detecting the format of a corpus, loading it, and resolving its transcription markup."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from saltlib.corpus.datasets import add_attribution, locate_dataset
from saltlib.corpus.formats import directories
from saltlib.corpus.formats.columns import HANGUL
from saltlib.corpus.formats.entries import AUDIO_SUFFIX, ReadOptions
from saltlib.corpus.formats.parquet import read_parquet
from saltlib.corpus.formats.table import UNPAIRED_TEXT_MESSAGE, read_transcript
from saltlib.corpus.utterance import Corpus, IssueAction
from saltlib.errors import SaltError
from saltlib.files import TextReadError, read_text
from saltlib.hub import fetch_dataset
from saltlib.paths import fold_name, is_hidden, match_disk_path
from saltlib.sheets import JSON_SUFFIXES, SUFFIXES

HUB_PREFIX = "hf:"
TRANSCRIPT_SUFFIXES = (*SUFFIXES, *JSON_SUFFIXES, ".list", ".lst", ".trn", ".jsonl.gz", ".json.gz")
_CORPUS_NAME = re.compile(r"(.*?)(?::text=([^:]+))?(:written)?$", re.DOTALL)
_TRANSCRIPT_NAME = re.compile(r"(transcript.*|metadata)\.(txt|[ct]sv|xlsx)|validated\.tsv")  # Common Voice
_JSON_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
# Lhotse's recordings are read together with its supervisions.
_IGNORED_NAME = re.compile(r"(readme|licen[cs]e)\b|.*recordings.*\.json", re.IGNORECASE)

MIN_MARKED_FRACTION = 0.02  # of rows with a noise tag or dual transcription, in a KsponSpeech-style corpus
_LANGUAGE_SPAN = re.compile(r"\[(KO|KR|EN|JA|ZH)\](.*?)\[\1\]")
_NOISE_TAG = re.compile(r"(?<![\w/])([bnlou])/(?!\w)")  # breath, noise, laughter, overlap, unintelligible
_DUAL_TRANSCRIPTION = re.compile(r"\((?=[^()]*(?:\) ?/ ?\([^()]*)?[가-힣])([^()]+)\) ?/ ?\(([^()]+)\)")
_DISFLUENCY_MARK = re.compile(r"(?<=[가-힣.,?!])[/+*]+(?=[\s.,?!]|$)")  # filler, repetition, unclear word
_UNVERBALIZED = re.compile("[0-9A-Za-z]")


def open_corpus(corpus: str | Path, root: str | Path = ".", cache: str | Path | None = None) -> Corpus:
    """Return the corpus that a profile's `corpus` setting names. See `read_corpus` for `cache`.

    `corpus` is a published corpus's name, `hf:OWNER/NAME`, or a path relative to `root`. The suffixes
    `:text=COLUMN` and `:written` give `text_column` and `as_written`.
    """
    name, text_column, written_suffix = _CORPUS_NAME.findall(f"{corpus}")[0]
    as_written = bool(written_suffix)
    if name.startswith(HUB_PREFIX):
        name = name.removeprefix(HUB_PREFIX)
        return replace(read_corpus(fetch_dataset(name), cache, as_written, text_column), name=name)
    path = locate_dataset(name, Path(root)) or root / Path(name).expanduser()
    return read_corpus(path, cache, as_written, text_column)


def read_corpus(
    path: str | Path, cache: str | Path | None = None, as_written: bool = False, text_column: str = ""
) -> Corpus:
    """Return the corpus in a file or directory of any supported format.

    Args:
        cache: The directory for audio extracted from parquet files or cut from longer recordings.
            Without it, such utterances have only text.
        as_written: Whether to read the raw text where the corpus has normalized text too.
        text_column: The name or 1-based number of the text's column, if it cannot be inferred.
    """
    path = match_disk_path(path)
    if not path.exists():
        raise SaltError(f"there is no corpus at {path}")
    read = _read_directory if path.is_dir() else _read_file
    corpus = read(path, ReadOptions(Path(cache) if cache else None, as_written, text_column))
    if not corpus.utterances:
        raise SaltError(f"{path} has no sentences" + (f"; {corpus.issues[0]}" if corpus.issues else ""))
    return add_attribution(_resolve_markup(corpus, as_written))


def _read_file(path: Path, options: ReadOptions) -> Corpus:
    directory = path.absolute().parent
    if path.suffix.lower() == ".parquet":
        return read_parquet(path.stem, [path], options)
    if directories.is_librispeech_transcript(path):
        return directories.read_librispeech(directory.name, [path])
    if path.name in directories.KALDI_FILE_NAMES and directories.is_kaldi_directory(directory):
        return directories.read_kaldi(directory.name, [directory], options.cache)
    return read_transcript(path, options)


def _read_directory(directory: Path, options: ReadOptions) -> Corpus:
    """Read the first format that matches, from the most specific to a single table of any name."""
    paths = list(_walk_files(directory))
    name = directory.absolute().name
    transcripts = _find_named_transcripts(directory, paths)
    if transcripts:
        return _read_single_table(directory, transcripts, paths, options)
    shards = sorted(path for path in paths if path.suffix.lower() == ".parquet")
    if shards:
        return read_parquet(name, shards, options)
    chapters = list(filter(directories.is_librispeech_transcript, paths))
    if chapters:
        return directories.read_librispeech(name, chapters)
    text_directories = [path.parent for path in paths if path.name == "text"]
    data_directories = list(filter(directories.is_kaldi_directory, text_directories))
    if data_directories:
        return directories.read_kaldi(name, data_directories, options.cache)
    groups = directories.group_sidecars(paths)
    if any(map(all, groups)):
        return directories.read_sidecars(directory, groups, options)
    label_groups = directories.group_sidecars(paths, directories.LABEL_SUFFIXES)
    labels = {path for audio_paths, text_paths in label_groups if audio_paths for path in text_paths}
    tables = [path for path in _find_other_tables(directory, paths) if path not in labels]
    # Next to a table of the same recordings, such files are alignments or metadata.
    if labels and not any(_is_text_match(path, re.escape(min(labels).stem)) for path in tables):
        return directories.read_sidecars(directory, label_groups, options)
    is_audio_only = not tables and any(audio_paths for audio_paths, _ in groups)
    is_text_only = len(tables) == len(paths) > 1
    if (is_audio_only or is_text_only) and directories.FILE_TYPE_DIRECTORY.fullmatch(fold_name(name)):
        raise SaltError(f"{directory} is half of a corpus; name the directory that holds both audio and text")
    return _read_single_table(directory, tables, paths, options)


def _find_named_transcripts(directory: Path, paths: list[Path]) -> list[Path]:
    """Return the files such as metadata.csv at depth 1, or else at depth 2, that are not sidecars."""
    candidates = [path for path in paths if _TRANSCRIPT_NAME.fullmatch(fold_name(path.name))]
    candidates = [path for path in candidates if directory in path.parents[:2]]
    stems = {path.stem for path in candidates}
    groups = directories.group_sidecars(path for path in paths if path.stem in stems)
    sidecars = {path for audio_paths, text_paths in groups if audio_paths for path in text_paths}
    transcripts = [path for path in candidates if path not in sidecars]
    return [path for path in transcripts if path.parent == directory] or transcripts


def _find_other_tables(directory: Path, paths: list[Path]) -> list[Path]:
    """Return the possible transcripts at depth 1, or else any metadata.jsonl."""
    tables = [path for path in paths if path.parent == directory and not _IGNORED_NAME.match(path.name)]
    return (
        [path for path in tables if path.name.lower().endswith(TRANSCRIPT_SUFFIXES)]
        or [path for path in tables if path.name == "text"]
        or [path for path in paths if path.name == "metadata.jsonl"]
    )


def _read_single_table(
    directory: Path, tables: list[Path], paths: list[Path], options: ReadOptions
) -> Corpus:
    if not tables:
        raise SaltError(
            f"{directory} is no corpus: it has no transcript, metadata.csv, other table or parquet file, "
            "and no audio with a .txt, .lab, .json, .srt or .TextGrid file of the same name"
        )
    if len(tables) > 1:
        tables = [path for path in tables if _is_text_match(path, HANGUL.pattern)] or tables
    if len(tables) > 1:
        names = ", ".join(sorted(str(table.relative_to(directory)) for table in tables)[:5])
        raise SaltError(f"{directory} has several possible transcripts; name one file, such as {names}")
    corpus = read_transcript(tables[0], options)
    is_plain_text = corpus.name == tables[0].name
    if is_plain_text and any(AUDIO_SUFFIX.search(path.name) for path in paths):
        raise SaltError(UNPAIRED_TEXT_MESSAGE.format(path=tables[0]))
    return corpus


def _is_text_match(path: Path, pattern: str) -> bool:
    """Return whether the file contains `pattern`, which may be JSON-escaped. Any workbook matches."""
    try:
        text = _JSON_ESCAPE.sub(lambda match: chr(int(match[1], 16)), read_text(path))
    except TextReadError:
        return path.suffix.lower() == ".xlsx"
    return bool(re.search(pattern, text))


def _walk_files(directory: Path) -> Iterator[Path]:
    """Yield the non-hidden files under `directory`, following symlinks but visiting no directory twice."""
    visited = set()
    for parent, directory_names, file_names in os.walk(directory, followlinks=True):
        real_path = Path(parent).resolve()
        if real_path in visited:
            directory_names.clear()
            continue
        visited.add(real_path)
        directory_names[:] = sorted(name for name in directory_names if not is_hidden(name))
        yield from (Path(parent, name) for name in file_names if not is_hidden(name))


def _resolve_markup(corpus: Corpus, as_written: bool) -> Corpus:
    """Return `corpus` without markup. Of `(7시)/(일곱 시)`, `as_written` selects the first."""

    def select_transcription(match: re.Match[str]) -> str:
        # Some corpora put the spoken form first.
        raw, spoken = sorted(match.groups(), key=lambda text: not _UNVERBALIZED.search(text))
        return raw if as_written else spoken

    texts = [utterance.text for utterance in corpus.utterances]
    marked_count = sum(bool(_NOISE_TAG.search(text) or _DUAL_TRANSCRIPTION.search(text)) for text in texts)
    utterances = []
    issues = list(corpus.issues)
    for utterance in corpus.utterances:
        text = _DUAL_TRANSCRIPTION.sub(select_transcription, _LANGUAGE_SPAN.sub(r"\2", utterance.text))
        text = _NOISE_TAG.sub("", text)
        if marked_count >= MIN_MARKED_FRACTION * len(texts):  # in other text, these are ordinary symbols
            text = _DISFLUENCY_MARK.sub("", text)
        if utterance.audio and "u" in _NOISE_TAG.findall(utterance.text):
            issues.append(utterance.report_issue("untranscribed speech", "marked u/", IssueAction.TEXT_ONLY))
            utterance = replace(utterance, audio=None)
        if text != utterance.text:
            utterance = replace(utterance, text=" ".join(text.split()))
        utterances.append(utterance)
    changed_count = sum(utterance.text != text for utterance, text in zip(utterances, texts, strict=True))
    notes = [f"rows whose transcription markup was resolved: {changed_count:,}"] if changed_count else []
    return replace(corpus, utterances=utterances, notes=(*corpus.notes, *notes), issues=tuple(issues))
