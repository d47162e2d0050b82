"""Multi-speaker corpora: selection, splits, training and synthesis."""

import itertools
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_corpus import PROJECT, generate_sentences, write_speakers

import saltlib
from saltlib import SaltError
from saltlib.audio import compute_log_mel, read_audio
from saltlib.cli import main
from saltlib.corpus.loading import read_corpus
from saltlib.corpus.speakers import merge_corpora
from saltlib.corpus.splits import SplitSettings, get_sentence_key, make_split, select_subset
from saltlib.corpus.utterance import list_speakers, sum_seconds
from saltlib.corpus.vad import prepare_waveform
from saltlib.experiment.audio_sets import CheckpointAudio, RecordingAudio
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import load_profile
from saltlib.experiment.training import BackboneTrainingJob, build_example, load_synthesizer
from saltlib.files import compute_digest, compute_file_digest
from saltlib.models.backbone import Example
from saltlib.study import speaker_tables
from saltlib.study.notebook import StudyContext
from saltlib.training.settings import TrainingSettings
from saltlib.training.trainer import generate_batches

TEXTS = generate_sentences(30)
TEXTS_BY_SPEAKER = {"lmy": TEXTS[:10], "kih": TEXTS[5:17], "pfa": TEXTS[14:]}
SHORT_TRAINING = {"training.steps": 6, "training.checkpoint_every": 6, "arms": ["salt-n"]}


@pytest.fixture(scope="module")
def speaker_directory(tmp_path_factory):
    return write_speakers(tmp_path_factory.mktemp("data") / "voices", TEXTS_BY_SPEAKER)


@pytest.fixture(scope="module")
def open_test_experiment(tiny_profile, speaker_directory, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    defaults = {"corpus": str(speaker_directory), "speaker": "lmy", "split.train": "all", **SHORT_TRAINING}
    return lambda **overrides: open_experiment(tiny_profile(out, **defaults | overrides))


def get_keys(utterances):
    return set(map(get_sentence_key, utterances))


@settings(max_examples=30)
@given(st.integers(0, 1000), st.booleans())
def test_make_split_holds_out_other_speakers_text_and_main_speakers_audio(
    speaker_directory, seed, need_audio
):
    corpus = read_corpus(speaker_directory)
    split_settings = SplitSettings(seed=seed, validation=3, test=3, reference=2)
    split = make_split(corpus, split_settings, speaker="lmy", held_out_need_audio=need_audio)
    held_out = split.validation + split.test
    speaker_utterances = [utterance for utterance in corpus.utterances if utterance.speaker == "lmy"]
    assert not get_keys(split.train) & get_keys(held_out + split.reference)
    assert len(get_keys(held_out)) == 6
    assert list_speakers(split.reference) == ["lmy"]
    assert (
        list_speakers(held_out) == ["lmy"]
        if need_audio
        else not get_keys(held_out) & get_keys(speaker_utterances)
    )
    speaker_count = sum(utterance.speaker == "lmy" for utterance in split.train)
    assert speaker_count == (4 if need_audio else 8)
    assert list_speakers(split.train[:speaker_count]) == ["lmy"]
    subset = select_subset(split.train, "20s", seed, "lmy")
    assert subset == split.train[: len(subset)]
    assert len(list_speakers(subset)) > 1


@pytest.mark.slow
def test_main_speaker_is_named_or_has_most_speech(open_test_experiment):
    assert open_test_experiment(speaker=None).data.speaker == "pfa"
    assert open_test_experiment(speaker="KIH").data.speaker == "kih"
    assert list_speakers(open_test_experiment(speakers=["lmy", "pfa"]).data.split.train) == ["lmy", "pfa"]
    assert open_test_experiment(speakers="one", speaker=None).runs[0].model_spec.speakers == []
    assert open_test_experiment(arms=[{"scheme": "salt-n", "speakers": ["lmy"]}]).runs[0].speakers == ["lmy"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"speaker": "lmi"}, "no speaker 'lmi'; the speakers are kih, lmy, pfa"),
        ({"speakers": ["kih", 7]}, "no speaker '7'"),
        ({"speakers": ["kih"]}, "no speaker 'lmy'"),
        ({"split.reference": ["kih00000"]}, "kih00000 is not spoken by lmy"),
        ({"split.reference": 11}, "recordings of lmy"),
        ({"split.train": ["pfa00010..pfa00012"]}, "no recording of lmy to train on"),
    ],
)
@pytest.mark.slow
def test_invalid_speaker_is_named_in_error(open_test_experiment, overrides, message):
    with pytest.raises(SaltError, match=message):
        _ = open_test_experiment(**overrides).runs[0].model_spec


@pytest.mark.slow
def test_merge_corpora_disambiguates_speakers_and_ids(
    open_test_experiment, speaker_directory, toy_corpus_directory, tmp_path
):
    corpus = open_test_experiment(corpus=[str(speaker_directory), str(toy_corpus_directory)]).data.corpus
    assert list_speakers(corpus.utterances) == ["kih", "lmy", "pfa", toy_corpus_directory.name]
    assert corpus.credits
    same_name_corpus = read_corpus(write_speakers(tmp_path, {"kih": TEXTS[:1]}))
    merged = merge_corpora([read_corpus(speaker_directory), same_name_corpus])
    assert list_speakers(merged.utterances) == ["1-kih", "lmy", "pfa", "2-kih"]
    assert len({utterance.id for utterance in merged.utterances}) == len(merged.utterances)
    with pytest.raises(SaltError, match="overlap"):
        merge_corpora([read_corpus(speaker_directory), read_corpus(speaker_directory / "lmy")])


@pytest.mark.slow
def test_split_and_keys_ignore_audio_format_and_extra_speakers(open_test_experiment, tmp_path):
    flac_directory = write_speakers(tmp_path, TEXTS_BY_SPEAKER | {"nea": TEXTS[:9]}, "flac")
    names = []
    for experiment in (
        open_test_experiment(),
        open_test_experiment(corpus=str(flac_directory), speakers=list(TEXTS_BY_SPEAKER)),
    ):
        ground_truth = RecordingAudio(
            experiment.profile, experiment.data.split.reference, {}, is_vocoded=False
        )
        ids = [[utterance.id for utterance in part] for part in vars(experiment.data.split).values()]
        test_audio = CheckpointAudio.from_run(
            experiment.runs[0], 6, experiment.data.split.test, experiment.profile
        )
        names.append((ids, ground_truth.compute_directory(), test_audio.compute_directory()))
    assert names[0] == names[1]


@pytest.mark.slow
def test_audio_is_prepared_except_in_paper_profiles(open_test_experiment):
    assert not any(load_profile(path).prepare_audio for path in PROJECT.glob("params/paper-*.yaml"))
    prepared_run, raw_run = (
        open_test_experiment(**overrides).runs[0] for overrides in ({}, {"prepare_audio": False})
    )
    samples = read_audio(prepared_run.utterances[0].recording)
    assert np.array_equal(build_example(raw_run, 0).mel(), compute_log_mel(samples))
    assert np.array_equal(build_example(prepared_run, 0).mel(), compute_log_mel(prepare_waveform(samples)))
    assert prepared_run.directory != raw_run.directory


@pytest.mark.slow
def test_unprepared_audio_keeps_v1_cache_key(tiny_profile, tmp_path):
    [run] = open_experiment(tiny_profile(tmp_path, prepare_audio=False, **SHORT_TRAINING)).runs
    assert " ".join(run.inputs) == "format backbone training threads seed vocabulary tokens audio"
    assert run.inputs["audio"] == compute_digest(
        [(utterance.id, compute_file_digest(utterance.recording)) for utterance in run.utterances]
    )
    assert open_experiment(tiny_profile(tmp_path, **SHORT_TRAINING)).runs[0].directory != run.directory


@pytest.mark.slow
def test_main_speaker_batch_fraction_grows_late_in_training():
    examples = [Example(str(index), [], 100, Path(), is_main_speaker=index < 20) for index in range(200)]
    batches = itertools.islice(generate_batches(examples, TrainingSettings(steps=2000), 0), 2000)
    is_main_only = np.array([all(example.is_main_speaker for example in batch) for batch in batches])
    assert [is_main_only[:1500].mean(), is_main_only[1500:].mean()] == pytest.approx([0.15, 0.7], abs=0.05)


def compute_spectral_tilt(samples):
    mel = np.exp(compute_log_mel(samples)).mean(axis=0)
    return np.log(mel[45:65].sum() / mel[8:28].sum())


@pytest.mark.parametrize("backbone", [{"members": 2}, {"kind": "tacotron2"}], ids=["small", "tacotron2"])
@pytest.mark.slow
def test_checkpoint_synthesizes_each_speaker(open_test_experiment, backbone, tmp_path, capsys):
    [run] = open_test_experiment(backbone=backbone).runs
    BackboneTrainingJob.from_run(run).run(lambda steps: None)
    checkpoint = run.directory.get_checkpoint_path(6)
    default, bright, dull = (
        saltlib.speak(["나무 바다."], checkpoint, name)[0] for name in (None, "lmy", "PFA")
    )
    assert np.array_equal(default, bright)
    assert compute_spectral_tilt(bright) > compute_spectral_tilt(dull) + 0.2
    assert load_synthesizer(run, 6).tensors["speakers.embedding"].abs().sum(dim=1).all()
    output_path = tmp_path / "a.wav"
    command = ["say", "나무 바다.", "-o", str(output_path), "--checkpoint", str(checkpoint), "--speaker"]
    assert main([*command, "pfa"]) == 0
    assert soundfile.read(output_path)[0] == pytest.approx(dull, abs=1e-4)
    assert main([*command, "x"]) == 1
    assert "the speakers are kih, lmy, pfa" in capsys.readouterr().err


@pytest.mark.slow
def test_single_speaker_backbone_rejects_several_speakers(open_test_experiment, tmp_path):
    with pytest.raises(SaltError, match=r"single-speaker backbone.*speakers: \[lmy\]"):
        open_test_experiment(backbone={"kind": "speech-tokens"}).check()
    archive = zipfile.ZipFile(PROJECT / "tests/stored/version_1.zip")
    with archive, pytest.raises(SaltError, match="only one voice"):
        saltlib.speak(["나무"], archive.extract("checkpoints/small.safetensors", tmp_path), speaker="lmy")


@pytest.mark.slow
def test_f5_prompts_come_from_main_speaker(speaker_directory, tmp_path):
    overrides = {
        "corpus": str(speaker_directory),
        "speaker": "kih",
        "split": {"train": "all", "validation": 2, "test": 2},
    }
    experiment = open_experiment(
        load_profile(
            PROJECT / "params/paper-1h.yaml", overrides | {"split.reference": 2, "out": str(tmp_path)}
        )
    )
    run = experiment.runs[0]
    test_audio = CheckpointAudio.from_run(run, 1, experiment.data.split.test, experiment.profile)
    assert list_speakers(test_audio.prompts) == ["kih"]
    assert len(run.speakers) == 3


@pytest.mark.slow
def test_results_name_speakers_and_credit_corpus(open_test_experiment):
    experiment = open_test_experiment()
    study = StudyContext(experiment.profile, experiment)
    caption = study.report.credited_caption
    assert "from 3 speakers, spoken as lmy" in caption
    assert "one speaker" in caption
    assert "Selvas AI" in caption
    table = speaker_tables.speakers(experiment.data.corpus)
    study.text_report.save(speakers=table)
    assert "10080667" in (experiment.figure_directory / "CREDITS.txt").read_text("utf-8")
    assert list(table.speaker) == ["pfa", "kih", "lmy"]
    assert list(table.recordings) == [16, 12, 10]


@pytest.mark.slow
def test_real_1h_split_has_documented_sizes(real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("SALT_EMOTIONTTS", str(real_data / "emotiontts"))
    experiment = open_experiment(load_profile(PROJECT / "params/real-1h.yaml", {"out": str(tmp_path)}))
    split = experiment.data.sampled_split
    assert experiment.data.near_duplicate_ids == {"kih00050", "ava00021"}
    assert (round(sum_seconds(split.train) / 60), len(split.validation), len(split.test)) == (60, 30, 200)
    assert "lmy" not in list_speakers(split.validation + split.test)
    assert experiment.runs[0].speakers[0] == "lmy"
    assert len(experiment.profile.training.checkpoint_steps) == 5
    others = {
        name: open_experiment(load_profile(PROJECT / f"params/{name}.yaml", {"out": str(tmp_path)}))
        for name in ("real-1h-turbo", "scaling")
    }
    assert all(other.data.sampled_split.test == split.test for other in others.values())
    assert others["real-1h-turbo"].runs[0].inputs == experiment.runs[0].inputs
    schemes = open_experiment(
        load_profile(
            PROJECT / "params/schemes.yaml", {"out": str(tmp_path), "arms": ["salt-n"], "comparisons": []}
        )
    )
    assert list_speakers(others["scaling"].data.split.train) == ["lmy"]
    assert schemes.data.split.test == split.test
    assert (
        schemes.runs[0].inputs
        == next(run for run in others["scaling"].runs if run.name == "salt-n-5min").inputs
    )
