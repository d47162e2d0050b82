import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import saltlib
from saltlib.companions.tacotron.network import (
    FRAME_MS,
    MAX_POSITION_FRAMES,
    OVERRUN_STEPS,
    SYLLABLE_ROWS,
    Prosody,
    build_positions,
    compute_target_attention,
)
from saltlib.companions.tacotron.settings import TacotronSettings
from saltlib.companions.tacotron.tables import compute_attention_statistics
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.training import BackboneTrainingJob
from saltlib.models.backbone import Request
from saltlib.models.checkpoints import load_checkpoint
from saltlib.models.registry import build_backbone
from saltlib.text.hangul import PUNCTUATION
from saltlib.text.schemes import to_scheme

TINY = {"kind": "tacotron2", "channels": 16, "rnn": 16, "prenet": 8, "postnet": 8}
TEXT = saltlib.tokenize("바다, 그리고 하늘.", "grapheme")


def build_untrained_model(**overrides):
    torch.manual_seed(0)
    settings = TacotronSettings(**TINY, encoder="syllable", **overrides)
    model = build_backbone(settings, to_scheme("grapheme").vocabulary).eval()
    with torch.no_grad():
        model.heads.to_log_frames[-1].bias.fill_(2.5)
        model.heads.to_boundary_and_pause.bias.fill_(3)
        model.decoder.decoder.gate_layer.bias.fill_(50)
    return model


def test_build_positions_groups_syllables_and_merges_punctuation():
    positions = build_positions(saltlib.tokenize("닭이, 3개!!", "grapheme"), None)
    assert [position.label for position in positions] == [*".닭이,세 개!"]
    # ㄷ is onset 3, ㅏ is vowel 0, and ㄺ is coda 9; 이 has the coda "none".
    assert positions[1].rows == (3, 19 + 0, 40 + 9) and positions[2].rows[2] == 40
    assert SYLLABLE_ROWS == 19 + 21 + 28 + 5 and build_untrained_model().embedding.weight.shape == (73, 64)


@given(
    st.text(st.sampled_from([*"가닭앉응왜뷁", *PUNCTUATION]), max_size=12),
    st.sampled_from(["grapheme", "salt-vcp"]),
)
def test_build_positions_covers_every_token(text, scheme):
    tokens = saltlib.tokenize(text, scheme)
    for encode in [lambda group: [0] * len(group)] + [None] * (scheme == "grapheme"):
        assert sum(position.token_count for position in build_positions(tokens, encode)) == len(tokens) + 2


def test_prosody_targets_follow_durations():
    frames = torch.tensor([[9.0, 10, 12, 0, 11, 30]])
    gaps = torch.tensor([[1, 0, 0, 1, 0, 1]]).bool()
    labels = Prosody.from_durations(frames, gaps)
    assert labels.pause_ms[0].tolist() == pytest.approx([0, 0, 0, 0, 30 * FRAME_MS, 0])
    assert labels.boundary[0].tolist() == [0, 0, 0.5, 0, 1, 0]


def test_target_attention_splits_steps_by_duration():
    planned = compute_target_attention(torch.tensor([[3.0, 0, 4]]), steps=2, frames_per_step=4)
    assert planned[0].tolist() == [[0.75, 0, 0.25], [0, 0, 0.75]]


def test_slowdown_and_pause_scale_change_mel_length():
    default, slow, pausing = (
        build_untrained_model(**overrides).decode(TEXT)
        for overrides in ({}, {"slowdown": 2}, {"pause_scale": 2})
    )
    assert len(slow.mel) > 1.3 * len(default.mel) and len(pausing.mel) > len(default.mel) + 20
    is_speech = [not position.is_gap for position in default.positions]
    assert torch.equal(pausing.prosody.frames[0, is_speech], default.prosody.frames[0, is_speech])


@pytest.mark.parametrize("duration", [50, math.nan])
def test_decode_is_bounded_when_stop_gate_never_fires(duration):
    model = build_untrained_model()
    with torch.no_grad():
        model.decoder.decoder.gate_layer.bias.fill_(-50)
        model.heads.to_log_frames[-1].bias.fill_(duration)
    output = model.decode(TEXT)
    planned = output.prosody.frames.sum()
    overrun = (OVERRUN_STEPS + 1) * 4
    assert (
        planned
        < len(output.mel)
        <= planned + overrun
        <= MAX_POSITION_FRAMES * len(output.positions) + overrun
    )


def test_synthesize_is_batch_independent_and_preserves_rng_state():
    model = build_untrained_model()
    state = torch.get_rng_state()
    unbatched = model.decode(TEXT).mel
    _, second = model.synthesize([Request(TEXT[:4], 2), Request(TEXT, 7)])
    assert torch.equal(unbatched, second) and torch.equal(state, torch.get_rng_state())


def test_attention_statistics_distinguish_diagonal_from_uniform():
    diagonal = compute_attention_statistics(np.eye(40))
    uniform = compute_attention_statistics(np.full((40, 20), 0.05))
    assert (diagonal["diagonal"], diagonal["focus"], diagonal["forward"]) == (1, 1, 1)
    assert (
        uniform["diagonal"] == pytest.approx(uniform["chance"])
        and compute_attention_statistics(np.eye(40)[::-1])["forward"] == 0
    )


@pytest.mark.slow
def test_syllable_encoder_rejects_tags(tiny_profile, tmp_path):
    profile = tiny_profile(tmp_path, arms=["salt-n"]).model_copy(
        update={"backbone": TacotronSettings(**TINY, encoder="syllable")}
    )
    with pytest.raises(ValueError, match="does not support tags"):
        open_experiment(profile).check()


@pytest.mark.slow
def test_training_reduces_losses_and_resumes_exactly(tiny_profile, tmp_path):
    def build_job(name):
        training = {"steps": 30, "checkpoint_every": 15, "warmup_steps": 2, "batch_frames": 600}
        profile = tiny_profile(tmp_path / name, arms=["salt-n"], training=training)
        experiment = open_experiment(profile.model_copy(update={"backbone": TacotronSettings(**TINY)}))
        return BackboneTrainingJob.from_run(experiment.runs[0])

    uninterrupted = build_job("uninterrupted")
    resumed = build_job("resumed")
    steps = iter(range(18))
    uninterrupted.run(lambda _: None)
    with pytest.raises(StopIteration):
        resumed.run(lambda _: next(steps))
    resumed.run(lambda _: None)
    expected, actual = (
        load_checkpoint(job.directory.get_checkpoint_path(30))[0] for job in (uninterrupted, resumed)
    )
    assert any("running_mean" in name for name in expected)
    assert all(torch.equal(expected[name], actual[name]) for name in expected)
    losses = np.genfromtxt(uninterrupted.directory.loss_log_path, delimiter=",", names=True)
    assert all(
        losses[term][-5:].mean() < 0.9 * losses[term][:5].mean() for term in ("attention", "duration", "loss")
    )
