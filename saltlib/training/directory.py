"""The files of one training run, and its optional TensorBoard log."""

import io
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from safetensors import safe_open

from saltlib.files import write_bytes
from saltlib.models.checkpoints import is_intact_checkpoint, read_checkpoint_metadata
from saltlib.progress import warn_once
from saltlib.shipped_files import require_extra
from saltlib.tables import to_csv_bytes

logger = logging.getLogger(__name__)
LOSS_LOG_KEY = "log/rows"  # the tensor in which the resume file stores a copy of the loss log
Rows = Iterable[Mapping[str, float]]  # each row has a `step`, and scalars to plot against it


@dataclass(frozen=True)
class TrainingDirectory:
    """Holds checkpoints/, resume.safetensors (the optimizer's state) and loss.csv."""

    path: Path

    @property
    def resume_path(self) -> Path:
        return self.path / "resume.safetensors"

    @property
    def loss_log_path(self) -> Path:
        return self.path / "loss.csv"

    def get_checkpoint_path(self, step: int) -> Path:
        """Return the path of the checkpoint of `step`."""
        return self.path / "checkpoints" / f"step_{step:06d}.safetensors"

    def get_last_step(self) -> int:
        """Return the step of the latest checkpoint, or 0 if there is none."""
        paths = self.path.glob("checkpoints/step_*.safetensors")
        return max((int(path.stem.removeprefix("step_")) for path in paths), default=0)

    def is_complete(self, steps: list[int]) -> bool:
        """Return whether the checkpoints of `steps` all exist and match their checksums."""
        return all(is_intact_checkpoint(self.get_checkpoint_path(step)) for step in steps)

    def read_resume_step(self) -> int:
        """Return the step of the resume file, or 0 if it is missing or corrupt."""
        if not is_intact_checkpoint(self.resume_path):
            return 0
        return read_checkpoint_metadata(self.resume_path)["step"]

    def read_losses(self, step_count: int) -> pd.DataFrame:
        """Return the first `step_count` rows of the loss log, restored from the resume file if corrupt."""
        content = self.loss_log_path.read_bytes() if self.loss_log_path.exists() else b""
        verified_content = self._read_loss_log_copy(step_count)
        if not content.startswith(verified_content):
            content = verified_content
            write_bytes(self.loss_log_path, content)
        with suppress(ValueError, KeyError):
            log = pd.read_csv(io.BytesIO(content), nrows=step_count)
            has_every_step = list(log["step"]) == list(range(1, step_count + 1))
            if has_every_step and content.endswith(b"\n") and b"\0" not in content:
                return log
        warn_once(logger, f"{self.loss_log_path} is corrupt and has no copy, so its losses are not shown.")
        return pd.DataFrame({"step": []}, dtype=int)

    def _read_loss_log_copy(self, step_count: int) -> bytes:
        """Return the resume file's loss log as CSV, or b"" if it has no intact copy of `step_count` steps."""
        if self.read_resume_step() < step_count:
            return b""
        columns = read_checkpoint_metadata(self.resume_path).get("log")  # 0.1.0 stored no copy
        if not columns:
            return b""
        with safe_open(self.resume_path, "np") as file:
            log = pd.DataFrame(file.get_tensor(LOSS_LOG_KEY), columns=columns)
        return to_csv_bytes(log.astype({"step": int}))


@contextmanager
def open_scalar_log(log_directory: Path | None) -> Iterator[Callable[[Rows], None]]:
    """Yield a function that logs rows to `log_directory`, or discards them if that is None."""
    if log_directory is None:
        yield lambda rows: None
        return
    require_extra("tensorboard")
    from torch.utils.tensorboard import SummaryWriter

    def log_rows(rows: Rows) -> None:
        for row in rows:
            for tag in row.keys() - {"step"}:
                writer.add_scalar(tag, row[tag], int(row["step"]))

    with SummaryWriter(log_directory, max_queue=10_000, flush_secs=10) as writer:
        yield log_rows
