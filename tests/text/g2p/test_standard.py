import pytest

from saltlib import SaltError, pronounce
from saltlib.text.g2p import SoundChange, apply_rules, trace_rules
from saltlib.text.g2p.rules import RULES

# Errors reported for other front ends, each followed by similar words.
REGRESSIONS = """
    흙칼=흑칼 닭털=닥털  값없다=가법따 끝없다=끄덥따  붙여서=부처서 닫혀서=다처서  찻잎=찬닙 고춧잎=고춘닙
    낮하고=나타고 닭하고=다카고  첫아들=처다들 첫인상=처딘상  넓적다리=넙쩍따리 넓적하다=넙쩌카다
    짓밟고=짇빱꼬 짓밟는=짇빰는  알약=알략 가루약=가루약 두통약=두통냑  끝에=끄테 밑에서=미테서
    늦어서=느저서 찾아서=차자서  밟아서=발바서 짧아서=짤바서  결정=결쩡 실수=실쑤 출장=출짱
    침대=침대 감자=감자 남자=남자  잠옷을=자모슬 속옷이=소고시
"""
# Similar spellings that only morphology distinguishes.
CONTRASTS = {
    "신발을 신고 나갔다": "신바를 신꼬 나갇따",
    "경찰에 신고했다": "경차레 신고핻따",
    "빵을 만든다": "빵을 만든다",
    "앉아 앉고": "안자 안꼬",
    "옮기다, 옮고": "옴기다, 옴꼬",
    "맑고, 닭고기": "말꼬, 닥꼬기",
    "일일이, 흙일, 생일": "일리리, 흥닐, 생일",
    "싫증, 싫지": "실쯩, 실치",
    "밭이, 밭일": "바치, 반닐",
    "내일 갈게요": "내일 갈께요",
    "살고 싶다": "살고 십따",
    "기술자, 기술사업, 골드": "기술짜, 기술사업, 골드",
    "할 일, 지난 1년": "할 릴, 지난 일 련",
    "안전성, 남한산성": "안전썽, 남한산성",
    "문과 창문": "문과 창문",
    "불가리아의 물가": "불가리아의 물까",
    "판매가 늘었다, 판매가 인상, 판매가격": "판매가 느럳따, 판매까 인상, 판매가격",
    "정신과 의사, 정신과 육체": "정신꽈 의사, 정신과 육체",
    "차 두 대가 왔다, 3주가 지났다, 주가 올랐다": "차 두 대가 왇따, 삼 주가 지낟따, 주까 올랃따",
    "철도 파업, 철도 없다": "철또 파업, 철도 업따",
    "남깁니다, 남기로": "남김니다, 남끼로",
    "날지 못해, 날 수 있어": "날지 모태, 날 쑤 이써",
    "산업용, 부작용": "사넘뇽, 부자굥",
    "뉴스, 버스": "뉴쓰, 버스",
    "난로, 생산량": "날로, 생산냥",
    "16, 3.5, 10개": "심뉵, 삼 쩌 모, 열 깨",
}
ACROSS_SPACES = {
    "밥 먹는다": "밤 멍는다",
    "옷 한 벌": "오 탄 벌",
    "먹을 것": "머글 껃",
    "옷 입다": "온 닙따",
    "유명한 요리사": "유명한 요리사",
    "가족 여행, 최근 연구": "가종 녀행, 최근 연구",
    "하는 일, 좋은 아침": "하는 닐, 조은 아침",
    "몸 안, 3월": "모 만, 사 뭘",
    "맛있는 라면": "마신는 라면",
    "저는 어제": "저는 어제",
    "밥을 나눠": "바블 나눠",
    "밥, 먹자": "밥, 먹짜",
    "'꽃'이": "'꼬'치",
}


@pytest.mark.parametrize(
    ("text", "pronunciation"),
    [*(pair.split("=") for pair in REGRESSIONS.split()), *CONTRASTS.items(), *ACROSS_SPACES.items()],
)
def test_pronounce_matches_expected(text, pronunciation):
    assert pronounce(text) == pronunciation


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.rewrite.__name__)
def test_rule_produces_its_docstring_example(rule):
    text, _, rest = rule.rewrite.__doc__.partition(" [")
    pronunciation, changes = trace_rules(text)
    assert pronunciation == rest.partition("]")[0]
    assert (rule.name, rule.article) in [(change.rule, change.article) for change in changes]


def test_morpheme_list_applies_to_inflections_and_compounds():
    assert pronounce("문고리를, 살인사건이, 설익었다") == "문꼬리를, 사린사꺼니, 설리걷따"
    assert apply_rules("문고리를", use_morpheme_list=False) == "문고리를"


def test_pronounce_rejects_invalid_arguments():
    with pytest.raises(SaltError, match="must map spellings"):
        pronounce("", lexicon=["김밥"])
    with pytest.raises(SaltError, match="takes no lexicon"):
        pronounce("", "g2pk", {"김밥": "김빱"})
    with pytest.raises(SaltError, match="unknown g2p engine"):
        pronounce("", "espeak")


def test_pronounce_handles_text_longer_than_analyzer_limit():
    assert pronounce("국물이 늦어서 " * 500) == ("궁무리 느저서 " * 500).strip()
    assert pronounce("가" * 2000) == "가" * 2000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "꽃잎",
            [
                SoundChange.N_INSERTION,
                SoundChange.CODA_SIMPLIFICATION,
                SoundChange.NASALIZATION,
                SoundChange.CODA_SIMPLIFICATION,
            ],
        ),
        ("닭을", [SoundChange.LIAISON]),
        ("놓는", [SoundChange.NASALIZATION]),
        ("뉴스", [SoundChange.TENSING]),
        ("무늬", [SoundChange.OTHER]),
    ],
)
def test_trace_rules_reports_sound_changes(text, expected):
    assert [change.sound_change for change in trace_rules(text)[1]] == expected
