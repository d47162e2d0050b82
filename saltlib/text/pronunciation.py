"""Raw text to normalized text, to its pronunciation in Hangul, and to narrow IPA."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any, TypeVar

from saltlib.errors import SaltError
from saltlib.text import normalization
from saltlib.text.g2p import apply_rules
from saltlib.text.g2p.conditions import is_enclitic
from saltlib.text.g2p.lexicon import parse_lexicon, read_lexicon
from saltlib.text.g2p.morphology import parse_syllables
from saltlib.text.hangul import (
    ONSETS,
    PALATAL_VOWELS,
    PRONOUNCED_CODAS,
    VOWELS,
    find_liaison_onsets,
    is_syllable,
    split_syllable,
)

ENGINES = ("standard", "g2pk")
DEFAULT_ENGINE = "standard"
Texts = TypeVar("Texts", str, list[str])
LexiconLike = Mapping[str, str] | str | os.PathLike[str] | None


def _map_phones(jamo: str, phones: str) -> dict[str, str]:
    return dict(zip(jamo, phones.split(" "), strict=True))


ONSET_SOUNDS = _map_phones(ONSETS, "k k͈ n t t͈ ɾ m p p͈ s s͈  tɕ t͈ɕ tɕʰ kʰ tʰ pʰ h")
VOWEL_SOUNDS = _map_phones(VOWELS, "a ɛ ja jɛ ʌ e jʌ je o wa wɛ we jo u wʌ we wi ju ɯ ɰi i")
CODA_SOUNDS = _map_phones(PRONOUNCED_CODAS, "k̚ n t̚ l m p̚ ŋ")
_VOICED_ONSETS = _map_phones("ㄱㄷㅂㅈㅎ", "ɡ d b dʑ ɦ")
_PALATAL_ONSETS = _map_phones("ㄴㅅㅆㅎ", "ɲ ɕ ɕ͈ ç")
_H_BY_VOWEL = _map_phones("ㅡㅗㅜㅘㅙㅚㅝㅞ", "x ɸ ɸ ɸ ɸ ɸ ɸ ɸ")
_ALLOPHONES = (_VOICED_ONSETS, _PALATAL_ONSETS, {"ㄹ": "ʎ", "ㅎ": "x"}, {"ㅎ": "ɸ"})
# Every phone of a transcription. The order is that of the `ipa` scheme's vocabulary.
PHONE_TO_JAMO = {
    phone: jamo
    for phones in (ONSET_SOUNDS, *_ALLOPHONES, CODA_SOUNDS, VOWEL_SOUNDS)
    for jamo, phone in phones.items()
    if phone
}
_VOICED_CODAS = ("", "ㄴ", "ㄹ", "ㅁ", "ㅇ")
_WORD = re.compile("[가-힣](?:['\"]*+[가-힣])*+")  # quotation marks do not end a word


def normalize(text: Texts, lexicon: LexiconLike = None) -> Texts:
    """Return `text` as Hangul syllables, single spaces and plain punctuation: 3개 becomes 세 개.

    The arguments are those of `pronounce`.
    """
    entries = resolve_lexicon(lexicon)
    return map_texts(lambda sentence: normalization.normalize(sentence, entries), text)


def pronounce(text: Texts, g2p: str = DEFAULT_ENGINE, lexicon: LexiconLike = None) -> Texts:
    """Normalize `text` and return its pronunciation in Hangul: 국물 becomes 궁물.

    Args:
        text: A string, or a list of strings, which gives a list.
        g2p: The G2P engine, `standard` or `g2pk`.
        lexicon: Overrides such as `{"김밥": "김빱", "OST": "오에스티"}`, or the path of a table of them.
    """
    entries = resolve_lexicon(lexicon)
    return map_texts(lambda spelling: apply_g2p(spelling, g2p, entries), normalize(text, entries))


def ipa(text: Texts, g2p: str = DEFAULT_ENGINE, lexicon: LexiconLike = None) -> Texts:
    """Return narrow IPA, with a dot between syllables and no punctuation: 고기 becomes ko.ɡi.

    The arguments are those of `pronounce`.
    """
    entries = resolve_lexicon(lexicon)
    spellings = normalize(text, entries)
    return map_texts(lambda spelling: to_ipa(apply_g2p(spelling, g2p, entries), spelling), spellings)


def map_texts(function: Callable[[str], Any], text: str | list[str]) -> Any:
    """Return `function(text)` for a string, or the list of results for a list of strings."""
    if isinstance(text, str):
        return function(text)
    if not isinstance(text, list):
        raise SaltError(f"text must be a str or a list of str, not {type(text).__name__}")
    for index, item in enumerate(text):
        if not isinstance(item, str):
            raise SaltError(f"text[{index}] must be a str, not {item!r:.40}")
    return [function(item) for item in text]


def resolve_lexicon(lexicon: LexiconLike) -> Mapping[str, str] | None:
    """Return the entries of the file if `lexicon` is a path, and otherwise `lexicon` itself."""
    return read_lexicon(lexicon) if isinstance(lexicon, str | os.PathLike) else lexicon


def apply_g2p(spelling: str, g2p: str, lexicon: Mapping[str, str] | None) -> str:
    """Return the pronunciation of `spelling`, which is normalized text, by the engine `g2p`."""
    if g2p not in ENGINES:
        raise SaltError(f"unknown g2p engine {g2p!r}; choose from {', '.join(ENGINES)}")
    if g2p == "standard":
        return apply_rules(spelling, lexicon)
    words = list(parse_lexicon(lexicon).pronunciations)
    if words:
        raise SaltError(
            f"g2p='g2pk' takes no lexicon of pronunciations, such as {words[0]}; use g2p='standard'"
        )
    from saltlib.text.g2p.g2pk import load_g2pk

    return load_g2pk()(spelling)


def to_ipa(pronunciation: str, spelling: str) -> str:
    """Return the IPA of `pronunciation`, which is the G2P output for `spelling`."""
    return " ".join(".".join(map("".join, word)) for word in _transcribe_words(pronunciation, spelling))


def to_ipa_tokens(pronunciation: str, spelling: str) -> list[str]:
    """Return an IPA token for each onset, vowel with its glide, and coda, keeping punctuation."""
    syllables = (syllable for word in _transcribe_words(pronunciation, spelling) for syllable in word)
    groups = (next(syllables) if is_syllable(character) else [character] for character in pronunciation)
    return [token for group in groups for token in group if token]


def _transcribe_words(pronunciation: str, spelling: str) -> Iterator[list[tuple[str, str, str]]]:
    phrase_medial = find_liaison_onsets(pronunciation, spelling)
    if len(pronunciation) == len(spelling):
        pairs = pairwise(parse_syllables(spelling))
        phrase_medial |= {right.position for left, right in pairs if is_enclitic(left, right)}
    last_coda = ""
    last_end = 0
    for word in _WORD.finditer(pronunciation):
        syllables = [split_syllable(character) for character in word[0] if is_syllable(character)]
        onsets, _, codas = zip(*syllables, strict=True)
        is_geminate_l = last_coda == onsets[0] == "ㄹ" and pronunciation[last_end : word.start()] == " "
        previous_codas = [last_coda if word.start() in phrase_medial or is_geminate_l else None, *codas]
        yield list(map(_transcribe_syllable, syllables, previous_codas, [*onsets[1:], ""]))
        last_coda = codas[-1]
        last_end = word.end()


def _transcribe_syllable(
    jamo: tuple[str, str, str], previous_coda: str | None, next_onset: str
) -> tuple[str, str, str]:
    """Return the phones of one syllable. `previous_coda` is None at the start of a phrase."""
    onset, vowel, coda = jamo
    consonant = _transcribe_onset(onset, vowel, previous_coda)
    nucleus = VOWEL_SOUNDS[vowel]
    if re.search("[ɕʑ]", consonant):
        nucleus = nucleus.removeprefix("j")  # the consonant absorbs the glide: 샤 is ɕa
    return consonant, nucleus, "ɾ" if (coda, next_onset) == ("ㄹ", "ㅎ") else CODA_SOUNDS.get(coda, "")


def _transcribe_onset(onset: str, vowel: str, previous_coda: str | None) -> str:
    if onset == previous_coda == "ㄹ":
        return "ʎ" if vowel in PALATAL_VOWELS else "l"
    if onset in _PALATAL_ONSETS and vowel in PALATAL_VOWELS:
        return _PALATAL_ONSETS[onset]
    if onset in _VOICED_ONSETS and previous_coda in _VOICED_CODAS:
        return _VOICED_ONSETS[onset]
    return _H_BY_VOWEL.get(vowel, "h") if onset == "ㅎ" else ONSET_SOUNDS[onset]
