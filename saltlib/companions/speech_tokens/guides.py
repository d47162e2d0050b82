"""Steps 1 and 2: find a sentence's hard spans, and build their hints with a reliability for each."""

import random
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import NamedTuple, get_args

from saltlib.companions.speech_tokens.guide_format import (
    THRESHOLD,
    Action,
    Evidence,
    Guide,
    GuideSpan,
    NonHangulType,
    SentenceGuide,
    SpanType,
    derive_phoneme_fields,
    extract_syllables,
    is_pronounceable,
)
from saltlib.files import derive_seed
from saltlib.text.g2p import RuleApplication, trace_rules
from saltlib.text.g2p.analyzer import analyze_morphemes
from saltlib.text.hangul import ONSETS, VOWELS, has_loanword_syllable, is_syllable, join_syllable
from saltlib.text.normalization import find_spans, normalize
from saltlib.text.normalization.counters import needs_space
from saltlib.text.normalization.latin import verbalize_latin_word
from saltlib.text.normalization.rules import GuessedText
from saltlib.text.pronunciation import apply_g2p

_TYPE_BY_KIND: dict[str, SpanType] = {
    **dict.fromkeys(("money", "measure", "percentage"), "amount"),
    "date": "date",
    "time": "time",
    "acronym": "abbreviation",
    **dict.fromkeys(("english", "address"), "foreign-word"),
    **dict.fromkeys(("hanja", "jamo", "symbol", "text", "lexicon", "particle"), "mixed-script"),
}
_TYPE_BY_COUNTER: dict[str, SpanType] = {"년|월|일": "date", "시|분|초": "time", "원|달러|엔|유로": "amount"}
_PHRASE = re.compile(r".{1,400}(?: |$)|.{1,400}", re.DOTALL)  # the analyzer rejects very long input
# Surface pattern, pattern of the following text, risk and explanation. Risks are hand-set, not estimated.
_AMBIGUITIES = (
    (r"\d+", " ?(?:번(?!째|지)|대|장|권|편|분(?!의))", 0.35, "this counter takes either set of numerals"),
    (r"\d{1,2}:\d\d", "", 0.2, "a time, or a score"),
    (r"\d{1,2}/\d{1,2}", "", 0.55, "a fraction, or a date"),
    (r"\d+-\d+", "", 0.45, "a range, a score or an address"),
    (r"\d{3,}", "(?! ?[가-힣])", 0.45, "an amount, or a code that is read digit by digit"),
    (r"[A-Za-z]+\d+|\d+[A-Z]", "", 0.25, "a digit in a name is said in English or in Korean"),
    (r"(?=.*[AEIOU])[A-Z]{4,}", "", 0.25, "spelled, or said as a word"),
    (r"[\u3400-\u9fff\uf900-\ufaff]+", "", 0.2, "some Hanja have two readings"),
)
_GUESS_RISK = 0.55
_RARE_RISK = 0.2
_STRENGTHEN_THRESHOLD = 0.8  # the minimum reliability of a non-Hangul span that gets the most weight


class Segment(NamedTuple):
    """`text[start:end]`, and the indices of its syllables in the normalized sentence."""

    start: int
    end: int
    kind: str  # the normalizer's, or `plain` for a Hangul syllable
    syllables: range

    def merge(self, following: "Segment") -> "Segment":
        """Return this segment extended to the end of `following`."""
        syllables = range(self.syllables.start, following.syllables.stop)
        return self._replace(end=following.end, syllables=syllables)


def build_guide(text: str, lexicon: Mapping[str, str] | None = None, corrupt: float = 0) -> Guide:
    """Return the guide to `text`. A fraction `corrupt` of its hints is deterministically corrupted."""
    text = unicodedata.normalize("NFC", text)
    normalized = normalize(text, lexicon)
    pronunciation, applications = trace_rules(normalized, lexicon)
    spelled = extract_syllables(normalized)
    pronounced = extract_syllables(pronunciation)
    g2pk_syllables = _align_syllables(pronounced, extract_syllables(apply_g2p(normalized, "g2pk", None)))
    rules = _group_rules_by_syllable(normalized, applications)
    rng = random.Random(derive_seed(text))
    changed_indices = {index for index, syllable in enumerate(pronounced) if syllable != spelled[index]}
    hard_spans = _find_hard_spans(text, changed_indices, lexicon)
    spans = []
    for segment, span_type in hard_spans:
        syllables = slice(segment.syllables.start, segment.syllables.stop)
        surface = text[segment.start : segment.end]
        hangul = pronounced[syllables]
        reasons = [] if segment.kind == "plain" else [f"read as {segment.kind}"]
        reasons += [rule for index in segment.syllables for rule in rules[index]]
        if rng.random() < corrupt:
            segment, hangul = _corrupt_hint(segment, surface, hangul, rng)
        evidence, caveats = _assess_hint(text, segment, span_type, surface, hangul, g2pk_syllables[syllables])
        span = GuideSpan(
            surface=surface,
            start=segment.start,
            end=segment.end,
            type=span_type,
            hint=f"{surface} → {hangul}",
            normalised=spelled[syllables],
            hangul=hangul,
            **derive_phoneme_fields(hangul),
            explanation="; ".join(dict.fromkeys(reasons + caveats)) or "said as it is spelled",
            action=_select_action(span_type, evidence),
            reliability=evidence.reliability,
            evidence=evidence,
        )
        spans.append(span)
    verbalized = [segment for segment, _ in hard_spans if segment.kind != "plain"]
    return Guide(text=text, sentence=_build_sentence_guide(text, verbalized), spans=spans)


def split_segments(text: str, lexicon: Mapping[str, str] | None = None) -> list[Segment]:
    """Return a segment for each Hangul syllable, and for each run of text that must be verbalized."""
    segments: list[Segment] = []
    for span in find_spans(text, lexicon):
        first_index = segments[-1].syllables.stop if segments else 0
        indices = range(first_index, first_index + len(extract_syllables(span.spoken)))
        segment = Segment(span.start, span.end, span.kind, indices)
        if span.kind == "text" and extract_syllables(span.written) == extract_syllables(span.spoken):
            offsets = [offset for offset in range(span.start, span.end) if is_syllable(text[offset])]
            for index, offset in enumerate(offsets):
                segments.append(Segment(offset, offset + 1, "plain", indices[index : index + 1]))
        elif indices and segments and segments[-1].kind != "plain" and segments[-1].end == span.start:
            segments[-1] = segments[-1].merge(segment)
        elif indices:
            segments.append(segment)
    return segments


def _find_hard_spans(
    text: str, changed_indices: set[int], lexicon: Mapping[str, str] | None
) -> list[tuple[Segment, SpanType]]:
    """Return ordered, disjoint spans. `changed_indices` are the syllables that a sound change affects."""
    word_types = dict(_classify_words(text))
    spans: list[tuple[Segment, SpanType]] = []
    for segment in split_segments(text, lexicon):
        if segment.kind != "plain":
            spans.append((segment, _classify_non_hangul(text, segment)))
        elif segment.start in word_types or segment.syllables.start in changed_indices:
            span_type = word_types.get(segment.start, "sound-change")
            if spans and spans[-1][1] == span_type and spans[-1][0].end == segment.start:
                segment = spans.pop()[0].merge(segment)
            spans.append((segment, span_type))
    return spans


def _classify_non_hangul(text: str, segment: Segment) -> SpanType:
    following = text[segment.end : segment.end + 8]
    span_type = _TYPE_BY_KIND.get(segment.kind, "number")
    has_digit = re.search(r"\d", text[segment.start : segment.end])
    if span_type in ("abbreviation", "foreign-word") and (has_digit or needs_space(following)):
        return "mixed-script"  # MP3, PC방
    for counters, counter_type in _TYPE_BY_COUNTER.items():
        if span_type == "number" and re.match(f" ?(?:{counters})", following):
            return counter_type
    return span_type


def _classify_words(text: str) -> Iterator[tuple[int, SpanType]]:
    """Yield the offset and type of each character of a rare word, a loanword or a proper noun."""
    end = 0
    for phrase in _PHRASE.findall(re.sub("[^가-힣]", " ", text)):
        for word, features in analyze_morphemes(phrase):
            end = text.index(word, end) + len(word)
            tag = features.partition(",")[0]
            for offset in range(end - len(word), end):
                # EUC-KR encodes the 2,350 common syllables in two bytes, and any other in more.
                if tag == "UNKNOWN" or len(word.encode("euc_kr")) > 2 * len(word):
                    yield offset, "rare"
                elif tag == "NNG" and len(word) > 1 and has_loanword_syllable(word):
                    yield offset, "loanword"
                elif tag == "NNP":
                    yield offset, "proper-noun"


def _group_rules_by_syllable(normalized: str, applications: list[RuleApplication]) -> dict[int, list[str]]:
    syllable_indices = list(accumulate(map(is_syllable, normalized), initial=0))
    rules = defaultdict(list)
    for application in applications:
        pairs = zip(application.before, application.after, strict=True)
        for offset, (before, after) in enumerate(pairs, application.start):
            if before != after:
                rules[syllable_indices[offset]].append(application.rule)
    return rules


def _align_syllables(syllables: str, other: str) -> list[str]:
    """Return the syllable of `other` for each of `syllables`, or "" where they do not align."""
    if len(syllables) == len(other):
        return list(other)
    aligned = [""] * len(syllables)
    for start, _, size in SequenceMatcher(None, syllables, other).get_matching_blocks():
        aligned[start : start + size] = syllables[start : start + size]
    return aligned


def _corrupt_hint(segment: Segment, surface: str, hangul: str, rng: random.Random) -> tuple[Segment, str]:
    """Shift the offsets (10%), copy the surface (10%), or randomize all syllables (40%) or one (40%)."""
    noise = "".join(join_syllable(rng.choice(ONSETS), rng.choice(VOWELS)) for _ in hangul)
    index = rng.randrange(len(hangul))
    decile = rng.randrange(10)
    if decile == 0:
        return segment._replace(start=segment.start + 1, end=segment.end + 1), hangul
    if decile == 1:
        return segment, surface
    return segment, noise if decile < 6 else hangul[:index] + noise[index] + hangul[index + 1 :]


def _assess_hint(
    text: str, segment: Segment, span_type: SpanType, surface: str, hangul: str, g2pk_syllables: list[str]
) -> tuple[Evidence, list[str]]:
    """Return the evidence that `surface` is pronounced `hangul`, and an explanation of each caveat."""
    syllables = extract_syllables(hangul)
    match_count = sum(first == second for first, second in zip(syllables, g2pk_syllables, strict=False))
    risks = {
        explanation: risk
        for pattern, following, risk, explanation in _AMBIGUITIES
        if re.fullmatch(pattern, surface) and re.match(following, text[segment.end : segment.end + 8])
    }
    words = map(verbalize_latin_word, re.findall("[A-Za-z][a-z]+", surface))
    is_guess = any(isinstance(word, GuessedText) for word in words)
    is_guess &= span_type != "amount" and segment.kind != "lexicon"
    evidence = Evidence(
        structure=is_pronounceable(hangul),
        offsets=text[segment.start : segment.end] == surface,
        script=syllables == hangul,
        reading=round(match_count / max(len(syllables), len(g2pk_syllables)), 3),
        ambiguity=max(risks.values(), default=0),
        invention=_GUESS_RISK if is_guess else _RARE_RISK * (span_type == "rare"),
    )
    caveats = {
        "guessed from the English spelling": is_guess,
        f"g2pk says {''.join(g2pk_syllables) or 'something else'}": evidence.reading < 1,
        "the hint is malformed": not evidence.is_well_formed,
    }
    return evidence, [*risks, *(caveat for caveat, applies in caveats.items() if applies)]


def _select_action(span_type: SpanType, evidence: Evidence) -> Action:
    if evidence.reliability < THRESHOLD:
        return "weaken" if evidence.is_well_formed else "drop"
    is_reliable = evidence.reliability >= _STRENGTHEN_THRESHOLD
    return "strengthen" if is_reliable and span_type in get_args(NonHangulType) else "keep"


def _build_sentence_guide(text: str, verbalized: list[Segment]) -> SentenceGuide:
    verbalized_offsets = {offset for segment in verbalized for offset in range(segment.start, segment.end)}
    matches = re.finditer(r"[,:;…~.?!-](?=\s+\S)", text)
    pauses = [match.start() for match in matches if match.start() not in verbalized_offsets]
    latin_count = len(re.findall("[A-Za-z]", text))
    latin_fraction = latin_count / max(1, latin_count + len(extract_syllables(text)))
    kinds = {segment.kind for segment in verbalized}
    mixed_index = ("acronym" in kinds) + 2 * ("english" in kinds)
    return SentenceGuide(
        normalisation="spelled-out" if verbalized else "as-written",
        pauses=pauses,
        phrases=[text[start + 1 : end + 1].strip() for start, end in pairwise([-1, *pauses, len(text)])],
        language="foreign" if latin_fraction > 0.5 else "korean",
        script="read-into-hangul" if re.search(r"[^\W\d_가-힣]", text) else "hangul-only",
        mixed_reading=("none", "letter-names", "korean-forms", "both")[mixed_index],
        foreign_risk=round(latin_fraction, 3),
    )
