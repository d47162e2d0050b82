"""The functions that the notebooks define in their `method` cells match the library's."""

import itertools
from functools import cache
from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from toy_corpus import PROJECT

import saltlib
from saltlib.evaluation.error_rates import count_errors
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import NOTEBOOKS, load_profile
from saltlib.experiment.selection import select_best_checkpoints
from saltlib.experiment.training import build_trainer
from saltlib.listening.analysis import analyze_ratings
from saltlib.listening.simulation import Panel
from saltlib.stats import significance
from saltlib.stats.sentences import differences, intervals
from saltlib.study import findings, token_tables
from saltlib.text import statistics

SYLLABLES = st.characters(min_codepoint=ord("가"), max_codepoint=ord("힣"))
TEXTS = st.lists(
    st.sampled_from([*"가나다 ,", "2개", "두 개", "20명", "이십 명", "TV", "티비"]), max_size=8
).map(" ".join)


def read_code_cells(number):
    notebook = nbformat.read(PROJECT / f"notebooks/{NOTEBOOKS[number - 1]}.ipynb", 4)
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@cache
def load_methods(number):
    """Return the namespace of the imports and `method` cells of notebook `number`."""
    cells = read_code_cells(number)
    namespace = {}
    exec(cells[1].source.partition("\nstudy = ")[0], namespace)
    for cell in cells:
        if "method" in cell.metadata.get("tags", []):
            exec(cell.source, namespace)
    return namespace


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=60), st.sampled_from([0.25, 1, 2.5, 5]))
def test_efficiency_and_gini_match_library(counts, alpha):
    expected = statistics.compute_renyi_efficiency(counts, alpha)
    assert load_methods(1)["renyi_efficiency"](counts, alpha) == pytest.approx(expected)
    assert load_methods(1)["gini"](counts) == pytest.approx(statistics.compute_gini(counts), abs=1e-9)


@pytest.mark.parametrize(("alpha", "expected"), [(0, 1), (400, 0.4661), (np.inf, 0.4650)])
def test_efficiency_is_finite_at_extreme_alpha(alpha, expected):
    assert load_methods(1)["renyi_efficiency"]([60, 20, 20], alpha) == pytest.approx(expected, abs=1e-4)


@given(st.lists(st.text(SYLLABLES, min_size=1, max_size=4), min_size=1, max_size=4))
def test_tokenizer_matches_salt_n(words):
    text = " ".join(words) + "."
    assert load_methods(2)["tokenize"](saltlib.pronounce(text)) == saltlib.tokenize(text, "salt-n")


@pytest.mark.slow
def test_training_loop_matches_trainer(tiny_profile, tmp_path):
    run = open_experiment(tiny_profile(tmp_path, **{"split.train": "6s"})).runs[0]
    losses = list(load_methods(3)["run_training_steps"](build_trainer(run), 6))
    trainer = build_trainer(run)
    steps = [trainer.train_step(batch) for batch in itertools.islice(trainer.iterate_batches(), 6)]
    assert losses == pytest.approx([row["loss"] for row in trainer._to_log_rows(steps)], rel=1e-3)


@given(TEXTS, TEXTS)
def test_error_count_matches_library(reference, hypothesis):
    expected = count_errors(reference, hypothesis)[:2]
    assert load_methods(4)["count_character_errors"](reference, hypothesis) == expected


@given(st.lists(st.sampled_from([0.1, 0.2, 0.3]), min_size=12, max_size=12))
def test_checkpoint_selection_matches_library(rates):
    curve = pd.DataFrame(itertools.product("ab", [0, 1], [10, 20, 30]), columns=["arm", "seed", "step"])
    curve["cer"] = rates
    assert load_methods(4)["select_best"](curve).sort_index().equals(select_best_checkpoints(curve))


@pytest.fixture(scope="module")
def errors():
    rng = np.random.default_rng(0)
    lengths = rng.integers(5, 40, 60)
    return pd.concat(
        pd.DataFrame({"arm": arm, "seed": 0, "id": range(60), "characters": lengths}).assign(
            character_edits=rng.binomial(lengths, rate), custom=rng.normal(-1, size=60)
        )
        for arm, rate in [("a", 0.3), ("b", 0.1), ("c", 0.1)]
    )


def test_paired_difference_matches_library(errors):
    expected = differences(errors, [("a", "b")]).loc[0, ["difference", "low", "high"]]
    assert load_methods(5)["compute_paired_difference"](errors, "a", "b") == pytest.approx(tuple(expected))


def test_custom_metric_gets_t_intervals(errors):
    a, b = (errors.custom[errors.arm == arm] for arm in "ab")
    mean = intervals(errors, ["arm"], ["custom"]).iloc[0]
    assert (mean.custom_low, mean.custom_high) == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    assert differences(errors, [("a", "b")], "custom").p[0] == pytest.approx(stats.ttest_rel(a, b).pvalue)
    with pytest.raises(saltlib.SaltError, match="no numeric column 'arm'"):
        intervals(errors, ["arm"], ["arm"])


def test_token_table_aligns_schemes_by_phoneme():
    schemes = {"phoneme": "phoneme", "no-silent": "no-silent", "syllable": "syllable", "mine": list}
    rows = token_tables.tokens("안아", schemes, "standard").data.iloc[:, 1:].map("".join).to_numpy().tolist()
    assert rows == [list("ㅇㅏㄴㅏ"), ["", *"ㅏㄴㅏ"], ["아", "", "나", ""], ["아", "", "나", ""]]


def test_findings_follow_sign_and_significance(errors):
    table = differences(errors, [("a", "b"), ("b", "a"), ("c", "b")])
    higher, lower, equal = findings.differences(table, has_seeds=False)
    assert "a has a higher CER than b" in higher
    assert "b has a lower" in lower
    assert "c and b do not differ significantly" in equal
    assert findings.ranking(intervals(errors, ["arm"], ["cer"])).split(", ")[-1].startswith("a ")


@pytest.mark.parametrize("true_mos", [[3.4, 3.0], [3.5, 3.3, 3.1, 3.0, 3.0]])
def test_listener_means_anova_and_holm_match_library(true_mos):
    methods = load_methods(6)
    analysis = analyze_ratings(Panel().simulate_ratings(true_mos, 12))
    means = methods["compute_listener_means"](analysis.ratings)
    assert list(means.mean()[analysis.mos.system]) == pytest.approx(list(analysis.mos.mos))
    assert methods["run_anova"](means) == pytest.approx(
        [analysis.anova[key] for key in ("F", "epsilon", "p")]
    )
    p_values = pd.Series([*analysis.pairs.p, np.nan])
    expected = significance.apply_holm_correction(p_values.to_numpy())
    np.testing.assert_allclose(methods["correct_with_holm"](p_values), expected)


@pytest.mark.parametrize(
    ("number", "correct", "incorrect"),
    [
        (1, 30, 20),
        (1, "30", "thirty"),
        (2, "ㄱ ㅜ ㅇᶜ ㅁ ㅜ ㄹ", "ㄱ ㅜ ㄱ ㅁ ㅜ ㄹ"),
        pytest.param(3, 0.0015, 0.006, marks=pytest.mark.slow),
        (4, 3, 2),
        (5, 200, 100),
        (6, 1, 3),
    ],
)
def test_exercise_accepts_only_correct_answer(capsys, number, correct, incorrect):
    [cell] = [cell for cell in read_code_cells(number) if "exercise" in cell.metadata.get("tags", [])]
    study = SimpleNamespace(profile=load_profile("tiny"))
    namespace = load_methods(number) | {"alpha": 2.5, "engine": {}, "study": study}
    for answer, expected in [(None, "Not answered"), (correct, "Right!"), (incorrect, "Not quite")]:
        exec(cell.source.replace("answer = None", f"answer = {answer!r}"), namespace)
        assert capsys.readouterr().out.startswith(expected)
