from itertools import product

import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saltlib import cer, normalize
from saltlib.evaluation import error_rates
from saltlib.evaluation.error_rates import count_errors, select_nearest_variants
from saltlib.evaluation.phone_errors import find_syllable_errors
from saltlib.text.normalization.numerals import to_native_korean, to_sino_korean
from saltlib.text.normalization.variants import list_verbalizations


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected_edits"),
    [
        ("이십 명", "20명", 0),
        ("열두세 살", "12~13살", 0),
        ("이틀 뒤 세 시 반", "2일 뒤 3:30", 0),
        ("십육 세에서 십팔 세", "16~18세", 0),
        ("삼 점 오 킬로", "3.5kg", 0),
        ("십 제곱", "10²", 0),
        ("오 제곱미터와 세제곱", "5m²와 ³", 0),
        ("케이이 칠공삼 편", "KE703편", 0),
        ("이 미터 바이 삼 미터", "2m x 3m", 0),
        ("오 킬로", "6kg", 1),
        ("이십 명이 왔다", "20명 왔다", 1),
        ("이십 명", "2명", 1),
        ("오 도", "-5도", 2),
        ("세 년", "3년", 1),
        ("오 킬로그램", "오 킬로", 2),
    ],
)
def test_count_errors_accepts_only_valid_verbalizations(reference, hypothesis, expected_edits):
    assert count_errors(reference, hypothesis).character_edits == expected_edits


def test_valid_verbalization_has_no_word_or_syllable_errors():
    assert count_errors("이십 명이 왔다", "20명이 왔다").word_edits == 0
    assert find_syllable_errors("이십 명이 왔다", "20명이 왔다") == {}


@given(st.integers(1, 120), st.integers(1, 120), st.sampled_from([to_sino_korean, to_native_korean]))
def test_cer_is_zero_only_for_equal_numbers(reference, hypothesis, to_numeral):
    assert (cer([f"{to_numeral(reference)} 명"], [f"{hypothesis}명"]) == 0) == (reference == hypothesis)


@given(
    st.integers(1, 10**6).map(str),
    st.sampled_from(["{}명이 왔다", "{}원입니다", "{}kg", "{}%가 올랐다", "3.{}초", "{}번 버스", "5~{}개"]),
    st.data(),
)
def test_cer_counts_substituted_digit(number, template, data):
    index = data.draw(st.integers(0, len(number) - 1))
    digit = data.draw(st.sampled_from(sorted(set("0123456789") - {number[index]})))
    changed = number[:index] + digit + number[index + 1 :]
    assert cer([template.format(number)], [template.format(changed)]) > 0


@given(
    st.integers(1, 9999),
    st.sampled_from(["{}명이 TV를 봤다", "사과 {}개를 샀어요", "{}km를 달렸다"]),
    st.data(),
)
def test_cer_counts_deleted_syllable(number, template, data):
    text = template.format(number)
    index = data.draw(
        st.sampled_from([index for index, character in enumerate(text) if "가" <= character <= "힣"])
    )
    assert cer([text], [text[:index] + text[index + 1 :]]) > 0


def test_count_errors_is_linear_in_number_count(monkeypatch):
    """Count edit distance cells, because a timing assertion would be flaky."""
    cell_counts = []
    extend_edit_row = error_rates._extend_edit_row

    def count_cells(*args):
        cell_counts.append(len(args[0]) * len(args[1]))
        return extend_edit_row(*args)

    monkeypatch.setattr(error_rates, "_extend_edit_row", count_cells)
    totals = []
    for count in (200, 800):
        assert count_errors("이십 명과 " * count, "20명과 " * count).character_edits == 0
        totals.append(sum(cell_counts) - sum(totals))
    assert 3 < totals[1] / totals[0] < 5


@pytest.mark.slow
def test_count_errors_aligns_long_hypothesis():
    assert count_errors("이십 명이 오 킬로를 갔다. " * 400, "20명이 5km를 갔다. " * 400).character_edits == 0


@given(st.lists(st.sampled_from([*"0123 ,~-.:/%일명ㅋ", "kg", "TV", "$"]), max_size=12).map("".join))
def test_list_verbalizations_starts_with_normalized_text(text):
    assert " ".join("".join(variants[0] for variants in list_verbalizations(text)).split()) == normalize(text)


words = st.text("abc", max_size=3)


@given(st.lists(st.lists(words, min_size=1, max_size=3), max_size=4), st.text("abc", min_size=1, max_size=8))
def test_select_nearest_variants_minimizes_edit_distance(choices, reference):
    def compute_cer(parts):
        return jiwer.cer(reference, "".join(parts))

    selected = map(list.__getitem__, choices, select_nearest_variants(choices, reference))
    assert compute_cer(selected) == min(map(compute_cer, product(*choices)))
