"""Parsing and application of scheme rules: `TARGET -> RESULT / LEFT _ RIGHT`, as in `ㄹ -> ɾ / V _ V`.

Rules are matched against conjoining jamo (NFD), in which an onset and a coda are different characters.
Every rule sees the original input, so one rule never feeds another.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from saltlib.errors import SaltError
from saltlib.settings import suggest_names
from saltlib.text.hangul import (
    ONSETS,
    ORTHOGRAPHIC_CODAS,
    PALATAL_VOWELS,
    PUNCTUATION,
    VOWELS,
    find_liaison_onsets,
    is_syllable,
    split_syllable,
    to_compatibility_jamo,
)

JamoSet = frozenset[str]
_Rewrite = tuple[str | None, tuple[str, ...]]  # a jamo's replacement, if any, and its tags

_ONSETS = {chr(0x1100 + index): jamo for index, jamo in enumerate(ONSETS)}
_VOWELS = {chr(0x1161 + index): jamo for index, jamo in enumerate(VOWELS)}
_CODAS = {chr(0x11A8 + index): jamo for index, jamo in enumerate(ORTHOGRAPHIC_CODAS)}
TO_COMPATIBILITY = _ONSETS | _VOWELS | _CODAS  # each conjoining jamo, and its token if no rule applies
_SILENT_ONSET = "\u110b"
_LIAISON = "‿"  # replaces a space that a consonant has moved across, which is not a word boundary


def _to_conjoining(compatibility_jamo: str) -> JamoSet:
    return frozenset(jamo for jamo, token in TO_COMPATIBILITY.items() if token in compatibility_jamo)


_PHONETIC_CLASSES = {
    "consonant": ONSETS + ORTHOGRAPHIC_CODAS,
    "vowel": VOWELS,
    "voiced": VOWELS + "ㄴㅁㅇㄹ",
    "sonorant": "ㄴㅁㅇㄹ",
    "obstruent": "ㄱㄲㅋㄷㄸㅌㅂㅃㅍㅈㅉㅊㅅㅆㅎ",
    "nasal": "ㄴㅁㅇ",
    "liquid": "ㄹ",
    "stop": "ㄱㄲㅋㄷㄸㅌㅂㅃㅍ",
    "affricate": "ㅈㅉㅊ",
    "fricative": "ㅅㅆㅎ",
    "plain": "ㄱㄷㅂㅈㅅ",
    "tense": "ㄲㄸㅃㅉㅆ",
    "aspirated": "ㅋㅌㅍㅊ",
    "labial": "ㅂㅃㅍㅁ",
    "coronal": "ㄷㄸㅌㅈㅉㅊㅅㅆㄴㄹ",
    "velar": "ㄱㄲㅋㅇ",
    "i-or-y": PALATAL_VOWELS,
    "rounded": "ㅗㅘㅙㅚㅛㅜㅝㅞㅟㅠ",
    "high": "ㅣㅡㅜㅠㅟㅢ",
}
CLASSES = {"onset": frozenset(_ONSETS), "coda": frozenset(_CODAS), "silent": frozenset(_SILENT_ONSET)}
CLASSES |= {name: _to_conjoining(jamo) - {_SILENT_ONSET} for name, jamo in _PHONETIC_CLASSES.items()}
_CLASS_ALIASES = {"C": "consonant", "V": "vowel"}
_WORD_POSITIONS = ("initial", "final")
_DELETION_SYMBOLS = ("∅", "Ø", "ø", "0", "nothing")
TAG_CHARACTERS = "ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ⁰¹²³⁴⁵⁶⁷⁸⁹"
_TO_SUPERSCRIPT = str.maketrans("abcdefghijklmnoprstuvwxyz0123456789", TAG_CHARACTERS)
ARROW = re.compile("->|→")
MAX_RULE_LENGTH = 300
MAX_TOKENS_PER_JAMO = 512

_TRANSPARENT = f"['\"{_LIAISON}{_SILENT_ONSET}]*"  # what a context skips
_WORD_BOUNDARY = f"[{re.escape(PUNCTUATION.strip())}]*+(?: [{re.escape(PUNCTUATION)}]*+|\\Z)"
_CONTEXT_ITEM = re.compile(r"\[[^][{}]*\]|\{[^][{}]*\}|[^][{}\s#,]+|[^\s,]")


@dataclass(frozen=True, eq=False)
class SchemeRule:
    """A parsed rule, which either adds `tag` to its targets or replaces them."""

    targets: JamoSet
    tag: str
    replacements: dict[str, str]  # "" deletes the target
    left: re.Pattern[str] | None  # matched against the reversed text, since a lookbehind has a fixed width
    right: re.Pattern[str] | None

    @property
    def has_context(self) -> bool:
        return bool(self.left or self.right)

    def find_matches(self, text: str) -> list[int]:
        """Return the indices of the targets in decomposed `text` whose context matches."""
        if self.left is None:
            return [match.start() for match in self.right.finditer(text)] if self.right else []
        indices = [len(text) - match.end() for match in self.left.finditer(text[::-1])]
        return [index for index in indices if self.right.match(text, index)] if self.right else indices

    def apply(self, jamo: str, rewrite: _Rewrite) -> _Rewrite:
        """Return `rewrite` updated by this rule. Tags accumulate, and the first replacement wins."""
        replacement, tags = rewrite
        if self.tag:
            return replacement, tags if self.tag in tags else (*tags, self.tag)
        return self.replacements[jamo] if replacement is None else replacement, tags


class JamoTokenizer:
    """Splits Hangul whose codas are among `codas` into jamo tokens, applying `rules`."""

    def __init__(self, rules: Sequence[SchemeRule], codas: str) -> None:
        self.rules = rules
        self.alphabet = [*_ONSETS, *_VOWELS, *(jamo for jamo in _CODAS if _CODAS[jamo] in codas)]
        self._context_rules = [(1 << index, rule) for index, rule in enumerate(rules) if rule.has_context]
        self._default_tokens = {jamo: self._build_token(jamo, 0) for jamo in self.alphabet}
        self._default_tokens |= {character: character for character in PUNCTUATION} | {_LIAISON: " "}
        self._context_tokens: dict[tuple[str, int], str] = {}
        self._has_deletions = any("" in rule.replacements.values() for rule in rules)

    def __call__(self, hangul: str, spelling: str) -> list[str]:
        """Return the tokens of `hangul`. `spelling` shows which consonants moved across a space."""
        marked = _mark_liaison(hangul, spelling) if self._context_rules else hangul
        text = unicodedata.normalize("NFD", marked)
        try:
            tokens = list(map(self._default_tokens.__getitem__, text))
        except KeyError:
            raise SaltError(self._describe_invalid_character(hangul)) from None
        rule_masks: dict[int, int] = {}  # for each index, one bit for each rule that matches there
        for bit, rule in self._context_rules:
            for index in rule.find_matches(text):
                rule_masks[index] = rule_masks.get(index, 0) | bit
        for index, rule_mask in rule_masks.items():
            key = (text[index], rule_mask)
            if key not in self._context_tokens:
                self._context_tokens[key] = self._build_token(*key)
            tokens[index] = self._context_tokens[key]
        return list(filter(None, tokens)) if self._has_deletions else tokens

    @cached_property
    def tokens(self) -> tuple[set[str], set[str]]:
        """The consonant tokens and the vowel tokens, assuming that any contexts can co-occur."""
        consonants: set[str] = set()
        vowels: set[str] = set()
        for jamo in self.alphabet:
            rewrites: set[_Rewrite] = {(None, ())}
            for rule in (rule for rule in self.rules if jamo in rule.targets):
                applied = {rule.apply(jamo, rewrite) for rewrite in rewrites}
                rewrites = rewrites | applied if rule.has_context else applied
                if len(rewrites) > MAX_TOKENS_PER_JAMO:
                    raise SaltError(f"rules give {TO_COMPATIBILITY[jamo]} over {MAX_TOKENS_PER_JAMO} tokens")
            tokens = vowels if jamo in _VOWELS else consonants
            tokens.update(_to_token(jamo, rewrite) for rewrite in rewrites)
        return consonants - {""}, vowels - {""}

    def _build_token(self, jamo: str, rule_mask: int) -> str:
        rewrite: _Rewrite = (None, ())
        for index, rule in enumerate(self.rules):
            if jamo in rule.targets and (not rule.has_context or rule_mask >> index & 1):
                rewrite = rule.apply(jamo, rewrite)
        return _to_token(jamo, rewrite)

    def _describe_invalid_character(self, hangul: str) -> str:
        valid = self._default_tokens.keys()
        invalid = next(item for item in hangul if not valid >= set(unicodedata.normalize("NFD", item)))
        if not is_syllable(invalid):
            return f"cannot read {invalid!r} (U+{ord(invalid):04X})"
        return f"{invalid!r} is not a pronunciation: {split_syllable(invalid)[2]} is not a pronounced coda"


def _mark_liaison(hangul: str, spelling: str) -> str:
    for offset in find_liaison_onsets(hangul, spelling):
        space_index = hangul.rindex(" ", 0, offset)
        hangul = hangul[:space_index] + _LIAISON + hangul[space_index + 1 :]
    return hangul


def _to_token(jamo: str, rewrite: _Rewrite) -> str:
    replacement, tags = rewrite
    return "" if replacement == "" else (replacement or TO_COMPATIBILITY[jamo]) + "".join(tags)


def canonicalize_rule(rule: str) -> str:
    """Return `rule` with single spaces, an ASCII arrow and compatibility jamo."""
    return " ".join(ARROW.sub(" -> ", to_compatibility_jamo(unicodedata.normalize("NFC", rule))).split())


@lru_cache(maxsize=4096)
def parse_rule(rule: str) -> SchemeRule:
    """Return the parsed form of `rule`. Raise a `SaltError` that describes the first syntax error."""
    if len(rule) > MAX_RULE_LENGTH:
        raise SaltError(f"a rule may have at most {MAX_RULE_LENGTH} characters, not {len(rule)}")
    sides = ARROW.split(rule)
    if len(sides) != 2:
        raise SaltError("expected one arrow, as in ㄹ -> +l / _ consonant")
    target_words = sides[0].replace(",", " ").split()
    result, slash, context = sides[1].partition("/")
    if slash and (context.count("_") != 1 or context.strip() == "_"):
        raise SaltError("expected one _ for the target after the /, with its context, as in vowel _ vowel")
    constraints = [word.strip("[]{}") for word in target_words if word not in _WORD_POSITIONS]
    if not constraints:
        raise SaltError("expected a jamo or a class before the arrow, as in coda ㄴ")
    targets = _intersect_classes(constraints)
    is_initial = "initial" in target_words
    is_final = "final" in target_words
    if (is_initial and targets <= CLASSES["coda"]) or (is_final and targets <= CLASSES["onset"]):
        raise SaltError("no word starts with a coda or ends in an onset")
    listed_jamo = "".join(filter(_is_jamo, constraints))
    tag, replacements = _parse_result(result.replace(",", " ").split(), targets, listed_jamo)
    left, _, right = context.partition("_")
    left_pattern = _compile_context(targets, _CONTEXT_ITEM.findall(left)[::-1], is_initial)
    right_pattern = _compile_context(targets, _CONTEXT_ITEM.findall(right), is_final)
    return SchemeRule(targets, tag, replacements, left_pattern, right_pattern)


def _is_jamo(word: str) -> bool:
    return bool(word) and set(word) <= set(TO_COMPATIBILITY.values())


def _resolve_class(word: str) -> JamoSet:
    if _is_jamo(word):
        return _to_conjoining(word)
    name = _CLASS_ALIASES.get(word, word.lower())
    if name in CLASSES:
        return CLASSES[name]
    if name in _WORD_POSITIONS:
        raise SaltError(f"{name} goes before the arrow; in a context, a word boundary is #")
    raise SaltError(f"{word!r} is neither jamo nor a class ({suggest_names(name, CLASSES)})")


def _intersect_classes(words: list[str]) -> JamoSet:
    """Return the jamo in every class that `words` names, restricted to any jamo that it lists."""
    listed_jamo = "".join(filter(_is_jamo, words))
    class_names = [word for word in words if not _is_jamo(word)]
    candidates = _to_conjoining(listed_jamo) if listed_jamo else frozenset(TO_COMPATIBILITY)
    matches = candidates.intersection(*map(_resolve_class, class_names))
    for jamo in listed_jamo:
        if not matches & _to_conjoining(jamo):
            raise SaltError(f"{jamo} is never {' '.join(class_names)}")
    if not matches or not words:
        raise SaltError(f"no jamo is {' and '.join(words) or '[]'}")
    return matches


def _to_character_class(jamo: Iterable[str]) -> str:
    return f"[{''.join(sorted(jamo))}]"


def _to_regex(item: str) -> str:
    words = item[1:-1].replace(",", " ").split()
    if item == "#":
        return _WORD_BOUNDARY
    if item in "[]{}":
        raise SaltError(f"the bracket {item} is unmatched or nested")
    if item.startswith("["):
        return _to_character_class(_intersect_classes(words))
    if item.startswith("{") and words:
        return f"(?:{'|'.join(map(_to_regex, words))})"
    return _to_character_class(_resolve_class(item))


def _compile_context(targets: JamoSet, items: list[str], is_at_boundary: bool) -> re.Pattern[str] | None:
    """Return a pattern for a target that `items` follow, or None if there is no condition."""
    conditions = filter(None, [items, ["#"] if is_at_boundary else []])
    lookaheads = [f"(?={''.join(_TRANSPARENT + _to_regex(item) for item in group)})" for group in conditions]
    return re.compile(_to_character_class(targets) + "".join(lookaheads)) if lookaheads else None


def _parse_result(words: list[str], targets: JamoSet, listed_jamo: str) -> tuple[str, dict[str, str]]:
    """Return the rule's tag, or else the replacement of each target."""
    if len(words) == 1 and words[0].startswith("+"):
        tag = words[0][1:].translate(_TO_SUPERSCRIPT)
        if not tag or set(tag) - set(TAG_CHARACTERS):
            raise SaltError(f"a tag is + and lowercase letters (not q) or digits, as in +v; got {words[0]}")
        return tag, {}
    if len(words) == 1 and not words[0].strip(TAG_CHARACTERS):
        return words[0], {}
    if len(words) == 1 and len(listed_jamo) > 1 and _is_jamo(words[0]):
        words = list(words[0])
    if len(words) != 1 and (not words or len(words) != len(listed_jamo)):
        raise SaltError("after the arrow, expected a tag such as +v, ∅, one token, or one for each target")
    for word in words:
        if word in CLASSES:
            raise SaltError(f"{word} is a class; to tag the target, write +{word}")
        if set(word) & set(PUNCTUATION + "+_#[]{}␣") or not word.isprintable():
            raise SaltError(f"{word} cannot be a token; a tag is written +v, and a context follows a /")
    tokens = ["" if word in _DELETION_SYMBOLS else word for word in words]
    if len(tokens) == 1:
        return "", dict.fromkeys(targets, tokens[0])
    return "", {jamo: tokens[listed_jamo.index(TO_COMPATIBILITY[jamo])] for jamo in targets}
