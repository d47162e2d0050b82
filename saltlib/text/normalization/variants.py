"""Enumerates the valid verbalizations of the digits, Latin letters and symbols in an ASR hypothesis."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, product

from saltlib.text.data import load_sections
from saltlib.text.normalization.counters import has_counter
from saltlib.text.normalization.latin import (
    LETTER_NAMES,
    is_pronounceable,
    transliterate_phones,
    transliterate_spelling,
    verbalize_latin_word,
)
from saltlib.text.normalization.numerals import (
    NUMBER_PATTERN,
    UNITS,
    parse_integer,
    to_native_korean,
    verbalize_digits,
    verbalize_number,
)
from saltlib.text.normalization.preprocessing import canonicalize_text
from saltlib.text.normalization.quantities import ENGLISH_NUMERALS
from saltlib.text.normalization.rules import parse_list_mapping
from saltlib.text.normalization.spans import Span, find_spans

_MAX_VARIANTS = 128
_MAX_SPAN_LENGTH = 40

_WORDS = load_sections("variants")
_UNIT_VARIANTS = parse_list_mapping(_WORDS["units"])
_LETTER_VARIANTS = parse_list_mapping(_WORDS["letters"])
_SYMBOL_VARIANTS = parse_list_mapping("""
    &=앤드,앤,엔 +=플러스,더하기 -=,다시,대,에,의,빼기,마이너스,영하,에서 ~=,에서,부터,내지 :=대,
    /=,슬래시,나누기 ·=,점 .=,점,쩜,닷 ×=곱하기,바이 *=곱하기,별표 ==은,는,이퀄 #=샵,샾,우물정자 @=골뱅이,앳
    x=곱하기,바이 X=곱하기,바이 ㅋ=,크,킥 ㅎ=,흐,하,히
""")
_STANDALONE_NUMERALS = {"한": "하나", "두": "둘", "세": "셋", "네": "넷", "스무": "스물"}
_MODIFIER_NUMERAL = re.compile("(?:한|두|세|네|스무)$")
_APPROXIMATE_NUMERALS = parse_list_mapping(_WORDS["approximate_numerals"])
_DAY_COUNTS = parse_list_mapping(_WORDS["day_counts"])
_SINO_ONLY_COUNTER = re.compile(" ?(?:개월|학년|인분|퍼센트|프로|[년월일초원위층호])")
_NATIVE_ONLY_COUNTER = re.compile(" ?(?:시(?!간|즌|리즈)|살|마리|가지|번째)")
_TOKEN = re.compile(f"{NUMBER_PATTERN}|[A-Za-z]+|[가-힣]+|\\S")
_NUMBER_PAIR = re.compile(r"(\d+) ?[-~,·] ?(\d[\d,]*)(.*)")
_NUMBER_PAIR_PREFIX = re.compile(r"\d+ ?[-~,] ?")


def list_verbalizations(text: str) -> list[list[str]]:
    """Return the valid verbalizations of each consecutive span of `text`, with that of `normalize` first."""
    verbalizations = []
    for span in _merge_number_spans(find_spans(text)):
        variants = islice(_generate_variants(span, text[span.end : span.end + 12]), _MAX_VARIANTS)
        prefix = " " if span.spoken.startswith(" ") else ""
        suffix = " " if span.spoken.endswith(" ") else ""
        candidates = [span.spoken, *(prefix + variant + suffix for variant in variants)]
        verbalizations.append(list(dict.fromkeys(candidates)))
    return verbalizations


def _merge_number_spans(spans: Iterable[Span]) -> Iterator[Span]:
    """Merge the spans that one word may verbalize together: 2~3 (두세) and 2일 (이틀)."""
    group: list[Span] = []
    for span in spans:
        raw_text = "".join(member.written for member in group)
        continues_pair = _NUMBER_PAIR_PREFIX.fullmatch(raw_text + span.written) or (
            _NUMBER_PAIR_PREFIX.fullmatch(raw_text) and span.written[:1].isdigit()
        )
        if raw_text in _DAY_COUNTS and re.match("일(?!요일)", span.written) and span.kind == "text":
            group.append(Span(span.start, span.start + 1, "text", "일", "일"))
            span = Span(span.start + 1, span.end, "text", span.written[1:], span.spoken[1:])
        if group and not continues_pair:
            yield _concatenate_spans(group)
            group = []
        group.append(span)
    if group:
        yield _concatenate_spans(group)


def _concatenate_spans(spans: list[Span]) -> Span:
    raw_text = "".join(span.written for span in spans)
    normalized = "".join(span.spoken for span in spans)
    return Span(spans[0].start, spans[-1].end, spans[0].kind, raw_text, normalized)


def _generate_variants(span: Span, right_context: str) -> Iterator[str]:
    if span.kind in ("text", "unreadable", "hanja"):
        return
    raw_text = canonicalize_text(span.written)[0]
    if not 0 < len(raw_text) <= _MAX_SPAN_LENGTH:
        return
    if span.kind == "unspoken":
        if re.fullmatch("ㅋ+|ㅎ+", raw_text):
            yield from (name * len(raw_text) for name in _SYMBOL_VARIANTS[raw_text[0]])
        return
    if span.kind == "particle":
        yield raw_text
        return
    normalized = span.spoken.strip()
    yield from _generate_unit_variants(normalized)
    if raw_text.endswith("일"):
        yield from _DAY_COUNTS.get(raw_text[:-1], ())
    if span.kind == "time":
        yield normalized.replace("시 삼십 분", "시 반")
    date = re.fullmatch(r"(1[0-2]|[1-9])[/.]([1-3]?\d)", raw_text)
    if date:
        yield from (f"{month}월 {verbalize_number(date[2])} 일" for month in _list_numerals(date[1], "월"))
    pair = _NUMBER_PAIR.fullmatch(raw_text)
    if pair:
        yield from _generate_range_variants(pair[1], pair[2], pair[3], right_context)
    if span.kind != "fraction" and not (span.kind == "money" and not raw_text[0].isdigit()):
        yield from _generate_token_variants(raw_text, right_context)


def _generate_unit_variants(normalized: str) -> Iterator[str]:
    """Yield `normalized` with colloquial unit names, with and without the speed prefix 시속."""
    for text in dict.fromkeys([normalized, normalized.removeprefix("시속 ")]):
        word_variants = ([word, *_UNIT_VARIANTS.get(word, ())] for word in text.split(" "))
        yield from map(" ".join, product(*word_variants))


def _generate_token_variants(raw_text: str, right_context: str) -> Iterator[str]:
    """Yield every combination of the verbalizations of the tokens of `raw_text`."""
    token_variants = [
        _list_token_variants(match[0], raw_text[: match.start()], raw_text[match.end() :] + right_context)
        for match in _TOKEN.finditer(raw_text)
    ]
    return (" ".join(filter(None, words)) for words in product(*token_variants))


def _list_token_variants(token: str, left_context: str, right_context: str) -> list[str]:
    if token[0].isdecimal():
        return _list_numerals(token, right_context)
    if token == "-" and not left_context:  # a sign is always pronounced
        return ["마이너스", "영하"]
    variants = list(_SYMBOL_VARIANTS.get(token, ()))
    if token in UNITS and (left_context[-1:].isdigit() or not token.isalpha()):
        variants += [UNITS[token], *_UNIT_VARIANTS.get(UNITS[token], ())]
    if token.isascii() and token.isalpha():
        variants += _list_latin_variants(token)
    return variants or [token]


def _list_latin_variants(raw_word: str) -> list[str]:
    word = raw_word.lower()
    variants = [verbalize_latin_word(raw_word)]
    if len(word) > 2 and is_pronounceable(word):
        variants.append(transliterate_phones(word) or transliterate_spelling(word))
    if len(word) <= 6:
        letter_variants = ([LETTER_NAMES[letter], *_LETTER_VARIANTS.get(letter, ())] for letter in word)
        variants += map("".join, product(*letter_variants))
    return variants


def _list_numerals(number: str, right_context: str) -> list[str]:
    """Return the verbalizations of `number` that are valid before `right_context`."""
    value = parse_integer(number)
    sino_korean = verbalize_number(number)
    if value is None:
        colloquial_zeros = re.sub("(?<= 점 ).*", lambda match: match[0].replace("영", "공"), sino_korean)
        return [sino_korean, sino_korean.replace(" 점 ", " 쩜 "), colloquial_zeros]
    has_unit = has_counter(right_context) or re.match(" ?[A-Za-z%°]{2}| ?%", right_context)
    numerals = [] if _NATIVE_ONLY_COUNTER.match(right_context) and 0 < value <= 12 else [sino_korean]
    if sino_korean[0] in "백천만":
        numerals.append(f"일{sino_korean}")
    if value in (6, 10) and right_context.startswith("월"):
        numerals.append("유" if value == 6 else "시")
    if value % 100 and not _SINO_ONLY_COUNTER.match(right_context):
        native_korean = to_native_korean(value)
        standalone = _MODIFIER_NUMERAL.sub(lambda match: _STANDALONE_NUMERALS[match[0]], native_korean)
        numerals += [native_korean, standalone]
    if value in (3, 4) and re.match(" ?[달잔장자냥되섬대줄말돈푼발]", right_context):
        numerals += ["석", "서"] if value == 3 else ["넉", "너"]
    if not has_unit and value < len(ENGLISH_NUMERALS):
        numerals.append(ENGLISH_NUMERALS[value])
    is_identifier = number[0] == "0" or (len(number) > 2 and re.match(" ?[번호편]", right_context))
    if number.isdigit() and (is_identifier or not has_unit):
        numerals += [verbalize_digits(number), verbalize_digits(number, zero="영")]
    return list(dict.fromkeys(numerals))


def _generate_range_variants(low: str, high: str, suffix: str, right_context: str) -> Iterator[str]:
    """Yield the verbalizations of a range: 두세 개, 열두세 살, 이삼십 대, 두 개에서 세 개."""
    low_value = parse_integer(low)
    high_value = parse_integer(high)
    if low_value is None or high_value is None:
        return
    units = list(islice(_generate_token_variants(suffix, right_context), _MAX_VARIANTS)) if suffix else [""]
    numerals = []
    if high_value == low_value + 1 and low_value < 100:
        tens = to_native_korean(low_value // 10 * 10).replace("스무", "스물") if low_value > 10 else ""
        numerals += [tens + word for word in _APPROXIMATE_NUMERALS.get(low[-1], ())]
        numerals.append(verbalize_number(low) + verbalize_number(high[-1]))
    is_round = re.fullmatch("[1-9]0*", low) and re.fullmatch("[2-9]0+", high.replace(",", ""))
    if is_round and low[0] < high[0] and len(low) in (1, len(str(high_value))):
        numerals.append(verbalize_number(low[0]) + verbalize_number(high))
    yield from map(" ".join, product(numerals, units))
    if not suffix:
        counter = re.match(" ?(개월|시간|[가-힣])", right_context)
        units = [counter[1]] if counter else []
    low_numerals = _list_numerals(low, suffix + right_context)
    high_numerals = _list_numerals(high, suffix + right_context)
    for unit, low_numeral, high_numeral in product(units, low_numerals, high_numerals):
        yield f"{low_numeral} {unit}에서 {high_numeral} {unit if suffix else ''}"
