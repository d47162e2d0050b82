"""Timings of full-size F5-TTS against upstream f5-tts with the same LoRA: a training step and a sweep.

Random weights and the practice corpus cost as much as real ones. Each implementation has an untimed warm-up
pass, since a long run pays for compilation and kernel selection only once.
"""

import gc
import io
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
    suppress,
)
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from accelerate.state import AcceleratorState
from f5_tts.infer import utils_infer
from f5_tts.model import Trainer as UpstreamTrainer
from peft import inject_adapter_in_model
from safetensors.torch import save_file

from saltlib.audio import read_audio
from saltlib.corpus.utterance import Utterance
from saltlib.devices import get_device, has_bfloat16
from saltlib.doctor.checks import CheckResult, run_check
from saltlib.doctor.random_weights import FULL_SIZE, build_upstream_cfm, write_f5, write_vocos
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import load_profile
from saltlib.experiment.run_spec import RunSpec
from saltlib.experiment.training import BackboneTrainingJob, build_example, build_trainer, load_synthesizer
from saltlib.models.backbone import Example
from saltlib.models.checkpoints import save_checkpoint
from saltlib.models.f5.backbone import build_lora_config, estimate_frame_count
from saltlib.models.f5.settings import F5Settings
from saltlib.shipped_files import SHIPPED_DIRECTORY
from saltlib.training.trainer import generate_batches, prefetch_mels

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workload:
    """The defaults are the paper's."""

    frames: int = 19_200
    recordings: int = 400
    sentences: int = 50
    sampling_steps: int = 32


@dataclass
class F5Benchmark:
    """Each `time_` method returns seconds, and runs its timed part inside `profiler`."""

    directory: Path
    workload: Workload
    dimensions: dict[str, int]
    run: RunSpec
    utterances: list[Utterance]  # to synthesize
    examples: list[Example]
    token_ids: dict[str, int]
    profiler: AbstractContextManager[Any] = field(default_factory=nullcontext)

    def time_step(self) -> float:
        """Return the seconds per full batch of our trainer, over one epoch."""
        _reset_device_state()
        trainer = build_trainer(self.run)
        batch_iterator = generate_batches(self.examples, trainer.settings, seed=0)
        batches: list[Any] = []
        while sum(map(len, batches)) < len(self.examples):
            batches.append(next(batch_iterator))
            trainer.train_step(batches[-1])
        with self.profiler:
            start_time = _read_clock()
            for batch in prefetch_mels(batches):
                trainer.train_step(batch)
            return self.to_step_seconds(_read_clock() - start_time)

    def time_upstream_step(self, mixed_precision: str) -> float:
        """Return the seconds per full batch of upstream's trainer in its second epoch, with cached mels."""
        _reset_device_state()
        model = self._build_upstream_model()
        epoch_end_times: list[float] = []
        example_count = 0

        def record_epoch_end(module: Any, inputs: Any) -> None:
            nonlocal example_count
            if example_count and example_count % len(self.examples) == 0:
                if not epoch_end_times:
                    stack.enter_context(self.profiler)
                epoch_end_times.append(_read_clock())
                if len(epoch_end_times) == 2:
                    raise InterruptedError
            example_count += len(inputs[0])

        model.register_forward_pre_hook(record_epoch_end)
        sink = io.StringIO()
        with ExitStack() as stack, suppress(InterruptedError), redirect_stdout(sink), redirect_stderr(sink):
            UpstreamTrainer(
                model,
                epochs=1000,
                learning_rate=1e-5,
                num_warmup_updates=100,
                checkpoint_path=str(self.directory / "upstream"),
                batch_size_per_gpu=self.workload.frames,
                batch_size_type="frame",
                max_samples=64,
                logger=None,
                accelerate_kwargs={"mixed_precision": mixed_precision},
            ).train(_UpstreamDataset(self.examples), num_workers=2, resumable_with_seed=0)
        return self.to_step_seconds(epoch_end_times[1] - epoch_end_times[0])

    def time_sweep(self) -> float:
        """Return the seconds to load a checkpoint, and to sample and vocode every utterance."""

        def synthesize(steps: int) -> None:
            synthesizer = load_synthesizer(self.run, 0, {"backbone.sampling_steps": steps})
            synthesizer.synthesize([utterance.text for utterance in self.utterances], self.utterances[::-1])

        return self._time_synthesis(synthesize, self.workload.sampling_steps)

    def time_upstream_sweep(self, dtype: torch.dtype | None = None) -> float:
        """Return the seconds of `infer_batch_process` at our lengths, without pinyin, which splits tags."""
        device = get_device().type
        settings = F5Settings.model_validate(self.run.profile.backbone)
        vocos_path = self.run.profile.vocoder.weights
        with redirect_stdout(io.StringIO()):
            vocos = utils_infer.load_vocoder(is_local=True, local_path=vocos_path, device=device)
        model = self._build_upstream_model()
        synthesizer = load_synthesizer(self.run, 0)

        def synthesize(steps: int) -> None:
            utils_infer.load_checkpoint(model, str(self.directory / "upstream.safetensors"), device, dtype)
            for utterance, prompt_utterance in zip(self.utterances, self.utterances[::-1], strict=True):
                prompt, _ = synthesizer.load_prompt(prompt_utterance)
                tokens, syllable_count = synthesizer.tokenize_text(utterance.text)
                waveform, _ = settings.prepare_prompt(read_audio(prompt_utterance.recording))
                with torch.inference_mode():
                    mel, _ = model.sample(
                        torch.from_numpy(waveform)[None].to(device),
                        [[*prompt.tokens, " ", *tokens]],
                        len(prompt.mel) + estimate_frame_count(prompt, syllable_count),
                        steps=steps,
                        cfg_strength=settings.guidance,
                        sway_sampling_coef=settings.sway,
                    )
                    vocos.decode(mel[:, len(prompt.mel) :].float().mT).cpu()

        return self._time_synthesis(synthesize, warmup_steps=1)

    def to_step_seconds(self, epoch_seconds: float) -> float:
        """Return the part of `epoch_seconds` that one full batch takes."""
        return epoch_seconds * self.workload.frames / sum(example.frames for example in self.examples)

    def _build_upstream_model(self) -> Any:
        model = build_upstream_cfm(
            self.dimensions, "base", len(self.token_ids), vocab_char_map=self.token_ids
        )
        settings = F5Settings.model_validate(self.run.profile.backbone)
        inject_adapter_in_model(build_lora_config(settings), model.transformer)
        model.transformer.text_embed.requires_grad_(True)
        return model

    def _time_synthesis(self, synthesize: Callable[[int], None], warmup_steps: int) -> float:
        _reset_device_state()
        synthesize(warmup_steps)
        with self.profiler:
            start_time = _read_clock()
            synthesize(self.workload.sampling_steps)
            return _read_clock() - start_time


def prepare_benchmark(
    directory: Path, workload: Workload, dimensions: dict[str, int] = FULL_SIZE
) -> F5Benchmark:
    """Write a corpus and random weights of `dimensions` to `directory`, and return their benchmark."""
    overrides = {
        "out": str(directory),
        "corpus": f"practice:{workload.recordings + workload.sentences + 2}",
        "arms": ["salt-n"],
        "g2p": "standard",
        "split": {"train": "all", "validation": workload.sentences, "test": 2, "reference": 1},
        "backbone.weights": str(write_f5(directory / "base.safetensors", dimensions)),
        "backbone.variant": "base",
        "backbone.sampling_steps": workload.sampling_steps,
        "training.batch_frames": workload.frames,
        "vocoder.weights": str(write_vocos(directory / "vocos", dim=512, layers=8)),
    }
    experiment = open_experiment(load_profile(SHIPPED_DIRECTORY / "params/paper-1h.yaml", overrides))
    [run] = experiment.runs
    model: Any = run.model_spec.build_model()
    metadata = {"step": 0, **BackboneTrainingJob.from_run(run).metadata}
    save_checkpoint(run.directory.get_checkpoint_path(0), model.get_checkpoint_state(), metadata)
    save_file(model.cfm.state_dict(), directory / "upstream.safetensors")
    examples = [build_example(run, index) for index in range(len(run.utterances))]
    validation = experiment.data.split.validation
    return F5Benchmark(directory, workload, dimensions, run, validation, examples, model.token_ids)


def check_f5_speed(directory: Path) -> Iterator[CheckResult]:
    """Yield the timings of a full-size training step and sweep."""
    logger.info("Timing full-size F5-TTS against upstream, which takes a few minutes.")
    benchmark = prepare_benchmark(directory, Workload(sentences=20))

    def check_step() -> str:
        seconds = benchmark.time_step()
        precision = "bf16" if has_bfloat16(get_device()) else "no"
        upstream = _describe_upstream(seconds, lambda: benchmark.time_upstream_step(precision))
        hours = seconds * benchmark.run.steps / 3600
        return f"{seconds:.3f} s, so {hours:.1f} h for an arm of paper-1h; {upstream}"

    def check_sweep() -> str:
        seconds = benchmark.time_sweep()
        upstream = _describe_upstream(seconds, benchmark.time_upstream_sweep)
        return f"{seconds:.1f} s for {len(benchmark.utterances)} sentences; {upstream}"

    yield run_check("F5-TTS step", check_step)
    yield run_check("F5-TTS sweep", check_sweep)


def _describe_upstream(our_seconds: float, time_upstream: Callable[[], float]) -> str:
    try:
        seconds = time_upstream()
    except torch.OutOfMemoryError:
        return "upstream does not fit in this GPU's memory"
    return f"upstream at the same precision takes {seconds:.3g} s, {seconds / our_seconds:.1f} times as long"


@dataclass
class _UpstreamDataset:
    examples: list[Example]

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        example = self.examples[index]
        return {"mel_spec": torch.from_numpy(example.mel()).T, "text": example.tokens}

    def get_frame_len(self, index: int) -> int:
        return self.examples[index].frames


def _read_clock() -> float:
    if get_device().type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def _reset_device_state() -> None:
    """Reset Accelerate's per-process precision, and free the previous model's GPU memory."""
    AcceleratorState._reset_state(reset_partial_state=True)
    gc.collect()
    torch.cuda.empty_cache()
