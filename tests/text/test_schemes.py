import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from saltlib import SaltError, Scheme, tokenize
from saltlib.text.hangul import PUNCTUATION
from saltlib.text.schemes import PAPER_SCHEMES, to_scheme

hangul_text = st.text(
    st.characters(min_codepoint=0xAC00, max_codepoint=0xD7A3) | st.sampled_from(" .,?"), max_size=20
)


@pytest.mark.parametrize(
    ("text", "scheme", "tokens"),
    [
        ("고기", "salt-v", "ㄱⁱ ㅗ ㄱ ㅣ"),
        ("시", "salt-vcp", "ㅅʲ ㅣ"),
        ("밥", "salt-c", "ㅂ ㅏ ㅂᶜ"),
        ("안녕", "salt-n", "ㅇ ㅏ ㄴᶜ ㄴ ㅕ ㅇᶜ"),
        ("말", "salt-nl", "ㅁ ㅏ ㄹᶜ"),
        ("말", "salt-n", "ㅁ ㅏ ㄹ"),
        ("닭", "grapheme", "ㄷ ㅏ ㄺ"),
        ("닭", "phoneme", "ㄷ ㅏ ㄱ"),
        ("국물", "SALT-N", "ㄱ ㅜ ㅇᶜ ㅁ ㅜ ㄹ"),
        ('"고기"', "salt-v", '" ㄱⁱ ㅗ ㄱ ㅣ "'),
        ("혀시", {"initial": "ㄱㄷㅂㅈㅎ", "palatal": "ㅅ"}, "ㅎⁱ ㅕ ㅅʲ ㅣ"),
        ("시", {"initial": "ㅅ", "palatal": ["ㅅ"]}, "ㅅⁱʲ ㅣ"),
    ],
)
def test_tokenize_matches_expected_for_paper_schemes(text, scheme, tokens):
    assert tokenize(text, scheme) == tokens.split()


def test_tokenize_tags_each_word_initial_and_keeps_spaces():
    assert tokenize("가 다!", "salt-v") == ["ㄱⁱ", "ㅏ", " ", "ㄷⁱ", "ㅏ", "!"]


@pytest.mark.parametrize(
    ("scheme", "size"),
    [
        ("phoneme", 40),
        ("salt-n", 43),
        ("salt-vcp", 56),
        ({"initial": "ㄱㄷㅂㅈㅎ", "palatal": "ㅅ", "coda": "ㄱㄴㄷㄹㅁㅂㅇ"}, 53),
    ],
)
def test_vocabulary_size_matches_paper(scheme, size):
    assert len(to_scheme(scheme).vocabulary) - len(PUNCTUATION) == size


def test_scheme_canonicalizes_jamo_sets():
    assert Scheme(coda="ㅇ, ㄴ ㅁ") == Scheme(coda="\u11ab\u11b7\u11bc") == to_scheme("salt-n")


@pytest.mark.parametrize(
    ("scheme", "message"),
    [("salt-x", "salt-x"), ({"coda": "ㅅ"}, "ㅅ"), ({"codas": "ㄴ"}, "codas"), ({"coda": 3}, "3"), (7, "7")],
)
def test_to_scheme_names_invalid_value(scheme, message):
    with pytest.raises(SaltError, match=message):
        tokenize("가", scheme)


@given(hangul_text, st.sampled_from(PAPER_SCHEMES[1:]))
def test_paper_schemes_refine_phoneme(text, scheme):
    tokens = tokenize(text, scheme)
    assert set(tokens) <= set(to_scheme(scheme).vocabulary)
    assert [token[0] for token in tokens] == tokenize(text, "phoneme")


@given(hangul_text)
def test_grapheme_keeps_every_jamo(text):
    decomposed = unicodedata.normalize("NFD", text)
    assert tokenize(decomposed, "grapheme") == tokenize(text, "grapheme")
    assert sum(token not in PUNCTUATION for token in tokenize(text, "grapheme")) == sum(
        character not in PUNCTUATION for character in decomposed
    )


def test_to_dict_keeps_first_release_keys():
    expected = {"initial": "", "palatal": "", "coda": "ㄴㅁㅇ", "pronounced": True, "arbitrary": ()}
    assert to_scheme("salt-n").to_dict() == expected


def test_scheme_first_argument_is_initial():
    assert Scheme("ㄴㅁㅇ") == Scheme(initial="ㄴㅁㅇ") != to_scheme("salt-n")


@pytest.mark.parametrize("argument", ["salt-n", "phoneme", "ㄴ → ㄹ"])
def test_scheme_points_name_to_tokenize(argument):
    with pytest.raises(SaltError, match=rf"first argument.*tokenize\(text, '{argument}'\)"):
        Scheme(argument)
