import numpy as np
import pytest
import torch
from toy_corpus import generate_sentences, list_token_durations, synthesize_chords

import saltlib
from saltlib.audio import FRAME_RATE, SAMPLE_RATE, compute_log_mel
from saltlib.models.backbone import Example
from saltlib.models.registry import build_backbone
from saltlib.models.small.backbone import apply_postfilter, equalize_durations
from saltlib.models.small.phrasing import PhraseBreakModel, find_pauses
from saltlib.models.small.settings import SmallVoiceSettings
from saltlib.text.schemes import to_scheme


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Toy examples by text."""
    directory = tmp_path_factory.mktemp("mels")
    examples = {}
    for index, text in enumerate(generate_sentences(20)):
        mel = compute_log_mel(synthesize_chords(text, SAMPLE_RATE))
        mel_path = directory / f"{index}.npy"
        np.save(mel_path, mel)
        examples[text] = Example(str(index), saltlib.tokenize(text, "grapheme"), len(mel), mel_path)
    return examples


@pytest.fixture(scope="module", params=[0, 8], ids=["plain", "prosody network"])
def model(examples, request):
    settings = SmallVoiceSettings(channels=16, members=2, intonation_channels=request.param)
    model = build_backbone(settings, to_scheme("grapheme").vocabulary)
    model.prepare(list(examples.values()))
    return model.eval()


@pytest.mark.slow
def test_align_tokens_finds_token_midpoints(model, examples):
    errors = []
    for text, example in examples.items():
        tokens, frames = map(np.array, zip(*model.align_tokens(example), strict=True))
        assert frames.sum() == example.frames
        midpoints = (frames.cumsum() - frames / 2)[tokens != " "] / FRAME_RATE
        seconds = np.array([duration for _, duration in list_token_durations(text)])
        expected = 0.1 + seconds.cumsum() - seconds / 2
        errors += list(midpoints[1:-2] - expected[:-1])
    assert np.mean(np.abs(errors)) < 0.02


@pytest.mark.slow
def test_losses_ignore_padding(model, examples):
    short, *_, long = sorted(examples.values(), key=lambda example: example.frames)
    total = sum(model.losses([example])["mel"] * example.frames for example in (short, long))
    torch.testing.assert_close(model.losses([short, long])["mel"], total / (short.frames + long.frames))


@pytest.mark.slow
def test_clarity_loss_does_not_train_frame_classifier(model, examples):
    model.zero_grad()
    model.losses(list(examples.values())[:2])["clarity"].backward()
    assert model.members[1].to_frame.weight.grad.any()
    assert all(weight.grad is None for weight in model.envelope_loss.listener.parameters())


def test_postfilter_sharpens_and_preserves_mean():
    envelope = torch.randn(200, 100, generator=torch.Generator().manual_seed(0))
    filtered = apply_postfilter(envelope, 0.3)
    torch.testing.assert_close(filtered.mean(dim=0), envelope.mean(dim=0))
    assert filtered.std() > envelope.std()
    assert torch.equal(apply_postfilter(envelope, 0), envelope)


def test_equalize_durations_preserves_total():
    durations = torch.rand(30, 6, generator=torch.Generator().manual_seed(0))
    equalized = equalize_durations(durations, 0.3)
    torch.testing.assert_close(equalized.sum(), durations.sum())
    assert equalized.sum(dim=1).std() < durations.sum(dim=1).std()
    assert torch.equal(equalize_durations(durations, 0), durations)


def test_find_pauses_accepts_only_long_spaces_and_punctuation():
    assert find_pauses(list("a b c, d."), [30, 9, 5, 10, 5, 40, 0, 5, 30]) == [i in (3, 5) for i in range(9)]


def test_phrase_break_model_learns_which_suffix_precedes_a_pause():
    def list_pauses(text):
        return [character == " " and text[index - 1] == "o" for index, character in enumerate(text)]

    texts = ["ka no ka ka.", "no ka ka mo ka.", "ka mi ko mi.", "mi ka no."] * 10
    model = PhraseBreakModel()
    model.fit(list(map(list, texts)), list(map(list_pauses, texts)))
    assert model.predict_pauses(list("ni ma to ma ni."), 0.5) == list_pauses("ni ma to ma ni.")
    assert model.predict_pauses(list("to, to to."), 1) == [index == 2 for index in range(10)]


@pytest.mark.slow
def test_predict_aligned_mel_follows_recording_length(model, examples):
    example = next(iter(examples.values()))
    assert model.predict_aligned_mel(example).shape == example.mel().shape


@pytest.mark.slow
@pytest.mark.parametrize("base_has_breaks", [False, True])
def test_fine_tuning_can_toggle_phrase_breaks(base_has_breaks):
    base, tuned = (
        build_backbone(SmallVoiceSettings(channels=8, phrase_breaks=value), to_scheme("grapheme").vocabulary)
        for value in (base_has_breaks, not base_has_breaks)
    )
    tuned.load_base_weights(base)
    assert torch.equal(tuned.members[0].to_frame.weight, base.members[0].to_frame.weight.half().float())
