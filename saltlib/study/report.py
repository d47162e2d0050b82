"""Displaying and saving tables and figures under a caption that states their conditions."""

import html
import io
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import soundfile
from IPython.display import HTML
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import AutoLocator
from pandas.io.formats.style import Styler

from saltlib.audio import SAMPLE_RATE, read_audio
from saltlib.corpus.utterance import Credit
from saltlib.errors import SaltError
from saltlib.files import write_bytes
from saltlib.study.results import CONTENTS_FILENAME, ResultsDirectory
from saltlib.study.style import use_temporary_style
from saltlib.tables import format_p_value, to_csv_bytes, to_latex

PERCENT_COLUMNS = (
    *(metric + suffix for metric in ("cer", "wer") for suffix in ("", "_low", "_high")),
    *("share", "paper_cer", "paper_wer", "difference", "low", "high", "corrected_low", "corrected_high"),
)
NO_MATH_CLASSES = "tex2jax_ignore mathjax_ignore"  # stop Jupyter from typesetting text between dollar signs
COLUMN_INCHES = 3.3  # of a two-column paper
_WIDE_FIGURE_INCHES = 10  # a figure that is drawn at least this wide spans two columns
_PAPER_SCALE = 0.6  # of fonts, lines and heights; it turns labels of 12 points into 7.2
_MAX_PAPER_POINTS = 8
_LATEX_FILENAME = re.compile(r"(test_intervals|comparisons|token_balance|rates|\w*mos)\.tex")
# Those of the main CSV tables that would make a printed table too wide.
_DETAIL_COLUMNS = r"^(jer|whisper_loss|judge|stage_|looped|capped|uncorrected_|n$)|_uncapped|_variance"
# Without a creation date, a redrawn PDF is byte-identical.
_FIGURE_FORMATS: dict[str, Any] = {"png": {"dpi": 110}, "pdf": {"metadata": {"CreationDate": None}}}
# contents.json is untrusted input, so it may only name functions that these modules define.
_PLOT_MODULES = (
    *(f"saltlib.study.{prefix}plots" for prefix in ("", "corpus_", "control_", "mos_")),
    *(f"saltlib.companions.{name}.plots" for name in ("tacotron", "hifigan", "speech_tokens")),
)


@dataclass(frozen=True)
class Report:
    """A writer of captioned tables and figures into a results directory."""

    results: ResultsDirectory
    caption: str
    credits: tuple[Credit, ...] = ()
    provenance: Mapping[str, str] | None = None  # what produced the tables

    @property
    def credited_caption(self) -> str:
        """The caption, followed by one line per corpus credit."""
        return "\n".join([self.caption, *(credit.caption for credit in self.credits)])

    def add_caption(self, figure: Figure) -> None:
        """Write the caption below `figure`."""
        figure.supxlabel(self.credited_caption, size="small", color="dimgrey", wrap=True)

    def figure(self, name: str, draw: Callable[..., Figure], **tables: pd.DataFrame) -> None:
        """Save the figure `draw(*tables)` with its tables, so that `saltlib redraw` can reproduce it.

        Args:
            name: The figure's filename, without a suffix.
            draw: A plot function. Bind its options with `functools.partial`.
            **tables: Its positional arguments, in order. Each is saved as CSV under its keyword.
        """
        self.save(**tables)
        plot = partial(draw)  # flattens a nested partial
        plot_spec = {
            "function": f"{plot.func.__module__}.{plot.func.__name__}",
            "options": plot.keywords,
            "tables": list(tables),
            "caption": self.credited_caption,
        }
        self.picture(name, plot(*tables.values()), plot_spec)

    def picture(self, name: str, figure: Figure, plot_spec: dict[str, Any] | None = None) -> None:
        """Save any `figure` with the caption, as PNG and PDF. Only one with a `plot_spec` can be redrawn."""
        self.add_caption(figure)
        for suffix, options in _FIGURE_FORMATS.items():
            buffer = io.BytesIO()
            figure.savefig(buffer, format=suffix, **options)
            self._write_file(name, suffix, buffer.getvalue(), plot_spec if suffix == "png" else None)
            figure.set_layout_engine("none")  # reuse the first layout for the other formats and the display

    def save(self, **tables: pd.DataFrame) -> None:
        """Save each table as a CSV file named after its keyword."""
        credits = "".join(f"{credit.caption}\n{credit.acknowledgment}\n" for credit in self.credits).encode()
        if credits:
            self.results.start_notebook()  # which archives the files of another configuration
            path = self.results.directory / "CREDITS.txt"
            stored = path.read_bytes() if path.exists() else b""
            # A report on the text alone credits fewer sources than the others of its directory.
            self._write_file("CREDITS", "txt", stored if credits in stored else credits)
        for name, table in tables.items():
            self._write_file(name, "csv", to_csv_bytes(table))

    def latex(self, name: str, table: pd.DataFrame, rates: Iterable[str] = PERCENT_COLUMNS) -> None:
        """Save `table` as LaTeX, with the columns in `rates` as percentages."""
        provenance = [f"{key}: {value}" for key, value in (self.provenance or {}).items()]
        comment = "\n".join([self.credited_caption, *provenance])
        self._write_file(name, "tex", to_latex(table, comment, list(rates)))

    def table(self, table: pd.DataFrame, rates: Iterable[str] = PERCENT_COLUMNS) -> Styler:
        """Return `table` styled for display with the caption, and the columns in `rates` as percentages."""
        caption_style = "caption-side: bottom; text-align: left; min-width: 40em; font-size: smaller"
        styler = style_table(table, rates)
        styler.set_table_styles([{"selector": "caption", "props": caption_style}], overwrite=False)
        return styler.set_caption(html.escape(self.credited_caption).replace("\n", "<br>"))

    def _write_file(self, name: str, suffix: str, content: bytes, plot_spec: dict | None = None) -> None:
        if not re.fullmatch(r"\w[\w .+-]*", name):
            raise SaltError(f"name={name!r} is not a valid filename; use letters, digits and _")
        self.results.write_file(f"{name}.{suffix}", content, plot_spec, self.provenance)


def select_main_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table of rates or differences without its diagnostics, and with one interval per value."""
    superseded = ["low", "high"] if "corrected_low" in table else []
    return table.drop(columns=[*table.filter(regex=_DETAIL_COLUMNS), *superseded])


def redraw_figures(directory: Path, verify: bool = True) -> list[str]:
    """Redraw the figures and LaTeX tables of a results directory from its CSV files. Return the filenames."""
    results = _open_for_redrawing(directory, verify)
    redrawn = []
    for filename, plot_spec in _list_plot_specs(results):
        with use_temporary_style():
            figure = _draw_figure(results, filename, plot_spec)
            Report(results, plot_spec["caption"]).picture(Path(filename).stem, figure, plot_spec)
        redrawn.append(filename)
    return redrawn + _rewrite_latex_tables(results, results.write_file)


def export_for_paper(
    directory: Path, output_directory: Path, column_inches: float = COLUMN_INCHES, verify: bool = True
) -> list[str]:
    """Write a results directory's LaTeX tables, and its figures at print size without title or caption.

    Each figure's title, caption and credit go to NAME.txt. Returns the PNG and LaTeX filenames.
    """
    results = _open_for_redrawing(directory, verify)
    if not 2 <= column_inches <= 20:
        raise SaltError(f"width={column_inches:g} is outside 2 to 20; give a column's width in inches")
    if ResultsDirectory(output_directory).contents_path.exists():
        raise SaltError(f"{output_directory} holds results, which would be overwritten; change --paper")
    context = sns.plotting_context("notebook")
    exported = []
    for filename, plot_spec in _list_plot_specs(results):
        path = output_directory / Path(filename).name
        with use_temporary_style():
            plt.rcParams.update({name: _PAPER_SCALE * value for name, value in context.items()})
            figure = _draw_figure(results, filename, plot_spec)
            title = _fit_to_column(figure, column_inches)
            write_bytes(path.with_suffix(".txt"), f"{title}\n{plot_spec['caption']}\n".lstrip().encode())
            for suffix, options in _FIGURE_FORMATS.items():
                figure.savefig(path.with_suffix(f".{suffix}"), **options | {"dpi": 300})
                figure.set_layout_engine("none")
        exported.append(filename)
    for path in directory.glob("CREDITS.txt"):
        write_bytes(output_directory / path.name, path.read_bytes())
    return exported + _rewrite_latex_tables(
        results, lambda name, tex: write_bytes(output_directory / name, tex)
    )


def _fit_to_column(figure: Figure, column_inches: float) -> str:
    """Resize `figure` to one column or two, and remove its title, which is returned. Panel titles stay."""
    width, height = figure.get_size_inches()
    is_wide = width >= _WIDE_FIGURE_INCHES and column_inches < 5  # a wider column is the whole page
    figure.set_size_inches(2 * column_inches + 0.3 if is_wide else column_inches, _PAPER_SCALE * height)
    titles = [figure.suptitle(figure.get_suptitle())]
    panels = [ax for ax in figure.axes if ax.get_title()]
    if len(figure.axes) == 1 or (len(panels) == 1 and not figure.get_suptitle()):
        titles += [ax.title for ax in panels]
    for title in titles:
        title.set(visible=False, in_layout=False)
    for text in figure.findobj(Text):  # sizes that are given in points are not scaled
        text.set_fontsize(min(float(text.get_fontsize()), _MAX_PAPER_POINTS))
    for ax in figure.axes:
        if isinstance(ax.xaxis.get_major_locator(), AutoLocator):
            ax.locator_params("x", nbins=4)
        for collection in ax.findobj(PathCollection):  # scatter plots give their sizes in points
            collection.set_sizes(_PAPER_SCALE**2 * collection.get_sizes())
        ax.xaxis.label.set_wrap(True)
        legend = ax.get_legend()
        if legend and len(figure.axes) == 1 and not is_wide:  # it would take half of the column's width
            labels = [text.get_text() for text in legend.get_texts()]
            handles = list(filter(None, legend.legend_handles))
            heading = legend.get_title().get_text()
            figure.legend(handles, labels, loc="outside lower center", title=heading, ncols=2, frameon=False)
            legend.remove()
            figure.set_figheight(figure.get_figheight() + 0.05 * len(labels))
    return " ".join(title.get_text().replace("\n", " ") for title in titles).strip()


def _open_for_redrawing(directory: Path, verify: bool) -> ResultsDirectory:
    results = ResultsDirectory(directory, verify=verify)
    results.check_contents()
    if not results.contents_path.is_file():
        raise SaltError(f"{directory} has no {CONTENTS_FILENAME} to list its figures; run its profile again")
    return results


def _list_plot_specs(results: ResultsDirectory) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the filename and specification of each figure whose function is defined in `_PLOT_MODULES`."""
    for filename, plot_spec in results.read_contents()["figures"].items():
        module, _, name = plot_spec["function"].rpartition(".")
        plot = getattr(import_module(module), name, None) if module in _PLOT_MODULES else None
        if getattr(plot, "__module__", None) == module:
            yield filename, plot_spec


def _draw_figure(results: ResultsDirectory, filename: str, plot_spec: dict[str, Any]) -> Figure:
    try:
        tables = [results.read_table(f"{Path(table).name}.csv") for table in plot_spec["tables"]]
        return resolve_name(plot_spec["function"])(*tables, **plot_spec["options"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        table_names = ", ".join(plot_spec["tables"])
        raise SaltError(f"cannot draw {results.directory / filename} from {table_names}: {error}") from error


def _rewrite_latex_tables(results: ResultsDirectory, write: Callable[[str, bytes], object]) -> list[str]:
    """Call `write(filename, content)` for each main LaTeX table, built from its CSV. Return the names."""
    files = results.read_contents()["files"]
    filenames = [name for name in files if _LATEX_FILENAME.fullmatch(name) and f"{name[:-4]}.csv" in files]
    for filename in filenames:
        path = results.directory / filename
        table = results.read_table(f"{path.stem}.csv")
        if "n" in table:  # token_balance.tex lists single tokens
            table = table[table.n == 1]
        comments = re.findall("^% (.*)", path.read_text("utf-8") if path.exists() else "", re.MULTILINE)
        write(filename, to_latex(select_main_columns(table), "\n".join(comments), PERCENT_COLUMNS))
    return filenames


def style_table(table: pd.DataFrame, rates: Iterable[str] = PERCENT_COLUMNS) -> Styler:
    """Return `table` styled for display as escaped HTML, with the columns in `rates` as percentages."""
    styler = table.rename_axis(columns=None).style.hide().format(escape="html", precision=3, na_rep="")
    styler.format("{:.1%}", list(table.columns.intersection(list(rates))), na_rep="")
    styler.format(
        format_p_value, list(table.select_dtypes("number").filter(regex="(^|_)p(_holm)?$")), na_rep=""
    )
    styler.set_table_attributes(f'class="{NO_MATH_CLASSES}"')
    align_left = [{"selector": "", "props": "text-align: left"}]  # the empty selector includes the header
    return styler.set_table_styles(dict.fromkeys(table.select_dtypes(exclude="number"), align_left))


def encode_mp3(waveform: np.ndarray) -> bytes:
    """Return a 24 kHz waveform as an MP3 file."""
    buffer = io.BytesIO()
    soundfile.write(buffer, waveform, SAMPLE_RATE, format="MP3")
    return buffer.getvalue()


def render_audio_players(audio: Mapping[str, np.ndarray | str | Path]) -> HTML:
    """Return a player for each labeled waveform or audio path, embedded as MP3 to keep notebooks small."""
    rows = []
    for label, source in audio.items():
        waveform = read_audio(Path(source)) if isinstance(source, str | Path) else source
        encoded = b64encode(encode_mp3(waveform)).decode()
        player = f"<audio controls src='data:audio/mpeg;base64,{encoded}'></audio>"
        rows.append(f"<tr><td style='text-align:left'>{html.escape(label)}</td><td>{player}</td></tr>")
    return HTML(f"<table class='{NO_MATH_CLASSES}'>{''.join(rows)}</table>")
