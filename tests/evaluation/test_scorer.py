"""Predicted MOS and speaker similarity."""

import os
import sys
from importlib.metadata import distribution
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch
import transformers
from distillmos import ConvTransformerSQAModel
from toy_corpus import PROJECT

from saltlib import SaltError, speak
from saltlib.audio import SAMPLE_RATE, read_audio, write_audio
from saltlib.evaluation.degradations import add_noise, apply_low_pass, lower_pitch
from saltlib.evaluation.distill_mos import DistillMos, _UnpaddedFeatures
from saltlib.evaluation.metrics import HUB_WEIGHTS, METRIC_SAMPLE_RATE, MetricSettings
from saltlib.evaluation.scorer import Scorer, VoiceEncoder
from saltlib.experiment.experiment import open_experiment
from saltlib.synthesis.model_spec import PRACTICE_VOICE

pytestmark = pytest.mark.slow

SMALL_WAVLM = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "conv_dim": [16] * 7}


def load_scorer(name, weights=None, **settings):
    section = "quality" if "mos" in name else "similarity"
    selection = {
        "quality": [],
        "similarity": [],
        section: [name],
        "weights": {name: str(weights)} if weights else {},
    }
    return Scorer(*MetricSettings.from_dict(selection | settings).list_metrics(PROJECT))


def save_waveform(path, samples):
    write_audio(path, samples)
    return path


@pytest.fixture(scope="module")
def other_speakers():
    """Two real speakers, whose prompts come with f5-tts."""
    directory = Path(distribution("f5-tts").locate_file("f5_tts/infer/examples/basic"))
    return [directory / "basic_ref_en.wav", directory / "basic_ref_zh.wav"]


@pytest.fixture(scope="module", params=["KSS", "the bundled voice"])
def same_speaker(request, tmp_path_factory):
    if request.param == "KSS":
        return request.getfixturevalue("kss_paths")
    directory = tmp_path_factory.mktemp("speech")
    texts = [
        "오늘은 날씨가 맑고 바람이 시원합니다.",
        "내일 아침에 친구를 만나러 가요.",
        "저녁에는 집에서 책을 읽었어요.",
    ]
    return [save_waveform(directory / f"{n}.wav", samples) for n, samples in enumerate(speak(texts))]


@pytest.fixture(scope="module")
def kss_paths(real_data):
    return sorted(real_data.glob("kss/1/*.wav"))[140:143]


@pytest.mark.parametrize("use_winograd", [False, True])
@pytest.mark.parametrize("sample_count", [31_999, 120_000])
@torch.inference_mode()
def test_distillmos_features_match_upstream(sample_count, use_winograd):
    cnn = ConvTransformerSQAModel(load_weights=False).cnn
    noise = torch.randn(1, sample_count, generator=torch.Generator().manual_seed(0))
    window = torch.nn.functional.pad(noise, (0, 122_880 - sample_count))
    expected = cnn(window)
    torch.testing.assert_close(_UnpaddedFeatures(cnn, use_winograd)(window), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("sample_count", [31_999, 120_000, 130_000])
@torch.inference_mode()
def test_distillmos_matches_upstream(sample_count):
    waveform = speak("국물이 식기 전에 천천히 드세요.", checkpoint=PRACTICE_VOICE)
    window = torch.from_numpy(np.resize(waveform, sample_count))[None]
    upstream = ConvTransformerSQAModel().eval()
    model = DistillMos(torch.device("cpu"))
    assert model.predict_mos(window[0].numpy()) == pytest.approx(upstream(window).item(), abs=1e-4)
    assert torch.backends.mha.get_fastpath_enabled()
    window = torch.nn.functional.pad(window, (0, 122_880 - sample_count))
    expected = upstream.cnn(window)
    assert (model.model.cnn(window) - expected).abs().max() < 1e-5 * expected.abs().max()


@pytest.mark.parametrize("recordings", ["kss_paths", "other_speakers"])
def test_distillmos_ranks_recordings_above_degraded_copies(recordings, request, tmp_path):
    predict = load_scorer("distillmos")
    for path in request.getfixturevalue(recordings):
        degraded = [
            predict(save_waveform(tmp_path / "degraded.wav", degrade(read_audio(path))))
            for degrade in (add_noise, apply_low_pass)
        ]
        assert 1 <= min(degraded) <= max(degraded) + 0.3 < predict(path) <= 5


def test_resemblyzer_ranks_same_speaker_above_others(same_speaker, other_speakers, tmp_path):
    compare = load_scorer("resemblyzer")
    reference, *others = same_speaker
    lowered = save_waveform(tmp_path / "lowered.wav", lower_pitch(read_audio(reference)))
    same, other = (
        [compare(path, reference) for path in paths] for paths in (others, [*other_speakers, lowered])
    )
    assert min(same) > max(other) + 0.05
    padded = save_waveform(tmp_path / "padded.wav", np.pad(read_audio(reference), 2 * SAMPLE_RATE))
    assert compare(padded, reference) > 0.95


def test_resemblyzer_matches_upstream(other_speakers, monkeypatch):
    monkeypatch.setitem(sys.modules, "webrtcvad", ModuleType("webrtcvad"))  # imported, but not called
    import resemblyzer

    upstream = resemblyzer.VoiceEncoder("cpu", verbose=False)
    encoder = VoiceEncoder()
    for seconds in (0.5, 1.9, 2.1, 5):
        samples = read_audio(other_speakers[0], METRIC_SAMPLE_RATE)[: int(seconds * METRIC_SAMPLE_RATE)]
        vector = torch.nn.functional.normalize(encoder(torch.from_numpy(samples)), dim=0).detach()
        np.testing.assert_allclose(vector, upstream.embed_utterance(samples), atol=1e-4)


def write_wavlm(directory, architecture):
    """Random weights in the hub's layout, whose files predate torch's present names for weight norm."""
    torch.manual_seed(0)
    model = architecture(transformers.WavLMConfig(**SMALL_WAVLM, intermediate_size=64, initializer_range=0.2))
    model.config.save_pretrained(directory)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(directory)
    norm = "parametrizations.weight.original"
    state = {
        name.replace(f"{norm}0", "weight_g").replace(f"{norm}1", "weight_v"): tensor
        for name, tensor in model.state_dict().items()
    }
    torch.save(state, directory / "pytorch_model.bin")
    return model.eval()


def compute_cosine(encode, paths):
    vectors = [encode(torch.from_numpy(read_audio(path, METRIC_SAMPLE_RATE))[None]) for path in paths]
    return torch.cosine_similarity(*vectors).item()


def test_wavlm_mean_matches_torchaudio(other_speakers, tmp_path):
    from torchaudio.models.wav2vec2.utils import import_huggingface_model

    upstream = import_huggingface_model(write_wavlm(tmp_path, transformers.WavLMModel)).eval()
    expected = compute_cosine(lambda samples: upstream(samples)[0].mean(1), other_speakers)
    assert load_scorer("wavlm_base_plus", tmp_path)(*other_speakers) == pytest.approx(expected, abs=1e-6) != 1


def test_wavlm_verification_uses_the_x_vector(other_speakers, tmp_path):
    model = write_wavlm(tmp_path, transformers.WavLMForXVector)
    compare = load_scorer("wavlm_base_plus_sv", tmp_path)
    assert (
        compare(*other_speakers)
        == pytest.approx(compute_cosine(lambda x: model(x).embeddings, other_speakers), abs=1e-6)
        != 1
    )
    assert np.isfinite(compare(save_waveform(tmp_path / "blip.wav", np.zeros(500)), other_speakers[0]))


def test_wavlm_rejects_wrong_architecture_and_pickled_code(tmp_path):
    write_wavlm(tmp_path, transformers.WavLMModel)
    with pytest.raises(SaltError, match=r"wavlm_base_plus_sv cannot be loaded.*lacks"):
        load_scorer("wavlm_base_plus_sv", tmp_path)

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": Payload()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(SaltError, match="cannot be loaded"):
        load_scorer("wavlm_base_plus", tmp_path)
    assert not (tmp_path / "ran").exists()


def test_utmosv2_loads_its_layout_and_is_seeded(other_speakers, tmp_path, monkeypatch):
    utmosv2 = pytest.importorskip("utmosv2", reason="UTMOSv2 is not installed: run `make utmosv2`")
    import timm

    # Its parts are first built from the hub, and then overwritten by its own file.
    create = timm.create_model
    config = transformers.Wav2Vec2Config()
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **options: create(name, **options))
    monkeypatch.setattr(
        transformers.AutoModel, "from_pretrained", lambda _: transformers.Wav2Vec2Model(config)
    )
    monkeypatch.setattr(
        transformers.AutoFeatureExtractor,
        "from_pretrained",
        lambda _: transformers.Wav2Vec2FeatureExtractor(),
    )
    weights = tmp_path / HUB_WEIGHTS["utmosv2"][1]
    torch.save(utmosv2.create_model(pretrained=False).state_dict(), weights)
    first, repeated, other = (
        load_scorer("utmosv2", tmp_path, seed=seed, repeats=1)(other_speakers[0]) for seed in (0, 0, 1)
    )
    assert first == repeated != other
    weights.unlink()


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"quality": ["utmosv2"], "weights": {"utmosv2": "."}}, "utmosv2 cannot be loaded"),
        ({"similarity": ["wavlm_base_plus"], "weights": {"wavlm_base_plus": "."}}, r"config\.json"),
        ({"quality": ["resemblyzer"]}, r"metrics\.quality\.0: Input should be 'distillmos' or 'utmosv2'"),
    ],
)
def test_unloadable_metric_stops_run_before_training(tiny_profile, tmp_path, metrics, message):
    with pytest.raises(SaltError, match=message):
        open_experiment(tiny_profile(tmp_path, metrics=metrics)).train()
    assert not list(tmp_path.glob("runs/*/arms"))


def test_metric_cache_key_depends_on_weights_and_seed(tmp_path):
    def get_key(weights, seed):
        directory = tmp_path / f"{weights}{seed}"
        directory.mkdir()
        (directory / HUB_WEIGHTS["utmosv2"][1]).write_text(weights)
        settings = MetricSettings(quality=["utmosv2"], weights={"utmosv2": directory.name}, seed=seed)
        return str(settings.list_metrics(tmp_path)[0].get_cache_key())

    assert len({get_key("a", 0), get_key("b", 0), get_key("a", 1)}) == 3
