"""The normalizer: splits a text into spans and verbalizes each with the first rule that accepts it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from saltlib.errors import SaltError
from saltlib.text.g2p.lexicon import parse_lexicon
from saltlib.text.g2p.standard import is_word_span
from saltlib.text.hangul import PUNCTUATION, is_syllable, split_syllable
from saltlib.text.normalization import latin, notations, quantities, symbols
from saltlib.text.normalization.preprocessing import canonicalize_text, find_unspoken_segments
from saltlib.text.normalization.rules import CONTEXT_LENGTH, Context, GuessedText, Segment, build_alternation

_RULES = [*notations.RULES, *quantities.RULES, *latin.RULES, *symbols.RULES]
_UNSUPPORTED = re.compile(f"[^가-힣{re.escape(PUNCTUATION)}]")
# Where rules are tried: at any unsupported character, and at punctuation in a number, name, URL or weekday.
_RULE_TRIGGER = re.compile(
    f"{_UNSUPPORTED.pattern}|[-~](?= ?[0-9₩$€£¥])|~(?= ?[가-힣 ]{{1,5}}\\d)|[-.](?=[A-Za-z])|:(?=//)|-(?=>)"
    r"|\((?= ?.(?:요일)? ?\))|[-~](?= ?[월화수목금토일])"
)
_PUNCTUATION_EMOTICON = re.compile(r"[:;]-?[()]|;;|---|([-~])\.\1")

# The allomorphs of each particle: after a consonant, and after a vowel.
_PARTICLE_PAIRS = "은/는 을/를 이/가 과/와 으로/로 이나/나 이랑/랑 이야/야 이에요/예요 이었/였 이니까/니까"
# The copula 이다 requires its 이 after a consonant, and may keep it after a vowel: 그램이고, 미터(이)고.
_COPULA_ENDING_LIST = "다 라 라면 래 면 며 고 지 죠 네 던 든 거든 군 구나 므로"
_ALLOMORPHS = {form: pair.split("/") for pair in _PARTICLE_PAIRS.split() for form in pair.split("/")}
_ALLOMORPHS |= {ending: [f"이{ending}", ending] for ending in _COPULA_ENDING_LIST.split()}
# No other particle or ending attaches to these, so the 이 of 이고 is not the subject particle.
_WORD_FINAL_PARTICLES = frozenset("은는을를이가")
_PARTICLE = re.compile(
    f"이었|였|{build_alternation(_WORD_FINAL_PARTICLES)}(?![가-힣])"
    f"|{build_alternation(_ALLOMORPHS.keys() - _WORD_FINAL_PARTICLES)}"
    "(?=(?:[는도의만서써고요]|부터)?(?![가-힣]))"
)
# After a plain number, 가, 과 and 로 may be nouns (종로 3가, 2과), so only these are adjusted.
_UNAMBIGUOUS_PARTICLES = ("은", "는", "을", "를")
# Span kinds whose last syllable may differ from the one for which the writer chose the particle.
_ADJUSTED_KINDS = ("fraction", "money", "measure", "percentage", "date", "time", "title", "lexicon")


class Span(NamedTuple):
    """A range of the raw text and its normalized form.

    Attributes:
        start: Start offset in the raw text.
        end: End offset in the raw text, exclusive.
        kind: The kind of the rule that matched. It is `text` where no rule is needed, `unspoken` for text
            that is not pronounced, and `unreadable` for an unsupported character.
        written: The raw text, `text[start:end]`.
        spoken: The normalized text, including any space that it needs.
        guessed: Whether the context leaves `spoken` ambiguous.
    """

    start: int
    end: int
    kind: str
    written: str
    spoken: str
    guessed: bool = False


def normalize(text: str, lexicon: Mapping[str, str] | None = None) -> str:
    """Return `text` as Hangul syllables, single spaces and plain punctuation: 3명 → 세 명.

    Args:
        text: The raw text.
        lexicon: Replacements that override the rules, such as `{"코로나19": "코로나 일구"}`.

    Raises:
        SaltError: If `text` contains a character that no rule verbalizes.
    """
    normalized = normalize_readable(text, lexicon)
    match = _UNSUPPORTED.search(normalized)
    if match:
        raise SaltError(f"cannot read {match[0]!r} (U+{ord(match[0]):04X})")
    return normalized


def normalize_readable(text: str, lexicon: Mapping[str, str] | None = None) -> str:
    """Return `text` normalized as by `normalize`, but with unsupported characters preserved."""
    if not isinstance(text, str):
        raise SaltError(f"text must be a string, not {type(text).__name__}")
    if parse_lexicon(lexicon).verbalizations or not is_plain(text):
        text = "".join(span.spoken for span in find_spans(text, lexicon))
    return " ".join(text.split())


def is_plain(text: str) -> bool:
    """Return whether `text` has only Hangul and punctuation to which no rule applies."""
    return not (_RULE_TRIGGER.search(text) or _PUNCTUATION_EMOTICON.search(text))


def find_spans(text: str, lexicon: Mapping[str, str] | None = None) -> list[Span]:
    """Return consecutive spans that cover all of `text`. `lexicon` is as for `normalize`."""
    canonical, offsets = canonicalize_text(text)
    if text and not canonical:  # only invisible characters
        return [Span(0, len(text), "text", text, "")]
    overrides = list(_find_overrides(canonical, parse_lexicon(lexicon).verbalizations))
    spans = []
    previous_text = " "
    for segment in _adjust_particles(_segment_text(canonical, overrides)):
        normalized = str(segment.normalized)
        if _needs_leading_space(segment, previous_text, canonical):
            normalized = " " + normalized
        start = offsets[segment.start]
        end = offsets[segment.end]
        is_guess = isinstance(segment.normalized, GuessedText)
        spans.append(Span(start, end, segment.kind, text[start:end], normalized, is_guess))
        previous_text = normalized or previous_text
    return spans


def _find_overrides(text: str, replacements: Mapping[str, str]) -> Iterator[Segment]:
    """Yield the segments that take priority over rules: lexicon entries, and unspoken text between them."""
    position = 0
    for segment in _find_lexicon_segments(text, replacements):
        yield from find_unspoken_segments(text, position, segment.start)
        yield segment
        position = segment.end
    yield from find_unspoken_segments(text, position, len(text))


def _find_lexicon_segments(text: str, replacements: Mapping[str, str]) -> Iterator[Segment]:
    """Yield the leftmost-longest lexicon matches that are not inside another word or number."""
    if not replacements:
        return
    entries, lengths_by_initial = _index_lexicon(tuple(replacements.items()))
    position = 0
    for start, initial in enumerate(text):
        if start < position:
            continue
        for length in lengths_by_initial.get(initial.lower(), ()):
            key = text[start : start + length]
            replacement = entries.get(key) or entries.get(key.lower())
            if replacement and len(key) == length and _is_whole_word(text, start, start + length):
                position = start + length
                yield Segment(start, position, "lexicon", replacement)
                break


@lru_cache(maxsize=8)
def _index_lexicon(items: tuple[tuple[str, str], ...]) -> tuple[dict[str, str], dict[str, list[int]]]:
    """Return the replacements by canonical key, and the descending key lengths by initial character."""
    entries = {canonicalize_text(key)[0].strip(): replacement for key, replacement in items}
    lengths: dict[str, set[int]] = {}
    for key in filter(None, entries):
        lengths.setdefault(key[0].lower(), set()).add(len(key))
    return entries, {initial: sorted(values, reverse=True) for initial, values in lengths.items()}


def _is_whole_word(text: str, start: int, end: int) -> bool:
    word = text[start:end]
    left_context = text[max(0, start - 20) : start]
    right_context = text[end : end + 20]
    if re.fullmatch("[가-힣 ]+", word):
        return is_word_span(left_context + word + right_context, len(left_context), len(word))
    boundaries = f"{left_context[-2:]}\0{word[0]} {word[-1]}\0{right_context[:2]}"
    return not re.search("[A-Za-z]\0[A-Za-z]|\\d[.,]?\0[.,]?\\d", boundaries)


def _segment_text(text: str, overrides: list[Segment]) -> Iterator[Segment]:
    """Yield `overrides` and the rule segments between them, in order.

    The rules' context has the overrides already substituted, so <b>3</b>명 is 세 명.
    """
    starts = [0, *(segment.end for segment in overrides)]
    ends = [*(segment.start for segment in overrides), len(text)]
    replacements = [*(segment.normalized for segment in overrides), ""]
    ranges = list(zip(starts, ends, replacements, strict=True))
    substituted = "".join(text[start:end] + replacement for start, end, replacement in ranges)
    position = 0
    for index, (start, end, replacement) in enumerate(ranges):
        shift = start - position
        for segment in _apply_rules(substituted, position, end - shift):
            yield segment._replace(start=segment.start + shift, end=segment.end + shift)
        yield from overrides[index : index + 1]
        position += end - start + len(replacement)


def _apply_rules(text: str, position: int, end: int) -> Iterator[Segment]:
    while trigger := _RULE_TRIGGER.search(text, position, end):
        if trigger.start() > position:
            yield Segment(position, trigger.start(), "text", text[position : trigger.start()])
        segment = _apply_first_rule(text, trigger.start(), end)
        yield segment
        position = segment.end
    if position < end:
        yield Segment(position, end, "text", text[position:end])


def _apply_first_rule(text: str, start: int, end: int) -> Segment:
    for kind, pattern, verbalize in _RULES:
        match = pattern.match(text, start, end)
        if match:
            left_context = text[max(0, start - CONTEXT_LENGTH) : start]
            right_context = text[match.end() : match.end() + CONTEXT_LENGTH]
            normalized = verbalize(match, Context(left_context, right_context))
            if normalized is not None:
                return Segment(start, match.end(), kind, normalized)
    return Segment(start, start + 1, "text" if text[start] in PUNCTUATION else "unreadable", text[start])


def _adjust_particles(segments: Iterable[Segment]) -> Iterator[Segment]:
    """Make each particle agree with the verbalized syllable before it: 2/3은 → 삼 분의 이는."""
    previous = Segment(0, 0, "text", "")
    for segment in segments:
        match = _PARTICLE.match(segment.normalized) if segment.kind == "text" else None
        if match:
            allomorph = _select_allomorph(match[0], previous)
            if allomorph != match[0]:
                particle_end = segment.start + match.end()
                yield Segment(segment.start, particle_end, "particle", allomorph)
                segment = Segment(particle_end, segment.end, "text", segment.normalized[match.end() :])
        if segment.end > segment.start:
            yield segment
        if segment.kind != "unspoken" or segment.normalized:
            previous = segment


def _select_allomorph(particle: str, previous: Segment) -> str:
    follows_number = previous.kind in ("number", "decimal") and particle in _UNAMBIGUOUS_PARTICLES
    if not (previous.kind in _ADJUSTED_KINDS or follows_number) or not is_syllable(previous.normalized[-1:]):
        return particle
    after_consonant, after_vowel = _ALLOMORPHS[particle]
    coda = split_syllable(previous.normalized[-1])[2]
    return after_vowel if not coda or (coda == "ㄹ" and after_vowel == "로") else after_consonant


def _needs_leading_space(segment: Segment, previous_text: str, text: str) -> bool:
    """Return whether a space must separate `segment` from the normalized text before it."""
    if segment.kind in ("text", "hanja", "particle") or segment.normalized == "에서 ":
        return False
    if segment.kind == "lexicon" and not text[segment.start].isascii():
        return False
    follows_ordinal_prefix = previous_text[-2:] in ("제", " 제")
    joins_syllables = is_syllable(previous_text[-1]) and is_syllable(segment.normalized[:1])
    return joins_syllables and not follows_ordinal_prefix
