"""The schema of a reading guide, and its JSON Lines file. Offsets count characters of the NFC text."""

import json
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt

from saltlib.errors import SaltError
from saltlib.files import write_atomically
from saltlib.settings import Settings
from saltlib.sheets import read_table_text
from saltlib.text.hangul import PRONOUNCED_CODAS, is_syllable, split_syllable

Score = Annotated[float, Field(ge=0, le=1)]
NonHangulType = Literal["number", "date", "time", "amount", "abbreviation", "foreign-word", "mixed-script"]
SpanType = Literal[NonHangulType, "proper-noun", "loanword", "rare", "sound-change"]
Action = Literal["strengthen", "keep", "weaken", "drop"]
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
THRESHOLD = 0.5  # τ, the minimum reliability of a trusted span
MAX_HINT_SYLLABLES = 500


class Evidence(Settings):
    structure: bool  # the pronunciation is not empty, and each syllable is pronounceable
    offsets: bool  # the surface is at the span's offsets
    script: bool  # the pronunciation is all Hangul
    reading: Score  # the fraction of its syllables on which the second G2P engine agrees
    ambiguity: Score  # the risk that the surface has another pronunciation
    invention: Score  # the risk that the pronunciation is a guess

    @property
    def is_well_formed(self) -> bool:
        return self.structure and self.offsets and self.script

    @property
    def reliability(self) -> float:
        agreement = 0.3 + 0.7 * self.reading  # never 0, since the second engine also makes errors
        return round(self.is_well_formed * agreement * (1 - self.ambiguity) * (1 - self.invention), 3)


class GuideSpan(Settings):
    surface: str
    start: NonNegativeInt
    end: NonNegativeInt
    type: Annotated[SpanType, AnyCase]
    hint: str = ""
    normalised: str = ""  # the normalized text: 삼백
    hangul: str  # the pronunciation, which is the model's input: 삼뱅, before 명
    phonemes: list[str] | None = None
    syllable_starts: list[NonNegativeInt] | None = None  # offsets into `phonemes`
    explanation: str = ""
    action: Annotated[Action, AnyCase]
    reliability: Score
    evidence: Evidence | None = None


class SentenceGuide(Settings):
    normalisation: Annotated[Literal["as-written", "spelled-out"], AnyCase]
    pauses: list[NonNegativeInt]  # offsets of the punctuation to pause at
    phrases: list[str] = Field(default_factory=list)  # the text between the pauses
    language: Annotated[Literal["korean", "foreign"], AnyCase]  # of most of the letters
    script: Annotated[Literal["hangul-only", "read-into-hangul"], AnyCase]
    mixed_reading: Annotated[Literal["none", "letter-names", "korean-forms", "both"], AnyCase]
    foreign_risk: Score  # the fraction of the letters that are Latin


class Guide(Settings):
    format: Literal[1] = 1
    text: str
    sentence: SentenceGuide
    spans: list[GuideSpan]


def extract_syllables(text: str) -> str:
    """Return the Hangul syllables of `text`."""
    return "".join(filter(is_syllable, text))


def is_pronounceable(hangul: str) -> bool:
    """Return whether `hangul` has syllables, and all their codas occur in pronunciations."""
    codas = {split_syllable(syllable)[2] for syllable in extract_syllables(hangul)}
    return bool(codas) and codas <= {"", *PRONOUNCED_CODAS}


def derive_phoneme_fields(hangul: str) -> dict[str, Any]:
    """Return the `phonemes` and `syllable_starts` of a span with the pronunciation `hangul`."""
    jamo = ["".join(split_syllable(syllable)) for syllable in extract_syllables(hangul)]
    starts = list(accumulate(map(len, jamo), initial=0))[:-1]
    return {"phonemes": list("".join(jamo)), "syllable_starts": starts}


def write_guides(path: Path, guides: Iterable[Guide]) -> None:
    """Write each distinct guide as one line. An existing file is never replaced."""
    if path.exists():
        raise SaltError(f"{path} exists, and may hold your corrections; delete it or choose another name")
    with write_atomically(path) as temporary_path:
        lines = dict.fromkeys(guide.model_dump_json() + "\n" for guide in guides)
        temporary_path.write_text("".join(lines), "utf-8")


def read_guides(path: Path) -> dict[str, Guide]:
    """Return the validated guides of a file, keyed by their text."""
    if not path.is_file():
        raise SaltError(f"there is no file of guides at {path}")
    guides: dict[str, Guide] = {}
    for line_number, line in enumerate(read_table_text(path).split("\n"), 1):
        if line.strip():
            try:
                guide = _parse_guide(line)
                if guides.setdefault(guide.text, guide) != guide:
                    raise SaltError("text: an earlier line has a different guide to the same sentence")
            except SaltError as error:
                raise SaltError(f"{path}, line {line_number}: {error}") from None
    if not guides:
        raise SaltError(f"{path} contains no guide")
    return guides


def _parse_guide(line: str) -> Guide:
    try:
        values = json.loads(line)
    except json.JSONDecodeError as error:
        raise SaltError(f"not JSON at column {error.colno}: {error.msg}") from None
    if not isinstance(values, dict):
        raise SaltError("a guide is a JSON object, with text, sentence and spans")
    guide = Guide.from_dict(values)
    for issue in _find_issues(guide):
        raise SaltError(f"in the guide, {issue}")
    return guide


def _find_issues(guide: Guide) -> Iterator[str]:
    """Yield the inconsistencies between fields. Dropped spans are unused, and so are not validated."""
    if any(pause >= len(guide.text) for pause in guide.sentence.pauses):
        yield f"sentence.pauses: {max(guide.sentence.pauses)} is past the end of the text"
    previous_end = 0
    for index, span in enumerate(guide.spans):
        if span.action == "drop":
            continue
        surface = guide.text[span.start : span.end]
        if not span.surface or span.end > len(guide.text) or surface != span.surface:
            yield f"spans.{index}.surface: from start to end, the text is {surface!r}"
        if span.start < previous_end:
            yield f"spans.{index}.start: {span.start} is before the previous span's end, {previous_end}"
        previous_end = span.end
        is_hangul = extract_syllables(span.hangul) == span.hangul.replace(" ", "")
        if not (is_hangul and is_pronounceable(span.hangul)):
            yield f"spans.{index}.hangul: {span.hangul!r} is not a pronunciation in Hangul, such as 궁물"
        if len(span.hangul) > MAX_HINT_SYLLABLES:
            yield f"spans.{index}.hangul: it is over the limit of {MAX_HINT_SYLLABLES} syllables"
        for field, expected in derive_phoneme_fields(span.hangul).items():
            if getattr(span, field) not in (None, expected):
                yield f"spans.{index}.{field}: it does not match hangul; correct it, or delete the field"
