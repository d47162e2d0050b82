"""Reads ratings from files and directories, and reports everything that it excludes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice
from pathlib import Path

import pandas as pd

from saltlib.errors import SaltError
from saltlib.files import compute_digest
from saltlib.listening.layouts import (
    BVCC_COLUMNS,
    MAX_SCORE,
    MIN_SCORE,
    PAGE_COLUMNS,
    ROLES,
    SUMMARY_LABEL,
    SYSTEM_PATTERN,
    SessionIds,
    Sheet,
    is_score,
    match_roles,
    melt_wide_sheet,
    note_excluded_rows,
    parse_score,
    select_role_columns,
)
from saltlib.listening.responses import (
    KEY_FILENAME,
    Response,
    decode_responses,
    deduplicate_responses,
    drop_truncated_row,
    find_key,
    split_by_listener,
)
from saltlib.paths import is_hidden, match_disk_path
from saltlib.sheets import (
    MAX_TITLE_ROWS,
    SEPARATORS,
    SUFFIXES,
    Header,
    Row,
    detect_header,
    is_workbook,
    normalize_column_name,
    parse_csv_rows,
    read_table_text,
    read_worksheets,
)

MISSING_SCORES = ("", "na", "n/a", "nan", "null", "#n/a", "-")
# Whitespace, invisible characters, and punctuation that is not between digits as in `v1.1`.
_IGNORED_IN_NAMES = re.compile(r"[\s\u200b-\u200f\u2060]|(?<!\d)[-_.,;:‐-―]|[-_.,;:‐-―](?!\d)")


@dataclass(frozen=True)
class Ratings:
    """The usable ratings, with the columns `ROLES`, and a record of what was excluded."""

    table: pd.DataFrame
    excluded_listeners: dict[str, str] = field(default_factory=dict)  # listener: reason
    notes: list[str] = field(default_factory=list)
    test_ids: list[str] = field(default_factory=list)  # of the responses from the page


def read_ratings(
    paths: Sequence[Path],
    key_path: Path | None = None,
    columns: Mapping[str, str] | None = None,
    screen: bool = True,
) -> Ratings:
    """Return the ratings in `paths`, which are files or directories.

    Args:
        key_path: The answer key for responses from the page. By default it is searched for near each file.
        columns: Column names by role, overriding the detected ones. The key `system_pattern` takes a regular
            expression, whose group is the system in each audio path.
        screen: Whether to exclude the listeners who failed the page's checks.
    """
    overrides = _parse_overrides(columns or {})
    notes: list[str] = []
    responses = deduplicate_responses(list(_read_responses(paths, key_path, overrides, notes)), notes)
    if not any(len(response.table) for response in responses):
        raise SaltError("; ".join([f"there are no ratings in {', '.join(map(str, paths))}", *notes]))
    test_ids = sorted({response.test_id for response in responses if response.test_id})
    notes += [note for response in responses for note in response.notes]
    tables = [
        _parse_scores(sheet, pd.concat(response.table for response in group).sort_index())
        for sheet, group in groupby(responses, lambda response: response.sheet)
    ]
    table = pd.concat(tables, ignore_index=True)
    if not all(response.test_id for response in responses):  # the names in a key are never mistyped
        _reject_similar_names(table)
    if len(test_ids) > 1:
        table = _separate_audio_versions(table, notes)
    excluded = {each.listener: each.exclusion_reason for each in responses if each.exclusion_reason}
    if not screen:
        notes += [f"{listener} is included, but {reason}" for listener, reason in excluded.items()]
        excluded = {}
    table = table.loc[~table.listener.isin(list(excluded)), list(ROLES)].reset_index(drop=True)
    if table.empty:
        reasons = "; ".join(f"{listener} {reason}" for listener, reason in excluded.items())
        raise SaltError(f"every listener is excluded by screening (--keep-all includes them): {reasons}")
    return Ratings(table, excluded, notes, test_ids)


def _parse_overrides(columns: Mapping[str, str]) -> dict[str, str]:
    overrides = {role: normalize_column_name(name) for role, name in columns.items()}
    for role in set(overrides) - {*ROLES, SYSTEM_PATTERN}:
        raise SaltError(f"unknown column role {role!r}; expected {', '.join(ROLES)} or {SYSTEM_PATTERN}")
    if SYSTEM_PATTERN in columns:
        pattern = overrides[SYSTEM_PATTERN] = columns[SYSTEM_PATTERN]
        try:
            if re.compile(pattern).groups != 1:
                raise re.error("it needs exactly one group in parentheses")
        except re.error as error:
            raise SaltError(f"{SYSTEM_PATTERN}={pattern!r} is invalid: {error}") from None
    return overrides


def read_test_id(path: Path, default: str, columns: Mapping[str, str]) -> str | None:
    """Return the id of the test that `path` answers: `default` if it names none, or None without ratings."""
    sheets = _read_sheets(path, _parse_overrides(columns), []) if _is_table(path) else []
    for sheet in sheets:
        if set(sheet.cells) >= PAGE_COLUMNS and len(sheet.cells):
            return sheet.cells.test.iloc[0].lower()
    return default if sheets else None


def filter_tables(entries: Sequence[Path], notes: list[str]) -> list[Path]:
    """Return the directory entries that can hold ratings, and append the others to `notes`."""
    entries = [entry for entry in entries if not is_hidden(entry.name) and entry.name != KEY_FILENAME]
    notes += [f"{path.name} is ignored: not a CSV or .xlsx file" for path in entries if not _is_table(path)]
    return list(filter(_is_table, entries))


def _is_table(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in ("", *SUFFIXES)


def _read_responses(
    paths: Sequence[Path], key_path: Path | None, overrides: Mapping[str, str], notes: list[str]
) -> Iterator[Response]:
    session_ids = SessionIds()
    questions = set()
    for path, sheet in _read_unique_sheets(paths, overrides, notes):
        modified_time = pd.Timestamp(path.stat().st_mtime_ns, tz="UTC")
        if set(sheet.cells) >= PAGE_COLUMNS:
            sheet = drop_truncated_row(sheet, notes)
            if len(sheet.cells):
                yield from decode_responses(sheet, find_key(sheet, path, key_path), modified_time)
        else:
            table = select_role_columns(sheet, overrides, notes, session_ids)
            yield from split_by_listener(sheet, _drop_unrated_rows(sheet, table, notes), modified_time)
        questions |= set(sheet.cells.get("question_type", []))
    if len(questions) > 1:
        raise SaltError(f"the votes answer different questions ({', '.join(sorted(questions))}); pass one")


def _read_unique_sheets(
    paths: Sequence[Path], overrides: Mapping[str, str], notes: list[str]
) -> Iterator[tuple[Path, Sheet]]:
    """Yield each sheet once. Copies are matched by their cells, so renaming or sorting does not hide one."""
    files = []
    for path in map(match_disk_path, paths):
        if not path.exists():
            raise SaltError(f"there is no file or directory {path}")
        files += filter_tables(sorted(path.iterdir()), notes) if path.is_dir() else [path]
    name_counts = Counter(path.name for path in files)
    names_by_digest: dict[str, str] = {}
    for path in files:
        for sheet in _read_sheets(path, overrides, notes):
            if name_counts[path.name] > 1:
                sheet = replace(sheet, name=f"{path.parent}/{sheet.name}")
            digest = compute_digest(sorted(sheet.cells.sort_index(axis=1).to_numpy().tolist()))
            if digest in names_by_digest:
                notes.append(f"{sheet.name} is a copy of {names_by_digest[digest]}, and is counted once")
            else:
                names_by_digest[digest] = sheet.name
                yield path, sheet


def _read_sheets(path: Path, overrides: Mapping[str, str], notes: list[str]) -> list[Sheet]:
    """Return the rating tables in `path`, and append to `notes` whatever else it holds.

    `overrides` maps roles to the column names that the user gave for them. A file that seems to hold scores
    under an unknown header is an error, so that it is never ignored.
    """
    tables: Iterable[tuple[str, Iterator[Row]]]
    is_excel = path.stat().st_size > 0 and is_workbook(path)
    if is_excel:
        tables = read_worksheets(path)
    else:
        text = read_table_text(path)
        tables = ((path.name, parse_csv_rows(path.name, text, each, 3)) for each in reversed(SEPARATORS))
    sheets = []
    unrecognized = []
    for name, rows in tables:
        top_rows, csv_error = _read_top_rows(rows)
        sheet = _parse_sheet(name, top_rows, rows, overrides, notes)
        if sheet is None:
            unrecognized.append((name, [cells for _, cells in top_rows]))
        elif csv_error:
            raise csv_error
        elif is_excel:
            sheets.append(sheet)
        else:
            return [sheet]
    for name, cells in unrecognized if not sheets else []:
        if 2 * sum(len(row) >= 3 and any(map(is_score, row[1:])) for row in cells) >= max(len(cells), 1):
            raise SaltError(
                f"{name} has no header of ratings; its first row is {', '.join(cells[0])}. "
                "Select the columns with --column listener=NAME --column system=NAME --column score=NAME"
            )
    for name in dict(unrecognized):
        notes.append(f"{name} is ignored: it has no header of ratings")
    return sheets


def _read_top_rows(rows: Iterator[Row]) -> tuple[list[Row], SaltError | None]:
    """Return the rows to search for a header, and any CSV error, which matters only if one is found."""
    top_rows: list[Row] = []
    try:
        top_rows.extend(islice(rows, MAX_TITLE_ROWS))
    except SaltError as error:
        return top_rows, error
    return top_rows, None


def _parse_sheet(
    name: str, top_rows: list[Row], rows: Iterator[Row], overrides: Mapping[str, str], notes: list[str]
) -> Sheet | None:
    """Return the ratings in `top_rows` and the remaining `rows` in long format, or None if there are none."""
    top_cells = [cells for _, cells in top_rows]
    guessed_columns = _guess_columns(top_cells[0] if top_cells else [])

    def is_header(header: Header) -> bool:
        signatures = (PAGE_COLUMNS, {"workerid", "vote"}, {"session_test_id", "trial_id"})
        if any(signature <= set(header.names) for signature in signatures):
            return True
        next_row = next(iter(top_cells[header.row_index + 1 :]), [])
        roles = match_roles(header.names, overrides)
        is_wide = sum(map(is_score, next_row[1:])) >= 2 and not any(map(is_score, header.names))
        return len(roles) >= 2 or (is_wide and bool(roles or {"timestamp", "타임스탬프"} & set(header.names)))

    header = detect_header(top_cells, {}, is_header=is_header, is_data=lambda _: guessed_columns)
    columns = header.names if header else guessed_columns
    if not columns:
        return None
    if header is None:
        notes.append(f"{name} has no header, so its columns are read as {','.join(columns)}")
        return _build_sheet(name, columns, chain(top_rows, rows), notes)
    row_number, labels = top_rows[header.row_index]
    if header.row_index:
        notes.append(f"{name}: the rows above row {row_number} are read as a title")
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise SaltError(f"{name} row {row_number}: there are two columns named {column}")
    sheet = _build_sheet(name, columns, chain(top_rows[header.row_index + 1 :], rows), notes)
    return melt_wide_sheet(sheet, dict(zip(columns, labels, strict=True)), overrides, notes) or sheet


def _guess_columns(row: list[str]) -> list[str]:
    """Return the columns of a headerless table that starts with `row`, or none if it is not a rating."""
    if len(row) == len(BVCC_COLUMNS) and row[1].startswith(row[0]) and is_score(row[2]):
        return BVCC_COLUMNS
    return list(ROLES) if len(row) == len(ROLES) and re.fullmatch(r"[1-5]([.,]\d+)?", row[-1]) else []


def _build_sheet(name: str, columns: list[str], rows: Iterator[Row], notes: list[str]) -> Sheet:
    body = {}
    test_index = columns.index("test") if set(columns) >= PAGE_COLUMNS else None
    for number, cells in rows:
        if test_index is not None and not re.match("(?i)test", "".join(cells[test_index : test_index + 1])):
            notes.append(f"{name} row {number} is ignored: it is not part of a response")
        elif len(cells) > len(columns):
            raise SaltError(f"{name} row {number} has more cells than the header; is a comma not quoted?")
        elif (
            normalize_column_name(cells[0]) == columns[0] and [*map(normalize_column_name, cells)] == columns
        ):
            notes.append(f"{name} row {number} repeats the header")
        else:
            body[number] = cells + [""] * (len(columns) - len(cells))
    table = pd.DataFrame(list(body.values()), list(body), columns, dtype=str)
    return Sheet(name, table.drop(columns="", errors="ignore"))


def _drop_unrated_rows(sheet: Sheet, table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    is_total = _find_summary_rows(table)
    is_unrated = table.score.str.lower().isin(MISSING_SCORES) & ~is_total
    note_excluded_rows(sheet, is_total, "as a total", notes)
    note_excluded_rows(sheet, is_unrated, "for a missing score", notes)
    table = table[~is_unrated & ~is_total]
    for role in ("listener", "system"):
        for row_number in table.index[table[role] == ""]:
            raise sheet.create_error(row_number, f"the {role} is empty")
    return table


def _find_summary_rows(table: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows that aggregate others, such as `평균,base,,2.25` or `L0,Average,,3.0`."""
    labels = table[["listener", "system", "utterance"]]
    is_labeled = labels.apply(lambda cells: cells.astype(str).str.contains(SUMMARY_LABEL)).astype(bool)
    is_unique = ~labels.duplicated(keep=False)
    has_blank = (labels == "").any(axis=1)
    has_label = is_labeled.any(axis=1)
    is_fractional = table.score.map(parse_score).astype(float) % 1 > 0
    has_averages = is_fractional[has_label].any() and not is_fractional[~has_label].any()
    # A listener or system may really be named "mean", but then its rows look like all the others.
    is_summary = has_label & ((has_blank & is_unique) | has_averages)
    itemized = labels[labels.utterance != ""]
    is_unknown = ~labels.listener.isin(itemized.listener) | ~labels.system.isin(itemized.system)
    is_unlabeled_summary = is_unknown & (labels.utterance == "") & is_unique & (len(itemized) > 0)
    return is_summary | is_labeled.utterance | is_unlabeled_summary


def _separate_audio_versions(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Return `table` with the test id appended to each system name that stands for different audio."""
    is_ambiguous = (table.groupby("system").audio.transform("nunique") > 1) & table.audio.notna()
    if is_ambiguous.any():
        systems = ", ".join(table.system[is_ambiguous].unique())
        notes.append(
            f"each test's ratings of {systems} are analyzed separately, since their audio may differ"
        )
    test_ids = table.groupby(["system", "audio"]).test.transform("min")
    return table.assign(system=table.system.mask(is_ambiguous, table.system + " (" + test_ids + ")"))


def _parse_scores(sheet: Sheet, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with numeric scores, and a column `source` that locates each row."""
    scores = table.score.map(parse_score).astype(float)
    invalid = table.score[~scores.between(MIN_SCORE, MAX_SCORE)]
    if len(invalid):
        message = f"the score {invalid.iloc[0]!r} is not a number from {MIN_SCORE} to {MAX_SCORE}"
        suffix = f" ({len(invalid) - 1} more rows are invalid)" if len(invalid) > 1 else ""
        raise sheet.create_error(invalid.index[0], message + suffix)
    return table.assign(score=scores, source=[f"{sheet.name} row {row}" for row in table.index])


def _reject_similar_names(table: pd.DataFrame) -> None:
    """Raise on names such as `Salt-N` and `salt-n`, which are probably, but not certainly, the same."""
    for role in ("listener", "system"):
        spellings: dict[str, str] = {}
        for name, source in table.drop_duplicates(role)[[role, "source"]].itertuples(index=False):
            first_spelling = spellings.setdefault(
                _IGNORED_IN_NAMES.sub("", unicodedata.normalize("NFKC", name).casefold()), name
            )
            if first_spelling != name:
                raise SaltError(
                    f"{source}: the {role} {name!r} differs from {first_spelling!r} only in case, width, "
                    "spacing or punctuation; use one spelling, or distinct names"
                )
