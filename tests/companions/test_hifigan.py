import numpy as np
import pandas as pd
import pytest
import torch
from toy_corpus import synthesize_chords

import saltlib
from saltlib.audio import BANDS, HOP, SAMPLE_RATE, compute_log_mel
from saltlib.cli import main
from saltlib.companions.hifigan.gan import Gan, compute_gradient_penalty
from saltlib.companions.hifigan.settings import HifiGanSettings
from saltlib.models.backbone import Example
from saltlib.models.checkpoints import load_checkpoint, save_checkpoint
from saltlib.models.vocoders.dsp import vocode_source_filter
from saltlib.models.vocoders.hifigan import SourceFilterGenerator
from saltlib.models.vocoders.settings import VocoderSettings
from saltlib.synthesis.model_spec import PRACTICE_VOICE
from saltlib.synthesis.synthesizer import Synthesizer

TINY = {"channels": 16, "periods": [2, 3], "discriminator_channels": [4, 4], "segment_frames": 8}


def test_gradient_penalty_of_linear_score():
    # The gradient is (3, 4) wherever the mixture is: (5 - 1)² = 16.
    real, fake = torch.randn(2, 6, 2)
    assert compute_gradient_penalty(lambda x: x @ torch.tensor([3.0, 4.0]), real, fake, torch.rand(6)) == 16


def test_gradient_penalty_uses_per_example_norm_of_mixture():
    # For the score w·|x|²/2 the gradient is w·x. The mixtures are (3, 4) and (0, 2), of norms 5 and 2.
    weight = torch.ones((), requires_grad=True)
    real = torch.tensor([[12.0, 4.0], [0.0, 2.0]])
    real_fraction = torch.tensor([0.25, 1.0])
    fake = torch.tensor([[0.0, 4.0], [9.0, 9.0]], requires_grad=True)
    penalty = compute_gradient_penalty(
        lambda x: weight * x.square().sum(dim=1) / 2, real, fake, real_fraction
    )
    penalty.backward()
    assert penalty.item() == pytest.approx((4**2 + 1**2) / 2)
    assert weight.grad == pytest.approx((2 * 4 * 5 + 2 * 1 * 2) / 2) and fake.grad is None


@pytest.fixture
def batch(tmp_path):
    samples = synthesize_chords("바다 노래.", SAMPLE_RATE).astype(np.float32)
    mel = compute_log_mel(samples)
    np.save(tmp_path / "mel.npy", mel)
    np.save(tmp_path / "samples.npy", samples)
    return [Example("a", [], len(mel), tmp_path / "mel.npy", samples_path=tmp_path / "samples.npy")] * 2


@pytest.mark.parametrize("generator", ["upsampling", "source-filter"])
def test_gan_loss_terms_update_only_their_own_network(batch, generator):
    model = Gan(HifiGanSettings(**TINY, generator=generator, spectrogram_channels=2, adversarial_from=2))
    model.step = 1
    assert list(model.losses(batch)) == ["mel"]
    model.step = 2
    updated_modules = {}
    for term, loss in model.losses(batch).items():
        model.zero_grad()
        loss.backward(retain_graph=True)
        updated_modules[term] = {
            name.split(".")[0] for name, w in model.named_parameters() if w.grad is not None
        }
    assert updated_modules == {
        **{term: {"generator"} for term in ("mel", "adversarial", "features", "spectrogram_adversarial")},
        "spectrogram_discriminator": {"spectrogram_discriminator"},
        **{term: {"discriminators"} for term in ("discriminator", "penalty")},
    }


def test_gan_gives_predicted_mels_to_half_of_batch(batch, tmp_path):
    np.save(tmp_path / "predicted.npy", np.full_like(batch[0].mel(), -3))
    model = Gan(HifiGanSettings(**TINY, generator="source-filter"), {"a": tmp_path / "predicted.npy"})
    inputs = []
    model.generator.register_forward_pre_hook(lambda _, arguments: inputs.extend(arguments[0]))
    model.losses(batch * 2)
    assert [bool((mel == -3).all()) for mel in inputs] == [True, False, True, False]


@pytest.mark.parametrize("frame_count", [1, 2, 3, 40])
def test_source_filter_generator_is_deterministic_at_any_length(frame_count):
    generator = SourceFilterGenerator(4, [1, 4])
    mel = torch.randn(frame_count, BANDS)
    assert generator.vocode(mel).shape == ((frame_count - 1) * HOP,)
    assert np.array_equal(generator.vocode(mel), generator.vocode(mel))


def test_untrained_source_filter_generator_stays_near_its_source(batch):
    mel = torch.from_numpy(batch[0].mel())
    source = vocode_source_filter(mel)
    assert np.std(SourceFilterGenerator(4, [1]).vocode(mel) - source) < 0.1 * np.std(source)


@pytest.mark.slow
def test_format_1_checkpoint_keeps_upsampling_hifigan(tmp_path, monkeypatch):
    tensors, metadata = load_checkpoint(PRACTICE_VOICE)
    metadata["recipe"]["vocoder"]["kind"] = "hifigan"
    save_checkpoint(tmp_path / "new.safetensors", tensors, metadata)
    monkeypatch.setattr("saltlib.models.checkpoints.FORMAT_VERSION", 1)
    save_checkpoint(tmp_path / "old.safetensors", tensors, metadata)
    monkeypatch.undo()
    overrides = {"vocoder": {"kind": "hifigan", "weights": "upsampling"}}
    [expected] = Synthesizer(PRACTICE_VOICE, overrides).synthesize(["네."])
    assert np.array_equal(saltlib.speak("네.", tmp_path / "old.safetensors"), expected)
    assert not np.allclose(saltlib.speak("네.", tmp_path / "new.safetensors"), expected, atol=1e-3)


@pytest.mark.slow
def test_bundled_hifigan_reconstructs_mel_for_any_backbone():
    (source,) = saltlib.speak(["오늘은 날씨가 좋네요."], PRACTICE_VOICE)
    mel = compute_log_mel(source)
    samples = VocoderSettings(kind="hifigan").load_vocoder()(torch.from_numpy(mel))
    assert len(samples) == (len(mel) - 1) * HOP
    assert np.corrcoef(compute_log_mel(samples).clip(min=-4).ravel(), mel.clip(min=-4).ravel())[0, 1] > 0.9
    (waveform,) = Synthesizer(PRACTICE_VOICE, {"vocoder": "hifigan"}).synthesize(["오늘은 날씨가 좋네요."])
    assert len(waveform) == len(source) and not np.allclose(waveform, source, atol=1e-3)


def test_load_vocoder_rejects_other_checkpoints(tmp_path):
    with pytest.raises(ValueError, match="is not a HiFi-GAN"):
        VocoderSettings(kind="hifigan", weights=str(PRACTICE_VOICE)).load_vocoder()
    with pytest.raises(ValueError, match="there is no checkpoint"):
        VocoderSettings(kind="hifigan", weights=str(tmp_path / "none")).load_vocoder()
    with pytest.raises(ValueError, match="product is 256"):
        HifiGanSettings.from_dict({"upsampling": [8, 8]})


@pytest.mark.slow
def test_vocoder_command_trains_sweeps_and_compares_vocoders(toy_corpus_directory, tmp_path):
    single_speaker_voice = tmp_path / "voice.safetensors"
    tensors, metadata = load_checkpoint(PRACTICE_VOICE)
    metadata["recipe"]["speakers"] = []
    tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith("speakers.")}
    save_checkpoint(single_speaker_voice, tensors, metadata)
    settings = [
        f"corpus={toy_corpus_directory}",
        f"hifigan={TINY | {'adversarial_from': 3}}",
        "workers=1",
        "predicted_by=" + str(single_speaker_voice),
        "judge.model=tiny",
    ]
    settings += ["split={train: all, validation: 1, test: 1}", "training={steps: 4, checkpoint_every: 2}"]
    assert main(["vocoder", "hifigan", "--out", str(tmp_path), "--set", *settings]) == 0
    assert list(tmp_path.glob("runs/tacotron2/arms/*/predicted/*.npy"))
    figure_directory = tmp_path / "figures/tacotron2-vocoder"
    test = pd.read_csv(figure_directory / "hifigan_test.csv")
    assert list(test.audio) == ["recordings", "griffin-lim", "source-filter", "hifigan"]
    assert test.distillmos.between(1, 5).all() and test.distillmos.nunique() == 4
    assert list(pd.read_csv(figure_directory / "hifigan_validation.csv").step) == [2, 4]
    assert list(pd.read_csv(figure_directory / "hifigan_loss.csv").penalty.notna()) == [
        False,
        False,
        True,
        True,
    ]
    trained = VocoderSettings(
        kind="hifigan", weights=str(tmp_path / "runs/tacotron2/best/hifigan.safetensors")
    )
    assert trained.load_vocoder()(torch.zeros(5, BANDS)).shape == (4 * HOP,)
