import re
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from saltlib import SaltError, explain, normalize, tokenize
from saltlib.text.normalization import find_spans, normalize_readable
from saltlib.text.normalization.numerals import to_sino_korean
from saltlib.text.schemes import PAPER_SCHEMES, to_scheme

syllables = st.characters(min_codepoint=0xAC00, max_codepoint=0xD7A3)
# Random Unicode seldom forms a date or a compound, so pieces of them are mixed in.
pieces = st.sampled_from(
    [
        *"0123456789 .,:/-~+=%$·'\"()ㄱㅏ山",
        "10",
        "2024",
        "km",
        "AB",
        "love",
        "명",
        "번",
        "월",
        "만",
        "제",
        "꽃",
        "잎",
        *(
            "^^",
            "ㅋ",
            "♥",
            "<b>",
            "&amp;",
            "&nbsp;",
            "(月)",
            "(화)",
            "일",
            "은",
            "USD",
            ".hwp",
            "아이폰",
            "ㅠ_ㅠ",
        ),
    ]
)
readable = st.lists(pieces | syllables, max_size=20).map("".join)
any_text = st.lists(pieces | syllables | st.characters(), max_size=20).map("".join) | st.text()
schemes = st.sampled_from(PAPER_SCHEMES)


@given(any_text, schemes)
def test_any_text_gives_tokens_of_the_vocabulary_or_names_a_character(text, scheme):
    try:
        tokens = tokenize(text, scheme)
    except SaltError as error:
        named = re.fullmatch(r"cannot read .* \(U\+([0-9A-F]+)\)", str(error))
        assert chr(int(named[1], 16)) in normalize_readable(text)
    else:
        assert set(tokens) <= set(to_scheme(scheme).vocabulary)


@given(readable, schemes.filter(lambda name: name != "grapheme"))
def test_removing_tags_gives_phoneme(text, scheme):
    assert [token[0] for token in tokenize(text, scheme)] == tokenize(text, "phoneme")


@given(any_text)
def test_spans_cover_the_text_and_spell_its_normal_form(text):
    spans = find_spans(text)
    assert " ".join("".join(span.spoken for span in spans).split()) == normalize_readable(text)
    assert "".join(text[span.start : span.end] for span in spans) == text


@given(readable)
def test_normalising_twice_changes_nothing(text):
    assert normalize(normalize(text)) == normalize(text)


@given(st.lists(st.text(syllables | st.sampled_from(".,?!"), min_size=1)).map(" ".join))
def test_plain_hangul_is_unchanged_whether_composed_or_not(text):
    assert normalize(text) == normalize(unicodedata.normalize("NFD", text)) == text


@given(readable)
def test_replaying_the_changes_gives_the_pronunciation(text):
    explanation = explain(text)
    spoken = explanation.normalized
    for change in explanation.changes:
        assert spoken[change.start : change.end] == change.before
        spoken = spoken[: change.start] + change.after + spoken[change.end :]
    assert spoken == explanation.pronounced


@given(st.integers(1, 10**20 - 1))
def test_sino_korean_numerals_read_back(number):
    total = group = digit = 0
    for syllable in to_sino_korean(number).replace(" ", ""):
        if syllable in "만억조경":
            total += (group + digit or 1) * 10_000 ** ("만억조경".index(syllable) + 1)
            group = digit = 0
        elif syllable in "십백천":
            group, digit = group + (digit or 1) * 10 ** ("십백천".index(syllable) + 1), 0
        else:
            digit = "영일이삼사오육칠팔구".index(syllable)
    assert total + group + digit == number
