"""Rules for Hanja, isolated jamo, symbols and separators."""

import re
from functools import cache

from saltlib.text.data import load_hanja_by_pronunciation, load_sections
from saltlib.text.hangul import VOWELS, is_syllable, join_syllable, split_syllable
from saltlib.text.normalization.numerals import CURRENCIES
from saltlib.text.normalization.rules import (
    Context,
    GuessedText,
    Match,
    RuleList,
    build_alternation,
    parse_mapping,
)

RULES = RuleList()

_WORDS = load_sections("symbols")
_HANJA_EXCEPTIONS = parse_mapping(_WORDS["hanja_exceptions"])
HANJA_PATTERN = "[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0002ffff]"
_HANJA_TOKEN = re.compile(f"{build_alternation(_HANJA_EXCEPTIONS)}|.")

_CLUSTERS = "ㄳㄱㅅ ㄵㄴㅈ ㄶㄴㅎ ㄺㄹㄱ ㄻㄹㅁ ㄼㄹㅂ ㄽㄹㅅ ㄾㄹㅌ ㄿㄹㅍ ㅀㄹㅎ ㅄㅂㅅ"
_JAMO_NAMES = parse_mapping(_WORDS["consonants"])
_JAMO_NAMES |= {entry[0]: _JAMO_NAMES[entry[1]] + _JAMO_NAMES[entry[2]] for entry in _CLUSTERS.split()}
_JAMO_NAMES |= {vowel: join_syllable("ㅇ", vowel) for vowel in VOWELS}
_CHAT_ABBREVIATIONS = parse_mapping(_WORDS["chat_abbreviations"])

_SYMBOL_NAMES = parse_mapping(_WORDS["greek_letters"])
_SYMBOL_NAMES |= {letter.upper(): name for letter, name in _SYMBOL_NAMES.items()}
_SYMBOL_NAMES |= CURRENCIES
_SYMBOL_NAMES |= parse_mapping("%=퍼센트 °=도 °C=도 +=플러스 #=샵 *=별표 ∞=무한대 ²=제곱 ³=세제곱")
# These occur between two words, so a space follows their names.
_INFIX_NAMES = parse_mapping("&=앤드 @=골뱅이 ×=곱하기 ÷=나누기 ±=플러스마이너스 √=루트")
_INFIX_NAMES |= {"=": "이퀄", "_": "언더바"}


@cache
def _load_hanja_pronunciations() -> dict[str, str]:
    return {hanja: syllable for syllable, group in load_hanja_by_pronunciation().items() for hanja in group}


def get_hanja_pronunciation(character: str) -> str:
    """Return the Hangul syllable of a Hanja, or `character` itself if it has none."""
    return _load_hanja_pronunciations().get(character, character)


@RULES.register("hanja", f"{HANJA_PATTERN}{{1,64}}")
def _verbalize_hanja(match: Match, context: Context) -> str:
    word = match[0]
    hangul = "".join(
        _HANJA_EXCEPTIONS.get(token) or get_hanja_pronunciation(token) for token in _HANJA_TOKEN.findall(word)
    )
    syllables = list(hangul)
    for index, (hanja, syllable) in enumerate(zip(word, hangul, strict=True)):
        if hanja == syllable:
            continue  # no pronunciation: `normalize` reports the character
        if hanja == "不" and _split_jamo(hangul[index + 1 : index + 2])[0] in ("ㄷ", "ㅈ"):
            syllables[index] = "부"
        elif hanja == "金" and index == 0 and _is_surname(word, context.right):
            syllables[index] = "김"
        elif index == 0 and not is_syllable(context.left[-1:]):
            syllables[index] = _apply_initial_sound_law(syllable)
        elif index and syllable in "렬률" and _split_jamo(hangul[index - 1])[2] in ("", "ㄴ"):
            syllables[index] = _apply_initial_sound_law(syllable)  # 비율, 분열
    return "".join(syllables)


def _is_surname(word: str, right_context: str) -> bool:
    """Return whether the first character of `word` precedes a two-character given name or a title."""
    if len(word) == 1:
        return bool(re.match(" ?(?:씨|대통령|총리|장관|의원|대표|회장|위원장|교수|선생)", right_context))
    return len(word) == 3 and word[1] not in "曜剛融屬"


def _split_jamo(character: str) -> tuple[str, str, str]:
    return split_syllable(character) if is_syllable(character) else ("", "", "")


def _apply_initial_sound_law(syllable: str) -> str:
    """Return the word-initial form of `syllable` (두음 법칙): 녀자 → 여자, 리유 → 이유, 로인 → 노인."""
    onset, vowel, coda = split_syllable(syllable)
    if onset in "ㄴㄹ":
        onset = "ㅇ" if vowel in "ㅑㅕㅖㅛㅠㅣ" else "ㄴ"
    return join_syllable(onset, vowel, coda)


@RULES.register("jamo", f"(?<![ㄱ-ㅣ]){build_alternation(_CHAT_ABBREVIATIONS)}(?![ㄱ-ㅣ])")
def _verbalize_chat_abbreviation(match: Match, context: Context) -> str:
    return GuessedText(_CHAT_ABBREVIATIONS[match[0]])


@RULES.register("symbol", "○{2,}+|△{2,}+|□{2,}+")
def _verbalize_redaction(match: Match, context: Context) -> str:
    """Verbalize a redacted name: 김○○ → 김 땡땡."""
    return GuessedText("땡" * len(match[0]))


@RULES.register("range", "[→⇒⇨] ?|[-=]+> ?")
def _verbalize_arrow(match: Match, context: Context) -> str:
    """Verbalize an arrow between two amounts. `find_unspoken_segments` has removed all other arrows."""
    return "에서 "


@RULES.register("jamo", build_alternation(_JAMO_NAMES))
def _verbalize_jamo(match: Match, context: Context) -> str:
    return _JAMO_NAMES[match[0]]


@RULES.register("symbol", build_alternation(_SYMBOL_NAMES | _INFIX_NAMES))
def _verbalize_symbol(match: Match, context: Context) -> str:
    return _SYMBOL_NAMES.get(match[0]) or _INFIX_NAMES[match[0]] + " "


@RULES.register("symbol", r"(?<=\d)-(?=\d)")
def _verbalize_hyphen_in_number(match: Match, context: Context) -> str:
    """Verbalize the hyphen of a street address: 12-3 → 십이 다시 삼."""
    return GuessedText("다시 ")


@RULES.register("punctuation", r"(?<=[A-Za-z])-(?=[0-9A-Za-z])")
def _replace_hyphen_in_name(match: Match, context: Context) -> str:
    return " "


@RULES.register("punctuation", r"[·/|]++")
def _replace_separator(match: Match, context: Context) -> str:
    """Return a comma for a separator attached to a word, and a space for a list bullet."""
    if match[0].startswith("··"):
        return "…"
    return ", " if context.left[-1:].strip() else " "


@RULES.register("punctuation", r"<(?=[^<> ][^<>]{0,60}>)|(?<=[^<> -])>(?! ?\d)")
def _replace_title_bracket(match: Match, context: Context) -> str:
    return "'"
