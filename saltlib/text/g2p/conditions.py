"""Morphological conditions of the rules. They are heuristics over the analyzer's output.

`benchmarks/across_spaces.py` measures the conditions between words on real speech.
"""

from saltlib.text.data import load_hanja_by_pronunciation, load_sections
from saltlib.text.g2p.analyzer import is_common_noun
from saltlib.text.g2p.syllables import Boundary, Override, Syllable
from saltlib.text.hangul import PRONOUNCED_CODAS

_WORDS = load_sections("conditions")
_SINO_DIGITS = frozenset("영공일이삼사오육칠팔구십백천만억")
# Pronunciations of rare Hanja only, which are far more often native or borrowed.
_MOSTLY_NATIVE_SYLLABLES = frozenset("글늘놀둘들볼얼올잘즐톨")
_SINO_PREFIXES = frozenset("몰불실일칠팔절활별열혈철탈출결월필멸밀질")
_SINO_COUNTERS = frozenset("단대도동등살세승시십자장절점조종주집달")
_SUFFIXES_WITH_L = frozenset("란량력령례로론료류록률릉")
_NATIVE_WORDS_WITH_I = tuple(_WORDS["native_words_with_i"].split())
_SHORT_WORDS_WITH_Y = frozenset("역약염용유율욕엿윷열옆육요옛양")
_SUFFIXES_WITH_Y = frozenset("역약염용유율욕열")
# First syllables of the suffixes that derive a verb or an adverb from a noun: 결정-짓다, 실수-하다.
_VERBALIZING_SUFFIXES = frozenset("짓지하해했한할함합되돼됐된될됨됩시받당스롭로없맞치케코히")
_NOUNS_ENDING_IN_S = frozenset("옷맛멋빗붓낫못뜻갓곳것짓엿잣첫헛풋덧옛셋넷릇섯앗웃벗젓삿뭇탓")
_ADVERBIAL_NOUNS = frozenset(_WORDS["adverbial_nouns"].split())
_NATIVE_TENS = ("열", "스물", "서른", "마흔", "쉰", "예순", "일흔", "여든", "아흔")


def is_sino_korean(word: str) -> bool:
    """Return whether `word` can be spelled in Hanja: 결정 can, and 골드 and 살짝 cannot."""
    hanja = load_hanja_by_pronunciation()
    return all(syllable in hanja and syllable not in _MOSTLY_NATIVE_SYLLABLES for syllable in word)


def is_sino_numeral(syllable: Syllable) -> bool:
    """Return whether `syllable` is in a Sino-Korean numeral."""
    return not syllable.is_stem and syllable.tag[:1] != "E" and _SINO_DIGITS.issuperset(syllable.morpheme)


def is_sino_korean_junction(left: Syllable, right: Syllable) -> bool:
    """Return whether both syllables are Hanja of one word: 결정, 기술-자 and 몰-상식, but not 기술-사업."""
    if right.boundary == Boundary.SPACE:
        return is_sino_numeral(left) and right.spelling in _SINO_COUNTERS and right.is_noun
    if right.boundary == Boundary.NONE:
        word = left.morpheme.removesuffix("히")
        is_reduplicated = right.spelling == left.spelling or word[:2] == word[2:]  # 허허실실, 동글동글
        is_candidate = (left.is_noun or left.tag in ("MAG", "MM")) and not word.endswith("다")
        is_sino = (is_candidate and is_sino_korean(word)) or _has_sino_noun_prefix(left)
        return is_sino and not is_reduplicated
    if right.boundary != Boundary.COMPOUND or not left.is_noun:
        return False
    is_affix = left.spelling in _SINO_PREFIXES if len(left.morpheme) == 1 else len(right.morpheme) == 1
    return is_affix and is_sino_korean(left.morpheme + right.morpheme)


def _has_sino_noun_prefix(first: Syllable) -> bool:
    """Return whether `first` starts an unsegmented word of mixed origin: 결정짓다, 결승골."""
    prefix = first.morpheme[:2]
    remainder = first.morpheme[2:]
    if first.index or not remainder or not (is_sino_korean(prefix) and is_common_noun(prefix)):
        return False
    return is_common_noun(remainder) if first.is_noun else remainder[0] in _VERBALIZING_SUFFIXES


def is_suffix_hi(syllable: Syllable) -> bool:
    """Return whether `syllable` is the passive or causative 히, alone or fused: 닫히다, 닫혀, 닫힌."""
    return syllable.spelling in "히힌힐힘힙혀혔" and syllable.boundary < Boundary.SPACE


def is_final_suffix(syllable: Syllable) -> bool:
    """Return whether `syllable` ends an unsegmented noun and follows a word: 산업-용, but not 부-작용."""
    is_noun_final = syllable.index > 1 and syllable.is_morpheme_final and syllable.is_noun
    return is_noun_final and is_common_noun(syllable.morpheme[:-1])


def is_suffix_with_l(left: Syllable, right: Syllable) -> bool:
    """Return whether ㄹ begins a morpheme after a whole word: 생산-량, but not 난로 or 대-혼란."""
    if right.override:
        return right.override is Override.KEEP_N
    if right.boundary == Boundary.NONE:
        is_suffix = is_final_suffix(right) or not is_common_noun(right.morpheme[-2:])
        return left.index > 0 and right.is_morpheme_final and right.spelling in _SUFFIXES_WITH_L and is_suffix
    if len(right.morpheme) == 1 and right.boundary < Boundary.SPACE:
        is_word_initial = left.boundary >= Boundary.SPACE  # otherwise it may be a suffix itself: 특허-권-료
        return not is_word_initial and right.spelling in _SUFFIXES_WITH_L
    return right.boundary == Boundary.SPACE or left.index > 0


def is_linking_s(left: Syllable, right: Syllable) -> bool:
    """Return whether a coda ㅅ links two nouns (코 + ㅅ + 등) and is not part of the first (옷 + 감)."""
    is_noun_compound = right.boundary == Boundary.COMPOUND and left.tag == right.tag == "NNG"
    return is_noun_compound and (left.spelling not in _NOUNS_ENDING_IN_S or left.morpheme == "나뭇")


def has_n_insertion(left: Syllable, right: Syllable) -> bool:
    """Return whether ㄴ is inserted before `right`, which begins with /i/ or /j/."""
    if right.boundary == Boundary.SPACE:
        return _has_n_insertion_across_space(left, right)
    if right.override:
        return right.override is Override.INSERT_N
    if right.boundary == Boundary.NONE:
        is_suffix = right.spelling in _SUFFIXES_WITH_Y and is_final_suffix(right)
        return is_suffix and not is_common_noun(right.morpheme[-2:])
    if right.boundary == Boundary.SUFFIX:
        # The polite 요 is a particle, but is pronounced like a word: 그럼요, 정말요.
        is_polite = right.spelling == "요" and right.is_particle_or_ending and right.is_morpheme_final
        return is_polite and left.coda in "ㄴㄹㅁ"
    word = right.morpheme[right.index :]
    if right.vowel == "ㅣ":
        if _is_native_il(right):
            is_modified = left.tag in ("ETM", "MM") or left.spelling == "잘"
            is_modified |= left.coda not in PRONOUNCED_CODAS and left.spelling != "몇"  # a native noun: 흙일
            return is_modified and not is_sino_numeral(left)
        return _is_native_with_i(right) or (word == "이" and left.coda == "ㅅ")
    if len(word) == 1:
        return word in _SHORT_WORDS_WITH_Y or right.is_stem
    is_given_name = right.tag == "NNP" and left.index == 0 and left.boundary > Boundary.COMPOUND
    return word != "요일" and not is_given_name


def _has_n_insertion_across_space(left: Syllable, right: Syllable) -> bool:
    """Return whether ㄴ is inserted between two words: 할 일 and 가족 여행, but not 유명한 요리사."""
    word = right.morpheme
    has_glide = right.vowel != "ㅣ"
    if _is_numeral(left):
        return word.startswith("일곱") or (has_glide and word != "영" and not right.is_stem)
    if right.is_stem:
        is_bound = left.spelling in "잘못꼭덜" or (left.is_noun and word == "입")  # 책 읽다 takes no ㄴ
        return is_bound and _is_monosyllabic(left) and (has_glide or _is_native_with_i(right))
    if _is_native_il(right):
        return left.tag in ("ETM", "MM") and left.spelling != "몇"
    if word in ("옆", "약", "엿", "욕", "윷", "잎", "입"):
        return right.tag == "NNG" and (left.tag in ("ETM", "MM") or left.is_noun)
    if left.spelling in "첫몇옛" and left.tag == "MM":
        return has_glide
    is_compound = left.tag == right.tag == "NNG" and left.morpheme not in _ADVERBIAL_NOUNS
    return has_glide and is_compound and not left.morpheme.endswith("적") and not _is_numeral(right)


def has_liaison_across_space(left: Syllable, right: Syllable) -> bool:
    """Return whether the coda of `left` moves to the next word. A stop always does: 옷 안 [오 단]."""
    if left.coda in "ㄱㄷㅂ" or _is_numeral(left) or (left.tag == "MAG" and _is_monosyllabic(left)):
        return True
    return left.is_noun and left.coda != "ㄹ" and right.vowel not in "ㅑㅕㅛㅠㅒㅖ"


def is_enclitic(left: Syllable, right: Syllable) -> bool:
    """Return whether `right` starts an unaccented word, whose first stop is voiced: 한 번, 안 가."""
    if right.boundary != Boundary.SPACE:
        return False
    is_short_modifier = left.tag in ("MAG", "MM") and _is_monosyllabic(left)
    return right.tag in ("NNB", "NNBC") or is_short_modifier or _is_numeral(left)


def _is_native_il(syllable: Syllable) -> bool:
    """Return whether `syllable` is 일 "work" (할 일), and not the numeral or the counter of days."""
    word = syllable.morpheme[syllable.index :]
    return (word == "일" or word.startswith(("일하", "일해", "일했"))) and syllable.tag != "NR"


def _is_native_with_i(syllable: Syllable) -> bool:
    word = syllable.morpheme[syllable.index :]
    if word.startswith(_NATIVE_WORDS_WITH_I) or word in ("입", "입히"):
        return True
    return syllable.is_stem and word[:2] in ("이기", "이겨", "이겼", "이길")


def _is_monosyllabic(word_final: Syllable) -> bool:
    return word_final.boundary >= Boundary.SPACE


def _is_numeral(syllable: Syllable) -> bool:
    # The analyzer often tags a numeral as a noun, but rarely tags another word as a numeral.
    if syllable.tag == "NR" or (syllable.morpheme in _NATIVE_TENS and syllable.tag == "MM"):
        return True
    is_digit = len(syllable.morpheme) == 1 and is_sino_numeral(syllable)
    return is_digit and syllable.tag[:1] not in "JV" and syllable.tag != "NNG"
