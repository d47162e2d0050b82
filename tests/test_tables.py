import codecs

import pandas as pd

from saltlib.tables import format_table, read_table, to_csv_bytes, to_latex


def test_csv_with_hangul_has_bom_and_round_trips(tmp_path):
    table = pd.DataFrame({"id": ["녹음", "=1"], "n": [1, 2]})
    (tmp_path / "t.csv").write_bytes(to_csv_bytes(table))
    assert to_csv_bytes(table).startswith(codecs.BOM_UTF8)
    assert to_csv_bytes(table[1:]).startswith(b"id")
    assert read_table(tmp_path / "t.csv").equals(table)


NAMES = ["[base]", "a<b", "*x|y>z", "50%_a&b", "\\relax ~^"]


def test_to_latex_escapes_cells_and_headers():
    source = to_latex(pd.DataFrame({"a<b": NAMES, "cer": 0.073}), "", ["cer"]).decode()
    assert "\\toprule\n" + r"A\textless{}b & CER (\%) \\" in source
    assert r"{}[base] & 7.3 \\" in source
    assert r"{}*x\textbar{}y\textgreater{}z" in source


def test_format_table_joins_intervals_under_readable_headers():
    rates = pd.DataFrame({"cer": 0.073, "cer_low": [0.021, None], "cer_high": [0.124, None], "seeds": 3})
    assert format_table(rates, ["cer"]).to_dict("list") == {
        "CER (%) [95% CI]": ["7.3 [2.1, 12.4]", "7.3"],
        "Seeds": ["3", "3"],
    }
    pairs = pd.DataFrame(
        {"difference": [-0.01], "corrected_low": -0.015, "corrected_high": -0.005, "p": 1e-9}
    )
    assert format_table(pairs, ["difference"]).to_dict("list") == {
        "Difference (points) [95% CI, Holm]": ["−1.00 [−1.50, −0.50]"],
        "p (Holm)": ["< 0.001"],
    }
