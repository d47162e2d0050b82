"""The definition of a tokenization scheme, its validation, and the built-in schemes."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache, lru_cache
from itertools import product, starmap
from typing import Any

from saltlib.errors import SaltError
from saltlib.text.hangul import (
    ONSETS,
    ORTHOGRAPHIC_CODAS,
    PRONOUNCED_CODAS,
    PUNCTUATION,
    VOWELS,
    join_syllable,
    to_compatibility_jamo,
)
from saltlib.text.pronunciation import PHONE_TO_JAMO
from saltlib.text.scheme_rules import ARROW, TO_COMPATIBILITY, JamoTokenizer, canonicalize_rule, parse_rule
from saltlib.text.token_parts import is_token
from saltlib.user_code import find_user_file

INITIAL_TAG = "ⁱ"
PALATAL_TAG = "ʲ"
CODA_TAG = "ᶜ"
ARBITRARY_TAG = "ˣ"
PAPER_SCHEMES = (
    *("grapheme", "phoneme", "salt-n", "salt-nl", "salt-v"),
    *("salt-c", "salt-vn", "salt-vnl", "salt-vc", "salt-vcp"),
)
UNITS = ("jamo", "ipa", "syllable", "bpe")
DEFAULT_BPE_SIZE = 200
MAX_BPE_SIZE = 20_000
MAX_RULES = 200
# The first two are fitted to a corpus's text, and the third to its training speech.
_CORPUS_DEPENDENT_NAME = re.compile(r"control|searched|acoustic(-[1-9]\d?)?")
_POSITION_RULES = {
    "initial": f"initial onset {{}} -> +{INITIAL_TAG}",
    "palatal": f"onset {{}} -> +{PALATAL_TAG} / _ i-or-y",
    "coda": f"coda {{}} -> +{CODA_TAG}",
}
_SALT_FLAGS = {
    "v": {"initial": "ㄱㄷㅂㅈ"},
    "p": {"palatal": "ㄴㄹㅅㅆㅎ"},
    "c": {"coda": PRONOUNCED_CODAS},
    "n": {"coda": "ㄴㅁㅇ"},
    "l": {"coda": "ㄹ"},
}
_BUILTIN_SCHEMES: dict[str, dict[str, Any]] = {
    "grapheme": {"pronounced": False},
    "phoneme": {},
    "no-silent": {"rules": ["onset ㅇ -> ∅"]},
    "positional": {"coda": ORTHOGRAPHIC_CODAS, "pronounced": False},
    "ipa": {"units": "ipa"},
    "syllable": {"units": "syllable"},
    "bpe": {"units": "bpe"},
}
_NAME_HINTS = ("bpe-SIZE", "acoustic", "control", "searched", "salt- and any of v p c n l")
_ALWAYS_SERIALIZED = (*_POSITION_RULES, "pronounced", "arbitrary")  # part of every stored cache key


@dataclass(frozen=True)
class Scheme:
    """A tokenization scheme. `Scheme(coda="ㄴㅁㅇ")` is SALT-N, as is `Scheme(rules=["coda nasal -> +c"])`.

    Attributes:
        initial: The first positional argument. Jamo tagged ⁱ as a word's first onset, except by liaison.
        palatal: Jamo tagged ʲ as an onset before ㅣ ㅑ ㅕ ㅛ ㅠ ㅖ ㅒ ㅟ.
        coda: Jamo tagged ᶜ as a coda.
        pronounced: Whether to tokenize the pronunciation instead of the spelling.
        arbitrary: (jamo, fraction) pairs. That fraction of occurrences is tagged ˣ, in any position.
        rules: Rules such as "ㄹ -> ɾ / vowel _ vowel", which follow the three jamo sets.
        units: `jamo`, `ipa`, `syllable` or `bpe`.
        size: The maximum BPE vocabulary size, excluding punctuation.
        function: The name of a file in the project's schemes/.
        known: Set by fitting. The vocabulary beyond single jamo; any other token is decomposed.
        merges: Set by fitting. The BPE merges, in order.
        source: Set by fitting. The digest of the function's file.
    """

    initial: str = ""
    palatal: str = ""
    coda: str = ""
    pronounced: bool = True
    arbitrary: tuple[tuple[str, float], ...] = ()
    rules: Sequence[str] = ()
    units: str = "jamo"
    size: int | None = None
    function: str = ""
    known: Sequence[str] | None = None
    merges: Sequence[str] = ()
    source: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.pronounced, bool):
            raise SaltError(f"pronounced must be true or false, not {self.pronounced!r}")
        if isinstance(self.initial, str) and re.search("[A-Za-z]|->|→", self.initial):
            raise SaltError(
                f"initial, the first argument of Scheme, must be jamo, not {self.initial!r}; "
                f"pass a scheme's name or rules as a string, as in tokenize(text, {self.initial!r})"
            )
        # Canonicalize each field, so that equivalent schemes compare and hash as equal.
        canonical = {
            "initial": _parse_jamo_set("initial", self.initial, ONSETS),
            "palatal": _parse_jamo_set("palatal", self.palatal, ONSETS),
            "coda": _parse_jamo_set("coda", self.coda, self.possible_codas),
            "arbitrary": _parse_fractions(self.arbitrary),
            "rules": _parse_rules(self.rules, self.possible_codas),
            "merges": _parse_token_list("merges", self.merges, tokens_per_entry=2),
            "known": None if self.known is None else _parse_token_list("known", self.known),
            "size": DEFAULT_BPE_SIZE if self.units == "bpe" and self.size is None else self.size,
        }
        for name, value in canonical.items():
            object.__setattr__(self, name, value)
        self._validate_combination()

    def _validate_combination(self) -> None:
        if self.units not in UNITS:
            raise SaltError(f"units must be one of {', '.join(UNITS)}, not {self.units!r}")
        if not isinstance(self.function, str) or not isinstance(self.source, str):
            raise SaltError("function must be the name of a file in schemes/, and source its digest")
        if self.arbitrary and self.all_rules:
            raise SaltError("arbitrary cannot be combined with initial, palatal, coda or rules")
        if sum(map(bool, (self.arbitrary or self.all_rules, self.units != "jamo", self.function))) > 1:
            raise SaltError("a scheme sets tags and rules, or units, or function, but only one of these")
        if self.units == "ipa" and not self.pronounced:
            raise SaltError("units: ipa requires pronounced: true")
        if self.units != "bpe" and (self.size is not None or self.merges):
            raise SaltError("size and merges require units: bpe")
        if self.known is not None and not self.learns_tokens:
            raise SaltError("known requires units: syllable, units: bpe or function")
        if self.units == "bpe":
            min_size = len(self.jamo_tokens)
            if type(self.size) is not int or not min_size <= self.size <= MAX_BPE_SIZE:
                raise SaltError(f"size of bpe must be {min_size} to {MAX_BPE_SIZE:,}, not {self.size!r}")
        elif self.rules and not any(self.jamo_tokenizer.tokens):
            raise SaltError(f"rules delete every jamo: {'; '.join(self.rules):.80}")

    def describe(self) -> str:
        """Return a one-line summary, such as `coda:ㄴㅁㅇ`."""
        parts = [f"{position}:{jamo}" for position, jamo in self._get_jamo_sets().items()]
        parts += [f"arbitrary:{jamo}={fraction:.2f}" for jamo, fraction in self.arbitrary]
        if self.rules:
            parts.append("; ".join(self.rules))
        if self.function or self.units != "jamo":
            parts.append(self.function or (f"bpe-{self.size}" if self.size else self.units))
        if not parts:
            return "phoneme" if self.pronounced else "grapheme"
        return " ".join(parts if self.pronounced else [*parts, "pronounced:False"])

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON-serializable form that checkpoints store and `to_scheme` accepts."""
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if getattr(self, field.name) != field.default or field.name in _ALWAYS_SERIALIZED
        }

    def _get_jamo_sets(self) -> dict[str, str]:
        return {position: getattr(self, position) for position in _POSITION_RULES if getattr(self, position)}

    @property
    def possible_codas(self) -> str:
        return PRONOUNCED_CODAS if self.pronounced else ORTHOGRAPHIC_CODAS

    @property
    def all_rules(self) -> tuple[str, ...]:
        """The rules that `initial`, `palatal` and `coda` abbreviate, followed by `rules`."""
        jamo_sets = self._get_jamo_sets()
        expanded = [_POSITION_RULES[position].format(jamo) for position, jamo in jamo_sets.items()]
        return (*expanded, *self.rules)

    @property
    def jamo_tokenizer(self) -> JamoTokenizer:
        return _build_jamo_tokenizer(self.all_rules, self.possible_codas)

    @property
    def learns_tokens(self) -> bool:
        """Whether the vocabulary is fitted to the training text."""
        return bool(self.function) or self.units in ("syllable", "bpe")

    @property
    def jamo_tokens(self) -> list[str]:
        """The tokens that the rules can produce from single jamo, consonants first."""
        consonants, vowels = self.jamo_tokenizer.tokens
        arbitrary = {jamo + ARBITRARY_TAG for jamo, _ in self.arbitrary}
        return [*sorted(consonants | arbitrary), *sorted(vowels - consonants)]

    @property
    def vocabulary(self) -> list[str]:
        """Every token that the scheme can produce, punctuation first, in a fixed order."""
        if self.units == "ipa":
            return [*PUNCTUATION, *PHONE_TO_JAMO]
        if self.known is None and self.units == "syllable":
            syllables = starmap(join_syllable, product(ONSETS, VOWELS, ["", *self.possible_codas]))
            return [*PUNCTUATION, *syllables]
        if self.known is None and self.learns_tokens:
            raise build_unfitted_error(f"the vocabulary of {self.describe()}")
        return list(dict.fromkeys([*PUNCTUATION, *self.jamo_tokens, *(self.known or ())]))


SchemeLike = str | Scheme | Mapping[str, Any] | Sequence[str]


@lru_cache(maxsize=256)
def _build_jamo_tokenizer(rules: tuple[str, ...], codas: str) -> JamoTokenizer:
    return JamoTokenizer(list(map(parse_rule, rules)), codas)


def _parse_jamo_set(position: str, value: Any, allowed: str) -> str:
    if not isinstance(value, str | list | tuple | set | frozenset):
        raise SaltError(f"{position} must be jamo, such as ㄴㅁㅇ, not {value!r}")
    jamo = set(to_compatibility_jamo(unicodedata.normalize("NFC", "".join(map(str, value))))) - set(" ,")
    invalid = jamo - set(allowed)
    if invalid:
        raise SaltError(f"{position} cannot tag {min(invalid)!r}; choose from {allowed}")
    return "".join(sorted(jamo))


def _parse_fractions(value: Any) -> tuple[tuple[str, float], ...]:
    with suppress(TypeError, ValueError):
        fractions = {to_compatibility_jamo(jamo): float(fraction) for jamo, fraction in dict(value).items()}
        if all(jamo in set(ONSETS) and 0 <= fraction <= 1 for jamo, fraction in fractions.items()):
            return tuple(sorted(fractions.items()))
    raise SaltError(f"arbitrary must map consonants to fractions, as in {{ㄴ: 0.5}}; got {value!r}")


def _parse_rules(value: Any, codas: str) -> tuple[str, ...]:
    rules = [rule for rule in re.split("[;\n]", value) if rule.strip()] if isinstance(value, str) else value
    if not isinstance(rules, list | tuple) or len(rules) > MAX_RULES:
        raise SaltError(f"rules must be a list of at most {MAX_RULES} rules, such as ['coda ㄹ -> +l']")
    canonical = []
    for number, rule in enumerate(rules, 1):
        try:
            if not isinstance(rule, str):
                raise SaltError("a rule must be a string; in YAML, put it in quotes")
            canonical.append(_validate_rule(rule, codas))
        except SaltError as error:
            raise SaltError(f"rule {number}, {rule!r:.80}: {error}") from None
    return tuple(canonical)


@lru_cache(maxsize=4096)
def _validate_rule(rule: str, codas: str) -> str:
    canonical = canonicalize_rule(rule)
    targets = parse_rule(canonical).targets
    if targets.isdisjoint(_build_jamo_tokenizer((), codas).alphabet):
        raise SaltError(f"{TO_COMPATIBILITY[min(targets)]} is not a pronounced coda; choose from {codas}")
    return canonical


def _parse_token_list(field_name: str, value: Any, tokens_per_entry: int = 1) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(entry, str) for entry in value):
        raise SaltError(f"{field_name} must be a list of strings; it is set by fitting the scheme")
    for entry in value:
        tokens = entry.split(" ")
        if len(tokens) != tokens_per_entry or not all(map(is_token, tokens)):
            raise SaltError(f"{field_name} has the invalid entry {entry!r:.40}")
    return tuple(value)


def is_corpus_dependent(scheme: SchemeLike) -> bool:
    """Return whether `scheme` is a name that only `CorpusText.resolve` can resolve."""
    return isinstance(scheme, str) and bool(_CORPUS_DEPENDENT_NAME.fullmatch(scheme.lower()))


def is_scheme_name(scheme: object) -> bool:
    """Return whether `scheme` is a name, as opposed to rules, a mapping or a `Scheme`."""
    return isinstance(scheme, str) and not ARROW.search(scheme)


def build_unfitted_error(subject: str) -> SaltError:
    """Return the error for using `subject` before it is fitted to a corpus."""
    return SaltError(
        f"{subject} is fitted to a corpus: name the scheme in a profile, or run "
        "`saltlib tokenize CORPUS --scheme NAME -o DIR` and use the scheme.json that it writes"
    )


def to_scheme(scheme: SchemeLike) -> Scheme:
    """Return the scheme for a name (`salt-vn`), rules, or a mapping of fields (`{"coda": "ㄴㅇㄹ"}`)."""
    if isinstance(scheme, Scheme):
        return scheme
    if isinstance(scheme, str):
        return _from_name(scheme) if is_scheme_name(scheme) else _from_rules(scheme)
    if isinstance(scheme, list | tuple):
        is_hashable = all(isinstance(rule, str) for rule in scheme)
        return _from_rules(tuple(scheme)) if is_hashable else Scheme(rules=scheme)
    if not isinstance(scheme, Mapping):
        raise SaltError(f"scheme must be a name, a list of rules or a mapping of fields, not {scheme!r}")
    field_names = [field.name for field in fields(Scheme)]
    for key in scheme:
        if key not in field_names:
            raise SaltError(f"a scheme has no {key!r}; its keys are {', '.join(field_names)}")
    return Scheme(**scheme)


@lru_cache(maxsize=256)  # validating rules takes longer than applying them to a sentence
def _from_rules(rules: str | tuple[str, ...]) -> Scheme:
    return Scheme(rules=rules)


@cache
def _from_name(name: str) -> Scheme:
    key = name.lower()
    if is_corpus_dependent(key):
        raise build_unfitted_error(key)
    if key in _BUILTIN_SCHEMES:
        return Scheme(**_BUILTIN_SCHEMES[key])
    if re.fullmatch(r"bpe-\d{1,9}", key):
        return Scheme(units="bpe", size=int(key.removeprefix("bpe-")))
    if re.fullmatch(f"salt-[{''.join(_SALT_FLAGS)}]+", key):
        flags = [_SALT_FLAGS[flag] for flag in key.removeprefix("salt-")]
        return to_scheme({field: "".join(flag.get(field, "") for flag in flags) for field in _POSITION_RULES})
    find_user_file("scheme", name, [*_BUILTIN_SCHEMES, *_NAME_HINTS])
    return Scheme(function=name)
