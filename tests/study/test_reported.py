import pandas as pd

from saltlib.study.reported import join_paper_results
from saltlib.study.scores import Scores


def test_paper_comparison_uses_uncapped_single_pass_rates():
    counts = {
        "characters": 10,
        "words": 2,
        "character_edits": [10, 0],
        "single_pass_character_edits": [30, 2],
    }
    rows = pd.DataFrame(counts | {"seed": 0, "single_pass_word_edits": [5, 1]})
    arms = rows.assign(arm="tagged", scheme="salt-n")
    scores = Scores([], arms, rows.assign(audio="recordings"), pd.DataFrame(), pd.DataFrame())
    table = join_paper_results(scores, "1h").set_index("arm")
    assert list(table.loc["tagged", ["seed", "cer", "wer", "paper_cer"]]) == [0, 1.6, 1.5, 0.0819]
    assert pd.isna(table.seed["recordings"])
