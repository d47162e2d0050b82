from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from saltlib import SaltError, explain, normalize, pronounce, tokenize
from saltlib.companions.speech_tokens.guides import build_guide
from saltlib.text.data import load_word_list
from saltlib.text.g2p.lexicon import read_lexicon


@pytest.mark.parametrize(
    ("lexicon", "text", "expected"),
    [
        ({"김밥": "김빱"}, "참치김밥을 먹어", "참치김빠블 머거"),
        ({"효과": "효과"}, "효과가", "효과가"),
        ({"버스": "뻐쓰"}, "버스가", "뻐쓰가"),
        ({"깻잎": "깬닙"}, "깻잎이, 깻잎만", "깬니피, 깬님만"),
        ({"선릉": "선능", "선릉역": "설릉녁"}, "선릉, 선릉역", "선능, 설릉녁"),
        ({"과": "꽈"}, "사과", "사과"),
        ({"네가": "니가"}, "네가 해, 동네가", "니가 해, 동네가"),
        ({"하고": "하구"}, "하고, 공부하고", "하구, 공부하구"),
        ({"할 일": "하 릴"}, "할 일이", "하 리리"),
        ({"뉴스": "뉴스"}, "뉴스", "뉴스"),
        ({"OST": "오스트"}, "OST를, POST, ost", "오스트를, 포스트, 오에스티"),
        ({"ost": "오스트"}, "OST, ost", "오스트, 오스트"),
        ({"코로나19": "코로나 일구"}, "신종코로나19는, 코로나190", "신종코로나 일구는, 코로나 백꾸십"),
        ({"19": "일구"}, "19, 1.19, 119", "일구, 일 쩌 밀구, 백씹꾸"),
        ({"ea": "개"}, "3ea", "세 개"),
        ({"♥": "하트", "の": "노"}, "♥ の ★", "하트 노"),
        ({"그것이": "그게"}, "그것이 좋다", "그게 조타"),
        ({"사": "사아"}, "사과, 사", "사과, 사아"),
        ({"ＯＳＴ": "오스트"}, "OST", "오스트"),
    ],
)
def test_lexicon_overrides_front_end(lexicon, text, expected):
    assert pronounce(text, lexicon=lexicon) == expected


def test_tokenize_applies_lexicon():
    assert tokenize("버스", "phoneme", lexicon={"버스": "뻐쓰"}) == ["ㅃ", "ㅓ", "ㅆ", "ㅡ"]


@pytest.mark.parametrize(
    "entry", [("버스", "bus"), ("김밥", ["김빱"]), ("꽃잎", "꼰닢"), ("김밥", None), (3, "삼"), ("", "")]
)
def test_parse_lexicon_names_invalid_entry(entry):
    with pytest.raises(SaltError, match=f"lexicon entry {entry[0]!r}"):
        pronounce("", lexicon=dict([entry]))


@pytest.mark.slow
def test_lexicon_can_override_every_word():
    words = load_word_list("lesson")
    for index, word in enumerate(word.strip(".,?") for word in words):
        expected = "쀼" * len(word)
        assert expected in pronounce(
            " ".join(words[max(0, index - 2) : index + 3]), lexicon={word: expected}
        ), word


@given(st.text(st.characters(categories=["L", "Nd", "So"]), min_size=1, max_size=8))
def test_lexicon_can_verbalize_any_text(text):
    if normalize("가", {text: "쀼" * 9}) == "가" and text.strip("\u3164"):
        assert normalize(f"가 {text} 나", {text: "쀼" * 9}) == f"가 {'쀼' * 9} 나"


@pytest.mark.slow
def test_lexicon_applies_to_all_schemes_engines_and_guides():
    lexicon = {"OST": "오스트"}
    for scheme, g2p in [("grapheme", "standard"), ("salt-n", "standard"), ("salt-n", "g2pk")]:
        assert tokenize("OST", scheme, g2p, lexicon) == tokenize("오스트", scheme, g2p)
    assert "OST → 오스트  your lexicon" in str(explain("OST", lexicon=lexicon))
    assert [span.hangul for span in build_guide("OST 국물", lexicon).spans] == ["오스트", "궁"]


@pytest.mark.parametrize(
    "content",
    [
        '원문,발음\n네가,니가\n"1,000",천\n3:1,삼 대 일',
        '발음,원문\n니가,네가\n천,"1,000"\n삼 대 일,3:1',
        "발음\t바꿀 말\n니가\t네가\n천\t1,000\n삼 대 일\t3:1",
        "내 사전\n\n네가|니가\n1,000|천\n3:1|삼 대 일",
        "네가: 니가\n1,000: 천\n3:1: 삼 대 일",
    ],
)
def test_read_lexicon_skips_header_and_title(tmp_path, content):
    (tmp_path / "words.txt").write_text(content, "utf-8")
    assert read_lexicon(tmp_path / "words.txt") == {"네가": "니가", "1,000": "천", "3:1": "삼 대 일"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("김밥,김빱\n효과\n", "row 2: expected a spelling"),
        ("김밥,김빱\n김밥,김밥\n", "row 2: 김밥 already has the pronunciation 김빱"),
        ("버스,뻐s\n", "row 1: .*written in Hangul"),
        ("word,said\n", "no row"),
    ],
)
def test_read_lexicon_names_invalid_row(tmp_path, content, message):
    (tmp_path / "words.csv").write_text(content, "utf-8")
    with pytest.raises(SaltError, match=message):
        read_lexicon(tmp_path / "words.csv")


@pytest.mark.parametrize("path_type", [str, Path])
def test_lexicon_argument_accepts_path(tmp_path, path_type):
    (tmp_path / "words.csv").write_text("김밥,김빱\nOST,오스트", "utf-8")
    path = path_type(tmp_path / "words.csv")
    assert pronounce(["김밥", "OST"], lexicon=path) == ["김빱", "오스트"]
    assert explain("OST", lexicon=path).tokens == tokenize("OST", "salt-n", lexicon=path)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1,효과,효꽈\n2,김밥,김빱", {"효과": "효꽈", "김밥": "김빱"}),
        ("효과,명사,효꽈", {"효과": "효꽈"}),
        ("김밥,김빱\n효과,효꽈,자주 틀림", {"김밥": "김빱", "효과": "효꽈"}),
        ("OST,오 에스 티,acronym", {"OST": "오 에스 티"}),
        ("OST -> 오 에스 티\n1,000->천\n효과 → 효꽈", {"OST": "오 에스 티", "1,000": "천", "효과": "효꽈"}),
        ("OST => 오 에스 티", {"OST": "오 에스 티"}),
        ("번호 표기 발음\n1 OST 오스트", {"OST": "오스트"}),
    ],
)
def test_read_lexicon_finds_columns(tmp_path, content, expected):
    (tmp_path / "words.txt").write_text(content, "utf-8")
    assert read_lexicon(tmp_path / "words.txt") == expected


@pytest.mark.parametrize(
    "content",
    [
        "OST 오 에스 티",
        "김밥,김빱\n밥 상 밥쌍",
        "표기 발음\nOST 오 에스 티",
        "1,OST,오스트",
        "OST,약어,오스트",
        "의사,명사,닥터",
    ],
)
def test_read_lexicon_rejects_ambiguous_row(tmp_path, content):
    (tmp_path / "words.txt").write_text(content, "utf-8")
    with pytest.raises(SaltError, match=r"row \d: .* ambiguous"):
        read_lexicon(tmp_path / "words.txt")
