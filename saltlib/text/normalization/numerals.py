"""Sino-Korean and native Korean numerals, and the names of the units and currencies that follow them."""

import re

from saltlib.text.data import load_sections
from saltlib.text.normalization.rules import Match, build_alternation, parse_list_mapping, parse_mapping

_DIGITS = "영일이삼사오육칠팔구"
_MYRIADS = ("", "만", "억", "조", "경")
_NATIVE_ONES = ("", "한", "두", "세", "네", "다섯", "여섯", "일곱", "여덟", "아홉")
_NATIVE_TENS = ("", "열", "스물", "서른", "마흔", "쉰", "예순", "일흔", "여든", "아흔")
_MAX_DIGITS = 4 * len(_MYRIADS)
# The four-digit values that are plausible as years.
YEARS = range(1100, 2100)

# Matches 1,234.5 and 1234.5. Possessive quantifiers prevent backtracking over a long digit sequence.
NUMBER_PATTERN = r"(?:\d{1,3}(?:,\d{3}(?!\d))++|\d++)(?:\.\d++)?+"

_WORDS = load_sections("units")
CURRENCIES = parse_mapping(_WORDS["currencies"])
CURRENCY_CODES = parse_mapping(_WORDS["currency_codes"])
_PREFIXES = parse_mapping(_WORDS["metric_prefixes"])
_METRIC_UNITS = parse_list_mapping(_WORDS["metric_units"])
_PREFIX_REQUIRED = _WORDS["prefix_required"].split()

UNITS = CURRENCIES | CURRENCY_CODES
UNITS |= {symbol: name for symbol, (name, _) in _METRIC_UNITS.items() if symbol not in _PREFIX_REQUIRED}
UNITS |= {
    prefix + symbol: _PREFIXES[prefix] + name
    for symbol, (name, prefixes) in _METRIC_UNITS.items()
    for prefix in prefixes
}
UNITS |= parse_mapping(_WORDS["other_units"])
UNITS |= {
    symbol + exponent: exponent_name + UNITS[symbol]
    for symbol in ("mm", "cm", "m", "km")
    for exponents, exponent_name in (("2²", "제곱"), ("3³", "세제곱"))
    for exponent in exponents
}
UNITS |= {symbol.replace("μ", "u"): name for symbol, name in UNITS.items() if "μ" in symbol}
# Longer symbols occur in any letter case: 5000mah, 3KW. On a collision, the later entry has priority.
UNITS = {
    variant: name
    for symbol, name in UNITS.items()
    if len(symbol) > 2 or symbol in ("kW", "Hz", "dB", "cc", "TB", "mg", "kV")
    for variant in (symbol.lower(), symbol.upper(), symbol.capitalize())
    if symbol not in CURRENCY_CODES and variant != "GPA"
} | UNITS
_SPEED_PREFIXES = {"h": "시속", "hr": "시속", "H": "시속", "min": "분속", "s": "초속", "sec": "초속"}
_UNIT = build_alternation(UNITS)
UNIT_PATTERN = (
    rf"(?:(?: (?![A-Z]\b|in\b))?(?P<unit>{_UNIT})(?:/(?P<per>{_UNIT}|H))?(?![A-Za-z](?<![xX])|[xX](?!\d)))"
)
_AMOUNT_LEFT = re.compile(rf"\d(?: ?{_UNIT}|[가-힣]{{1,4}})?( ?)$")


def to_sino_korean(value: int) -> str:
    """Return the Sino-Korean numeral, in groups of four digits: 212345 → 이십일만 이천삼백사십오."""
    if value == 0:
        return "영"
    groups = [(value // 10_000**power % 10_000, name) for power, name in enumerate(_MYRIADS)]
    words = [_verbalize_group(group) + name for group, name in reversed(groups) if group]
    if words[0] == "일만":
        words[0] = "만"
    return " ".join(words)


def _verbalize_group(value: int) -> str:
    return "".join(
        multiplier if digit == "1" and multiplier else _DIGITS[int(digit)] + multiplier
        for digit, multiplier in zip(f"{value:04}", ("천", "백", "십", ""), strict=True)
        if digit != "0"
    )


def to_native_korean(value: int) -> str:
    """Return the native numeral that precedes a counter: 21 → 스물한, 20 → 스무. Hundreds are Sino-Korean."""
    remainder = value % 100
    hundreds = to_sino_korean(value - remainder) if value >= 100 or not remainder else ""
    if remainder == 20:
        return hundreds + "스무"
    return hundreds + _NATIVE_TENS[remainder // 10] + _NATIVE_ONES[remainder % 10]


def verbalize_digits(digits: str, zero: str = "공") -> str:
    """Return the name of each digit, with `zero` for 0: 007 → 공공칠."""
    return "".join(zero if digit == "0" else _DIGITS[int(digit)] for digit in digits)


def parse_integer(number: str) -> int | None:
    """Return the value of a `NUMBER_PATTERN` match, or None if it has decimals or too many digits."""
    digits = number.replace(",", "")
    return int(digits) if digits.isdigit() and len(digits) <= _MAX_DIGITS else None


def verbalize_number(number: str) -> str:
    """Return a `NUMBER_PATTERN` match in Sino-Korean numerals: 0.05 → 영 점 영오."""
    integer_part, _, decimals = number.partition(".")
    value = parse_integer(integer_part)
    text = verbalize_digits(integer_part.replace(",", "")) if value is None else to_sino_korean(value)
    return f"{text} 점 {verbalize_digits(decimals, zero='영')}" if decimals else text


def attach_unit(amount: str, match: Match) -> str:
    """Return `amount` with the unit that `UNIT_PATTERN` matched: 시속 육십 킬로미터, 리터당 오 그램."""
    unit, denominator = match.group("unit", "per")
    text = {"°F": "화씨 ", "mph": "시속 "}.get(unit, "") + amount + UNITS[unit]
    if denominator in _SPEED_PREFIXES and UNITS[unit].endswith(("미터", "마일")):
        return f"{_SPEED_PREFIXES[denominator]} {text}"
    return f"{UNITS.get(denominator, '시간')}당 {text}" if denominator else text


def is_multiplication(left_context: str, right_context: str) -> bool:
    """Return whether an x or * is evenly spaced between two amounts: 10cm x 20cm, but not 2021년형 X5."""
    match = _AMOUNT_LEFT.search(left_context)
    return match is not None and re.match(rf"{match[1]}\d", right_context) is not None
