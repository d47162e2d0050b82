"""Inferring which columns of a transcript hold the audio, text, speaker and duration."""

import re
import statistics
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from saltlib.corpus.formats.entries import AUDIO_SUFFIX
from saltlib.corpus.utterance import MAX_SENTENCE_CHARACTERS
from saltlib.errors import SaltError
from saltlib.sheets import Aliases, Header, normalize_column_name
from saltlib.text.normalization import normalize_readable

# In order of preference. The names from translabeltext to stt are AI Hub's.
_COLUMN_NAMES = {
    "text": """expanded_script expanded normalized_text normalized_transcription text sentence
        raw_transcription transcription transcript script original_script written
        translabeltext orglabeltext labeltext stt 문장 텍스트 전사 대본 내용""",
    "audio": """audio audio_file audio_path audio_filepath wav wav_path wav_filename path
        file file_name filename file_path 경로 파일 파일명 파일_이름 오디오 음성""",
    "id": "id utt_id utterance_id sentence_id 아이디 번호",
    "seconds": "seconds duration 길이",
    "start": "start start_time starttime offset begin 시작",
    "end": "end end_time endtime 끝 종료",
    "speaker": """speaker speaker_id speaker_name speakerid spk spk_id spkid client_id
        speakername 화자 화자_id 화자id 화자명 화자_이름 화자_번호 발화자 성우""",
}
COLUMN_ALIASES = {role: names.split() for role, names in _COLUMN_NAMES.items()}
HANGUL = re.compile("[가-힣]")
UTTERANCE_ID = re.compile(r"(?=.*[A-Za-z0-9])[\w./\\:-]+")  # such as LJ001-0001
_SPEAKER_LABEL = re.compile(r"[\w-]+")
_LANGUAGE_CODE = re.compile("ko|en|ja|zh|yue", re.IGNORECASE)
_PREFIXED_NUMBER = re.compile(r"[^\d.:]\d")
# KSS's columns are path|written|expanded|decomposed|seconds|English.
_KSS_TEXT_COLUMN = 2
_KSS_SECONDS_COLUMN = 4
_KSS_COLUMN_COUNT = 6
CellPredicate = Callable[[str], object]


class ColumnLayout(NamedTuple):
    """The column indices of a transcript."""

    audio: int | None
    texts: list[int]  # a row's text is the first non-empty one of these
    seconds: int | None
    column_count: int
    speaker: int | None = None
    start: int | None = None  # of a segment in a longer recording
    end: int | None = None

    @classmethod
    def from_header(
        cls, header: Header, rows: Sequence[list[str]], has_audio: CellPredicate
    ) -> "ColumnLayout":
        """Return the layout that `header` names, inferring the audio column from `rows` if necessary."""
        texts = header.columns["text"]
        audio = header.get_column("audio")
        if audio is None:
            audio = find_audio_column(rows, has_audio, header.columns.get("id", ()))
        optional = {role: header.get_column(role) for role in ("seconds", "speaker", "start", "end")}
        return cls(None if audio in texts else audio, texts, column_count=len(header.names), **optional)

    @classmethod
    def from_content(
        cls,
        name: str,
        rows: Sequence[list[str]],
        has_audio: CellPredicate,
        keys: Sequence[str],
        text_column: str,
    ) -> "ColumnLayout":
        """Return the layout of a table with no known header. `text_column` is a column number, or empty."""
        audio = find_audio_column(rows, has_audio)
        column_count = len(keys) or _count_columns(rows)
        if text_column.isdecimal() and 0 < int(text_column) <= column_count:
            return cls(audio, [int(text_column) - 1], None, column_count)
        korean = [column for column in range(column_count) if _is_majority(rows, column, HANGUL.search)]
        korean = [column for column in korean if column != audio]
        if korean == [1, 3] and audio == 2 and not keys and not text_column:
            return cls(0, [3], None, column_count)  # Seed-TTS: id|prompt text|prompt audio|text
        speaker = None
        if len(korean) > 1 and _has_speaker_names(rows, *korean[:2]):
            speaker = korean.pop(0)
        conflicts = [column for column in korean[1:] if not _has_equivalent_text(rows, korean[0], column)]
        if text_column or conflicts or not korean:
            problem = f"no column {text_column or 'of Korean text'}"
            if conflicts and not text_column:
                problem = f"columns {korean[0] + 1} and {conflicts[0] + 1} both hold Korean"
            columns = ", ".join(f"{number} ({cell[:20]})" for number, cell in enumerate(keys or rows[0], 1))
            raise SaltError(
                f"{name}: {problem}, among {columns}; name the text by adding :text=COLUMN to the corpus, "
                "or if commas split the sentences, put those in quotation marks"
            )
        prefers_first = len(korean) > 1 and _is_unpunctuated_copy(rows, *korean[:2])
        texts = korean[:2] if prefers_first else korean[:2][::-1]
        if texts[0] == _KSS_TEXT_COLUMN and column_count > _KSS_SECONDS_COLUMN and korean[0] == 1:
            return cls(audio, texts, _KSS_SECONDS_COLUMN, max(column_count, _KSS_COLUMN_COUNT))
        return cls(audio, texts, None, column_count, speaker)


def get_column_aliases(text_column: str) -> Aliases:
    """Return `COLUMN_ALIASES`, with `text_column` as the only name of the text if it is given."""
    return {**COLUMN_ALIASES, "text": [normalize_column_name(text_column)]} if text_column else COLUMN_ALIASES


def get_cell(row: Sequence[str], column: int | None) -> str:
    """Return the cell at index `column`, or "" if the row has none."""
    return row[column] if column is not None and column < len(row) else ""


def find_speaker_column(rows: Sequence[list[str]], layout: ColumnLayout) -> int | None:
    """Return the first unassigned column of recurring labels, as in VITS's `audio|speaker|text`."""
    if layout.audio is None or layout.seconds is not None:  # plain text, or KSS
        return None
    for column in range(layout.column_count):
        if column != layout.audio and column not in layout.texts:
            labels = {get_cell(row, column) for row in rows} - {""}
            if 1 < len(labels) <= len(rows) / 2 and all(map(_SPEAKER_LABEL.fullmatch, labels)):
                return column
    return None


def find_audio_column(
    rows: Sequence[list[str]], has_audio: CellPredicate, id_columns: Sequence[int] = ()
) -> int | None:
    """Return the first column of audio file names, else of names that `has_audio` finds, else of ids."""
    columns = range(_count_columns(rows))
    if len(columns) < 2:
        return None
    for predicate in (AUDIO_SUFFIX.search, has_audio):
        for column in columns:
            if _is_majority(rows, column, predicate):
                return column
    for column in [*id_columns, *columns]:
        is_distinct = 2 * len({get_cell(row, column) for row in rows}) > len(rows)
        # In any other column, a bare number is a speaker or a duration.
        may_be_id = column == 0 or column in id_columns or _is_majority(rows, column, _PREFIXED_NUMBER.search)
        if is_distinct and may_be_id and _is_majority(rows, column, UTTERANCE_ID.fullmatch):
            return column
    return None


def _count_columns(rows: Sequence[list[str]]) -> int:
    return statistics.median_high(map(len, rows)) if rows else 0


def _is_majority(rows: Sequence[list[str]], column: int, predicate: CellPredicate) -> bool:
    """Return whether at least half of the column's non-empty cells satisfy `predicate`."""
    cells = [row[column] for row in rows if get_cell(row, column)]
    return bool(cells) and 2 * sum(bool(predicate(cell)) for cell in cells) >= len(cells)


def _has_speaker_names(rows: Sequence[list[str]], column: int, text_column: int) -> bool:
    """Return whether `column` has labels that recur, or that precede a language code as in GPT-SoVITS."""
    labels = {get_cell(row, column) for row in rows}
    are_names = all(len(label) > 1 and _SPEAKER_LABEL.fullmatch(label) for label in labels)
    has_sentences = _is_majority(rows, text_column, lambda text: " " in text)
    is_recurring = are_names and has_sentences and len(labels) <= len(rows) / 2
    has_language = column + 2 == text_column and _is_majority(rows, column + 1, _LANGUAGE_CODE.fullmatch)
    return is_recurring or has_language


def _is_unpunctuated_copy(rows: Sequence[list[str]], original: int, copy: int) -> bool:
    """Return whether the column `copy` is `original` without its punctuation, as in FLEURS."""
    letters = [
        [re.sub(r"\W", "", get_cell(row, column)).lower() for row in rows] for column in (original, copy)
    ]
    return letters[0] == letters[1] and not _is_majority(rows, copy, re.compile("[.?!]$").search)


def _has_equivalent_text(rows: Sequence[list[str]], first_column: int, second_column: int) -> bool:
    is_similar = []
    for row in rows:
        first = normalize_readable(get_cell(row, first_column)[:MAX_SENTENCE_CHARACTERS])
        second = normalize_readable(get_cell(row, second_column)[:MAX_SENTENCE_CHARACTERS])
        if first and second:
            is_similar.append(SequenceMatcher(None, first, second).ratio() > 0.6)
    return 2 * sum(is_similar) >= len(is_similar)
