"""The `standard` G2P engine: applies the user's lexicon, then the rules at each syllable boundary."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from saltlib.text.g2p.lexicon import parse_lexicon
from saltlib.text.g2p.morphology import apply_morpheme_list, is_lexical_unit, parse_syllables
from saltlib.text.g2p.rules import EMPTY, NEUTRALIZED, RULES, SoundChange, apply_vowel_rule, tense_onset
from saltlib.text.g2p.syllables import Boundary, Override, Syllable
from saltlib.text.hangul import split_syllable

_PAUSE = Syllable(EMPTY, EMPTY, EMPTY, boundary=Boundary.PAUSE)
_OPEN_SYLLABLE_RULES = [rule for rule in RULES if EMPTY in rule.codas]
# The particles that may follow a word up to the next space, regardless of the analyzer's segmentation.
_PARTICLES = re.compile(
    "(?:들|[은는이가을를의에와과도만로요랑]|으로|에[서게]|한테|부터|까지|처럼|보다|이?[다나라고며면야]|입니다|[이예]에?요){0,3}"
    "(?![가-힣])"
)


class RuleApplication(NamedTuple):
    """One rewrite of `before` to `after`, at `start:end` of both the normalized text and its pronunciation.

    `rule` is a display name. `article` is None for a lexicon entry, and for usage that the standard omits.
    """

    rule: str
    article: int | None
    start: int
    end: int
    before: str
    after: str
    sound_change: SoundChange


def apply_rules(text: str, lexicon: Mapping[str, str] | None = None, use_morpheme_list: bool = True) -> str:
    """Return the pronunciation of normalized `text`. Every character keeps its position."""
    return _run_rules(text, lexicon, use_morpheme_list, trace=None)


def trace_rules(text: str, lexicon: Mapping[str, str] | None = None) -> tuple[str, list[RuleApplication]]:
    """Return the pronunciation of normalized `text` and the rewrites that produce it, in order."""
    trace: list[RuleApplication] = []
    return _run_rules(text, lexicon, use_morpheme_list=True, trace=trace), trace


def _run_rules(
    text: str, lexicon: Mapping[str, str] | None, use_morpheme_list: bool, trace: list[RuleApplication] | None
) -> str:
    syllables = parse_syllables(text)
    characters = list(text)

    def commit_rewrite(name: str, article: int | None, sound_change: SoundChange, *changed: Syllable) -> None:
        start = changed[0].position
        end = max(syllable.position for syllable in changed) + 1
        before = "".join(characters[start:end])
        for syllable in changed:
            if syllable is not _PAUSE:
                characters[syllable.position] = str(syllable)
        after = "".join(characters[start:end])
        if trace is not None and after != before:
            trace.append(RuleApplication(name, article, start, end, before, after, sound_change))

    if use_morpheme_list:
        apply_morpheme_list(text, syllables)
    for word, pronunciation in _match_entries(text, syllables, parse_lexicon(lexicon).pronunciations):
        _apply_entry(word, pronunciation)
        commit_rewrite("your lexicon", None, SoundChange.OTHER, *word)

    for syllable in syllables:
        if syllable.override is Override.LOANWORD_TENSE and not syllable.is_from_lexicon:
            tense_onset(syllable)
            commit_rewrite("tensing in a loanword", None, SoundChange.TENSING, syllable)

    for left, following in pairwise([*syllables, _PAUSE]):
        right = _PAUSE if following.boundary == Boundary.PAUSE else following
        if right.override is not Override.FIXED:
            for rule in RULES if left.coda else _OPEN_SYLLABLE_RULES:
                if left.coda in rule.codas and right.onset in rule.onsets:
                    junction = (left.coda, right.onset)
                    rule.rewrite(left, right)
                    if (left.coda, right.onset) != junction:
                        commit_rewrite(rule.name, rule.article, rule.sound_change, left, right)
        vowel_rule = None if left.is_from_lexicon else apply_vowel_rule(left)
        if vowel_rule:
            commit_rewrite(vowel_rule, 5, SoundChange.OTHER, left)
    return "".join(characters)


def _match_entries(
    text: str, syllables: list[Syllable], entries: Mapping[str, str]
) -> Iterator[tuple[list[Syllable], str]]:
    """Yield the syllables and pronunciation of each longest whole-word match, from left to right."""
    lengths = sorted(set(map(len, entries)), reverse=True)
    previous_end = 0
    for start, first in enumerate(syllables if entries else ()):
        for length in lengths if start >= previous_end else ():
            pronunciation = entries.get(text[first.position : first.position + length], "").replace(" ", "")
            word = syllables[start : start + len(pronunciation)]
            if word and _is_whole_word(text, word):
                previous_end = start + len(pronunciation)
                yield word, pronunciation
                break


def is_word_span(text: str, start: int, length: int) -> bool:
    """Return whether `text[start : start + length]` is a word, and not an accidental substring."""
    hangul = re.sub("[^가-힣]", " ", text)
    word = [syllable for syllable in parse_syllables(hangul) if start <= syllable.position < start + length]
    return _is_whole_word(hangul, word)


def _is_whole_word(text: str, word: list[Syllable]) -> bool:
    first = word[0]
    last = word[-1]
    is_word_initial = text[first.position - 1 : first.position] < "가"
    if is_word_initial and len(word) > 1 and _PARTICLES.match(text, last.position + 1):
        return True
    if is_word_initial and text[last.position + 1 : last.position + 2] < "가":
        return True
    # 문과 is an accidental substring of 대문과 창문.
    is_accidental = first.is_noun and last.is_particle_or_ending and not is_word_initial
    if first.index == 0 and last.is_morpheme_final and not is_accidental:
        return True
    return len(word) > 1 and is_lexical_unit(word)


def _apply_entry(word: list[Syllable], pronunciation: str) -> None:
    """Fix the inside of `word`. Rules still apply at its edges: 꽃잎 [꼰닙], but 꽃잎이 [꼰니피]."""
    final_coda = word[-1].coda
    for syllable, pronounced in zip(word, pronunciation, strict=True):
        syllable.onset, syllable.vowel, syllable.coda = split_syllable(pronounced)
        syllable.is_from_lexicon = True
    for syllable in word[1:]:
        syllable.override = Override.FIXED
    if NEUTRALIZED.get(final_coda) == word[-1].coda:
        word[-1].coda = final_coda
