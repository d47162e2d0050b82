import pytest

from saltlib.files import (
    TextReadError,
    parse_yaml,
    read_json_or_none,
    read_text,
    write_atomically,
    write_json,
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp949"])
@pytest.mark.parametrize("text", ["\n", "보여.", "같아.", "友情,우정", '<meta charset="latin-1">가'])
def test_read_text_decodes_short_files(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read_text(str(tmp_path / "a.txt")) == text


@pytest.mark.parametrize("content", ["café".encode("latin-1"), "가나다라".encode()[:-1], b"\x80\x81\x8d\xff"])
def test_read_text_rejects_other_encodings(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(TextReadError, match="is not text"):
        read_text(tmp_path / "a.txt")


def test_read_json_or_none_accepts_only_valid_utf8(tmp_path):
    path = tmp_path / "a.json"
    assert read_json_or_none(path) is None
    write_json(str(path), ["가"])
    assert read_json_or_none(path) == ["가"]
    path.write_bytes('["가"]'.encode("cp949"))
    assert read_json_or_none(path) is None


def test_write_atomically_uses_unique_names_within_one_pid(tmp_path):
    with write_atomically(tmp_path / "a") as first, write_atomically(tmp_path / "a") as second:
        first.write_text("first")
        second.write_text("second")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]


def test_parse_yaml_keeps_irregular_integers_as_text():
    names = ["010", "089", "0x1F", "1_0000", "12:30", "2024-01-01"]
    assert parse_yaml(f"[{', '.join(names)}]", "a.yaml") == names
    assert parse_yaml("[0, -3, 106, 0.5, true]", "a.yaml") == [0, -3, 106, 0.5, True]
