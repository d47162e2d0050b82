"""Golden tests of the training stages, and of the features that they consume."""

import numpy as np
import pytest
import torch
from toy_corpus import generate_sentences, synthesize_chords, write_speakers

from saltlib.audio import SAMPLE_RATE, compute_log_mel, write_audio
from saltlib.corpus.feature_cache import cache_mel
from saltlib.corpus.utterance import Utterance
from saltlib.doctor.random_weights import write_f5
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.training import load_synthesizer, train_runs
from saltlib.models.backbone import Example, Request, Trainable
from saltlib.models.checkpoints import load_checkpoint
from saltlib.training.directory import TrainingDirectory
from saltlib.training.settings import TrainingSettings
from saltlib.training.trainer import Trainer

pytestmark = [pytest.mark.golden, pytest.mark.slow]
TOLERANCE = {"rel": 2e-3, "abs": 1e-4}
TRAINING = {"steps": 4, "checkpoint_every": 4, "batch_frames": 600, "warmup_steps": 2, "learning_rate": 1e-3}


def summarize_training(directory, step_count):
    """Return each loss term at each step, and the L1 norm of the last checkpoint."""
    tensors, _ = load_checkpoint(directory.get_checkpoint_path(step_count))
    losses = directory.read_losses(step_count).drop(columns="step").fillna(0).to_dict("list")
    return losses | {"weight_norm": sum(float(tensor.double().abs().sum()) for tensor in tensors.values())}


def summarize_run(run, is_sampled=False):
    """Return the run's losses and, unless its output `is_sampled` discretely, statistics of one mel."""
    outputs = summarize_training(run.directory, run.steps)
    if not is_sampled:
        synthesizer = load_synthesizer(run, run.steps)
        prompt = synthesizer.load_prompt(run.utterances[0])[0] if run.profile.backbone.needs_prompt else None
        [mel] = synthesizer.load_model().synthesize(
            [Request(*synthesizer.tokenize_text("강물, 안녕?"), prompt)]
        )
        outputs |= {"mel_frames": len(mel), "mel_bands": mel.mean(dim=0)[::10].tolist()}
        outputs["mel_variation"] = float(mel.std(dim=0).mean())
    return {f"{run.name}/{name}": value for name, value in outputs.items()}


@pytest.fixture
def train_arms(tiny_profile, tmp_path):
    """Return a function that trains `arms` on two speakers, or one, and returns their summaries."""

    def train(arms, backbone, speaker_count=2, is_sampled=False):
        texts = generate_sentences(20)
        speakers = {"kim": texts[:14], "lee": texts[14:]} if speaker_count == 2 else {"kim": texts[:14]}
        corpus = write_speakers(tmp_path / "corpus", speakers)
        profile = tiny_profile(
            tmp_path, corpus=str(corpus), arms=arms, training=TRAINING, **{"split.train": "all"}
        )
        profile = type(profile).from_dict(profile.model_dump(exclude_unset=True) | {"backbone": backbone})
        runs = open_experiment(profile).runs
        train_runs(runs, profile)
        return {name: value for run in runs for name, value in summarize_run(run, is_sampled).items()}

    return train


def test_features_match_golden(check_golden, tmp_path):
    # The level rises by 60 dB, so every VAD threshold affects the trimming or the gain.
    speech = synthesize_chords("나무 바다 하늘 강물 사람 마음.", SAMPLE_RATE)
    noise = np.random.default_rng(0).normal(0, 3e-3, 2 * SAMPLE_RATE)
    waveforms = {"ramp": speech * np.geomspace(1e-3, 1, len(speech)), "noisy": np.hstack([noise, speech])}
    outputs = {}
    for name, waveform in waveforms.items():
        write_audio(tmp_path / f"{name}.wav", waveform)
        for prepare in (False, True):
            mel = np.load(cache_mel(Utterance(name, "", "", tmp_path / f"{name}.wav"), tmp_path, prepare))
            outputs[f"{name}/prepare={prepare}/frames"] = len(mel)
            outputs[f"{name}/prepare={prepare}/bands"] = mel.mean(axis=0)[::10].tolist()
    check_golden("features", outputs, **TOLERANCE)


class NoisyRegressor(Trainable):
    """Its loss depends on the batch, on the RNG state and on every earlier update."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(3))

    def losses(self, batch):
        lengths = torch.tensor([example.frames / 50 for example in batch])
        return {"error": (self.weight.sum() * lengths - torch.rand(len(batch))).square().mean()}


def test_trainer_matches_golden(check_golden, tmp_path):
    np.save(tmp_path / "mel.npy", np.zeros((1, 1)))
    examples = [
        Example(str(frames), [], frames, tmp_path / "mel.npy", is_main_speaker=frames % 3 == 0)
        for frames in range(50, 80)
    ]
    settings = TrainingSettings(
        steps=24, warmup_steps=4, batch_frames=300, micro_batches=2, learning_rate=0.05
    )
    directory = TrainingDirectory(tmp_path)
    Trainer(NoisyRegressor(), examples, settings, seed=1).run(directory, {}, lambda rows: None)
    check_golden("training", summarize_training(directory, 24), rel=1e-4)


def test_small_voice_training_matches_golden(check_golden, train_arms):
    # The syllable scheme has tokens of several phones, and fine-tuning adapts the aligner.
    arms = ["salt-n", "syllable", {"name": "tuned", "scheme": "salt-vcp", "start_from": "salt-n"}]
    backbone = {"channels": 16, "members": 2, "intonation_channels": 8}
    check_golden("training.small", train_arms(arms, backbone), **TOLERANCE)


def test_f5_training_matches_golden(check_golden, train_arms, tmp_path):
    weights = str(write_f5(tmp_path / "f5.safetensors"))
    backbone = {
        "kind": "f5",
        "weights": weights,
        "variant": "base",
        "precision": "float32",
        "sampling_steps": 2,
    }
    check_golden("training.f5", train_arms(["salt-n"], backbone), **TOLERANCE)


def test_tacotron_training_matches_golden(check_golden, train_arms):
    backbone = {"kind": "tacotron2", "channels": 16, "rnn": 16}
    check_golden("training.tacotron2", train_arms(["salt-n"], backbone), **TOLERANCE)


def test_speech_token_training_matches_golden(check_golden, train_arms):
    backbone = {"kind": "speech-tokens", "codes": 16, "channels": 16, "decoder_channels": 16, "layers": 1}
    backbone |= {"guided": True, "weighting": 1, "internalisation": 1}
    outputs = train_arms(["grapheme"], backbone, speaker_count=1, is_sampled=True)
    check_golden("training.speech-tokens", outputs, **TOLERANCE)


def test_hifigan_training_matches_golden(check_golden, tmp_path):
    from saltlib.companions.hifigan.gan import Gan
    from saltlib.companions.hifigan.settings import HifiGanSettings

    examples = []
    for index, text in enumerate(generate_sentences(3)):
        waveform = synthesize_chords(text, SAMPLE_RATE).astype(np.float32)
        mel = compute_log_mel(waveform)
        mel_path = tmp_path / f"mel_{index}.npy"
        waveform_path = tmp_path / f"waveform_{index}.npy"
        np.save(mel_path, mel)
        np.save(waveform_path, waveform)
        examples.append(Example(str(index), [], len(mel), mel_path, samples_path=waveform_path))
    torch.manual_seed(0)
    model = Gan(HifiGanSettings(channels=16, periods=[2, 3], adversarial_from=2))
    directory = TrainingDirectory(tmp_path)
    Trainer(model, examples, TrainingSettings(**TRAINING), seed=0).run(directory, {}, lambda rows: None)
    check_golden("training.hifigan", summarize_training(directory, 4), **TOLERANCE)
