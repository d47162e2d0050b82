"""Executing a profile's notebooks in one shared Jupyter kernel, so that imports are paid for once."""

import ast
import builtins
import logging
import os
import pkgutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty
from typing import Any

import nbformat
from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.manager import KernelManager
from nbclient.exceptions import DeadKernelError

from saltlib import __version__
from saltlib.errors import SaltError
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import Profile
from saltlib.paths import project_root
from saltlib.pipeline.executor import WORKER_KILLED_MESSAGE
from saltlib.progress import RELAY_STDERR_VARIABLE
from saltlib.shipped_files import SHIPPED_DIRECTORY, find_notebook, get_notebook_requirements
from saltlib.study.html_report import write_study_report
from saltlib.study.run_start import lock_run_directory, record_run_start, report_corpus_issues

logger = logging.getLogger(__name__)


class Kernel:
    """A running kernel that executes notebooks one after another."""

    def __init__(self, manager: KernelManager, client: BlockingKernelClient) -> None:
        self.manager = manager
        self.client = client

    def enqueue(self, code: str) -> str:
        """Queue `code` for execution without waiting for it, and return the request's id."""
        return self.client.execute(code, silent=True, stop_on_error=False)

    def execute_notebook(self, input_path: Path, output_path: Path, parameters: dict[str, Any]) -> None:
        """Execute a notebook with papermill, in an empty namespace."""
        import papermill

        output_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._reset_namespace()
            papermill.execute_notebook(
                input_path,
                output_path,
                parameters,
                km=self.manager,
                progress_bar=False,
                stderr_file=sys.stderr,
                shutdown_kernel="immediate",  # a graceful shutdown during a cell prints a traceback
            )
        except DeadKernelError:
            raise SaltError(f"{input_path.name}: {WORKER_KILLED_MESSAGE}") from None
        except papermill.PapermillExecutionError as error:
            if error.ename == "SaltError" or issubclass(getattr(builtins, error.ename, Exception), OSError):
                raise SaltError(f"{input_path.name}: {error.evalue}") from None
            raise

    def _reset_namespace(self) -> None:
        # IPython's reset also deletes `__spec__`, which multiprocessing needs to start a worker.
        code = f"import os; os.chdir({str(Path.cwd())!r}); get_ipython().reset(); __spec__ = None"
        request_id = self.enqueue(code)
        while self.manager.is_alive():
            with suppress(Empty):
                if self.client.get_shell_msg(timeout=1)["parent_header"]["msg_id"] == request_id:
                    return
        raise DeadKernelError


@contextmanager
def start_kernel() -> Iterator[Kernel]:
    """Yield a new kernel, and shut it down on exit."""
    for name in ("papermill", "asyncio"):  # both log a dead kernel, which `execute_notebook` reports
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as socket_directory:
        # The default transport is an unencrypted local TCP port.
        transport = {"transport": "ipc", "ip": f"{socket_directory}/kernel"} if os.name == "posix" else {}
        manager = KernelManager(client_class="jupyter_client.asynchronous.AsyncKernelClient", **transport)
        manager.start_kernel(env=os.environ | {RELAY_STDERR_VARIABLE: "1"})
        client = BlockingKernelClient()
        client.load_connection_info(manager.get_connection_info())
        client.start_channels(iopub=False, stdin=False, hb=False, control=False)
        try:
            yield Kernel(manager, client)
        finally:
            client.stop_channels()
            if manager.has_kernel:
                manager.shutdown_kernel(now=True)


def run_notebooks(profile: Profile) -> None:
    """Execute the profile's notebooks in order into its run directory, and write its report there."""
    if "RANK" in os.environ:
        raise SaltError("under `accelerate launch`, name one arm with --arm")
    paths = [find_notebook(name, project_root()) for name in profile.notebooks]
    for path in paths:
        if path.parent != SHIPPED_DIRECTORY / "notebooks":
            check_notebook(path)
    with lock_run_directory(profile), start_kernel() as kernel:
        kernel.enqueue("import saltlib.study.notebook")  # overlaps with the corpus validation
        if profile.workers != 1:
            kernel.enqueue("saltlib.pipeline.executor.prepare_workers()")
        experiment = open_experiment(profile)
        report_corpus_issues(experiment)
        needs_split = "recordings" in get_notebook_requirements(profile.notebooks, project_root())
        record_run_start(experiment, experiment.data.split if needs_split else None)
        parameters = experiment.profile.model_dump(mode="json", exclude_unset=True)
        for path in paths:
            logger.info(f"Running {path.name}")
            start_time = time.monotonic()
            kernel.execute_notebook(path, experiment.run_directory / "notebooks" / path.name, parameters)
            logger.info(f"  took {time.monotonic() - start_time:.0f} s")
        write_study_report(experiment)


def _find_library_references(path: Path) -> list[str]:
    """Return the dotted name of everything that a notebook uses of saltlib, `study` included."""
    from IPython.core.inputtransformer2 import TransformerManager

    nodes: list[ast.AST] = []
    for cell in nbformat.read(path, 4).cells:
        with suppress(SyntaxError):  # the kernel reports it
            if cell.cell_type == "code":
                nodes += ast.walk(ast.parse(TransformerManager().transform_cell(cell.source)))
    imports = {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom) and str(node.module).partition(".")[0] == "saltlib"
        for alias in node.names
        if alias.name != "*"
    }
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    owners = {name: target for name, target in imports.items() if name not in assigned}
    if "open_study" in imports:
        owners["study"] = "saltlib.study.notebook.StudyContext"
    attributes = [
        f"{owners[node.value.id]}.{node.attr}"
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in owners
    ]
    return list(dict.fromkeys([*imports.values(), *attributes]))


def check_notebook(path: Path) -> None:
    """Raise `SaltError` if a notebook uses a name that this release does not have."""
    for reference in _find_library_references(path):
        try:
            pkgutil.resolve_name(reference)
        except (AttributeError, ImportError):
            if not reference.endswith("StudyContext.profile"):  # an instance attribute
                raise SaltError(
                    f"{path} uses {reference}, which saltlib {__version__} does not have. If an earlier "
                    "release copied it, rename notebooks/ and params/, run `saltlib init`, and repeat your "
                    "edits; CHANGELOG.md lists the renamed names"
                ) from None
