import pytest

from saltlib import SaltError, explain, normalize
from saltlib.text.normalization import find_spans

CASES = {
    "ㅋㅋㅋ 목소리 ㅠ ㅠ": "목소리",
    "좋아요^^감사 :) (´･ω･`) T_T": "좋아요 감사",
    "★사과★를 😀👍🏽☃️": "사과를",
    "<b>3</b>명&nbsp;왔다<br/>네": "세 명 왔다 네",
    "&lt;기생충&gt; &amp; **괴물**": "'기생충' 앤드 괴물",
    "도쿄(東京)에서 이순신(李舜臣, 장군)": "도쿄에서 이순신(장군)",
    "友情(우정)": "(우정)",
    "서울→부산": "서울, 부산",
    # Similar patterns that are pronounced
    "ㅋ은 자음, 받침 ㅎ": "키읔은 자음, 받침 히읗",
    "김 씨(女), 3일(月)": "김 씨(여), 삼 일 월요일",
    "3*4, 0.0, 3%→5%": "삼 곱하기 사, 영 점 영, 삼 퍼센트에서 오 퍼센트",
    "김○○ 씨": "김 땡땡 씨",
    "예:(가) (a_b)": "예:(가) (에이 언더바 비)",
}


@pytest.mark.parametrize(("raw_text", "expected"), CASES.items())
def test_normalize_removes_unspoken_text(raw_text, expected):
    assert normalize(raw_text) == expected


@pytest.mark.parametrize("raw_text", ["2^3", "도쿄(とうきょう)", "5%↑", "3<5"])
def test_normalize_rejects_meaningful_symbols(raw_text):
    with pytest.raises(SaltError, match="cannot read"):
        normalize(raw_text)


def test_explain_shows_unspoken_spans():
    explanation = explain("우정(友情)이 깊다^^")
    assert [span.written for span in explanation.spans if span.kind == "unspoken"] == ["(友情)", "^^"]
    assert "^^ → (nothing)" in str(explanation) and "unspoken" in explanation._repr_html_()


def test_find_spans_marks_guesses():
    text = "coffee, sprint, KBS, 3명, 2편은, 3번 버스, 아이폰6"
    assert [span.written for span in find_spans(text) if span.guessed] == ["sprint", "2", "6"]
    assert not any(span.guessed for span in find_spans("sprint", {"sprint": "스프린트"}))
    assert "english, guessed" in str(explain("sprint"))
