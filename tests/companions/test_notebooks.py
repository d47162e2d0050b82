import pandas as pd
import pytest
from toy_corpus import PROJECT, generate_sentences, write_corpus

from saltlib.cli import main
from saltlib.companions.hifigan.training import VocoderProfile
from saltlib.companions.speech_tokens.guide_format import read_guides
from saltlib.companions.tacotron.tables import nearest_training_sentences
from saltlib.corpus.practice import practice_sentences
from saltlib.corpus.splits import Split, SplitSettings, make_split
from saltlib.corpus.utterance import Corpus, Utterance
from saltlib.experiment.profile import load_profile, read_settings
from saltlib.models.registry import build_backbone
from saltlib.synthesis import practice

FAST_SETTINGS = [
    "judge.model=tiny",
    "workers=1",
    "training={steps: 12, checkpoint_every: 12, warmup_steps: 2}",
]


def run_notebook(profile, notebook, out, *settings):
    assert (
        main(
            ["run", profile, "--out", str(out), "--set", f"notebooks=[{notebook}]", *FAST_SETTINGS, *settings]
        )
        == 0
    )
    assert "Warning" not in (out / f"runs/{profile}/notebooks/{notebook}.ipynb").read_text()
    return {path.stem: pd.read_csv(path) for path in (out / "figures" / profile).glob("*.csv")}


@pytest.mark.slow
def test_tacotron_notebook_runs_standalone(tmp_path):
    arms = "arms=[{name: syllable, scheme: grapheme, backbone: {encoder: syllable}}, salt-n]"
    split = "split={train: all, validation: 1, test: 2, reference: 2}"
    tables = run_notebook(
        "tacotron2", "08_tacotron2", tmp_path, "corpus=practice:12", arms, split, "comparisons=[]"
    )
    assert list(tables["attention"].arm) == ["syllable", "salt-n"] and len(tables["heads"]) == 6
    kinds = tables["vocoders"].audio.str.split(", ").str[1]
    assert list(kinds) == ["griffin-lim", "source-filter", "hifigan"] * 2


@pytest.mark.slow
def test_reading_guidance_notebook_runs_standalone(tmp_path):
    arms = """arms=[{name: unguided, scheme: grapheme, backbone: {train_decoder: true}},
        {name: weighted, scheme: grapheme, backbone: {train_decoder: true, guided: true, weighting: 2,
         corrupt: 0.3, guide_at_inference: always}}]"""
    corpus = write_corpus(
        tmp_path / "corpus", [f"국물 {n}개 {text}" for n, text in enumerate(generate_sentences(12), 1)]
    )
    settings = [f"corpus={corpus}", "comparisons=[[weighted, unguided]]", "backbone.codes=32"]
    split = "split={train: all, validation: 1, test: 2, reference: 2}"
    tables = run_notebook("reading-guidance", "09_reading_guidance", tmp_path, arms, split, *settings)
    assert tables["ablation"].scope.nunique() == 2 and len(tables["ablation"]) == 4
    assert tables["weighting"].weight.max() > 1 and list(tables["hint_checks"].hints) == [
        "corrupted",
        "intact",
    ]


@pytest.mark.slow
def test_gpu_profiles_build_and_share_split():
    vocoder = VocoderProfile.from_dict(read_settings(PROJECT / "params/vocoders/hifigan-kss.yaml", {}))
    assert vocoder.split == load_profile("tacotron2-kss").split
    for name in ("tacotron2-kss", "reading-guidance-kss"):
        weights = build_backbone(load_profile(name).backbone, [*" .,?!"]).parameters()
        assert sum(weight.numel() for weight in weights) > 20e6


def test_ablation_profile_excludes_held_out_templates(monkeypatch, tmp_path):
    monkeypatch.setattr(practice, "run_jobs", lambda *_: None)  # the split needs no audio
    monkeypatch.setattr(Utterance, "seconds", 3.0)
    profile = load_profile("reading-guidance")
    split = make_split(practice.synthesize_practice_corpus(profile.corpus, tmp_path, 1, 1), profile.split)
    assert {u.id[:7] for u in split.train if u.id.startswith("h_")} == {"h_train"}
    assert sum(u.id.endswith("_new") for u in split.test) == 20


def test_nearest_training_sentences_finds_near_duplicate():
    train, copy, unrelated = (
        Utterance(text, text, "") for text in ["바다로 가자.", "바다로 갈까?", "눈이 온다."]
    )
    overlap = nearest_training_sentences(Split([train], [], [unrelated, copy], []))
    assert list(overlap["id"]) == [copy.id, unrelated.id] and list(overlap.share) == [3 / 5, 0]


def test_explicit_split_excludes_held_out_text_from_training(toy_corpus_directory):
    texts = ["가자.", "오자.", "가자!", "보자."]
    corpus = Corpus(
        "c", [Utterance(f"u{n}", t, "", toy_corpus_directory / "1/1_0000.wav") for n, t in enumerate(texts)]
    )
    split = make_split(corpus, SplitSettings(validation=["u1"], test=["u0"], reference=1))
    assert [u.id for u in split.train + split.validation + split.test] == ["u3", "u1", "u0"]
    with pytest.raises(ValueError, match=r"u2 is also in split\.train"):
        make_split(corpus, SplitSettings(train=["u0"], validation=["u1"], test=["u2"], reference=1))


def test_guide_command_writes_guides_of_corpus(tmp_path):
    assert main(["guide", "practice:5", "-o", str(tmp_path / "guides.jsonl")]) == 0
    assert list(read_guides(tmp_path / "guides.jsonl")) == practice_sentences()[:5]
