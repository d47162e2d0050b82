"""Checks that run before training, so that what would fail after hours fails at once."""

import gc
import json
import logging
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tqdm import tqdm

from saltlib.audio import BANDS, FRAME_RATE, SAMPLE_RATE, write_audio
from saltlib.corpus.utterance import Utterance, format_duration, sum_seconds
from saltlib.errors import SaltError
from saltlib.evaluation.asr.transcripts import transcribe_files
from saltlib.evaluation.evaluate import check_metric
from saltlib.experiment.audio_sets import CheckpointAudio
from saltlib.experiment.data import ExperimentData
from saltlib.experiment.profile import Profile
from saltlib.experiment.run_spec import RunSpec
from saltlib.experiment.training import build_trainer
from saltlib.files import read_json_or_none
from saltlib.paths import project_root
from saltlib.pipeline.executor import limit_threads, list_visible_gpus
from saltlib.shipped_files import get_notebook_requirements, require_extra
from saltlib.training.directory import TrainingDirectory

logger = logging.getLogger(__name__)

DRY_RUN_UTTERANCES = 16
TYPICAL_CLIP_SECONDS = 5
MEL_BYTES_PER_SECOND = FRAME_RATE * BANDS * 4
RESUME_COPIES = 4  # the weights, their moving average and the optimizer's two moments


def check_runs(runs: list[RunSpec], data: ExperimentData) -> None:
    """Check the device, the held-out text, every pretrained model and the disk for the untrained `runs`."""
    data.profile.backbone.check_texts(utterance.text for utterance in data.corpus.utterances)
    pending_runs = [run for run in runs if not run.is_trained]
    if not pending_runs:
        return
    check_device(data.profile)
    held_out = data.split.validation + data.split.test
    for run in pending_runs:
        for utterance in held_out:
            utterance.map_text(run.model_spec.tokenize)
            utterance.map_text(run.model_spec.build_raw_text)
        _check_base(run)
    model = pending_runs[0].model_spec.build_model()
    check_evaluation_models(data.profile)
    checkpoint_bytes = sum(tensor.nbytes for tensor in model.get_checkpoint_state().values())
    check_disk_space(data, [run.directory for run in pending_runs], checkpoint_bytes)


def check_device(profile: Profile) -> None:
    """Raise if `profile.needs_gpu` and no CUDA GPU is usable."""
    import torch

    from saltlib.devices import diagnose_gpu

    if profile.needs_gpu and (diagnose_gpu() or not torch.cuda.is_available()):
        reason = diagnose_gpu() or "none is visible; `saltlib doctor` says what can run"
        raise SaltError(f"{profile.name} needs a CUDA GPU, but {reason}")


def check_evaluation_models(profile: Profile) -> None:
    """Load the vocoder, the scoring models and, last because it may be a long download, the ASR models."""
    from saltlib.evaluation.asr.weights import load_whisper, resolve_precision

    profile.vocoder.load_vocoder()
    if profile.tensorboard:
        require_extra("tensorboard")
    if "metrics" in get_notebook_requirements(profile.notebooks, project_root()):
        for metric in profile.metrics.list_metrics(project_root()):
            check_metric(metric)
    precision = resolve_precision(profile.judge)
    for model_name in {profile.judge.model, profile.judge.to_sweep_settings().model}:
        load_whisper(model_name, precision)


def log_training_plan(runs: list[RunSpec], held_out: list[Utterance]) -> None:
    """Log why runs are retrained and, for a pretrained backbone, an estimate from a dry run."""
    pending_runs = [run for run in runs if not run.is_trained]
    for run in pending_runs:
        changes = describe_changed_inputs(run)
        if changes and not run.directory.path.exists():
            logger.info(f"Training {run.name} (seed {run.seed}) again{changes}; the earlier run is kept.")
    if not pending_runs or not pending_runs[0].profile.backbone.pretrained:
        return
    import torch

    from saltlib.devices import describe_device

    run = pending_runs[0]
    with limit_threads(run.profile.threads):
        step_seconds = _dry_run(run, held_out[:DRY_RUN_UTTERANCES] if list_visible_gpus() else [])
    gc.collect()
    torch.cuda.empty_cache()  # the workers need the GPU's memory
    logger.info(
        f"A step takes {step_seconds:.2f} s on {describe_device()}: "
        f"about {format_duration(step_seconds * run.steps)} for each of {len(pending_runs)} runs."
    )


def _dry_run(run: RunSpec, utterances: list[Utterance]) -> float:
    """Take a few training steps, synthesize and transcribe `utterances`, and return the seconds per step."""
    from saltlib.models.checkpoints import save_checkpoint
    from saltlib.synthesis.synthesizer import Synthesizer

    trainer = build_trainer(run)
    step_seconds = trainer.measure_step_seconds()
    if not utterances:
        return step_seconds
    with TemporaryDirectory() as directory:
        checkpoint = Path(directory, "model.safetensors")
        metadata = {"recipe": run.model_spec.model_dump(), "step": 0}
        save_checkpoint(checkpoint, trainer.model.get_checkpoint_state(), metadata)
        del trainer
        prompts = CheckpointAudio.from_run(run, 0, utterances, run.profile).prompts
        waveforms = Synthesizer(checkpoint).synthesize([item.text for item in utterances], prompts)
        inputs = {item.id: (item.reference, Path(directory, f"{item.id}.wav")) for item in utterances}
        for (_, path), waveform in zip(inputs.values(), waveforms, strict=True):
            write_audio(path, waveform)
        transcribe_files(run.profile.judge, inputs, lambda count: None)
    return step_seconds


def describe_changed_inputs(run: RunSpec) -> str:
    """Return " (training.steps is 40, and was 30)" against the run's latest training, or "" without one."""
    paths = run.profile.run_directory.glob(f"arms/{run.name}-seed{run.seed}-*/inputs.json")
    latest_path = max(paths, key=lambda path: path.stat().st_mtime_ns, default=None)
    previous = _flatten_inputs(latest_path and read_json_or_none(latest_path))
    if not previous:
        return ""
    current = _flatten_inputs(run.inputs)
    changes = []
    for key in current | previous:
        if current.get(key) != previous.get(key):
            values = f"is {current.get(key, 'unset')}, and was {previous.get(key, 'unset')}"
            changes.append(f"{key} {values}" if "." in key or key == "threads" else f"other {key}")
    return f" ({'; '.join(changes)})" if changes else ""


def _flatten_inputs(inputs: Any) -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in (inputs or {}).items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": json.dumps(item) for key, item in value.items()}
        else:
            flat[name] = json.dumps(value)
    return flat


def _check_base(run: RunSpec) -> None:
    """Raise if the base's weights would not load. An untrained parent is checked with random ones."""
    from saltlib.synthesis.synthesizer import Synthesizer

    base = Synthesizer(run.base_checkpoint.path) if run.base_checkpoint else run.parent
    if base is None:
        return
    spec = run.model_spec
    base_spec = base.model_spec
    failure = f"{run.name} cannot start from {run.settings.start_from}"
    if (spec.backbone.kind, spec.base) != (base_spec.backbone.kind, base_spec.base):
        raise SaltError(f"{failure}, which is {base_spec.backbone.label}, not this profile's backbone")
    model = spec.build_model()
    base_model = base_spec.build_model()
    try:
        if run.is_adaptation:
            model.load_base_weights(base_model)
        else:
            model.load_checkpoint_state(base_model.get_checkpoint_state())
    except SaltError:
        fields = spec.backbone.get_training_key_fields()
        base_fields = base_spec.backbone.get_training_key_fields().items()
        listing = ", ".join(f"{key}: {value}" for key, value in base_fields if fields.get(key) != value)
        raise SaltError(f"{failure}: their models differ in size; the base has {{{listing}}}") from None


def estimate_run_bytes(profile: Profile, checkpoint_bytes: int, held_out_count: int) -> int:
    """Return the disk space of one run's checkpoints, resume file and synthesized audio."""
    step_bytes = checkpoint_bytes + held_out_count * TYPICAL_CLIP_SECONDS * SAMPLE_RATE * 2
    return len(profile.training.checkpoint_steps) * step_bytes + RESUME_COPIES * checkpoint_bytes


def check_disk_space(data: ExperimentData, runs: list[TrainingDirectory], checkpoint_bytes: int) -> None:
    """Raise unless the disk has room for the mels and for what remains of `runs`."""
    held_out_count = len(data.split.validation) + len(data.split.test) // data.profile.split.test_parts
    run_bytes = estimate_run_bytes(data.profile, checkpoint_bytes, held_out_count)
    used_bytes = sum(path.stat().st_size for run in runs for path in run.path.rglob("*.safetensors"))
    required_bytes = len(runs) * run_bytes + sum_seconds(data.split.train) * MEL_BYTES_PER_SECOND - used_bytes
    directory = next(parent for parent in data.profile.run_directory.parents if parent.exists())
    free_bytes = shutil.disk_usage(directory).free
    if free_bytes < required_bytes:
        required, free = (tqdm.format_sizeof(size, "B") for size in (required_bytes, free_bytes))
        raise SaltError(f"the run needs about {required} in {directory}, which has {free} free")
