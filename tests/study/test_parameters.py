"""Profiles from a notebook's first cell in a live kernel, from papermill, and from a script."""

import time

import pytest
from jupyter_client.manager import start_new_kernel
from toy_corpus import PROJECT

from saltlib import SaltError
from saltlib.study.notebook import open_study
from saltlib.study.parameters import load_notebook_profile

OPEN_STUDY = "from saltlib.study.notebook import open_study\nstudy = open_study(globals())"
LOAD_PROFILE = """
from saltlib.study.parameters import load_notebook_profile
loaded = load_notebook_profile(globals())[0]
print(loaded.name, loaded.corpus, loaded.training.steps, loaded.training.checkpoint_every)
"""


@pytest.fixture(scope="module")
def kernel():
    manager, client = start_new_kernel(cwd=PROJECT / "notebooks")
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def execute_cells(kernel, *cells, on_output=lambda content: None):
    """Execute `cells` in order, and return the last one's printed text or the lines of its traceback."""
    outputs = []

    def collect_output(message):
        outputs.append(message["content"])
        on_output(message["content"])

    for cell in cells:
        outputs.clear()
        kernel[1].execute_interactive(cell, output_hook=collect_output, timeout=300)
    assert not [output for output in outputs if output.get("name") == "stderr"]
    tracebacks = [output["traceback"] for output in outputs if "traceback" in output]
    return tracebacks[0] if tracebacks else "".join(output.get("text", "") for output in outputs).strip()


@pytest.mark.slow
def test_parameters_follow_latest_version_of_first_cell(kernel):
    for cell, expected in [
        ('profile = "tiny"\nname = "mine"', "mine practice:30 40 20"),
        ('profile = "tiny"\nname = "mine"\narms = ["salt-n"]', "mine practice:30 40 20"),
        ('# Mine\n# Parameters\nprofile = "tiny"\ntraining = {"steps": 6}', "tiny practice:30 6 20"),
        ('profile = "tiny"\ntraining = {"steps": 7}', "tiny practice:30 7 20"),
        ('profile = "tiny"\nalpha = 2.0', "tiny practice:30 40 20"),
        ("name = corpus = 3", "tiny practice:30 40 20"),  # a later cell's variables are not settings
    ]:
        assert execute_cells(kernel, cell, LOAD_PROFILE) == expected
    [error] = execute_cells(kernel, 'profile = "tiny"\ntrainig = {"steps": 7}', OPEN_STUDY)
    assert "did you mean training?" in error
    assert execute_cells(kernel, "profile = = 1", 'profile = "demo"', LOAD_PROFILE).startswith("demo ")


@pytest.mark.slow
def test_salt_error_and_interrupt_print_one_line(kernel, toy_corpus_directory, tmp_path):
    first_cell = (
        f'profile = "tiny"\ncorpus = {str(toy_corpus_directory)!r}\nout = {str(tmp_path)!r}\nworkers = 1'
    )
    first_cell += '\narms = ["salt-n"]'
    first_cell += '\ntraining = {"steps": 100_000, "checkpoint_every": 5}\nnotebooks = ["03_fine_tuning"]'
    [error] = execute_cells(kernel, first_cell, OPEN_STUDY, "study.sweep()")
    assert "run 03_fine_tuning.ipynb first" in error
    progress_bars = []

    def interrupt_after_checkpoint(content):
        if "Training" in content.get("text", "") and not progress_bars:
            progress_bars.append(content["text"])
            while not list(tmp_path.glob("runs/*/arms/*/resume.safetensors")):
                time.sleep(0.05)
            kernel[0].interrupt_kernel()

    for is_resumed in (False, True):
        [error] = execute_cells(kernel, "study.train()", on_output=interrupt_after_checkpoint)
        assert error.startswith("Interrupted")
        assert ("| 0/100000" in progress_bars.pop()) != is_resumed


def load_profile_from_cells(*cells):
    namespace = {"In": ["", *cells]}
    for cell in cells:
        exec(cell, namespace)
    return load_notebook_profile(namespace)[0]


def test_injected_cell_sets_only_settings_and_first_cell_names():
    first_cell = 'profile = "demo"  # a note\nalpha = 2\ng2p = "g2pk"'
    profile = load_profile_from_cells(first_cell, '# Parameters\nprofile = "tiny"\nalpha = 3\nname = "mine"')
    assert (profile.name, profile.corpus, profile.g2p) == ("mine", "practice:30", "g2pk")
    profile = load_profile_from_cells(first_cell, '# Parameters\nname = "mine"\narms = ["salt-n"]')
    assert (profile.corpus, profile.g2p) == ("kss", "standard")
    for name, hint in [
        ("alpah", "did you mean alpha"),
        ("sedes", "did you mean seeds"),
        ("x", "there are name"),
    ]:
        with pytest.raises(SaltError, match=f"{name} is not a setting .{hint}"):
            load_profile_from_cells(first_cell, f"# Parameters\n{name} = 1")


def test_injected_group_is_merged_into_named_profile():
    injected_cell = '# Parameters\nprofile = "tiny"\ntraining = {"steps": 6}'
    training = load_profile_from_cells('profile = "demo"', injected_cell).training
    assert (training.steps, training.batch_frames) == (6, 600)


@pytest.mark.slow
def test_open_study_works_without_ipython(toy_corpus_directory, tmp_path, capsys):
    study = open_study({"profile": "tiny", "corpus": toy_corpus_directory, "out": tmp_path, "judge": print})
    assert len(study.corpus.recorded) == 24
    assert capsys.readouterr().out == "Profile tiny, with its corpus, out changed.\n"


def test_open_study_defers_missing_corpus_error(tmp_path):
    study = open_study({"profile": "tiny", "corpus": str(tmp_path / "missing"), "out": str(tmp_path)})
    assert "salt-n" in study.schemes
    with pytest.raises(SaltError, match="missing"):
        study.training_text()
    study.conclude()
