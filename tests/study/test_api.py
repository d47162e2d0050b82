"""`load_results` on the committed results. test_notebooks.py compares `run_profile` with the notebooks."""

import shutil
import subprocess
import sys

import pytest
from toy_corpus import PROJECT

from saltlib import SaltError
from saltlib.study.loading import load_results

FIGURES = PROJECT / "figures"


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.name for path in FIGURES.iterdir() if path.is_dir()))
def test_load_results_sentences_match_test_metrics(name):
    results = load_results(str(FIGURES / name))
    assert results.test_metrics.empty == results.sentences.empty == name.endswith("vocoder")
    for row in results.test_metrics.itertuples():
        rows = results.sentences.query("arm == @row.arm and seed == @row.seed")
        assert rows.character_edits.sum() / rows.characters.sum() == pytest.approx(row.cer, rel=1e-5)


@pytest.mark.slow
def test_load_results_computes_tables_from_counts_alone(tmp_path):
    shutil.copytree(FIGURES / "real-1h/counts", tmp_path / "counts")
    actual = load_results(tmp_path)
    expected = load_results(FIGURES / "real-1h")
    assert sorted(actual.test_metrics.cer) == pytest.approx(sorted(expected.test_metrics.cer), rel=1e-5)
    assert sorted(actual.differences.low) == pytest.approx(sorted(expected.differences.low), rel=1e-4)
    assert actual.validation_cer.empty


@pytest.mark.slow
def test_load_results_imports_no_slow_library():
    program = "import sys; from saltlib.study.loading import load_results"
    program += (
        "; load_results('figures/scaling'); assert not {'torch', 'matplotlib', 'nbformat'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=PROJECT)


def test_load_results_rejects_directory_without_results(tmp_path):
    with pytest.raises(SaltError, match="holds no results"):
        load_results(tmp_path)
