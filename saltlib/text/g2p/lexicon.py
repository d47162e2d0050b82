"""Validating a user's lexicon, which maps raw text to Hangul, and reading one from a table."""

import csv
import os
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from itertools import combinations, takewhile
from pathlib import Path
from typing import NamedTuple

from saltlib import sheets
from saltlib.errors import SaltError
from saltlib.paths import match_disk_path
from saltlib.text.hangul import PRONOUNCED_CODAS, PUNCTUATION, is_syllable, split_syllable

_SYLLABLE = re.compile("[가-힣]")
_NORMALIZED_TEXT = re.compile(f"[가-힣{re.escape(PUNCTUATION)}]+")

_SPELLING_NAMES = """spelling word written text term grapheme original source from
    표기 철자 단어 낱말 표제어 원문 원어 원본 텍스트 용어 어휘 글자 입력"""
_PRONUNCIATION_NAMES = """pronunciation said said_as spoken reading phoneme to
    발음 표준_발음 실제_발음 발음_표기 소리 읽기 읽는_법 독음 출력"""
COLUMN_ALIASES = {"spelling": _SPELLING_NAMES.split(), "pronunciation": _PRONUNCIATION_NAMES.split()}
MAX_HEADING_ROWS = 5
# By precedence: a later one may be part of a spelling, as in 3:1 or 1,000.
_SEPARATORS = ("\t", "|", ";", "→", "->", "=>", ",", "=", ":")
_HANGUL_WORDS = re.compile("[가-힣 ]+")


class ParsedLexicon(NamedTuple):
    """A lexicon's entries, by the stage that they override."""

    pronunciations: dict[str, str]  # 효과: 효꽈 matches syllable for syllable, and overrides G2P
    verbalizations: dict[str, str]  # any other entry, such as OST: 오에스티, overrides normalization


def parse_lexicon(lexicon: Mapping[str, str] | None) -> ParsedLexicon:
    """Return the entries of `lexicon` in NFC. Raise a `SaltError` that names the first invalid entry."""
    if lexicon is None:
        return _parse_entries(())
    if not isinstance(lexicon, Mapping):
        raise SaltError(f"lexicon must map spellings to pronunciations, as in 효과: 효꽈; got {lexicon!r}")
    if set(map(type, lexicon.values())) - {str}:  # an unhashable value cannot be a cache key
        return _parse_entries.__wrapped__(tuple(lexicon.items()))
    return _parse_entries(tuple(lexicon.items()))


@lru_cache(maxsize=8)
def _parse_entries(entries: tuple[tuple[str, str], ...]) -> ParsedLexicon:
    parsed = ParsedLexicon({}, {})
    for key, value in entries:
        spelling = " ".join(unicodedata.normalize("NFC", str(key)).split())
        hangul = " ".join(unicodedata.normalize("NFC", str(value)).split())
        prefix = f"lexicon entry {key!r}: {value!r}"
        if not isinstance(key, str) or not spelling:
            raise SaltError(f"{prefix} must have text as its key; in YAML, put a number in quotes")
        if not (isinstance(value, str) and _NORMALIZED_TEXT.fullmatch(hangul) and _SYLLABLE.search(hangul)):
            raise SaltError(f"{prefix} must be written in Hangul syllables")
        if re.search("[^가-힣 ]", spelling) or _SYLLABLE.sub("가", spelling) != _SYLLABLE.sub("가", hangul):
            parsed.verbalizations[spelling] = hangul
        elif all(split_syllable(syllable)[2] in PRONOUNCED_CODAS for syllable in filter(is_syllable, hangul)):
            parsed.pronunciations[spelling] = hangul
        else:
            raise SaltError(f"{prefix} is not a pronunciation: a coda must be one of {PRONOUNCED_CODAS}")
    return parsed


class _Row(NamedTuple):
    number: int
    cells: list[str]
    has_separator: bool  # otherwise it was split at spaces, which may be inside a cell


def read_lexicon(path: str | os.PathLike[str]) -> dict[str, str]:
    """Return the entries of a text file or workbook. A row with several readings is an error."""
    path = match_disk_path(Path(path))
    if not path.is_file():
        raise SaltError(f"there is no lexicon at {path}")
    if sheets.is_workbook(path):
        tables = sheets.read_worksheets(path)
    else:
        tables = iter([(path.name, sheets.parse_unquoted_rows(sheets.read_table_text(path), "\t"))])
    entries: dict[str, str] = {}
    for table_name, raw_rows in tables:
        rows = _split_rows(list(raw_rows))
        header, start = _detect_header([row.cells for row in rows])
        for row in rows[start:]:
            try:
                _add_entry(entries, *_select_cells(row, header))
            except SaltError as error:
                raise SaltError(f"{table_name} row {row.number}: {error}") from None
    if not entries:
        raise SaltError(f"{path} has no row with a spelling and its pronunciation in Hangul")
    return entries


def _add_entry(entries: dict[str, str], spelling: str, pronunciation: str) -> None:
    parse_lexicon({spelling: pronunciation})
    if entries.setdefault(spelling, pronunciation) != pronunciation:
        raise SaltError(f"{spelling} already has the pronunciation {entries[spelling]}")


def _select_cells(row: _Row, header: sheets.Header | None) -> tuple[str, str]:
    """Return a row's spelling and pronunciation."""
    columns = _get_columns(header) if header else (0, 1)
    if len(row.cells) <= max(columns):
        raise SaltError(f"expected a spelling and its pronunciation, not {' '.join(row.cells)!r}")
    if len(row.cells) <= (len(header.names) if header else 2) or (header and row.has_separator):
        return row.cells[columns[0]], row.cells[columns[1]]
    if not row.has_separator:
        raise SaltError(f"{' '.join(row.cells)!r} is ambiguous; put a comma, a tab or -> after the spelling")
    pairs = [pair for pair in combinations(filter(None, row.cells), 2) if any(map(is_syllable, pair[1]))]
    if len(pairs) > 1:
        pairs = [pair for pair in pairs if _compute_vowel_similarity(*pair) > 0.5]
    if len(pairs) != 1:
        raise SaltError(f"the cells {row.cells} are ambiguous; add a header with spelling and pronunciation")
    return pairs[0]


def _get_columns(header: sheets.Header) -> tuple[int, int]:
    if len(header.columns) == 2:
        return header.columns["spelling"][0], header.columns["pronunciation"][0]
    is_reversed = header.columns.get("pronunciation") == [0] or header.columns.get("spelling") == [1]
    return (1, 0) if is_reversed else (0, 1)


def _split_rows(rows: list[sheets.Row]) -> list[_Row]:
    """Split each row at the most frequent separator that it has, dropping title rows without that one."""
    lines = {row_number: "\t".join(cells) for row_number, cells in rows}
    separators = sorted(_SEPARATORS, key=lambda item: -sum(item in line for line in lines.values()))
    heading = list(lines)[:MAX_HEADING_ROWS]
    first_separated = next((number for number in heading if separators[0] in lines[number]), 0)
    split_rows = [_split_line(number, line, separators) for number, line in lines.items()]
    return [
        row
        for row in split_rows
        if any(row.cells) and (row.number >= first_separated or _is_entry(row.cells))
    ]


def _split_line(row_number: int, line: str, separators: list[str]) -> _Row:
    separator = next((separator for separator in separators if separator in line), None)
    if separator is None:
        cells = line.split()
    elif separator in ("->", "=>", "=", ":"):
        cells = line.rsplit(separator, 1)
    else:
        cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
    cells = [re.sub(r"^[\"'\[](.*)[\"'\]]$", r"\1", sheets.clean_cell(cell)) for cell in cells]
    return _Row(row_number, cells, separator is not None)


def _detect_header(rows: list[list[str]]) -> tuple[sheets.Header | None, int]:
    """Return the header, if there is one, and the index of the first entry."""
    heading = rows[:MAX_HEADING_ROWS]
    for is_header in (lambda header: len(header.columns) == 2, _is_partial_header):
        header = sheets.detect_header(heading, COLUMN_ALIASES, is_header=is_header, is_data=_is_entry)
        if header:
            return header, header.row_index + 1
    titles = takewhile(lambda cells: not any(map(is_syllable, "".join(cells))), heading)
    return None, len(list(titles))


def _is_partial_header(header: sheets.Header) -> bool:
    """Return whether one of two columns has a known name. An English word could be a spelling instead."""
    spelling_names = "".join(header.names[index] for index in header.columns.get("spelling", []))
    is_named = "pronunciation" in header.columns or any(map(is_syllable, spelling_names))
    return len(header.names) == 2 and is_named


def _is_entry(cells: list[str]) -> bool:
    """Return whether a row is certainly data: OST and Hangul, or two words with mostly equal vowels."""
    if len(cells) < 2 or not _HANGUL_WORDS.fullmatch(cells[1]):
        return False
    if not _HANGUL_WORDS.fullmatch(cells[0]):
        return not sheets.match_columns([sheets.normalize_column_name(cells[1])], COLUMN_ALIASES)
    return _compute_vowel_similarity(cells[0], cells[1]) >= 0.5


def _compute_vowel_similarity(*words: str) -> float:
    """Return the fraction of equal vowels in two words, or 0 if their syllable counts differ."""
    left, right = ([split_syllable(item)[1] for item in filter(is_syllable, word)] for word in words)
    return sum(map(str.__eq__, left, right)) / len(left) if 0 < len(left) == len(right) else 0
