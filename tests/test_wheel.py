import os
import re
import subprocess
import sys
import zipfile

import pytest
from toy_corpus import PROJECT

from saltlib.evaluation.scorer import RESEMBLYZER_WEIGHTS


@pytest.mark.slow
def test_wheel_runs_outside_checkout_and_init_copies_shipped_files(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=PROJECT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert (tmp_path / "site" / RESEMBLYZER_WEIGHTS).is_file()
    directory = tmp_path / "내 수업"
    directory.mkdir()

    def run_command(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, "-m", "saltlib", *arguments]
        return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)

    (tmp_path / "site/saltlib/shipped/params/only-in-the-wheel.yaml").write_text("{name: a, arms: [salt-n]}")
    assert "a has no arm 'x'" in run_command("run", "only-in-the-wheel", "--arm", "x").stderr
    (directory / "params").mkdir()
    (directory / "params/demo.yaml").write_text("mine")
    assert "1 were there already" in run_command("init").stdout
    assert (directory / "params/demo.yaml").read_text() == "mine"
    expected_paths = [*PROJECT.glob("notebooks/*.ipynb"), *PROJECT.glob("params/**/*.yaml")]
    assert expected_paths and all(
        (directory / path.relative_to(PROJECT)).is_file() for path in expected_paths
    )
    links = [
        (page, target)
        for page in directory.glob("docs/*.md")
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text("utf-8"))
    ]
    assert len(links) > 50 and not [
        (page.name, target) for page, target in links if not (page.parent / target).exists()
    ]
