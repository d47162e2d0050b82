"""Selects the numeral system for a number before a counter: 3명 → 세 명, but 3년 → 삼 년.

Some counters mark either a count or a label: 세 번 갔다 but 삼 번 버스. Cue words in the context decide.
Without a cue, the more frequent interpretation is returned as a guess.
"""

import re
from typing import NamedTuple

from saltlib.text.data import load_sections
from saltlib.text.g2p.analyzer import analyze_morphemes, lookup_noun
from saltlib.text.normalization.numerals import (
    UNITS,
    YEARS,
    parse_integer,
    to_native_korean,
    verbalize_number,
)
from saltlib.text.normalization.rules import build_alternation, build_word_pattern, mark_guessed

_WORDS = load_sections("counters")
# Native numerals become rarer as numbers grow, at a threshold that depends on the counter.
_MAX_NATIVE_VALUES = {"시간": 23, "배": 19, "시": 12}
_MAX_NATIVE_VALUES |= dict.fromkeys(_WORDS["native_up_to_99"].split(), 99)
_MAX_NATIVE_VALUES |= dict.fromkeys(_WORDS["native_up_to_49"].split(), 49)
# The copula 이다 drops its 이 after a vowel, so its endings follow the counter directly: 4시니까.
_COPULA_ENDINGS = """
    니 래 랍 란 냐 냬 잖 거든 겠 더[라니군] 던 데 지[만요] 지\\b 고\\b 고[요도] 며 므로 구[먼만요] 구\\b 군\\b
    라 려[나니] 기[에는도] 길래 건만 든 어서 여서 에요 렷 걸 긴\\b 기\\b
"""
_NATIVE_COUNTER = re.compile(f" ?({build_alternation(_MAX_NATIVE_VALUES)})")
_COUNTER_SUFFIX = build_word_pattern(_WORDS["particles"] + _WORDS["suffixes"])
COUNTER_BOUNDARY = re.compile(f"(?![가-힣])|{_COUNTER_SUFFIX}|{'|'.join(_COPULA_ENDINGS.split())}")
_ALL_COUNTERS = [*_MAX_NATIVE_VALUES, *_WORDS["sino_korean"].split()]
_ANY_COUNTER = re.compile(f" ?{build_alternation(_ALL_COUNTERS)}(?:{COUNTER_BOUNDARY.pattern})")
_PARTICLE = re.compile(
    "(?!가지|가구|가족|이닝|과목|라운드|나라|다발|에이커|야드|나노|와트|요소)"
    f"(?:{build_word_pattern(_WORDS['particles'])}|니까|래요|잖|거든|겠)"
)
_ACTION_NOUN = "NNG,행위"
# What may follow an action noun that a count modifies: 2번 사용, 2번 사용을, 2번 사용으로, 2번 사용후.
_ACTION_NOUN_SUFFIXES = (".", "을", "를", "만", "도", "로", "으로", "후", "시")
_ORDINAL_PREFIX = re.compile("(?<![가-힣])제 ?$")
_SCHOOL_YEAR_PREFIX = re.compile("(?<![가-힣])(?:예비)?[초중고대]$")  # 중2병, 고3 때
_SINO_EXCEPTION = re.compile(
    r" ?(?:번가|번지(?!만)|대대|장 ?\d+ ?절|대 ?\d|집 ?(?:앨범|음반)|통 ?\d+ ?반|개년|달러)"
)


def _compile_left_cue(words: str) -> re.Pattern[str]:
    """Compile a pattern for one of `words`, with an optional particle, at the end of the left context.

    A one-syllable entry must be a whole word, unless a hyphen marks it as a suffix: -기.
    """
    syllables = "".join(word for word in words.split() if len(word) == 1)
    suffixes = build_alternation(word.removeprefix("-") for word in words.split() if len(word) > 1)
    particle = "(?:[이가을를은는도만의]|에서)?"
    return re.compile(f"(?:{suffixes}|(?<![가-힣])[\0{syllables}]){particle}[:'\")]? ?$")


def _compile_right_cue(words: str) -> re.Pattern[str]:
    """Compile a pattern for one of `words` at the start of the next word."""
    particle = "(?:[이가을를은는도의에]|으로|에서)?"
    return re.compile(f"{particle} ?(?:(?:곧|막|드디어|새로|먼저) )?{build_word_pattern(words)}")


_QUANTITY_RIGHT = re.compile(
    " ?(?:씩|이나|째|쯤|정도|이상|이하|가량|밖에|만에|넘[게는어었]|연속|남짓|뿐"
    "|당\\b|짜리|분량|꼴|미만|모두|다\\b|더\\b)"
    "|[이도] 넘|에 (?:걸[쳐친]|나[눠누]|불과|달[하한해했]|그[치쳤])"
)
_QUANTITY_LEFT = re.compile(
    "(?:[루일달년주해]에|\\b(?:하루|매일|매주|매달|매년|연간|총|딱|단|약|각|벌써|최소|최대|무려|모두|겨우|고작|각각|이미"
    "|적어도|평균|무료|추가로|[주월연]))\\s$"
)
_LABEL_LEFT = _compile_left_cue(_WORDS["label_left"])
_LABEL_RIGHT = _compile_right_cue(_WORDS["label_right"])
_OCCURRENCE_RIGHT = _compile_right_cue(_WORDS["occurrence_right"])
_MACHINE_LEFT = _compile_left_cue(_WORDS["machine_left"])
_RANK_RIGHT = _compile_right_cue(_WORDS["rank_right"])
_WORK_LEFT = _compile_left_cue(_WORDS["work_left"])
_BOOK_LEFT = _compile_left_cue(_WORDS["book_left"])
_CHAPTER_LEFT = _compile_left_cue(_WORDS["chapter_left"])
_SECTION_RIGHT = _compile_right_cue(_WORDS["section_right"])
_SERIES_RIGHT = re.compile("에서|에선|에는|에\\b|부터|까지|보다|만 못|만큼|[과와은는이,] ?\\d+[편권장]")
_SERIES_LEFT = re.compile(
    r"(?:\d[편권장](?:[과와,]|보다는?|[은는이] [가-힣]+)|시리즈|속편보다|전편보다|[상중하]권) ?$"
)
_HOUSEHOLD_RIGHT = re.compile(" ?(?:건너|걸러|살림|중|가운데|당\\b|씩)|[이가] (?:모여|살)")
_EVENT_LEFT = re.compile(
    "(?:우승|준우승|수상|당선|출전|방문|이사|수술|결혼|이혼|실패|성공|경고)[은는도만]? $"
)
_SHEET_LEFT = re.compile("(?:사진|종이|카드|표|티켓|지) $")
_AIRLINE_LEFT = re.compile(r"(?:(?<![A-Za-z\d])(?:[A-Z]{2,3}|\d[A-Z])|항공|항공편|에어\w*|아시아나)( ?)$")
_EDITION_LEFT = _compile_left_cue(_WORDS["edition_left"])
_EDITION_RIGHT = _compile_right_cue(_WORDS["edition_right"])
_PRODUCTION_RIGHT = re.compile("을? (?:찍|썼|쓰|만들|제작|출연|연출|발표|상영|운항|결항)")


class _Usage(NamedTuple):
    """Whether a number is a count rather than a label, and whether that classification is a guess."""

    is_count: bool
    is_guess: bool = False


_COUNT = _Usage(is_count=True)
_LABEL = _Usage(is_count=False)


def needs_space(right_context: str) -> bool:
    """Return whether a space follows a numeral: before a counter (삼 년), but not a particle (삼은)."""
    return "가" <= right_context[:1] <= "힣" and not _PARTICLE.match(right_context)


def append_space(numeral: str, right_context: str) -> str:
    """Return `numeral`, with a trailing space if `right_context` needs one."""
    return numeral + " " if needs_space(right_context) else numeral


def has_counter(right_context: str) -> bool:
    """Return whether `right_context` starts with a counter or a unit in Hangul."""
    return _ANY_COUNTER.match(right_context) is not None and not re.match("가(?![가-힣])", right_context)


def has_attached_unit(right_context: str) -> bool:
    """Return whether a multiplier, suffix or unit is attached to a number: 250만개, 120여통, 8비트."""
    word = re.split("[^가-힣]", right_context)[0]
    if not needs_space(word) or word.startswith("여서"):
        return False
    if word.startswith("여") or any(word.startswith(name) for name in UNITS.values() if len(name) > 1):
        return True
    return analyze_morphemes(f"100{word}.")[1][1].startswith(("NR", "NNBC"))


def verbalize_count(number: str, left_context: str, right_context: str) -> str:
    """Return `number` in the numeral system that its context requires, with any space before the counter."""
    value = parse_integer(number)
    if value in (6, 10) and right_context.startswith("월"):
        return "유" if value == 6 else "시"
    counter, is_guess = match_native_counter(value or 0, left_context, right_context)
    if not (value and counter):
        return mark_guessed(append_space(verbalize_number(number), right_context), is_guess)
    if counter == "째":
        return _to_ordinal_stem(value)
    numeral = "첫" if value == 1 and counter == "번째" else to_native_korean(value)
    return mark_guessed(numeral + " ", is_guess)


def match_native_counter(value: int, left_context: str, right_context: str) -> tuple[str | None, bool]:
    """Match a counter at the start of `right_context` that takes `value` as a native numeral.

    Returns:
        The counter, or None if the numeral is Sino-Korean, and whether that decision is a guess.
    """
    match = _NATIVE_COUNTER.match(right_context)
    if not value or not match or _SINO_EXCEPTION.match(right_context):
        return None, False
    counter = match[1]
    remainder = right_context[match.end() :]
    if not _is_counter_boundary(counter, remainder):
        return None, False
    if _SCHOOL_YEAR_PREFIX.search(left_context) and value <= 6:
        return None, False
    if _ORDINAL_PREFIX.search(left_context) and counter != "번째":
        return None, False
    # Above 100, only a small remainder is native: 백두 명, but 백이십오 명. A year never is: 2018판.
    max_value = _MAX_NATIVE_VALUES[counter]
    has_native_remainder = value > 100 and value not in YEARS and 0 < value % 100 < 20 < max_value
    if value > max_value and not has_native_remainder:
        return None, False
    usage = _classify_usage(counter, value, left_context, remainder)
    return counter if usage.is_count else None, usage.is_guess


def _is_counter_boundary(counter: str, remainder: str) -> bool:
    """Return whether a morpheme ends after `counter`: 3개가 has the counter 개, and 3개월 does not."""
    if counter.endswith("째") or COUNTER_BOUNDARY.match(remainder):
        return True
    word = re.split("[^가-힣]", remainder)[0]
    morphemes = analyze_morphemes(f"두 {counter}{word}.")
    if morphemes[1][0] != counter:
        return False
    return morphemes[2][1].startswith(("J", "VCP", "E", "VV", "VA", "MAG")) or _is_verb_phrase(morphemes[2:])


def _to_ordinal_stem(value: int) -> str:
    stem = {1: "첫", 2: "둘"}.get(value) or to_native_korean(value)
    return stem[:-1] + {"세": "셋", "네": "넷"}.get(stem[-1], stem[-1])


def _classify_usage(counter: str, value: int, left_context: str, remainder: str) -> _Usage:
    """Classify a number as a count or a label. `remainder` is the text after `counter`."""
    if counter not in _CLASSIFIERS or _QUANTITY_LEFT.search(left_context):
        return _COUNT
    is_age_group = counter == "대" and value % 10 == 0 and not _MACHINE_LEFT.search(left_context)
    if _QUANTITY_RIGHT.match(remainder) and not is_age_group:
        return _COUNT
    return _CLASSIFIERS[counter](value, left_context, remainder)


def _classify_occurrences(value: int, left_context: str, remainder: str) -> _Usage:
    """Classify 번: a number of occurrences, or an identifier."""
    if _LABEL_RIGHT.match(remainder) and not remainder.startswith("의"):
        return _LABEL
    if _LABEL_LEFT.search(left_context) and not re.search("[을를] $", left_context):
        return _LABEL
    if remainder.startswith("의 ") or _OCCURRENCE_RIGHT.match(remainder):
        return _COUNT
    if re.search(r"\d ?번 (?:중|가운데)(?:에서?)? $", left_context):
        return _COUNT
    if _EVENT_LEFT.search(left_context) or re.match("(?:도|만)\\b", remainder):
        return _Usage(is_count=True, is_guess=True)
    next_word = re.match("(?:[을도만은]? |(?!하고))([가-힣]+)", remainder)
    return _Usage(next_word is not None and _is_action(next_word[1]), is_guess=True)


def _classify_machines(value: int, left_context: str, remainder: str) -> _Usage:
    """Classify 대: a number of machines, or a rank, a generation or an age group."""
    if _RANK_RIGHT.match(remainder) and not remainder.startswith(("의", "를", "가")):
        return _LABEL
    if _MACHINE_LEFT.search(left_context):
        return _COUNT
    if remainder.startswith("의 ") and _MACHINE_LEFT.search(remainder.split(" ")[1]):
        return _COUNT
    next_word = re.match(" (?!등\\b|등[을이의과])([가-힣]+)", remainder)
    return _Usage(value % 10 != 0 and (not next_word or _is_action(next_word[1])), is_guess=True)


def _classify_works(value: int, left_context: str, remainder: str) -> _Usage:
    """Classify 편: a number of works, or a flight number or an index in a series."""
    airline = _AIRLINE_LEFT.search(left_context)
    if airline and value > (100 if airline[1] else 9):  # SF 12편 and 항공 12편 are counts
        return _LABEL
    if _SERIES_LEFT.search(left_context) or _SECTION_RIGHT.match(remainder):
        return _LABEL
    if _WORK_LEFT.search(left_context) and not _SERIES_RIGHT.match(remainder):
        return _COUNT
    is_adverbial = re.search("[을를] $", left_context) or _PRODUCTION_RIGHT.match(remainder)
    return _Usage(remainder.startswith("의 ") or value > 9 or is_adverbial is not None, is_guess=True)


def _classify_volumes(value: int, left_context: str, remainder: str) -> _Usage:
    """Classify 권: a number of books, or a volume index."""
    if _SERIES_LEFT.search(left_context) or _SECTION_RIGHT.match(remainder):
        return _LABEL
    if _SERIES_RIGHT.match(remainder):
        return _Usage(is_count=False, is_guess=True)
    if _BOOK_LEFT.search(left_context) or remainder.startswith("의 "):
        return _COUNT
    title = re.search("([가-힣]+)['\")]? $", left_context)
    follows_title = title and (lookup_noun(title[1]).startswith("NNP") or title[0][-2] in "'\")")
    return _Usage(not follows_title, is_guess=True)


def _classify_sheets(value: int, left_context: str, remainder: str) -> _Usage:
    """Classify 장: a number of sheets, or a chapter index."""
    if _SERIES_LEFT.search(left_context) or _CHAPTER_LEFT.search(left_context):
        return _LABEL
    if _SECTION_RIGHT.match(remainder):
        return _LABEL
    if re.match("에서|에선|에는|부터|까지|[.:] [가-힣]", remainder) and not _SHEET_LEFT.search(left_context):
        return _Usage(is_count=False, is_guess=True)
    return _COUNT


def _classify_households(value: int, left_context: str, remainder: str) -> _Usage:
    """Classify 집: a number of households, or an album index."""
    return _COUNT if _HOUSEHOLD_RIGHT.match(remainder) else _LABEL


def _classify_rounds(value: int, left_context: str, remainder: str) -> _Usage:
    """Classify 판: a number of rounds or trays, or an edition."""
    is_edition = _EDITION_LEFT.search(left_context) or _EDITION_RIGHT.match(remainder)
    return _LABEL if is_edition or re.match(r" ?\d+ ?[쇄승]", remainder) else _COUNT  # 1판 2쇄, 5판 3승


def _is_action(word: str) -> bool:
    """Return whether a count can modify `word`: a predicate, an adverb or an action noun.

    A noun derived from an action (발표자, 주차면) or marked with another case (질문에) takes a label instead.
    """
    morphemes = analyze_morphemes(f"{word}.")
    if morphemes[0][1].startswith(_ACTION_NOUN) and morphemes[1][0] in _ACTION_NOUN_SUFFIXES:
        return True
    return _is_verb_phrase(morphemes)


def _is_verb_phrase(morphemes: list[list[str]]) -> bool:
    """Return whether a word has a verb, adjective or adverb, other than the 함 ("box") of 사물함."""
    for index, (surface, features) in enumerate(morphemes):
        if surface == "함" and index:
            noun, noun_features = morphemes[index - 1]
            is_final_action = morphemes[index + 1][0] == "." and noun_features.startswith(_ACTION_NOUN)
            return is_final_action and not lookup_noun(noun + surface)
        if features.startswith(("VV", "VA", "VX", "XSV", "XSA", "MAG")):
            return True
    return False


_CLASSIFIERS = {
    "번": _classify_occurrences,
    "대": _classify_machines,
    "편": _classify_works,
    "권": _classify_volumes,
    "장": _classify_sheets,
    "집": _classify_households,
    "판": _classify_rounds,
}
