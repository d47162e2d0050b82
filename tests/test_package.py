import subprocess
import sys

import pytest

import saltlib


def test_dir_lists_public_names():
    assert {"__version__", "judge", "load_results", "run_profile", "speak", "tokenize"} <= set(dir(saltlib))


@pytest.mark.slow
def test_public_names_resolve():
    assert all(callable(getattr(saltlib, name)) for name in saltlib.__all__)


@pytest.mark.slow
def test_version_option_prints_package_version():
    output = subprocess.check_output([sys.executable, "-m", "saltlib", "--version"], text=True)
    assert output.split()[-1] == saltlib.__version__
