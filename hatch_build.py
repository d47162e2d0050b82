"""Puts into the wheel what is not under saltlib/: the files that users edit, and Resemblyzer's weights."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHIPPED_FOLDERS = ("notebooks", "params", "docs")
RESEMBLYZER_VERSION = "0.1.4"


class WheelFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        build_data["force_include"] |= self._resemblyzer()
        if version != "editable":  # which reads them from the checkout
            build_data["force_include"] |= self._shipped()

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()

    def _shipped(self) -> dict[str, str]:
        root = Path(self.root)
        names = [path.relative_to(root) for folder in SHIPPED_FOLDERS for path in (root / folder).rglob("*")]
        files = {
            str(root / name): f"saltlib/shipped/{name.as_posix()}"
            for name in names
            if (root / name).is_file() and not any(part.startswith(".") for part in name.parts)
        }
        if (root / ".git").exists():
            commit = Path(self.scratch.name, "COMMIT")
            describe = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
            commit.write_bytes(subprocess.check_output(describe, cwd=root))
            files[str(commit)] = "saltlib/shipped/COMMIT"
        return files

    def _resemblyzer(self) -> dict[str, str]:
        """Only the weights are used, and depending on their package would need a C compiler."""
        download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", self.scratch.name]
        subprocess.check_call([sys.executable, "-m", "pip", *download, f"resemblyzer=={RESEMBLYZER_VERSION}"])
        [wheel] = Path(self.scratch.name).glob("*.whl")
        target = f"saltlib_weights/resemblyzer-{RESEMBLYZER_VERSION}"
        with zipfile.ZipFile(wheel) as archive:
            return {
                archive.extract(name, self.scratch.name): f"{target}/{Path(name).name}"
                for name in archive.namelist()
                if Path(name).name in ("pretrained.pt", "LICENSE")
            }
