"""Tokenization under any scheme, including a user's file in schemes/, and fitting to training text.

A sentence is a pair of strings: the Hangul to tokenize (the pronunciation, if the scheme uses it) and the
normalized spelling, which shows liaison across spaces and seeds arbitrary tags.
"""

import json
import logging
import re
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import accumulate, chain, starmap
from pathlib import Path
from types import ModuleType
from typing import Any, cast, overload

from saltlib.errors import SaltError
from saltlib.files import compute_file_digest, derive_seed
from saltlib.progress import warn_once
from saltlib.text.hangul import PUNCTUATION, VOWELS, is_syllable, split_syllable
from saltlib.text.pronunciation import (
    DEFAULT_ENGINE,
    LexiconLike,
    apply_g2p,
    map_texts,
    normalize,
    resolve_lexicon,
    to_ipa_tokens,
)
from saltlib.text.schemes import (
    ARBITRARY_TAG,
    Scheme,
    SchemeLike,
    build_unfitted_error,
    is_corpus_dependent,
    is_scheme_name,
    to_scheme,
)
from saltlib.text.token_parts import find_fallback_token, is_token, sounds
from saltlib.user_code import execute_file, find_user_file

logger = logging.getLogger(__name__)

MIN_FREQUENCY = 2  # of a pair that BPE merges, and of a multi-phone token that a model trains on
_HASH_BUCKETS = 10**6
_BPE_PRETOKEN = re.compile(f"[^{re.escape(PUNCTUATION)}]+|.")  # no token spans punctuation or a space
Sentence = tuple[str, str]
Tokenizer = Callable[[str, str], list[str]]


@overload
def tokenize(text: str, scheme: SchemeLike, g2p: str = ..., lexicon: LexiconLike = ...) -> list[str]: ...
@overload
def tokenize(
    text: list[str], scheme: SchemeLike, g2p: str = ..., lexicon: LexiconLike = ...
) -> list[list[str]]: ...
def tokenize(
    text: str | list[str], scheme: SchemeLike, g2p: str = DEFAULT_ENGINE, lexicon: LexiconLike = None
) -> list[str] | list[list[str]]:
    """Return the tokens of raw text: with `salt-n`, 안녕 gives ㅇ ㅏ ㄴᶜ ㄴ ㅕ ㅇᶜ.

    Args:
        text: A string, or a list of strings, which gives a list of token lists.
        scheme: A scheme's name, a list of rules, a mapping of fields or a `Scheme`.
        g2p: The G2P engine, `standard` or `g2pk`.
        lexicon: Overrides, as for `pronounce`.
    """
    resolved = to_scheme(scheme)
    tokenizer = build_tokenizer(resolved)
    entries = resolve_lexicon(lexicon)

    def tokenize_sentence(sentence: str) -> list[str]:
        spelling = normalize(sentence, entries)
        return tokenizer(apply_g2p(spelling, g2p, entries) if resolved.pronounced else spelling, spelling)

    return map_texts(tokenize_sentence, text)


@lru_cache(maxsize=256)
def build_tokenizer(scheme: Scheme) -> Tokenizer:
    """Return a function from a sentence's Hangul and spelling to its tokens in `scheme`."""
    if scheme.known is not None:
        return partial(_tokenize_with_fallback, _build_base_tokenizer(scheme), frozenset(scheme.vocabulary))
    if scheme.units == "bpe":
        raise build_unfitted_error("bpe")
    return _build_base_tokenizer(scheme)


def fit_scheme(scheme: Scheme, sentences: Iterable[Sentence], for_training: bool = False) -> Scheme:
    """Return `scheme` with a vocabulary fitted to `sentences`, or unchanged if it needs none.

    With `for_training`, tokens below `MIN_FREQUENCY` are excluded, so a model learns the fallback too.
    """
    if not scheme.learns_tokens or scheme.known is not None:
        return scheme
    sentences = list(sentences)
    vocabulary: set[str] = set()
    if scheme.function:
        user_scheme = load_user_scheme(scheme.function)
        scheme = replace(scheme, source=user_scheme.digest)
        vocabulary.update(user_scheme.vocabulary)
    elif scheme.size:
        scheme = replace(scheme, merges=_learn_bpe_merges(scheme, scheme.size, sentences))
    counts = Counter(chain.from_iterable(starmap(_build_base_tokenizer(scheme), sentences)))
    for token, count in counts.items():
        vocabulary.update(sounds(token) if for_training and count < MIN_FREQUENCY else [token])
    return replace(scheme, known=sorted(vocabulary - {*PUNCTUATION, *scheme.jamo_tokens}))


def _build_base_tokenizer(scheme: Scheme) -> Tokenizer:
    if scheme.function:
        return partial(_tokenize_with_user_scheme, scheme)
    if scheme.arbitrary:
        return partial(_tokenize_with_arbitrary_tags, scheme)
    if scheme.units == "bpe":
        return _build_bpe_tokenizer(scheme)
    jamo_tokenizer = scheme.jamo_tokenizer

    def tokenize_units(hangul: str, spelling: str) -> list[str]:
        jamo_tokenizer(hangul, spelling)  # rejects syllables that the scheme cannot represent
        return to_ipa_tokens(hangul, spelling) if scheme.units == "ipa" else list(hangul)

    return jamo_tokenizer if scheme.units == "jamo" else tokenize_units


def _tokenize_with_user_scheme(scheme: Scheme, hangul: str, spelling: str) -> list[str]:
    user_scheme = load_user_scheme(scheme.function)
    if scheme.source not in ("", user_scheme.digest):
        warn_once(logger, f"{user_scheme.path} was edited after fitting, so its tokens may differ.")
    return user_scheme(hangul, spelling)


def _tokenize_with_fallback(
    tokenizer: Tokenizer, vocabulary: frozenset[str], hangul: str, spelling: str
) -> list[str]:
    """Decompose out-of-vocabulary tokens into phones, and replace such phones with their base form."""
    tokens = []
    for token in tokenizer(hangul, spelling):
        for phone in (token,) if token in vocabulary else sounds(token):
            fallback = find_fallback_token(phone, vocabulary)
            if not fallback:
                raise SaltError(f"the token {token!r} is not in the training text; list it in VOCABULARY")
            tokens.append(fallback)
    return tokens


def _learn_bpe_merges(scheme: Scheme, size: int, sentences: list[Sentence]) -> list[str]:
    """Return the merges in order, each written as `ㄴ ㅏ`."""
    import tokenizers

    texts = map("".join, starmap(scheme.jamo_tokenizer, sentences))
    words = [word for text in texts for word in _BPE_PRETOKEN.findall(text) if word not in PUNCTUATION]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size, min_frequency=MIN_FREQUENCY, initial_alphabet=scheme.jamo_tokens, show_progress=False
    )
    tokenizer.train_from_iterator(words, trainer)
    return [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]


def _build_bpe_tokenizer(scheme: Scheme) -> Tokenizer:
    from tokenizers.models import BPE

    merges = [(first, second) for first, second in map(str.split, scheme.merges)]
    merge_tokens = [token for pair in merges for token in (*pair, "".join(pair))]
    vocabulary = dict.fromkeys([*PUNCTUATION, *scheme.jamo_tokens, *merge_tokens])
    model = BPE({token: index for index, token in enumerate(vocabulary)}, merges)
    jamo_tokenizer = scheme.jamo_tokenizer

    def tokenize_bpe(hangul: str, spelling: str) -> list[str]:
        words = _BPE_PRETOKEN.findall("".join(jamo_tokenizer(hangul, spelling)))
        return [token.value for word in words for token in model.tokenize(word)]

    return tokenize_bpe


def fit_arbitrary_fractions(sentences: Iterable[Sentence], targets: Mapping[str, int]) -> dict[str, float]:
    """Return the `Scheme.arbitrary` fraction that tags each jamo closest to its count in `targets`.

    Arbitrary tags are the control for whether a scheme helps by its phonetics or by its token balance. All
    occurrences of a word are tagged alike, so the plain ratio of counts would miss the target.
    """
    counts = Counter(item for sentence in sentences for item in _hash_consonants(*sentence))
    fractions = {}
    for jamo, target_count in targets.items():
        hashes = sorted(value for consonant, value in counts if consonant == jamo)
        tagged_counts = accumulate((counts[jamo, value] for value in hashes), initial=0)
        errors = (abs(tagged_count - target_count) for tagged_count in tagged_counts)
        fractions[jamo] = min(zip(errors, [*hashes, 1.0], strict=True))[1]
    return fractions


def _tokenize_with_arbitrary_tags(scheme: Scheme, hangul: str, spelling: str) -> list[str]:
    tokens = scheme.jamo_tokenizer(hangul, spelling)
    fractions = dict(scheme.arbitrary)
    consonant_indices = [index for index, token in enumerate(tokens) if token not in PUNCTUATION + VOWELS]
    for index, (jamo, value) in zip(consonant_indices, _hash_consonants(hangul, spelling), strict=True):
        if value < fractions.get(jamo, 0):
            tokens[index] += ARBITRARY_TAG
    return tokens


def _hash_consonants(hangul: str, spelling: str) -> Iterator[tuple[str, float]]:
    """Yield each onset and coda with a hash in [0, 1) of its position and its word's spelling."""
    for word, word_spelling in zip(hangul.split(" "), spelling.split(" "), strict=True):
        yield from _hash_word_consonants(word.strip(PUNCTUATION), word_spelling.strip(PUNCTUATION))


@lru_cache(maxsize=2**16)
def _hash_word_consonants(word: str, spelling: str) -> list[tuple[str, float]]:
    return [
        (jamo, derive_seed(spelling, index, slot) % _HASH_BUCKETS / _HASH_BUCKETS)
        for index, syllable in enumerate(filter(is_syllable, word))
        for slot, jamo in enumerate(split_syllable(syllable)[::2])
        if jamo
    ]


@dataclass(frozen=True)
class UserScheme:
    """A loaded scheme file. Calling it returns the validated result of the file's `tokenize`."""

    path: Path
    digest: str
    module: ModuleType

    def __call__(self, pronunciation: str, spelling: str) -> list[str]:
        try:
            tokens = self.module.tokenize(pronunciation, spelling)
        except Exception as error:
            raise _wrap_error(self.path, error) from error
        return self._validate_tokens(tokens, "the result of tokenize")

    @property
    def vocabulary(self) -> list[str]:
        """The tokens that the file declares, whether or not they occur in the training text."""
        return self._validate_tokens(getattr(self.module, "VOCABULARY", []), "VOCABULARY")

    def _validate_tokens(self, tokens: Any, source: str) -> list[str]:
        if not isinstance(tokens, list):
            raise SaltError(f"{self.path}: {source} must be a list of tokens, not {tokens!r:.40}")
        for token in tokens:
            if not is_token(token):
                raise SaltError(
                    f"{self.path}: {source} has the invalid token {token!r:.40}; "
                    f"a token is one of {PUNCTUATION!r}, or text without them"
                )
        return tokens


def validate_scheme(scheme: SchemeLike) -> None:
    """Reject an invalid scheme, a scheme file that does not load, and a file with a built-in name."""
    function = "" if is_corpus_dependent(scheme) else to_scheme(scheme).function
    if function:
        load_user_scheme(function)
    elif is_scheme_name(scheme):
        find_user_file("scheme", scheme, [str(scheme)])


def load_user_scheme(name: str) -> UserScheme:
    """Return the scheme in schemes/`name`.py, reloading the file if it has been modified."""
    path = cast(Path, find_user_file("scheme", name, ()))
    status = path.stat()
    return _load_scheme_file(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=32)
def _load_scheme_file(path: Path, mtime_ns: int, size: int) -> UserScheme:
    try:
        module = execute_file(path, f"saltlib_user_scheme_{path.stem}")
    except Exception as error:
        raise _wrap_error(path, error) from error
    if not callable(getattr(module, "tokenize", None)):
        raise SaltError(f"{path} defines no function tokenize(pronunciation, spelling)")
    return UserScheme(path, compute_file_digest(path), module)


def _wrap_error(path: Path, error: Exception) -> SaltError:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    location = f"{path}, line {frames[-1].lineno}" if frames else path
    return SaltError(f"{location}: {type(error).__name__}: {error}")
