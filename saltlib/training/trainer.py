"""The training loop for every model, and its length-bucketed batches.

A step's batch, RNG state and learning rate depend only on the seed and the step number. An exact resume
therefore needs only the weights, their moving average and the optimizer's state.
"""

import itertools
import logging
import math
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object, set_seed
from torch import Tensor

from saltlib.devices import get_device
from saltlib.errors import SaltError
from saltlib.files import derive_seed, write_bytes
from saltlib.models.backbone import Example, Trainable
from saltlib.models.checkpoints import load_checkpoint, save_checkpoint
from saltlib.tables import to_csv_bytes
from saltlib.training.directory import LOSS_LOG_KEY, TrainingDirectory
from saltlib.training.settings import TrainingSettings

logger = logging.getLogger(__name__)
GPU_SYNC_INTERVAL = 25  # steps between reads of the losses, each of which leaves the GPU idle
_GRADIENT_NORM = "gradient norm"
LogRows = list[dict[str, float]]
Batch = list[Example]


@contextmanager
def _explain_out_of_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise SaltError(
            "training ran out of GPU memory. To resume from the last checkpoint, free the GPU or, for "
            "F5-TTS, set backbone.activation_checkpointing=true. Raising training.micro_batches also saves "
            "memory, but it changes the result, so every arm then trains from step 0"
        ) from None


class Trainer:
    """Trains `model` on `examples` with AdamW, and keeps a moving average of its weights."""

    def __init__(
        self, model: Trainable, examples: Sequence[Example], settings: TrainingSettings, seed: int
    ) -> None:
        # Each backbone applies its own autocast.
        self.accelerator = Accelerator(mixed_precision="no", cpu=get_device().type == "cpu")
        process_count = self.accelerator.num_processes
        if settings.micro_batches % process_count:
            raise SaltError(
                f"training.micro_batches={settings.micro_batches} must be a multiple of the "
                f"{process_count} processes"
            )
        self.model = model.to(self.accelerator.device).train()
        self.examples = examples
        self.settings = settings
        self.seed = seed
        model.prepare(examples)
        self.weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.ema_weights = {name: weight.detach().clone() for name, weight in self.weights.items()}
        self.optimizer = torch.optim.AdamW(
            self.weights.values(), weight_decay=settings.weight_decay, fused=True
        )
        self.step = 0

    @_explain_out_of_memory()
    def run(
        self, directory: TrainingDirectory, metadata: dict[str, Any], on_progress: Callable[[LogRows], object]
    ) -> None:
        """Train to the last step, and restore any missing or corrupt file of `directory`.

        Args:
            directory: Receives the checkpoints and the loss log. Training resumes from its resume file.
            metadata: Is stored in each checkpoint.
            on_progress: Is called with each group of new rows of the loss log.
        """
        is_main_process = self.accelerator.is_main_process
        log = self._resume(directory) if self._find_start_step(directory) else []
        self.accelerator.wait_for_everyone()  # every process reads `directory` before it changes
        if self.step and is_main_process and not directory.is_complete([self.step]):
            self._save(directory, metadata, log)  # the resume file determines its own step's checkpoint
        checkpoint_steps = set(self.settings.checkpoint_steps)
        sync_interval = GPU_SYNC_INTERVAL if self.accelerator.device.type == "cuda" else 1
        pending_results = []
        for batch in prefetch_mels(itertools.islice(self.iterate_batches(), self.step, self.settings.steps)):
            pending_results.append(self.train_step(batch))
            if len(pending_results) == sync_interval or self.step in checkpoint_steps:
                rows = self._to_log_rows(pending_results)
                log += rows
                if self.step in checkpoint_steps and is_main_process:
                    self._save(directory, metadata, log)
                on_progress(rows)
                pending_results.clear()
        self.accelerator.wait_for_everyone()

    @_explain_out_of_memory()
    def measure_step_seconds(self, step_count: int = 3) -> float:
        """Return the mean time of `step_count` training steps, after a warm-up pass over the same batches."""
        batches = list(itertools.islice(self.iterate_batches(), step_count))
        self._to_log_rows([self.train_step(batch) for batch in batches])
        start_time = time.perf_counter()
        self._to_log_rows([self.train_step(batch) for batch in prefetch_mels(batches)])
        return (time.perf_counter() - start_time) / step_count

    def iterate_batches(self) -> Iterator[Batch]:
        """Return the endless stream of this run's batches, from step 1."""
        return generate_batches(self.examples, self.settings, self.seed)

    def train_step(self, batch: Batch) -> dict[str, Tensor]:
        """Apply one update, and return its loss terms and gradient norm without a GPU synchronization."""
        self.step += 1
        self.model.step = self.step
        losses = self._accumulate_gradients(batch)
        gradient_norm = torch.nn.utils.clip_grad_norm_(self.weights.values(), self.settings.max_gradient_norm)
        self.optimizer.param_groups[0]["lr"] = self.settings.get_learning_rate(self.step)
        self.optimizer.step()
        self.optimizer.zero_grad()
        with torch.no_grad():
            ema_rate = 1 - self.settings.get_ema_decay(self.step)
            torch._foreach_lerp_(list(self.ema_weights.values()), list(self.weights.values()), ema_rate)
        return losses | {_GRADIENT_NORM: gradient_norm}

    def seed_rng(self, step: int, micro_batch_index: int = 0) -> None:
        """Seed the global RNGs for one micro-batch of `step`."""
        set_seed(derive_seed(self.seed, step, micro_batch_index) % 2**32)

    def _to_log_rows(self, results: list[dict[str, Tensor]]) -> LogRows:
        """Return the log rows of the most recent steps' `results`, or raise if training diverged."""
        rows = []
        for step, result in enumerate(results, self.step - len(results) + 1):
            losses = {name: float(value) for name, value in result.items()}
            if not math.isfinite(losses.pop(_GRADIENT_NORM)):
                raise SaltError(f"training diverged at step {step}; try a lower training.learning_rate")
            rows.append({"step": step, "loss": sum(losses.values()), **losses})
        return rows

    def _accumulate_gradients(self, batch: Batch) -> dict[str, Tensor]:
        """Return the batch's losses. Micro-batches and their seeds do not depend on the process count."""
        accelerator = self.accelerator
        micro_batch_count = min(self.settings.micro_batches, len(batch))
        frame_count = sum(example.frames for example in batch)
        totals: dict[str, Tensor] = {}
        for index in range(accelerator.process_index, micro_batch_count, accelerator.num_processes):
            micro_batch = batch[index::micro_batch_count]
            self.seed_rng(self.step, index)
            losses = self.model.losses(micro_batch)
            fraction = sum(example.frames for example in micro_batch) / frame_count
            accelerator.backward(fraction * torch.stack(list(losses.values())).sum())
            for name, loss in losses.items():
                totals[name] = totals.get(name, 0) + fraction * loss.detach()
        return self._reduce_over_processes(totals) if accelerator.num_processes > 1 else totals

    def _reduce_over_processes(self, losses: dict[str, Tensor]) -> dict[str, Tensor]:
        """Sum gradients and `losses`. Unlike DistributedDataParallel, this allows an idle process."""
        weights = list(self.weights.values())
        gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
        total = self.accelerator.reduce(torch.nn.utils.parameters_to_vector(gradients), "sum")
        sizes = [weight.numel() for weight in weights]
        for weight, gradient in zip(weights, total.split(sizes), strict=True):
            weight.grad = gradient.view_as(weight)
        gathered = gather_object([{name: float(loss) for name, loss in losses.items()}])
        return {name: torch.tensor(sum(terms.get(name, 0.0) for terms in gathered)) for name in gathered[0]}

    def _save(self, directory: TrainingDirectory, metadata: dict[str, Any], log: LogRows) -> None:
        # The resume file is written last: a run killed earlier repeats the interval and rewrites the others.
        table = pd.DataFrame(log)
        write_bytes(directory.loss_log_path, to_csv_bytes(table))
        ema_state = {
            name: self.ema_weights.get(name, tensor).to(tensor.dtype)
            for name, tensor in self.model.get_checkpoint_state().items()
        }
        save_checkpoint(directory.get_checkpoint_path(self.step), ema_state, {**metadata, "step": self.step})
        state: dict[str, Tensor] = {}
        for name, weight in self.weights.items():
            slots = {"weight": weight, "average": self.ema_weights[name], **self.optimizer.state[weight]}
            state |= {f"{name}/{slot}": tensor for slot, tensor in slots.items()}
        state |= {f"{name}/running": buffer for name, buffer in self._get_batch_norm_buffers().items()}
        state[LOSS_LOG_KEY] = torch.tensor(table.to_numpy(float))
        save_checkpoint(directory.resume_path, state, {"step": self.step, "log": list(table)})

    def _get_batch_norm_buffers(self) -> dict[str, Tensor]:
        return {
            name: buffer
            for prefix, layer in self.model.named_modules()
            if isinstance(layer, torch.nn.BatchNorm1d)
            for name, buffer in layer.named_buffers(prefix)
        }

    def _find_start_step(self, directory: TrainingDirectory) -> int:
        """Return the resume file's step, or 0 if it or an earlier checkpoint is missing or corrupt."""
        resume_step = directory.read_resume_step()
        required_step = max(resume_step, directory.get_last_step())
        steps = [
            step for step in self.settings.checkpoint_steps if step <= required_step and step != resume_step
        ]
        invalid_steps = [step for step in steps if not directory.is_complete([step])]
        if resume_step and all(step > resume_step for step in invalid_steps):
            return resume_step
        if required_step:
            path = directory.get_checkpoint_path(invalid_steps[0]) if invalid_steps else directory.resume_path
            if required_step == self.settings.steps and self.accelerator.device.type == "cuda":
                # The new weights would differ from those behind the results that are already cached.
                raise SaltError(
                    f"{path} is missing or corrupt, and training on a GPU is not repeatable; "
                    f"restore it from a copy, or delete {directory.path} to retrain that arm"
                )
            logger.warning(f"Training from step 0, since {path} is missing or corrupt.")
        return 0

    @torch.no_grad()
    def _resume(self, directory: TrainingDirectory) -> LogRows:
        """Restore the training state, and return the loss log so far."""
        state, metadata = load_checkpoint(directory.resume_path)
        self.step = metadata["step"]
        state.pop(LOSS_LOG_KEY, None)
        destinations: dict[str, Mapping[str, Tensor]] = {
            "weight": self.weights,
            "average": self.ema_weights,
            "running": self._get_batch_norm_buffers(),
        }
        for key, tensor in state.items():
            name, slot = key.split("/")
            if slot in destinations:
                destinations[slot][name].copy_(tensor)
            else:
                weight = self.weights[name]
                self.optimizer.state[weight][slot] = tensor.to(weight.device, copy=True)
        return directory.read_losses(self.step).to_dict("records")


def generate_batches(examples: Sequence[Example], settings: TrainingSettings, seed: int) -> Iterator[Batch]:
    """Return an endless stream of batches. With several speakers, some hold only the main speaker."""
    mixed_batches = _generate_epochs(examples, settings, seed)
    main_examples = [example for example in examples if example.is_main_speaker]
    if len(main_examples) in (0, len(examples)):
        return mixed_batches
    main_batches = _generate_epochs(main_examples, settings, derive_seed(seed, "main speaker"))
    rng = random.Random(derive_seed(seed, "turns"))
    return (
        next(main_batches if rng.random() < settings.get_main_speaker_fraction(step) else mixed_batches)
        for step in itertools.count(1)
    )


def _generate_epochs(examples: Sequence[Example], settings: TrainingSettings, seed: int) -> Iterator[Batch]:
    """Yield batches of similar length, which are regrouped and shuffled for every epoch."""
    for epoch in itertools.count():
        rng = random.Random(derive_seed(seed, "epoch", epoch))
        sorted_examples = sorted(examples, key=lambda example: example.frames * rng.uniform(0.97, 1.03))
        batches = _pack_batches(sorted_examples, settings.batch_frames, settings.batch_utterances)
        rng.shuffle(batches)
        yield from batches


def _pack_batches(examples: Sequence[Example], max_frames: int, max_examples: int) -> list[Batch]:
    """Return consecutive batches within both limits. An example over `max_frames` forms its own batch."""
    batches: list[Batch] = []
    frame_count = 0
    for example in examples:
        if not batches or frame_count + example.frames > max_frames or len(batches[-1]) == max_examples:
            batches.append([])
            frame_count = 0
        batches[-1].append(example)
        frame_count += example.frames
    return batches


@dataclass(frozen=True)
class _LoadedExample(Example):
    loaded_mel: np.ndarray = field(kw_only=True, compare=False, repr=False)

    def mel(self) -> np.ndarray:
        return self.loaded_mel


def prefetch_mels(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yield `batches` with their mels in memory, loading the next batch in a background thread."""
    with ThreadPoolExecutor(1) as executor:
        futures = (executor.submit(_load_batch, batch) for batch in batches)
        future = next(futures, None)
        while future:
            next_future = next(futures, None)
            yield future.result()
            future = next_future


def _load_batch(batch: Batch) -> Batch:
    return [_LoadedExample(**vars(example), loaded_mel=example.mel()) for example in batch]
