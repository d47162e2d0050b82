import os
import shlex
import subprocess
import sys
from argparse import Namespace

import nbformat
import pytest
from toy_corpus import PROJECT

import saltlib
from saltlib.cli import main
from saltlib.commands.arguments import parse_overrides
from saltlib.experiment.profile import load_profile
from saltlib.study.runner import check_notebook


def test_version_option_prints_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"saltlib {saltlib.__version__}\n"


@pytest.mark.slow
def test_redirected_output_is_utf8():
    command = [sys.executable, "-m", "saltlib", "explain", "안녕"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp949"})
    assert "ㄴᶜ" in output.decode("utf-8")


def test_jobs_prints_multiline_value_on_one_line(capsys):
    assert main(["jobs", "tiny", "--set", "training=steps: 6\nlearning_rate: 1.0e-5\n"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 2
    training = load_profile("tiny", parse_overrides(Namespace(set=shlex.split(lines[0])[-1:]))).training
    assert (training.steps, training.learning_rate) == (6, 1e-5)


def test_jobs_rejects_line_break_in_path(capsys):
    assert main(["jobs", "tiny", "--set", "corpus=a\nb"]) == 1
    assert "line break" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from saltlib.experiment.scores import Scores", "experiment.scores.Scores"),
        ("%matplotlib inline\nfrom saltlib.study import plots\nplots.smoothed(1)", "plots.smoothed"),
        (
            "from saltlib.study.notebook import open_study\nstudy = open_study(globals())\nstudy.floor()",
            "floor",
        ),
    ],
)
def test_run_stops_at_outdated_notebook_before_writing(tmp_path, monkeypatch, capsys, source, name):
    monkeypatch.chdir(tmp_path)
    for directory in ("params", "notebooks"):
        (tmp_path / directory).mkdir()
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    nbformat.write(notebook, tmp_path / "notebooks/05_objective_metrics.ipynb")
    assert main(["run", "tiny"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert name in line
    assert "`saltlib init`" in line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notebooks", "params"]


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(PROJECT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_check_notebook_accepts_shipped_notebook(path):
    check_notebook(path)
