import shutil

import pytest

from saltlib.experiment.experiment import open_experiment
from saltlib.study.notebook import StudyContext
from saltlib.study.style import apply_plot_style

MINIMAL_SETTINGS = {
    "training.steps": 4,
    "training.checkpoint_every": 2,
    "split.train": "6s",
    "split.validation": 1,
    "split.test": 2,
    "notebooks": ["03_fine_tuning"],
}


def open_context(profile):
    apply_plot_style()
    experiment = open_experiment(profile)
    return StudyContext(experiment.profile, experiment)


@pytest.fixture(scope="session")
def completed_study_directory(tiny_profile, tmp_path_factory):
    """Return the output directory of a minimal study that is trained, swept and tested."""
    directory = tmp_path_factory.mktemp("completed")
    study = open_context(tiny_profile(directory, **MINIMAL_SETTINGS))
    study.report.save(
        losses=study.train(), curve=study.sweep(), tested=study.run_metrics(study.test_errors())
    )
    study.conclude()
    return directory


@pytest.fixture
def reopen_study(tiny_profile, completed_study_directory, tmp_path):
    """Return a function that opens a copy of the completed study, with overrides."""
    shutil.copytree(completed_study_directory, tmp_path, dirs_exist_ok=True)
    return lambda **overrides: open_context(tiny_profile(tmp_path, **MINIMAL_SETTINGS | overrides))
