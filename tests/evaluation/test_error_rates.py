import unicodedata

import pandas as pd
import pytest

from saltlib import SaltError
from saltlib.evaluation.error_rates import apply_lexicon_if_closer, cer, count_errors


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("사과 다섯 개", "사과5개.", 0),
        ("“안녕, 친구!”", "안녕 친구…", 0),
        ("한국어", unicodedata.normalize("NFD", "한국어"), 0),
        ("가나다라", "가나라", 0.25),
        ("가나다라", "", 1),
        ("가나", "가나다라마바", 2),
        ("가나다라", "가나다라 ☃", 0.25),
    ],
)
def test_cer_normalizes_both_texts(reference, hypothesis, expected):
    assert cer([reference], [hypothesis]) == expected


def test_cer_is_total_edits_over_total_length():
    assert cer(["가", "나다라"], ["바", "나다라"]) == 0.25


def test_cer_matches_mappings_by_id():
    assert cer({"a": "사과를 샀다"}, {"a": "전혀 다른 말"}) == 1
    assert cer({"a": "가", "b": "나다라"}, {"b": "나다라", "a": "바"}) == 0.25


def test_cer_accepts_columns_of_one_table():
    table = pd.DataFrame({"reference": ["가", "나다라"], "hypothesis": ["바", "나다라"]}, index=[7, 3])
    assert cer(table.reference, table.hypothesis) == 0.25


def test_cer_caps_edits_only_on_request():
    assert [cer(["가나", "다라"], ["바" * 10, "다라"], capped) for capped in (True, False)] == [0.5, 2.5]


@pytest.mark.parametrize(
    "arguments",
    [
        ("가", "가"),
        (["가"], []),
        (["."], ["가"]),
        ([], []),
        ({"a": "가"}, {"b": "가"}),
        ({"가": "나"}, ["가"]),
        ({"가", "나"}, {"가", "나"}),
        (iter("가"), iter("가")),
        (pd.DataFrame({"text": ["가"]}), pd.DataFrame({"text": ["나"]})),
        (pd.Series({"a": "가", "b": "나"}), pd.Series({"b": "나", "a": "가"})),
    ],
)
def test_cer_rejects_invalid_input(arguments):
    with pytest.raises(SaltError):
        cer(*arguments)


def test_count_errors_counts_words():
    counts = count_errors("오늘 날씨 좋다", "오늘 날씨가 좋다.")
    assert (counts.word_edits, counts.words) == (1, 3)


def test_count_errors_caps_edits_at_reference_length():
    assert count_errors("가나 다", "라 " * 20) == (3, 3, 2, 2, 20, 20)


def test_apply_lexicon_if_closer_applies_only_when_edits_decrease():
    lexicon = {"QX": "퀵스"}
    assert cer(["퀵스가 두 개"], [apply_lexicon_if_closer("퀵스가 두 개", "QX가 2개", lexicon)]) == 0
    assert apply_lexicon_if_closer("큐엑스가 왔다", "QX가 왔다", lexicon) == "QX가 왔다"
