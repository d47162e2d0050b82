"""Every failure of a command ends in one line."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import nbformat
import psutil
import pytest
from toy_corpus import PROJECT

from saltlib.cli import main

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "tiny", "--set", "training.stpes=3"], "training.stpes"),
        (["run", "tiny", "--set", "steps"], "KEY=VALUE"),
        (["run", "tiny", "--arm", "salt-c"], "no arm 'salt-c'"),
        (["run", "nothing"], "kss-10min"),
        (["stats", "nowhere"], "nowhere"),
    ],
)
def test_command_prints_invalid_input_as_one_line(arguments, message):
    command = [sys.executable, "-m", "saltlib", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, cwd=PROJECT)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert message in result.stderr


def test_stats_reproduces_paper_numbers_on_kss(real_data, capsys):
    assert main(["stats", str(real_data / "kss"), "--g2p", "g2pk"]) == 0
    header, *rows = (line.split(",") for line in capsys.readouterr().out.splitlines())
    assert header == ["scheme", "vocabulary", "gini", "renyi_efficiency"]
    table = {scheme: (int(size), round(float(efficiency), 3)) for scheme, size, _, efficiency in rows}
    assert table["salt-n"] == (43, 0.790)
    assert [table[scheme][0] for scheme in ("phoneme", "grapheme", "salt-vcp")] == [40, 49, 56]


def test_download_without_network_fails_in_one_line(tmp_path):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))  # and never listens
        address = f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
        hub = {
            "HF_ENDPOINT": address,
            "HF_HOME": str(tmp_path),
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-m", "saltlib", "stats", "hf:me/voice"]
        result = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "the network" in result.stderr


@pytest.mark.parametrize(
    ("failure", "status", "message"), [("ctrl-c", 130, "interrupted"), ("kill", 1, "killed")]
)
def test_stopped_notebook_ends_in_one_line(
    tmp_path, toy_corpus_directory, monkeypatch, capsys, failure, status, message
):
    cells = [
        "".join(f"{key} = None\n" for key in ("name", "corpus", "arms", "notebooks")),
        "import os, time; open(f'{os.getpid()}.pid', 'w'); time.sleep(60)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.cells[0].metadata.tags = ["parameters"]
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python", "language": "python"}
    (tmp_path / "notebooks").mkdir()
    nbformat.write(notebook, tmp_path / "notebooks/02_tokenizers.ipynb")  # shadows the shipped notebook
    profile = {
        "name": "p",
        "corpus": str(toy_corpus_directory),
        "arms": ["salt-n"],
        "notebooks": ["02_tokenizers"],
    }
    (tmp_path / "p.yaml").write_text(json.dumps(profile))
    monkeypatch.chdir(tmp_path)
    command = [sys.executable, "-m", "saltlib", "run", "p.yaml"]
    default_sigint = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **default_sigint) as run:
        while not list(tmp_path.glob("*.pid")):
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.05)
        kernel = psutil.Process(int(next(tmp_path.glob("*.pid")).stem))
        assert main(["run", "p.yaml"]) == 1 and "another run is using" in capsys.readouterr().err
        if failure == "ctrl-c":
            run.send_signal(signal.SIGINT)
        else:
            kernel.kill()
        lines = [line for line in run.stderr if "corpus" not in line and not line.startswith("Running")]
    assert run.returncode == status and len(lines) == 1 and message in lines[0], "".join(lines)
    assert not psutil.wait_procs([kernel], timeout=5)[1]
