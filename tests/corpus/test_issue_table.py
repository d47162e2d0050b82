import pytest

from saltlib.corpus.loading import read_corpus
from saltlib.corpus.validation import tabulate_issues, validate_text


@pytest.mark.parametrize(
    "row", ["1/1_0001.wav비밀 문장이다.", "1/1_0001.wav 비밀 문장이다.|비밀 문장이다.", "a_2비밀문장"]
)
def test_issue_table_lists_missing_separator_without_text(tmp_path, row):
    rows = [f"1/2_000{index}.wav|나무 {index}개.|나무 {index}개." for index in range(4)]
    (tmp_path / "transcript.txt").write_text("\n".join([*rows[:2], row, *rows[2:]]), "utf-8")
    corpus = validate_text(read_corpus(tmp_path))
    published = tabulate_issues(corpus).to_csv() + "".join(utterance.id for utterance in corpus.utterances)
    assert "row 3,,missing separator" in published
    assert "비밀" not in published
