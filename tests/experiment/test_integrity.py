"""Each kind of stored file is corrupted in turn. A rerun gives the original numbers, or names the file."""

import os
import random
import shutil

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import saltlib
from saltlib.experiment.counts import measure_counts
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import load_profile
from saltlib.files import write_json
from saltlib.models.checkpoints import load_checkpoint

pytestmark = pytest.mark.slow
PROFILE = {
    "name": "p",
    "corpus": "practice:8",
    "arms": ["salt-n"],
    "split": {"validation": 1, "test": 2, "reference": 1},
    "backbone": {"channels": 8, "states": 2, "encoder_blocks": 1, "decoder_blocks": 1},
    "training": {"steps": 4, "checkpoint_every": 2, "batch_frames": 400},
    "judge": {"model": "tiny"},
    "metrics": {"quality": [], "similarity": ["resemblyzer"]},
    "workers": 1,
}
FILE_PATTERNS = [
    "runs/.corpora/levels-*.json",
    "runs/p/practice-*/*.wav",
    "runs/p/mels/*.npy",
    "runs/p/arms/*/inputs.json",
    "runs/p/arms/*/loss.csv",
    "runs/p/arms/*/resume.safetensors",
    "runs/p/arms/*/checkpoints/step_000002.safetensors",
    "runs/p/arms/*/checkpoints/step_000004.safetensors",
    "runs/p/arms/*/speech/*/*.wav",
    "runs/p/arms/*/speech/*/heard-*.json",
    "runs/p/arms/*/speech/*/.*.sha256",
    "runs/p/floor/*/*.wav",
    "runs/p/scores/*.json",
    "runs/p/scores/*.wav",
    "runs/p/best/*.safetensors",
    "figures/p/counts/*.csv",
    "figures/p/test_metrics.csv",
    "figures/p/contents.json",
]


def run_everything(out):
    """Return every number that the run reports."""
    results = saltlib.run_profile(PROFILE, out=str(out))
    experiment = open_experiment(load_profile(out / "profile.json", {"out": str(out)}))
    tensors, _ = load_checkpoint(out / "runs/p/best/salt-n-seed0.safetensors")
    checksum = pd.DataFrame([sum(float(tensor.sum()) for tensor in tensors.values())])
    losses = pd.read_csv(out / "figures/p/training_loss.csv")
    return [results.test_metrics, results.validation_cer, measure_counts(experiment), losses, checksum]


@pytest.fixture(scope="module", autouse=True)
def skip_rendering():
    """Rendering the figures would take most of each rerun."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(
            "saltlib.study.report.Report.picture", lambda *arguments, **options: plt.close("all")
        )
        yield


@pytest.fixture(scope="module")
def completed_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("integrity") / "out"
    write_json(out / "profile.json", PROFILE)
    tables = run_everything(out)
    return out, shutil.copytree(out, out.with_name("backup")), tables


@pytest.mark.parametrize("pattern", FILE_PATTERNS)
def test_rerun_after_corruption_gives_original_numbers_or_names_file(completed_run, pattern):
    out, backup, expected_tables = completed_run
    shutil.rmtree(out)
    shutil.copytree(backup, out)
    rng = random.Random(pattern + os.environ.get("SALT_TEST_SEED", ""))
    corruption = rng.choice(["truncated", "zeroed", "deleted"])
    path = rng.choice(sorted(out.glob(pattern)))
    content = path.read_bytes()
    prefix = content[: rng.randrange(len(content) // 2, len(content) - 1)]
    path.write_bytes(prefix.ljust(len(content), b"\0") if corruption == "zeroed" else prefix)
    if corruption == "deleted":
        path.unlink()
    try:
        tables = run_everything(out)
    except saltlib.SaltError as error:
        assert path.name in str(error)
        assert "\n" not in str(error)
    else:
        for table, expected_table in zip(tables, expected_tables, strict=True):
            pd.testing.assert_frame_equal(table, expected_table)
