import unicodedata

import pytest

from saltlib import SaltError, normalize
from saltlib.text.normalization import find_spans, normalize_readable

CASES = {
    # Sino-Korean numerals
    "19세기": "십구 세기",
    "3개월": "삼 개월",
    "212345원": "이십일만 이천삼백사십오 원",
    "10000원": "만 원",
    "100,010,000": "일억 일만",
    "1만2천원": "만 이천 원",
    "5만여 명": "오만여 명",
    "3은 4를": "삼은 사를",
    "5달러": "오 달러",
    "1" * 21: "일" * 21,
    # Native numerals
    "3명": "세 명",
    "3 명이": "세 명이",
    "20살": "스무 살",
    "75마리": "일흔다섯 마리",
    "102명": "백두 명",
    "2시간": "두 시간",
    "24시간": "이십사 시간",
    "3번 갔다": "세 번 갔다",
    "1번만": "한 번만",
    "3번 버스": "삼 번 버스",
    "차 3대": "차 세 대",
    "30대 남자": "삼십 대 남자",
    "3대 기업": "삼 대 기업",
    # Ordinals
    "1번째 손님": "첫 번째 손님",
    "11번째 손님": "열한 번째 손님",
    "3째": "셋째",
    "제3장": "제삼 장",
    "어제 3장": "어제 세 장",
    # Decimals, fractions, signs and equations
    "0.0305": "영 점 영삼영오",
    "1.5배": "일 점 오 배",
    "3/5을": "오 분의 삼을",
    "1½컵": "일과 이 분의 일 컵",
    "-5℃": "마이너스 오 도",
    "1+2=3": "일 더하기 이는 삼",
    "5-2=3": "오 빼기 이는 삼",
    "3x4": "삼 곱하기 사",
    "영하 -3도": "영하 삼 도",
    "10²": "십 제곱",
    "3:1로": "삼 대 일로",
    "3-2로": "삼 대 이로",
    # Ranges
    "40-50초": "사십에서 오십 초",
    "3~4명": "세 명에서 네 명",
    "3~4만 원": "삼만에서 사만 원",
    "3시~5시": "세 시에서 다섯 시",
    "$10~$20": "십 달러에서 이십 달러",
    "12-34번지": "십이 다시 삼십사 번지",
    # Dates and times
    "2024-06-01에": "이천이십사 년 유월 일 일에",
    "10월 16일": "시월 십육 일",
    "6·25 전쟁": "육이오 전쟁",
    "3.1절": "삼일절",
    "9:05": "아홉 시 오 분",
    "3:30 PM": "오후 세 시 삼십 분",
    # Phone numbers and codes
    "010-987-6543": "공일공 구팔칠 육오사삼",
    "(02) 123-4567": "(공이) 일이삼 사오육칠",
    "119에 신고": "일일구에 신고",
    "119명": "백열아홉 명",
    "007": "공공칠",
    # Money, units and percentages
    "₩5,000": "오천 원",
    "$3만": "삼만 달러",
    "400m 경주": "사백 미터 경주",
    "100km/h": "시속 백 킬로미터",
    "84㎡": "팔십사 제곱미터",
    "2.5%p": "이 점 오 퍼센트 포인트",
    # Latin letters
    "2031년 KBS": "이천삼십일 년 케이비에스",
    "NASA와 R&D": "나사와 알앤디",
    "MP3": "엠피 쓰리",
    "COVID-19": "코비드 십구",
    "YouTube를": "유튜브를",
    "K-POP": "케이 팝",
    "café": "카페",
    "sprint": "스프린트",
    "naver.com": "네이버 닷 컴",
    "Alice, gangnam, smartwatch": "앨리스, 강남, 스마트워치",
    "hdmi OECD PISA": "에이치디엠아이 오이씨디 피사",
    "Dr. Kim의 a.pdf": "닥터 김의 에이 닷 피디에프",
    "좋다.ok": "좋다.오케이",
    # Disambiguation by context
    "영화 3편을, 3편보다": "영화 세 편을, 삼 편보다",
    "상품권 3장, 교재 3장": "상품권 세 장, 교재 삼 장",
    "아이폰 6, 아이폰 6개, 그림6": "아이폰 식스, 아이폰 여섯 개, 그림 육",
    "4.19 혁명, 평점 4.19": "사일구 혁명, 평점 사 점 일구",
    "3-2 승리, 3-2반": "삼 대 이 승리, 삼 다시 이 반",
    "비밀번호 302, 방 번호 302호": "비밀번호 삼공이, 방 번호 삼백이 호",
    "전류 12A, 좌석 12A": "전류 십이 암페어, 좌석 십이 에이",
    "2~300명, 1~20명": "이삼백 명, 한 명에서 스무 명",
    "프로 3년차, CAD 3D, 금리 3.5 대책": "프로 삼 년차, 캐드 쓰리 디, 금리 삼 점 오 대책",
    "4시니까, 4시즌": "네 시니까, 사 시즌",
    "3/4가, 종로 3가": "사 분의 삼이, 종로 삼가",
    "₩1조 5,000억, $1.5M, ₩500원": "일조 오천억 원, 백오십만 달러, 오백 원",
    "30%이고, 3kg고, 30%이 넘고": "삼십 퍼센트이고, 삼 킬로그램이고, 삼십 퍼센트가 넘고",
    "영화 102편, KE102편": "영화 백두 편, 케이이 백이 편",
    "2번 구매함, 2번 우편함에, 3번 경고로": "두 번 구매함, 이 번 우편함에, 세 번 경고로",
    "코드 404오류, 코드 200바이트": "코드 사공사 오류, 코드 이백 바이트",
    "2021년형 X5, 2m x 5m": "이천이십일 년형 엑스 파이브, 이 미터 곱하기 오 미터",
    "3:20초, 3:20분": "삼 분 이십 초, 세 시 이십 분",
    "3.5GPA, 3.5GPa": "삼 점 오 지피에이, 삼 점 오 기가파스칼",
    # Hanja
    "大韓民國": "대한민국",
    "金 씨와 金": "김 씨와 금",
    "女子 男女": "여자 남녀",
    "比率 不動産 音樂": "비율 부동산 음악",
    # Jamo and character canonicalization
    "ㄴ과 ㅏ": "니은과 아",
    "ㅎ은 탈락, ㅇㅋ": "히읗은 탈락, 오케이",
    "１２３ ＡＢ！": "백이십삼 에이비!",
    unicodedata.normalize("NFD", "닭 한 마리"): "닭 한 마리",
    "“안녕” ‘네’": "\"안녕\" '네'",
    "사과·배": "사과, 배",
    "\ufeff 가\t나\n\n다\u200b": "가 나 다",
}


@pytest.mark.parametrize(("raw_text", "expected"), CASES.items())
def test_normalize_matches_expected(raw_text, expected):
    assert normalize(raw_text) == expected


@pytest.mark.parametrize("character", ["§", "あ", "Ж", "\x00", "\ud800", "♭", "∮", "ㆁ"])
def test_normalize_rejects_unsupported_character(character):
    with pytest.raises(SaltError, match=f"U\\+{ord(character):04X}"):
        normalize(f"가{character} 5개")
    assert normalize_readable(f"가{character} 5개") == f"가{character} 다섯 개"


def test_normalize_rejects_archaic_vowel_in_syllable():
    with pytest.raises(SaltError, match="cannot read"):
        normalize("\u1112\u119e\u11ab글")


@pytest.mark.parametrize(("raw_text", "is_guess"), [("3/4/2025", True), ("3/15/2025", False)])
def test_find_spans_marks_ambiguous_date_order(raw_text, is_guess):
    assert [(span.kind, span.guessed) for span in find_spans(raw_text)] == [("date", is_guess)]


def test_normalize_rejects_non_string():
    with pytest.raises(SaltError, match="text must be a str"):
        normalize(None)


def test_find_spans_reports_raw_text_offsets():
    text = unicodedata.normalize("NFD", "쌀 ") + "３㎏을 9:30에"
    spans = [span for span in find_spans(text) if span.kind != "text"]
    actual = [(span.kind, text[span.start : span.end], span.spoken) for span in spans]
    assert actual == [("measure", "３㎏", "삼 킬로그램"), ("time", "9:30", "아홉 시 삼십 분")]


@pytest.mark.parametrize(
    ("raw_text", "kind"),
    [
        *(("12", "number"), ("1.5", "decimal"), ("2번째", "ordinal"), ("5%", "percentage"), ("$5", "money")),
        *(("1/3", "fraction"), ("2020-01-02", "date"), ("010-1234-5678", "phone"), ("TV", "acronym")),
        *(("coffee", "english"), ("山", "hanja"), ("ㄱ", "jamo"), ("1~2", "range"), ("あ", "unreadable")),
    ],
)
def test_find_spans_assigns_kind(raw_text, kind):
    assert find_spans(raw_text)[0].kind == kind
