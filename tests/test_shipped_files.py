import pytest

from saltlib import SaltError
from saltlib.shipped_files import EXTRAS, require_extra


def test_require_extra_names_missing_module(monkeypatch):
    monkeypatch.setitem(EXTRAS, "f5", ["json", "absent_module"])
    with pytest.raises(SaltError, match=r"absent_module is not installed.*\[f5\]"):
        require_extra("f5")
