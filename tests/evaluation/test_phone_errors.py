import pandas as pd
import pytest

from saltlib.corpus.utterance import Utterance
from saltlib.evaluation.phone_errors import (
    count_changed_jamo_errors,
    count_jamo_errors,
    find_syllable_errors,
    get_pronounced_syllables,
    summarize_changed_jamo,
)
from saltlib.study import error_tables


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("달이 밝다.", "다리 박따", {}),
        ("사과 3개", "사과 세 개!", {}),
        ("국물이 좋다", "국밥이 좋다", {0: "국", 1: "빠", 2: "비"}),
        ("나무 그늘", "나무 늘", {2: "_"}),
        ("나무", "", {0: "_", 1: "_"}),
        ("나무", "나무 ☃ 위", {}),
        ("겉옷 하나", "겉 옷하나", {}),
    ],
)
def test_find_syllable_errors_ignores_homophones(reference, hypothesis, expected):
    assert find_syllable_errors(reference, hypothesis) == expected


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("붙이는", "부치는", (0, 7)),
        ("내 개", "네 게", (0, 4)),
        ("겉옷 하나", "겉 옷하나", (0, 8)),
        ("겉옷 둘", "겉 옷 물", (2, 8)),
        ("이십 명", "20명", (0, 7)),
        ("달", "탈", (1, 3)),
        ("아이", "", (2, 2)),
        ("달", "달 ☃", (1, 3)),
        ("달", "달달달달", (3, 3)),
    ],
)
def test_count_jamo_errors_compares_pronunciations(reference, hypothesis, expected):
    assert count_jamo_errors(reference, hypothesis) == expected


def test_confusions_exclude_deletions():
    errors = pd.DataFrame([{"arm": "x", "seed": 0, "id": "a", "text": "나무 그늘", "heard": "나무 들"}])
    syllables = error_tables.align_syllables(errors, [Utterance("a", "나무 그늘", "")])
    assert "_" in set(syllables.heard) and "_" not in set(error_tables.confusions(syllables).heard)
    assert len(error_tables.confusions(syllables))


def test_pronounced_syllables_list_their_sound_changes():
    assert get_pronounced_syllables("국물이, 학교") == [
        ("궁", {"nasalisation"}),
        ("무", {"liaison"}),
        ("리", {"liaison"}),
        ("학", {"no change"}),
        ("꾜", {"tensing"}),
    ]


def test_error_tables_count_jamo_and_sound_changes():
    utterances = [Utterance("a", "국물", ""), Utterance("b", "학교 공", "")]
    errors = pd.DataFrame({"arm": "x", "seed": 0, "id": ["a", "b"], "misheard": [{0: "군"}, {}]})
    syllables = error_tables.align_syllables(errors, utterances)
    assert error_tables.confusions(syllables).to_numpy().tolist() == [["coda", "ㅇ", "ㄴ", 1, 0.5]]
    fractions = dict(error_tables.by_slot(syllables)[["group", "share"]].to_numpy())
    assert fractions == {"onset": 0, "vowel": 0, "coda": 0.2, "nasal coda": 0.5}
    fractions = dict(error_tables.by_sound_change(syllables)[["group", "share"]].to_numpy())
    assert fractions == {"no change": 0, "nasalisation": 1, "tensing": 0}


@pytest.mark.parametrize(("seeds", "ids"), [([0, 1], ["a", "b"]), ([0, 0, 1, 1], ["a", "b", "a", "b"])])
def test_error_tables_count_occurrences_in_the_whole_test_set(seeds, ids):
    utterances = [Utterance("a", "국물", ""), Utterance("b", "학교 공", "")]
    errors = pd.DataFrame({"arm": "x", "seed": seeds, "id": ids, "misheard": [{}] * len(ids)})
    table = error_tables.by_slot(error_tables.align_syllables(errors, utterances))
    assert list(table.occurrences) == [5, 5, 5, 2]


@pytest.mark.parametrize(
    ("scheme", "expected_edits", "expected_count"),
    [
        ("phoneme", 0, 0),
        ("salt-n", 2, 3),
        ("no-silent", 1, 2),
        ("coda ㄴ -> ∅ / _ ㄴ", 1, 1),
        ("onset ㄴ -> ∅ / ㄴ _", 0, 1),
        ("syllable", 4, 11),
        ({"arbitrary": {"ㅁ": 1}}, 1, 2),
    ],
)
def test_count_changed_jamo_errors_counts_only_changed_jamo(scheme, expected_edits, expected_count):
    """The first coda is substituted, and the last syllable is deleted."""
    errors = pd.DataFrame([{"arm": "a", "seed": 0, "id": "x", "misheard": {0: "암", 3: "_"}}])
    [row] = count_changed_jamo_errors(errors, [Utterance("x", "안녕, 마음.", "")], scheme).itertuples()
    assert (row.character_edits, row.characters, row.all_jamo) == (expected_edits, expected_count, 11)


def test_summarize_changed_jamo_gives_rate_and_frequency_by_scheme_and_arm():
    texts = {"x": "산과 강", "y": "바다"}
    hypotheses = {("a", "x"): "삼과 강", ("a", "y"): "파다", ("b", "x"): "산과 강", ("b", "y"): "바다"}
    errors = pd.DataFrame(
        {"arm": arm, "seed": 0, "id": key, "text": texts[key], "heard": hypothesis}
        for (arm, key), hypothesis in hypotheses.items()
    )
    utterances = [Utterance(key, text, "") for key, text in texts.items()]
    table = summarize_changed_jamo(errors, utterances, {"nasals": "salt-n", "none": "phoneme"})
    assert table.iloc[:2, :5].values.tolist() == [
        ["nasals", 2, 2 / 12, "a", 0.5],
        ["nasals", 2, 2 / 12, "b", 0],
    ]
    assert table.occurrences[2] == 0 and table.error_rate[2:].isna().all()
