"""The sound change rules (articles 5 to 30), defined in the order in which they apply.

Nearly all apply where a syllable's coda (`left.coda`) meets the next syllable's onset (`right.onset`).
The onset ㅇ is silent, so "before ㅇ" means before a vowel. The first example of each docstring is tested.
"""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import NamedTuple

from saltlib.text.g2p import conditions
from saltlib.text.g2p.syllables import Boundary, Override, Syllable
from saltlib.text.hangul import ONSETS, ORTHOGRAPHIC_CODAS, split_syllable

Rewrite = Callable[[Syllable, Syllable], None]

EMPTY = ""  # as an onset, a pause; as a coda, an open syllable
TENSED = dict(zip("ㄱㄷㅂㅅㅈ", "ㄲㄸㅃㅆㅉ", strict=True))
ASPIRATED = dict(zip("ㄱㄷㅂㅈ", "ㅋㅌㅍㅊ", strict=True))
NASAL = dict(zip("ㄱㄷㅂ", "ㅇㄴㅁ", strict=True))
# In liaison, the first consonant of a cluster remains and the second moves. A simple coda moves whole.
_CLUSTERS = "ㄳㄵㄶㄺㄻㄼㄽㄾㄿㅀㅄ"
_CLUSTER_FIRST = dict(zip(_CLUSTERS, "ㄱㄴㄴㄹㄹㄹㄹㄹㄹㄹㅂ", strict=True))
_CLUSTER_SECOND = dict(zip(_CLUSTERS, "ㅅㅈㅎㄱㅁㅂㅅㅌㅍㅎㅅ", strict=True))
_CODA_CLASSES = ("ㄱㄲㅋㄳㄺ", "ㄴㄵㄶ", "ㄷㅅㅆㅈㅊㅌㅎ", "ㄹㄼㄽㄾㅀ", "ㅁㄻ", "ㅂㅍㅄㄿ", "ㅇ")
NEUTRALIZED = {coda: codas[0] for codas in _CODA_CLASSES for coda in codas}


class SoundChange(StrEnum):
    """The phonological process that a rule implements. The values are written to result tables."""

    NASALIZATION = "nasalisation"
    LIAISON = "liaison"
    TENSING = "tensing"
    ASPIRATION = "aspiration"
    SILENT_H = "silent ㅎ"
    CODA_SIMPLIFICATION = "coda simplification"
    LATERALIZATION = "lateralisation"
    PALATALIZATION = "palatalisation"
    N_INSERTION = "ㄴ-insertion"
    OTHER = "other"


class Rule(NamedTuple):
    """A rule whose `rewrite` is called wherever one of `codas` meets one of `onsets`."""

    name: str
    article: int | None
    sound_change: SoundChange
    codas: frozenset[str]
    onsets: frozenset[str]
    rewrite: Rewrite


RULES: list[Rule] = []
# The first syllables of verb endings in ㄱ, ㄷ, ㅅ or ㅈ. Any other one continues the stem: 굶주리다, 옮기다.
_ENDING_INITIALS = frozenset(
    "거건걸것게겠고곤구군다단달담답대댔더던데도되든듯디사세소습자잔잖잘잡재쟀제죠지진질"
)


def register_rule(
    name: str,
    article: int | None,
    sound_change: SoundChange,
    codas: Iterable[str],
    onsets: Iterable[str] = (*ONSETS, EMPTY),
) -> Callable[[Rewrite], Rewrite]:
    """Return a decorator that appends its function to `RULES`."""

    def register(rewrite: Rewrite) -> Rewrite:
        RULES.append(Rule(name, article, sound_change, frozenset(codas), frozenset(onsets), rewrite))
        return rewrite

    return register


def tense_onset(syllable: Syllable) -> None:
    """Replace a plain onset with its tense counterpart."""
    syllable.onset = TENSED.get(syllable.onset, syllable.onset)


# These rules depend on the coda as it is spelled.


@register_rule("letter names", 16, SoundChange.OTHER, "ㄷㅈㅊㅋㅌㅍㅎ", "ㅇ")
def change_jamo_name_coda(left: Syllable, right: Syllable) -> None:
    """디귿이 [디그시], 키읔을 [키으글]"""
    if left.spelling in "귿읒읓읔읕읖읗" and right.boundary < Boundary.SPACE:
        left.coda = {"ㅋ": "ㄱ", "ㅍ": "ㅂ"}.get(left.coda, "ㅅ")


@register_rule("aspiration after ㅎ", 12, SoundChange.ASPIRATION, "ㅎㄶㅀ", "ㄱㄷㅈㅅ")
def aspirate_after_h(left: Syllable, right: Syllable) -> None:
    """놓고 [노코], 많지 [만치]. ㅅ has no aspirate, and is tensed: 닿소 [다쏘]."""
    if left.spelling != "읗" and not right.override:
        left.coda = _CLUSTER_FIRST.get(left.coda, EMPTY)
        right.onset = ASPIRATED.get(right.onset, "ㅆ")


@register_rule("ㅎ before ㄴ", 12, SoundChange.NASALIZATION, "ㅎㄶㅀ", "ㄴ")
def nasalize_h(left: Syllable, right: Syllable) -> None:
    """놓는 [논는], 않네 [안네]"""
    left.coda = _CLUSTER_FIRST.get(left.coda, "ㄴ")


@register_rule("silent ㅎ", 12, SoundChange.SILENT_H, "ㅎㄶㅀ", "ㅇ")
def delete_h(left: Syllable, right: Syllable) -> None:
    """놓아 [노아], 많아 [마나]"""
    if left.spelling != "읗":
        left.coda = _CLUSTER_FIRST.get(left.coda, EMPTY)


@register_rule("ㄴ-insertion", 29, SoundChange.N_INSERTION, ORTHOGRAPHIC_CODAS, "ㅇ")
def insert_n(left: Syllable, right: Syllable) -> None:
    """솜이불 [솜니불], 한여름 [한녀름]: before a word that begins with /i/ or /j/."""
    if right.vowel in "ㅣㅑㅕㅛㅠㅒㅖ" and conditions.has_n_insertion(left, right):
        right.onset = "ㄴ"


@register_rule("palatalisation", 17, SoundChange.PALATALIZATION, "ㄷㅌㄾ", "ㅇㅎ")
def palatalize(left: Syllable, right: Syllable) -> None:
    """굳이 [구지], 같이 [가치], 닫히다 [다치다]"""
    is_before_i = right.onset == "ㅇ" and right.vowel in "ㅣㅕ" and right.boundary <= Boundary.SUFFIX
    if is_before_i or (left.coda == "ㄷ" and conditions.is_suffix_hi(right)):
        right.onset = "ㅈ" if left.coda == "ㄷ" and right.onset == "ㅇ" else "ㅊ"
        left.coda = _CLUSTER_FIRST.get(left.coda, EMPTY)


@register_rule("aspiration before the suffix 히", 12, SoundChange.ASPIRATION, "ㄵㄺㄼㅈ", "ㅎ")
def aspirate_before_hi(left: Syllable, right: Syllable) -> None:
    """앉히다 [안치다], 밝히다 [발키다]. Before any other ㅎ the coda is simplified first: 닭하고 [다카고]."""
    if conditions.is_suffix_hi(right):
        right.onset = ASPIRATED[_CLUSTER_SECOND.get(left.coda, left.coda)]
        left.coda = _CLUSTER_FIRST.get(left.coda, EMPTY)


@register_rule("ㄺ of a stem before ㄱ", 11, SoundChange.CODA_SIMPLIFICATION, "ㄺ", "ㄱ")
def simplify_stem_lg(left: Syllable, right: Syllable) -> None:
    """맑게 [말께], but the noun 흙과 [흑꽈]"""
    if left.spelling not in "닭흙칡삵슭탉":
        left.coda = "ㄹ"
        right.onset = "ㄲ"


@register_rule("tensing after a stem in ㄴ or ㅁ", 24, SoundChange.TENSING, "ㄴㄵㅁㄻ", "ㄱㄷㅅㅈ")
def tense_after_nasal_stem(left: Syllable, right: Syllable) -> None:
    """신다 [신따], 앉고 [안꼬]. The passive and causative 기 is not an ending: 안기다 [안기다]."""
    # Only the stems of 신다 and 안다 end in ㄴ. Elsewhere it belongs to the ending: 만든다.
    is_stem_final = left.is_stem and left.is_morpheme_final and (left.coda != "ㄴ" or left.spelling in "신안")
    is_ending = is_stem_final and right.tag.startswith("E") and right.spelling not in "겨겼긴길김깁"
    is_unambiguous_stem = left.spelling in "앉얹닮젊굶옮곪" and right.spelling in _ENDING_INITIALS
    if right.boundary < Boundary.SPACE and not right.override and (is_ending or is_unambiguous_stem):
        tense_onset(right)


@register_rule("tensing after a stem in ㄼ or ㄾ", 25, SoundChange.TENSING, "ㄼㄾ", "ㄱㄷㅅㅈ")
def tense_after_liquid_stem(left: Syllable, right: Syllable) -> None:
    """넓게 [널께], 핥다 [할따]"""
    if left.spelling != "덟":
        tense_onset(right)


@register_rule("Sino-Korean tensing after ㄹ", 26, SoundChange.TENSING, "ㄹ", "ㄷㅅㅈ")
def tense_in_sino_korean(left: Syllable, right: Syllable) -> None:
    """갈등 [갈뜽], 결정 [결쩡]"""
    if not right.override and conditions.is_sino_korean_junction(left, right):
        tense_onset(right)


@register_rule("tensing after -(으)ㄹ", 27, SoundChange.TENSING, "ㄹ", "ㄱㄷㅂㅅㅈ")
def tense_after_prospective(left: Syllable, right: Syllable) -> None:
    """할 것을 [할 꺼슬], and inside endings that begin with -(으)ㄹ: 할수록 [할쑤록]."""
    is_modified = right.boundary < Boundary.SPACE or right.tag not in ("VV", "VA")  # usually a noun
    if left.tag.startswith("E") and is_modified and not right.override:
        tense_onset(right)


@register_rule("tensing in a compound", 28, SoundChange.TENSING, (*"ㄴㄹㅁㅇㄻㄼㅀ", EMPTY), "ㄱㄷㅂㅅㅈ")
def tense_in_compound(left: Syllable, right: Syllable) -> None:
    """문고리 [문꼬리]. It is not predictable from the spelling, so it comes from the morpheme list."""
    if right.override is Override.TENSE:
        tense_onset(right)


@register_rule("tensing after a numeral", None, SoundChange.TENSING, (*"ㄴㄹㅁㅇㄼ", EMPTY), "ㄱㄷㅂㅅㅈ")
def tense_after_numeral(left: Syllable, right: Syllable) -> None:
    """열 개 [열 깨], 여덟 시 [여덜 씨], 삼 점 오 [삼 쩜 오]. Common usage, which no article states."""
    if right.boundary < Boundary.COMPOUND or right.is_stem:
        return
    is_native_ten = left.morpheme in ("열", "스물") and left.tag in ("NR", "MM")
    is_decimal_point = right.morpheme == "점" and conditions.is_sino_numeral(left) and left.tag != "MM"
    if left.morpheme.endswith("여덟") or is_native_ten or is_decimal_point:
        tense_onset(right)


# A coda that moves to a suffix is not neutralized.


@register_rule("liaison", 13, SoundChange.LIAISON, "ㄱㄲㄴㄷㄹㅁㅂㅅㅆㅈㅊㅋㅌㅍ", "ㅇ")
def move_coda_to_suffix(left: Syllable, right: Syllable) -> None:
    """옷이 [오시], 밭에 [바테]"""
    if right.boundary <= Boundary.SUFFIX:
        right.onset = left.coda
        left.coda = EMPTY


@register_rule("liaison from a cluster", 14, SoundChange.LIAISON, "ㄳㄵㄺㄻㄼㄽㄾㄿㅄ", "ㅇ")
def move_cluster_to_suffix(left: Syllable, right: Syllable) -> None:
    """닭을 [달글]. The ㅅ of a cluster is tensed: 값을 [갑쓸]."""
    if right.boundary <= Boundary.SUFFIX:
        right.onset = _CLUSTER_SECOND[left.coda].replace("ㅅ", "ㅆ")
        left.coda = _CLUSTER_FIRST[left.coda]


# Every other coda is reduced to one of seven consonants.


@register_rule("cluster simplification", 10, SoundChange.CODA_SIMPLIFICATION, "ㄳㄵㄶㄼㄽㄾㅀㅄ")
def keep_first_of_cluster(left: Syllable, right: Syllable) -> None:
    """넋 [넉], 여덟 [여덜]. 밟다 and a few words with 넓 keep ㅂ instead."""
    is_exception = left.spelling == "밟" or (left.spelling == "넓" and right.spelling in tuple("죽둥적"))
    left.coda = "ㅂ" if is_exception else NEUTRALIZED[left.coda]


@register_rule("cluster simplification", 11, SoundChange.CODA_SIMPLIFICATION, "ㄺㄻㄿ")
def keep_second_of_cluster(left: Syllable, right: Syllable) -> None:
    """닭 [닥], 삶 [삼]"""
    left.coda = NEUTRALIZED[left.coda]


@register_rule("linking ㅅ (사이시옷)", 30, SoundChange.TENSING, "ㅅ", "ㄱㄷㅂㅅㅈㄴㅁ")
def assimilate_linking_s(left: Syllable, right: Syllable) -> None:
    """콧등 [콛뜽], 콧날 [콘날], 깻잎 [깬닙]"""
    if conditions.is_linking_s(left, right):
        left.coda = "ㄴ" if right.onset in "ㄴㅁ" else "ㄷ"
        tense_onset(right)


@register_rule("coda neutralisation", 9, SoundChange.CODA_SIMPLIFICATION, "ㄲㅋㅅㅆㅈㅊㅌㅍㅎ")
def neutralize_coda(left: Syllable, right: Syllable) -> None:
    """옷 [옫], 앞 [압]: only seven consonants can end a syllable (article 8)."""
    left.coda = NEUTRALIZED[left.coda]


# The neutralized coda and the next onset assimilate.


@register_rule("liaison before a content word", 15, SoundChange.LIAISON, "ㄱㄴㄷㄹㅁㅂ", "ㅇ")
def move_coda_to_word(left: Syllable, right: Syllable) -> None:
    """겉옷 [거돋]: the coda moves only after neutralization."""
    if right.boundary < Boundary.SPACE or conditions.has_liaison_across_space(left, right):
        right.onset = left.coda
        left.coda = EMPTY


@register_rule("aspiration before ㅎ", 12, SoundChange.ASPIRATION, "ㄱㄷㅂ", "ㅎ")
def aspirate_before_h(left: Syllable, right: Syllable) -> None:
    """각하 [가카], 옷 한 벌 [오 탄 벌]"""
    right.onset = ASPIRATED[left.coda]
    left.coda = EMPTY


@register_rule("tensing after a stop", 23, SoundChange.TENSING, "ㄱㄷㅂ", "ㄱㄷㅂㅅㅈ")
def tense_after_stop(left: Syllable, right: Syllable) -> None:
    """국밥 [국빱]"""
    tense_onset(right)


@register_rule("ㄹ becomes ㄴ", 19, SoundChange.NASALIZATION, "ㄱㄷㅁㅂㅇ", "ㄹ")
def nasalize_l(left: Syllable, right: Syllable) -> None:
    """담력 [담녁], 협력 [혐녁]"""
    right.onset = "ㄴ"


@register_rule("nasalisation", 18, SoundChange.NASALIZATION, "ㄱㄷㅂ", "ㄴㅁ")
def nasalize_stop(left: Syllable, right: Syllable) -> None:
    """국물 [궁물], 잡는 [잠는]"""
    left.coda = NASAL[left.coda]


@register_rule("ㄹ of a suffix after ㄴ", 20, SoundChange.NASALIZATION, "ㄴ", "ㄹ")
def nasalize_suffix_l(left: Syllable, right: Syllable) -> None:
    """생산량 [생산냥]"""
    if conditions.is_suffix_with_l(left, right):
        right.onset = "ㄴ"


@register_rule("lateralisation", 20, SoundChange.LATERALIZATION, "ㄴㄹ", "ㄴㄹ")
def lateralize(left: Syllable, right: Syllable) -> None:
    """난로 [날로], 칼날 [칼랄]"""
    if "ㄹ" in (left.coda, right.onset):
        left.coda = right.onset = "ㄹ"


def apply_vowel_rule(syllable: Syllable) -> str | None:
    """Apply a mandatory vowel change of article 5, and return its name, or None if neither applies.

    The optional changes (시계 [시게], 우리의 [우리에]) are not applied.
    """
    if syllable.vowel == "ㅕ" and syllable.onset in "ㅈㅉㅊ":
        syllable.vowel = "ㅓ"  # 가져 [가저]
        return "ㅕ after ㅈ, ㅉ or ㅊ"
    # The onset must be in the spelling: 무늬 [무니], but 협의 [혀븨].
    if syllable.vowel == "ㅢ" and split_syllable(syllable.spelling)[0] != "ㅇ":
        syllable.vowel = "ㅣ"
        return "ㅢ after a consonant"
    return None
