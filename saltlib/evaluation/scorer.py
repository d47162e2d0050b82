"""MOS predictors and speaker encoders behind one interface. Each model has its own scale."""

import warnings
from collections.abc import Callable
from functools import cache
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from saltlib.audio import read_audio
from saltlib.devices import get_device
from saltlib.errors import SaltError
from saltlib.evaluation.distill_mos import DistillMos
from saltlib.evaluation.metrics import HUB_WEIGHTS, METRIC_SAMPLE_RATE, RESEMBLYZER_VERSION, Metric
from saltlib.files import compute_file_digest, derive_seed
from saltlib.hub import fetch_pretrained_file

MIN_SAMPLES = METRIC_SAMPLE_RATE // 2  # WavLM's x-vector head fails on a third of a second
RESEMBLYZER_WEIGHTS = f"saltlib_weights/resemblyzer-{RESEMBLYZER_VERSION}/pretrained.pt"

Predictor = Callable[[Path], float]
Encoder = Callable[[np.ndarray], torch.Tensor]


class Scorer:
    """The loaded model of `metric`."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        device = get_device()
        try:
            if metric.is_speaker_similarity:
                self._encode = _ENCODERS[metric.name](metric, device)
            else:
                self._predict = _PREDICTORS[metric.name](metric, device)
        except (ImportError, OSError, RuntimeError, ValueError, EOFError, UnpicklingError) as error:
            raise SaltError(f"the metric {metric.name} cannot be loaded: {error}") from error
        self._get_embedding = cache(self._compute_embedding)  # many utterances share a reference

    @torch.inference_mode()
    def __call__(self, path: Path, reference: Path | None = None) -> float:
        """Return the predicted MOS of `path`, or its cosine similarity to `reference` (NaN if None)."""
        if not self.metric.is_speaker_similarity:
            return self._predict(path)
        if reference is None:
            return float("nan")
        return torch.cosine_similarity(self._get_embedding(path), self._get_embedding(reference), 0).item()

    def _compute_embedding(self, path: Path) -> torch.Tensor:
        samples = read_audio(path, METRIC_SAMPLE_RATE)
        return self._encode(np.pad(samples, (0, max(0, MIN_SAMPLES - len(samples)))))


class VoiceEncoder(nn.Module):
    """Resemblyzer's GE2E encoder. Its package no longer imports, so hatch_build.py takes only the weights."""

    HOP = 160
    WINDOW_FRAMES = 160
    STEP_FRAMES = 77
    MIN_COVERAGE = 0.75

    def __init__(self) -> None:
        from torchaudio.transforms import MelSpectrogram

        super().__init__()
        self.lstm = nn.LSTM(40, 256, 3, batch_first=True)
        self.linear = nn.Linear(256, 256)
        path = distribution("saltlib").locate_file(RESEMBLYZER_WEIGHTS)
        state = torch.load(str(path), map_location="cpu", weights_only=True)["model_state"]
        self.load_state_dict({name: state[name] for name in self.state_dict()})
        librosa_defaults = {"pad_mode": "constant", "norm": "slaney", "mel_scale": "slaney"}
        self.mel = MelSpectrogram(METRIC_SAMPLE_RATE, 400, hop_length=self.HOP, n_mels=40, **librosa_defaults)

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        """Return the (256,) mean of the unit embeddings of overlapping 1.6 s windows."""
        last_start = max(0, int(len(samples) / self.HOP - self.MIN_COVERAGE * self.WINDOW_FRAMES))
        mel = self.mel(functional.pad(samples, (0, self.WINDOW_FRAMES * self.HOP))).T
        windows = [mel[start:][: self.WINDOW_FRAMES] for start in range(0, last_start + 1, self.STEP_FRAMES)]
        _, (hidden, _) = self.lstm(torch.stack(windows))
        return functional.normalize(self.linear(hidden[-1]).relu()).mean(0)


def _preprocess_waveform(samples: np.ndarray) -> np.ndarray:
    """Amplify to −30 dBFS and drop long silences, as Resemblyzer does, but with an energy threshold."""
    block_size = 480
    samples = samples * max(1, 10 ** (-30 / 20) / (float(np.sqrt(np.mean(samples**2))) or 1))
    blocks = samples[: len(samples) // block_size * block_size].reshape(-1, block_size)
    levels = blocks.std(axis=1)
    is_active = levels >= 10 ** (-40 / 20) * levels.max()
    return blocks[np.convolve(is_active, np.ones(7), "same") > 0].ravel()  # with a margin of three blocks


def _load_distillmos(metric: Metric, device: torch.device) -> Predictor:
    model = DistillMos(device)
    return lambda path: model.predict_mos(read_audio(path, METRIC_SAMPLE_RATE))


def _load_utmosv2(metric: Metric, device: torch.device) -> Predictor:
    """Load UTMOSv2's default model (fusion_stage3, fold 0), as in the paper, but with seeded crops."""
    if not find_spec("utmosv2"):
        raise SaltError(
            "the package utmosv2 is published only on GitHub; run `make utmosv2`, "
            "or select another model with metrics.quality=[distillmos]"
        )
    from utmosv2 import create_model

    weights_path = fetch_pretrained_file(metric.source, HUB_WEIGHTS[metric.name][1])
    model = create_model(pretrained=False)  # its downloader needs wget, and ignores failures
    model.load_state_dict(torch.load(weights_path, map_location="cpu", weights_only=True))
    options = {"device": device, "num_workers": 0, "num_repetitions": metric.repeats, "verbose": False}

    def predict_mos(path: Path) -> float:
        # UTMOSv2 crops with NumPy's global RNG. Seeding it per file makes scores independent of order.
        state = np.random.get_state()
        np.random.seed(derive_seed(metric.seed, compute_file_digest(path)) % 2**32)
        try:
            with warnings.catch_warnings(action="ignore"):  # it requests CUDA features on any device
                return model.predict(input_path=path, **options)
        finally:
            np.random.set_state(state)

    return predict_mos


def _load_resemblyzer(metric: Metric, device: torch.device) -> Encoder:
    model = VoiceEncoder().eval().to(device)
    return lambda samples: model(torch.from_numpy(_preprocess_waveform(samples)).to(device))


def _load_wavlm_mean(metric: Metric, device: torch.device) -> Encoder:
    """Load the paper's encoder: the time average of WavLM's last layer, with no speaker fine-tuning."""
    from transformers import WavLMModel

    model = _load_wavlm(WavLMModel, metric).to(device)
    return lambda samples: model(torch.from_numpy(samples)[None].to(device)).last_hidden_state[0].mean(0)


def _load_wavlm_xvector(metric: Metric, device: torch.device) -> Encoder:
    """Load WavLM fine-tuned for speaker verification."""
    from transformers import Wav2Vec2FeatureExtractor, WavLMForXVector

    config_path = fetch_pretrained_file(metric.source, "preprocessor_config.json")
    extractor: Any = Wav2Vec2FeatureExtractor.from_json_file(config_path)
    model = _load_wavlm(WavLMForXVector, metric).to(device)

    def encode_waveform(samples: np.ndarray) -> torch.Tensor:
        inputs = extractor(samples, sampling_rate=METRIC_SAMPLE_RATE, return_tensors="pt").input_values
        return model(inputs.to(device)).embeddings[0]

    return encode_waveform


def _load_wavlm(architecture: Any, metric: Metric) -> Any:
    fetch_pretrained_file(metric.source, "config.json")
    weights_path = fetch_pretrained_file(metric.source, HUB_WEIGHTS[metric.name][1])
    model, loading_info = architecture.from_pretrained(
        weights_path.parent, use_safetensors=False, weights_only=True, output_loading_info=True
    )
    missing = sorted(loading_info["missing_keys"])
    if missing:  # transformers would leave them randomly initialized
        raise SaltError(f"{weights_path} lacks {len(missing)} of the model's tensors, such as {missing[0]}")
    return model.eval()


_PREDICTORS = {"distillmos": _load_distillmos, "utmosv2": _load_utmosv2}
_ENCODERS = {
    "resemblyzer": _load_resemblyzer,
    "wavlm_base_plus": _load_wavlm_mean,
    "wavlm_base_plus_sv": _load_wavlm_xvector,
}
