"""Segmentation of token sequences into sentences, chunks and syllables."""

from collections.abc import Container, Iterator, Mapping, Sequence

from saltlib.text.hangul import ONSETS, ORTHOGRAPHIC_CODAS, PUNCTUATION, VOWELS
from saltlib.text.token_parts import find_fallback_token

SENTENCE_ENDS = frozenset(".?!")
PAUSE_PUNCTUATION = frozenset(",:;-~…")
_PUNCTUATION = frozenset(PUNCTUATION)  # includes the space
MAX_CHUNK_TOKENS = 400  # over 20 seconds of jamo
# One embedding table holds the 19 onsets, the 21 vowels and the 28 codas, of which the first is "none".
_VOWEL_OFFSET = len(ONSETS)
_CODA_OFFSET = len(ONSETS) + len(VOWELS)
JAMO_ROW_COUNT = _CODA_OFFSET + 1 + len(ORTHOGRAPHIC_CODAS)


def split_sentences(tokens: list[str]) -> list[list[str]]:
    """Return the sentences of a paragraph, each ending in one of . ? ! as in training.

    Other punctuation between sentences is dropped, since each sentence has its own surrounding silence.
    """
    sentences: list[list[str]] = [[]]
    for token in tokens:
        if sentences[-1] or token not in _PUNCTUATION:
            sentences[-1].append(token)
            if token in SENTENCE_ENDS:
                sentences.append([])
    return [_terminate_sentence(sentence) for sentence in sentences if sentence]


def _terminate_sentence(sentence: list[str]) -> list[str]:
    terminator = sentence[-1] if sentence[-1] in SENTENCE_ENDS else "."
    last_index = max(index for index, token in enumerate(sentence) if token not in _PUNCTUATION)
    return [*sentence[: last_index + 1], terminator]


def split_chunks(tokens: list[str]) -> Iterator[list[str]]:
    """Yield the sentences, splitting any over MAX_CHUNK_TOKENS at a pause, or else at a word boundary."""
    for sentence in split_sentences(tokens):
        start = 0
        while len(sentence) - start > MAX_CHUNK_TOKENS:
            indices = range(start + MAX_CHUNK_TOKENS // 2, start + MAX_CHUNK_TOKENS)
            pauses = [index for index in indices if sentence[index] in PAUSE_PUNCTUATION]
            word_boundaries = [index for index in indices if sentence[index] in _PUNCTUATION]
            end = max(pauses or word_boundaries or indices)
            yield from split_sentences(sentence[start:end])
            start = end
        yield from split_sentences(sentence[start:])


def get_fallback_token(token: str, trained_tokens: Container[str], overrides: Mapping[str, str]) -> str:
    """Return `token` if it is trained, else its override or the nearest trained token (ㄴ for ㄴᶜ)."""
    if token in trained_tokens:
        return token
    if token in overrides:
        return overrides[token]
    if token in _PUNCTUATION:
        return "." if token in SENTENCE_ENDS else " "
    return find_fallback_token(token, trained_tokens) or token


def get_jamo_rows(onset: str, vowel: str, coda: str = "") -> tuple[int, int, int]:
    """Return the embedding rows of a syllable's three jamo."""
    coda_index = ORTHOGRAPHIC_CODAS.index(coda) + 1 if coda else 0
    return ONSETS.index(onset), _VOWEL_OFFSET + VOWELS.index(vowel), _CODA_OFFSET + coda_index


def group_syllables(tokens: Sequence[str]) -> list[list[str]]:
    """Return `tokens` grouped into syllables and runs of punctuation."""
    groups: list[list[str]] = []
    for token, next_token in zip(tokens, [*tokens[1:], " "], strict=True):
        if not groups or next_token in VOWELS or (token in PUNCTUATION) != (groups[-1][0] in PUNCTUATION):
            groups.append([])
        groups[-1].append(token)
    return groups
