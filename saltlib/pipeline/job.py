"""A job is a resumable unit of work that is done when its output exists."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from saltlib.pipeline.cache import load_artifact

ProgressCallback = Callable[[int], object]  # receives the number of newly completed units


class Job(ABC):
    """A job writes its output last and atomically, so an interrupted job is simply run again."""

    @property
    @abstractmethod
    def output(self) -> Path:
        """The file that marks the job as done."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of progress units, such as steps or clips."""

    @abstractmethod
    def estimate_memory_bytes(self) -> int:
        """Return the host memory that one worker needs for this job."""

    def estimate_gpu_memory_bytes(self) -> int | None:
        """Return the GPU memory of one worker, or None if this job needs a GPU to itself."""
        return None

    @abstractmethod
    def run(self, on_progress: ProgressCallback) -> None:
        """Compute and write `output`."""

    @property
    def is_done(self) -> bool:
        return self.output.exists()

    @property
    def completed_units(self) -> int:
        return self.size if self.is_done else 0


class JsonJob(Job):
    """A job whose output is a JSON artifact of the cache, and is recomputed if it is corrupt."""

    @property
    def is_done(self) -> bool:
        return load_artifact(self.output) is not None
