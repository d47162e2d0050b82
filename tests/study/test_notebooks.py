"""The notebooks, executed by `saltlib run` and by papermill."""

import re
import shutil
import subprocess
import sys

import matplotlib.pyplot as plt
import nbformat
import pandas as pd
import pytest
import yaml
from toy_corpus import PROJECT, generate_sentences

from saltlib.corpus.loading import read_corpus
from saltlib.corpus.practice import practice_sentences
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import NOTEBOOKS, load_profile
from saltlib.study.api import run_profile
from saltlib.study.report import Report
from saltlib.study.style import use_temporary_style

SPLIT = {"validation": 1}  # transcribing the sweep takes most of the time


def run_module(module, *arguments, cwd=PROJECT):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def run_papermill(name, output_directory, *arguments, cwd=PROJECT):
    input_path = PROJECT / f"notebooks/{name}.ipynb"
    return run_module("papermill", input_path, output_directory / "out.ipynb", *arguments, cwd=cwd)


def read_sources(name, output_directory):
    """Return a notebook's code cells, with its parameters set to the run in `output_directory`."""
    cells = nbformat.read(PROJECT / f"notebooks/{name}.ipynb", 4).cells
    sources = [cell.source for cell in cells if cell.cell_type == "code"]
    sources[0] += f"\nprofile = 'tiny'\nsplit = {SPLIT}\nout = {str(output_directory)!r}\nworkers = 1"
    return sources


def run_edited_notebook(directory, name, *replacements):
    """Execute an edited notebook in this process on the run in `directory`. Return its conclusion's HTML."""
    source = "\n".join(read_sources(name, directory))
    for old, new in [*replacements, ("study.conclude(", "conclusion = study.conclude(")]:
        assert source.count(old) == 1
        source = source.replace(old, new)
    namespace = {}
    with use_temporary_style():
        exec(source, namespace)
    return namespace["conclusion"].data


def check_conclusion(html):
    """Assert that a conclusion is at most five sentences, then one table."""
    sentences, _, table = html.partition("</ul>")
    assert 1 <= len(re.findall(r"[.?](?: [A-Z]|</li>)", sentences)) <= 5, sentences
    assert table.count("<table") == 1


def read_conclusion(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    return cells[-1].outputs[-1].data["text/html"]


@pytest.fixture(scope="module")
def completed_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tiny")
    settings = ["tensorboard=true", "workers=1", f"split={SPLIT}"]
    process = run_module("saltlib", "run", "tiny", "--out", directory, "--set", *settings)
    assert process.returncode == 0, process.stderr
    (directory / "stdout.txt").write_text(process.stdout, "utf-8")
    return directory


@pytest.mark.slow
@pytest.mark.parametrize(
    ("index", "old", "new", "plot_call"),
    [
        (0, "np.log(len(shares)) if", "np.log(100) if", "corpus_plots.balance"),
        (1, 'tagged_codas="ㄴㅁㅇ"', 'tagged_codas="ㄹ"', "corpus_plots.token_frequencies"),
        (2, "settings.get_learning_rate(step)", "0.0", "plots.loss_curves"),
        # The next test edits notebook 04.
        (4, "edits[arm] - edits[baseline]", "edits[arm]", "plot_sentence_differences"),
        (5, 'aggfunc="mean"', 'aggfunc="median"', "save_analysis"),
    ],
)
def test_edited_method_cell_changes_figure(completed_run, tmp_path, monkeypatch, index, old, new, plot_call):
    """The cells up to `plot_call` run in this process, and those from the method cell on run again."""
    shutil.copytree(completed_run, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(Report, "picture", lambda *_: None)  # saving takes most of the time
    sources = read_sources(NOTEBOOKS[index], tmp_path)
    start = next(number for number, source in enumerate(sources) if old in source)
    sources = sources[: 1 + next(number for number, source in enumerate(sources) if plot_call in source)]
    namespace = {}

    def render_figure(*sources):
        exec("\n".join(sources[:-1]), namespace)
        plt.close("all")
        exec(sources[-1], namespace)
        figure = plt.figure(plt.get_fignums()[0])
        figure.set_layout_engine("none")
        figure.canvas.draw()
        return bytes(figure.canvas.buffer_rgba())

    with use_temporary_style():
        original = render_figure(*sources)
        assert render_figure(*sources[start:]) == original
        assert render_figure(sources[start].replace(old, new), *sources[start + 1 :]) != original


@pytest.mark.slow
def test_edited_sweep_methods_change_curve_and_selection_without_retraining(completed_run, tmp_path):
    shutil.copytree(completed_run, tmp_path, dirs_exist_ok=True)
    before = completed_run / "figures/tiny"
    after = tmp_path / "figures/tiny"
    modification_times = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/tiny/arms/**/*.*")}
    other_step = 60 - pd.read_csv(before / "test_metrics.csv").step[0]
    run_edited_notebook(
        tmp_path,
        "04_checkpoint_sweep",
        (
            "min(edit_distance(reference, hypothesis), len(reference))",
            "edit_distance(reference, hypothesis) + 1",
        ),
        ('curve.sort_values(["cer", "step"])', f"curve[curve.step == {other_step}]"),
    )
    old, new = (pd.read_csv(directory / "validation_cer.csv") for directory in (before, after))
    assert (new.cer > old.cer).all()
    assert "own error rate" in (after / "contents.json").read_text("utf-8")
    [archived] = tmp_path.glob("runs/tiny/earlier/*/tiny/cer_curve.png")
    assert (
        archived.read_bytes() == (before / archived.name).read_bytes() != (after / archived.name).read_bytes()
    )
    assert all(path.stat().st_mtime_ns == time for path, time in modification_times.items())

    assert not (after / "test_metrics.csv").exists()  # its checkpoints are no longer selected
    experiment = open_experiment(load_profile("tiny", {"out": str(tmp_path), "split": SPLIT}))
    assert [audio.step for audio in experiment.list_test_audio()] == [other_step] * 2


@pytest.mark.slow
def test_controls_notebook_uses_best_checkpoints_and_keeps_test_metrics(completed_run, tmp_path, monkeypatch):
    monkeypatch.setattr(Report, "picture", lambda *_: None)
    shutil.copytree(completed_run, tmp_path, dirs_exist_ok=True)
    skip_timing = ("controls.measure_costs(experiment)", "pd.DataFrame({'arm': ['salt-n']})")
    check_conclusion(run_edited_notebook(tmp_path, "07_controls", skip_timing))
    filename = "figures/tiny/test_metrics.csv"
    assert (tmp_path / "figures/tiny/confusions.csv").exists()
    assert not list(tmp_path.glob("runs/tiny/earlier/*/*/*.csv"))
    assert (tmp_path / filename).read_bytes() == (completed_run / filename).read_bytes()


@pytest.mark.slow
def test_run_prints_short_table_and_curve_path(completed_run):
    lines = (completed_run / "stdout.txt").read_text("utf-8").splitlines()
    assert lines[0] == "Test error rates on 3 sentences (measured):"
    assert lines[1].split() == ["arm", "CER", "95%", "interval", "WER", "seeds"]
    assert lines[4] == f"CER curve: {completed_run / 'figures/tiny/cer_curve.png'}"
    assert f"Report: {completed_run / 'runs/tiny/report.html'}" in lines
    assert (completed_run / "runs/tiny/report.html").read_text("utf-8").count("<audio") == 6
    assert not list(completed_run.glob("figures/**/*.html"))


@pytest.mark.slow
def test_run_profile_writes_same_tables_as_notebooks(completed_run, tmp_path):
    shutil.copytree(completed_run / "runs", tmp_path / "runs")
    results = run_profile("tiny", out=tmp_path, workers=1, split=SPLIT)
    assert (len(results.test_metrics), len(results.validation_cer), len(results.differences)) == (2, 4, 1)
    assert len(results.sentences) == 6
    assert {"cer_curve", "test_metrics", "differences"} <= {
        path.stem for path in results.directory.glob("*.png")
    }
    for path in results.directory.glob("*.csv"):
        expected = pd.read_csv(completed_run / "figures/tiny" / path.name)
        expected = expected.drop(columns="syllables_per_second", errors="ignore")  # notebook 05's own example
        pd.testing.assert_frame_equal(pd.read_csv(path), expected)

    single_arm = run_profile("tiny", arm="salt-n", seed=0, out=tmp_path, split=SPLIT)
    assert list(single_arm.test_metrics.whisper_loss) == pytest.approx(
        [results.test_metrics.whisper_loss[1]], 1e-5
    )


@pytest.mark.slow
def test_run_writes_pdf_latex_and_tensorboard_outputs(completed_run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    figures = completed_run / "figures/tiny"
    assert {path.stem for path in figures.glob("*.pdf")} == {path.stem for path in figures.glob("*.png")}
    pdf = (figures / "cer_curve.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert b"/Image " not in pdf.replace(b"/ImageB", b"")
    assert r"CER (\%) [95\% CI]" in (figures / "test_intervals.tex").read_text("utf-8")
    [log_directory] = completed_run.glob("runs/tiny/tensorboard/salt-n-*")
    losses = pd.read_csv(completed_run / "runs/tiny/arms" / log_directory.name / "loss.csv")
    curve = pd.read_csv(figures / "validation_cer.csv")
    for subdirectory, tag, expected in [("", "loss", losses.loss), ("validation", "cer", curve.cer[2:])]:
        events = EventAccumulator(str(log_directory / subdirectory)).Reload().Scalars(tag)
        assert [event.value for event in events] == pytest.approx(list(expected), rel=1e-4)
    custom_intervals = pd.read_csv(figures / "own_intervals.csv")
    assert (custom_intervals.syllables_per_second_low < custom_intervals.syllables_per_second).all()


@pytest.mark.slow
def test_run_tiny_profile_completes_every_notebook(completed_run):
    figures = completed_run / "figures/tiny"
    assert "NOT finished" not in (figures / "settings.yaml").read_text("utf-8")
    curve = pd.read_csv(figures / "validation_cer.csv")
    metrics = pd.read_csv(figures / "test_metrics.csv")
    assert list(curve) == ["arm", "scheme", "seed", "step", "cer"]
    assert len(curve) == 4
    assert list(metrics)[:6] == ["arm", "scheme", "seed", "step", "cer", "wer"]
    assert list(metrics.step) == list(curve.loc[curve.groupby("arm").cer.idxmin()].step)
    assert plt.imread(figures / "cer_curve.png").std() > 0
    tables = "".join(path.read_text() for path in figures.glob("*.csv"))
    assert "Synthetic" in tables
    assert not any(sentence in tables for sentence in practice_sentences())
    for name in NOTEBOOKS:
        executed = (completed_run / f"runs/tiny/notebooks/{name}.ipynb").read_text()
        assert "Warning" not in executed, name
        assert "text/html" in executed
        assert "image/png" in executed
        check_conclusion(read_conclusion(completed_run / f"runs/tiny/notebooks/{name}.ipynb"))
    assert not list(figures.glob("simulated*"))
    assert (completed_run / "runs/tiny/simulated/simulated_mos.png").exists()


@pytest.mark.slow
def test_papermill_runs_statistics_on_text_only_profile(tmp_path):
    corpus = tmp_path / "text only.txt"
    corpus.write_text("\n".join(generate_sentences(9)), "utf-8")
    profile = {"name": "mine", "corpus": str(corpus), "arms": [{"name": "custom", "scheme": {"coda": "ㄹ"}}]}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(profile))
    process = run_papermill(
        "01_corpus_statistics", tmp_path, "-f", "mine.yaml", "-p", "alpha", 0, cwd=tmp_path
    )
    assert process.returncode == 0, process.stderr
    balance = pd.read_csv(tmp_path / "figures/mine/token_balance.csv")
    assert "custom" in set(balance.scheme)
    assert (set(balance.alpha), set(balance.renyi_efficiency)) == ({0}, {1})
    assert "all schemes tie." in read_conclusion(tmp_path / "out.ipynb")
    assert not (tmp_path / "figures/mine/durations.png").exists()


@pytest.mark.slow
def test_papermill_misspelled_parameter_stops_notebook(tmp_path):
    arguments = ["-f", "params/tiny.yaml", "-p", "sedes", "1", "-p", "out", tmp_path]
    process = run_papermill("03_fine_tuning", tmp_path, *arguments)
    assert process.returncode
    assert "sedes is not a setting" in process.stderr


@pytest.mark.slow
@pytest.mark.parametrize("corpus", ["kss", "emotiontts"])
def test_committed_outputs_contain_no_corpus_sentence(real_data, corpus):
    committed = "".join(path.read_text("utf-8") for path in PROJECT.glob("figures/**/*.csv"))
    for path in PROJECT.glob("notebooks/0[1-9]*.ipynb"):
        for cell in nbformat.read(path, 4).cells:
            for output in cell.get("outputs", []):
                committed += output.get("text", "") + output.get("data", {}).get("text/html", "")
    korean = " ".join(re.findall(r"[가-힣][가-힣 ,.?!]+", committed))
    texts = {utterance.text for utterance in read_corpus(real_data / corpus).utterances}
    assert korean
    assert not [text for text in texts - set(practice_sentences()) if len(text) > 10 and text in korean]


@pytest.mark.parametrize("name", [*NOTEBOOKS, "07_controls", "08_tacotron2", "09_reading_guidance"])
def test_notebook_opens_with_question_and_ends_with_findings(name):
    notebook = nbformat.read(PROJECT / f"notebooks/{name}.ipynb", 4)
    parameters, *cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    assert notebook.cells[0].source.splitlines()[0].endswith("?")
    assert "study.conclude(" in cells[-1].source
    assert parameters.metadata.tags == ["parameters"]
    assert len(parameters.source.splitlines()) <= 6
    assert max(len(cell.source.splitlines()) for cell in cells) <= 25


@pytest.mark.parametrize("path", sorted(PROJECT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook_links_resolve(path):
    prose = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
    targets = re.findall(r"\]\(([^):#]+)[^)]*\)", prose)
    assert targets
    assert [target for target in targets if not (path.parent / target).exists()] == []
