"""The phones and tags of a token of any scheme, derived from the token's text."""

import re
from collections.abc import Container, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from saltlib.text.hangul import PUNCTUATION, VOWELS, is_syllable, split_syllable
from saltlib.text.pronunciation import ONSET_SOUNDS, PHONE_TO_JAMO, VOWEL_SOUNDS
from saltlib.text.scheme_rules import TAG_CHARACTERS

VISIBLE_SPACE = "␣"
_TAGGED_JAMO = re.compile("[ㄱ-ㅣ][^ㄱ-ㅣ]*")
_TOKEN = re.compile(f"[{re.escape(PUNCTUATION)}]|[^{VISIBLE_SPACE}{re.escape(PUNCTUATION)}]+")
_DEFAULT_PHONES = ONSET_SOUNDS | VOWEL_SOUNDS


def is_token(token: object) -> bool:
    """Return whether `token` is one punctuation character, or printable text without punctuation or ␣."""
    return isinstance(token, str) and bool(_TOKEN.fullmatch(token)) and token.isprintable()


@lru_cache(maxsize=2**15)
def sounds(token: str) -> tuple[str, ...]:
    """Return the phones of `token`: each jamo with its tags (안 is ㅇ ㅏ ㄴ), or else the token itself."""
    jamo = "".join("".join(split_syllable(item)) if is_syllable(item) else item for item in token)
    phones = _TAGGED_JAMO.findall(jamo)
    return tuple(phones) if len(phones) > 1 else (token,)


def get_subtoken_names(token: str) -> list[str]:
    """Return a unique name for each phone of `token`: `안 1`, `안 2` and `안 3`. ㄴ gives only ㄴ."""
    phone_count = len(sounds(token))
    return [f"{token} {index + 1}" for index in range(phone_count)] if phone_count > 1 else [token]


def split_tags(token: str) -> tuple[str, str]:
    """Return the untagged token and its tags: ㄴᶜ gives ㄴ and ᶜ. The ʰ of IPA's kʰ is not a tag."""
    untagged = token if token in PHONE_TO_JAMO else token.rstrip(TAG_CHARACTERS) or token
    return untagged, token[len(untagged) :]


def get_base_jamo(token: str) -> str:
    """Return the jamo of a single-phone token (ㄴ for ㄴᶜ and for ɲ), or else the token itself."""
    if len(sounds(token)) == 1 and _TAGGED_JAMO.match(token):
        return token[0]
    return PHONE_TO_JAMO.get(split_tags(token)[0], token)


def find_fallback_token(token: str, vocabulary: Container[str]) -> str | None:
    """Return the first of `token`, its untagged form, its default phone and its jamo in `vocabulary`."""
    if token in vocabulary:
        return token
    jamo = get_base_jamo(token)
    candidates = (split_tags(token)[0], _DEFAULT_PHONES.get(jamo), jamo)
    return next((candidate for candidate in candidates if candidate and candidate in vocabulary), None)


def align_to_phonemes(tokens: Sequence[str], phonemes: Sequence[str]) -> list[int]:
    """Return the index in `phonemes`, the same text in the `phoneme` scheme, of each phone of `tokens`."""
    jamo = [get_base_jamo(phone) for token in tokens for phone in sounds(token)]
    all_indices = list(range(len(phonemes)))
    audible_indices = [
        index
        for index in all_indices
        if phonemes[index] != "ㅇ" or not set(phonemes[index + 1 : index + 2]) & set(VOWELS)
    ]
    for indices in (all_indices, audible_indices):
        if [item in PUNCTUATION for item in jamo] == [phonemes[index] in PUNCTUATION for index in indices]:
            return indices
    indices = []
    matcher = SequenceMatcher(None, jamo, phonemes, autojunk=False)
    for _, jamo_start, jamo_end, start, end in matcher.get_opcodes():
        if start == end:  # inserted phones are aligned to the preceding phoneme
            start = max(0, start - 1)
        phone_count = jamo_end - jamo_start
        indices += [start + offset * (end - start) // phone_count for offset in range(phone_count)]
    return indices
