"""Hangul jamo, syllable composition, and the punctuation of normalized text."""

import re
import unicodedata
from contextlib import suppress
from functools import cache

ONSETS = "ㄱㄲㄴㄷㄸㄹㅁㅂㅃㅅㅆㅇㅈㅉㅊㅋㅌㅍㅎ"
VOWELS = "ㅏㅐㅑㅒㅓㅔㅕㅖㅗㅘㅙㅚㅛㅜㅝㅞㅟㅠㅡㅢㅣ"
PALATAL_VOWELS = "ㅣㅑㅕㅛㅠㅖㅒㅟ"
ORTHOGRAPHIC_CODAS = "ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ"
PRONOUNCED_CODAS = "ㄱㄴㄷㄹㅁㅂㅇ"
PUNCTUATION = " .,?!:;-~…'\"()"  # normalized text contains only these and Hangul syllables
_CONJOINING_JAMO = re.compile("[\u1100-\u11ff\ua960-\ua97c\ud7b0-\ud7fb]")
_SPACE_BEFORE_VOWEL = re.compile("[가-힣]['\"]*+ ['\"]*+(?=[아-잏])")


def is_syllable(character: str) -> bool:
    """Return whether `character` is a precomposed Hangul syllable."""
    return "가" <= character <= "힣"


def to_compatibility_jamo(text: str) -> str:
    """Return `text` with each conjoining jamo replaced by the compatibility jamo of its name, if any."""
    return _CONJOINING_JAMO.sub(_lookup_compatibility_jamo, text)


def _lookup_compatibility_jamo(match: re.Match[str]) -> str:
    with suppress(KeyError):
        return unicodedata.lookup(f"HANGUL LETTER {unicodedata.name(match[0], '').split(' ', 2)[-1]}")
    return match[0]


@cache
def split_syllable(syllable: str) -> tuple[str, str, str]:
    """Return the onset, vowel and coda as compatibility jamo: 닭 is (ㄷ, ㅏ, ㄺ) and 가 is (ㄱ, ㅏ, '')."""
    jamo = to_compatibility_jamo(unicodedata.normalize("NFD", syllable))
    return jamo[0], jamo[1], jamo[2:]


def join_syllable(onset: str, vowel: str, coda: str = "") -> str:
    """Return the syllable composed of these jamo. It is the inverse of `split_syllable`."""
    coda_index = ORTHOGRAPHIC_CODAS.index(coda) + 1 if coda else 0
    return chr(ord("가") + (ONSETS.index(onset) * 21 + VOWELS.index(vowel)) * 28 + coda_index)


def find_liaison_onsets(pronunciation: str, spelling: str) -> set[int]:
    """Return the offsets of the words whose onset is the previous word's coda: 옷 안 [오 단]."""
    if len(pronunciation) != len(spelling):
        return set()
    offsets = set()
    for match in _SPACE_BEFORE_VOWEL.finditer(spelling):
        left = pronunciation[match.start()]
        right = pronunciation[match.end()]
        is_open = is_syllable(left) and not split_syllable(left)[2]
        if is_open and is_syllable(right) and split_syllable(right)[0] != "ㅇ":
            offsets.add(match.end())
    return offsets


def has_loanword_syllable(word: str) -> bool:
    """Return whether `word` has a syllable that is common only in loanwords, such as 스, 테 or 카."""
    return any(map(_is_loanword_syllable, word))


def _is_loanword_syllable(syllable: str) -> bool:
    onset, vowel, coda = split_syllable(syllable)
    if onset == "ㅋ":
        return syllable not in "콩코콧칼키쾌"
    is_epenthetic = onset in "ㅅㅌㅍㅂㅈㅊ" and vowel == "ㅡ" and coda in ("", "ㄹ")
    return is_epenthetic or (onset in "ㅌㅍ" and vowel in "ㅔㅠ")
