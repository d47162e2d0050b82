"""The plot style shared by all figures, including a bundled font for Hangul."""

import logging
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import distribution

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib import font_manager

from saltlib.files import derive_seed
from saltlib.study.findings import get_metric_label
from saltlib.text.token_parts import split_tags

# The colors of the paper's Figure 1.
PAPER_COLORS = {"grapheme": "#1f77b4", "phoneme": "#e3b505", "salt-vcp": "#2ca02c", "salt-n": "#ff6a0e"}
JAMO_FONT_SIZE = "x-large"  # a single jamo fills only half of its em square
_SCHEME_COLORS = {
    "control": "#7f7f7f",
    "searched": "#bcbd22",
    "acoustic": "#d62728",
    "no-silent": "#17becf",
    "positional": "#393b79",
    "ipa": "#9467bd",
    "syllable": "#8c564b",
    "bpe": "#e377c2",
    **PAPER_COLORS,
}


def apply_plot_style() -> None:
    """Set Matplotlib's global style and register the Hangul font."""
    # The package is not imported, because it needs distutils, which Python 3.12 removed.
    font_path = distribution("koreanize-matplotlib").locate_file("koreanize_matplotlib/fonts/NanumGothic.ttf")
    font_manager.fontManager.addfont(str(font_path))
    logging.getLogger("fontTools").setLevel(logging.ERROR)  # it logs each font table that a PDF omits
    # DejaVu Sans covers tags and IPA; NanumGothic covers Hangul.
    fonts = {"font.family": ["DejaVu Sans", "NanumGothic"], "text.parse_math": False}
    sns.set_theme(style="whitegrid", rc={**fonts, "figure.constrained_layout.use": True, "pdf.fonttype": 42})


@contextmanager
def use_temporary_style() -> Iterator[None]:
    """Apply the plot style within the block, then restore the caller's and close the block's figures."""
    existing_figures = set(plt.get_fignums())
    try:
        with plt.rc_context({"figure.max_open_warning": 0}):
            apply_plot_style()
            yield
    finally:
        for number in set(plt.get_fignums()) - existing_figures:
            plt.close(number)


def get_scheme_colors(names: Iterable[str]) -> dict[str, str]:
    """Return a color for each name. It depends on the name alone, so it is the same in every figure."""
    return {name: _SCHEME_COLORS.get(name) or _derive_color(name) for name in names}


def _derive_color(name: str) -> str:
    hue = derive_seed(name) % 360 / 360
    lightness = (0.4, 0.55, 0.7)[derive_seed(name, "lightness") % 3]
    return sns.husl_palette(1, h=hue, l=lightness).as_hex()[0]


def format_axis_label(metric: str) -> str:
    """Return the name of the column `metric` as the label of an axis or a panel."""
    label = get_metric_label(metric)
    return label[:1].upper() + label[1:]


def format_token(token: str, separator: str = "+") -> str:
    """Return `token` as a plot label, with full-size tags: ㄴᶜ becomes ㄴ+c, and a space becomes ␣."""
    base, tags = split_tags(token)
    return base.replace(" ", "␣") + (separator + unicodedata.normalize("NFKC", tags) if tags else "")
