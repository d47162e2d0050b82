from saltlib.sheets import Header, detect_header

ALIASES = {"text": ("sentence", "text"), "audio": ("file_name",), "speaker": ("speaker",)}


def detect_test_header(rows):
    return detect_header(
        rows,
        ALIASES,
        is_header=lambda header: len(header.columns) > 1,
        is_data=lambda row: row[0].endswith(".wav"),
    )


def test_detect_header_skips_titles_and_orders_columns_by_alias():
    header = detect_test_header([["Text"], ["File name", "TEXT", "Sentence"]])
    assert header == Header(1, ["file_name", "text", "sentence"], {"text": [2, 1], "audio": [0]})
    assert header.get_column("text") == 2
    assert header.get_column("speaker") is None


def test_detect_header_stops_at_first_data_row():
    assert detect_test_header([["a.wav", "가"], ["file_name", "text"]]) is None
