"""Progress bars, and the handler that shows the `saltlib` logger's messages beside them."""

import logging
import os
import sys
from functools import cache
from typing import Any, TextIO

from tqdm import tqdm

RELAY_STDERR_VARIABLE = "SALT_RELAYS_STDERR"  # set for a kernel whose stderr is forwarded to a terminal


def create_progress_bar(*arguments: Any, **options: Any) -> tqdm:
    """Return a `tqdm` bar on the stream that log messages use."""
    options.setdefault("file", _get_stream())
    options.setdefault("mininterval", 2)
    return tqdm(*arguments, **options)


@cache
def warn_once(logger: logging.Logger, message: str) -> None:
    """Log `message` as a warning, unless this process has already logged it."""
    logger.warning(message)


def _get_stream() -> TextIO:
    """Return stdout in Jupyter, which renders stderr as an error, and otherwise stderr."""
    is_interactive_kernel = "ipykernel.zmqshell" in sys.modules and RELAY_STDERR_VARIABLE not in os.environ
    return sys.stdout if is_interactive_kernel else sys.stderr


class _ConsoleHandler(logging.Handler):
    """Looks up the stream for each record, since Jupyter and pytest replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=_get_stream(), flush=True)


def configure_logging() -> None:
    """Show the package's INFO messages by default, as they report excluded rows and reused artifacts."""
    package_logger = logging.getLogger("saltlib")
    package_logger.addHandler(_ConsoleHandler())
    package_logger.setLevel(logging.INFO)
    package_logger.propagate = False
