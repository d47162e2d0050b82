"""Schemes in profiles, backbones, checkpoints and commands."""

import io
import re

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from toy_corpus import PROJECT, generate_sentences

from saltlib import SaltError, speak, tokenize
from saltlib.cli import main
from saltlib.corpus.utterance import Corpus, Utterance
from saltlib.doctor.random_weights import write_f5
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import Profile, load_profile, parse_yaml
from saltlib.experiment.training import BackboneTrainingJob, build_example, build_trainer, load_synthesizer
from saltlib.models.backbone import Prompt, Request
from saltlib.models.checkpoints import load_checkpoint, save_checkpoint
from saltlib.tokenization.corpus_text import CorpusText

MANUAL = (PROJECT / "docs/schemes.md").read_text("utf-8")
MANUAL_ARMS = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])["arms"]
MANUAL_FUNCTION = re.search(r"```python\n(# schemes/short\.py\n.*?)```", MANUAL, re.DOTALL)[1]
SHORT_TRAINING = {"split.train": "8s", "training.steps": 2, "training.warmup_steps": 1}
UNSEEN_TEXT = "뷁, 샤워 좀 해."


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("params", "schemes"):
        (tmp_path / name).mkdir()
    (tmp_path / "schemes/short.py").write_text(MANUAL_FUNCTION, "utf-8")
    return tmp_path


@pytest.mark.slow
def test_manual_schemes_train_and_synthesize_unseen_syllables(project, tiny_profile):
    for run in open_experiment(tiny_profile(project, arms=[*MANUAL_ARMS, "short"], **SHORT_TRAINING)).runs:
        job = BackboneTrainingJob.from_run(run)
        job.run(lambda steps: None)
        [waveform] = speak([UNSEEN_TEXT], job.output)
        assert len(waveform) > 2400 and np.isfinite(waveform).all()
        example = build_example(run, 0)
        synthesizer = load_synthesizer(run, run.steps)
        assert synthesizer.model_spec.count_syllables(UNSEEN_TEXT) == 5
        tokens, frames = zip(*synthesizer.load_model().align_tokens(example), strict=True)
        assert list(tokens[1:-1]) == example.tokens and sum(frames) == example.frames

    # A checkpoint can name only a file in schemes/.
    tensors, metadata = load_checkpoint(job.output)
    (project / "outside.py").write_text("open('ran', 'w')")
    for name in ("../outside", "outside", str(project / "outside"), "os:system"):
        metadata["recipe"]["scheme"]["function"] = name
        save_checkpoint(project / "foreign.safetensors", tensors, metadata)
        with pytest.raises(SaltError, match="there is no scheme"):
            speak(["나무"], project / "foreign.safetensors")
    assert not (project / "ran").exists()


@pytest.mark.slow
def test_syllable_alignment_matches_phoneme_alignment(tiny_profile, tmp_path):
    ends = []
    for run in open_experiment(tiny_profile(tmp_path, arms=["phoneme", "syllable"], **SHORT_TRAINING)).runs:
        trainer = build_trainer(run)
        model = trainer.model
        examples = trainer.examples
        model.fit_aligner(examples)
        ends.append(torch.cat([model.get_durations(example).cumsum(0) for example in examples]))
    assert (ends[0] - ends[1]).abs().float().mean() < 0.5


@pytest.mark.parametrize(
    "backbone",
    [
        {"kind": "tacotron2", "channels": 16},
        {"kind": "speech-tokens", "reads": "tokens", "codes": 16, "channels": 16},
    ],
)
@pytest.mark.slow
def test_companion_backbones_accept_other_units(tiny_profile, tmp_path, backbone):
    profile = tiny_profile(
        tmp_path, arms=["ipa", "bpe"], backbone=backbone, **SHORT_TRAINING | {"split.train": "4s"}
    )
    for run in open_experiment(profile).runs:
        trainer = build_trainer(run)
        model = trainer.model
        examples = trainer.examples
        model.prepare(examples)
        assert all(loss.isfinite() for loss in model.losses(examples[:2]).values())
        request = Request(
            run.model_spec.tokenize("뷁 나무"), 3, raw_text=run.model_spec.build_raw_text("뷁 나무")
        )
        assert len(model.eval().synthesize([request])[0])


@pytest.mark.slow
def test_f5_output_length_is_independent_of_scheme(tiny_profile, tmp_path):
    backbone = {"kind": "f5", "weights": str(write_f5(tmp_path / "f5.safetensors")), "sampling_steps": 1}
    small = tiny_profile(tmp_path, arms=["phoneme", "ipa", "syllable", "bpe"], **SHORT_TRAINING)
    profile = Profile.from_dict(
        small.model_dump(exclude_unset=True) | {"backbone": backbone | {"variant": "base"}}
    )
    lengths = set()
    for run in open_experiment(profile).runs:
        model_spec = run.model_spec
        example = build_example(run, 0)
        prompt = Prompt(example.tokens, model_spec.count_syllables(run.utterances[0].text), example.mel())
        request = Request(model_spec.tokenize(UNSEEN_TEXT), model_spec.count_syllables(UNSEEN_TEXT), prompt)
        lengths.add(len(model_spec.build_model().eval().synthesize([request])[0]))
    assert len(lengths) == 1


@pytest.mark.parametrize("scheme", ["syllable", "bpe"])
@pytest.mark.slow
def test_vocabulary_is_fitted_to_training_text_only(tiny_profile, tmp_path, scheme):
    arms = [scheme, {"name": "subset", "scheme": scheme, "speech": "4s"}]
    full_run, subset_run = open_experiment(tiny_profile(tmp_path, arms=arms)).runs
    for run in (full_run, subset_run):
        training_text = CorpusText(Corpus("train", run.utterances), {}, "standard")
        assert run.scheme == training_text.resolve(scheme, for_training=True)
    assert len(subset_run.scheme.known) < len(full_run.scheme.known)


def test_schemes_profile_has_every_baseline():
    names = {arm.name for arm in load_profile(PROJECT / "params/schemes.yaml").arms}
    assert names >= {"control", "no-silent", "positional", "ipa", "syllable", "bpe", "acoustic"}


def test_parse_yaml_rejects_unquoted_word_boundary():
    with pytest.raises(SaltError, match="in quotes"):
        parse_yaml("scheme:\n  - ㄴ -> +f / vowel _ #\n", "mine.yaml")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def tokenize(pronunciation, spelling):\n    return 1 / 0", r"mine\.py, line 2: ZeroDivisionError"),
        ("def tokenize(", "SyntaxError"),
        ("x = 1", "defines no function"),
        ("def tokenize(pronunciation, spelling): return pronunciation", "list of tokens"),
        ("def tokenize(pronunciation, spelling): return ['a b']", "invalid token"),
    ],
)
def test_user_scheme_error_names_cause(project, code, message):
    (project / "schemes/mine.py").write_text(code)
    with pytest.raises(SaltError, match=message):
        tokenize("가", "mine")


@pytest.mark.slow
def test_user_scheme_cannot_shadow_builtin_name(project, tiny_profile):
    (project / "schemes/ipa.py").write_text(MANUAL_FUNCTION, "utf-8")
    with pytest.raises(SaltError, match="name of a built-in"):
        tiny_profile(project, arms=["ipa"])


def test_user_scheme_falls_back_and_warns_after_edit(project, capsys):
    text = CorpusText(Corpus("one", [Utterance("1", "나 가요", "")]), {"short": "short"}, "standard")
    assert tokenize("다 너", text.schemes["short"]) == ["ㄷ", "ㅏˢ", " ", "ㄴ", "ㅓ"]
    (project / "schemes/short.py").write_text(MANUAL_FUNCTION.replace("== 1", ">= 99"), "utf-8")
    assert tokenize("다", text.schemes["short"]) == ["ㄷ", "ㅏ"] and "was edited" in capsys.readouterr().err


@pytest.mark.slow
def test_commands_accept_any_scheme(project, toy_corpus_directory, capsys):
    assert main(["tokenize", str(toy_corpus_directory), "--scheme", "bpe-60", "-o", "out"]) == 0
    manifest = pd.read_csv("out/manifest.tsv", sep="\t")
    assert list(manifest) == ["id", "audio", "speaker", "text", "tokens", "duration"]
    assert list(manifest.text) == generate_sentences(40) and manifest.audio.count() == 24
    capsys.readouterr()
    assert main(["explain", manifest.text[0], "--scheme", "out/scheme.json"]) == 0
    assert manifest.tokens[0] in capsys.readouterr().out
    assert (
        main(
            ["stats", str(toy_corpus_directory), "--scheme", "salt-n", "coda nasal -> +c", "short", "control"]
        )
        == 0
    )
    table = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col="scheme")
    assert len(table) == 4 and table.iloc[0].equals(table.iloc[1])

    (project / "manifest.tsv").write_text("mine")
    assert main(["tokenize", str(toy_corpus_directory), "-o", "."]) == 1
    assert (project / "manifest.tsv").read_text() == "mine" and not (project / "tokens.txt").exists()
