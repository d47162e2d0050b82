"""Train, resume and sample a small instance of every model on the best device, and compare with the CPU."""

import contextlib
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import whisper
from accelerate.utils import set_seed
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from saltlib.audio import read_audio
from saltlib.devices import get_device
from saltlib.doctor.checks import CheckResult, run_check
from saltlib.doctor.random_weights import write_f5, write_whisper
from saltlib.errors import SaltError
from saltlib.evaluation.asr.network import BatchDecoder, encode_mels
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.asr.transcriber import ASR_SAMPLE_RATE, Transcriber
from saltlib.evaluation.asr.weights import load_whisper
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import Profile
from saltlib.experiment.run_spec import RunSpec
from saltlib.experiment.training import BackboneTrainingJob, TrainingJob
from saltlib.models.backbone import Backbone, Example, Prompt, Request
from saltlib.models.checkpoints import load_checkpoint
from saltlib.shipped_files import find_missing_modules
from saltlib.text.hangul import VOWELS
from saltlib.training.directory import TrainingDirectory

STEPS = 6
TOLERANCE = 0.02  # relative; bfloat16 has fewer than three significant digits
SHARED_SETTINGS = {
    "name": "doctor",
    "corpus": "practice:12",
    "split": {"validation": 2, "test": 2, "reference": 1},
    "training": {"steps": STEPS, "checkpoint_every": STEPS // 2, "batch_frames": 1000, "learning_rate": 1e-3},
    "workers": 1,
}


def check_gpu_models() -> Iterator[CheckResult]:
    """Yield the results of `check_models` on the GPU, then the F5-TTS timings."""
    if get_device().type != "cuda":
        raise SaltError("--gpu needs a GPU that works; the line for the GPU above says why there is none")
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        yield from check_models(Path(directory))
        if not find_missing_modules("f5"):
            from saltlib.doctor.f5_benchmark import check_f5_speed

            yield from check_f5_speed(Path(directory))


def check_models(directory: Path) -> Iterator[CheckResult]:
    """Yield a result for each backbone, HiFi-GAN and Whisper. Temporary files go to `directory`."""
    guided = {"kind": "speech-tokens", "codes": 64, "guided": True, "weighting": 2, "internalisation": 1}
    checks: list[tuple[str, str | None, Callable[[Path], str]]] = [
        ("small voice", None, partial(_check_backbone, {}, "salt-n")),
        ("F5-TTS", "f5", _check_f5),
        ("Tacotron 2", None, partial(_check_backbone, {"kind": "tacotron2"}, "salt-n")),
        ("speech tokens", None, partial(_check_backbone, guided, "grapheme")),
        ("HiFi-GAN", "tacotron2", _check_hifigan),
        ("Whisper", None, _check_whisper),
    ]
    for name, extra, check in checks:
        if extra and find_missing_modules(extra):
            yield CheckResult(name, "note", f"skipped, since the extra {extra} is not installed")
        else:
            yield run_check(name, partial(check, directory))


def _plan_run(backbone: dict[str, Any], scheme: str, directory: Path) -> RunSpec:
    settings = SHARED_SETTINGS | {"out": str(directory), "arms": [scheme], "backbone": backbone}
    return open_experiment(Profile.from_dict(settings)).runs[0]


def _check_backbone(backbone: dict[str, Any], scheme: str, directory: Path) -> str:
    run = _plan_run(backbone, scheme, directory)
    return _check_training(BackboneTrainingJob.from_run(run), run.model_spec.build_model)


def _check_f5(directory: Path) -> str:
    weights = str(write_f5(directory / "f5.safetensors"))
    backbone = {"kind": "f5", "weights": weights, "variant": "base", "compile": False, "sampling_steps": 8}
    return _check_backbone(backbone, "salt-n", directory)


def _check_hifigan(directory: Path) -> str:
    from saltlib.companions.hifigan.gan import Gan
    from saltlib.companions.hifigan.training import (
        VocoderProfile,
        VocoderTrainingJob,
        prepare_vocoder_data,
    )

    data = prepare_vocoder_data(VocoderProfile.from_dict(SHARED_SETTINGS | {"out": str(directory)}))
    return _check_training(VocoderTrainingJob.from_data(data), partial(Gan, data.profile.hifigan))


def _check_training(job: TrainingJob, build_model: Callable[[], Any]) -> str:
    """Compare a resumed run with an uninterrupted one, then the best device's outputs with the CPU's."""

    def interrupt_at_checkpoint(rows: object) -> None:
        if resumed_directory.resume_path.exists():
            raise InterruptedError

    resumed_directory = TrainingDirectory(job.directory.path / "resumed")
    job.run(lambda step_count: None)
    with contextlib.suppress(InterruptedError):
        job.build_trainer().run(resumed_directory, job.metadata, interrupt_at_checkpoint)
    midpoint_weights = _load_weights(resumed_directory)
    trainer = job.build_trainer()
    trainer.run(resumed_directory, job.metadata, lambda rows: None)
    update = _load_weights(resumed_directory) - midpoint_weights
    expected_update = _load_weights(job.directory) - midpoint_weights
    # GPU rounding is not deterministic, and Adam amplifies that of a near-zero gradient into a full step.
    resume_error = _check_close(update, expected_update, "resumed weights", 5 * TOLERANCE)

    batch = list(trainer.examples[:3])
    actual = _compute_outputs(job, build_model, batch, get_device())
    expected = _compute_outputs(job, build_model, batch, torch.device("cpu"))
    errors = [f"{name} within {_check_close(actual[name], expected[name], name):.0e}" for name in expected]
    return f"trains; resumes within {resume_error:.0e}; {' and '.join(errors)} of the CPU's"


def _load_weights(directory: TrainingDirectory) -> Tensor:
    state, _ = load_checkpoint(directory.resume_path)
    return torch.cat([state[name].flatten() for name in sorted(state) if name.endswith("/weight")])


def _compute_outputs(
    job: TrainingJob, build_model: Callable[[], Any], batch: list[Example], device: torch.device
) -> dict[str, Tensor]:
    torch.manual_seed(0)
    model = build_model()
    model.load_checkpoint_state(load_checkpoint(job.output)[0])
    model.to(device).eval().step = STEPS
    example = batch[0]
    syllable_count = sum(token in VOWELS for token in example.tokens)
    needs_prompt = job.profile.backbone.needs_prompt
    prompt = Prompt(example.tokens, syllable_count, example.mel()) if needs_prompt else None
    with _CpuRandomMode():
        set_seed(0)
        losses = torch.stack(list(model.losses(batch).values())).detach()
        if isinstance(model, Backbone):
            [speech] = model.synthesize([Request(example.tokens, syllable_count, prompt, example.raw_text)])
        else:
            speech = torch.from_numpy(model.generator.vocode(torch.from_numpy(example.mel())))
    return {"losses": losses.cpu(), "speech": speech.cpu()}


@torch.inference_mode()
def _check_whisper(directory: Path) -> str:
    width = 1280 if get_device().type == "cuda" else 128  # a GPU selects its attention kernel by the width
    path = str(write_whisper(directory / "whisper.pt", width, layers=2))
    utterances = _plan_run({}, "salt-n", directory).utterances[:2]
    waveforms = [read_audio(utterance.recording, ASR_SAMPLE_RATE) for utterance in utterances]
    mels = [
        whisper.log_mel_spectrogram(np.pad(waveform, (0, 1600)), 128)[:, : len(waveform) // 160]
        for waveform in waveforms
    ]
    upstream = load_whisper(path)
    errors = []
    for padding in ("full", "thinned"):
        asr = Transcriber(ASRSettings.from_dict({"model": path, "padding": padding}))
        tokens = torch.tensor([[*asr.task.initial_tokens, *asr.tokenizer.encode(" 안녕")]] * len(mels))
        if padding == "full":
            expected = upstream(torch.stack([whisper.pad_or_trim(mel, 3000) for mel in mels]), tokens)
        else:  # with random weights, thinned padding does not approximate upstream
            features = [encode_mels(upstream, [mel], thinned=True) for mel in mels]
            expected = BatchDecoder(upstream, features).feed(tokens)
        logits = asr.create_decoder(waveforms).feed(tokens.to(asr.model.device))
        errors.append(_check_close(logits.cpu(), expected, f"logits with {padding} padding"))
    asr.transcribe([waveform[:ASR_SAMPLE_RATE] for waveform in waveforms])
    return f"transcribes; logits within {max(errors):.0e} of the CPU's in float32"


def _check_close(actual: Tensor, expected: Tensor, name: str, tolerance: float = TOLERANCE) -> float:
    """Return the relative error of `actual`, or raise if it exceeds `tolerance` or is NaN."""
    if actual.shape != expected.shape:
        raise AssertionError(f"{name}: the shape is {list(actual.shape)}, not {list(expected.shape)}")
    error = float((actual - expected).norm() / expected.norm())
    if not error <= tolerance:
        raise AssertionError(f"{name}: the relative error is {error:.1%}, over {tolerance:.0%}")
    return error


class _CpuRandomMode(TorchFunctionMode):
    """Draws random tensors with the CPU's generator, so that a seed gives the same noise on every device."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in (torch.rand, torch.randn) and "device" in kwargs:
            return function(*args, **kwargs | {"device": "cpu"}).to(kwargs["device"])
        if function in (torch.rand_like, torch.randn_like, Tensor.uniform_, functional.dropout):
            return function(args[0].cpu().contiguous(), *args[1:], **kwargs).to(args[0].device)
        return function(*args, **kwargs)
