"""Loading a results directory. Importing this module imports no plotting library, Jupyter or torch."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from saltlib.errors import SaltError
from saltlib.experiment.counts import read_counts
from saltlib.stats.sentences import differences, summary
from saltlib.study.results import ResultsDirectory

_TABLE_FILES = {
    "test_metrics": "test_metrics.csv",
    "validation_cer": "validation_cer.csv",
    "sentences": "test_errors.csv",
    "differences": "comparisons.csv",
}


@dataclass(frozen=True)
class ExperimentResults:
    """The main tables of an experiment. A table that was not measured is empty."""

    directory: Path  # figures/<name>/, with the figures and the other tables
    test_metrics: pd.DataFrame = field(default_factory=pd.DataFrame)  # one row per arm and seed
    validation_cer: pd.DataFrame = field(default_factory=pd.DataFrame)  # per arm, seed and checkpoint
    sentences: pd.DataFrame = field(default_factory=pd.DataFrame)  # per arm, seed and test sentence
    differences: pd.DataFrame = field(default_factory=pd.DataFrame)  # in CER, per pair of arms
    provenance: pd.DataFrame = field(default_factory=pd.DataFrame)  # what produced each table of `directory`


def load_results(directory: str | Path) -> ExperimentResults:
    """Return the tables of a results directory such as figures/real-1h. It needs no corpus, model or torch.

    Without test_errors.csv, `sentences` is read from counts/, and missing test tables are computed from it.
    """
    directory = Path(directory).expanduser()
    results = ResultsDirectory(directory)
    results.check_contents()
    contents = results.read_contents()
    filenames = {*contents["files"], *(path.name for path in directory.glob("*.csv"))}
    tables = {name: results.read_table(file) for name, file in _TABLE_FILES.items() if file in filenames}
    counts_paths = sorted(directory.glob("counts/[!.]*-seed*.csv"))
    if not (tables or counts_paths or contents["files"]):
        raise SaltError(f"directory={directory} holds no results; pass one such as figures/demo")
    if counts_paths and "sentences" not in tables:
        errors = tables["sentences"] = _read_all_counts(counts_paths, tables.get("test_metrics"))
        if "test_metrics" not in tables:
            tables["test_metrics"] = summary(errors, ["arm", "seed"]).drop(columns="seeds")
        if "differences" not in tables:
            arms = list(errors.arm.unique())
            baseline = "phoneme" if "phoneme" in arms else arms[0]
            tables["differences"] = differences(errors, [(arm, baseline) for arm in arms if arm != baseline])
    provenance = pd.DataFrame.from_dict(contents["tables"], orient="index").rename_axis("table").reset_index()
    return ExperimentResults(directory, **tables, provenance=provenance)


def _read_all_counts(paths: list[Path], test_metrics: pd.DataFrame | None) -> pd.DataFrame:
    """Return the counts of every run. Files of other configurations are those that `test_metrics` lacks."""
    tables: dict[tuple[str, int], pd.DataFrame] = {}
    for path in paths:
        match = re.fullmatch(r"(.+)-seed(-?\d+)-[0-9a-f]{12}.*", path.stem)
        if not match:
            raise SaltError(f"{path} is not named as a counts file, ARM-seedN-KEY.csv; move it elsewhere")
        arm = match[1]
        seed = int(match[2])
        table = read_counts(path)
        if test_metrics is not None:
            cer = table.character_edits.sum() / table.characters.sum()
            rows = test_metrics[(test_metrics.arm == arm) & (test_metrics.seed == seed)]
            if not any(math.isclose(cer, expected, rel_tol=1e-5) for expected in rows.cer):
                continue
        elif (arm, seed) in tables:
            raise SaltError(f"{path.parent} holds several configurations of {arm} (seed {seed}); keep one")
        tables[arm, seed] = table.drop(columns="misheard").assign(arm=arm, seed=seed)
    if not tables or (test_metrics is not None and len(tables) < len(test_metrics)):
        raise SaltError(f"{paths[0].parent} lacks the counts of some runs in test_metrics.csv; restore them")
    return pd.concat(tables.values()).set_index(["arm", "seed"]).reset_index()
