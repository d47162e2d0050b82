"""Listeners' responses: decoding and screening the page's files with the answer key, and deduplication."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, Literal, Self

import pandas as pd
from pydantic import BaseModel, ValidationError

from saltlib.errors import SaltError
from saltlib.files import read_text
from saltlib.listening.layouts import Sheet

KEY_FORMAT: Final = 2  # 2 adds `audio`
KEY_FILENAME = "key.json"
RESPONSE_FORMATS = (1, 2)  # 2 adds the columns `time` and `headphone_tries`, and the answer SKIPPED
SKIPPED = "skipped"  # offered only for audio that fails to play
MAX_HEADPHONE_ERRORS = 1
MIN_HEADPHONE_CORRECT = 3  # so up to three trials may be skipped
MAX_SKIPPED_FRACTION = 0.5  # of the rated clips
MAX_REVISED_FRACTION = 0.2  # without utterance ids, two files that differ in more scores rate other audio


class RatedClip(BaseModel):
    system: str
    utterance: str


class AnswerKey(BaseModel):
    """The meaning of each anonymous item id on the page. Listeners must not see it."""

    format: Literal[1, 2]
    test: str
    clips: dict[str, RatedClip]
    attention: dict[str, int]  # item id: correct answer
    headphones: dict[str, int]
    audio: dict[str, str] = {}  # system: digest of its source audio

    @property
    def items(self) -> set[str]:
        """The ids of all items that a complete response answers."""
        return {*self.clips, *self.attention, *self.headphones}

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return the key that is stored at `path`."""
        try:
            return cls.model_validate_json(read_text(path))
        except ValidationError as error:
            issue = error.errors()[0]
            detail = f"{'.'.join(map(str, issue['loc']))} {issue['msg']}"
            raise SaltError(f"{path} is not a key of format 1 or 2: {detail}") from None


@dataclass(frozen=True, eq=False)
class Response:
    """One listener's rows in one sheet."""

    listener: str
    sheet: Sheet
    table: pd.DataFrame  # a column per role, indexed by row number
    items: frozenset[Hashable]  # the answered items
    time: pd.Timestamp
    test_id: str | None = None  # set for responses from the page
    exclusion_reason: str = ""
    notes: list[str] = field(default_factory=list)

    def is_version_of(self, other: "Response") -> bool:
        """Return whether `other`, which is at least as complete, is a revision of this response."""
        if self.test_id or other.test_id:
            return self.test_id == other.test_id
        if not self.items <= other.items:
            return False
        if self.table.utterance.all():
            return True
        joined = self.table.merge(other.table, on=["system", "utterance", "repetition"])
        return (joined.score_x != joined.score_y).sum() <= max(1, MAX_REVISED_FRACTION * len(joined))


def split_by_listener(sheet: Sheet, table: pd.DataFrame, modified_time: pd.Timestamp) -> Iterator[Response]:
    """Yield a response per listener of `table`, which holds the role columns of `sheet`."""
    repetitions = table.groupby(["listener", "system", "utterance"]).cumcount()
    for listener, rows in table.assign(repetition=repetitions).groupby("listener", sort=False):
        items = frozenset(zip(rows.system, rows.utterance, rows.repetition, strict=True))
        yield Response(str(listener), sheet, rows, items, modified_time)


def deduplicate_responses(responses: list[Response], notes: list[str]) -> list[Response]:
    """Return one version of each response: the most complete, then the latest, then the last one given."""
    accepted: dict[str, list[Response]] = defaultdict(list)
    listeners_by_note: dict[str, list[str]] = defaultdict(list)
    for response in sorted(responses, key=lambda response: (len(response.items), response.time))[::-1]:
        others = accepted[response.listener]
        name = response.sheet.name
        revision = next(filter(response.is_version_of, others), None)
        if revision:
            reason = "more complete" if len(revision.items) > len(response.items) else "later"
            messages = [f"{revision.sheet.name} is {reason} than {name}, and replaces it"]
        else:
            overlapping = [other for other in others if response.items & other.items]
            messages = [f"{other.sheet.name} and {name} overlap, and both count" for other in overlapping]
            others.append(response)
        for message in messages:
            listeners_by_note[message].append(response.listener)
    notes += [f"{note} for {', '.join(sorted(listeners))}" for note, listeners in listeners_by_note.items()]
    return [response for response in responses if response in accepted[response.listener]]


def drop_truncated_row(sheet: Sheet, notes: list[str]) -> Sheet:
    """Return `sheet` without a truncated last row, as when a response is pasted into a message."""
    cells = sheet.cells
    if len(cells) and not cells.iloc[-1].get("headphone_tries", cells.answer.iloc[-1]):
        notes.append(f"{sheet.name} row {cells.index[-1]} is ignored: it is truncated")
        return Sheet(sheet.name, cells.iloc[:-1])
    return sheet


def find_key(sheet: Sheet, path: Path, key_path: Path | None) -> AnswerKey:
    """Return the key at `key_path` or near `path`, or a sibling test's key if `sheet` answers that test."""
    candidates = [directory / KEY_FILENAME for directory in path.resolve().parents[:2]]
    key_path = key_path or next(filter(Path.is_file, candidates), None)
    if key_path is None:
        raise SaltError(f"{path} is from the listening page; pass that test's {KEY_FILENAME} with --key")
    key = AnswerKey.read(key_path)
    test_id = sheet.cells.test.iloc[0].lower()
    if test_id == key.test or not re.fullmatch(r"test-\w+", test_id):
        return key
    candidates.append(key_path.resolve().parents[1] / test_id / KEY_FILENAME)
    keys = map(AnswerKey.read, filter(Path.is_file, candidates))
    return next((candidate for candidate in keys if candidate.test == test_id), key)


def decode_responses(sheet: Sheet, key: AnswerKey, modified_time: pd.Timestamp) -> Iterator[Response]:
    """Yield a response per listener in a file from the page. `modified_time` is the default of `time`."""
    cells = sheet.cells.assign(item=sheet.cells["item"].str.lower(), answer=sheet.cells.answer.str.lower())
    for row_number, version, test_id, item in cells[["format", "test", "item"]].itertuples():
        if pd.to_numeric(version, errors="coerce") not in RESPONSE_FORMATS:
            raise sheet.create_error(row_number, f"the format is {version!r}; expected 1 or 2")
        if test_id.lower() != key.test:
            raise sheet.create_error(row_number, f"the test is {test_id!r}, but the key is for {key.test}")
        if item not in key.items:
            raise sheet.create_error(row_number, f"the key has no item {item!r}")
    times = cells.get("time", pd.Series("", cells.index))
    cells["time"] = pd.to_datetime(times, errors="coerce", utc=True, format="ISO8601").fillna(modified_time)
    for listener, all_rows in cells[cells.answer != ""].groupby("listener", sort=False):
        rows = all_rows.sort_values("time", kind="stable").drop_duplicates("item", keep="last")
        rated = rows[rows["item"].isin(list(key.clips)) & (rows.answer != SKIPPED)]
        table = rated[["listener"]].assign(
            system=[key.clips[item].system for item in rated["item"]],
            utterance=[key.clips[item].utterance for item in rated["item"]],
            score=rated.answer,
            test=key.test,
        )
        table["audio"] = [key.audio.get(system, key.test) for system in table.system]
        notes = [f"{listener} {note}" for note in _list_notes(rows, len(all_rows) - len(rows))]
        reason = "; ".join(_list_failed_checks(rows, key))
        items = frozenset(rows["item"])
        yield Response(str(listener), sheet, table, items, rows.time.max(), key.test, reason, notes)


def _list_notes(rows: pd.DataFrame, duplicate_count: int) -> Iterator[str]:
    if duplicate_count:
        yield f"answered {duplicate_count} items twice in one file, and the later answers count"
    skipped_items = list(rows["item"][rows.answer == SKIPPED])
    if skipped_items:
        yield f"skipped clips that did not play: {', '.join(skipped_items)}"
    attempt_count = pd.to_numeric(rows.get("headphone_tries", pd.Series([1])), errors="coerce").max()
    if attempt_count > 1:
        yield f"took the headphone check {attempt_count:g} times"


def _list_failed_checks(rows: pd.DataFrame, key: AnswerKey) -> Iterator[str]:
    answers = dict(zip(rows["item"], pd.to_numeric(rows.answer, errors="coerce"), strict=True))
    unanswered = key.items - set(answers)
    if unanswered:
        yield f"did not answer {len(unanswered)} of {len(key.items)} items"
        return
    skipped = set(rows["item"][rows.answer == SKIPPED])
    outcomes = [answers[item] == expected for item, expected in key.headphones.items() if item not in skipped]
    if outcomes.count(False) > MAX_HEADPHONE_ERRORS:
        yield f"failed the headphone check, with {sum(outcomes)} of {len(outcomes)} correct"
    elif sum(outcomes) < MIN_HEADPHONE_CORRECT:
        yield f"could play only {len(outcomes)} of {len(key.headphones)} headphone trials"
    outcomes = [answers[item] == expected for item, expected in key.attention.items() if item not in skipped]
    if not outcomes:
        yield "could play none of the attention checks"
    elif not all(outcomes):
        yield f"failed {outcomes.count(False)} of {len(key.attention)} attention checks"
    skipped_count = len(skipped & set(key.clips))
    if skipped_count > MAX_SKIPPED_FRACTION * len(key.clips):
        yield f"skipped {skipped_count} of {len(key.clips)} rated clips"
