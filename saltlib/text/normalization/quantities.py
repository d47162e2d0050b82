"""Rules for numbers and ranges with a sign, currency, unit or counter, and for numbers in product names."""

import re

from saltlib.text.data import load_sections
from saltlib.text.g2p.analyzer import lookup_noun
from saltlib.text.hangul import has_loanword_syllable
from saltlib.text.normalization.counters import (
    append_space,
    has_counter,
    match_native_counter,
    needs_space,
    verbalize_count,
)
from saltlib.text.normalization.latin import spell_letters
from saltlib.text.normalization.numerals import (
    CURRENCIES,
    CURRENCY_CODES,
    NUMBER_PATTERN,
    UNIT_PATTERN,
    UNITS,
    attach_unit,
    is_multiplication,
    parse_integer,
    verbalize_number,
)
from saltlib.text.normalization.rules import (
    Context,
    GuessedText,
    Match,
    RuleList,
    build_alternation,
    build_word_pattern,
)

RULES = RuleList()

# The 만 of 3만 원 is a multiplier. The 만 of 3만큼 and the 조 of 3조 2항 are not.
_SCALE = r"(?:[십백천]?(?:만(?!큼)|억|조(?= ?(?:[원달엔]|\d+[천백억])))|[십백천](?!분))"
_OVER = "여(?![가-힣])|여(?=[만억명개년일곳건원])"  # the suffix "more than": 10여 명
_AMOUNT = rf"(?P<number>{NUMBER_PATTERN})(?P<over>{_OVER})?(?P<scale>{_SCALE}(?:{_OVER})?)?"
_CURRENCY_NAMES = CURRENCIES | CURRENCY_CODES
_CURRENCY = build_alternation(_CURRENCY_NAMES)
_SCALED_NUMBER = rf"{NUMBER_PATTERN}(?:[십백천]?(?:만(?!큼)|억|조(?![금차건]))|[십백천]| [만억조](?![가-힣]))"
_ENGLISH_EXPONENTS = {"K": 3, "k": 3, "M": 6, "m": 6, "B": 9, "bn": 9}
_ENGLISH_EXPONENTS |= {"million": 6, "billion": 9, "trillion": 12}
_SIGNS = {"-": "마이너스", "+": "플러스", "±": "플러스마이너스"}
_APPROXIMATE_NUMERALS = {(1, 2): "한두", (2, 3): "두세", (3, 4): "서너"}
# These capitals are units, unless the context shows that they are part of an identifier.
_CAPITAL_UNITS = {"A": "암페어", "M": "미터", "N": "뉴턴", "J": "줄", "K": "켈빈"}
_IDENTIFIER_LEFT = re.compile(
    "(?:좌석|게이트|출구|구역|타입|모델|문제|그림|조회수|구독자|다운로드|[A-Za-z-])[은는이가]? ?$"
)
_IDENTIFIER_RIGHT = re.compile(
    " ?(?:좌석|석|게이트|출구|구역|타입|[형반동호열조]\\b|테이프|포스트잇|뷰|달러|명|[-&])"
)

_WORDS = load_sections("titles")
ENGLISH_NUMERALS = _WORDS["english_numerals"].split()
_PRODUCT_LEFT = re.compile(f"{build_word_pattern(_WORDS['products'])} ?$", re.IGNORECASE)
_INDEXED_NOUNS = frozenset(_WORDS["indexed_nouns"].split())
# Loanwords whose operand is a Sino-Korean numeral: 마이너스 5.
_MATH_TERM = re.compile(
    "(?:마이너스|플러스|루트|로그|코사인|탄젠트|이퀄|시그마|제곱|곱하기|나누기|더하기|빼기)$"
)
_DISTRICT_RIGHT = re.compile(" (?:선거구|지구|구역|단지|공구|블록|신도시|재건축|재개발|재정비|뉴타운)")


@RULES.register("sign", rf"(?<![0-9A-Za-z가-힣%)*])[-+±](?={build_alternation(CURRENCIES)}?\d)")
def _verbalize_sign(match: Match, context: Context) -> str:
    is_redundant = match[0] == "-" and context.left.endswith("영하 ")
    return "" if is_redundant else _SIGNS[match[0]] + " "


@RULES.register("range", r"(?<![\d,.])([1-9])(?: ?~ ?|-|, |,(?=\d0\D))([2-9])(0{1,4}|,000)(?![.,]?\d)")
def _verbalize_abbreviated_range(match: Match, context: Context) -> str | None:
    """Verbalize a range whose lower bound omits the zeros of the upper bound: 2~300명 → 이삼백 명."""
    low, high, zeros = match.groups()
    if low >= high or not (has_counter(context.right) or re.match(UNIT_PATTERN, context.right)):
        return None
    is_consecutive = int(high) == int(low) + 1
    may_be_literal = zeros == "0" and not re.match(" ?(?:대|년대|만|억)", context.right)  # 1~20명
    if may_be_literal and (not is_consecutive or low == "1" or "~" not in match[0]):
        return None
    upper_bound = verbalize_number(high + zeros)
    if not is_consecutive:
        return None if low == "1" else GuessedText(f"{verbalize_number(low + zeros)}에서 {upper_bound} ")
    space = "" if context.right.startswith(("만", "억")) else " "
    return GuessedText(verbalize_number(low) + upper_bound + space)


@RULES.register("range", r"(?<![\d,.])(\d\d?)((?:(?:, ?|·)\d\d?(?!\d)){1,5}+)(?= ?[가-힣])")
def _verbalize_number_list(match: Match, context: Context) -> str | None:
    """Verbalize ascending numbers that share one counter: 7, 8살 → 일곱, 여덟 살."""
    numbers = re.findall(r"\d+", match[0])
    values = tuple(map(int, numbers))
    if list(values) != sorted(set(values)) or not has_counter(context.right):
        return None
    counter, _ = match_native_counter(values[-1], context.left, context.right)
    if counter and values in _APPROXIMATE_NUMERALS and counter not in ("시", "번째", "째"):
        return _APPROXIMATE_NUMERALS[values[0], values[1]] + " "
    numerals = [verbalize_count(number, context.left, context.right) for number in numbers]
    if counter or context.right.startswith("월"):
        leading = [numeral.strip() + ("" if counter else "월") for numeral in numerals[:-1]]
    else:
        leading = list(map(verbalize_number, numbers[:-1]))
    return ", ".join([*leading, numerals[-1]])


@RULES.register("range", rf"(?P<low>{NUMBER_PATTERN})(?P<dash> ?~ ?|-)(?={_AMOUNT}(?P<rest>.{{0,12}}))")
def _verbalize_lower_bound(match: Match, context: Context) -> str | None:
    """Verbalize a lower bound with the upper bound's scale or counter: 3~4명 → 세 명에서 네 명."""
    low, high, scale, remainder = match.group("low", "number", "scale", "rest")
    if match["dash"] == "-" and not _is_range(low, high, (scale or "") + remainder):
        return None
    low_value = parse_integer(low)
    high_value = parse_integer(high)
    if scale:
        shares_scale = low_value is None or high_value is None or low_value < high_value
        return _verbalize_scaled(low, scale if shares_scale else "") + "에서 "
    counter = "월" if remainder.startswith("월") else None
    if low_value and not counter:
        counter, _ = match_native_counter(high_value or low_value, context.left, remainder)
    if counter:
        return verbalize_count(low, context.left, remainder) + counter + "에서 "
    return verbalize_number(low) + "에서 "


def _is_range(low: str, high: str, remainder: str) -> bool:
    """Return whether a hyphenated pair ascends and has a unit: 40-50초, but not 3-2로 or 12-34번지."""
    is_ascending = float(low.replace(",", "")) < float(high.replace(",", ""))
    has_unit = needs_space(remainder) or bool(re.match(f"{UNIT_PATTERN}| (?:정도|사이|가량)", remainder))
    return is_ascending and (has_unit or len(low) == len(high) == 4) and not remainder.startswith("번지")


@RULES.register(
    "range",
    rf"~ ?(?={_CURRENCY}?\d|(?:오전|오후|저녁|밤|새벽|낮|익일|내년|다음 ?[날달]) ?\d)|- ?(?={_CURRENCY}?\d)",
)
def _verbalize_range_dash(match: Match, context: Context) -> str | None:
    """Verbalize the dash of a range whose bounds each have a unit: 3시~5시."""
    amount = r"\d ?[A-Za-z가-힣%°.]{0,4} ?$" if match[0][0] == "~" else r"\d[A-Za-z가-힣%°]{1,3}$"
    weekday = r"[\d일.] ?\(.(?:요일)?\) ?$"
    return "에서 " if re.search(f"{amount}|{weekday}", context.left) else None


@RULES.register(
    "money",
    rf"(?P<currency>{_CURRENCY}|\\) ?(?P<number>{NUMBER_PATTERN}) ?"
    rf"(?P<scale>{build_alternation(_ENGLISH_EXPONENTS)})\b",
)
def _verbalize_money_with_english_scale(match: Match, context: Context) -> str | None:
    """Verbalize $1.5M as 백오십만 달러."""
    integer_part, _, decimals = match["number"].replace(",", "").partition(".")
    exponent = _ENGLISH_EXPONENTS[match["scale"]]
    if len(decimals) > exponent:
        return None
    amount = verbalize_number(integer_part + decimals.ljust(exponent, "0"))
    return f"{amount} {_CURRENCY_NAMES.get(match['currency'], '원')}"


@RULES.register(
    "money",
    rf"(?P<currency>{_CURRENCY}|\\(?=\d{{1,3}},?\d{{3}})) ?(?:(?P<low>{NUMBER_PATTERN}) ?~ ?(?=\d))?"
    rf"(?P<amount>{_SCALED_NUMBER}(?: ?{_SCALED_NUMBER}){{0,4}}(?: ?\d{{3,4}}(?![,.]?\d|[년명개]))?"
    rf"|{NUMBER_PATTERN})(?P<over>{_OVER})?",
)
def _verbalize_money(match: Match, context: Context) -> str | None:
    """Verbalize the amount, then the currency unless the text repeats it: ₩1조 5,000억, ₩500원."""
    if match["currency"].isalpha() and re.match("[A-Za-z개]", context.right):  # CAD 3D
        return None
    terms = re.findall(f"({NUMBER_PATTERN})([^0-9]*)", match["amount"])
    text = " ".join(_verbalize_scaled(number, scale.strip()) for number, scale in terms)
    text += match["over"] or ""
    if match["low"]:
        text = f"{verbalize_number(match['low'])}에서 {text}"
    currency = _CURRENCY_NAMES.get(match["currency"], "원")
    return f"{text} " if context.right.lstrip().startswith(currency) else f"{text} {currency}"


@RULES.register("title", r"(?<![\d,.])(1[01]|[1-9])(?:([sS])(?![A-Za-z])|(?![\dA-Za-z%°]|[-~:/.,] ?\d))")
def _verbalize_number_in_title(match: Match, context: Context) -> str | None:
    """Verbalize a number without a counter after a product name or a title, in English: 시즌2 → 시즌 투."""
    has_edition = re.match(" ?(?:프로|플러스|미니|에디션)", context.right)
    if (has_counter(context.right) or needs_space(context.right)) and not has_edition:
        return None
    value = int(match[1])
    letter = match[2]
    is_model_ten = value == 10 and re.search("(?<![A-Za-z])[SVX]$", context.left)
    is_product = is_model_ten or _PRODUCT_LEFT.search(context.left)
    if not is_product and (value >= 10 or letter or not _is_after_title(context.left, context.right)):
        return None
    suffix = f" {spell_letters(letter)}" if letter else ""
    return GuessedText(append_space(ENGLISH_NUMERALS[value] + suffix, context.right))


def _is_after_title(left_context: str, right_context: str) -> bool:
    """Return whether a number is attached to a noun (겨울왕국2), or follows a name or a quoted noun."""
    match = re.search("([가-힣]+)( ?)$", left_context)
    if not match or has_counter(right_context) or match[1] in _INDEXED_NOUNS:
        return False
    word, space = match.groups()
    if _MATH_TERM.search(word) or _DISTRICT_RIGHT.match(right_context) or _is_place_name(word):
        return False
    ends_with_noun = any(lookup_noun(word[start:]) for start in range(len(word) - 1))
    if space:
        is_name = lookup_noun(word).startswith("NNP")
        is_loanword = len(word) > 2 and has_loanword_syllable(word) and word[-1] not in "은는을를에와가도로"
        return is_name or is_loanword or (ends_with_noun and right_context[:1] in ("'", '"', ">"))
    follows_number = re.search(r"\d[가-힣]{1,2}$", left_context)  # 1남2, 3분의2
    return not follows_number and (ends_with_noun or len(word) > 3) and word[-1] not in "은는을를에와로"


def _is_place_name(word: str) -> bool:
    """Return whether `word` names a place, or does with an administrative suffix: 안암동, 송파(구)."""
    features = lookup_noun(word)
    if "지명" in features:
        return True
    if has_loanword_syllable(word):
        return False
    if features.startswith("NNP,*") and word.endswith(("동", "로", "길", "읍", "면")):
        return True
    return any(lookup_noun(word + suffix).startswith(("NNP,지명", "NNP,*")) for suffix in "동구읍면")


@RULES.register("percentage", rf"(?={NUMBER_PATTERN} ?%){_AMOUNT}{UNIT_PATTERN}")
@RULES.register("measure", rf"(?!{NUMBER_PATTERN} ?%){_AMOUNT}{UNIT_PATTERN}")
def _verbalize_measure(match: Match, context: Context) -> str:
    unit_name = UNITS[match["unit"]]
    if unit_name in ("시간", "개") and not match["scale"]:
        return attach_unit(verbalize_count(match["number"], "", unit_name), match)
    return attach_unit(_verbalize_amount(match) + " ", match)


@RULES.register("measure", rf"(?!3M){_AMOUNT}(?P<unit>[{''.join(_CAPITAL_UNITS)}])(?![A-Za-z0-9])")
def _verbalize_capital_unit(match: Match, context: Context) -> str | None:
    if match["unit"] == "K" and len(match["number"]) < 4:  # 4K is a resolution, and 10K a race
        return None
    if _IDENTIFIER_LEFT.search(context.left) or _IDENTIFIER_RIGHT.match(context.right):
        return None
    return GuessedText(f"{_verbalize_amount(match)} {_CAPITAL_UNITS[match['unit']]}")


@RULES.register("measure", r"(?<![A-Za-z])(?:kg|km|cm|mm|mg|ml|kcal|kWh|m²|m³|km²)(?![A-Za-z.])")
def _verbalize_unit(match: Match, context: Context) -> str:
    """Verbalize a unit without a number: kg당, 수십 km."""
    return UNITS[match[0]]


@RULES.register("acronym", r"(?<=[A-Za-z])(?<!\dx)\d(?![\d,.]\d|\d)|\d(?=[A-Z](?![a-z]))(?!X\d)")
def _verbalize_digit_in_name(match: Match, context: Context) -> str | None:
    """Verbalize a single digit attached to letters in English (MP3, 5G), unless a counter follows."""
    if re.match("[년월일위층호번회차개명]", context.right):
        return None
    if context.left.endswith(("x", "X")) and is_multiplication(context.left[:-1], match[0]):
        return None
    return append_space(ENGLISH_NUMERALS[int(match[0])], context.right)


@RULES.register("ordinal", rf"(?:(?<=제)(?<![가-힣]제)|(?=\d++ ?번?째)){_AMOUNT}")
@RULES.register("decimal", rf"(?=[\d,]{{1,30}}+\.\d){_AMOUNT}")
@RULES.register("number", rf"(?!(?<=제)(?<![가-힣]제)|\d++ ?번?째|[\d,]{{1,30}}+\.\d){_AMOUNT}")
def _verbalize_cardinal(match: Match, context: Context) -> str:
    if match["scale"] or match["over"]:
        return append_space(_verbalize_amount(match), context.right)
    return verbalize_count(match["number"], context.left, context.right)


def _verbalize_amount(match: Match) -> str:
    return _verbalize_scaled(match["number"], (match["over"] or "") + (match["scale"] or ""))


def _verbalize_scaled(number: str, scale: str) -> str:
    """Verbalize a number with its multiplier: 1천 → 천 and 1만 → 만, but 1억 → 일억."""
    return scale if number == "1" and scale[:1] in tuple("십백천만") else verbalize_number(number) + scale
