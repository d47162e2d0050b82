"""Rules for numeric notations: dates, times, phone numbers, codes, fractions, scores and equations."""

import re

from saltlib.text.hangul import split_syllable
from saltlib.text.normalization.counters import (
    COUNTER_BOUNDARY,
    append_space,
    has_attached_unit,
    has_counter,
    needs_space,
    verbalize_count,
)
from saltlib.text.normalization.numerals import (
    NUMBER_PATTERN,
    UNIT_PATTERN,
    YEARS,
    attach_unit,
    is_multiplication,
    to_native_korean,
    verbalize_digits,
    verbalize_number,
)
from saltlib.text.normalization.rules import (
    Context,
    GuessedText,
    Match,
    RuleList,
    build_word_pattern,
    mark_guessed,
    parse_mapping,
)

RULES = RuleList()

_MONTH = "(?P<month>1[0-2]|0?[1-9])"
_DAY = r"(?P<day>3[01]|[12]\d|0?[1-9])(?!\d)"
_BOUNDARY = f"(?u:{COUNTER_BOUNDARY.pattern})"
_WEEKDAY_NAMES = dict(zip("月火水木金土日", "월화수목금토일", strict=True))
_WEEKDAY = r"\( ?(?P<weekday>[월화수목금토일月火水木金土日])(?:요일)? ?\)"
_EVENT_NOUN = build_word_pattern("""
    전쟁 사변 운동 혁명 민주 광복 사태 사건 항쟁 선언 테러 쿠데타 선거 총선 대선 재보선 재보궐 보궐 참사 대책
    조치 합의 성명 공동 회담 정상회담 계엄 비상계엄 내란 만세 의거 기념 추모 희생 유공 참전 동란 개각 전당대회
    대지진 지진 군사 학살 집회 대회 부정선거 세월호 판문점 묘지 묘역 특별법 경축 폭동 대란 담화 개헌 국민투표
    지선 정변 반란
""")
# Up to two words may precede the event noun: 8.31 부동산 대책.
_EVENT_RIGHT = re.compile(f"절| ?(?:[가-힣]{{2,5}} ?)??(?:[가-힣]{{2,3}} ?)?{_EVENT_NOUN}")
_HISTORIC_DATES = ("6.25", "8.15", "5.18", "4.19", "5.16", "9.11", "10.26", "12.12")
_MEASUREMENT_LEFT = re.compile(
    "(?:[율률]|점수|지수|평점|학점|별점|평균|금리|값|규모|진도|시력|버전|\\b약)[은는이가]? ?$"
)

_OPERATORS = parse_mapping("+=더하기 -=빼기 ×=곱하기 x=곱하기 *=곱하기 ÷=나누기 /=나누기")
_EMERGENCY_CALL = "에 ?(?:전화|신고|연락)|[에로를] | ?(?:신고|구[급조]|상황실)"
# Cues that three or more digits are a code rather than a quantity.
_CODE_LEFT = re.compile(
    "(?:(?<!등)번호|[끝뒷앞] ?자리|[네세] 자리|비번|암호|패스워드|코드|PIN|핀"
    "|내선|계좌|학번|사번|군번|국번|콜센터|상담 ?전화"
    r"|핫라인|국번 ?없이|번호판|전화|문의"
    r"|ARS|OTP|CVC|\d\d[가-힣](?<![년월일시분초만억조천원]))(?:[은는가이]|:)? ?\(?$"
)
_CODE_RIGHT = re.compile(
    "번?(?:으?로|에)? ?(?:전화|문의|신고|연락|문자|상담|콜센터|빌딩)"
    "|번?[을를만] (?:누르|눌러|입력)|으?로 (?:시작하|끝나)"
)
_LENGTH_LEFT = re.compile(r"(\d+|[가-힣]+) ?자리(?: ?(?:숫자|번호))?[은는이가]?:? ?\(?$")
_COPULA_RIGHT = re.compile("인(?:데|지|가|\\b)")
_SCORE_LEFT = re.compile("스코어|점수|전적|세트|전반|후반|연장|승부차기|합계|경기|결과|[을를에] $")
_SCORE_RIGHT = re.compile(
    "으?로|의 [가-힣]*[승패]| ?(?:[가-힣]{0,2}[승패]|무승부|동점|리드|스코어|제압|역전|상황"
    "|균형|영봉|셧아웃|우위|열세|이[기겼긴]|졌|뒤[지진졌]|앞[서선섰])"
)
_ADDRESS_LEFT = re.compile("(?:(?<!으)[동리로길]|\\d가|\\b산|번지|그림|\\b표|문제|예제|\\b제) ?$|[A-Za-z]$")
_HOTLINE_NUMBERS = ("1339", "1366", "1388", "1393", "1330", "1332", "1350", "1372", "1398", "1399")
# The prefixes of nationwide business numbers, which are also plausible years.
_BUSINESS_PREFIX = re.compile("15(?:22|33|44|66|77|88|99)|16(?:00|44|61|66|68|70|88)|18(?:00|11|33|55|77|99)")
_MAX_LIFESPAN_YEARS = 110
_MAX_ERA_YEARS = 700


def _verbalize_month(month: str) -> str:
    return verbalize_count(month, "", "월") + "월"


def _verbalize_hour(hour: str, meridiem: str | None) -> str:
    prefix = {"a": "오전 ", "p": "오후 "}[meridiem.lower()] if meridiem else ""
    return prefix + verbalize_count(hour, "", "시") + "시"


@RULES.register(
    "date",
    rf"(?P<year>\d{{4}}|\d\d(?=\.\d\d\.\d\d(?!\.?\d)))"
    rf"(?P<mark>[-/]|\. ?){_MONTH}(?P=mark){_DAY}(?:일|\.(?= ?[가-힣(~]))?",
)
def _verbalize_date(match: Match, context: Context) -> str:
    return f"{verbalize_number(match['year'])} 년 {_verbalize_month_and_day(match, context)}"


@RULES.register("date", rf"{_MONTH}(?:/|\. ?){_DAY}\.?(?= ?\([월화수목금토일]\)| ?[월화수목금토일]요일)")
@RULES.register("date", rf"{_MONTH}/{_DAY}(?=까지|부터|~\d\d?/\d)")
def _verbalize_month_and_day(match: Match, context: Context) -> str:
    return f"{_verbalize_month(match['month'])} {verbalize_number(match['day'])} 일"


@RULES.register("date", r"(\d\d?)([-/.])(\d\d?)\2((?:19|20)\d\d)(?![-/.]?\d)")
def _verbalize_year_last_date(match: Match, context: Context) -> str | None:
    """Verbalize 12/25/2023 and 25.12.2023. If both orders are valid, only periods put the day first."""
    month, separator, day, year = match.groups()
    is_ambiguous = max(int(month), int(day)) <= 12 and int(month) != int(day)
    if int(month) > 12 or (is_ambiguous and separator == "."):
        month, day = day, month
    if not (1 <= int(month) <= 12 and 1 <= int(day) <= 31):
        return None
    text = f"{verbalize_number(year)} 년 {_verbalize_month(month)} {verbalize_number(day)} 일"
    return mark_guessed(text, is_ambiguous)


@RULES.register("range", f"[-~] ?(?=[월화수목금토일](?:요일|{_BOUNDARY}))")
def _verbalize_weekday_range_dash(match: Match, context: Context) -> str | None:
    """Verbalize the dash of 월~금 and 월요일-금요일."""
    follows_weekday = re.search(r"(?<![-~\w])[월화수목금토일](?:요일)? ?$", context.left)
    return "에서 " if follows_weekday else None


@RULES.register("date", _WEEKDAY)
def _verbalize_weekday(match: Match, context: Context) -> str | None:
    if not re.search(r"(?:\d\.?|\d ?일|오늘|내일|모레|어제) ?$", context.left):
        return None
    return _WEEKDAY_NAMES.get(match["weekday"], match["weekday"]) + "요일"


@RULES.register("date", r"([1-4])[/.·]4(?= ?분기)")
def _verbalize_quarter(match: Match, context: Context) -> str | None:
    """Verbalize 1/4분기 as 일사 분기. 3·4분기 is a list of two quarters."""
    return None if match[0] == "3·4" else f"{verbalize_number(match[1])}사 "


@RULES.register("date", r"((?:19|20)\d\d)\.(0[1-9]|1[0-2]|[1-9](?=월))(?![\d%]|\.\d| ?[A-Za-z]|포인트)월?")
def _verbalize_year_and_month(match: Match, context: Context) -> str | None:
    is_stock_index = re.search("(?:코스피|지수)[은는가]? $", context.left)
    if is_stock_index or has_counter(context.right):
        return None
    return GuessedText(f"{verbalize_number(match[1])} 년 {_verbalize_month(match[2])}")


@RULES.register("date", rf"{_MONTH}(?P<mark>[·.]){_DAY}(?![·.]\d|[학월위호번층차년%A-Za-z])")
def _verbalize_event_date(match: Match, context: Context) -> str | None:
    """Verbalize a date that names an event: 6·25 → 육이오."""
    if has_counter(context.right) and not re.match(f"절| ?{_EVENT_NOUN}", context.right):
        return None
    has_event_noun = _EVENT_RIGHT.match(context.right) is not None
    is_event = has_event_noun or match[0] in _HISTORIC_DATES
    if match["mark"] == "." and (not is_event or _MEASUREMENT_LEFT.search(context.left)):
        return None
    day = match["day"]
    day_text = verbalize_number(day) if day.endswith("0") or day == match["month"] else verbalize_digits(day)
    return mark_guessed(verbalize_number(match["month"]) + day_text, is_guess=not has_event_noun)


@RULES.register(
    "date",
    r"((?:19|20)?\d\d)[-/~]((?:19|20)?\d\d)(?= ?(?:시즌|학년도|회계))|((?:19|20)\d\d)[-/](\d\d)(?![-/.]?\d)",
)
def _verbalize_season(match: Match, context: Context) -> str | None:
    """Verbalize 2018-19 시즌. Without such a noun, the two years must be consecutive."""
    first_year, second_year = filter(None, match.groups())
    has_season_noun = match[3] is None
    if not has_season_noun and int(second_year) != int(first_year[2:]) + 1:
        return None
    separator = "에서 " if not has_season_noun and has_counter(context.right) else " "
    verbalize_year = verbalize_digits if second_year.startswith("0") else verbalize_number
    return append_space(verbalize_number(first_year) + separator + verbalize_year(second_year), context.right)


@RULES.register(
    "time",
    r"(2[0-4]|[01]?\d):([0-5]\d)(?::([0-5]\d))?(?![\d:])"
    rf"(?: ?([AaPp])\.?[Mm]\b|([시분초])(?={_BOUNDARY}))?",
)
def _verbalize_time(match: Match, context: Context) -> str | None:
    """Verbalize a clock time. A unit after it is not repeated: 10:30분 → 열 시 삼십 분."""
    if re.match("(?:으?로|의) (?:이[기겼긴]|졌|지고|승|패|비[기겼]|비율)", context.right):
        return None  # a score or a ratio
    hour, minute, second, meridiem, last_unit = match.groups()
    if last_unit == "초" and not second:  # a duration: 3:20초
        return f"{verbalize_number(hour)} 분 {verbalize_number(minute)} 초"
    parts = [_verbalize_hour(hour, meridiem)]
    for number, unit in ((minute, "분"), (second, "초")):
        if number and int(number):
            parts.append(f"{verbalize_number(number)} {unit}")
    return " ".join(parts)


@RULES.register("time", r"(1[0-2]|[1-9]) ?([AaPp])\.?[Mm]\b")
def _verbalize_hour_with_meridiem(match: Match, context: Context) -> str:
    return _verbalize_hour(match[1], match[2])


@RULES.register("range", r"(?!(?:19|20)\d\d)([1-9]\d{2,3})-(?=([1-9]\d{2,3})(?![-.,]?\d| ?[A-Za-z%]))")
def _verbalize_start_year(match: Match, context: Context) -> str | None:
    """Verbalize the start of a range of years, which resembles a phone number: 이순신(1545-1598)."""
    start_year, end_year = map(int, match.groups())
    right_context = context.right[len(match[2]) :]
    has_phone_cue = _CODE_LEFT.search(context.left) or _CODE_RIGHT.match(right_context.removeprefix(")"))
    if has_phone_cue or needs_space(right_context) or not start_year < end_year < YEARS.stop:
        return None
    is_business_prefix = _BUSINESS_PREFIX.fullmatch(match[1])
    if right_context.startswith(")"):
        max_duration = _MAX_LIFESPAN_YEARS if is_business_prefix else _MAX_ERA_YEARS
    elif start_year in YEARS and not is_business_prefix:
        max_duration = _MAX_LIFESPAN_YEARS
    else:
        return None
    is_plausible = end_year - start_year <= max_duration
    return GuessedText(verbalize_number(match[1]) + "에서 ") if is_plausible else None


@RULES.register("code", r"0\d++(?![.,]\d|[년월일시분초])|\d\d(?= ?학번)")
@RULES.register("code", r"\d{2,6}(?:-\d{2,8}){2,5}(?![\d=])|\d{6}-\d{7}(?!\d)")
@RULES.register("phone", rf"(?:11[2349]|911)(?={_EMERGENCY_CALL})")
@RULES.register("phone", r"(?!(?:19|20)\d\d-(?:19|20)\d\d|\d+0-\d+00)\d{3,4}-\d{4}(?![-\d년원명개])")
@RULES.register("phone", r"0\d{1,3}[-. ]\d{3,4}[-. ]\d{4}(?!\d)")
@RULES.register("phone", r"\+\d{1,3}(?:[- ]\d{1,4}){3,4}(?!\d)")
def _verbalize_digit_groups(match: Match, context: Context) -> str:
    prefix = "플러스 " if match[0].startswith("+") else ""
    groups = " ".join(map(verbalize_digits, re.findall("[0-9]+", match[0])))
    return append_space(prefix + groups, context.right)


@RULES.register("code", r"\d{2,}+(?![,.]\d|[-~%/:]| ?[A-Za-z])")
def _verbalize_code(match: Match, context: Context) -> str | None:
    """Verbalize 비밀번호 1234, 뒤 2자리 58 and 1339로 전화. A unit other than 번 indicates a quantity."""
    digits = match[0]
    has_right_cue = len(digits) > 2 and _CODE_RIGHT.match(context.right)
    has_left_cue = len(digits) > 2 and _CODE_LEFT.search(context.left)
    has_cue = has_right_cue or has_left_cue or _has_stated_length(digits, context.left)
    if not has_cue and digits not in _HOTLINE_NUMBERS:
        return None
    if context.right.startswith("번"):
        is_quantity = digits.endswith("00") and has_counter(context.right)
    elif has_right_cue or _COPULA_RIGHT.match(context.right):
        is_quantity = False
    else:
        is_quantity = has_counter(context.right) or has_attached_unit(context.right)
    return None if is_quantity else GuessedText(_verbalize_digit_groups(match, context))


def _has_stated_length(digits: str, left_context: str) -> bool:
    """Return whether the left context states the length of `digits`: 마지막 4자리 4821."""
    match = _LENGTH_LEFT.search(left_context)
    return match is not None and match[1] in (str(len(digits)), to_native_korean(len(digits)))


@RULES.register(
    "code",
    r"63(?= ?(?:빌딩|스퀘어|시티))|365(?= (?:열린|코너|의원|약국))"
    r"|\d(?:-\d){2,3}(?= ?(?:포메이션|전술|전형|대형|시스템))",
)
def _verbalize_digits_in_name(match: Match, context: Context) -> str:
    return append_space(verbalize_digits(match[0].replace("-", "")), context.right)


@RULES.register("code", r"\d++(?:\.\d++){2,}+")
def _verbalize_version(match: Match, context: Context) -> str:
    return " 점 ".join(map(verbalize_number, match[0].split(".")))


@RULES.register("arithmetic", rf"{NUMBER_PATTERN}(?: ?[-+×x*÷/] ?{NUMBER_PATTERN}){{1,12}}+ ?= ?")
def _verbalize_equation(match: Match, context: Context) -> str:
    terms = re.findall(f"{NUMBER_PATTERN}|[^ =]", match[0])
    text = " ".join(_OPERATORS.get(term) or verbalize_number(term) for term in terms)
    return text + ("은 " if split_syllable(text[-1])[2] else "는 ")


@RULES.register("number", r"(?<![\d.])([12])\+1(?!\d| ?[-+×=은는])")
def _verbalize_promotion(match: Match, context: Context) -> str:
    """Verbalize a retail promotion, which uses English numerals: 1+1 → 원 플러스 원."""
    return f"{'원' if match[1] == '1' else '투'} 플러스 원"


@RULES.register("fraction", rf"(?:(\d{{1,3}}) )?(\d++)/(\d++)(?!/|\.\d){UNIT_PATTERN}?")
def _verbalize_fraction(match: Match, context: Context) -> str:
    """Verbalize a fraction, denominator first: 3/5 → 오 분의 삼."""
    integer_part, numerator, denominator = match.group(1, 2, 3)
    text = f"{verbalize_number(denominator)} 분의 {verbalize_number(numerator)}"
    if integer_part:
        numeral = verbalize_number(integer_part)
        text = numeral + ("과 " if split_syllable(numeral[-1])[2] else "와 ") + text
    text = attach_unit(f"{text} ", match) if match["unit"] else append_space(text, context.right)
    is_valid_date = len(numerator) <= 2 and int(numerator) <= 12 and 10 < int(denominator[:3]) <= 31
    return mark_guessed(text, is_valid_date)


@RULES.register("ratio", rf"{NUMBER_PATTERN}(?:(?::| : ){NUMBER_PATTERN})++")
def _verbalize_ratio(match: Match, context: Context) -> str:
    numerals = map(verbalize_number, re.findall(NUMBER_PATTERN, match[0]))
    return append_space(" 대 ".join(numerals), context.right)


@RULES.register("ratio", r"(?<!\d-)(\d{1,3}) ?- ?(\d{1,3})(?![-.,]?\d| ?[A-Za-z%=])")
def _verbalize_score(match: Match, context: Context) -> str | None:
    """Verbalize 2-1 신승. Without a cue, a pair that is no range or address is guessed to be a score."""
    is_address = _ADDRESS_LEFT.search(context.left)
    if _SCORE_RIGHT.match(context.right) and not (is_address and context.right.startswith(("로", "으로"))):
        return _verbalize_ratio(match, context)
    if is_address or has_counter(context.right) or context.right.startswith("번"):
        return None
    is_score = int(match[2]) <= int(match[1]) < 20 or "0" in match.groups()
    has_cue = _SCORE_LEFT.search(context.left)
    return GuessedText(_verbalize_ratio(match, context)) if is_score or has_cue else None


@RULES.register("arithmetic", r"(?:(?<=\d)|(?<=\d ))[+×x*÷](?= ?\d)")
def _verbalize_operator(match: Match, context: Context) -> str:
    return _OPERATORS[match[0]] + " "


@RULES.register("arithmetic", "[xX*]")
def _verbalize_dimension_sign(match: Match, context: Context) -> str | None:
    return "곱하기 " if is_multiplication(context.left, context.right) else None
