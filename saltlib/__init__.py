"""Selective allophone-level tokenization (SALT) for Korean text-to-speech."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from saltlib.errors import SaltError
from saltlib.progress import configure_logging
from saltlib.text import Scheme, explain, ipa, normalize, pronounce, tokenize

if TYPE_CHECKING:
    from saltlib.evaluation.error_rates import cer
    from saltlib.study.api import run_profile
    from saltlib.study.comparison import judge
    from saltlib.study.loading import load_results
    from saltlib.synthesis.synthesizer import speak

__version__ = "0.3.0"
__all__ = [
    "SaltError",
    "Scheme",
    "cer",
    "explain",
    "ipa",
    "judge",
    "load_results",
    "normalize",
    "pronounce",
    "run_profile",
    "speak",
    "tokenize",
]

# Imported on first use, so that the text functions start at once and without torch.
_LAZY_MODULES = {
    "cer": "saltlib.evaluation.error_rates",
    "judge": "saltlib.study.comparison",
    "load_results": "saltlib.study.loading",
    "run_profile": "saltlib.study.api",
    "speak": "saltlib.synthesis.synthesizer",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'saltlib' has no attribute {name!r}")
    return getattr(import_module(_LAZY_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


configure_logging()
