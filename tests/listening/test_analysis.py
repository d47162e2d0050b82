"""The MOS analysis, checked against pingouin, SciPy, real ratings and simulations."""

import json
import os
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pingouin
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from saltlib import SaltError
from saltlib.cli import main
from saltlib.listening.analysis import analyze_ratings
from saltlib.listening.ratings import Ratings
from saltlib.listening.simulation import Panel, listeners_needed
from saltlib.stats import listeners as statistics
from saltlib.stats.significance import apply_holm_correction
from saltlib.study import mos_plots

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def create_ratings(**systems):
    """Return one rating per listener and system. None is a missing rating."""
    rows = [(f"L{n}", name, "u", s) for name, scores in systems.items() for n, s in enumerate(scores) if s]
    return Ratings(pd.DataFrame(rows, columns=["listener", "system", "utterance", "score"]))


@pytest.mark.slow
def test_mos_command_reproduces_vcc2020_anova(real_data, capsys):
    command = ["mos", str(real_data / "ratings")]
    assert main([*command, "--systems", "ref,team10_intra,team13_intra,team25_intra,team29_intra"]) == 0
    anova = json.loads(capsys.readouterr().out)["anova"]
    assert [round(anova[name], 3) for name in ("df1", "df2", "F", "epsilon")] == [4, 472, 9.749, 0.948]
    assert main(command) == 0
    report = json.loads(capsys.readouterr().out)
    assert len(report["pairs"]) == 62 * 61 // 2
    assert sum(system["ratings"] for system in report["intervals"].values()) == 26_660


@pytest.mark.slow
def test_analyze_ratings_matches_pingouin_on_unbalanced_data():
    table = (
        Panel(sentences=4).simulate_ratings([3.6, 3.3, 3.0, 2.9], 20).table.sample(frac=0.8, random_state=0)
    )
    analysis = analyze_ratings(Ratings(table), sorted(set(table.system)))
    means = table.pivot_table(index="listener", columns="system", values="score").round(12)
    for row in analysis.mos.itertuples():
        system_means = means[row.system].dropna()
        assert (row.low, row.high) == pytest.approx(stats.ttest_1samp(system_means, 0).confidence_interval())
    long_table = means.stack().dropna().reset_index(name="score")
    design = {"data": long_table, "dv": "score", "within": "system", "subject": "listener"}
    expected = pingouin.pairwise_tests(**design, padjust="holm", nan_policy="pairwise")
    np.testing.assert_allclose(analysis.pairs[["t", "p_holm"]], expected[["T", "p_corr"]], atol=1e-6)
    differences = [(means[row.a] - means[row.b]).dropna().round(9) for row in analysis.pairs.itertuples()]
    assert list(analysis.pairs.cohen_dz) == pytest.approx([d.mean() / d.std() for d in differences])
    wilcoxon_p = [pingouin.wilcoxon(d, method="asymptotic").p_val.item() for d in differences]
    assert list(analysis.pairs.wilcoxon_p_holm) == pytest.approx(
        pingouin.multicomp(wilcoxon_p, method="holm")[1]
    )
    anova = pingouin.rm_anova(**design, correction=True).iloc[0]
    friedman = pingouin.friedman(**design).iloc[0]
    assert [analysis.anova[name] for name in ("F", "p", "mauchly_p")] == pytest.approx(
        [anova.F, anova.p_GG_corr, anova.p_spher]
    )
    assert (analysis.friedman["p"], analysis.friedman["kendall_W"]) == pytest.approx(
        (friedman.p_unc, friedman.W)
    )


def test_analyze_ratings_adjusts_for_listener_bias():
    ratings = create_ratings(worse=[4, 4.5, 4, 4.5, None, None, None], better=[4.5, 5, 5, 5, 2, 1, 2])
    analysis = analyze_ratings(ratings)
    assert list(analysis.mos.system) == ["better", "worse"] and analysis.notes[0].endswith("L4, L5, L6")
    [pair] = analysis.pairs.itertuples()
    assert pair.difference == pytest.approx(0.625) == -analysis.mos.mos.diff()[1] and pair.p < 0.05


def test_mos_with_missing_cells_matches_least_squares():
    table = (
        Panel(sentences=1).simulate_ratings([3.6, 3.3, 3.0, 2.9], 20).table.sample(frac=0.6, random_state=0)
    )
    systems, listeners = (pd.get_dummies(table[role], dtype=float) for role in ("system", "listener"))
    weights = np.linalg.lstsq(systems.join(listeners), table.score)[0]
    analysis = analyze_ratings(Ratings(table), list(systems))
    assert list(analysis.mos.mos) == pytest.approx(weights[:4] + weights[4:].mean())


@pytest.mark.parametrize(("listeners", "rated"), [(12, 3), (40, 2), (40, 4)])
@pytest.mark.slow
def test_compare_pairs_with_missing_cells_has_nominal_error_rates(listeners, rated):
    means = Panel().sample_scores([3.0] * 5, (300, listeners)).mean(-1, dtype=float)
    rng = np.random.default_rng(0)
    means[rng.permuted(np.broadcast_to(np.arange(5), means.shape), axis=-1) >= rated] = np.nan
    tables = [pd.DataFrame(table).dropna(axis=1, how="all") for table in means]
    pairs, intervals = (
        pd.concat(map(f, tables)) for f in (statistics.compare_pairs, statistics.estimate_mos)
    )
    assert (
        0.005 < (pairs.p < 0.05).mean() < 0.065
        and ((intervals.low > 3) | (intervals.high < 3)).mean() < 0.075
    )


def test_anova_of_two_systems_equals_t_test():
    analysis = analyze_ratings(create_ratings(a=[5, 4, 4, 3], b=[3, 3, 4, 1]))
    [pair] = analysis.pairs.itertuples()
    assert [analysis.anova[name] for name in ("F", "p", "epsilon")] == pytest.approx([pair.t**2, pair.p, 1])


@pytest.mark.parametrize(
    "systems",
    [
        {"a": [3, 4, 5]},
        {"a": [3], "b": [4]},
        {"a": [3, 3, 3], "b": [3, 3, 3], "c": [3, 3, 3]},
        {"a": [3, 4, 5], "b": [2, 3, 4], "c": [1, 2, 3]},
        {"a": [3, 4, None, None], "b": [None, None, 1, 2]},
    ],
)
@pytest.mark.slow
def test_analyze_ratings_reports_null_for_untestable_data(systems):
    analysis = analyze_ratings(create_ratings(**systems))
    report = json.loads(analysis.to_json(), parse_constant=pytest.fail)
    assert report["anova"]["p"] is None and "there is no ANOVA" in report["notes"][-1]
    assert all(pair["p_holm"] is None for pair in report["pairs"])
    plt.close(mos_plots.mos(analysis.mos, analysis.pairs))


def test_mauchly_test_is_nan_with_fewer_listeners_than_systems():
    anova = analyze_ratings(Panel().simulate_ratings([3.0] * 6, 4)).anova
    assert 0 < anova["p"] < 1 and np.isnan(anova["mauchly_p"])


def test_analyze_ratings_rejects_unknown_and_too_many_systems():
    with pytest.raises(SaltError, match=r"no one rated 'salt_n'.*are salt-n"):
        analyze_ratings(create_ratings(**{"phoneme": [3], "salt-n": [3]}), ["salt_n"])
    with pytest.raises(SaltError, match="limit of 200 systems"):
        analyze_ratings(create_ratings(**{f"s{n}": [3] for n in range(201)}))


@pytest.mark.slow
def test_mos_plot_marks_significant_pairs():
    analysis = analyze_ratings(Panel().simulate_ratings([3.0, 4.0, 3.0], 27))
    figure = mos_plots.mos(analysis.mos, analysis.pairs)
    labels = {text.get_position(): text.get_text() for text in figure.axes[1].texts}
    plt.close(figure)
    assert analysis.mos.system[0] == "simulated B (4.0)" and labels == {
        (0, 1): "***",
        (0, 2): "***",
        (1, 2): "n.s.",
    }


@pytest.mark.slow
def test_mos_command_imports_no_torch_and_keeps_names_as_text(tmp_path):
    create_ratings(**{"=자소$_$": [3, 4, 4], "b": [2, 2, 3]}).table.to_csv(tmp_path / "r.csv", index=False)
    program = "import sys, saltlib.cli; saltlib.cli.main(); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", program, "mos", tmp_path / "r.csv", "--figures", tmp_path / "figures"]
    assert json.loads(subprocess.check_output(command, env={**os.environ, "PYTHONIOENCODING": "ascii"}))[
        "mos"
    ]["b"] == pytest.approx(7 / 3)
    assert "'=자소" in (tmp_path / "figures/mos.csv").read_text("utf-8")
    assert plt.imread(tmp_path / "figures/mos_distribution.png").std() > 0


def test_sample_scores_has_the_true_mos():
    assert Panel().sample_scores([1.5, 3.0, 3.1, 4.6], (20_000,)).mean((0, 2)) == pytest.approx(
        [1.5, 3, 3.1, 4.6], abs=0.01
    )


@pytest.mark.slow
def test_false_positive_rates_are_nominal():
    *valid_rates, uncorrected = Panel().estimate_false_positive_rates(27, test_count=600).rejects
    assert valid_rates == pytest.approx([0.05] * 4, abs=0.025) and uncorrected > 0.2


@pytest.mark.slow
def test_estimate_power_matches_analytic_power():
    panel = Panel()
    means = panel.sample_scores([3.1, 3.0], (20_000,)).mean(-1)
    effect = 0.1 / (means[:, 0] - means[:, 1]).std()
    power = panel.estimate_power([0.1, 0.001], system_count=2, test_count=600)
    expected = [pingouin.power_ttest(effect, n, contrast="paired") for n in power.listeners[6:18]]
    assert list(power.power[6:18]) == pytest.approx(expected, abs=0.06)
    needed, unreachable = listeners_needed(power).listeners
    assert needed == pytest.approx(pingouin.power_ttest(effect, power=0.8, contrast="paired"), rel=0.3)
    assert unreachable is pd.NA


@given(st.lists(st.floats(0, 1) | st.just(np.nan), min_size=1, max_size=8).filter(lambda p: p[0] >= 0))
@pytest.mark.slow
def test_holm_correction_matches_pingouin_with_nan_and_batches(p):
    expected = pingouin.multicomp(p, method="holm")[1]
    np.testing.assert_allclose(apply_holm_correction(np.array([p, p[::-1]])), [expected, expected[::-1]])


@pytest.mark.slow
@pytest.mark.parametrize("content", ['{"chapters": [1, 2]}', "[]", "not JSON"])
def test_mos_figures_keeps_a_users_contents_json(tmp_path, content):
    create_ratings(a=[3, 4, 4], b=[2, 2, 3]).table.to_csv(tmp_path / "r.csv", index=False)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/contents.json").write_text(content)
    assert main(["mos", str(tmp_path / "r.csv"), "--figures", str(tmp_path / "out")]) == 0
    assert (tmp_path / "out/contents.json").read_text() == content and (tmp_path / "out/mos.png").exists()
