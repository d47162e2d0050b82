import shutil

import pytest
from toy_corpus import PROJECT, write_corpus

from saltlib import SaltError, speak
from saltlib.audio import write_audio
from saltlib.corpus.practice import practice_sentences
from saltlib.experiment.counts import measure_counts
from saltlib.experiment.data import prepare_data
from saltlib.experiment.experiment import Experiment, open_experiment
from saltlib.experiment.profile import load_profile
from saltlib.experiment.record import compute_data_key
from saltlib.study.results import get_provenance
from saltlib.tables import read_table

pytestmark = pytest.mark.slow


def test_adapt_stops_on_shifted_transcript(tmp_path):
    texts = practice_sentences()[:5]
    rows = []
    for index, waveform in enumerate(speak(texts[:4])):
        write_audio(tmp_path / f"corpus/wavs/{index}.wav", waveform)
        rows.append(f"{index}|{texts[index + 1]}\n")
    (tmp_path / "corpus/metadata.csv").write_text("".join(rows), "utf-8")
    overrides = {
        "corpus": str(tmp_path / "corpus"),
        "out": str(tmp_path),
        "judge.model": "tiny",
        "workers": 1,
    }
    with pytest.raises(SaltError, match=r"4 of 4 checked recordings .* do not match"):
        prepare_data(load_profile("adapt", overrides))


def test_external_sets_reach_ground_truth_test_parts_and_data_key(tiny_profile, tmp_path, monkeypatch):
    texts = practice_sentences()[:6]
    (tmp_path / "test.txt").write_text("\n".join(texts[2:]), "utf-8")
    overrides = {
        "split.validation": str(write_corpus(tmp_path / "validation", texts[:2])),
        "split.test": str(tmp_path / "test.txt"),
        "split.test_parts": 2,
        "seeds": [0, 1],
        "checkpoint": "last",
        "comparisons": [["salt-n", "phoneme", 0.005]],
    }
    experiment = open_experiment(tiny_profile(tmp_path, **overrides))
    assert experiment.profile.list_comparisons() == [("salt-n", "phoneme", 0.005)]
    parts = [job.utterances for job in experiment.list_test_audio()]
    assert parts[:2] == parts[2:] and sorted(item.text for item in parts[0] + parts[1]) == sorted(texts[2:])
    monkeypatch.setattr(Experiment, "evaluate", lambda self, jobs, title: jobs[0].utterances)
    assert [item.text for item in experiment.evaluate_ground_truth()] == texts[:2]
    (tmp_path / "test.txt").write_text("\n".join(texts[3:]), "utf-8")
    assert compute_data_key(prepare_data(experiment.profile)) != compute_data_key(experiment.data)


@pytest.mark.parametrize("has_bfloat16", [True, False])
def test_committed_counts_give_committed_table(real_data, tmp_path, monkeypatch, has_bfloat16):
    monkeypatch.setattr("saltlib.devices.has_bfloat16", lambda device: has_bfloat16)
    monkeypatch.setattr(Experiment, "train", None)
    shutil.copytree(PROJECT / "figures/scaling/counts", tmp_path / "figures/scaling/counts")
    overrides = {"corpus": str(real_data / "emotiontts"), "out": str(tmp_path), "from_counts": True}
    experiment = open_experiment(load_profile("scaling", overrides))
    table = experiment.summarize_runs(measure_counts(experiment))
    expected = read_table(PROJECT / "figures/scaling/test_metrics.csv")
    assert table.cer.tolist() == pytest.approx(expected.cer.tolist(), rel=1e-5)
    assert get_provenance(experiment)["source"] == "loaded from counts"
