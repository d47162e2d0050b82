"""Result tables as CSV and LaTeX."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

COLUMN_LABELS = {  # of the columns whose capitalized name is not readable
    "cer": "CER",
    "wer": "WER",
    "jer": "Jamo error rate",
    "mos": "MOS",
    "p": "p (Holm)",
    "alpha": "α",
    "renyi_efficiency": "Rényi efficiency",
    "distillmos": "Distill-MOS",
    "utmosv2": "UTMOSv2",
    "resemblyzer": "Similarity",
    "wavlm_base_plus": "WavLM similarity",
    "wavlm_base_plus_sv": "WavLM-SV similarity",
}
_FORMULA_PREFIXES = ("=", "+", "-", "@")  # spreadsheets evaluate a cell that starts with one
_TEXT_COLUMNS = ("arm", "baseline", "scheme", "audio", "speaker", "system", "a", "b", "id", "token")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "−": "$-$", "α": r"$\alpha$"}
)
# A document that does not load booktabs gets plain rules.
_RULE_FALLBACKS = "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom"))


def to_csv_bytes(table: pd.DataFrame) -> bytes:
    """Return `table` as a CSV file. Non-ASCII content gets the byte-order mark that Excel requires."""
    text = to_csv_text(table)
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def to_csv_text(table: pd.DataFrame) -> str:
    """Return `table` as CSV text, with formulas escaped."""
    return table.map(escape_formula).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def read_table(path: str | Path) -> pd.DataFrame:
    """Return a table that `to_csv_bytes` wrote. Names such as 007 or NA remain strings."""
    table = pd.read_csv(path, dtype=dict.fromkeys(_TEXT_COLUMNS, str), keep_default_na=False, na_values=[""])
    return table.map(_unescape_formula)


def get_column_label(name: str) -> str:
    """Return the readable header of the column `name`."""
    return COLUMN_LABELS.get(name) or str(name)[:1].upper() + str(name)[1:].replace("_", " ")


def format_table(table: pd.DataFrame, rates: Collection[str]) -> pd.DataFrame:
    """Return `table` as text under readable headers, with each interval joined as in "7.3 [2.1, 12.4]".

    The bounds of a column are NAME_low and NAME_high. Those of `difference` and `mos` are `corrected_low` and
    `corrected_high`, or else `low` and `high`. The columns in `rates` are given in percent.
    """
    prefixes = {name: f"{name}_" for name in table}
    prefixes |= dict.fromkeys(["difference", "mos"], "corrected_" if "corrected_low" in table else "")
    bounds = {name: [f"{prefixes[name]}low", f"{prefixes[name]}high"] for name in table}
    bounds = {name: pair for name, pair in bounds.items() if set(pair) <= set(table)}
    # A CSV column of whole numbers is read as integers.
    table = table.astype({column: float for name, pair in bounds.items() for column in (name, *pair)})
    columns = []
    for name in table.columns.drop([bound for pair in bounds.values() for bound in pair]):
        label = get_column_label(name)
        scale = 1
        digits = 2 if name in bounds else 3
        if name in rates:
            label += " (points)" if name == "difference" else " (%)"
            scale = 100
            digits = 2 if name == "difference" else 1
        cells = _format_cells(table[name], scale, digits)
        if name in bounds:
            low, high = (_format_cells(table[bound], scale, digits) for bound in bounds[name])
            cells = cells.where(low == "", cells + " [" + low + ", " + high + "]")
            label += " [95% CI, Holm]" if prefixes[name] == "corrected_" else " [95% CI]"
        columns.append(cells.rename(label))
    return pd.concat(columns, axis=1)


def format_p_value(p: float) -> str:
    """Return `p` with three decimals, or "< 0.001"."""
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def _format_cells(column: pd.Series, scale: int, digits: int) -> pd.Series:
    if column.name == "p":
        cells = column.map(format_p_value)
    elif scale != 1 or (pd.api.types.is_float_dtype(column) and column.name != "alpha"):
        cells = column.map(lambda value: f"{scale * value:.{digits}f}".replace("-", "−"), na_action="ignore")
    else:
        cells = column
    return cells.astype(str).where(column.notna(), "")


def to_latex(table: pd.DataFrame, caption: str, rates: Collection[str]) -> bytes:
    """Return `format_table` as a tabular with booktabs rules, and `caption` as a comment."""
    cells = format_table(table, rates)
    text_labels = set(map(get_column_label, table.select_dtypes(exclude="number")))
    alignment = "".join("l" if label in text_labels else "r" for label in cells)
    styler = cells.style.hide().format(escape_latex).format_index(escape_latex, axis=1)
    comment = "".join(f"% {line}\n" for line in caption.splitlines())
    return f"{comment}{_RULE_FALLBACKS}%\n{styler.to_latex(column_format=alignment, hrules=True)}".encode()


def escape_latex(text: str) -> str:
    """Return LaTeX source that typesets `text` literally, also at the start of a table row."""
    escaped = text.translate(_LATEX_ESCAPES)
    return "{}" + escaped if escaped.lstrip().startswith(("[", "*")) else escaped  # else an argument of \\


def escape_formula(cell: object) -> object:
    """Return `cell`, with a leading apostrophe if a spreadsheet would evaluate it."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell


def _unescape_formula(cell: object) -> object:
    escaped_prefixes = tuple(f"'{prefix}" for prefix in _FORMULA_PREFIXES)
    return cell[1:] if isinstance(cell, str) and cell.startswith(escaped_prefixes) else cell
