"""Saving, displaying and redrawing tables and figures."""

import io
import json
import re
import shutil
import subprocess
import sys
import warnings

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from toy_corpus import PROJECT

from saltlib.cli import main
from saltlib.corpus.utterance import Credit
from saltlib.files import compute_digest
from saltlib.study import control_plots, corpus_plots, plots
from saltlib.study.report import Report, redraw_figures, render_audio_players, style_table
from saltlib.study.results import ResultsDirectory
from saltlib.study.style import use_temporary_style
from saltlib.tables import read_table, to_csv_bytes, to_latex


def test_plot_style_has_glyphs_for_hangul_and_tags():
    with use_temporary_style(), warnings.catch_warnings(action="error"):
        figure = plt.figure()
        figure.text(0, 0, "한글 ㄱⁱ ㅅʲ ㄴᶜ ㄺ ␣ α")
        figure.savefig(io.BytesIO())


def test_report_escapes_html_and_formulas(toy_corpus_directory, tmp_path):
    report = Report(ResultsDirectory(tmp_path), "<script>")
    table = pd.DataFrame({"id": ["=1+1", "<script>"], "cer": [-0.5, 1]})
    report.save(table=table)
    assert (tmp_path / "table.csv").read_text().splitlines()[1] == "'=1+1,-0.5"
    assert "<script>" not in report.table(table).to_html()
    assert "<script>" not in render_audio_players({"<script>": toy_corpus_directory / "1/1_0000.wav"}).data


def test_report_with_fewer_credits_keeps_the_others(tmp_path):
    credits = (Credit("Speech", "thanks"), Credit("Test set", "thanks too"))
    results = ResultsDirectory(tmp_path / "results")
    for count in (2, 1):
        Report(results, "caption", credits[:count]).save(table=pd.DataFrame({"cer": [1]}))
    assert (tmp_path / "results/CREDITS.txt").read_text() == "Speech\nthanks\nTest set\nthanks too\n"
    assert len(list(tmp_path.rglob("CREDITS.txt"))) == 1


def test_saved_table_round_trips(tmp_path):
    table = pd.DataFrame({"arm": ["007", "NA", "=1+1", "'tis"], "cer": [0.5, None, -1.0, 2.0]})
    (tmp_path / "table.csv").write_bytes(to_csv_bytes(table))
    pd.testing.assert_frame_equal(read_table(tmp_path / "table.csv"), table, check_dtype=False)


def test_style_table_does_not_round_p_to_zero():
    assert "0.000" not in style_table(pd.DataFrame({"p": [1e-9], "wilcoxon_p_holm": 1e-9})).to_html()


def copy_results(source, destination, figure_names=()):
    """Copy a results directory, in which only `figure_names` stay listed as figures."""
    shutil.copytree(source, destination, ignore=shutil.ignore_patterns("*.png", "*.pdf", "counts"))
    contents = ResultsDirectory(source).read_contents()
    write_contents(
        destination, contents | {"figures": {name: contents["figures"][name] for name in figure_names}}
    )
    return destination


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("package", ["booktabs", "array"])
def test_redrawn_and_hostile_latex_tables_compile(package, tmp_path):
    if subprocess.run(["kpsewhich", f"{package}.sty"], capture_output=True).returncode:
        pytest.skip(f"{package} is not installed")
    directory = copy_results(PROJECT / "figures/real-1h", tmp_path / "results")
    assert sorted(redraw_figures(directory)) == ["comparisons.tex", "test_intervals.tex", "token_balance.tex"]
    rates = (directory / "test_intervals.tex").read_text("utf-8")
    assert "% Speech: EmotionTTS" in rates
    assert re.search(r"salt-n & \d+\.\d \[\d+\.\d, \d+\.\d\] & ", rates)
    names = ["[base]", "*a<b|", "a_b & 5% #1 $ {x} ~ ^", r"\input{secret}"]
    table = pd.DataFrame({"[a_rm]": names, "cer": [0.123, None, -1, 0], "p": 1e-9, "alpha": 2.5})
    (directory / "hostile.tex").write_bytes(to_latex(table, "한글 · caption\n\\second line", ["cer"]))
    body = "".join(rf"\input{{results/{path.name}}}\par" for path in directory.glob("*.tex"))
    source = rf"\documentclass{{article}}\usepackage{{{package}}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "a.tex").write_text(source)
    process = subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, capture_output=True)
    assert process.returncode == 0, process.stdout


@pytest.mark.slow
def test_redraw_for_paper_moves_title_and_credit_to_text_file(tmp_path, capsys):
    directory = copy_results(PROJECT / "figures/real-1h", tmp_path / "results", ["differences.png"])
    assert main(["redraw", str(directory), "--paper", str(tmp_path / "paper"), "--width", "3"]) == 0
    assert b"/MediaBox [ 0 0 216 " in (tmp_path / "paper/results/differences.pdf").read_bytes()
    title, _, credit = (tmp_path / "paper/results/differences.txt").read_text("utf-8").splitlines()
    assert "95%" in title
    assert credit.startswith("Speech: EmotionTTS")
    assert not (directory / "differences.png").exists()
    assert main(["redraw", str(directory), "--paper", str(tmp_path)])
    assert "would be overwritten" in capsys.readouterr().err


def write_contents(directory, contents):
    (directory / "contents.json").write_text(json.dumps(contents | {"checksum": compute_digest(contents)}))


@pytest.mark.slow
def test_redraw_reproduces_figure_and_calls_only_plot_functions(reopen_study, tmp_path):
    study = reopen_study()
    study.report.figure("loss", plots.loss_curves, loss=plots.smooth_losses(study.train()))
    directory = study.results.directory
    expected = plt.imread(directory / "loss.png")
    (directory / "loss.png").unlink()
    contents = study.results.read_contents()
    for name, function in [("a", "os.mkdir"), ("b", "saltlib.study.plots.Figure")]:
        options = {"path": str(tmp_path / "created")}
        contents["figures"][f"{name}.png"] = {"function": function, "tables": [], "options": options}
    write_contents(directory, contents)
    assert main(["redraw", str(directory)]) == 0
    assert not (tmp_path / "created").exists()
    assert abs(plt.imread(directory / "loss.png") - expected).mean() < 1e-3


@pytest.mark.slow
def test_redraw_draws_committed_figures_without_torch(tmp_path):
    """Each plot function is run once. Every other figure must use one of them and have its tables."""
    seen_functions = set()
    for directory in sorted(PROJECT.glob("figures/*")):
        contents = ResultsDirectory(directory).read_contents()
        assert {path.name for path in directory.glob("*.png")} <= set(contents["figures"]), directory
        copy = tmp_path / directory.name
        shutil.copytree(directory, copy, ignore=shutil.ignore_patterns("*.png", "*.pdf", "counts"))
        for filename, plot_spec in list(contents["figures"].items()):
            assert all((directory / f"{table}.csv").exists() for table in plot_spec["tables"])
            if plot_spec["function"] in seen_functions:
                del contents["figures"][filename]
            seen_functions.add(plot_spec["function"])
        write_contents(copy, contents)
    program = "import sys; from saltlib.cli import main"
    program += "; assert not main(['redraw', *sys.argv[1:]]) and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, *tmp_path.iterdir()], check=True, cwd=PROJECT)
    assert (
        len(list(tmp_path.glob("*/*.png"))) == len(list(tmp_path.glob("*/*.pdf"))) == len(seen_functions) > 15
    )


@pytest.mark.slow
def test_balance_figure_takes_alpha_from_table():
    table = read_table(PROJECT / "figures/demo/token_balance.csv").assign(alpha=4.0)
    with use_temporary_style():
        assert "α = 4" in corpus_plots.balance(table, alpha=1).axes[2].get_title()


@pytest.mark.slow
def test_confusions_figure_has_one_row_per_system():
    table = pd.DataFrame({"system": ["a", "b"], "slot": "onset", "said": "ㄱ", "heard": "ㅋ", "share": 0.1})
    with use_temporary_style():
        titles = [ax.get_title() for ax in control_plots.confusions(table).axes]
    assert [title.split()[0] for title in titles] == list("aaabbb")


@pytest.mark.slow
@pytest.mark.parametrize(("profile", "line_count"), [("demo", 2), ("real-1h", 0)])
def test_cer_curve_draws_ground_truth_only_for_same_sentences(profile, line_count):
    names = ("validation_bands", "chosen_checkpoints", "judge_floor")
    tables = [read_table(PROJECT / f"figures/{profile}/{name}.csv") for name in names]
    with use_temporary_style():
        labels = [line.get_label() for line in plots.cer_curve(*tables).axes[0].lines]
    assert sum(label.startswith("ground truth") for label in labels) == line_count
