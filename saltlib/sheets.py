"""Reading users' tables (delimited text, JSON or workbooks) as rows, and detecting their headers."""

import csv
import io
import json
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from saltlib.errors import SaltError
from saltlib.files import MAX_TEXT_BYTES, read_text

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SEPARATORS = "|\t;,"
MAX_ROWS = 1_000_000
MAX_TITLE_ROWS = 50
Row = tuple[int, list[str]]  # 1-based row number, cells
Aliases = Mapping[str, Sequence[str]]  # role -> normalized column names, in order of preference
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{"\]])')
_JSON_GAP = re.compile(r"[\s\ufeff]*")


class Header(NamedTuple):
    """A table's header row, and the columns that match each role."""

    row_index: int
    names: list[str]  # normalized
    columns: dict[str, list[int]]  # as `match_columns` returns them

    def get_column(self, role: str) -> int | None:
        """Return the index of the preferred column for `role`, or None if there is none."""
        return self.columns[role][0] if role in self.columns else None


def normalize_column_name(text: str) -> str:
    """Return `text` in lowercase NFKC, with underscores for spaces."""
    return unicodedata.normalize("NFKC", text).strip().lower().replace(" ", "_")


def match_columns(names: Sequence[str], aliases: Aliases) -> dict[str, list[int]]:
    """Return the indices of the `names` that match each role, in alias order. Omit unmatched roles."""
    names = list(map(normalize_column_name, names))
    columns = {role: [names.index(alias) for alias in aliases[role] if alias in names] for role in aliases}
    return {role: indices for role, indices in columns.items() if indices}


def detect_header(
    rows: Sequence[list[str]],
    aliases: Aliases,
    *,
    is_header: Callable[[Header], object],
    is_data: Callable[[list[str]], object],
) -> Header | None:
    """Return the first header among the top `rows`, or None. The rows above it are titles.

    Args:
        aliases: The column names to match for each role.
        is_header: Accepts or rejects a candidate, given its matched columns.
        is_data: Recognizes a data row, which ends the search.
    """
    for row_index, cells in enumerate(rows[:MAX_TITLE_ROWS]):
        if is_data(cells):
            break
        header = Header(row_index, list(map(normalize_column_name, cells)), match_columns(cells, aliases))
        if is_header(header):
            return header
    return None


def is_workbook(path: str | Path) -> bool:
    """Return whether `path` is a zip archive, as .xlsx files are. Reject other Excel files."""
    is_zip = zipfile.is_zipfile(path)
    if not is_zip and Path(path).suffix.lower() in (".xls", ".xlsx"):
        raise SaltError(f"{path} is a legacy, corrupt or protected workbook; save it as plain .xlsx or CSV")
    return is_zip


def read_table_text(path: str | Path) -> str:
    """Return the text of a file of at most `MAX_ROWS` lines, with every line ending converted to LF."""
    text = io.StringIO(read_text(path), newline=None).read()
    check_row_count(Path(path).name, text.count("\n"))
    return text


def check_row_count(name: str, row_count: int) -> None:
    """Raise `SaltError` if the table `name` has more than `MAX_ROWS` rows."""
    if row_count > MAX_ROWS:
        raise SaltError(f"{name} has more than the limit of {MAX_ROWS:,} rows")


def parse_csv_rows(name: str, text: str, separator: str, columns: int, strict: bool = False) -> Iterator[Row]:
    """Yield the non-empty rows of the table `name`, which has at least `columns` columns."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    row_number = 1
    try:
        for cells in reader:
            # A cell may span lines, but if those lines look like rows, a quotation mark is unbalanced.
            if reader.line_num > row_number and any(
                line.count(separator) >= columns - 1 for cell in cells for line in cell.split("\n")[1:]
            ):
                raise csv.Error("a cell runs over the rows below")
            cells = _clean_row(cells)
            if cells:
                yield row_number, cells
            row_number = reader.line_num + 1
    except csv.Error as error:
        raise SaltError(f"{name} row {row_number}: {error}; is a quotation mark not closed?") from None


def parse_unquoted_rows(text: str, separator: str) -> Iterator[Row]:
    """Yield the non-empty rows of `text`, treating quotation marks as ordinary characters."""
    return _number_rows(line.split(separator) for line in text.split("\n"))


def is_json(text: str) -> bool:
    """Return whether `text` starts like JSON or JSON Lines."""
    return bool(_JSON_START.match(text))


def parse_json_rows(name: str, text: str) -> list[Row]:
    """Return JSON or JSON Lines as a table: the keys as row 0, and then a row for each record."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
    documents = []
    text = text.strip()
    position = 0
    try:
        while position < len(text):
            document, position = decoder.raw_decode(text, position)
            position += len(_JSON_GAP.match(text, position)[0])  # type: ignore[index]
            documents.append(document)
        records = (
            _list_records(documents[0]) if len(documents) == 1 else list(map(_flatten_record, documents))
        )
    except json.JSONDecodeError as error:
        raise SaltError(f"{name} line {error.lineno} is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise SaltError(f"{name} is nested too deeply") from None
    check_row_count(name, len(records))
    keys = list(dict.fromkeys(key for record in records for key in record))
    rows = list(_number_rows(map(record.get, keys) for record in records))
    return [(0, keys), *rows] if rows else []


def _list_records(document: Any) -> list[dict[str, Any]]:
    """Return the flat records of one JSON document."""
    if not isinstance(document, dict):
        return list(map(_flatten_record, document if isinstance(document, list) else [document]))
    values = list(document.values())
    lists = [value for value in values if isinstance(value, list) and value]
    record_lists = [value for value in lists if len(value) > 1 and isinstance(value[0], dict)]
    if record_lists:  # a wrapper, whose other fields apply to every record
        shared = _flatten_record(document)
        return [shared | _flatten_record(record) for record in max(record_lists, key=len)]
    if 2 * sum(bool(re.search(r"[\d./]", key)) for key in document) > len(document):  # ids or paths
        return [{"id": key} | _flatten_record(value) for key, value in document.items()]
    if len(lists) == len(values) and len(set(map(len, lists))) == 1:  # the values are columns
        return [_flatten_record(dict(zip(document, row, strict=True))) for row in zip(*lists, strict=True)]
    return [_flatten_record(document)]


def _flatten_record(value: Any, name: str = "value") -> dict[str, Any]:
    """Return the scalars in `value` by their innermost key. A nested id, name or duplicate gets a prefix."""
    if isinstance(value, list):
        if len(value) == 1:
            return _flatten_record(value[0], name)
        is_row = name == "value"
        return {f"column_{number}": cell for number, cell in enumerate(value, 1)} if is_row else {}
    if not isinstance(value, dict):
        return {name: value}
    record = {key: child for key, child in value.items() if not isinstance(child, dict | list)}
    for parent in [key for key in value if key not in record]:
        for key, cell in _flatten_record(value[parent], parent).items():
            record[f"{parent}_{key}" if key in record or key in ("id", "name") else key] = cell
    return record


def read_worksheets(path: str | Path) -> Iterator[tuple[str, Iterator[Row]]]:
    """Yield the name and the non-empty rows of each sheet in a workbook."""
    from xml.etree.ElementTree import ParseError

    import openpyxl

    path = Path(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TEXT_BYTES:
                raise SaltError(f"{path} unpacks to more than the limit of {MAX_TEXT_BYTES // 10**6} MB")
        workbook = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for sheet in workbook.worksheets:
            name = f"{path.name} [{sheet.title}]"
            sheet.reset_dimensions()  # some programs write incorrect dimensions
            rows = list(islice(sheet.iter_rows(values_only=True), MAX_ROWS + 1))
            check_row_count(name, len(rows))
            yield name, _number_rows(rows)
    except (KeyError, OSError, ParseError, zipfile.BadZipFile):
        raise SaltError(f"{path} is not an .xlsx workbook; if it is a zip of files, unpack it") from None


def clean_cell(cell: object) -> str:
    """Return `cell` as NFC text without surrounding whitespace, byte-order marks or zero-width spaces."""
    return "" if cell is None else unicodedata.normalize("NFC", str(cell)).strip("\ufeff\u200b\0").strip()


def _clean_row(cells: Iterable[object]) -> list[str]:
    texts = list(map(clean_cell, cells))
    while texts and not texts[-1]:
        texts.pop()
    return texts


def _number_rows(rows: Iterable[Iterable[object]]) -> Iterator[Row]:
    return ((row_number, cells) for row_number, cells in enumerate(map(_clean_row, rows), 1) if cells)
