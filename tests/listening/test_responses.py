"""Decoding and screening the page's responses."""

import shutil
from types import SimpleNamespace

import pytest

from saltlib import SaltError
from saltlib.experiment.profile import load_profile
from saltlib.listening.build import build_test
from saltlib.listening.ratings import read_ratings
from saltlib.listening.responses import AnswerKey
from saltlib.study.listening_test import analyze_responses, format_caption


def write_response(listening_test, directory, listener, changes=None):
    """Write a response of format 1, and return its path. An answer of None in `changes` omits the row."""
    key = AnswerKey.read(listening_test.key)
    answers = key.headphones | key.attention | dict.fromkeys(key.clips, 4) | (changes or {})
    rows = [f"1,{key.test},{listener},{item},{answer}\n" for item, answer in answers.items() if answer]
    path = directory / f"{listener}.csv"
    path.write_text("format,test,listener,item,answer\n" + "".join(rows))
    return path


def test_read_ratings_excludes_listeners_with_reasons(listening_test, tmp_path):
    key = AnswerKey.read(listening_test.key)
    ratings_directory = tmp_path / "ratings"
    ratings_directory.mkdir()
    shutil.copy(listening_test.key, tmp_path)
    wrong_answers = [(item, expected % 3 + 1) for item, expected in key.headphones.items()]
    write_response(listening_test, ratings_directory, "one error", dict(wrong_answers[:1]))
    write_response(listening_test, ratings_directory, "loudspeaker", dict(wrong_answers[:2]))
    write_response(listening_test, ratings_directory, "incomplete", {next(iter(key.clips)): None})
    ratings = read_ratings([ratings_directory])
    assert set(ratings.table.listener) == {"one error"}
    assert ratings.excluded_listeners == {
        "loudspeaker": "failed the headphone check, with 4 of 6 correct",
        "incomplete": "did not answer 1 of 15 items",
    }
    unscreened = read_ratings([ratings_directory], screen=False)
    assert len(unscreened.table) == 17 and len(unscreened.notes) == 2 and not unscreened.excluded_listeners
    with pytest.raises(SaltError, match="every listener is excluded"):
        read_ratings([ratings_directory / "loudspeaker.csv"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n1,", "\n3,", "row 2: the format is '3'"),
        (",test-", ",test-0", "row 2: the test is 'test-0"),
        (",me,c", ",me,x", "row 2: the key has no item"),
        (",4\n", ",7\n", "the score '7'"),
    ],
)
def test_read_ratings_rejects_response_that_mismatches_key(listening_test, tmp_path, old, new, message):
    path = write_response(listening_test, tmp_path, "me")
    with pytest.raises(SaltError, match="--key"):
        read_ratings([path])
    with pytest.raises(SaltError, match="not a key of format 1"):
        read_ratings([path], path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SaltError, match=message):
        read_ratings([path], listening_test.key)


def test_read_ratings_prefers_complete_later_response_over_truncated_copy(listening_test, tmp_path):
    key = AnswerKey.read(listening_test.key)
    ratings_directory = tmp_path / "ratings"
    ratings_directory.mkdir()
    answers = key.headphones | key.attention

    def format_response(score, day):
        rows = (answers | dict.fromkeys(key.clips, score)).items()
        lines = [f"2,{key.test},me,{item},{answer},2027-01-0{day}T10:00:00.000Z,2\n" for item, answer in rows]
        return "format,test,listener,item,answer,time,headphone_tries\n" + "".join(lines)

    (ratings_directory / "corrected.csv").write_text(format_response(4, day=2))
    (ratings_directory / "first.csv").write_text(format_response(3, day=1))
    for cut in range(2, 80, 7):
        (ratings_directory / "cut.csv").write_text(format_response(5, day=3)[:-cut])
        ratings = read_ratings([ratings_directory], listening_test.key)
        assert list(ratings.table.score) == [4] * 6 and not ratings.excluded_listeners
    assert "corrected.csv is later than first.csv, and replaces it for me" in ratings.notes
    assert "corrected.csv is more complete than cut.csv, and replaces it for me" in ratings.notes
    assert "me took the headphone check 2 times" in ratings.notes


def test_analyze_responses_falls_back_to_earlier_test(audio_sources, tmp_path):
    old = build_test(*audio_sources, tmp_path / "listening")
    new = build_test(*audio_sources, tmp_path / "listening", seed=1)
    study = SimpleNamespace(profile=load_profile("tiny"), experiment=SimpleNamespace(run_directory=tmp_path))
    (new.ratings / "notes.txt").write_text("Ask Kim.")
    assert analyze_responses(study, new) is None
    write_response(old, old.ratings, "expected directory")
    write_response(old, new.ratings, "misplaced")
    earlier = analyze_responses(study, new)
    assert earlier.ratings.listener.nunique() == 2 and "EARLIER audio" in format_caption(study, earlier, "")
    assert len(read_ratings([old.ratings], new.key).table) == 6
    write_response(new, new.ratings, "today")
    now = analyze_responses(study, new)
    assert set(now.ratings.listener) == {"today"} and not now.is_stale
    assert "misplaced.csv" in now.notes[-1] and "expected directory.csv" in now.notes[-1]


@pytest.mark.parametrize(
    ("field", "skipped_count", "reason"),
    [
        ("headphones", 2, None),
        ("headphones", 4, "could play only 2 of 6 headphone trials"),
        ("attention", 3, "could play none of the attention checks"),
        ("clips", 3, None),
        ("clips", 4, "skipped 4 of 6 rated clips"),
    ],
)
def test_read_ratings_screens_by_the_number_of_skips(listening_test, tmp_path, field, skipped_count, reason):
    items = list(getattr(AnswerKey.read(listening_test.key), field))[:skipped_count]
    write_response(listening_test, tmp_path, "complete")
    write_response(listening_test, tmp_path, "offline", dict.fromkeys(items, "skipped"))
    assert read_ratings([tmp_path], listening_test.key).excluded_listeners.get("offline") == reason


def test_read_ratings_reads_a_response_pasted_into_a_message(listening_test, tmp_path):
    path = write_response(listening_test, tmp_path, "me")
    path.write_text(f"Hello,\n\n{path.read_text()}\nThanks, it was fun, really, a, b, c\nKim\n")
    ratings = read_ratings([path], listening_test.key)
    assert len(ratings.table) == 6 and not ratings.excluded_listeners
    assert sum("not part of a response" in note for note in ratings.notes) == 2


def test_read_ratings_separates_different_audio_under_one_name(audio_sources, tmp_path):
    systems, practice_path = audio_sources
    first, second = systems.values()
    tests = [
        build_test({"anchor": first, "base": audio}, practice_path, tmp_path) for audio in (first, second)
    ]
    for index, test in enumerate(tests):
        write_response(test, test.ratings, f"L{index}")
    table = read_ratings([test.ratings for test in tests]).table
    assert table.system.value_counts().to_dict() == {"anchor": 6} | {
        f"base ({test.directory.name})": 3 for test in tests
    }
