"""Maps the columns of a rating table, in any known layout, to listener, system, utterance and score."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from saltlib.errors import SaltError
from saltlib.sheets import (
    match_columns,
)

_COLUMN_NAMES = {  # in order of preference
    "listener": "listener 청취자 평가자 참가자 참여자 응답자 피험자 rater evaluator worker participant "
    "subject annotator judge user email email_address 이메일 이메일_주소 name 이름 성명",
    "system": "system 시스템 모델 model sys condition method algorithm 조건",
    "utterance": "utterance 문장 발화 utt sentence sample stimulus stimuli clip item trial "
    "audio audio_path audio_url path file filename wav url",
    "score": "score 점수 평점 rating choice vote mos naturalness 자연스러움 quality similarity 유사도",
}
COLUMN_ALIASES = {
    role: tuple(name + suffix for name in names.split() for suffix in ("", "_id", "id", "_name"))
    for role, names in _COLUMN_NAMES.items()
}
ROLES = tuple(COLUMN_ALIASES)
MIN_SCORE = 1
MAX_SCORE = 5
PAGE_COLUMNS = {"format", "test", "listener", "item", "answer"}
WEBMUSHRA_IDS = ("session_uuid", "listener", "listener_id", "participant", "participant_id", "email", "name")
P808_COLUMNS = (  # any other column is a named group of the toolkit's `condition_pattern`
    *("hitid", "workerid", "assignment_id", "assignmentstatus", "file", "short_file_name", "vote"),
    *("question_type", "unknown"),
)
SessionIds = dict[tuple[str, ...], str]  # anonymous webMUSHRA sessions, keyed by their `rating_time` values
BVCC_COLUMNS = ["system", "utterance", "score", "assignment", "listener"]
SYSTEM_PATTERN = "system_pattern"  # an override that is a regular expression, not a column name
SCORE_WORDS = {
    word: score
    for score, words in {
        1: "bad,매우 나쁨,very unnatural,completely unnatural,매우 부자연스럽다",
        2: "poor,나쁨,unnatural,mostly unnatural,부자연스럽다",
        3: "fair,보통,neither,equally natural and unnatural,보통이다",
        4: "good,좋음,natural,mostly natural,자연스럽다",
        5: "excellent,매우 좋음,very natural,completely natural,매우 자연스럽다",
    }.items()
    for word in words.split(",")
}
SUMMARY_LABEL = re.compile(
    r"(?i)^(?:grand |sub|overall )?"
    r"(?:totals?|sum|mean|average|avg|median|sd|std|stdev|overall)[.:]?(?: ?\(.*)?$"
    r"|(?:합계|총계|소계|평균|중앙값|표준 ?편차)(?:값| ?\(.*)?:?$"
)
_SCORE_SUFFIX = re.compile(r"(?<=\d)[\s.:=(–—-]*[a-z가-힣][^\d]*$")  # 3 - Good, 4 (좋음), 5점
_AUDIO_PATH = r"(?i)\.(?:wav|flac|mp3|ogg|opus|m4a)(?:\?.*)?$"
_STEM_PATTERNS = (r"^(.+)[_ -][^\W\d_]*\d+$", r"^[^\W\d_]*\d+[_ -](.+)$")  # real_u1, u1_real


@dataclass(frozen=True, eq=False)
class Sheet:
    """One table of a file. `cells` holds strings, indexed by row number, under normalized column names."""

    name: str
    cells: pd.DataFrame
    is_melted: bool = False  # converted from wide format, so its columns are the roles

    def create_error(self, row_number: object, message: str) -> SaltError:
        """Return an error that names this sheet and `row_number`."""
        return SaltError(f"{self.name} row {row_number}: {message}")


@lru_cache(1024)
def parse_score(text: str) -> float:
    """Return the score in a cell such as `4`, `3,5`, `4점`, `3 - Fair` or `Good`, or else NaN."""
    text = unicodedata.normalize("NFKC", text).lower()
    word = re.split(r"\s*[-–—:(]\D*$", text)[0].replace("_", " ")
    try:
        return SCORE_WORDS.get(word) or float(_SCORE_SUFFIX.sub("", text).replace(",", "."))
    except ValueError:
        return float("nan")


def is_score(text: str) -> bool:
    """Return whether `text` is a score on the scale."""
    return MIN_SCORE <= parse_score(text) <= MAX_SCORE


def note_excluded_rows(sheet: Sheet, mask: pd.Series, reason: str, notes: list[str]) -> None:
    """Append a note that lists the row numbers in `mask`, if there are any."""
    if mask.any():
        notes.append(f"{sheet.name}: excluded {reason}: row {', '.join(map(str, mask.index[mask].unique()))}")


def match_roles(names: list[str], overrides: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the column names that match each role. Mechanical Turk prefixes its answers with `answer.`."""
    answers = tuple(name for name in names if name.startswith("answer."))
    aliases = COLUMN_ALIASES | {"score": COLUMN_ALIASES["score"] + answers}
    free_names = [name for name in names if name not in overrides.values()]
    matches = match_columns(free_names, aliases)
    columns = {role: [free_names[index] for index in indices] for role, indices in matches.items()}
    return columns | {role: [name] for role, name in overrides.items() if name in names}


def melt_wide_sheet(
    sheet: Sheet, labels: dict[str, str], overrides: Mapping[str, str], notes: list[str]
) -> Sheet | None:
    """Return a row per rating if `sheet` has a column per stimulus, system or listener, and else None.

    `labels` maps normalized column names to the header's own spelling.
    """
    cells = sheet.cells
    roles = {role: names[0] for role, names in match_roles(list(cells), overrides).items()}
    if "score" in roles or {"answer", "stimuli_rating", "rating_score"} & set(cells):
        return None
    columns = [name for name in cells if name not in roles.values() and _is_score_column(cells[name])]
    columns = [name for name in columns if not SUMMARY_LABEL.search(labels[name])]
    # Google Forms names the rows of a grid `question [row]`.
    grid = {name: re.fullmatch(r"(.*?)\s*\[(.+)\]", labels[name]) for name in columns}
    questions = {name: match[1] for name, match in grid.items() if match}
    if questions:
        columns = [name for name in questions if name.startswith(overrides.get("score", ""))]
        if len({re.sub(r"\d+", "", questions[name]) for name in columns}) != 1:
            raise SaltError(
                f"{sheet.name} has the questions {', '.join(dict.fromkeys(questions.values()))}; "
                "select one with --column score=QUESTION"
            )
    grid_rows = {name: match[2] for name, match in grid.items() if match}
    headings = {name: grid_rows.get(name, labels[name]) for name in columns}
    missing_roles = [role for role in ("system", "utterance", "listener") if role not in roles]
    is_numbered = all(re.search(r"\d", heading) for heading in headings.values())
    # Unnumbered columns beside a system or an audio path are rating scales, not items.
    is_scales = not is_numbered and ("system" in roles or _find_audio_column(cells))
    if len(columns) < 2 or not missing_roles or is_scales or ("score" in overrides and not questions):
        return None
    role = missing_roles[0]
    table = pd.DataFrame({role: cells[name] for role, name in roles.items()}, cells.index)
    if "utterance" in roles and _is_majority(table.duplicated(keep=False)):  # a long table with numeric ids
        return None
    if "listener" not in roles and role != "listener":
        if roles:
            return None
        table["listener"] = [f"{sheet.name} row {number}" for number in cells.index]
    is_total = cells.iloc[:, 0].str.contains(SUMMARY_LABEL) & (cells.columns[0] != roles.get("system"))
    note_excluded_rows(sheet, is_total, "as a total", notes)
    parts = [table.assign(**{role: headings[name]}, score=cells[name])[~is_total] for name in columns]
    table = pd.concat(parts).sort_index(kind="stable")
    has_stimulus_names = any(re.match(p, heading) for p in _STEM_PATTERNS for heading in headings.values())
    if role == "system" and "utterance" not in roles and (has_stimulus_names or SYSTEM_PATTERN in overrides):
        table = table.rename(columns={"system": "utterance"})
    notes.append(f"{sheet.name} has a column of scores for each of {', '.join(headings.values())}")
    return Sheet(sheet.name, table, is_melted=True)


def _is_score_column(values: pd.Series) -> bool:
    return _is_majority(values[values != ""].map(is_score))


def _is_majority(mask: pd.Series) -> bool:
    return 2 * sum(mask) > len(mask)


def _find_audio_column(cells: pd.DataFrame) -> str | None:
    return next((name for name in cells if _is_majority(cells[name].str.contains(_AUDIO_PATH))), None)


def select_role_columns(
    sheet: Sheet, overrides: Mapping[str, str], notes: list[str], session_ids: SessionIds
) -> pd.DataFrame:
    """Return the cells of `sheet` under the column names `ROLES`. `utterance` is empty where absent."""
    cells = sheet.cells
    names = list(cells)
    pattern = overrides.get(SYSTEM_PATTERN)
    overrides = {} if sheet.is_melted else {role: overrides[role] for role in ROLES if role in overrides}
    if "session_test_id" in cells:
        cells = cells.assign(listener=_identify_webmushra_listeners(sheet, overrides, notes, session_ids))
        columns = {"system": "stimuli", "utterance": "trial_id", "score": "stimuli_rating"}
    elif {"workerid", "vote", "short_file_name"} <= set(cells):
        system = overrides.get("system") or ("short_file_name" if pattern else _find_p808_condition(sheet))
        columns = {"listener": "workerid", "system": system, "utterance": "short_file_name", "score": "vote"}
    else:
        matches = match_roles(names, overrides)
        for role in {"system", "score"} - set(overrides):
            if len(matches.get(role, [])) > 1 and matches[role][0] not in _COLUMN_NAMES[role].split()[:2]:
                raise SaltError(
                    f"{sheet.name} has the {role} columns {', '.join(matches[role])}; "
                    f"select one with --column {role}=NAME"
                )
        columns = {role: candidates[0] for role, candidates in matches.items()}
    columns |= overrides
    if "system" not in columns or "utterance" not in columns:
        columns["utterance"] = (
            overrides.get("utterance") or _find_audio_column(cells) or columns.get("utterance", "")
        )
    source = columns.get("system", columns["utterance"])
    if source in cells and (
        pattern
        or "system" not in columns
        or _is_majority(cells[source].str.contains(_AUDIO_PATH) & cells[source].str.contains("/"))
    ):
        cells = cells.assign(
            extracted_system=_extract_systems(sheet.name, cells[source], pattern, names, notes)
        )
        columns["system"] = "extracted_system"
    columns = {role: columns.get(role, role) for role in ROLES}
    for role, column in columns.items():
        if column not in cells and (role != "utterance" or role in overrides):
            raise SaltError(
                f"{sheet.name} has no column {column}, only {', '.join(names)}; "
                f"select one with --column {role}=NAME"
            )
    table = pd.DataFrame({role: cells.get(column, "") for role, column in columns.items()})
    is_rejected = cells.get("assignmentstatus", pd.Series("", cells.index)).str.lower() == "rejected"
    note_excluded_rows(sheet, is_rejected, "as rejected", notes)
    return table[~is_rejected]


def _extract_systems(
    sheet_name: str, stimuli: pd.Series, pattern: str | None, names: list[str], notes: list[str]
) -> pd.Series:
    """Return the system in each path or name: the group of `pattern`, or else the one part that can be it."""
    named = stimuli[(stimuli != "") & ~stimuli.str.contains(SUMMARY_LABEL)].drop_duplicates()
    is_path = named.str.contains(_AUDIO_PATH)
    if _is_majority(is_path):  # any other cell is left without a system
        named = named[is_path]
    if pattern:
        candidates = [named.str.extract(pattern).iloc[:, 0].fillna("")]
    else:
        parts = named.str.replace(_AUDIO_PATH, "", regex=True).str.split(r"[/\\]", regex=True)
        levels = range(2, max(map(len, parts), default=0) + 1)
        candidates = [parts.str[-level] for level in levels]
        stems = [parts.str[-1].str.extract(each)[0] for each in _STEM_PATTERNS]
        # If both ends are numbered, as in sys1_utt2, either can be the system.
        candidates += [stem for stem in stems if not stem.str.contains(r"\d$", na=True).all()]
        candidates = [each for each in candidates if each.notna().all() and 1 < each.nunique() < len(each)]
    if len({tuple(pd.factorize(candidate)[0]) for candidate in candidates}) != 1:
        example = next(iter(named), "")
        raise SaltError(
            f"{sheet_name} has no system column among {', '.join(names)}, and {example!r} does not identify "
            f"one system; use --column system=NAME, or --column '{SYSTEM_PATTERN}=REGEX' with one group"
        )
    notes.append(f"{sheet_name}: read the systems {', '.join(candidates[0].unique())} from {stimuli.name}")
    return stimuli.map(dict(zip(named, candidates[0], strict=True))).fillna("")


def _find_p808_condition(sheet: Sheet) -> str:
    fields = [column for column in sheet.cells if column not in P808_COLUMNS]
    if not fields:
        raise SaltError(f"{sheet.name} has no condition column; set condition_pattern and rerun P.808")
    if len(fields) > 1:
        raise SaltError(
            f"{sheet.name} has the condition columns {', '.join(fields)}; select with --column system=NAME"
        )
    return fields[0]


def _identify_webmushra_listeners(
    sheet: Sheet, overrides: Mapping[str, str], notes: list[str], session_ids: SessionIds
) -> pd.Series:
    """Return each row's listener: a questionnaire field, or else the session, recorded in `session_ids`."""
    cells = sheet.cells
    if "stimuli" not in cells:
        raise SaltError(f"{sheet.name} is not from a Likert page of webMUSHRA; MOS needs lss.csv or lms.csv")
    id_columns = (column for column in WEBMUSHRA_IDS if column in cells and cells[column].all())
    id_column = overrides.get("listener") or next(id_columns, None)
    if id_column:
        notes.append(f"{sheet.name}: listeners are identified by {id_column}")
        return cells.get(id_column, pd.Series())
    notes.append(f"{sheet.name} has no listener id, so each pass through the trials is one listener")
    sessions = pd.Series(_split_webmushra_sessions(sheet), cells.index, str)
    # A session that also appears in an earlier file keeps its id from there, so that it counts once.
    times = cells.get("rating_time", pd.Series("", cells.index)).groupby(sessions, sort=False)
    timings = {str(session): tuple(values) for session, values in times if values.nunique() > 1}
    known_ids = {session: session_ids[timing] for session, timing in timings.items() if timing in session_ids}
    session_ids |= {timing: session for session, timing in timings.items() if timing not in session_ids}
    return sessions.map(known_ids).fillna(sessions)


def _split_webmushra_sessions(sheet: Sheet) -> list[str]:
    """Return each row's session id. A session ends where the questionnaire changes or a stimulus recurs."""
    cells = sheet.cells
    questionnaires = cells.loc[:, :"trial_id"].drop(columns="trial_id").itertuples(index=False)
    stimuli = zip(cells.trial_id, cells.stimuli, strict=True)
    sessions: dict[int, set[tuple[str, str]]] = {}  # keyed by first row number
    first_row = 0
    previous_questionnaire = None
    row_sessions = []
    for row_number, questionnaire, stimulus in zip(cells.index, questionnaires, stimuli, strict=True):
        if questionnaire != previous_questionnaire or stimulus in sessions[first_row]:
            first_row = row_number
            previous_questionnaire = questionnaire
        sessions.setdefault(first_row, set()).add(stimulus)
        row_sessions.append(f"{sheet.name} from row {first_row}")
    all_stimuli = set().union(*sessions.values())
    for row_number, rated_stimuli in sessions.items():
        if rated_stimuli != all_stimuli:
            raise sheet.create_error(
                row_number,
                "there is no listener id, and the session that starts here lacks some trials; "
                "select the questionnaire field that identifies listeners with --column listener=NAME",
            )
    return row_sessions
