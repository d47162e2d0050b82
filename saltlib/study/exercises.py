"""Answer checking for the notebooks' exercises."""

import math
import re
import unicodedata
from numbers import Real

from saltlib.text.hangul import to_compatibility_jamo
from saltlib.text.scheme_rules import TAG_CHARACTERS

REQUIRED_SENTENCE_COUNT = 200  # the answer to an exercise, so it is not in the notebook


def check(answer: object, expected: object, hint: str) -> None:
    """Print whether `answer` matches `expected`: a number within 1%, or text in its jamo and tags."""
    if answer is None:
        print("Not answered yet: replace None, and run the cell again.")
    elif _is_correct(answer, expected):
        print("Right!")
    else:
        print(f"Not quite. {hint}")


def _is_correct(answer: object, expected: object) -> bool:
    if isinstance(expected, Real):
        try:
            return math.isclose(float(str(answer)), expected, rel_tol=0.01)
        except ValueError:
            return False
    return parse_answer_tokens(answer) == parse_answer_tokens(expected)


def parse_answer_tokens(answer: object) -> list[str]:
    """Return each jamo or syllable of `answer` with its tag, ignoring delimiters: ㄴᶜ and ㄴ+c give ㄴc."""
    text = "".join(
        unicodedata.normalize("NFKC", character) if character in TAG_CHARACTERS else character.lower()
        for character in to_compatibility_jamo(unicodedata.normalize("NFC", str(answer)))
    )
    return re.findall(r"[ㄱ-ㅣ가-힣][a-z]*|.", re.sub(r"[\W_]", "", text))
