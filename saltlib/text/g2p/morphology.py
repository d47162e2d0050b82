"""Annotating syllables with the analyzer's morphemes, corrections of its errors, and lexical exceptions.

The exceptions, which the rules cannot predict, are in `data/morphemes.txt` and `data/loanwords.txt`.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from saltlib.text.data import load_word_list
from saltlib.text.g2p.analyzer import analyze_morphemes, is_common_noun, is_predicate_initial, lookup_noun
from saltlib.text.g2p.conditions import is_final_suffix, is_sino_korean
from saltlib.text.g2p.syllables import Boundary, Override, Syllable
from saltlib.text.hangul import PRONOUNCED_CODAS, split_syllable

# The analyzer rejects very long input, so text is split at punctuation, or else at a space.
_CHUNK = re.compile(r".{1,400}$|.{1,400}[.?!,]|.{1,400} |.{1,400}")
_QUOTES = re.compile("['\"]")
_BOUND_TAGS = ("J", "E", "VCP", "XSV", "XSA")
_CONTENT_TAGS = ("NNG", "NNP", "XPN", "MAG", "MM")
_NOUN_TAGS = ("NNG", "NNP", "XSN", "NNB")
_BOUND_MORPHEMES = {*"이은을에의음어아인임", "으로", "에서", "이다", "이라", "이나", "이야", "이랑", "이면"}
# First syllables of vowel-initial suffixes. Any other one after a coda such as ㅅ begins a word: 맛|없다.
_SUFFIX_SYLLABLES = frozenset("이인일임입여였예어었엄엉아았애앤앨앴앱앰으은을음읍에엔엘의우운울움웅오")
_MONOSYLLABIC_PARTICLES = frozenset("의이가은는을를에와과도로만")
_NOUN_SUFFIXES = frozenset("료량력론법권증적")

_DIGIT = "[영일이삼사오육칠팔구십백천]"
_COUNTER = (
    "년|월|일(?!어)|분|초|주(?:일|년|간|\\b)|개월|위|등\\b|층|번|원|퍼센트|킬로|미터|인분|학년|학기|교시|호선"
    "|연[대패승속]|유로|억|인치"
)
_AFTER_PROSPECTIVE = "거(?:야|예요|에요|라|니까|지|다|죠|고|면)|겁니|수 ?(?:[가도는] )?[있없]"
_AFTER_MODIFIER = (
    "[것거겁건걸게수줄적데바듯곳집돈길]|지경|정도|사람|생각|계획|시간|기회|방법|가능성|자리|준비|자신"
)
_ANALYZER_ERRORS = re.compile(
    # A verb and its ending, tagged as a noun. 신고 and 참고 are common nouns, except after an object.
    "(?P<verb>(?:(?<=[을를] )[신참]|\\b[안감담삼품심])(?=고\\b(?! ?[하했해할한합])))"
    # The promissive -ㄹ게요 and -ㄹ 거야, tagged as a stem that ends in ㄹ.
    f"|(?P<prospective>[가-힣](?=게요| ?(?:{_AFTER_PROSPECTIVE})))"
    # A numeral, tagged as 일 "work" or 이 "this": 지난 일 년, 이 점 오.
    f"|(?P<numeral>(?:\\b|(?<=[십백천]))[일삼육칠팔십백천만](?= (?:{_COUNTER}))"
    f"|{_DIGIT}(?= 점 {_DIGIT}+\\b|점[영일삼사오육칠팔구]))"
    # A stem in ㄹ (날지 못한다), or a short noun or pronoun (딸 자랑, 널 사랑해), tagged as a verb with -ㄹ.
    f"|(?P<no_ending>[가-힣](?=지[는도를]? ?(?:못|않|마[라세십요]|마\\b|말[고아자라게]))"
    f"|\\b[날널절뭘길딸말물술달돌불열별발팔줄알걸글](?= (?!{_AFTER_MODIFIER})))"
    # The passive or causative 기, tagged as the nominalizing ending: 남기고, 담기면.
    "|(?P<causative>(?<=[남담감안숨넘잠삼])기(?=[다고면며지자게려러세시겠니던기더]))"
    "|(?P<final_do>(?<=[가-힣])도\\b)"
)
# Words in which a final 도 after ㄹ is Sino-Korean. Most are also a noun and its particle: 철도 없다.
_SINO_FINAL_DO = re.compile(
    "(?:밀|[충성확]실|노출|발달|[속고시하]철|본열|좀절|수절|량절|구별|선팔|국팔)도$|^[절철별열팔]도$"
)

# Prefixes and modifiers cause no tensing: 잔소리, 맨바닥, 큰집.
_PREFIXES = frozenset("생군맨민한왕참잔큰빈찬흰선된딴순중단반온")
# The right contexts in which 가 is the suffix "price" (價) and 과 the suffix "department" (科).
_SUFFIX_CONTEXTS = {
    "가": re.compile(
        "(?:[가는를의에와로도]|보다)(?![가-힣])"
        "| (?:(?:상승|하락|인상|인하|대비|기준|경신|상한제|책정|할인|폭등|폭락"
        "|급등|급락|이하|이상|수준|보장|비교|검색)"
        "(?![하했한할해되됐된될돼])|[일이삼사오육칠팔구십백천만억 ]+원)"
    ),
    "과": re.compile(
        "(?:[를에로가]|에서)(?![가-힣])"
        "| (?:의사|전문의|교수|병원|의원|병동|진료|치료|상담|수술|검진|학생|출신|졸업|전공|과장|원장|약)"
    ),
}
_TRAILING_NUMERAL = re.compile(
    "\\b(?:[일이삼사오육칠팔구십백천만]+|열?[한두세네]|열|몇|스무|[다여]섯|일곱|여덟|아홉) $"
)
_COMITATIVE_CONTEXT = re.compile(
    " (?:같|다[르른를름]|달[라랐리]|함께|비교|비슷|마찬가지|더불어|관련|밖|후[가-힣]?\\b)"
)
_SUBJECT_CONTEXT = re.compile(" (?:[되돼됐된될]|아[니닌닙]|좋|끊)")
_OVERRIDE_BOUNDARIES = {Override.NEW_WORD: Boundary.COMPOUND, Override.PLAIN: Boundary.NONE}


def parse_syllables(text: str) -> list[Syllable]:
    """Return the annotated syllables of normalized `text`. Quotation marks create no boundary."""
    syllables: list[Syllable] = []
    position = 0
    for morpheme, tag, coda_tags in _iter_morphemes(text):
        for index, character in enumerate(morpheme):
            position = text.index(character, position)
            if character >= "가":  # all punctuation precedes Hangul in Unicode
                coda_tag = coda_tags[index] if coda_tags else tag
                right = Syllable(*split_syllable(character), character, position, morpheme, index, coda_tag)
                right.boundary = _classify_boundary(text, syllables[-1] if syllables else None, right, tag)
                syllables.append(right)
            position += 1
    _correct_tags(text, syllables)
    return syllables


def _iter_morphemes(text: str) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each morpheme, its first tag and, for a fused form, the tag of each syllable's coda."""
    for chunk in _CHUNK.findall(_QUOTES.sub("", text)):
        for surface, features in _merge_split_nouns(chunk, _analyze_as_sentence(chunk)):
            tag, *_, entry_type, first_tag, _, expression = features.split(",")
            if expression == "*":
                yield surface, tag.partition("+")[0], []
                continue
            parts = [part.split("/")[:2] for part in expression.split("+")]
            if entry_type == "Inflect":
                yield surface, first_tag, _assign_coda_tags(surface, parts)
            elif "".join(member for member, _ in parts) == surface:
                for member, member_tag in parts:
                    yield member, tag if entry_type == "Compound" else member_tag, []
            else:
                yield surface, tag.partition("+")[0], []


def _analyze_as_sentence(chunk: str) -> list[list[str]]:
    # The analyzer was trained on sentences, and missegments a last word without punctuation: 인 + 권의.
    if chunk[-1] >= "가":
        morphemes = analyze_morphemes(f"{chunk}.")
        if morphemes[-1][0] == ".":
            return morphemes[:-1]
    return analyze_morphemes(chunk)


def _merge_split_nouns(text: str, morphemes: list[list[str]]) -> list[list[str]]:
    """Merge each Sino-Korean noun that was split after its first syllable: 전 + 율, 통 + 신료."""
    merged: list[list[str]] = []
    end = 0
    for surface, features in morphemes:
        start = text.index(surface, end)
        is_adjacent = start == end > 0
        is_second_syllable = is_adjacent and text[start - 2 : start - 1] < "가" and len(merged[-1][0]) == 1
        end = start + len(surface)
        if is_second_syllable and features.startswith(_NOUN_TAGS) and merged[-1][1].startswith(_CONTENT_TAGS):
            noun = merged[-1][0] + surface[0]
            suffix = surface[1:]
            is_valid_suffix = not suffix or suffix in _MONOSYLLABIC_PARTICLES or suffix in _NOUN_SUFFIXES
            if is_valid_suffix and is_sino_korean(noun) and is_common_noun(noun):
                merged[-1] = [noun, lookup_noun(noun)]
                if suffix:
                    suffix_tag = "JX" if suffix in _MONOSYLLABIC_PARTICLES else "XSN"
                    merged.append([suffix, f"{suffix_tag},*,*,*,*,*,*,*"])
                continue
        merged.append([surface, features])
    return merged


def _assign_coda_tags(surface: str, parts: list[list[str]]) -> list[str]:
    """Return each coda's tag. In 할수록 (하 + ㄹ수록) the ending has every coda; in 남길 only the last."""
    stem, stem_tag = parts[0]
    ending_tag = parts[-1][1]
    stem_length = len(stem) if surface.startswith(stem) else len(stem) - 1
    return [stem_tag if index < stem_length else ending_tag for index in range(len(surface))]


def _classify_boundary(text: str, left: Syllable | None, right: Syllable, tag: str) -> Boundary:
    if left is None:
        return Boundary.PAUSE
    separator = text[left.position + 1 : right.position].strip("'\"")
    if separator and left.tag == "ETM" and right.onset == "ㄹ" and left.coda != "ㄹ":
        return Boundary.PAUSE  # only loanwords begin with ㄹ, and they keep it: 맛있는 라면
    if separator:
        return Boundary.SPACE if separator == " " and not _is_phrase_final(left) else Boundary.PAUSE
    if right.index:
        return Boundary.COMPOUND if _is_unsegmented_compound(left, right) else Boundary.NONE
    is_bound = tag.startswith(_BOUND_TAGS) or right.morpheme in _BOUND_MORPHEMES
    if is_bound or ((left.is_stem or left.coda == "ㅆ") and right.spelling in _SUFFIX_SYLLABLES):
        return Boundary.SUFFIX
    return Boundary.COMPOUND


def _is_phrase_final(word_final: Syllable) -> bool:
    """Return whether a word ends in a particle or verb ending, or is a polysyllabic adverb."""
    if word_final.tag in ("MAG", "MAJ", "IC"):
        return word_final.index > 0 and word_final.spelling != "못"
    return word_final.is_particle_or_ending and word_final.tag not in ("ETM", "ETN")


def _is_unsegmented_compound(left: Syllable, right: Syllable) -> bool:
    # No simple word has a coda such as ㅅ before a vowel, so a suffix or a second word starts there.
    if right.onset != "ㅇ" or left.coda in PRONOUNCED_CODAS or right.is_particle_or_ending:
        return False
    if left.coda == "ㅅ" and (left.is_noun or left.spelling in "헛첫짓덧엿빗옛뭇"):
        return right.spelling not in "이음은을으에의" and (left.is_noun or right.spelling not in "어었")
    is_verb_oda = right.spelling in "오올" and left.coda not in "ㅎㄶㅀㅆ"
    return is_verb_oda or right.spelling not in _SUFFIX_SYLLABLES


def _correct_tags(text: str, syllables: list[Syllable]) -> None:
    errors = {match.start(): match.lastgroup for match in _ANALYZER_ERRORS.finditer(text)}
    for index, syllable in enumerate(syllables if errors else ()):
        error = errors.get(syllable.position)
        if error == "verb":
            _set_morpheme(syllable, syllable.spelling, "VV")
            syllables[index + 1].tag = "EC"
            syllables[index + 1].boundary = Boundary.SUFFIX
        elif error == "prospective" and syllable.coda == "ㄹ" and _is_possible_verb(text, syllable):
            syllable.tag = "ETM"
            syllables[index + 1].boundary = min(syllables[index + 1].boundary, Boundary.SPACE)
        elif error == "numeral":
            _set_morpheme(syllable, syllable.spelling, "NR")
            syllables[index + 1].boundary = min(syllables[index + 1].boundary, Boundary.SPACE)
        elif error == "no_ending" and syllable.coda == "ㄹ" and syllable.tag.startswith("E"):
            syllable.tag = "NNG" if text[syllable.position + 1] == " " else "VV"
        elif error == "causative" and syllable.tag.startswith("E"):
            syllable.tag = "VV"
        elif error == "final_do" and syllables[index - 1].coda == "ㄹ":
            _disambiguate_final_do(text, syllables[index - 1], syllable)


def _set_morpheme(syllable: Syllable, morpheme: str, tag: str, index: int = 0) -> None:
    syllable.morpheme = morpheme
    syllable.tag = tag
    syllable.index = index


def _is_possible_verb(text: str, syllable: Syllable) -> bool:
    """Return False for the noun in 딸 거야 ("it is my daughter's") and for the 별 of 별수 없다."""
    if text.startswith(("게요", " 수", "수", "겁니", " 겁니"), syllable.position + 1):
        return syllable.spelling != "별"
    return text[syllable.position + 1] == " " and not syllable.is_noun


def _disambiguate_final_do(text: str, left: Syllable, right: Syllable) -> None:
    """Tag a word-final 도 as Sino-Korean (절도 혐의, 정밀도) or as the particle (일도, 기술도)."""
    word = re.split("[^가-힣]", text[max(0, right.position - 8) : right.position + 1])[-1]
    right_context = text[right.position + 1 : right.position + 12]
    is_sino = _SINO_FINAL_DO.search(word) is not None and word != "비밀도"
    if is_sino and not word.endswith("밀도") and right_context.startswith(" "):
        is_sino = not is_predicate_initial(right_context[1:]) or (word + right_context[:2] == "절도 있")
    if is_sino:
        _set_morpheme(left, word[-2:], "NNG")
        _set_morpheme(right, word[-2:], "NNG", index=1)
        right.boundary = Boundary.NONE
    elif right_context.startswith(" ") and (len(word) == 2 or is_common_noun(word[:-1])):
        _set_morpheme(right, "도", "JX")
        right.boundary = Boundary.SUFFIX


class _MorphemeList(NamedTuple):
    words: dict[str, list[tuple[str, dict[int, Override]]]]  # indexed by their first two syllables
    tensed_members: frozenset[str]  # tensed as the last member of a compound
    tensed_suffixes: frozenset[str]


@cache
def _load_morpheme_list() -> _MorphemeList:
    entries = [word.replace(Override.TENSE, Override.LOANWORD_TENSE) for word in load_word_list("loanwords")]
    entries = [*load_word_list("morphemes"), *entries]
    words: dict[str, list[tuple[str, dict[int, Override]]]] = {}
    for entry in sorted(entries, key=len):
        if not entry.startswith(("-^", "*^")):
            markers, syllables = zip(*re.findall("([^가-힣]?)([가-힣])", entry), strict=True)
            word = "".join(syllables)
            overrides = {index: Override(marker) for index, marker in enumerate(markers) if marker}
            words.setdefault(word[:2], []).append((word, overrides))
    members = frozenset(entry[2:] for entry in entries if entry.startswith("-^"))
    suffixes = frozenset(entry[2:] for entry in entries if entry.startswith("*^"))
    return _MorphemeList(words, members, suffixes)


def apply_morpheme_list(text: str, syllables: list[Syllable]) -> None:
    """Set `override` on the `syllables` of every listed word in `text`. A longer word takes precedence."""
    morpheme_list = _load_morpheme_list()
    for left, right in pairwise(syllables):
        if right.boundary <= Boundary.COMPOUND and _is_tensed_member(left, right, morpheme_list):
            right.override = Override.TENSE
    matches = [
        (len(word), start, overrides)
        for start, first in enumerate(syllables)
        for word, overrides in morpheme_list.words.get(text[first.position : first.position + 2], ())
        if text.startswith(word, first.position)
        and _is_valid_match(text, syllables[start : start + len(word)], overrides)
    ]
    for _, start, overrides in sorted(matches, key=lambda match: match[0]):
        for offset, override in overrides.items():
            syllable = syllables[start + offset]
            syllable.override = override
            syllable.boundary = _OVERRIDE_BOUNDARIES.get(override, syllable.boundary)


def _is_tensed_member(left: Syllable, right: Syllable, morpheme_list: _MorphemeList) -> bool:
    if right.tag not in ("NNG", "NNP", "XSN", "NNB", "NNBC"):
        return False
    if not (left.is_noun or left.tag == "ETN") or left.tag in ("NR", "NP"):
        return False
    member = right.morpheme[right.index :]
    if right.index and right.tag == "NNP" and member not in ("병", "증", "법", "죄"):  # 성 and 권 end names
        return False
    if member in morpheme_list.tensed_members:
        # Where the analyzer found no boundary, a short word may end this way by accident: 웅덩이.
        has_boundary = right.index == 0 or (right.index > 1 and len(member) > 1)
        return bool(left.coda) and has_boundary and left.morpheme not in _PREFIXES
    is_suffix = member in morpheme_list.tensed_suffixes
    return is_suffix and (is_final_suffix(right) if right.index else left.index > 0)


def _is_valid_match(text: str, word: list[Syllable], overrides: dict[int, Override]) -> bool:
    first = word[0]
    last = word[-1]
    if Override.LOANWORD_TENSE in overrides.values():  # whole words only: 레이스, but not 레이스턴
        return first.index == 0 and (last.is_morpheme_final or last.is_stem) and not first.is_stem
    if overrides.get(len(word) - 1) is not Override.TENSE:
        return is_lexical_unit(word)
    if last.spelling in _SUFFIX_CONTEXTS and first.index == 0 and last.is_morpheme_final:
        is_word = first.boundary > Boundary.COMPOUND or is_lexical_unit(word)
        return is_word and not _has_final_particle(text, word)
    is_next_word = last.index == 0 and not last.is_morpheme_final  # 판매|가격, 시간|대로
    return is_lexical_unit(word) and not is_next_word


def _has_final_particle(text: str, word: list[Syllable]) -> bool:
    """Return whether a final 가 or 과 is the particle (소비자가 샀다), not the suffix (소비자가 인상)."""
    previous, last = word[-2:]
    right_context = text[last.position + 1 : last.position + 12]
    if bool(previous.coda) == (last.spelling == "가"):  # the particle would be 이 or 와
        return False
    if _SUFFIX_CONTEXTS[last.spelling].match(right_context):
        return False
    if last.spelling == "과":
        return last.is_particle_or_ending or bool(_COMITATIVE_CONTEXT.match(right_context))
    if len(word) == 2:  # few of these syllables are free nouns, but some are counters: 두 대가
        left_context = text[max(0, previous.position - 5) : previous.position]
        if previous.tag in ("NNB", "NNBC") or _TRAILING_NUMERAL.search(left_context):
            return last.is_particle_or_ending or not right_context[:1].isalpha()
        return last.is_particle_or_ending and bool(_SUBJECT_CONTEXT.match(right_context))
    is_word_final = right_context.startswith(" ")
    return last.is_particle_or_ending or (is_word_final and is_predicate_initial(right_context[1:]))


def is_lexical_unit(syllables: list[Syllable]) -> bool:
    """Return whether `syllables` form a word: 문과 does in 문과 대학, but not in 문과 창문."""
    first = syllables[0]
    last = syllables[-1]
    if len(syllables) > 2:
        return first.index == 0 or (last.is_morpheme_final and first.morpheme == last.morpheme)
    if last.is_particle_or_ending:
        return False
    if last.index == 0:  # two morphemes
        return first.index == 0 and (last.is_morpheme_final or last.is_stem)
    if len(first.morpheme) == 2:
        return True
    # Part of a longer morpheme. In a name or a loanword that is accidental: 주가 is not in 주가노프.
    is_decomposable = first.tag != "NNP" and (first.is_stem or is_sino_korean(first.morpheme))
    return is_decomposable and (first.index == 0 or last.is_morpheme_final)
