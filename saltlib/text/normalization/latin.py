"""Rules for Latin script: abbreviations, file names, URLs, acronyms and English words.

English is transliterated by the loanword orthography (외래어 표기법), through a phone string from CMUdict or
from the spelling. In a phone string, vowels are jamo, ː marks a long vowel, and consonants are Latin letters:
C is ch, S is sh, N is ng, T is ts and D is dz.
"""

import lzma
import re
from bisect import bisect_left
from functools import cache, lru_cache
from itertools import islice, product
from pathlib import Path

from saltlib.text import data
from saltlib.text.data import load_sections, load_word_list
from saltlib.text.g2p.analyzer import lookup_noun
from saltlib.text.hangul import VOWELS, join_syllable
from saltlib.text.normalization.rules import (
    Context,
    GuessedText,
    Match,
    RuleList,
    build_alternation,
    build_word_pattern,
    parse_list_mapping,
    parse_mapping,
)

RULES = RuleList()

_WORDS = load_sections("latin")
_ENGLISH_WORDS = dict(entry.split("=") for entry in load_word_list("english"))
_SHORT_WORDS = frozenset(load_word_list("short_words"))
LETTER_NAMES = parse_mapping(_WORDS["letter_names"])
_MAX_ACRONYM_LENGTH = 5
_MAX_WORD_LENGTH = 30

_ABBREVIATIONS = parse_mapping(_WORDS["abbreviations"])
_ABBREVIATED_WORD = "Mrs?|Dr|Prof|Jr|[Vv]s|VS|[Vv]ol|[Vv]er|[Ff]eat|etc|Inc|Ltd|Corp"
# Extensions and top-level domains that are pronounced as words rather than spelled.
_WORD_EXTENSION = re.compile(
    build_word_pattern("com net zip info biz app shop blog java json log site")
    + "|(?!docx|jpeg)(?:.[aeiou]..|..[aeiou].)"
)
_SENTENCE_END = re.compile(r"(?:[니했었았이한는있없된좋]다|[어아에예세해네군지]요|\.)$")

_MAX_CANDIDATES = 200
_ARPABET_CONSONANTS = {"CH": "C", "DH": "d", "HH": "h", "JH": "j", "NG": "N", "SH": "S", "TH": "s", "ZH": "j"}
_ARPABET_VOWELS = parse_list_mapping(_WORDS["arpabet_vowels"])
_LETTER_PHONES = parse_mapping(_WORDS["letter_phones"])

_ONSETS = dict(zip("bCdDfghjklmnNprsStTvz", "ㅂㅊㄷㅈㅍㄱㅎㅈㅋㄹㅁㄴㅇㅍㄹㅅㅅㅌㅊㅂㅈ", strict=True))
_SONORANT_CODAS = {"l": "ㄹ", "m": "ㅁ", "n": "ㄴ", "N": "ㅇ"}
_STOP_CODAS = {"k": "ㄱ", "p": "ㅂ", "t": "ㅅ"}
_GLIDES = {
    "y": dict(zip("ㅏㅐㅓㅔㅗㅜ", "ㅑㅒㅕㅖㅛㅠ", strict=True)),
    "w": dict(zip("ㅏㅐㅓㅔㅗㅣ", "ㅘㅙㅝㅞㅝㅟ", strict=True)),
}
_EPENTHETIC_VOWELS = parse_mapping("C=ㅣ S=ㅣ j=ㅣ y=ㅣ w=ㅜ")
# Only g, h and k share a syllable with w: 퀸, but 스윙.
_PHONE_GROUP = re.compile(f"([ghk](?=w)|[^wyNː{VOWELS}](?!w)|)([wy]?)([{VOWELS}])ː?|(.)")
_SHORT_VOWEL = re.compile(f"(?<![{VOWELS}])[{VOWELS}]$")

_CONSONANT = "[b-df-hj-np-tv-z]"
_SILENT_E = "(?=[bcdfgklmnpstvz](?:e[sd]?|ing)$)"
# Letter-to-sound rules as `pattern→phones`, tried in order at each letter.
_SPELLING_RULE_LIST = f"""
    tion→Sㅓn ssion→Sㅓn sion→jㅓn ture$→Cㅓ ous$→ㅓs igh→ㅏㅣ ough→ㅗ all$→ㅗl (?<={_CONSONANT})le$→l
    (?<=...)al$→ㅓl t?ch→C sh→S ph→p th→s ck→k qu→kw wh→w gh→ ^kn→n ^wr→r mb$→m dge?→j ng(?![aeiouyl])→N
    n(?=[kg]|ct)→N c(?=[eiy])→s g(?=e$|y|en)→j [cq]→k ^x→z x→ks
    (?:air|are$)→ㅔㅓ (?:ear|eer|ere$)→ㅣㅓ ore$→ㅗㅓ ire$→ㅏㅣㅓ
    ar(?![aeiouyr])→ㅏː (?<=...)or$→ㅓ or(?![aeiouyr])→ㅗː [eiu]r(?![aeiouyr])→ㅓː
    e[ea]|ie|ey$→ㅣː oo|ue$|ui→ㅜː a[iy]|ei→ㅔㅣ o[iy]→ㅗㅣ oa|ow$|a[uw]→ㅗː o[uw]→ㅏㅜ ew→ㅠ
    a{_SILENT_E}→ㅔㅣ [iy]{_SILENT_E}→ㅏㅣ u{_SILENT_E}→ㅠː o{_SILENT_E}→ㅗː e{_SILENT_E}→ㅣː
    (?<=[aeiouy]{_CONSONANT})e(?=s?$)→ (?<=..{_CONSONANT})e$→
    a(?={_CONSONANT}(?:{_CONSONANT}|$))→ㅐ u(?={_CONSONANT}(?:{_CONSONANT}|$))→ㅓ
    y(?=[aeiou])→y (?:(?<=^.)|(?<=^..))y$→ㅏㅣ [iy]→ㅣ a→ㅏ e→ㅔ o→ㅗ u→ㅜ
"""
_SPELLING_RULES = [rule.split("→") for rule in _SPELLING_RULE_LIST.split()]
_SPELLING = re.compile("|".join(f"({pattern})" for pattern, _ in _SPELLING_RULES))
_PRONOUNCEABLE = re.compile(
    "(?:[bcfgkp][lr]|[dt][rw]|s[chklmnptw]|s[cpt]r|spl|[cptw]h|thr|sch|chr|kw|[^aeiou])?"
    "(?:[aeiouy]{1,2}+(?:[^aeiouy]{1,2}|[lmnrsx][^aeiouy]{2}|[^aeiouy]{2}[lr]))*[aeiouy]{1,2}+"
    "(?:(?:[lr][bcdfgkmnpt]|rl|n[cdgktz]|m[bp]|[cfpsx]t|s[kpm]|ck|[cpstg]h|[nrt]ch|ght|ll|ff|tt|zz|[^aeiouy])s?)?"
)

_ROMANIZED_ONSETS = parse_mapping(_WORDS["romanized_onsets"])
_ROMANIZED_VOWELS = parse_mapping(_WORDS["romanized_vowels"])
_ROMANIZED_CODAS = parse_mapping(_WORDS["romanized_codas"])
_ROMANIZED_SYLLABLE = re.compile(
    f"({build_alternation(_ROMANIZED_ONSETS)}?)({build_alternation(_ROMANIZED_VOWELS)})"
    f"({build_alternation(_ROMANIZED_CODAS)}(?![aeiouwy])|)"
)


def _get_conventional_form(word: str) -> str | None:
    return _ENGLISH_WORDS.get(word) or _ENGLISH_WORDS.get(word.lower())


def spell_letters(letters: str) -> str:
    """Return the Korean names of the Latin letters in `letters`, ignoring other characters."""
    return "".join(LETTER_NAMES[letter] for letter in letters.lower() if letter in LETTER_NAMES)


@RULES.register("english", rf"(?<![A-Za-z.])(?:{build_alternation(_ABBREVIATIONS)}(?![a-z])|N[Oo]\.(?= ?\d))")
@RULES.register("english", rf"(?<![A-Za-z.])(?:{_ABBREVIATED_WORD})\.(?= ?[0-9A-Za-z가-힣,)])")
def _verbalize_abbreviation(match: Match, context: Context) -> str:
    """Verbalize an abbreviation with its period: Dr. Kim, vol.2, No. 5."""
    if match[0].lower() == "no.":
        text = "넘버"
    else:
        text = _ABBREVIATIONS.get(match[0]) or str(verbalize_latin_word(match[0][:-1]))
    return text + " " if re.match("[0-9A-Za-z]", context.right) else text


@RULES.register("address", r"\.([a-z]{1,4}+|[A-Z]{2,4}+)(?![A-Za-z@]|(?<=[a-z]{4})\.[a-z])")
def _verbalize_extension(match: Match, context: Context) -> str | None:
    """Verbalize 보고서.hwp and abc.co.kr. After a sentence-final ending, the period is punctuation."""
    if _SENTENCE_END.search(context.left):
        return None
    extension = match[1].lower()
    is_word = _WORD_EXTENSION.fullmatch(extension)
    return f"닷 {verbalize_latin_word(extension) if is_word else spell_letters(extension)}"


@RULES.register("address", r"(?<=[A-Za-z0-9])\.(?=[a-z])|(?<=www)\.")
def _verbalize_dot(match: Match, context: Context) -> str | None:
    is_list_item = re.search(r"(?<![\w.])\d\d?$", context.left)  # 1.apple
    return None if is_list_item else "닷 "


@RULES.register("address", r"(?<=[a-z])://")
def _verbalize_url_scheme(match: Match, context: Context) -> str:
    return "콜론 슬래시 슬래시 "


@RULES.register("address", r"/(?=[0-9A-Za-z])")
def _verbalize_url_slash(match: Match, context: Context) -> str | None:
    return "슬래시 " if re.search(r"[a-z]\.[a-z]{2,}(?:/[!-~]*)?$", context.left) else None


@RULES.register(
    "acronym",
    r"(?:[A-Z]\.){2,}+(?![A-Za-z])|[A-Z](?:\.[A-Z])++(?![A-Za-z])|[A-Z][/&][A-Z](?![A-Za-z])",
)
def _verbalize_punctuated_acronym(match: Match, context: Context) -> str:
    """Verbalize U.S.A., A/S and R&D."""
    return "앤".join(map(spell_letters, match[0].split("&")))


@RULES.register("english", r"i(?:Phone|Pad|OS)|IoT|YouTuber?|[A-Za-z][a-z]*+(?:'(?:s|t|m|re|ll|ve|d)\b)?")
@RULES.register("acronym", r"(?!I'(?:m|ll|ve|d)\b)[A-Z]++(?![a-z])|[A-Z]{2,}+(?=s\b)|[A-Z]+(?=[A-Z][a-z])")
def _verbalize_word(match: Match, context: Context) -> str:
    return verbalize_latin_word(match[0])


@lru_cache(maxsize=2**12)
def verbalize_latin_word(raw_word: str) -> str:
    """Return a Latin-script word in Hangul: a `GuessedText`, unless it is listed or clearly an acronym."""
    conventional_form = _get_conventional_form(raw_word)
    if conventional_form:
        return conventional_form
    word = raw_word.lower()
    letters = word.replace("'", "")
    if len(word) == 1 or not re.search("[aeiouy]", word):
        return spell_letters(word)
    if len(word) > _MAX_WORD_LENGTH:
        return GuessedText(transliterate_spelling(letters))
    is_short = len(word) <= 3
    if is_short and word not in _SHORT_WORDS and not (raw_word.istitle() and _get_cmudict_phones(word)):
        return spell_letters(word) if raw_word.isupper() else GuessedText(spell_letters(word))
    if _is_initialism(word):
        return spell_letters(word)
    if not is_pronounceable(word) and (is_short or not _get_cmudict_phones(word)):
        if len(word) <= _MAX_ACRONYM_LENGTH:
            return spell_letters(word)
        if raw_word.isupper():
            return GuessedText(_verbalize_compound(word) or spell_letters(word))
    singular = _ENGLISH_WORDS.get(word[:-1].rstrip("'"))
    if word.endswith("s") and singular:
        return GuessedText(f"{singular}스")
    return GuessedText(
        transliterate_phones(word)
        or _parse_romanized_korean(letters)
        or _verbalize_compound(letters)
        or transliterate_spelling(letters)
    )


def _verbalize_compound(word: str) -> str | None:
    """Verbalize a compound of two dictionary words, preferring the most even split: `smartwatch`."""
    for index in sorted(range(3, len(word) - 2), key=lambda index: abs(len(word) - 2 * index)):
        parts = (word[:index], word[index:])
        if all(map(_is_dictionary_word, parts)):
            return "".join(map(verbalize_latin_word, parts))
    return None


def _is_dictionary_word(word: str) -> bool:
    is_listed = _get_conventional_form(word) or word in _SHORT_WORDS
    return bool(is_listed or (len(word) > 3 and _get_cmudict_phones(word)))


@cache
def _load_cmudict() -> list[str]:
    with lzma.open(Path(data.__file__).with_name("cmudict.dict.xz"), "rt", encoding="utf-8") as file:
        return sorted(file.read().splitlines())


def _get_cmudict_phones(word: str) -> list[str]:
    """Return the ARPAbet phones of a lowercase word, or an empty list if CMUdict lacks it."""
    lines = _load_cmudict()
    line = lines[min(bisect_left(lines, f"{word} "), len(lines) - 1)]
    return line.partition("#")[0].split()[1:] if line.startswith(f"{word} ") else []


def _is_initialism(word: str) -> bool:
    """Return whether CMUdict pronounces `word` letter by letter, like `cia`."""
    letter_phones = " ".join(_LETTER_PHONES.get(letter, "") for letter in word)
    return " ".join(phone.rstrip("012") for phone in _get_cmudict_phones(word)) == letter_phones


def is_pronounceable(word: str) -> bool:
    """Return whether `word` fits English phonotactics: `fila`, but not `hdmi` or `oecd`."""
    return _PRONOUNCEABLE.fullmatch(word) is not None


def _parse_romanized_korean(word: str) -> str | None:
    """Return the Korean noun that `word` spells in the Revised Romanization (`gangnam`), or None."""
    if _ROMANIZED_SYLLABLE.sub("", word):
        return None
    hangul = "".join(
        join_syllable(
            _ROMANIZED_ONSETS.get(onset, "ㅇ"), _ROMANIZED_VOWELS[vowel], _ROMANIZED_CODAS.get(coda, "")
        )
        for onset, vowel, coda in _ROMANIZED_SYLLABLE.findall(word)
    )
    return hangul if len(hangul) > 1 and lookup_noun(hangul) else None


def transliterate_spelling(word: str) -> str:
    """Return a lowercase word in Hangul, by letter-to-sound rules: `sprint` → 스프린트."""
    return _to_hangul(_SPELLING.sub(lambda match: _SPELLING_RULES[(match.lastindex or 1) - 1][1], word))


def transliterate_phones(word: str) -> str | None:
    """Return a lowercase word in Hangul, from its CMUdict phones, or None if CMUdict lacks it.

    Conventional forms often follow the spelling (model is 모델, not 마들), so a phone has several candidates.
    The best-ranked combination that is a noun in the Korean dictionary is selected.
    """
    phones = _get_cmudict_phones(word)
    if not phones:
        return None
    spellings = iter(_align_vowel_letters(word, sum(phone[-1].isdigit() for phone in phones)))
    candidates = [
        _list_vowel_candidates(word, phones, index, next(spellings))
        if phone[-1].isdigit()
        else _list_consonant_candidates(word, phones, index)
        for index, phone in enumerate(phones)
    ]
    combinations = islice(product(*(range(len(forms)) for forms in candidates)), _MAX_CANDIDATES)
    for ranks in sorted(combinations, key=sum):
        hangul = _to_hangul("".join(forms[rank] for forms, rank in zip(candidates, ranks, strict=True)))
        # A short form with many substitutions often matches an unrelated noun.
        if sum(map(bool, ranks)) < len(hangul) and lookup_noun(hangul):
            return hangul
    return _to_hangul("".join(forms[0] for forms in candidates))


def _align_vowel_letters(word: str, vowel_count: int) -> list[str]:
    """Return the letters that spell each vowel of `word`, or empty strings if the alignment fails."""
    word = re.sub("(?<=[qg])u(?=[aeio])|^y|y(?=[aeou])(?<![^aeiou]y)", "", word)
    without_final_e = re.sub("(?<=[^aeiou])e(?=[sd]?$)", "", word)
    without_silent_e = re.sub("(?<=[aeiou][^aeiou])e(?=[^aeiour]|$)", "", without_final_e)
    for pattern, spelling in product(("[aeiouy]+", "[aeiouy]"), (word, without_final_e, without_silent_e)):
        letters = re.findall(pattern, spelling)
        if len(letters) == vowel_count:
            return letters
    return [""] * vowel_count


def _list_vowel_candidates(word: str, phones: list[str], index: int, letters: str) -> list[str]:
    previous_phone = phones[index - 1] if index else ""
    following_phones = " ".join(phones[index + 1 :])
    vowel = "schwa" if phones[index] == "AH0" else phones[index][:2]
    # The i of "ia" and "io" belongs to the preceding consonant.
    letter = letters[1] if letters.startswith(("ia", "io")) else letters[:1]
    forms = _ARPABET_VOWELS.get(f"{vowel}:{letter}") or _ARPABET_VOWELS[vowel]
    if vowel == "schwa":
        preferred_form = _select_schwa_form(word, previous_phone, following_phones, letter)
        return list(dict.fromkeys([preferred_form, *forms])) if preferred_form else forms
    if vowel == "ER" and re.match("[AEIOU]", following_phones):
        return [f"{form}r" for form in (*forms, "ㅔ")]
    if vowel == "UW" and previous_phone in ("T", "D", "N") and re.search("[tdn](?:u|ew)", word):
        return ["ㅠː", "ㅜː"]
    if vowel == "EH" and "arr" in word:
        return ["ㅐ"]
    if vowel == "AA" and following_phones.startswith("R"):
        return [f"{form}ː" for form in forms]
    if vowel in ("AO", "AA") and letter == "o" and not following_phones.startswith("R"):
        return ["ㅗ", "ㅏ", "ㅗː"]
    return forms


def _select_schwa_form(word: str, previous_phone: str, following_phones: str, letter: str) -> str | None:
    if previous_phone == "Y" and letter == "u":
        return "ㅜ"
    if not following_phones and letter == "a":
        return "ㅏ"
    if following_phones in ("L", "L Z", "L D") and re.search("[^aeiou]le[sd]?$", word):
        return "ㅡ"
    follows_obstruent = previous_phone in ("T", "D", "S", "Z", "V", "K", "P")
    if following_phones in ("N", "N Z") and follows_obstruent and letter in ("e", "o"):
        return "ㅡ"
    if (letter == "e" and following_phones in ("T", "S", "Z", "D", "S T")) or following_phones == "JH":
        return "ㅣ"
    return None


def _list_consonant_candidates(word: str, phones: list[str], index: int) -> list[str]:
    previous_phone, phone, next_phone = ["", *phones, ""][index : index + 3]
    follows_vowel = previous_phone[-1:].isdigit()
    if phone == "R" and not next_phone[-1:].isdigit():  # silent, or the 어 of 헤어 and 도어
        is_final_or = previous_phone.startswith("AO") and not next_phone
        return ["ㅓː" if is_final_or or previous_phone.startswith(("EH", "IH", "IY", "UH", "AY")) else ""]
    if phone == "Z" and not next_phone and word.endswith("s") and previous_phone != "D":
        return ["z", "s"] if follows_vowel else ["s", "z"]
    if phone == "Y" and previous_phone in ("L", "N") and re.search("[ln]i[aeo]", word):
        return ["ㅣ"]  # 윌리엄, 줄리아
    consonant = _ARPABET_CONSONANTS.get(phone, phone.lower())
    if phone in ("K", "P", "T") and not next_phone and follows_vowel:
        return [consonant, f"ː{consonant}"]  # 컷, but 노트 and 세트
    if phone in ("B", "G") and not next_phone and previous_phone[:2] in ("AE", "EH", "IH", "AH", "AA"):
        return ["p", "b"] if phone == "B" else ["g", "k"]  # 클럽 and 백, but 허브 and 버그
    return [consonant]


def _to_hangul(phones: str) -> str:
    """Convert a phone string to Hangul syllables: `sprㅣnt` → 스프린트."""
    phones = re.sub(r"([a-z])\1+", r"\1", phones).replace("ㅏㅜㅓ", "ㅏwㅓ")  # 타워
    phones = re.sub(f"(ts|dz)(?![{VOWELS}a-z])", lambda match: match[0][0].upper(), phones)
    syllables: list[list[str]] = []  # onset, vowel, coda
    for match in _PHONE_GROUP.finditer(phones):
        onset, glide, vowel, consonant = match.groups()
        if consonant:
            left_context = phones[max(0, match.start() - 2) : match.start()]
            _append_consonant(syllables, consonant, left_context, phones[match.end() : match.end() + 1])
            continue
        if onset == "l" and syllables and not syllables[-1][2]:
            syllables[-1][2] = "ㄹ"  # intervocalic l is ㄹㄹ
        if onset == "S":
            glide = "y"
        elif onset in ("C", "j"):
            glide = ""
        syllables.append([_ONSETS.get(onset, "ㅇ"), _GLIDES.get(glide, {}).get(vowel, vowel), ""])
    return "".join(join_syllable(*syllable) for syllable in syllables) or "으"


def _append_consonant(syllables: list[list[str]], consonant: str, left_context: str, next_phone: str) -> None:
    """Append a consonant without a vowel, as a coda if permitted and otherwise with an epenthetic vowel."""
    is_open = bool(syllables) and not syllables[-1][2]
    permits_stop_coda = _SHORT_VOWEL.search(left_context) and next_phone not in tuple("lrmn")
    if is_open and consonant in _SONORANT_CODAS:
        syllables[-1][2] = _SONORANT_CODAS[consonant]
    elif is_open and consonant in _STOP_CODAS and permits_stop_coda:
        syllables[-1][2] = _STOP_CODAS[consonant]
    elif consonant in "mn" and left_context.endswith("l"):
        syllables.append(["ㄹ", "ㅡ", _SONORANT_CODAS[consonant]])  # 필름
    elif consonant != "ː":
        vowel = "ㅠ" if consonant == "S" and next_phone else _EPENTHETIC_VOWELS.get(consonant, "ㅡ")
        syllables.append([_ONSETS.get(consonant, "ㅇ"), vowel, "ㅇ" if consonant == "N" else ""])
