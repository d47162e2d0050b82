"""The representation that the rules rewrite: syllables annotated with their morpheme and boundary."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

from saltlib.text.hangul import join_syllable


class Boundary(IntEnum):
    """The boundary before a syllable, from weakest to strongest."""

    NONE = 0  # inside a morpheme: 국|어
    SUFFIX = 1  # before a particle, an ending or a suffix: 옷|이
    COMPOUND = 2  # before a content morpheme in the same word: 겉|옷
    SPACE = 3  # between two words of one phrase: 옷 |입다
    PAUSE = 4  # at punctuation, or after a phrase-final word: 옷을 |입다


class Override(StrEnum):
    """A lexical exception at the boundary before a syllable. The values are the morpheme list's markers."""

    TENSE = "^"
    INSERT_N = "+"
    KEEP_N = "~"
    NEW_WORD = "|"
    PLAIN = "="
    LOANWORD_TENSE = "*"
    FIXED = "!"  # inside an entry of the user's lexicon, where no rule applies


@dataclass(slots=True)
class Syllable:
    """One syllable. Rules rewrite `onset`, `vowel` and `coda`; the other fields describe the spelling."""

    onset: str
    vowel: str
    coda: str
    spelling: str = ""
    position: int = -1  # in the normalized text
    morpheme: str = ""  # the morpheme, or member of a compound, that contains this syllable
    index: int = 0  # of this syllable within `morpheme`
    tag: str = ""  # the Sejong part-of-speech tag of the morpheme that contains the coda
    boundary: Boundary = Boundary.NONE
    override: Override | None = None
    is_from_lexicon: bool = False

    def __str__(self) -> str:
        return join_syllable(self.onset, self.vowel, self.coda) if self.onset else ""

    @property
    def is_morpheme_final(self) -> bool:
        return self.index == len(self.morpheme) - 1

    @property
    def is_stem(self) -> bool:
        """Whether the syllable is in a verb or adjective stem."""
        return self.tag in ("VV", "VA", "VX", "XSV", "XSA")

    @property
    def is_noun(self) -> bool:
        return self.tag in ("NNG", "NNP", "XR", "XSN", "XPN", "NNB", "NNBC", "NR", "NP", "UNKNOWN")

    @property
    def is_particle_or_ending(self) -> bool:
        return self.tag.startswith(("J", "E", "VCP"))
