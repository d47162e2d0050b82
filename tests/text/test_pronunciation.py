from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from saltlib import SaltError, explain, ipa, normalize, pronounce, tokenize

TEXT_FUNCTIONS = [normalize, pronounce, ipa, partial(tokenize, scheme="salt-n")]
TRANSCRIPTIONS = {
    "고기": "ko.ɡi",
    "밥": "pap̚",
    "사시, 샤워": "sa.ɕi ɕa.wʌ",
    "신라 강": "ɕil.la kaŋ",
    "결혼, 힘, 후추, 흙": "kjʌɾ.ɦon çim ɸu.tɕʰu xɯk̚",
    "옷 안": "o dan",
    "밭 아래": "pa da.ɾɛ",
    "3번, 안 가": "sam bʌn an ɡa",
    "저는 가요": "tɕʌ.nɯn ka.jo",
    "할 일": "hal ʎil",
    "나,가 '가'도": "na ka ka.do",
    "^^": "",
}


@pytest.mark.parametrize(("text", "expected"), TRANSCRIPTIONS.items())
def test_ipa_matches_expected(text, expected):
    assert ipa(text) == explain(text).ipa == expected


def test_ipa_uses_engine_and_lexicon():
    assert ipa("결정", "g2pk") == "kjʌl.dʑʌŋ"
    assert ipa("OST", lexicon={"OST": "오"}) == "o"


def test_liaison_onset_is_not_word_initial():
    assert tokenize("옷 안, 오 단", "salt-vcp") == [*"ㅇㅗ ㄷㅏ", "ㄴᶜ", *", ㅇㅗ ", "ㄷⁱ", "ㅏ", "ㄴᶜ"]


@given(
    st.text(st.characters(min_codepoint=0xAC00, max_codepoint=0xD7A3) | st.sampled_from(" ,'"), max_size=20)
)
def test_ipa_transcribes_every_syllable(text):
    assert len(ipa(text).replace(".", " ").split()) == sum(character >= "가" for character in text)


@pytest.mark.parametrize("function", TEXT_FUNCTIONS)
def test_text_function_maps_list_to_list(function):
    assert function(["국물 3컵", "안녕"]) == [function("국물 3컵"), function("안녕")]
    assert function([]) == []


@pytest.mark.parametrize("function", TEXT_FUNCTIONS)
@pytest.mark.parametrize("text", [("가",), {"가": "나"}, {"가"}, "가".encode(), None, ["가", None], [["가"]]])
def test_text_function_rejects_other_containers(function, text):
    with pytest.raises(SaltError, match=r"text(\[\d\])? must be a str"):
        function(text)
