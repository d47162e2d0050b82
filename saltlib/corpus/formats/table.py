"""Single-file transcripts: tables of audio and text, JSON manifests, timed cues and plain text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from saltlib import sheets
from saltlib.audio import audio_seconds
from saltlib.corpus.formats.columns import (
    HANGUL,
    UTTERANCE_ID,
    ColumnLayout,
    find_audio_column,
    find_speaker_column,
    get_cell,
    get_column_aliases,
)
from saltlib.corpus.formats.cues import CUE_SUFFIXES, parse_time, read_cues
from saltlib.corpus.formats.entries import (
    AUDIO_SUFFIX,
    MAX_OVERSHOOT_SECONDS,
    AudioLocator,
    ManifestEntry,
    ReadOptions,
    build_corpus,
    cache_segment,
    list_sibling_audio,
    report_exclusion,
    report_unlisted_audio,
)
from saltlib.corpus.utterance import MAX_SENTENCE_CHARACTERS, Corpus, ValidationIssue
from saltlib.errors import SaltError
from saltlib.sheets import Header, Row

SAMPLE_ROWS = 200  # the rows from which the layout is inferred
MIN_UNTRANSCRIBED_SECONDS = 1  # a recording that is not this much longer than its one segment is already cut
UNPAIRED_TEXT_MESSAGE = (
    "{path} is next to recordings but does not say which is which; start each line with its "
    "recording's name and a |, or to read it as plain text, move it to a directory of its own"
)
_TIME = re.compile(r"(\d+:){0,2}\d+([.,]\d*)?([eE][+-]?\d+)?")
_ID_AND_TEXT = re.compile(r"\ufeff?\s*([^\s:]+):?\s+(.*)")
_TRN_LINE = re.compile(r"^[^|\t\n]+ :: ", re.MULTILINE)  # KsponSpeech's `path :: text`
_LONG_ID = re.compile(r"(?=.*\d)[A-Za-z0-9_./-]{5,}")
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.?!])\s+")


def read_transcript(path: Path, options: ReadOptions) -> Corpus:
    """Return the corpus that the transcript lists, with whichever of its recordings exist."""
    parser = TranscriptParser(path, options)
    entries = parser.read_entries()
    if any(entry.name for entry in entries):
        issues = parser.issues + report_unlisted_audio(entries)
        entries = extract_segments(entries, options.cache)
        return build_corpus(path.absolute().parent.name, entries, parser.notes, issues)
    if len(entries) > 1 and len(entries) == len(list(list_sibling_audio([path.absolute()]))):
        raise SaltError(UNPAIRED_TEXT_MESSAGE.format(path=path))
    return build_corpus(path.name, entries, parser.notes)


def extract_segments(entries: list[ManifestEntry], cache: Path | None) -> list[ManifestEntry]:
    """Return `entries` with each segment of a longer recording extracted into `cache`, if it is given."""
    row_counts = Counter(entry.name for entry in entries)
    return [_extract_segment(entry, row_counts[entry.name] > 1, cache) for entry in entries]


def _extract_segment(entry: ManifestEntry, shares_recording: bool, cache: Path | None) -> ManifestEntry:
    if not (entry.interval and entry.name):
        return entry
    start, end = entry.interval
    if shares_recording:
        entry = entry._replace(name=f"{AUDIO_SUFFIX.sub('', entry.name)}_{round(1000 * start):08d}")
    if not entry.audio:
        return entry
    try:
        if not shares_recording:
            duration = audio_seconds(entry.audio)
            if duration < max(end - start + MIN_UNTRANSCRIBED_SECONDS, end - MAX_OVERSHOOT_SECONDS):
                return entry  # already cut: the times refer to its source
        return entry._replace(audio=cache and cache_segment(entry.audio, start, end, cache))
    except SaltError as error:
        return entry._replace(audio=None, audio_error=str(error))


def parse_id_text_rows(text: str) -> Iterator[Row]:
    """Yield each non-empty line, split at its first whitespace."""
    for row_number, line in enumerate(text.split("\n"), 1):
        cells = sheets.clean_cell(line).split(maxsplit=1)
        if cells:
            yield row_number, [cells[0].removesuffix(":"), *cells[1:]]


class TranscriptParser:
    """Parses one file, collecting `notes` and `issues`. A sidecar's rows all belong to `recording`."""

    def __init__(self, path: Path, options: ReadOptions, recording: Path | None = None) -> None:
        self.path = path
        self.options = options
        self.recording = recording
        self.aliases = get_column_aliases(options.text_column)
        self.locator = AudioLocator(path.absolute().parent)
        self.notes: list[str] = []
        self.issues: list[ValidationIssue] = []

    def read_entries(self) -> list[ManifestEntry]:
        """Return the entries of every table in the file."""
        if self.path.suffix.lower() in CUE_SUFFIXES:
            return list(self._read_cue_entries())
        if sheets.is_workbook(self.path):
            tables = {name: list(rows) for name, rows in sheets.read_worksheets(self.path)}
        else:
            tables = {self.path.name: self._split_text(sheets.read_table_text(self.path))}
        names = [name for name in tables if tables[name]]
        selected = [name for name in names if len(names) == 1 or self._is_tabular(tables[name])] or names
        self.notes += [f"{name} is no transcript, and is not read" for name in names if name not in selected]
        return [entry for name in selected for entry in self._parse_entries(name, tables[name])]

    def find_audio(self, name: str) -> list[Path]:
        """Return the files that match `name`, also under a directory named after the table: audio/dev/."""
        return self.locator.find_audio(name) or self.locator.find_audio(name and f"{self.path.stem}/{name}")

    def _read_cue_entries(self) -> Iterator[ManifestEntry]:
        has_recording = self.recording or self.find_audio(self.path.stem)
        for number, cue in enumerate(read_cues(self.path), 1):
            source = f"{self.path.name} cue {number}"
            entry = ManifestEntry(source, "", cue.text, speaker=cue.speaker, interval=(cue.start, cue.end))
            yield self._attach_audio(entry, self.path.stem) if has_recording else entry

    def _parse_entries(self, name: str, rows: list[Row]) -> Iterator[ManifestEntry]:
        layout, start = self._infer_layout(name, rows)
        text_columns = sorted(layout.texts) if self.options.as_written else layout.texts
        header_cells = rows[start - 1][1] if start else None
        for row_number, row in rows[start:]:
            source = f"{name} row {row_number}"
            if row == header_cells:
                self.notes.append(f"{source} repeats the header")
                continue
            if len(row) > layout.column_count:
                raise SaltError(
                    f"{source} has more cells than the others; is a separator in its text not quoted?"
                )
            text = next(filter(None, (get_cell(row, column) for column in text_columns)), "")
            entry = ManifestEntry(source, "", text, speaker=get_cell(row, layout.speaker))
            if layout.audio is None and not self.recording:
                sentences = _SENTENCE_BOUNDARY.split(text) if len(text) > MAX_SENTENCE_CHARACTERS else [text]
                yield from (entry._replace(text=sentence) for sentence in sentences)
                continue
            entry = self._attach_audio(_attach_times(entry, row, layout), get_cell(row, layout.audio))
            name_has_text = HANGUL.search(entry.name) and not AUDIO_SUFFIX.search(entry.name)
            if len(row) < layout.column_count and name_has_text and not entry.audio:
                # The sentence would become part of an id, and ids are published with the figures.
                self.issues.append(report_exclusion(source, "missing separator", "after its name"))
            else:
                yield entry

    def _attach_audio(self, entry: ManifestEntry, name: str) -> ManifestEntry:
        entry = entry._replace(name=name.replace("\\", "/"))
        matches = [self.recording] if self.recording else self.find_audio(name)
        if len(matches) == 1:
            return entry._replace(audio=matches[0])
        candidates = " and ".join(sorted(f"{path.parent.name}/{path.name}" for path in matches[:2]))
        return entry._replace(audio_error=f"it could be {candidates}" if matches else "no such file")

    def _split_text(self, text: str) -> list[Row]:
        """Return the rows of `text`, inferring its separator and quoting."""
        if sheets.is_json(text) or self.path.suffix.lower() in sheets.JSON_SUFFIXES:
            return self._join_recordings(sheets.parse_json_rows(self.path.name, text))
        sample = "\n".join(islice(filter(str.strip, text.split("\n")), SAMPLE_ROWS))
        if 2 * len(_TRN_LINE.findall(sample)) > sample.count("\n") + 1:
            return list(sheets.parse_unquoted_rows(text, "::"))
        tabular_separators = (
            separator
            for separator in sheets.SEPARATORS
            if self._is_tabular(list(sheets.parse_unquoted_rows(sample.replace('"', ""), separator)))
        )
        frequent_separators = (symbol for symbol in "|\t" if sample.count(symbol) > sample.count("\n"))
        separator = next(chain(tabular_separators, frequent_separators), None)
        if not separator:  # a single column
            text = text.replace("\t", " ")
            separator = "\t"
            if self._has_leading_ids(sample.split("\n")):
                return list(parse_id_text_rows(text))
        if separator in ",;":
            return list(sheets.parse_csv_rows(self.path.name, text, separator, columns=2))
        # With | or tab, a leading quotation mark belongs to the sentence unless a spreadsheet wrote the file.
        has_quoted_cells = re.search(r'""|^"[^"\n]*"[|\t]', text, re.MULTILINE)
        if has_quoted_cells or (separator == "\t" and ("\t" in text or self.path.suffix.lower() != ".txt")):
            with suppress(SaltError):
                min_columns = 2 if separator in text else 1
                return list(sheets.parse_csv_rows(self.path.name, text, separator, min_columns, strict=True))
        return list(sheets.parse_unquoted_rows(text, separator))

    def _join_recordings(self, rows: list[Row]) -> list[Row]:
        """Prepend the audio paths from Lhotse's recordings manifest to the rows of its supervisions."""
        path = self.path.with_name(self.path.name.replace("supervisions", "recordings"))
        if path == self.path or not path.is_file():
            return rows
        recordings = sheets.parse_json_rows(path.name, sheets.read_table_text(path))
        sources = dict(zip(_get_column(recordings, "id"), _get_column(recordings, "source"), strict=True))
        paths = ["audio", *(sources.get(key, key) for key in _get_column(rows, "recording_id"))]
        return [(number, [audio, *cells]) for audio, (number, cells) in zip(paths, rows, strict=False)]

    def _has_leading_ids(self, lines: list[str]) -> bool:
        """Return whether most lines start with a recording's name, or nearly all with a distinct id."""
        first_words = [match[1] for match in map(_ID_AND_TEXT.fullmatch, lines) if match]
        id_count = len(set(filter(_LONG_ID.fullmatch, first_words)))
        audio_count = sum(bool(AUDIO_SUFFIX.search(word) or self.find_audio(word)) for word in first_words)
        return 2 * audio_count > len(lines) or (id_count > 1 and id_count >= 0.9 * (len(lines) - 1))

    def _is_tabular(self, rows: list[Row]) -> bool:
        """Return whether `rows` have several columns, with a header or an audio column."""
        sample = [row for _, row in rows[:SAMPLE_ROWS]]
        records = list(filter(_has_audio_name, sample)) or sample  # titles may outnumber a short table's rows
        if 2 * sum(len(row) > 1 for row in records) < len(records):
            return False
        sample = [row for row in sample if len(row) > 1]
        return bool(self._detect_header(sample, 2)) or find_audio_column(sample, self.find_audio) is not None

    def _infer_layout(self, name: str, rows: list[Row]) -> tuple[ColumnLayout, int]:
        """Return the column layout and the index of the first data row."""
        sample = [row for _, row in rows[:SAMPLE_ROWS]]
        keys = sample[0] if rows[0][0] == 0 else []  # of JSON
        min_cells = 2 if not keys and self._is_tabular(rows) else 1
        header = self._detect_header(sample, min_cells)
        records = [row for row in sample[bool(keys) :] if len(row) >= min_cells]
        if header:
            title_count = header.row_index
            start = title_count + 1
            layout = ColumnLayout.from_header(header, sample[start:], self.find_audio)
        else:
            layout = ColumnLayout.from_content(name, records, self.find_audio, keys, self.options.text_column)
            start = next((index for index, row in enumerate(sample) if self._is_data_row(row, layout)), 0)
            title_count = 0 if keys else start
            start = 1 if keys else start
            if layout.speaker is None:
                speaker = find_speaker_column([row for _, row in rows[start:]], layout)
                layout = layout._replace(speaker=speaker)
            if layout.speaker is not None:
                self.notes.append(f"{name}: column {layout.speaker + 1} is read as the speaker")
        if title_count:
            self.notes.append(f"{name}: what is above row {rows[title_count][0]} is read as a heading")
        return layout, start

    def _detect_header(self, rows: list[list[str]], min_cells: int) -> Header | None:
        """Return a header that names a text column. A single-cell header must be the first row."""
        return sheets.detect_header(
            rows if min_cells > 1 else rows[:1],
            self.aliases,
            is_header=lambda header: len(header.names) >= min_cells and "text" in header.columns,
            is_data=lambda row: (
                _has_audio_name(row)
                or (len(row) > 1 and UTTERANCE_ID.fullmatch(row[0]) and row[0][-1].isdigit())
            ),
        )

    def _is_data_row(self, row: list[str], layout: ColumnLayout) -> bool:
        name = get_cell(row, layout.audio)
        if layout.audio is None or _has_audio_name(row) or self.find_audio(name):
            return True
        may_be_id = UTTERANCE_ID.fullmatch(name) or any(map(str.isdigit, name))
        return bool(may_be_id and HANGUL.search(get_cell(row, layout.texts[-1])))


def _has_audio_name(row: list[str]) -> bool:
    return any(map(AUDIO_SUFFIX.search, row))


def _get_column(rows: list[Row], key: str) -> list[str]:
    """Return the cells under the JSON `key`, which are empty if no record has it."""
    column = rows[0][1].index(key) if rows and key in rows[0][1] else None
    return [get_cell(cells, column) for _, cells in rows[1:]]


def _attach_times(entry: ManifestEntry, row: list[str], layout: ColumnLayout) -> ManifestEntry:
    columns = (layout.seconds, layout.start, layout.end)
    cells = [unicodedata.normalize("NFKC", get_cell(row, column)) for column in columns]
    seconds, start, end = (parse_time(cell) if _TIME.fullmatch(cell) else None for cell in cells)
    if start is not None and end is None and seconds is not None:
        end = start + seconds
    return entry._replace(seconds=seconds, interval=None if start is None or end is None else (start, end))
