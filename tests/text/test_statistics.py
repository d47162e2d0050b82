import math

import pytest

from saltlib import SaltError
from saltlib.text.statistics import compute_gini, compute_renyi_efficiency, count_ngrams


def test_count_ngrams_crosses_spaces_but_not_utterances():
    counts = count_ngrams([["ㄱ", "ㅏ", " ", "ㄴ", "."], ["ㄱ", "ㅏ"]], 2)
    assert counts == {("ㄱ", "ㅏ"): 2, ("ㅏ", "ㄴ"): 1}


def test_balance_metrics_match_closed_form():
    assert compute_gini([5, 5, 5]) == 0
    assert compute_gini([3, 1]) == 0.25
    assert compute_renyi_efficiency([5, 5, 5]) == pytest.approx(1)
    assert compute_renyi_efficiency([3, 1], alpha=2) == pytest.approx(math.log2(16 / 10))
    assert compute_renyi_efficiency([2, 1, 1], alpha=1) == pytest.approx(1.5 / math.log2(3))


def test_gini_rejects_empty_counts():
    with pytest.raises(SaltError, match="no Hangul"):
        compute_gini([])
